"""A request that its customer may have called off stays held until they clearly want it after all."""

from datetime import timedelta

import pytest

from onlyif import (
    IdempotencyKey,
    State,
    Step,
    ask,
    confirm,
    conversation,
    effect,
    finish,
    job,
    now,
    simulate,
    wait,
)
from onlyif.testing import extracted
from tests.engine import parcel_refund

WORDING = {
    "order": "Send the lamps?",
    "paid": "Waiting for payment.",
    "overdue": "Please pay.",
    "note": "A note?",
    "lapsed": "It has lapsed.",
    "shipped": "Shipped.",
}
BACK_END = {"reserve": None, "release": None, "ship": None, "book": None}
A_NO = extracted(confirm="no")


class Order(State):
    note: str | None = None


@effect()
async def release(key: IdempotencyKey) -> None: ...


@effect(undo=release)
async def reserve(key: IdempotencyKey) -> None: ...


@effect()
async def ship(key: IdempotencyKey) -> None: ...


@effect()
async def book(key: IdempotencyKey) -> None: ...


@conversation(wording={"visit": "Book a visit?", "booked": "Visit booked."}, trigger="visit")
async def visit(state: State) -> Step:
    """Book a visit."""
    await confirm("visit")
    await book()
    return finish("booked")


@conversation(wording={"note": "What about?", "booked": "Call booked."}, trigger="call")
async def call(state: Order) -> Step:
    """Book a call."""
    await ask("note")
    return finish("booked")


@conversation(wording=WORDING, offers=[visit, call])
async def lamps(state: Order) -> Step:
    """Order lamps."""
    await confirm("order")
    await reserve()
    if await wait("paid", until=now() + timedelta(days=5)) is None:  # noqa: SIM102
        if await wait("paid", until=now() + timedelta(days=5), because="overdue") is None:
            return finish("lapsed", undo=True)
    await ship()
    return finish("shipped")


@job()
async def lamps_job(state: Order) -> Step:
    await confirm("order")
    await reserve()
    await ask("note")
    await wait("paid")
    await ship()
    return finish("shipped")


@conversation(wording=WORDING)
async def noted_lamps(state: Order) -> Step:
    await confirm("order")
    await reserve()
    await ask("note")
    await ship()
    return finish("shipped")


@conversation(wording=WORDING)
async def unreserved_lamps(state: Order) -> Step:
    await confirm("order")
    await ask("note")
    await ship()
    return finish("shipped")


async def reserved(flow=lamps, has_model=True):
    chat = simulate(flow, BACK_END | ({"extract": extracted()} if has_model else {}))
    await chat.say()
    await chat.say("yes")
    return chat


async def say(chat, text, reading):
    chat.fakes["extract"] = reading
    return await chat.say(text)


async def ask_for_a_visit(chat):
    await say(chat, "I want a visit", extracted("request", requests={"visit": {}}))


@pytest.mark.parametrize(("wants_it", "effects"), [(False, []), (True, ["ship"])])
async def test_a_no_that_a_model_read_releases_the_effect_only_if_the_check_agrees(wants_it, effects):
    chat = await reserved()
    await chat.say("no")
    await chat.event("paid")
    chat.fakes["check_yes"] = lambda given: {"yes": given.to_keep and wants_it}

    assert (await say(chat, "não, obrigado", A_NO)).effects == effects


@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize("text", ["no, don't ship it", "no, wait"])
async def test_an_objection_at_the_drop_question_holds_a_request_that_was_only_asked_about(has_model, text):
    chat = await reserved(has_model=has_model)
    await ask_for_a_visit(chat)
    await chat.say("yes")
    assert (await say(chat, "never mind", extracted("cancel"))).step.name == "withdrawal"

    assert (await say(chat, text, A_NO)).step.name == "withdrawal"
    await chat.event("paid")

    assert not chat.called("ship")
    assert (await chat.say("yes")).effects == ["release"]


@pytest.mark.parametrize(
    ("text", "ships"), [("wait, don't ship it", 0), ("wait, I'll pay today", 1), ("don't know yet", 1)]
)
async def test_words_that_forbid_it_hold_a_waiting_request_though_the_model_read_no_refusal(text, ships):
    chat = await reserved()

    await say(chat, text, extracted("wait"))
    await chat.event("paid")

    assert len(chat.called("ship")) == ships


async def test_a_correction_that_does_not_fit_the_ended_request_holds_the_one_that_waits():
    chat = await reserved()
    await ask_for_a_visit(chat)
    await chat.say("yes")

    asked = await say(chat, "the note should say ring twice", extracted("correction", note="ring twice"))
    await chat.event("paid")

    assert (asked.step.name, chat.called("ship")) == ("withdrawal", [])


async def test_calling_it_off_to_an_operator_also_holds_a_waiting_request_that_is_out_of_focus():
    chat = await reserved()
    await ask_for_a_visit(chat)
    await chat.take_over("a question")
    await say(chat, "no, don't ship it", A_NO)

    await chat.event("paid")
    await chat.hand_back()

    assert not chat.called("ship")


@pytest.mark.parametrize(("text", "ships"), [("no, don't ship it", 0), ("wrong address", 0), ("thanks", 1)])
async def test_a_confirmed_job_can_be_stopped_during_a_hand_over(text, ships):
    chat = await reserved(lamps_job, has_model=False)
    await chat.say("Ring twice")
    await chat.take_over("a question")
    await chat.say(text)

    await chat.event("paid")
    await chat.hand_back()

    assert len(chat.called("ship")) == ships


async def test_an_objection_just_behind_a_jobs_answer_does_not_replace_it():
    chat = await reserved(lamps_job, has_model=False)

    await chat.send(chat.message(text="Ring twice"), chat.message(text="no, wait"))
    paused = await chat.event("paid")

    assert (paused.state["note"], chat.called("ship")) == ("Ring twice", [])


@pytest.mark.parametrize(("is_paid", "undone"), [(False, 1), (True, 0)])
async def test_a_held_request_gets_its_reminder_and_keeps_its_last_deadline(is_paid, undone):
    chat = await reserved()
    await chat.say("no")

    [reminded] = await chat.advance(days=6)
    if is_paid:
        await chat.event("paid")
    await chat.advance(days=6)

    assert "Please pay." in reminded.text and reminded.step.name == "withdrawal"
    assert (len(chat.called("release")), chat.called("ship")) == (undone, [])


@pytest.mark.parametrize("text", ["no, don't ship it", "no, wait"])
@pytest.mark.parametrize(("flow", "asked"), [(noted_lamps, "withdrawal"), (unreserved_lamps, "order")])
@pytest.mark.parametrize("is_behind_the_answer", [False, True])
async def test_calling_it_off_at_a_question_for_a_value_stops_it(text, flow, asked, is_behind_the_answer):
    chat = await reserved(flow)
    chat.fakes["extract"] = lambda given: A_NO if text in given.message else extracted(note="Ring twice")

    if is_behind_the_answer:
        await chat.send(chat.message(text="Ring twice"), chat.message(text=text))
    else:
        await chat.say(text)
    stopped = await chat.say("Ring twice")

    assert (stopped.step.name, chat.called("ship")) == (asked, [])


@pytest.mark.parametrize(
    ("text", "reading"),
    [("wait, let me think", extracted("wait")), ("no, don't ring", extracted(confirm="no", note="No bell"))],
)
async def test_a_pause_or_a_value_at_a_question_is_no_objection(text, reading):
    chat = await reserved(noted_lamps)

    await say(chat, text, reading)
    await say(chat, "Ring twice", extracted(note="Ring twice"))

    assert len(chat.called("ship")) == 1


async def test_forbidding_it_at_another_requests_question_holds_the_one_that_waits():
    chat = await reserved()
    await say(chat, "I want a call", extracted("request", requests={"call": {}}))

    await say(chat, "no, don't ship it", A_NO)
    await chat.event("paid")

    assert not chat.called("ship")


async def test_a_yes_to_the_drop_question_counts_after_a_reminder():
    chat = await reserved()
    await ask_for_a_visit(chat)
    await chat.say("yes")
    await say(chat, "never mind", extracted("cancel"))

    [reminded] = await chat.advance(days=6)

    assert "Please pay." in reminded.text and reminded.step.name == "withdrawal"
    assert (await chat.say("yes")).effects == ["release"]


async def test_a_held_request_lapses_just_past_a_deadline_that_its_flow_tests_for_itself():
    chat = parcel_refund.start()
    await chat.say(set={"amount": 500})
    await chat.say("yes")
    await chat.approve()
    await chat.say("no")

    replies = await chat.advance(days=15)

    assert replies[-1].text == "Too late."
    assert (len(chat.called("call_off")), chat.called("pay")) == (2, [])
