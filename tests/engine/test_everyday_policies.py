"""What an ordinary policy needs: rows, reminders, urgent requests, secrets, and customers who pause."""

from datetime import date, timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel

from onlyif import (
    Forgotten,
    IdempotencyKey,
    Kept,
    Phrase,
    RestsOn,
    State,
    Step,
    approval,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    handoff,
    instruct,
    now,
    simulate,
    wait,
)
from onlyif.analysis import check, graph_of
from onlyif.testing import explore, extracted

PATIENCE = "Take your time, and tell me when you're ready."
WORDING = {
    "rows.*.size": "Size?",
    "rows.*.day": "Day?",
    "place.size": "How large?",
    "account": "Account?",
    "pin": "PIN?",
    "no_match": "No match. Account?",
    "address": "Address?",
    "tap": "Run the tap.",
    "visit": "Send someone?",
    "invoice": "{note}Send the invoice.",
    "held": "It is on hold. ",
    "reminder": "We still need the invoice.",
    "lapsed": "Too late.",
    "flood": "Help is coming.",
    "done": "Done.",
}


class Row(BaseModel):
    size: int | None = None
    day: date | None = None


class Form(State):
    rows: list[Row] = []
    place: Row | None = None
    born: date | None = None
    address: str | None = None
    account: str | None = None
    pin: Annotated[str | None, Forgotten, RestsOn("account")] = None
    token: Annotated[str | None, Forgotten, Kept] = None


def is_short(address: str) -> bool:
    """At most 40 letters.

    More than that is a story.
    """
    return len(address) <= 40


@effect(only_if=[is_short, confirmed("visit")], stands=True)
async def send_someone(address: str, key: IdempotencyKey) -> None: ...


@conversation(wording=WORDING)
async def measuring(state: Form) -> Step:
    for n in range(1, 3):
        await ask(f"rows.{n}.size")
        await ask(f"rows.{n}.day")
    await ask("place.size")
    return finish("done")


@conversation(wording=WORDING)
async def signing_in(state: Form) -> Step:
    await ask("account")
    if await ask("pin") != "4321":
        await ask("account", because="no_match")
    return finish("done")


@conversation(wording=WORDING)
async def claiming(state: Form) -> Step:
    if await wait("invoice", until=now() + timedelta(days=5), note=Phrase("held")) is not None:
        return finish("done")
    if await wait("invoice", until=now() + timedelta(days=5), because="reminder") is None:
        return finish("lapsed")
    return finish("done")


@conversation(wording=WORDING, trigger="flood")
async def flood(state: Form) -> Step:
    """Report a flood."""
    return handoff("flood")


@conversation(wording=WORDING, trigger="pressure", goes_after=[flood])
async def repair(state: Form) -> Step:
    """Mend the supply."""
    address = await ask("address")
    if not is_short(address):
        return finish("lapsed")
    await instruct("tap", choices=["it works", "still bad"])
    await confirm("visit")
    await send_someone(address)
    await wait("invoice", note="")
    return finish("done")


@conversation(wording=WORDING, offers=[flood, repair])
async def desk(state: Form) -> Step:
    return finish("done")


TO_THE_WAIT = ["low pressure", "Mill Lane", "still bad", "yes"]


async def after(flow, *texts):
    chat = simulate(flow, {"send_someone": None})
    return chat, [await chat.say(text) for text in texts][-1]


async def test_an_answer_makes_its_row_and_those_before_it():
    chat, reply = await after(measuring, "hello", "5", "tomorrow", "6", "2031-02-03", "7")
    assert reply.step.name == "done"
    tomorrow = str(chat.at.date() + timedelta(days=1))
    assert [tuple(row.values()) for row in reply.state["rows"]] == [
        (None, None),
        (5, tomorrow),
        (6, "2031-02-03"),
    ]
    assert (reply.state["place"]["size"], reply.state["born"]) == (7, None)


async def test_a_model_adds_only_the_row_that_is_asked_about():
    chat = simulate(measuring, {"extract": extracted(**{"rows.1.size": "5", "rows.900.size": "6"})})
    await chat.say("hello")
    assert [row["size"] for row in (await chat.say("five, I think")).state["rows"]] == [None, 5]


async def test_fields_that_rest_on_one_are_asked_again_with_it():
    _, reply = await after(signing_in, "hello", "A1", "1111", "A1")
    assert reply.step.name == "pin"


async def test_a_closed_request_holds_only_the_secrets_that_are_kept():
    chat, _ = await after(signing_in, "hello", "A1")
    assert (await chat.say("4321", set={"token": "t"})).step.name == "done"
    assert chat.conversation.request.state == {"account": "A1", "token": "t"}


@pytest.mark.parametrize("arrives", [True, False])
async def test_a_second_wait_reminds_and_takes_the_same_event(arrives):
    assert not check(claiming)
    chat, reply = await after(claiming, "hello")
    assert reply.text == "It is on hold. Send the invoice."
    assert [told.text for told in await chat.advance(days=6)] == [WORDING["reminder"]]
    assert await chat.advance(days=3) == []
    last = await chat.event("invoice") if arrives else (await chat.advance(days=2))[0]
    assert last.step.name == ("done" if arrives else "lapsed")


def test_a_reminder_needs_its_wording():
    @conversation(wording={"done": "Done."})
    async def unworded(state: Form) -> Step:
        await wait("invoice", because="reminder")
        return finish("done")

    assert ["'reminder' has no wording" in problem.message for problem in check(unworded)] == [True]


async def test_the_sender_of_another_event_is_told_which_is_awaited():
    chat, _ = await after(claiming, "hello")
    assert "Awaited: invoice." in (await chat.event("receipt")).text
    assert not chat.decisions[-1].delivered


@pytest.mark.parametrize("steps", range(5))
async def test_an_urgent_flow_goes_first(steps):
    _, reply = await after(desk, *TO_THE_WAIT[:steps], "low pressure, and a flood")
    assert reply.text.endswith(WORDING["flood"])


@pytest.mark.parametrize("steps", range(1, 5))
@pytest.mark.parametrize("text", ["never mind, it works now", "The water is back, forget it. Thanks!"])
async def test_never_mind_with_its_reason_withdraws(steps, text):
    chat, _ = await after(desk, *TO_THE_WAIT[:steps], text)
    assert not chat.conversation.open_requests


async def test_never_mind_with_other_words_is_neither_a_value_nor_a_withdrawal():
    _, reply = await after(desk, "low pressure", "never mind, carry on")
    assert reply.step.name == "address"


async def test_hold_on_gets_the_short_line_at_any_question():
    assert (await after(desk, "low pressure", "hang on, let me check"))[1].text == PATIENCE
    assert (await after(desk, *TO_THE_WAIT[:3], "hold on"))[1].text == f"{PATIENCE}\nSend someone?"
    assert (await after(desk, "low pressure", "five minutes"))[1].state["address"] == "five minutes"


async def test_a_simulated_denial_has_its_author():
    @conversation(wording=WORDING)
    async def asking(state: Form) -> Step:
        await approval("manager")
        return finish("done")

    chat, _ = await after(asking, "hello")
    assert "not approved" in (await chat.deny(reason="unclear", by="the manager")).text
    assert chat.conversation.desk.ended_approvals[0].by == "the manager"


def arrows(flow):
    return [(edge.start.name, edge.label, edge.end.name) for edge in graph_of(flow).picture([]).edges]


def test_the_graph_has_offers_ways_back_and_rules_in_words():
    assert {("desk", "on request", "flood"), ("desk", "on request", "repair")} < set(arrows(desk))
    assert ("rows.*.day", "next item", "rows.*.size") in [
        (start.replace(".0.", ".*."), label, end.replace(".0.", ".*."))
        for start, label, end in arrows(measuring)
    ]
    assert ("address", "not is_short(address)\nis_short: At most 40 letters.", "lapsed") in arrows(repair)
    [write] = [node for node in graph_of(repair).picture([]).nodes if node.kind == "effect"]
    assert write.detail.endswith("\nis_short: At most 40 letters.")


def test_no_two_ways_on_have_the_same_label():
    @conversation(wording=WORDING)
    async def branching(state: Form) -> Step:
        if await ask("account") == "new":
            address = "here" if state.born else await ask("address")
            if is_short(address) and await ask("pin") == "1":
                return finish("lapsed")
        return finish("done")

    ways = [(edge.start, edge.label) for edge in graph_of(branching).picture([]).edges]
    assert len(ways) == len(set(ways))


def test_most_stories_reach_an_effect_and_hand_overs_have_their_reasons():
    counts = explore(desk, {"send_someone": None}, stories=12)
    assert counts["with an effect"] > counts["stories"] / 2
    assert explore(flood, story="go_on:0")["hand-over: the flow handed over at flood"] == 1
