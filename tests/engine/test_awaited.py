"""Awaited steps, `attempt`, guarded reads, and effects that stand."""

from datetime import date, timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel

import onlyif
from onlyif import (
    IdempotencyKey,
    Refused,
    State,
    Step,
    Trusted,
    approval,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    instruct,
    lookup,
    now,
    simulate,
    wait,
)
from onlyif.analysis import check, graph_of
from onlyif.testing import explore, extracted

DAY = timedelta(days=1)
NAMES = ["room", "guests", "restart", "done", "late", "scan", "refused"]
WORDING = {name: f"{name}?" for name in NAMES} | {"stay": "Book {room} for {price}?", "owed": "{amount}"}
hotel = conversation(wording=WORDING)


class Stay(State):
    room: str | None = None
    guests: int = 1
    customer: Annotated[str | None, Trusted] = None


def affordable(price: int) -> bool:
    return price < 100


def is_member(customer: str | None) -> bool:
    return customer == "member" and onlyif.today() > date.min


@lookup
async def free_rooms() -> list[str]: ...
@lookup
async def price_of(room: str) -> int: ...
@lookup(only_if=[is_member])
async def balance(customer: str | None) -> int: ...
@effect(only_if=[affordable, confirmed("stay", "room", "price")])
async def book(room: str, price: int, key: IdempotencyKey) -> None: ...
@effect(only_if=[affordable])
async def upgrade(price: int, key: IdempotencyKey) -> None: ...
@effect()
async def release(key: IdempotencyKey) -> None: ...
@effect(undo=release)
async def hold(key: IdempotencyKey) -> None: ...
@effect(stands=True)
async def reset_lock(key: IdempotencyKey) -> None: ...


def start(flow, state=None, **fakes):
    assert check(flow) == []
    actions = onlyif.App(flow).actions
    writes = {name: None for name, action in actions.items() if action.kind == "effect"}
    return simulate(flow, writes | fakes, state=state)


async def steps(chat, *texts):
    return [(await chat.say(text)).step.name for text in texts]


@hotel
async def booking(state: Stay) -> Step:
    room = await pick_room()
    price = await price_of(room)
    await confirm("stay", room=room, price=price)
    if isinstance(refusal := await book.attempt(room, price), Refused):
        return finish("refused", text=refusal.reason)
    return finish("done")


async def pick_room() -> str:
    if not (rooms := await free_rooms()):
        await finish("late")
    return await ask("room", choices=rooms)


async def test_a_flow_goes_on_past_each_step_that_has_its_answer():
    chat = start(booking, free_rooms=["attic", "suite"], price_of=80)
    assert await steps(chat, "hello", "suite", "yes") == ["room", "stay", "done"]
    assert [call["room"] for call in chat.called("book")] == ["suite"]


async def test_a_sub_flow_can_end_the_request():
    assert await steps(start(booking, free_rooms=[]), "hello") == ["late"]


async def test_an_answer_that_is_no_longer_offered_is_asked_for_again():
    chat = start(booking, free_rooms=["attic", "suite"], price_of=80)
    await steps(chat, "hello", "suite")
    chat.fakes["free_rooms"] = ["attic", "cellar"]
    assert await steps(chat, "yes") == ["room"]


async def test_a_yes_to_another_price_does_not_get_past_the_await():
    chat = start(booking, free_rooms=["attic", "suite"], price_of=80)
    await steps(chat, "hello", "suite")
    chat.fakes["price_of"] = 90
    assert "Book suite for 90?" in (await chat.say("yes")).text
    assert not chat.called("book")


async def test_an_attempt_names_the_guard_that_is_false():
    chat = start(booking, free_rooms=["attic", "suite"], price_of=500)
    await steps(chat, "hello", "suite")
    assert (await chat.say("yes")).text == "affordable"
    assert not chat.called("book")


async def test_a_refused_attempt_leaves_a_yes_that_it_did_not_need():
    @hotel
    async def flow(state: Stay) -> Step:
        await confirm("stay", room="attic", price=80)
        if await upgrade.attempt(500):
            await ask("guests")
        if await book.attempt("attic", 80):
            return finish("late")
        return finish("done")

    # The default of `guests` is no answer.
    assert await steps(start(flow), "hello", "yes", "1") == ["stay", "guests", "done"]


def test_the_graph_is_marked_only_as_far_as_the_step_that_the_turn_ended_at():
    path = [
        ("pick_room", "not (rooms := (await free_rooms()))", False),
        ("pick_room", "past ask room", False),
    ]
    marked = {edge.end.name for edge, taken in graph_of(booking).picture(path).edges.items() if taken}
    assert "room" in marked
    assert "price_of" not in marked


@hotel
async def parcel(state: Stay) -> Step:
    if not await wait("scan", until=now() + 2 * DAY):
        await ask("guests")
        return finish("late")
    await hold()
    return finish("done")


async def test_a_deadline_does_not_slide_and_a_late_event_is_ignored():
    chat = start(parcel)
    await chat.say("hello")
    await chat.advance(days=1)
    await chat.say("hello")
    assert [told.step.name for told in await chat.advance(days=1)] == ["guests"]
    await chat.event("scan")
    assert await steps(chat, "2") == ["late"]
    assert not chat.called("hold")


async def test_an_event_in_time_counts_although_it_has_no_data():
    chat = start(parcel)
    await chat.say("hello")
    assert (await chat.event("scan")).step.name == "done"


async def test_of_two_approvals_one_expires_and_the_other_still_counts_after_its_deadline():
    @hotel
    async def flow(state: Stay) -> Step:
        first = await approval("boss", room="attic", until=now() + DAY)
        second = await approval("boss", room="suite", until=now() + DAY)
        await ask("guests")
        return finish("done", text=f"{first} {second}")

    chat = start(flow)
    await chat.say("hello")
    await chat.advance(days=1.5)
    await chat.approve(chat.conversation.request.waiting.key)
    await chat.advance(days=3)
    assert (await chat.say("2")).text == "False True"


@hotel
async def door(state: Stay) -> Step:
    await reset_lock()
    for _ in range(2):
        if await instruct("restart", choices=["open", "shut"]) == "open":
            return finish("done")
    return finish("late")


async def test_each_pass_of_a_loop_gives_its_instruction_anew():
    assert await steps(start(door), "hello", "shut", "shut") == ["restart", "restart", "late"]


async def test_a_report_ahead_of_the_instruction_does_not_skip_it():
    chat = start(door, extract=extracted(reported="open"))
    assert await steps(chat, "I did all that, and it is open", "open") == ["restart", "done"]


async def test_a_second_report_to_one_instruction_does_not_answer_the_next():
    chat = start(door, extract=extracted(reported="shut"))
    first = await chat.say("hello there")
    await chat.say("shut", answers=first.question)
    assert (await chat.say("as I said, it stays shut", answers=first.question)).step.name == "restart"


async def test_a_withdrawal_undoes_what_it_can_and_leaves_what_stands():
    @hotel
    async def flow(state: Stay) -> Step:
        await hold()
        await reset_lock()
        await ask("guests")
        return finish("done")

    chat = start(flow)
    await chat.say("hello")
    reply = await chat.say("never mind")
    assert reply.step.name == "stands"
    assert "taken back what I could" in reply.text
    assert len(chat.called("release")) == 1


def test_no_story_breaks_a_promise_of_a_flow_with_instructions():
    assert explore(door, {"reset_lock": None}, stories=8)["with an effect"] > 0


async def test_a_read_whose_guard_is_false_is_not_made_even_without_the_proof():
    @hotel
    async def flow(state: Stay) -> Step:
        return finish("owed", amount=await balance(state.customer))

    chat = simulate(flow, {"balance": 5}, state={"customer": "stranger"})
    with pytest.raises(onlyif.TurnFailed, match="is_member is false"):
        await chat.say("hello")
    assert not chat.called("balance")


@pytest.mark.parametrize("customer", ["member", "stranger"])
async def test_the_model_gets_a_guarded_record_only_if_its_guard_holds(customer):
    @conversation(wording=WORDING, may_read=[balance])
    async def flow(state: Stay) -> Step:
        return ask("room")

    asking = extracted("question", reads={"balance": {}})
    chat = start(flow, {"customer": customer}, balance=5, extract=asking, answer={"known": False, "text": ""})
    await chat.say("What do I owe?")
    assert bool(chat.called("balance")) == (customer == "member")


async def test_a_flow_knows_its_conversations_id():
    @hotel
    async def flow(state: Stay) -> Step:
        return finish("done", text=onlyif.conversation_id())

    chat = start(flow)
    assert (await chat.say("hello")).text == chat.input.id


async def test_an_event_ends_only_one_of_two_waits_for_the_same_item():
    @hotel
    async def flow(state: Stay) -> Step:
        for _ in range(2):
            await reset_lock()
            await wait("scan", "key")
        return finish("done")

    chat = start(flow)
    await chat.say("hello")
    assert (await chat.event("scan", "key", {"desk": 1})).step.name == "scan"
    assert len(chat.called("reset_lock")) == 2
    assert (await chat.event("scan", "key", {"desk": 2})).step.name == "done"


async def test_a_customer_who_needs_a_moment_at_a_confirmation_is_not_handed_over():
    @hotel
    async def flow(state: Stay) -> Step:
        await confirm("stay", room="a", price=5)
        return finish("done")

    chat = start(flow, extract=extracted("wait"))
    await chat.say()
    for _ in range(6):
        assert (await chat.say("let me go and fetch my card")).text.startswith("Take your time")


class Guest(BaseModel):
    name: str
    is_child: bool = False
    diet: str | None = None


class Party(State):
    party: list[Guest] = []


async def test_the_engines_own_question_shows_a_models_parts_in_words():
    @hotel
    async def flow(state: Party) -> Step:
        await wait("scan")
        await reset_lock()
        return finish("done")

    chat = start(flow)
    await chat.say(set={"party": [{"name": "Ada"}]})
    await chat.say("no, hang on")
    assert "(party: name Ada / is child no)" in (await chat.event("scan")).text
