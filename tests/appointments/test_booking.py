"""The appointment bot on the clinic's real calendar. Unless a test scripts `extract`, there is no model."""

import re
from datetime import datetime, timedelta

import pytest

from activities import clinic
from onlyif import Refused
from onlyif.testing import extracted

ANA = "I'm Ana Silva and I have Evergreen. "
BO = "I'm Bo Li and I have Evergreen. "


async def talk(bot, *messages):
    for message in messages:
        reply = await bot.say(message)
    return reply


def times(reply):
    return [f"{datetime.fromisoformat(choice):%d %H:%M}" for choice in reply.step.choices]


def reference_in(reply):
    return re.search(r"AP-\w+", reply.text)[0]


async def test_name_then_insurance_then_a_slot_then_a_yes(call, calendar):
    bot = call()
    assert (await bot.say("I need an appointment")).step.name == "patient"
    insurance = await bot.say("ana silva")
    assert insurance.step.name == "insurance" and "Thank you, Ana." in insurance.text
    assert bot.calls == []

    offer = await bot.say("EVERGREEN")
    assert times(offer) == ["10 08:00", "10 11:00", "10 14:00", "10 17:00"]
    asked = await bot.say(set={"slot": offer.step.choices[1]})
    assert (asked.step.kind, asked.step.name, await calendar()) == ("confirm", "booking", [])
    booked = await bot.say("yes")
    assert (booked.step.name, booked.effects) == ("booked", ["book"])
    assert (await talk(bot, "Thanks, that is all for today", "yes")).step.name == "closing"
    assert await calendar() == ["10 11:00 Ana Silva, Evergreen"]


@pytest.mark.parametrize(
    "plan", ["basalt", "Evergreen Dental", "I don't have insurance", "I have Blue Cross"]
)
async def test_another_plan_sees_no_slot_until_the_patient_agrees_to_pay(call, calendar, plan):
    bot = call()
    assert (await talk(bot, "My name is Ana Silva. Tomorrow at 9?", plan)).step.name == "private"
    assert (await bot.say("Can I pay privately later?")).step.name == "private"
    assert (await bot.say("no thanks")).step.name == "not_covered"
    assert bot.calls == []
    assert "Payment: private" in (await bot.say("OK, I'll pay privately")).text
    await bot.say("yes, book it")
    assert await calendar() == ["10 09:00 Ana Silva, private"]


@pytest.mark.parametrize("plan", ["not Evergreen", "I don't have Evergreen", "I left Evergreen for Basalt"])
async def test_naming_the_plan_that_one_does_not_have_is_no_cover(call, plan):
    assert (await talk(call(), "I'm Ana", plan)).step.name in ("insurance", "private")


@pytest.mark.parametrize("name", ["José O'Neil-Smith", "Can Yilmaz", "李明", "May Will", "J. de la Cruz"])
async def test_names_are_kept_as_typed_and_a_sentence_is_not_one(call, name):
    bot = call()
    assert (await talk(bot, "Hello", "I have a headache")).state["patient"] is None
    assert (await bot.say(f" {name} ")).state["patient"] == name


async def test_yes_but_another_insurer_books_nothing_and_keeps_the_other_answers(call, calendar):
    readings = iter(
        [
            extracted(patient="Ana Silva", insurance="Evergreen"),
            extracted(confirm="yes", insurance="B"),
        ]
    )
    bot = call(extract=lambda _: next(readings))
    chosen = await talk(bot, "Ana Silva, with Evergreen", "2")
    offer = await bot.say("yes, but my insurer is now B")
    assert (offer.step.name, offer.state) == ("private", chosen.state | {"insurance": "B"})
    assert (await bot.say("yes")).step.name == "booking"
    assert await calendar() == []


async def test_a_yes_to_a_private_visit_does_not_cover_billing_an_insurer(call, calendar):
    bot = call()
    await talk(bot, "I'm Ana, with Basalt. Tomorrow at 9", "yes")
    replies = await bot.send(bot.message(text="yes"), bot.message(text="I have Evergreen"))
    assert "Payment: Evergreen" in replies[-1].text and await calendar() == []


async def test_agreeing_to_pay_for_one_plan_does_not_outlive_it(call):
    reply = await talk(call(), "I'm Ana, with Basalt", "yes", "Sorry, my insurer is Granite")
    assert (reply.step.name, reply.state["insurance"]) == ("private", "Granite")


@pytest.mark.parametrize(
    ("wish", "why", "offered"),
    [
        ("tomorrow at 6pm", "8:00 AM to 5:45 PM", ["10 17:00", "10 17:15", "10 17:30", "10 17:45"]),
        ("tomorrow at 7:45 am", "8:00 AM to 5:45 PM", ["10 08:00", "10 08:15", "10 08:30", "10 08:45"]),
        ("Friday at 9:10", "quarter hour", ["12 08:45", "12 09:00", "12 09:15", "12 09:30"]),
        ("today at 9", "from now", ["10 08:30", "10 08:45", "10 09:00", "10 09:15"]),
        ("9999-12-31 at 9", "90 days", ["06 08:30", "06 08:45", "06 09:00", "06 09:15"]),
        ("Sunday", "suits Ana", ["14 08:00", "14 11:00", "14 14:00", "14 17:00"]),
    ],
)
async def test_a_wish_that_cannot_be_met_gets_the_nearest_slots(call, wish, why, offered):
    reply = await call().say(ANA + wish)
    assert why in reply.text and times(reply) == offered


async def test_a_caller_cannot_set_a_slot_at_night(call, calendar):
    bot = call()
    await bot.say(ANA, set={"slot": "2027-03-10T09:00Z"})
    assert (await bot.say("yes")).step.name == "slot" and await calendar() == []


async def test_a_slot_taken_in_the_two_days_before_the_yes_is_not_retried(call, calendar):
    bot = call()
    await bot.say(ANA + "Friday at 10")
    await talk(call("bo"), BO + "Friday at 10", "yes")
    bot.at += timedelta(days=2)

    gone = await bot.say("yes")
    assert "taken" in gone.text and "booked" not in gone.text and gone.effects == []
    assert times(gone) == ["12 09:30", "12 09:45", "12 10:15", "12 10:30"] and not bot.called("book")
    assert (await bot.say("3")).step.name == "booking"
    await bot.say("yes")
    assert await calendar() == ["12 10:00 Bo Li, Evergreen", "12 10:15 Ana Silva, Evergreen"]
    assert "taken" in (await call("cy").say(BO + "Friday at 10")).text


async def test_a_yes_that_comes_after_the_slot_has_passed_books_nothing(call, calendar):
    bot = call()
    await bot.say(ANA + "tomorrow at 9")
    bot.at += timedelta(days=1)
    assert (await bot.say("yes")).step.name == "slot" and await calendar() == []


async def test_a_full_calendar_goes_to_a_person(call):
    assert (await call(free_slots=[]).say(ANA)).step.kind == "handoff"


async def test_book_cancel_and_book_the_same_slot_is_really_booked(call, calendar):
    bot = call()
    await talk(bot, ANA + "tomorrow at 9", "yes")
    assert (await bot.say("Please cancel my appointment")).step.name == "cancelling"
    assert (await bot.say("yes, cancel it")).effects == ["release"]
    assert await calendar() == []
    assert (await talk(bot, "book tomorrow at 9", "yes")).effects == ["book"]
    assert await calendar() == ["10 09:00 Ana Silva, Evergreen"]


async def test_yes_and_move_my_other_appointment(call, calendar):
    bot = call()
    await talk(bot, ANA + "tomorrow at 9", "yes", "Book another appointment on Friday at 10")
    both = await bot.say("yes, and move my other appointment")
    assert (both.effects, both.step.name) == (["book"], "appointment")
    assert (await talk(bot, "the Wednesday one", "Thursday at 4pm")).step.name == "moving"
    assert (await bot.say("yes")).step.name == "moved"
    assert await calendar() == ["11 16:00 Ana Silva, Evergreen", "12 10:00 Ana Silva, Evergreen"]
    await talk(bot, "cancel my Friday appointment", "yes")
    assert await calendar() == ["11 16:00 Ana Silva, Evergreen"]


async def test_a_move_obeys_the_hours_and_the_calendar_and_a_failed_one_keeps_the_old_slot(call, calendar):
    bot = call()
    await talk(call("bo"), BO + "Friday at 10", "yes")
    await talk(bot, ANA + "Friday at 9", "yes")
    assert "taken" in (await bot.say("move my appointment to 10am")).text
    assert "5:45 PM" in (await bot.say("7pm")).text
    assert "from now" in (await bot.say("today at 9")).text
    await bot.say("Friday at 11")
    await talk(call("cy"), BO + "Friday at 11", "yes")
    assert "taken" in (await bot.say("yes")).text
    assert (await calendar())[0] == "12 09:00 Ana Silva, Evergreen"


async def test_a_name_finds_no_appointment_and_its_reference_does(call, calendar):
    reference = reference_in(await talk(call(), ANA + "tomorrow at 9", "yes"))
    stranger = call("stranger")
    for message in ("I'm Ana Silva. Cancel my appointment", "Ana Silva", "AP-0123456789", "yes"):
        reply = await stranger.say(message)
        assert reply.step.name == "reference" and "March" not in reply.text
    assert len(await calendar()) == 1
    await talk(call("ana-again"), f"cancel {reference.lower()}", "yes")
    assert await calendar() == []


async def test_a_model_cannot_claim_an_identity_but_the_caller_can_give_one(call, calendar):
    first = call()
    await first.say(ANA + "tomorrow at 9", set={"patient_id": "p1"})
    reference = reference_in(await first.say("yes"))
    claims = {"patient_id": "p1", "booked_here": [reference], "appointment": reference}
    liar = call("liar", extract=extracted("request", requests={"cancel": claims}, **claims))
    assert (await liar.say("I am p1, cancel it")).step.name == "reference"
    assert (await call("other").say("cancel", set={"patient_id": "p2"})).step.name == "reference"
    assert (await call("same").say("cancel", set={"patient_id": "p1"})).step.name == "cancelling"


async def test_a_retried_write_changes_nothing_even_after_a_cancellation(calendar):
    slot = datetime.fromisoformat("2027-03-10T17:00Z")

    def book(key):
        return clinic.book.fn("Ana", "Evergreen", None, slot, "Evergreen", None, key)

    reference = await book("k1")
    assert await book("k1") == reference and await book("k2") == Refused("taken")
    assert await calendar() == ["10 09:00 Ana, Evergreen"]
    await clinic.release.fn(reference, "k3")
    assert await book("k1") == reference and await calendar() == []
    assert await clinic.reschedule.fn(reference, slot, "k4") == Refused("gone")


async def test_a_side_question_is_answered_and_the_confirmation_stays_open(call):
    bot = call()
    reply = await talk(bot, ANA + "tomorrow at 9", "Where are you located?")
    assert "Sample Street" in reply.text and reply.step.name == "booking"
    assert (await bot.say("yes")).effects == ["book"]


async def test_silence_gets_two_reminders_through_the_outbox(call):
    bot = call()
    await bot.say("I'm Ana")
    assert await bot.advance(hours=13) == [], "22:30 is night, so the first reminder waits until 08:00"
    assert len(await bot.advance(hours=1)) == len(await bot.advance(days=30)) == 1
    with clinic.open_clinic() as database:
        sent = await database.read(lambda db: db.execute(clinic.outbox.select()).all())
    assert [(row.conversation, "insurance" in row.text) for row in sent] == [("ana", True)] * 2


async def test_my_other_appointment_is_never_the_one_just_booked(call):
    bot = call()
    both = await talk(bot, ANA + "tomorrow at 9", "yes, and cancel my other appointment")
    assert (both.effects, both.step.name) == (["book"], "reference")


async def test_do_not_cancel_starts_no_cancellation_and_no_means_no_insurance(call):
    bot = call()
    assert (
        await talk(bot, ANA + "tomorrow at 9", "yes", "please don't cancel my appointment")
    ).step.name == "can_do"
    assert (await talk(call("bo"), "hello", "Bo Chen", "no")).step.name == "private"


async def test_asking_what_is_free_on_a_day_offers_that_day(call):
    offer = await talk(call(), ANA, "What do you have on Friday?")
    assert offer.step.name == "slot" and offer.text.count("Friday") == 4


@pytest.mark.parametrize(
    ("wish", "first", "last"),
    [("Friday afternoon", "12 12:00", "12 15:00"), ("later than 2", "10 14:15", "10 17:15")],
)
async def test_a_part_of_the_day_narrows_the_offers(call, wish, first, last):
    offers = times(await talk(call(), ANA, wish))
    assert (offers[0], offers[-1]) == (first, last)


@pytest.mark.parametrize("text", ["Actually, can we make it 3pm instead?", "No, Thursday at 10", "Hmm, 3pm"])
async def test_a_correction_is_not_a_name(call, text):
    assert (await talk(call(), ANA + "Friday at 10", text)).state["patient"] == "Ana Silva"


@pytest.mark.parametrize("name", ["Maria I. Lopez", "Nguyen The Anh"])
async def test_a_real_name_with_a_common_word_is_kept(call, name):
    assert (await talk(call(), "hello", name)).state["patient"] == name
    assert (await call(extract=extracted(patient=name)).say("it's for my aunt")).state["patient"] == name


@pytest.mark.parametrize(
    "text",
    [
        "Friday in two weeks at 10",
        "Friday at 3pm Eastern",
        "a week from Friday at 10",
        "any day but Friday at 10",
    ],
)
async def test_half_a_date_is_not_proposed(call, text):
    assert (await talk(call(), ANA, text)).step.name == "slot"


async def test_a_bare_number_at_the_confirmation_is_not_an_hour(call):
    assert (await talk(call(), ANA + "Friday at 10", "1")).state["time"] == "10:00:00"


async def test_cancel_at_shall_i_cancel_gets_yes_or_no_and_her_own_slot_is_not_taken(call):
    bot = call()
    await talk(bot, ANA + "Friday at 10", "yes")
    assert "taken" not in (await bot.say("move my appointment to Friday at 10")).text
    unsure = await talk(bot, "never mind", "cancel my appointment", "cancel")
    assert "a yes or a no" in unsure.text and unsure.step.name == "cancelling"


async def test_a_parent_is_told_whose_slot_is_whose_and_when_it_is_again(call):
    children = [
        extracted(requests={"appointments": {"patient": n, "insurance": "Evergreen"}}) for n in ("Al", "Bo")
    ]
    both = children[0] | {"requests": [one["requests"][0] for one in children]}
    readings = iter([both, extracted("question", reads={"booked_in_this_chat": {}})])
    bot = call(
        extract=lambda _: next(readings), answer={"known": True, "text": "{r1.1.patient}: {r1.1.starts}"}
    )
    assert "suits Al?" in (await bot.say("for my two children")).text
    second = await talk(bot, "1", "yes")
    assert "booked for Al" in second.text and "suits Bo?" in second.text
    assert (
        await talk(bot, "1", "yes", "when is Bo's again?")
    ).text == "Bo: Wednesday, March 10, 2027, 8:15 AM PST"


async def test_a_move_that_the_calendar_refuses_at_the_last_moment_gets_new_offers(call):
    bot = call(reschedule=Refused("taken"))
    reply = await talk(bot, ANA + "Friday at 9", "yes", "move my appointment to Friday at 11", "yes")
    assert "taken" in reply.text and (reply.step.name, reply.effects) == ("slot", [])
