"""Paths in `confirmed`, a default that others rest on, buttons, and fakes that several flows share."""

from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from onlyif import (
    DefinitionError,
    IdempotencyKey,
    RestsOn,
    State,
    Step,
    TurnFailed,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    instruct,
    lookup,
    simulate,
)
from onlyif.analysis import check
from onlyif.testing import explore

restaurant = conversation(wording={"table": "Which table?", "pay": "Pay {amount} for {id}?", "done": "Done."})


class Bill(BaseModel):
    id: str
    amount: int


class Dinner(State):
    guests: int = 2
    table: Annotated[str | None, RestsOn("guests")] = None


@lookup
async def find_bill() -> Bill: ...
@effect(only_if=[confirmed("pay", "bill.id", "bill.amount")])
async def pay_bill(bill: Bill, key: IdempotencyKey) -> None: ...


BACK_END = {"find_bill": Bill(id="b7", amount=40), "pay_bill": None}


@restaurant
async def paying(state: Dinner) -> Step:
    bill = await find_bill()
    await confirm("pay", id=bill.id, amount=bill.amount)
    await pay_bill(bill)
    return finish("done")


@restaurant
async def seating(state: Dinner) -> Step:
    await ask("table")
    return confirm("pay", id=state.table, amount=state.guests)


async def test_a_yes_covers_the_parts_of_an_argument_that_it_showed():
    assert check(paying) == []
    chat = simulate(paying, BACK_END)
    await chat.say("hello")
    assert (await chat.say("yes")).effects == ["pay_bill"]
    assert explore(paying, BACK_END, stories=5)["with an effect"] > 0


async def test_a_yes_to_other_parts_opens_no_effect_even_without_the_proof():
    @restaurant
    async def flow(state: Dinner) -> Step:
        await confirm("pay", id="b7", amount=4)
        await pay_bill(await find_bill())
        return finish("done")

    chat = simulate(flow, BACK_END)
    await chat.say("hello")
    with pytest.raises(TurnFailed, match="is false"):
        await chat.say("yes")
    assert not chat.called("pay_bill")


@pytest.mark.parametrize(("guests", "table"), [(6, None), (2, "window")])
async def test_only_a_change_from_the_default_clears_what_rests_on_it(guests, table):
    chat = simulate(seating)
    await chat.say(set={"table": "window"})
    assert (await chat.say(set={"guests": guests})).state.get("table") == table


async def test_flows_share_a_back_end_that_each_uses_a_part_of():
    assert (await simulate(seating, BACK_END).say("hello")).step.name == "table"
    assert (await simulate(paying, BACK_END | {"find_bills": []}).say("hello")).step.name == "pay"


@pytest.mark.parametrize(("written", "meant"), [("find_bil", "find_bill"), ("extact", "extract")])
def test_a_misspelt_fake_is_refused(written, meant):
    with pytest.raises(DefinitionError, match=f"Did you mean '{meant}'"):
        simulate(paying, {written: None})


def test_asking_whether_a_misspelt_name_was_called_is_refused():
    with pytest.raises(DefinitionError, match="Did you mean 'pay_bill'"):
        simulate(paying, BACK_END).called("pay_bil")


async def test_an_overlapping_message_takes_set_as_say_does():
    chat = simulate(seating, BACK_END)
    [reply] = await chat.send(chat.message(set={"table": "window"}))
    assert reply.state["table"] == "window"


def test_a_misspelt_part_of_a_message_is_refused():
    with pytest.raises(DefinitionError, match="A message has no 'txt'"):
        simulate(seating, BACK_END).message(txt="yes")


class Course(Enum):
    SOUP = "soup"
    SALAD = "salad"


class Meal(State):
    side: Literal["rice", "chips"] | None = None
    course: Course | None = None
    spicy: bool | None = None


@conversation(wording={name: f"{name}?" for name in [*Meal.model_fields, "taste", "done"]})
async def ordering(state: Meal) -> Step:
    await ask("side")
    await ask("course")
    await ask("spicy")
    return finish("done", text=await instruct("taste", choices=["good", "bad"]))


async def test_each_question_has_buttons_that_answer_it():
    chat, offered = simulate(ordering), []
    reply = await chat.say("hello")
    assert reply.text == "side?"
    while reply.step.kind == "ask":
        offered.append(reply.labels)
        picks = {reply.step.field or reply.step.name: reply.step.choices[1]}
        [reply] = await chat.send(chat.message(picks=picks, answers=reply.question))
    assert offered == [["rice", "chips"], ["soup", "salad"], ["yes", "no"], ["good", "bad"]]
    assert reply.text == "bad"
    assert (reply.state["side"], reply.state["course"], reply.state["spicy"]) == ("chips", "salad", False)
