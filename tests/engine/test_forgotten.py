"""A `Forgotten` field is used by the flow, and then shown nowhere."""

import json
import re
from datetime import date
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlyif import (
    Forgotten,
    Handoff,
    State,
    Step,
    ask,
    confirm,
    conversation,
    delivery,
    finish,
    ledger,
    lookup,
    simulate,
)
from onlyif.engine.forgetting import HIDDEN, forget, hidden
from onlyif.engine.records import Conversation
from onlyif.flow.calls import Result, jsonable
from onlyif.testing import extracted

SECRETS = ["7391", "7319", "1980-03-04", "March 1980", "March 4, 1980"]
TICKETS = []


class Card(State):
    pin: Annotated[str | None, Forgotten] = None
    born: Annotated[date | None, Forgotten] = None
    reason: str | None = None


@lookup
async def matches(pin: str, born: date) -> bool:
    return (pin, born) == ("7391", date(1980, 3, 4))


@lookup(public=True)
async def profile() -> dict[str, str]:
    """The card holder."""
    return {"born": "1980-03-04", "town": "Leeds"}


@delivery
async def ticket(handoff: Handoff) -> None:
    TICKETS.append(handoff.model_dump_json())


WORDING = {
    "pin": "What is your PIN?",
    "born": "When were you born?",
    "reason": "Why block it?",
    "block": "Block the card with PIN {pin}, born {day}, because {reason}?",
    "wrong": "That does not match.",
    "blocked": "Blocked.",
}


@conversation(wording=WORDING, may_read=[profile], on_handoff=ticket)
async def card(state: Card) -> Step:
    """Block a card."""
    pin = await ask("pin")
    born = await ask("born")
    if not await matches(pin, born):
        return finish("wrong")
    await ask("reason")
    await confirm("block", day=born)
    return finish("blocked")


ASKS = {"questions": ["Which town is on file?"], "lookups": [{"name": "profile", "arguments": []}]}
STORY = [
    ("block my card", extracted("other")),
    ("hm 7319 or something like it", extracted("other")),
    ("oh it is 7391", extracted("answer", pin="7391")),
    ("on the 4th of March 1980, and which town do you have?", extracted("answer", born="1980-03-04") | ASKS),
    ("somebody took it", extracted("answer", reason="stolen")),
    ("I would rather talk to someone", extracted("person")),
]
NO_ANSWER = {"known": False, "text": "", "lookups": []}


def leaks(shown):
    text = json.dumps(jsonable(shown))
    # The same digits may stand inside a time or an id.
    return [secret for secret in SECRETS if re.search(rf"(?<![\w.-]){secret}(?![\w-])", text)]


async def test_only_the_prompt_that_reads_the_message_sees_it():
    readings = dict(STORY)
    fakes = {
        "extract": lambda given: readings[given.message],
        "answer": NO_ANSWER,
        "matches": matches.fn,
        "profile": profile.fn,
        "ticket": None,
    }
    chat = simulate(card, fakes)
    replies = [await chat.say(text) for text, _ in STORY]
    assert replies[4].text == f"Block the card with PIN {HIDDEN}, born {HIDDEN}, because stolen?"
    assert replies[4].state["pin"] == HIDDEN
    assert chat.called("matches")[0] == {"pin": "7391", "born": "1980-03-04"}
    assert chat.called("answer")
    prompts = [call for call in chat.calls if call.kind == "prompt"]
    inputs = [call.args["input"] | ({"message": ""} if call.name == "extract" else {}) for call in prompts]
    assert leaks([inputs, replies, chat.called("ticket"), [one.status for one in chat.decisions]]) == []


async def test_a_message_that_gives_it_and_asks_for_a_person_reaches_no_queue_or_ticket():
    chat = simulate(card, {"extract": extracted("person", pin="7391"), "ticket": None})
    await chat.say("pin 7391, and get me someone")
    assert chat.decisions[-1].status.last_message == HIDDEN
    assert chat.called("ticket")
    assert leaks(chat.called("ticket")) == []


@pytest.mark.parametrize("turns_per_run", [2, 20])
async def test_the_ledger_and_its_exports_hide_it_and_history_still_has_it(run_app, model, turns_per_run):
    model.script("extract", *(reading for _, reading in STORY))
    model.script("answer", NO_ANSWER)
    client = await run_app(card, turns_per_run=turns_per_run)
    for text, _ in STORY:
        await client.say("card", "c1", text)
    found = await ledger.read(client, "c1")
    assert [turn.messages[0].text for turn in found.turns[3:5]] == [HIDDEN, "somebody took it"]
    shown = [found.public(), await ledger.export(client, "c1", full=True), await ledger.listing(client)]
    assert leaks([shown, TICKETS.pop()]) == []
    assert "7391" in leaks((await ledger.read(client, "c1", as_stored=True)).public())


async def test_a_question_in_the_same_message_does_not_keep_it():
    chat = simulate(card, {})
    await chat.say("hello")
    reply = await chat.say("7391. is 7391 safe to share?")
    assert reply.unanswered
    assert leaks([reply, chat.conversation.memory]) == []


@pytest.mark.parametrize("was_asked", [True, False])
async def test_a_message_that_waited_through_an_outage_is_hidden_in_the_ticket(was_asked):
    outage = Result(outcome="failed", error="overloaded", cause="busy")
    readings = [extracted("other")] * was_asked + [outage, extracted("answer", pin="7391")]
    readings.append(extracted("person"))
    chat = simulate(card, {"extract": lambda given: readings.pop(0), "ticket": None})
    for text in ["block my card"] * was_asked + ["the pin is 7391", "person"]:
        await chat.say(text)
    await chat.advance(minutes=1)
    assert chat.called("ticket")
    assert leaks(chat.called("ticket")) == []


async def test_an_error_that_quotes_it_is_shown_without_it():
    error = Result(outcome="failed", permanent=True, cause="ValueError: no card has '7391'.")
    chat = simulate(card, {"matches": error, "ticket": None})
    [reply] = await chat.send(chat.message(picks={"pin": "7391", "born": "1980-03-04"}))
    assert f"no card has '{HIDDEN}'" in reply.problem
    assert leaks([reply, chat.called("ticket"), chat.decisions[-1].status]) == []


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text().filter(str.strip), st.text(st.characters(categories=["L"]), min_size=1))
def test_a_forgotten_text_is_hidden_wherever_it_stands_and_no_other_is(secret, other):
    stored = Conversation()
    forget(stored, secret)
    shown = hidden({"a": [secret, f"{secret}\n{secret}"], "b": other}, stored.forgotten)
    assert {line.strip() for text in shown["a"] for line in text.split("\n")} <= {HIDDEN, ""}
    assert shown["b"] == other or other in secret


def test_a_code_of_three_digits_is_hidden_inside_a_later_message():
    remembered = Conversation()
    forget(remembered, ["737", "yes"])

    assert hidden("I said 737 and yes to 7370", remembered.forgotten) == f"I said {HIDDEN} and yes to 7370"


async def test_an_operator_who_repeats_it_shows_it_to_no_prompt_ledger_or_ticket(run_app, model):
    model.script("extract", extracted("answer", pin="7391"), extracted("other"), extracted("person"))
    client = await run_app(card)
    await client.say("card", "c1", "it is 7391")

    await client.reply("c1", "Is your PIN still 7391?")
    await client.say("card", "c1", "I believe so")
    await client.say("card", "c1", "somebody else, please")

    assert leaks([call.text for call in model.calls("extract")[1:]]) == []
    assert leaks([(await ledger.read(client, "c1")).public(), TICKETS.pop()]) == []


async def test_one_that_is_given_during_another_flows_request_is_forgotten_too():
    @conversation(wording={"menu": "How can I help?"}, offers=[card])
    async def bank(state: State) -> Step:
        return finish("menu")

    chat = simulate(bank, {"extract": extracted("answer", pin="7391")})
    await chat.say("my pin is 7391")

    assert chat.conversation.memory.recent
    assert leaks(chat.conversation.memory) == []
