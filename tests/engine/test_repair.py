"""Conversation repair, on a flow that mentions none of it."""

import pytest

from onlyif import (
    InputError,
    Refused,
    limits,
    simulate,
)
from onlyif.flow.calls import Result
from onlyif.testing import extracted
from tests.engine.hire import DOWN, GOODS, READY, confirming, hire


async def test_answers_come_together_and_a_choice_may_be_described_before_it_is_offered(reads):
    said = extracted(name="Kim", shop="north", item="something for the floor", day="2027-03-10")
    chat = simulate(hire, {"extract": reads({"all at once": said}), "pick": {"numbers": [2]}})
    reply = await chat.say("all at once")
    assert reply.text == "Hire i2 on Wednesday, March 10, 2027?" and reply.state["shop"] == "North"


@pytest.mark.parametrize(
    ("typed", "item"),
    [
        ("2", "i2"),
        (" Wool RUG. ", "i2"),
        ("I3", "i3"),
        ("the rug", "i2"),
        ("the last one", "i3"),
        ("lamp", None),
        ("9", None),
    ],
)
async def test_a_choice_is_picked_by_number_label_value_or_a_clear_description(typed, item):
    chat = simulate(hire, state={"name": "Kim", "shop": "North"})
    offer = await chat.say()
    assert offer.step.choices == list(GOODS) and "€1,200.00" in offer.text
    assert (await chat.say(typed)).state["item"] == item


async def test_a_model_cannot_pick_what_was_not_offered():
    fakes = {"extract": extracted(item="i99"), "pick": {"numbers": [99]}}
    chat = simulate(hire, fakes, state={"name": "Kim", "shop": "North"})
    await chat.say()
    reply = await chat.say("the secret one")
    assert reply.state["item"] is None and "couldn't match that" in reply.text


async def test_a_correction_voids_what_rested_on_it_and_nothing_else():
    chat = await confirming(extract=extracted("correction", confirm="yes", shop="South"))
    reply = await chat.say("yes, but at South")
    assert (reply.step.name, reply.state["item"], reply.state["day"]) == ("item", None, "2027-03-10")
    assert (await chat.say("1")).step.kind == "confirm" and not chat.called("reserve")


async def test_a_correction_that_cannot_be_read_stops_the_old_value_being_used():
    chat = await confirming()
    reply = await chat.say("make it 03/04/2027")
    assert reply.step.name == "day" and "day/month or month/day" in reply.text


async def test_a_bare_no_asks_what_to_change_and_a_yes_to_that_confirms_nothing():
    chat = await confirming()
    assert (await chat.say("No.")).step.name == "what_to_change"
    assert (await chat.say("yes")).step.name == "what_to_change"
    assert not chat.called("reserve")


async def test_a_yes_sent_before_the_confirmation_was_shown_does_not_answer_it():
    chat = simulate(hire, {"reserve": "R1"}, state=READY | {"day": None})
    await chat.say()
    replies = await chat.send(chat.message(text="2027-03-10"), chat.message(text="yes"))
    assert [reply.step.kind for reply in replies] == ["confirm", "confirm"] and not chat.called("reserve")
    assert (await chat.say("yes")).effects == ["reserve"]


@pytest.mark.parametrize(("second", "reserved"), [("yes", 1), ("thanks", 1), ("no", 0), ("never mind", 0)])
async def test_a_message_waiting_behind_a_yes_is_read_first_and_shares_its_reply(second, reserved):
    chat = await confirming()
    one, two = await chat.send(chat.message(text="yes"), chat.message(text=second))
    assert one == two and len(chat.called("reserve")) == len(one.effects) == reserved


async def test_a_refused_message_does_not_take_the_reply_of_the_one_before_it():
    chat = await confirming()
    one, two = await chat.send(chat.message(text="yes"), chat.message(fields={"nope": 1}))
    assert (one.effects, two.step.kind) == (["reserve"], "rejected")


async def test_a_waiting_message_that_cannot_be_read_voids_the_yes_before_it():
    chat = await confirming(extract=Result(outcome="refused"))
    await chat.send(chat.message(text="yes"), chat.message(text="wait, do not"))
    assert (await chat.say("hello")).step.kind == "confirm" and not chat.called("reserve")


async def test_a_refused_effect_needs_a_new_yes_even_for_the_same_values():
    answers = iter([Refused("taken"), "R1"])
    chat = await confirming(reserve=lambda **_: next(answers))
    refused = await chat.say("yes")
    assert (refused.text, refused.effects) == ("That day is taken.", [])
    assert (await chat.say("2027-03-10")).step.kind == "confirm"
    assert (await chat.say("yes")).effects == ["reserve"]


async def test_a_correction_after_the_effect_changes_and_repeats_nothing():
    chat = await confirming()
    await chat.say("yes")
    late = await chat.say("actually 2027-03-11")
    assert "already gone through" in late.text and (late.step.name, late.state["day"]) == (
        "stars",
        "2027-03-10",
    )
    assert (await chat.say("5")).step.name == "done"
    assert (await chat.say("sorry, I meant 2027-03-12")).step.name == "already_done"
    assert len(chat.called("reserve")) == 1


async def test_the_same_values_in_a_new_request_get_a_new_key_and_only_kept_fields_carry_over():
    chat = await confirming()
    for text in ("yes", "5"):
        await chat.say(text, set={"account": "a1"})
    again = await chat.say("hire one more")
    assert {name: value for name, value in again.state.items() if value} == {"name": "Kim", "account": "a1"}
    for text in ("north", "1", "2027-03-10", "yes"):
        await chat.say(text)
    first, second = chat.called("reserve")
    assert first["key"] != second["key"]


async def test_a_yes_applies_first_then_the_new_request_is_served_then_the_first_is_taken_up_again():
    chat = await confirming()
    both = await chat.say("yes, and I want to complain")
    assert (both.effects, both.text) == (["reserve"], "About what, Kim?")
    resumed = await chat.say("the noise")
    assert resumed.text == "Noted.\nBack to your earlier request: hire (North).\nReserved. How many stars?"


async def test_yes_with_the_flows_own_verb_is_only_a_yes():
    chat = await confirming()
    assert (await chat.say("Yes, hire it please")).effects == ["reserve"]
    assert chat.conversation.others == []


async def test_too_many_open_requests_are_refused_aloud():
    many = [{"flow": "complain", "changes": [], "when": "afterwards"}] * (limits.OPEN_REQUESTS + 1)
    chat = await confirming(extract=extracted("request") | {"requests": many})
    assert "can't take another" in (await chat.say("I have many complaints")).text
    assert len(chat.conversation.others) == limits.OPEN_REQUESTS


async def test_a_first_message_may_ask_for_another_flow_by_words_or_by_a_field():
    assert (await simulate(hire).say("I want to complain")).step.name == "topic"
    assert (await simulate(hire).say(set={"Topic": "noise"})).step.name == "noted"


async def test_cancelling_drops_the_request_and_a_new_one_starts_clean():
    chat = await confirming()
    assert (await chat.say("Never mind")).step.name == "cancelled"
    assert (await chat.say("yes")).step.name == "closing"
    assert (await chat.say("hire")).step.name == "shop"


async def test_unusable_answers_get_their_reason_and_then_a_person():
    chat = simulate(hire, state={"name": "Kim"})
    await chat.say()
    replies = [await chat.say("East") for _ in range(5)]
    assert [reply.step.kind for reply in replies] == ["ask"] * 4 + ["handoff"]
    assert "'North' or 'South'" in replies[0].text


async def test_side_questions_leave_the_question_open_and_use_no_try():
    answers = iter([*[{"known": True, "text": "Each is €1,200."}] * 7, {"known": False, "text": "Maybe!"}])
    fakes = {"extract": extracted("question"), "answer": lambda _: next(answers)}
    chat = simulate(hire, fakes, state={"name": "Kim", "shop": "North"})
    await chat.say()
    assert (await chat.say("how much?")).text.startswith("Each is €1,200.\nWhich item?")
    for _ in range(6):
        assert (await chat.say("and how much again?")).step.name == "item"
    reply = await chat.say("who won the cup?")
    assert reply.step.name == "item" and reply.text.startswith("I don't know")


async def test_a_person_takes_over_writes_and_hands_back():
    chat = await confirming()
    assert (await chat.say("Can I talk to a human?")).step.kind == "handoff"
    assert (await chat.say("yes")).step.name == "with_person" and not chat.called("reserve")
    await chat.send(chat.message(kind="operator", text="Hello {name}"))
    [back] = await chat.send(chat.message(kind="hand_back", fields={"day": "2027-03-12"}))
    assert [call["text"] for call in chat.called("send")] == ["Hello {name}", back.text]
    assert back.step.kind == "confirm" and "March 12" in back.text


async def test_a_reminder_repeats_the_question_once():
    chat = await confirming()
    assert await chat.advance(minutes=59) == [] and len(await chat.advance(days=2)) == 1
    assert chat.called("send")[0]["text"] == "Are you still there?\nHire i1 on Wednesday, March 10, 2027?"
    assert (await chat.say("yes")).effects == ["reserve"]


async def test_a_yes_cannot_overtake_a_correction_that_the_provider_was_too_busy_to_read():
    answers = iter([DOWN, DOWN, extracted("correction", day="2027-03-11")])
    chat = await confirming(extract=lambda _: next(answers))
    for text in ("make it the day after", "yes"):
        assert (await chat.say(text)).step.name == "unavailable"
    reply = await chat.say("hello")
    assert reply.step.kind == "confirm" and "March 11" in reply.text and not chat.called("reserve")


async def test_an_effect_with_an_unknown_outcome_is_tried_with_its_key_or_goes_to_a_person():
    chat = await confirming(reserve=DOWN)
    assert (await chat.say("yes")).step.name == "unconfirmed"
    await chat.say("hello")
    assert len({call["key"] for call in chat.called("reserve")}) == 1 < len(chat.called("reserve"))
    assert (await chat.say("actually 2027-03-11")).step.kind == "handoff"


@pytest.mark.parametrize(
    "phrased",
    [
        "Hire it?",
        "{item}{day}?",
        "I have hired {item} for {day}.",
        "Hire {item} on {day} for {name}?",
        "{item}, {day}: 50% off?",
        "{item} {day} www.x.y?",
        "Hire {item} on {day} and get ten dollars back?",
    ],
)
async def test_phrasing_that_loses_a_placeholder_or_adds_a_fact_is_not_sent(phrased):
    chat = simulate(hire, {"phrase": {"text": phrased}}, state=READY)
    assert (await chat.say()).text == "Hire i1 on Wednesday, March 10, 2027?"
    assert any(note.startswith("phrase: fixed (") for note in chat.decisions[-1].notes)


async def test_braces_in_a_value_stay_text():
    chat = simulate(hire, state={"name": "{account} {0.__class__}", "account": "secret"})
    await chat.say("never mind")
    assert (await chat.say("complain")).text == "About what, {account} {0.__class__}?"


@pytest.mark.parametrize(
    "values", [{"colour": "red"}, {"stars": "many"}, {"account": " "}, {"day": "31 February"}]
)
async def test_a_callers_bad_value_is_refused_and_changes_nothing(values):
    chat = await confirming()
    before = chat.conversation
    with pytest.raises(InputError, match=next(iter(values))):
        await chat.say("yes", set={"name": "Other"} | values)
    assert chat.conversation == before


@pytest.mark.parametrize("text", ["That works for me!", "Perfect.", "Yes, that is correct."])
async def test_a_yes_is_read_as_people_say_it(text):
    assert (await (await confirming()).say(text)).effects == ["reserve"]


@pytest.mark.parametrize(
    "text",
    ["yes?", "yes but red", "Yes. How about a red one?", "yes, complain it", "I do not", "Yes. Why so dear?"],
)
async def test_a_yes_with_a_doubt_is_not_one(text):
    assert (await (await confirming()).say(text)).step.kind == "confirm"


async def test_a_no_that_crossed_a_newer_question_still_takes_back_the_yes_before_it():
    chat = await confirming()
    first, detour = chat.message(text="yes"), chat.message(fields={"shop": "South"})
    await chat.send(first, detour, chat.message(text="no"))
    assert (await chat.say("1")).step.kind == "confirm" and not chat.called("reserve")


async def test_with_no_model_a_choice_is_corrected_at_the_confirmation_and_a_lost_message_is_admitted():
    chat = simulate(hire, state=READY | {"item": None})
    for text in ("", "1", "no"):
        await chat.say(text)
    assert (await chat.say("the purple thing")).text.startswith("Sorry, I didn't understand that.\nYou can")
    assert (await chat.say("actually the rug")).text.startswith("Hire i2")


async def test_instead_drops_the_open_request_for_the_new_one():
    reply = await (await confirming()).say("no, I want to complain instead")
    assert reply.step.name == "topic" and "dropped" in reply.text
