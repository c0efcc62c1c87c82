"""Descriptions are settled in few calls, and each call is shown only what it needs."""

from typing import Annotated

import pytest

from onlyif import Choice, Chosen, Money, RestsOn, State, Step, ask, conversation, finish, lookup, simulate
from onlyif.engine.prompts import ANSWER, EXTRACT, PICK
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.model.template import render_blocks
from onlyif.testing import extracted

SHELVES = {"s1": {"b1": "Emma", "b2": "Ulysses"}, "s2": {"b3": "Dracula", "b4": "Ivanhoe"}}


class Loan(State):
    shelf: Annotated[str | None, Chosen] = None
    books: Annotated[list[str], Chosen, RestsOn("shelf")] = []
    note: str | None = None


@lookup(public=True)
def fees() -> list[Money]: ...


@conversation(
    wording={"shelf": "Where?", "books": "Which?", "note": "Note?", "lent": "Lent: {books}."}, may_read=[fees]
)
async def lend(state: Loan) -> Step:
    if state.shelf is None:
        return ask("shelf", choices=[Choice(id, f"shelf {id}", books) for id, books in SHELVES.items()])
    if not state.books:
        return ask("books", choices=SHELVES[state.shelf])
    return finish("lent") if state.note else ask("note")


def desk(reading, *picks):
    replies = iter(picks)
    fakes = {
        "extract": reading,
        "pick": lambda _: next(replies),
        "answer": {"known": True, "text": "{r1.0}."},
    }
    return simulate(lend, fakes | {"fees": [Money(amount="2.50", currency="USD")]})


def shown(chat, prompt):
    given = prompt.input(**chat.called(prompt.name)[-1]["input"])
    return "".join(render_blocks(prompt.source, given, {}))


def share(number, value, **more):
    return {"field": "books", "value": value, "number": number} | more


async def test_one_call_splits_a_request_and_gives_each_part_its_share():
    pick = {"numbers": [1, 2], "each": True, "values": [share(2, '["b3", "b4"]'), share(1, '["b2"]')]}
    chat = desk(extracted(shelf="wherever they are", books="all but Emma", note="x"), pick)
    reply = await chat.say("all but Emma, x")
    assert "Lent: b2." in reply.text and "Lent: b3 and b4." in reply.text and len(chat.called("pick")) == 1


async def test_a_share_must_still_be_among_its_own_choices():
    pick = {"numbers": [1], "values": [share(1, '["b3"]'), share(2, '["b1"]')]}
    reply = await desk(extracted(shelf="either", books="a classic"), pick, {"numbers": []}).say("a classic")
    assert (reply.step.name, reply.state["books"]) == ("books", [])


async def test_a_list_may_mix_values_with_descriptions_and_what_is_missing_is_said():
    reading = extracted(shelf="s1", books=["b2", "the one by Poe"])
    chat = desk(reading, {"numbers": [2], "why": "There is none by Poe."})
    assert (await chat.say("b2 and Poe")).text == "There is none by Poe.\nNote?"
    assert '1. "Emma"\n2. "Ulysses" = "b2"' in shown(chat, PICK)


async def test_a_reading_sees_what_was_chosen_and_no_choices_but_the_open_ones():
    chat = desk(extracted("other"))
    for text in ("hi", "shelf s1", "hmm"):
        await chat.say(text)
    assert all(part in shown(chat, EXTRACT) for part in ('"s1": "shelf s1"', "Emma", "Ulysses"))
    assert "Dracula" not in shown(chat, EXTRACT)


async def test_records_for_a_question_go_to_its_answer_and_not_to_a_pick_among_options():
    chat = desk(extracted(shelf="the top one", asks="Fees?", reads={"fees": {}}), {"numbers": [1]})
    assert (await chat.say("the top one; fees?")).text.startswith("$2.50.")
    assert '{"0":"2.50 USD"}' in shown(chat, ANSWER) and "2.50" not in shown(chat, PICK)


RECORDS = {"r1": {"0": {"price": 5, "name": "64GB, 13-inch, 500dollars, 9k, 70GB"}, "1": {"price": 7}}}


@pytest.mark.parametrize(
    ("text", "sent"),
    [("It has 64GB and is 13-inch.", "It has 64GB and is 13-inch."), ("{sum(r1.*.price) - r1.0.price}", "7")],
)
def test_an_answer_may_repeat_a_size_and_take_a_part_from_its_sum(text, sent):
    assert grounded(text, RECORDS, "", lend, "en") == sent


@pytest.mark.parametrize("text", ["32GB", "64", "$70GB", "500dollars", "9k", "{r1.0.price + r1.0.price}"])
def test_a_size_in_a_record_allows_no_other_number(text):
    with pytest.raises(Ungrounded):
        grounded(text, RECORDS, "", lend, "en")


@pytest.mark.parametrize("text", ["€41.50", "41.50 euros", "41.50%", "$41.50 EUR", "$30"])
def test_a_number_keeps_its_unit(text):
    assert grounded("41.50, or 41.50 dollars", {}, "$41.50 in 30 days", lend, "en")
    with pytest.raises(Ungrounded):
        grounded(text, {}, "$41.50 in 30 days", lend, "en")


async def test_a_record_that_is_asked_for_in_two_ways_is_shown_once():
    reading = extracted("question", reads={"fees": {}})
    reading["lookups"] += extracted(reads={"fees": {"ignored": "x"}})["lookups"]
    await (chat := desk(reading)).say("fees?")
    assert shown(chat, ANSWER).count("2.50 USD") == 1 and "the same as r1" in shown(chat, ANSWER)


async def test_an_outcome_of_this_very_turn_is_in_one_record_only():
    chat = desk(extracted(shelf="s1", books=["b1"], note="x", asks="What did I get?", reads={"fees": {}}))
    await chat.say("s1 b1 x, what did I get?")
    assert "Record done" in shown(chat, ANSWER) and "Record reply" not in shown(chat, ANSWER)
