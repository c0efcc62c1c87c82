"""What a reply holds, in which order, and when it is left to the next message."""

from collections import deque
from dataclasses import replace

import pytest

from onlyif import Step, ask, conversation, limits, simulate
from onlyif.engine.replay.loop import take_turn
from onlyif.engine.respond.lines import all_wording
from onlyif.flow.calls import dump
from onlyif.testing import extracted
from tests.engine.plumbing import Fault, plumber, reception

READINGS = {
    "I have a problem": extracted("other"),
    "send a plumber, do you work Sundays?": extracted("request", requests="plumber", asks="Sundays?"),
    "it leaks": extracted(leaking=True),
}


async def asking(state: Fault) -> Step:
    return ask("name")


def asks(wording, **more):
    return conversation(wording={"name": wording, **more})(asking)


async def test_a_burst_gets_one_reply_which_asks_only_what_is_still_missing():
    chat = simulate(reception, {"extract": lambda given: READINGS[given.message]})
    replies = await chat.send(*(chat.message(text=text) for text in READINGS))
    assert len({reply.text for reply in replies}) == 1
    assert replies[0].text.splitlines() == [
        "I don't know the answer to that. You can ask for a person at any time.",
        "Name?",
    ]
    assert (await chat.say(set={"name": "Bo"})).step.name == "rooms"


async def test_a_yes_in_a_burst_does_not_answer_a_question_that_was_never_sent():
    chat = simulate(plumber)
    first = chat.message(fields={"leaking": True, "name": "Bo", "rooms": []})
    replies = await chat.send(first, chat.message(text="yes"))
    assert [reply.step.kind for reply in replies] == ["confirm", "confirm"]


async def test_a_question_that_was_delivered_counts_as_put_although_a_message_came_meanwhile():
    chat = simulate(plumber)
    inbox = deque([dump(chat.message(text="hi", channel={"name": "sms", "address": {"to": "1"}}))])

    async def execute(call):
        if call["name"] == "send_to_channel":
            inbox.append(dump(chat.message(text="hello")))
        return {}

    read, decision = await take_turn(chat.input, inbox, chat._record, execute)
    assert len(read) == 1
    assert decision["reply"]["question"] == "q1"


async def test_an_answer_comes_before_the_menu():
    assert (await simulate(reception).say("Why is the sky blue?")).text.endswith("\nHow can I help?")


@pytest.mark.parametrize("fakes", [{}, {"extract": extracted("other")}])
async def test_a_menu_that_gets_nowhere_ends_with_a_person(fakes):
    chat = simulate(reception, fakes)
    kinds = [
        (await chat.say(text)).step.kind for text in ("hello", "thanks", "out of office", "away", "gone")
    ]
    assert kinds == ["reply"] * 4 + ["handoff"]


@pytest.mark.parametrize("question", ["Who should Mrs. J. Lee ask for?", "Who is at St. Mary's, e.g. You?"])
async def test_a_repeated_question_loses_its_greeting_and_nothing_else(question):
    chat = simulate(asks(f"Welcome. {question}"))
    await chat.say("hello")
    assert (await chat.say("hello")).text == question


async def test_the_model_sees_recent_turns_in_whole_words():
    long = "abcdefgh " * limits.SHOWN_CHARS
    chat = simulate(asks(f"{long}name?"), {"extract": extracted("other")})
    await chat.say(long)
    [(heard, said)] = chat.conversation.memory.recent
    assert set(heard.split()) == {"abcdefgh"}
    assert set(said.split()) == {"abcdefgh", "name?"}


def translating(flow, text, language, is_traced=True):
    number = all_wording(flow).index(flow.wording["name"]) + 1 if is_traced else 0
    fakes = {"phrase": {"text": text}, "check_phrase": {"number": number, "adds": False}}
    return simulate(flow, fakes | {"extract": extracted("other", language=language)})


@pytest.mark.parametrize(
    ("text", "language", "is_sent"),
    [
        ("ใครอยู่ห้อง ๒ คะ", "th", True),
        ("２号室はどなたですか。", "ja", True),
        ("Está no quarto 2.", "pt", False),
    ],
)
async def test_a_question_mark_is_needed_only_where_the_script_needs_one(text, language, is_sent):
    chat = translating(asks("Who is in room 2?"), text, language)
    assert ((await chat.say("...")).text == text) == is_sent


async def test_a_flow_with_other_lines_checks_a_rewording_for_itself():
    phrases = {}
    one = translating(asks("Your name?"), "Nome?", "pt")
    other = translating(asks("Your name?", pet="Its name?"), "Nome?", "pt", is_traced=False)
    for chat in (one, other):
        chat.deployment = replace(chat.deployment, phrases=phrases)
    assert (await one.say("olá")).text == "Nome?"
    assert (await other.say("olá")).text == "Your name?"
