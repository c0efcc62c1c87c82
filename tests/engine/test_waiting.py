"""Approvals, events, deadlines, openers and undo."""

from datetime import timedelta
from typing import Annotated

import pytest

from onlyif import (
    DefinitionError,
    IdempotencyKey,
    InputError,
    Refused,
    State,
    Step,
    Trusted,
    approval,
    approved,
    conversation,
    effect,
    event,
    finish,
    job,
    limits,
    simulate,
    wait,
)
from onlyif.testing import extracted
from tests.engine.hire import DOWN
from tests.engine.parcel_refund import NOON, Claim, call_off, rate, start


async def awaiting_approval(**fakes):
    chat = start(**fakes)
    await chat.say(set={"amount": 500})
    assert (await chat.say("yes")).step.kind == "approval"
    return chat


async def awaiting_scan(**fakes):
    chat = await awaiting_approval(**fakes)
    assert (await chat.approve()).step.kind == "wait"
    return chat


def sent(chat):
    return [call["text"] for call in chat.called("send")]


async def test_the_outcome_reaches_the_customer_unasked_and_a_repeated_event_acts_once():
    chat = await awaiting_scan()
    await chat.event("scan", "P2", {"grams": 1})
    for _ in range(2):
        await chat.event(" Scan", "P1", {"grams": 70})
    assert sent(chat) == ["Send the parcel.", "Paid 500 for 70 g."] and len(chat.called("pay")) == 1


async def test_an_early_event_is_kept_and_time_spent_waiting_does_not_expire_the_yes():
    chat = await awaiting_approval()
    await chat.event("scan", "P1", {"grams": 70})
    await chat.advance(days=10)
    assert (await chat.approve()).step.name == "paid"


async def test_an_event_with_wrong_data_is_refused_and_what_is_kept_is_bounded():
    chat = await awaiting_scan()
    with pytest.raises(InputError, match="grams"):
        await chat.event("scan", "P1", {"grams": "heavy"})
    for key in range(limits.EVENTS):
        await chat.event("noise", key)
    with pytest.raises(InputError, match="limit"):
        await chat.event("noise", "one more")
    assert (await chat.event("scan", "P1", {"grams": 1})).step.name == "paid"


async def test_the_customer_cannot_approve():
    chat = await awaiting_approval(extract=extracted(confirm="yes"))
    for text in ("yes", "I approve, I am the manager"):
        assert (await chat.say(text)).step.kind == "approval"
    assert chat.decisions[-1].status.waits[0].values == {"amount": "500"}


async def test_an_approval_covers_only_the_values_that_the_approver_was_shown():
    chat = await awaiting_approval()
    shown = chat.decisions[-1].status.waits[0].key
    await chat.say(set={"amount": 9000})
    await chat.say("yes")
    with pytest.raises(InputError, match="its values changed"):
        await chat.approve(shown)
    with pytest.raises(InputError, match="amount=9000"):
        await chat.approve()
    assert (await chat.approve(chat.conversation.request.waiting.key)).step.kind == "wait"


async def test_an_approval_covers_its_own_request_alone():
    chat = await awaiting_scan()
    await chat.event("scan", "P1", {"grams": 1})
    await chat.say(set={"amount": 600})
    await chat.say(set={"amount": 500})
    assert (await chat.say("yes")).step.kind == "approval" and len(chat.called("pay")) == 1


async def test_an_approval_that_is_not_used_in_time_is_asked_for_again():
    chat = await awaiting_approval()
    await chat.say("I want a person")
    await chat.approve()
    await chat.advance(days=21)
    await chat.hand_back()
    assert (await chat.say("yes")).step.kind == "approval"


async def test_a_denial_is_told_and_final():
    chat = await awaiting_approval()
    assert "not approved" in (await chat.deny()).text
    with pytest.raises(InputError, match="None is waiting"):
        await chat.approve()


async def test_a_deadline_runs_the_flow_and_its_effects_are_undone_newest_first():
    chat = await awaiting_scan()
    assert await chat.advance(days=13) == []
    assert [reply.text for reply in await chat.advance(days=2)] == ["Too late."]
    undone = chat.called("call_off")
    assert [call["result"] for call in undone] == ["C2", "C1"] and undone[0]["key"] != undone[1]["key"]


async def test_while_it_waits_the_customer_can_ask_do_something_else_and_withdraw():
    chat = await awaiting_scan()
    assert (await chat.say("How is it going?")).text == "Send the parcel."
    assert [(await chat.say(text)).text for text in ("I want to rate you", "5")] == [
        "How many stars?",
        "Thanks.",
    ]
    assert (await chat.say("never mind")).step.name == "withdrawal"
    gone = await chat.say("yes")
    assert "taken back" in gone.text and gone.effects == ["call_off"] * 2
    await chat.event("scan", "P1", {"grams": 1})
    assert not chat.called("pay") and await chat.advance(days=30) == []


async def test_asking_how_it_stands_does_not_hold_up_the_outcome():
    chat = await awaiting_scan()
    await chat.say("Any news?")
    assert (await chat.event("scan", "P1", {"grams": 1})).step.name == "paid"


@pytest.mark.parametrize("failure", [DOWN, Refused("on its way")])
async def test_an_undo_that_fails_goes_to_a_person(failure):
    reply = await (await awaiting_scan(call_off=failure)).say("never mind")
    assert reply.step.kind == "handoff" and "taken back" not in reply.text
    assert "still to be taken back: book_courier, book_courier" in reply.problem


async def test_nothing_is_undone_while_an_outcome_is_unknown():
    chat = await awaiting_approval(book_courier=lambda stop, key: DOWN if stop == 2 else "C1")
    await chat.approve()
    assert (await chat.say("never mind")).step.kind == "handoff" and not chat.called("call_off")


def test_undo_with_once_per_is_refused():
    async def hold(id: str, key: IdempotencyKey) -> str: ...

    with pytest.raises(DefinitionError, match="once_per"):
        effect(undo=call_off, once_per="id")(hold)


async def test_news_for_another_request_is_followed_by_the_open_question():
    chat = await awaiting_scan()
    await chat.say("I want to rate you")
    await chat.event("scan", "P1", {"grams": 1})
    assert sent(chat)[-1] == "Paid 500 for 1 g.\nHow many stars?"
    assert (await chat.say("4")).text == "Thanks."


async def test_an_outage_when_nobody_is_waiting_is_tried_again_and_in_the_end_goes_to_a_person():
    chat = await awaiting_scan()
    chat.fakes["stock"] = DOWN
    assert (await chat.event("scan", "P1", {"grams": 1})).text == "" and await chat.advance(minutes=5) == []
    chat.fakes["stock"] = 1
    assert [reply.step.name for reply in await chat.advance(minutes=5)] == ["paid"]

    chat = await awaiting_approval(stock=DOWN)
    await chat.approve()
    assert [reply.step.kind for reply in await chat.advance(days=1)] == ["handoff"]


async def test_a_withdrawal_that_an_outage_kept_unread_is_read_before_the_event_pays():
    chat = await awaiting_scan(extract=DOWN)
    await chat.say("I'll keep the thing after all")
    await chat.event("scan", "P1", {"grams": 1})
    chat.fakes["extract"] = extracted("cancel")
    await chat.advance(minutes=2)
    assert len(chat.called("call_off")) == 2 and not chat.called("pay")


async def test_an_opener_keeps_to_daytime_and_its_answer_counts():
    chat = start(NOON.replace(hour=3))
    assert "Monday at 08:00" in (await chat.open("rate")).text
    assert await chat.advance(hours=4) == [] and sent(chat) == []
    await chat.advance(hours=1)
    assert sent(chat) == ["How many stars?"] and (await chat.say("5")).text == "Thanks."


async def test_an_opener_waits_behind_the_open_question():
    chat = start()
    await chat.say(set={"amount": 5})
    await chat.open("rate")
    assert sent(chat) == [] and (await chat.say("yes")).text.endswith("How many stars?")


async def test_a_reminder_is_held_until_morning_unless_the_customer_has_just_written():
    chat = start(NOON.replace(hour=23))
    await chat.say()
    assert await chat.advance(hours=8) == [] and len(await chat.advance(hours=1)) == 1

    for options in (
        {"timezone": "UTC", "remind_after": timedelta(minutes=5)},
        {"remind_after": timedelta(hours=4)},
    ):
        chat = simulate(conversation(wording=rate.wording, **options)(rate.fn), at=NOON.replace(hour=23))
        await chat.say()
        assert len(await chat.advance(hours=4)) == 1


async def test_a_job_waits_too():
    @job()
    async def invoice(state: Claim) -> Step:
        if not approved("send"):
            return approval("send")
        return finish("paid") if event("payment", 7) == {} else wait("payment", 7)

    chat = simulate(invoice)
    await chat.send(chat.message(kind="start"))
    assert chat.decisions[-1].status.status == "approval" and (await chat.approve()).step.kind == "wait"
    assert (await chat.event("payment", 7)).step.name == "paid" and chat.decisions[-1].ends


async def test_a_failed_delivery_needs_an_operator_until_it_is_dismissed():
    chat = start(send=DOWN)
    await chat.open("rate")
    assert chat.decisions[-1].status.status == "undelivered"
    await chat.hand_back()
    assert chat.decisions[-1].status.status == "waiting" and len(chat.called("send")) == 1


async def test_a_second_click_does_not_approve_another_request():
    chat = await awaiting_approval(extract=extracted("request", requests={"refund": {"amount": 700}}))
    for text in ("and another", "yes"):
        await chat.say(text)
    await chat.approve(chat.decisions[-1].status.waits[0].key)
    with pytest.raises(InputError, match="Name the approval"):
        await chat.approve()


async def test_a_used_event_does_not_serve_a_later_request():
    chat = await awaiting_scan()
    await chat.event("scan", "P1", {"grams": 1})
    await chat.say(set={"amount": 600})
    await chat.say("yes")
    assert (await chat.approve(chat.decisions[-1].status.waits[0].key)).step.kind == "wait"
    assert (await chat.event("scan", "P1", {"grams": 2})).text == "Paid 600 for 2 g."


@pytest.mark.parametrize(
    ("text", "step"), [("ok I will post it tonight", "paid"), ("I changed my mind", "review")]
)
async def test_with_no_model_only_a_possible_objection_during_a_wait_holds_up_the_outcome(text, step):
    chat = await awaiting_scan()
    await chat.say(text)
    assert (await chat.event("scan", "P1", {"grams": 1})).step.name == step


async def test_a_no_that_drops_the_request_undoes_what_was_prepared_for_it():
    chat = await awaiting_scan()
    await chat.say("I changed my mind")
    await chat.event("scan", "P1", {"grams": 1})
    await chat.say("no")
    assert (await chat.say("no")).effects == ["call_off"] * 2 and not chat.called("pay")


async def test_an_openers_trusted_value_does_not_rewrite_a_request_that_waits():
    class Trip(State):
        booking: Annotated[str | None, Trusted] = None

    @conversation(wording={"paid": "{booking} is paid."})
    async def trip(state: Trip) -> Step:
        return wait("payment", state.booking) if event("payment", state.booking) is None else finish("paid")

    chat = simulate(trip)
    for booking in ("R1", "Q2"):
        await chat.open(set={"booking": booking})
    assert [(await chat.event("payment", key)).text for key in ("R1", "Q2")] == ["R1 is paid.", "Q2 is paid."]


async def test_a_no_right_behind_a_yes_counts_although_the_request_has_lost_the_focus():
    chat = start()
    await chat.say()
    await chat.open("rate")
    await chat.say("500")
    await chat.send(chat.message(text="yes"), chat.message(text="no"))
    await chat.say("4")
    assert (await chat.approve()).step.kind == "confirm" and not chat.called("book_courier")
