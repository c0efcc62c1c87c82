"""An answer counts only for the question that its sender saw, and only for that customer."""

from typing import Annotated

import pytest

from onlyif import (
    Choice,
    Chosen,
    IdempotencyKey,
    InputError,
    Kept,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    confirmed,
    conversation,
    declined,
    effect,
    event,
    finish,
    lookup,
    remember,
    reply,
    simulate,
    wait,
)
from onlyif.analysis import check, remarks_on
from onlyif.testing import UNAVAILABLE, extracted
from tests.engine.marina import WORDING, Stay, agreed, fee_for, moor, start, writes


async def test_whoever_approves_second_is_told_who_decided_and_grants_nothing():
    chat = await agreed(fee_for=2000)
    first, second = await chat.send(*(chat.message(kind="approve", by=name) for name in ("day", "night")))
    assert first.step.name == "customs"
    with pytest.raises(InputError, match="harbour was already approved by day"):
        second.checked()
    assert writes(chat) == []
    await chat.approve(chat.conversation.request.approval.id)
    assert writes(chat) == [("moor", "Tern")]


async def test_an_approval_given_during_a_hand_over_still_counts():
    chat = await agreed(fee_for=200)
    await chat.say("a person please")
    await chat.approve()
    if (await chat.hand_back()).step.name == "fee":
        await chat.say("yes")
    assert writes(chat) == [("moor", "Tern")]


async def test_what_is_written_to_an_operator_starts_and_confirms_nothing():
    chat = start()
    await chat.say()
    await chat.say("a person please")
    await chat.say("yes")
    await chat.say("a berth for Puffin")
    assert (await chat.hand_back()).text.endswith("Moor Tern for 40?")
    assert writes(chat) == [] and len(chat.conversation.open_requests) == 1


async def test_a_withdrawal_told_to_an_operator_holds_the_effect_and_is_asked_about():
    chat = await agreed()
    await chat.send(chat.message(kind="operator", text="Are you still coming?"))
    await chat.say("forget it")
    await chat.event("arrival", "Tern")
    assert not chat.called("debit")
    await chat.say("yes")
    assert writes(chat) == [("moor", "Tern"), ("release", "Tern")]


async def test_naming_what_to_change_after_a_no_keeps_the_request():
    chat = start()
    await chat.say()
    await chat.say("no")
    assert (await chat.say("the boat")).step.name == "boat"
    assert (await chat.say(set={"boat": "Puffin"})).text == "Moor Puffin for 40?"


async def test_never_mind_about_a_request_that_has_ended_asks_before_undoing_another():
    chat = await agreed(is_free=lambda boat: boat == "Tern")
    assert (await chat.say("a berth for Puffin")).step.name == "full"
    assert "Tern" in (await chat.say("forget it")).text and not chat.called("release")
    await chat.say("no")
    await chat.event("arrival", "Tern")
    assert writes(chat) == [("moor", "Tern"), ("debit", "Tern")]


async def test_never_mind_after_a_reminder_of_a_wait_means_the_request_that_waits():
    chat = await agreed(is_free=lambda boat: boat == "Tern")
    await chat.say("a berth for Puffin")
    assert (await chat.say("hello")).text == "I await Tern."
    assert (await chat.say("forget it")).step.name == "undone"


async def test_no_reply_tells_of_a_wait_whose_event_has_come():
    chat = await agreed(is_free=lambda boat: boat == "Tern")
    await chat.say("a berth for Puffin")
    chat.fakes["is_free"] = UNAVAILABLE
    await chat.event("arrival", "Tern")
    assert "await" not in (await chat.say("hello")).text


async def test_news_of_a_wait_is_not_sent_again_once_the_wait_has_ended():
    chat = await agreed(fee_for=200, radio=UNAVAILABLE)
    await chat.approve()
    chat.fakes["radio"] = None
    assert (await chat.event("arrival", "Tern")).text == "All set."


async def test_asking_again_for_what_is_under_way_starts_nothing():
    chat = await agreed()
    assert "already under way" in (await chat.say("a berth for Tern")).text
    await chat.say("yes")
    assert writes(chat) == [("moor", "Tern")] and len(chat.conversation.open_requests) == 1


async def test_an_opener_waits_only_a_day_behind_an_abandoned_question():
    chat = start()
    await chat.say()
    assert "Puffin" not in (await chat.open("berthing", set={"boat": "Puffin"})).text
    [asked] = await chat.advance(days=2)
    assert asked.text.endswith("Moor Puffin for 40?")


async def test_a_deadline_fires_although_the_price_has_changed():
    chat = await agreed()
    chat.fakes["fee_for"] = 90
    await chat.say("hello")
    await chat.advance(days=4)
    assert chat.called("release") or chat.conversation.handed_over


async def test_an_instruction_that_was_not_delivered_is_given_before_its_answer_counts():
    class Engine(State):
        told: Annotated[bool, Trusted] = False
        runs: bool | None = None

    @conversation(wording={"runs": "Does it run?", "prime": "Prime it. Does it run?", "done": "Good."})
    async def starting(state: Engine) -> Step:
        if event("fault", "") is None:
            return wait("fault", "")
        if not state.told:
            await remember(told=True)
            return ask("runs", because="prime")
        return ask("runs") if state.runs is None else finish("done")

    chat = simulate(starting)
    chat.sees_news = False
    await chat.say()
    await chat.event("fault")
    assert "Prime it" in (await chat.say("hello")).text


async def test_a_confirmation_whose_delivery_failed_takes_no_yes():
    chat = start(radio=UNAVAILABLE)
    await chat.open(set={"boat": "Tern"})
    assert (await chat.say("yes")).text.endswith("Moor Tern for 40?") and writes(chat) == []


async def test_another_customer_is_not_served_on_the_first_ones_yes():
    chat = await agreed(fee_for=200)
    await chat.say(set={"skipper": "s2"})
    with pytest.raises(InputError):
        await chat.approve()
    assert writes(chat) == []


class Account(State):
    skipper: Annotated[str | None, Trusted] = None
    card: Annotated[str | None, Trusted] = None
    licence: Annotated[str | None, Trusted, Kept] = None
    address: Annotated[str | None, Kept] = None


@conversation(wording={"menu": "What now?"}, identity=["skipper"])
async def account(state: Account) -> Step:
    if state.card is None:
        await remember(card=f"card of {state.skipper}")
    if state.licence is None:
        await remember(licence=f"licence of {state.skipper}")
    return reply("menu")


async def test_nothing_kept_or_remembered_for_one_customer_serves_the_next():
    chat = simulate(account)
    await chat.say(set={"skipper": "s1", "address": "Pier 1"})
    with pytest.raises(InputError, match="another customer"):
        await chat.open(set={"skipper": "s2"})
    state = (await chat.say(set={"skipper": "s2"})).state
    assert state == {"skipper": "s2", "card": "card of s2", "licence": "licence of s2", "address": None}


@effect(only_if=[confirmed("fee", "boat", "fee")])
async def wash(boat: str, fee: int, key: IdempotencyKey) -> None: ...


class Fleet(State):
    boats: list[str] = []


@conversation(wording=WORDING)
async def washing(state: Fleet) -> Step:
    for boat in state.boats:
        fee = await fee_for(boat)
        if declined("fee", boat, fee):
            continue
        if not confirmed("fee", boat, fee):
            return confirm("fee", boat=boat, fee=fee)
        await wash(boat, fee)
    return finish("done")


async def test_a_no_to_one_price_does_not_answer_the_question_at_another():
    fees = {"Tern": 40, "Puffin": 40, "Skua": 40}
    chat = simulate(washing, {"fee_for": lambda boat: fees[boat], "wash": None}, state={"boats": list(fees)})
    for text in ("", "no", "yes"):
        await chat.say(text)
    fees["Tern"] = 5
    assert (await chat.say("yes")).text.endswith("Moor Tern for 5?")


async def test_a_no_to_a_repeated_item_leaves_the_first_one_standing():
    chat = simulate(washing, {"fee_for": 40, "wash": None}, state={"boats": ["Tern", "Tern", "Skua"]})
    steps = [(await chat.say(text)).step.name for text in ("", "yes", "no", "yes")]
    assert steps[-1] == "done" and [call["boat"] for call in chat.called("wash")] == ["Tern", "Skua"]


async def test_a_lookup_is_locked_until_each_of_its_trusted_values_is_there():
    class Member(State):
        club: Annotated[str | None, Trusted] = None
        skipper: Annotated[str | None, Trusted] = None

    @lookup
    async def dues(club: str | None, skipper: str | None) -> int: ...

    @conversation(wording={"menu": "Anything else?"}, may_read=[dues])
    async def desk(state: Member) -> Step:
        return reply("menu")

    fakes = {
        "dues": 12,
        "extract": extracted("question", reads={"dues": {}}),
        "answer": {"known": False, "text": ""},
    }
    chat = simulate(desk, fakes)
    await chat.say("What do I owe?", set={"club": "north"})
    assert chat.called("dues") == []
    await chat.say("What do I owe?", set={"skipper": "s1"})
    assert chat.called("dues")[0] == {"club": "north", "skipper": "s1"}
    assert check(desk) == [] and "club, skipper" in next(remarks_on(desk))


async def test_a_sole_choice_is_not_taken_in_place_of_one_that_was_refused():
    class Choosing(State):
        boat: Annotated[str | None, Chosen] = None

    @conversation(wording=WORDING)
    async def mooring(state: Choosing) -> Step:
        if state.boat is None:
            return ask("boat", choices=["Tern"], take_sole=True)
        await moor(state.boat)
        return finish("done")

    readings = iter([extracted(boat="Skua"), extracted("other", "no")])
    chat = start(mooring, None, extract=lambda given: next(readings), pick={"numbers": []})
    await chat.say("moor Skua")
    await chat.say("not that one")
    assert writes(chat) == []


async def test_a_step_named_like_one_of_the_engines_lines_does_not_replace_it():
    @conversation(wording=WORDING | {"cancelled": "Your berth is cancelled.", "sure": "Cancel it?"})
    async def cancelling(state: Stay) -> Step:
        return finish("cancelled") if confirmed("sure") else confirm("sure")

    chat = start(cancelling)
    await chat.say()
    assert "berth is cancelled" not in (await chat.say("forget it")).text


def test_check_judges_the_wording_that_would_be_sent():
    @conversation(wording=WORDING | {"fee.confirm": "Go ahead?"})
    async def hiding(state: Stay) -> Step:
        return finish("done") if confirmed("fee", "Tern", 40) else confirm("fee", boat="Tern", fee=40)

    assert any("fee" in str(problem) for problem in check(hiding))


async def test_thousands_of_choices_leave_a_person_within_reach():

    @conversation(wording=WORDING)
    async def picking(state: Stay) -> Step:
        boats = [Choice(f"b{n}", f"Boat {n}", {"about": "x" * 100}) for n in range(5000)]
        return finish("done") if state.boat else ask("boat", choices=boats)

    chat = start(picking, None)
    await chat.say()
    await chat.say("a person please")
    assert chat.conversation.handed_over
    assert all(len(str(call)) < 100_000 for call in chat.called("extract"))
