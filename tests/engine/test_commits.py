"""An effect commits what came before it."""

from datetime import timedelta

import pytest

from onlyif import (
    IdempotencyKey,
    Money,
    Refused,
    State,
    Step,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    event,
    finish,
    lookup,
    message,
    now,
    reply,
    simulate,
    today,
    wait,
)
from onlyif.analysis import check
from onlyif.testing import UNAVAILABLE
from tests.engine.marina import WORDING, Stay, agreed, debit, fee_for, is_free, moor, post_bill, start, writes

FEE = Money(amount=40, currency="EUR")


async def test_a_refusal_stays_refused_once_its_fallback_has_run():
    @conversation(wording=WORDING)
    async def paying(state: Stay) -> Step:
        if isinstance(await debit("Tern", FEE), Refused):
            await post_bill("Tern")
        return finish("done") if state.note else ask("note")

    chat = start(paying, debit=Refused("no funds"))
    await chat.say()
    chat.fakes["debit"] = None
    assert (await chat.say(set={"note": "none"})).step.name == "done"
    assert writes(chat) == [("debit", "Tern"), ("post_bill", "Tern")]


async def test_a_spent_yes_covers_no_amount_worked_out_from_a_new_price():
    @conversation(wording=WORDING)
    async def paying(state: Stay) -> Step:
        fee = await fee_for("Tern")
        if not confirmed("fee"):
            return confirm("fee", boat="Tern", fee=fee)
        await moor("Tern")
        if event("arrival", "Tern") is None:
            return wait("arrival", "Tern")
        refusal = await debit("Tern", Money(amount=fee, currency="EUR"))
        return finish("full") if isinstance(refusal, Refused) else finish("done")

    chat = await agreed(flow=paying)
    chat.fakes["fee_for"] = 90
    await chat.event("arrival", "Tern")
    assert chat.conversation.handed_over and not chat.called("debit")


async def test_a_pinned_lookup_keeps_the_price_that_was_agreed():
    @lookup(pinned=True)
    async def quoted() -> int: ...

    @conversation(wording=WORDING)
    async def paying(state: Stay) -> Step:
        fee = await quoted()
        await moor("Tern")
        return finish("fee", fee=fee) if state.note else ask("note")

    chat = start(paying, quoted=40)
    await chat.say()
    chat.fakes["quoted"] = 90
    assert (await chat.say(set={"note": "none"})).text == "Moor Tern for 40?"


async def test_the_clock_stands_still_above_an_effect():
    def in_season() -> bool:
        return today().month < 4

    @effect(only_if=[in_season])
    async def launch(key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING)
    async def launching(state: Stay) -> Step:
        if not in_season():
            return finish("full")
        await launch()
        return finish("done") if state.note else ask("note")

    chat = start(launching, launch=None)
    chat.at = chat.at.replace(month=3, day=28)
    await chat.say()
    await chat.advance(days=10)
    assert (await chat.say(set={"note": "none"})).step.name == "done"
    assert len(chat.called("launch")) == 1


async def test_a_lookup_hides_what_the_requests_own_effect_changed():
    moored = []
    chat = await agreed(is_free=lambda boat: not moored, moor=lambda boat, key: moored.append(boat))
    assert (await chat.event("arrival", "Tern")).step.name == "done"


async def test_anyone_elses_change_is_seen_and_no_reply_denies_the_effect():
    chat = await agreed()
    chat.fakes["is_free"] = False
    told = await chat.event("arrival", "Tern")
    assert chat.conversation.handed_over and "no berth" not in told.text and not chat.called("debit")


async def test_a_correction_that_no_effect_used_is_taken():
    @conversation(wording=WORDING | {"done": "Noted {note}."})
    async def noting(state: Stay) -> Step:
        if await is_free("Tern"):
            await moor("Tern")
        if state.note is None:
            return ask("note")
        return finish("done") if state.boat else ask("boat")

    moored = []
    chat = start(noting, None, is_free=lambda boat: not moored, moor=lambda boat, key: moored.append(boat))
    for values in ({}, {"note": "first"}, {"note": "second"}):
        await chat.say(set=values)
    assert (await chat.say(set={"boat": "Tern"})).text == "Noted second." and moored == ["Tern"]


async def test_free_text_that_asks_for_an_effect_again_gets_a_new_key():
    @effect()
    async def switch(on: bool, key: IdempotencyKey) -> None: ...

    @conversation(wording={"ok": "Done."}, extract=False)
    async def shore_power(state: State) -> Step:
        await switch(message() == "on")
        return reply("ok")

    chat = simulate(shore_power, {"switch": None})
    for text in ("on", "off", "on", "on"):
        await chat.say(text)
    assert [call["on"] for call in chat.called("switch")] == [True, False, True]
    assert len({call["key"] for call in chat.called("switch")}) == 3


async def test_an_unknown_outcome_is_tried_again_by_a_timer_with_its_key():
    chat = await agreed(moor=UNAVAILABLE)
    chat.fakes["moor"] = None
    [told] = await chat.advance(hours=1)
    assert told.step.name == "arrival" and len({call["key"] for call in chat.called("moor")}) == 1


async def test_an_outcome_that_stays_unknown_reaches_an_operator():
    chat = await agreed(moor=UNAVAILABLE)
    await chat.advance(hours=6)
    assert chat.conversation.handed_over and chat.conversation.request.unsettled


async def test_a_request_is_not_resumed_from_an_undone_effect():
    chat = await agreed()
    await chat.advance(days=4)
    await chat.say("a berth for Tern")
    await chat.say("yes")
    assert writes(chat) == [("moor", "Tern"), ("release", "Tern"), ("moor", "Tern")]
    assert len({call["key"] for call in chat.called("moor")}) == 2


async def test_a_loop_that_repeats_an_item_needs_a_yes_and_a_key_for_each():
    @effect(only_if=[confirmed("wash", "boat")])
    async def wash(boat: str, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING | {"wash": "Wash {boat}?"})
    async def washing(state: Stay) -> Step:
        for boat in ["Tern", "Tern"]:
            if not confirmed("wash", boat):
                return confirm("wash", boat=boat)
            await wash(boat)
        return finish("done")

    chat = start(washing, wash=None)
    await chat.say()
    assert (await chat.say("yes")).step.name == "wash" and len(chat.called("wash")) == 1
    assert (await chat.say("yes")).step.name == "done"
    assert len({call["key"] for call in chat.called("wash")}) == 2


async def test_a_loops_items_may_be_served_in_any_order():
    @conversation(wording=WORDING)
    async def flotilla(state: Stay) -> Step:
        awaited = None
        for boat in ["Tern", "Puffin"]:
            if event("arrival", boat) is None:
                awaited = boat
            else:
                await post_bill(boat)
        return finish("done") if awaited is None else wait("arrival", awaited)

    chat = start(flotilla)
    await chat.say()
    await chat.event("arrival", "Puffin")
    assert (await chat.event("arrival", "Tern")).step.name == "done"
    assert writes(chat) == [("post_bill", "Puffin"), ("post_bill", "Tern")]


async def test_a_used_event_serves_no_second_request_unless_its_data_is_new():
    chat = await agreed()
    await chat.event("arrival", "Tern", {"tide": 1})
    await chat.say("a berth for Tern")
    assert (await chat.say("yes")).step.name == "arrival"
    await chat.event("arrival", "Tern", {"tide": 1})
    assert len(chat.called("debit")) == 1 and chat.conversation.desk.alert
    await chat.event("arrival", "Tern", {"tide": 2})
    assert len(chat.called("debit")) == 2


async def test_a_dropped_request_gives_back_the_event_that_it_read():
    @conversation(wording=WORDING)
    async def berthing(state: Stay) -> Step:
        if event("arrival", "Tern") is None:
            return wait("arrival", "Tern")
        return finish("done") if state.note else ask("note")

    chat = start(berthing)
    await chat.say()
    await chat.event("arrival", "Tern")
    assert (await chat.say("forget it")).step.name == "cancelled"
    assert (await chat.say("a berth for Tern")).step.name == "note"


async def test_an_event_outlives_a_turn_that_fails():
    chat = await agreed()
    chat.fakes["fee_for"] = UNAVAILABLE
    await chat.event("arrival", "Tern")
    chat.fakes["fee_for"] = 40
    await chat.advance(minutes=5)
    assert len(chat.called("debit")) == 1


async def deadline_above_an_effect(state: Stay) -> Step:
    if state.deadline is None or now() > state.deadline:
        return finish("lapsed")
    await moor("Tern")
    return wait("arrival", "Tern", until=state.deadline)


async def undo_above_an_effect(state: Stay) -> Step:
    if state.deadline is None or now() > state.deadline + timedelta(days=1):
        return finish("lapsed", undo=True)
    await moor("Tern")
    return finish("done") if state.note else ask("note")


async def rule_above_a_pause(state: Stay) -> Step:
    if today().month > 3:
        return finish("full")
    await moor("Tern")
    if state.note is None:
        return ask("note")
    await post_bill("Tern")
    return finish("done")


@pytest.mark.parametrize("code", [deadline_above_an_effect, undo_above_an_effect, rule_above_a_pause])
def test_check_refuses_a_test_of_the_clock_that_could_never_fire(code):
    problems = check(conversation(wording=WORDING)(code))
    assert any("clock stands still" in str(problem) for problem in problems)
