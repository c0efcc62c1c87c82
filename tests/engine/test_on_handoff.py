"""`on_handoff` hears of each hand-over once, whoever caused it."""

import pytest

from onlyif import (
    DefinitionError,
    Handoff,
    IdempotencyKey,
    State,
    Step,
    ask,
    conversation,
    delivery,
    effect,
    finish,
    handoff,
    simulate,
)
from onlyif.engine.records import Channel
from onlyif.flow.calls import Result
from onlyif.testing import extracted

TICKETS = []
DOWN = Result(outcome="failed", cause="the help desk is down")


class Repair(State):
    bike: str | None = None
    fault: str | None = None


@delivery
async def ticket(handoff: Handoff, key: IdempotencyKey) -> None:
    TICKETS.append(handoff)


@effect()
async def book_slot(bike: str, key: IdempotencyKey) -> str:
    return "slot 4"


@conversation(
    wording={"bike": "Which bike?", "fault": "What is wrong?", "done": "Booked.", "notes": "{notes}"},
    on_handoff=ticket,
)
async def repair(state: Repair) -> Step:
    """Book a repair."""
    bike = await ask("bike")
    fault = await ask("fault")
    if fault == "frame":
        return handoff("handoff")
    slot = await book_slot(bike)
    if fault == "everything":
        return finish("notes", notes=slot * 300_000)
    if fault == "rust":
        return handoff("handoff")
    return finish("done")


def workshop(desk=lambda handoff, key: None):
    return simulate(repair, {"ticket": desk, "book_slot": "slot 4"})


def told(chat):
    return [Handoff.model_validate(call["handoff"]) for call in chat.called("ticket")]


@pytest.mark.parametrize("last", ["person", "frame", "rust", "everything"])
async def test_the_team_is_told_once_whether_the_customer_the_flow_or_a_failure_caused_it(last):
    chat = workshop()
    await chat.open()
    await chat.say("tandem")
    await chat.say(last)
    await chat.advance(minutes=1)
    await chat.say("hello?")
    await chat.advance(days=9)
    [heard] = told(chat)
    assert (heard.id, heard.number) == ("simulation", 1)
    assert heard.reason == chat.conversation.desk.reason
    assert [(one.flow, one.values["bike"]) for one in heard.requests] == [("repair", "tandem")]
    assert [line.text for line in heard.transcript[:4]] == ["Which bike?", "tandem", "What is wrong?", last]
    assert [line.by for line in heard.transcript] == ["bot", "customer", "bot", "customer", "bot"]


async def test_the_summary_names_the_values_and_what_has_been_done():
    chat = workshop()
    await chat.open()
    await chat.say("tandem")
    await chat.say("rust")
    assert told(chat)[0].summary().splitlines()[1:] == [
        "Request: repair",
        '- bike: "tandem"',
        '- fault: "rust"',
        "Already done: book_slot",
    ]


async def test_a_second_hand_over_has_its_own_number_and_key():
    chat = workshop()
    await chat.say("person")
    await chat.hand_back()
    await chat.say("person")
    assert [one.number for one in told(chat)] == [1, 2]
    assert len({call["key"] for call in chat.called("ticket")}) == 2


async def test_a_help_desk_that_is_down_is_tried_until_it_has_heard_even_after_hand_back():
    answers = [DOWN] * 12 + [None]
    chat = workshop(lambda handoff, key: answers.pop(0))
    assert (await chat.say("person")).step.kind == "handoff"
    assert "the help desk is down" in chat.decisions[-1].status.reason
    await chat.hand_back()
    assert await chat.advance(days=2) == []
    assert answers == []
    assert len({call["key"] for call in chat.called("ticket")}) == 1
    assert chat.timer is None


async def test_a_channel_gets_one_message_that_holds_the_hand_over():
    chat, channel = workshop(), Channel(name="sms", address={"to": "1"})
    for text in ("person", "hello?"):
        await chat.send(chat.message(text=text, channel=channel))
    sent = [call["message"] for call in chat.called("send_to_channel")]
    [message] = [one for one in sent if "handoff" in one]
    assert message["text"] == ""
    assert [one.get("kind") for one in sent if one["text"]] == ["handoff", None]
    assert message["handoff"]["reason"] == "the customer asked for a person"


async def test_a_reply_lists_the_questions_that_it_could_not_answer():
    reading = extracted("question", questions=["Do you sell helmets?"])
    chat = simulate(repair, {"extract": reading})
    assert (await chat.say("Do you sell helmets?")).unanswered == ["Do you sell helmets?"]


def test_each_kind_of_delivery_is_refused_in_the_others_place():
    @delivery
    async def text(id: str, text: str) -> None: ...

    with pytest.raises(DefinitionError, match="on_handoff of repair"):
        conversation(on_handoff=text)(repair.fn)
    with pytest.raises(DefinitionError, match="deliver of repair"):
        conversation(deliver=ticket)(repair.fn)


async def test_on_a_worker_the_transcript_comes_from_every_run_of_the_history(run_app):
    client = await run_app(repair, turns_per_run=1)
    await client.open("repair", "c1")
    await client.say("repair", "c1", "tandem")
    reply = await client.say("repair", "c1", "frame")
    lines = [line.text for line in TICKETS.pop().transcript]
    assert lines == ["Which bike?", "tandem", "What is wrong?", "frame", reply.text]
