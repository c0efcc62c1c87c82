"""A no or a correction that comes while a request's effects are under way stops the next one."""

from datetime import date, timedelta

import pytest

from onlyif import (
    IdempotencyKey,
    Refused,
    State,
    Step,
    approval,
    ask,
    confirm,
    conversation,
    effect,
    finish,
    job,
    lookup,
    reply,
    simulate,
    wait,
)
from onlyif.flow.calls import dump
from onlyif.testing import UNAVAILABLE, extracted


class Hire(State):
    needs_deposit: bool = False
    decide_by: date | None = None


@effect()
async def release(key: IdempotencyKey) -> None: ...


@effect(undo=release)
async def reserve(key: IdempotencyKey) -> None: ...


@lookup
async def price() -> int: ...


@effect()
async def charge(amount: int, key: IdempotencyKey) -> None: ...


@conversation(wording={"hire": "Hire it?", "deposit": "Bring the deposit.", "done": "It is yours."})
async def hire(state: Hire) -> Step:
    await confirm("hire")
    await reserve()
    if state.needs_deposit:
        await wait("deposit")
    await charge(await price())
    return finish("done")


async def no_while_reserving(text, needs_deposit=False, **fakes):
    def reserving():
        chat.inbox.append(dump(chat.message(text=text)))

    fakes |= {"reserve": reserving, "release": None, "price": 40, "charge": None}
    chat = simulate(hire, fakes, state={"needs_deposit": needs_deposit})
    await chat.say()
    await chat.say("yes")
    return chat


@pytest.mark.parametrize("needs_deposit", [False, True])
@pytest.mark.parametrize(
    ("text", "fakes"),
    [("no", {}), ("no, wait", {}), ("hold on", {}), ("não, espera", {"extract": extracted(confirm="no")})],
)
async def test_a_no_during_the_first_effect_holds_the_second_and_can_undo_the_first(
    text, fakes, needs_deposit
):
    chat = await no_while_reserving(text, needs_deposit, **fakes)

    asked = chat.decisions[-1].reply
    assert asked.step.name == "withdrawal"
    assert "already" not in asked.text and "understand" not in asked.text
    await chat.event("deposit")
    assert not chat.called("charge")
    assert (await chat.say("yes")).effects == ["release"]


async def test_a_customer_who_wants_it_after_all_is_charged_once():
    chat = await no_while_reserving("no")

    assert (await chat.say("no")).step.name == "done"
    assert len(chat.called("reserve")) == len(chat.called("charge")) == 1


async def test_thanks_during_the_first_effect_holds_nothing():
    chat = await no_while_reserving("thanks")

    assert len(chat.called("charge")) == 1


async def test_a_no_after_a_failure_between_the_effects_holds_the_second():
    chat = simulate(hire, {"reserve": None, "price": UNAVAILABLE, "charge": None})
    await chat.say()
    await chat.say("yes")
    chat.fakes["price"] = 40

    assert (await chat.say("no")).step.name == "withdrawal"
    assert not chat.called("charge")


async def test_a_no_during_a_wait_between_the_effects_holds_the_second():
    chat = await no_while_reserving("thanks", needs_deposit=True)

    assert (await chat.say("no")).step.name == "withdrawal"
    await chat.event("deposit")
    assert not chat.called("charge")


class Parcel(State):
    items: list[str] = []
    note: str | None = None


@effect()
async def unpack(item: str, key: IdempotencyKey) -> None: ...


@effect(undo=unpack)
async def pack(item: str, key: IdempotencyKey) -> Refused | None: ...


@conversation(wording={"all": "Pack {items}?", "out": "{item} is out.", "note": "A note?", "done": "Packed."})
async def parcel(state: Parcel) -> Step:
    await confirm("all", items=state.items)
    for item in state.items:
        if isinstance(await pack(item), Refused):
            return reply("out", item=item)
    await ask("note")
    return finish("done")


async def packing(fake):
    without_rope = extracted("correction", items=["lamp"])
    chat = simulate(parcel, {"pack": fake, "unpack": None, "extract": without_rope})
    await chat.say(set={"items": ["lamp", "rope"]})
    return chat


def packed(chat):
    return [call["item"] for call in chat.called("pack")]


@pytest.mark.parametrize(("drops_it", "effects"), [("yes", ["unpack"]), ("no", ["pack"])])
async def test_a_correction_that_is_too_late_holds_the_next_effect(drops_it, effects):
    def corrects(item):
        if item == "lamp":
            chat.inbox.append(dump(chat.message(text="Leave out the rope")))

    chat = await packing(corrects)

    asked = await chat.say("yes")

    assert (asked.step.name, packed(chat)) == ("withdrawal", ["lamp"])
    assert "I haven't changed it" in asked.text and "lamp and rope" in asked.text
    assert (await chat.say(drops_it)).effects == effects


async def test_a_refused_item_is_not_tried_again_by_the_message_that_removes_it():
    chat = await packing(lambda item: Refused("none left") if item == "rope" else None)
    assert (await chat.say("yes")).step.name == "out"

    assert (await chat.say("Leave out the rope")).step.name == "withdrawal"
    assert packed(chat) == ["lamp", "rope"]


async def test_a_correction_that_is_too_late_leaves_an_open_question_in_place():
    chat = await packing(None)
    await chat.say("yes")

    assert (await chat.say("Leave out the rope")).step.name == "note"


@pytest.mark.parametrize("text", ["no", "no, wait", "stop"])
async def test_a_no_during_the_last_effect_before_a_question_is_not_lost(text):
    def objects(item):
        if item == "rope":
            chat.inbox.append(dump(chat.message(text=text)))

    chat = await packing(objects)
    chat.fakes["extract"] = extracted(confirm="no")
    await chat.say("yes")

    assert chat.decisions[-1].reply.step.name == "withdrawal"
    assert (await chat.say("yes")).effects == ["unpack", "unpack"]


async def test_a_no_to_a_question_that_was_read_holds_nothing():
    chat = await packing(None)
    chat.fakes["extract"] = extracted(confirm="no")
    await chat.say("yes")

    assert (await chat.say("no")).step.name != "withdrawal"


@job()
async def restock(state: Parcel) -> Step:
    await confirm("all", items=state.items)
    for item in state.items:
        await pack(item)
    return finish("done")


@pytest.mark.parametrize(
    ("second", "drops_it", "effects"),
    [
        ({"text": "no"}, "yes", ["unpack"]),
        ({"text": "no"}, "no", ["pack"]),
        ({"text": "Leave out the rope"}, "yes", ["unpack"]),
        ({"fields": {"items": ["lamp"]}}, "yes", ["unpack"]),
    ],
)
async def test_whoever_confirmed_a_job_can_stop_it_between_its_effects(second, drops_it, effects):
    def objects(item):
        if item == "lamp":
            chat.inbox.append(dump(chat.message(**second)))

    chat = simulate(restock, {"pack": objects, "unpack": None})
    await chat.say(set={"items": ["lamp", "rope"]})

    assert ((await chat.say("yes")).step.name, packed(chat)) == ("check_withdrawal", ["lamp"])
    assert (await chat.say(drops_it)).effects == effects


@conversation(wording={"hire": "Hire it?", "manager": "A manager will decide.", "done": "It is yours."})
async def approved_hire(state: Hire) -> Step:
    await confirm("hire")
    await reserve()
    await approval("manager", until=state.decide_by)
    await charge(40)
    return finish("done")


async def asked_whether_to_drop_it():
    chat = simulate(approved_hire, {"reserve": None, "release": None, "charge": None})
    await chat.say(set={"decide_by": chat.at.date() + timedelta(days=1)})
    await chat.say("yes")
    assert (await chat.say("no")).step.name == "withdrawal"
    return chat


async def test_a_denial_ends_a_held_request_at_once():
    chat = await asked_whether_to_drop_it()

    denied = await chat.deny()

    assert (denied.step.name, denied.effects) == ("undone", ["release"])
    assert "approved" in denied.text


@pytest.mark.parametrize("days", [0, 3])
async def test_an_approval_leaves_a_held_request_held_and_ends_its_deadline(days):
    chat = await asked_whether_to_drop_it()

    await chat.approve()
    await chat.advance(days=days)

    assert not chat.called("charge")
    assert (await chat.say("no")).effects == ["charge"]


async def test_words_that_follow_a_jobs_yes_before_any_effect_bring_its_question_back():
    chat = simulate(restock, {"pack": None, "unpack": None})
    await chat.say(set={"items": ["lamp", "rope"]})

    *_, last = await chat.send(chat.message(text="yes"), chat.message(text="Leave out the rope"))

    assert (last.step.name, packed(chat)) == ("all", [])


class Delivery(State):
    pause: str = "wait"
    note: str | None = None
    floor: int | None = None


@job()
async def deliver_hire(state: Delivery) -> Step:
    await confirm("hire")
    await reserve()
    if state.pause == "wait":
        await wait("deposit")
    elif state.pause == "approval":
        await approval("manager")
    elif state.pause == "note":
        await ask("note")
    else:
        await ask("floor")
    await charge(40)
    return finish("done")


async def job_paused_at(pause):
    chat = simulate(deliver_hire, {"reserve": None, "release": None, "charge": None})
    await chat.say(set={"pause": pause})
    await chat.say("yes")
    return chat


@pytest.mark.parametrize("pause", ["wait", "approval"])
@pytest.mark.parametrize(
    ("text", "charges"),
    [("no, wait", 0), ("No! Wrong address", 0), ("to Lisbon instead", 0), ("thanks", 1), ("ok", 1), ("", 1)],
)
async def test_words_that_a_waiting_job_cannot_place_hold_its_next_effect(pause, text, charges):
    chat = await job_paused_at(pause)

    await chat.say(text)
    await (chat.event("deposit") if pause == "wait" else chat.approve())

    assert len(chat.called("charge")) == charges


@pytest.mark.parametrize("pause", ["note", "floor"])
@pytest.mark.parametrize("text", ["never mind", "Cancel", "no, stop"])
async def test_a_confirmed_job_can_be_withdrawn_at_its_question(pause, text):
    chat = await job_paused_at(pause)

    assert (await chat.say(text)).effects == ["release"]


@pytest.mark.parametrize(("pause", "texts"), [("note", ["no, wait"]), ("floor", ["no, wait", "3"])])
async def test_an_objection_at_a_confirmed_jobs_question_brings_a_review(pause, texts):
    chat = await job_paused_at(pause)

    replies = [await chat.say(text) for text in texts]

    assert replies[-1].step.name == "check_reading"
    assert not chat.called("charge")


@pytest.mark.parametrize("text", ["no", "Ring twice"])
async def test_a_plain_answer_to_a_confirmed_jobs_question_holds_nothing(text):
    chat = await job_paused_at("note")

    assert (await chat.say(text)).effects == ["charge"]


@conversation(wording={"open": "We open at nine."})
async def hours(state: State) -> Step:
    """Tell the opening hours."""
    return finish("open")


@conversation(
    wording={"hire": "Hire it?", "deposit": "Bring the deposit.", "done": "It is yours."}, offers=[hours]
)
async def hire_or_hours(state: State) -> Step:
    """Hire a boat."""
    await confirm("hire")
    await reserve()
    await wait("deposit")
    await charge(40)
    return finish("done")


async def waiting_for_deposit():
    chat = simulate(hire_or_hours, {"reserve": None, "release": None, "charge": None, "extract": extracted()})
    await chat.say()
    await chat.say("yes")
    return chat


async def say_read_as(chat, text, reading):
    chat.fakes["extract"] = reading
    return await chat.say(text)


@pytest.mark.parametrize(
    ("texts", "kind", "is_asked", "charges"),
    [
        (["no, don't charge me"], "other", True, 0),
        (["no, wait, bye"], "goodbye", True, 0),
        (["no, the small boat instead"], "correction", True, 0),
        # The reply to the first is about the hire, and so is the second.
        (["no", "no"], "other", True, 0),
        (["no, that is too early"], "other", True, 1),
        (["no thanks"], "other", False, 1),
        (["no, that was all"], "goodbye", False, 1),
    ],
)
async def test_a_no_after_another_request_has_ended_reaches_the_one_that_waits(
    texts, kind, is_asked, charges
):
    chat = await waiting_for_deposit()
    told = await say_read_as(chat, "When do you open?", extracted("request", requests={"hours": {}}))
    assert told.step.name == "open"

    replies = [await say_read_as(chat, text, extracted(kind, confirm="no")) for text in texts]
    await chat.event("deposit")

    assert ((replies[-1].step.name == "withdrawal"), len(chat.called("charge"))) == (is_asked, charges)


@pytest.mark.parametrize(("text", "charges"), [("no, don't charge me", 0), ("no, it was the blue one", 1)])
async def test_calling_it_off_during_a_hand_over_holds_the_next_effect(text, charges):
    chat = await waiting_for_deposit()
    await say_read_as(chat, "A person, please", extracted("person"))
    await say_read_as(chat, text, extracted(confirm="no"))

    await chat.event("deposit")
    await chat.hand_back()

    assert len(chat.called("charge")) == charges


@pytest.mark.parametrize(
    ("text", "effects"),
    [
        ("no, don't charge me", []),
        ("No, wait", []),
        ("no, don't drop it", ["charge"]),
        ("no, go on", ["charge"]),
    ],
)
async def test_a_no_to_dropping_it_that_still_objects_releases_nothing(text, effects):
    chat = await waiting_for_deposit()
    await chat.say("no")
    await chat.event("deposit")

    assert (await say_read_as(chat, text, extracted(confirm="no"))).effects == effects
