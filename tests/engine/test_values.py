"""Lists, their chosen parts, and numbers."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel

from onlyif import (
    Chosen,
    State,
    Step,
    ask,
    conversation,
    finish,
    simulate,
)
from onlyif.testing import extracted
from tests.engine.hire import GOODS


class Swap(BaseModel):
    old: str
    new: Annotated[str | None, Chosen] = None


class Swaps(State):
    swaps: list[Swap] = []
    extras: Annotated[list[str], Chosen] = []


def first_open(swaps):
    return next((n for n, swap in enumerate(swaps) if swap.new is None), None)


@conversation(
    wording={"swaps": "Swap what?", "swaps.*.new": "{old} for which?", "extras": "More?", "done": "Done."}
)
async def swapping(state: Swaps) -> Step:
    if not state.swaps:
        return ask("swaps")
    n = first_open(state.swaps)
    if n is not None:
        return ask(f"swaps.{n}.new", choices=GOODS, old=state.swaps[n].old)
    if not state.extras:
        return ask("extras", choices=GOODS)
    return finish("done")


async def test_a_list_is_added_to_and_asked_about_item_by_item(reads):
    table = {
        "my vase": extracted(swaps=[{"old": "vase"}]),
        "and my mug": extracted(swaps=[{"old": "vase", "new": "i2"}, {"old": "mug"}]),
        "the tall light": extracted(**{"swaps.1.new": "i3"}),
    }
    chat = simulate(swapping, {"extract": reads(table)})
    assert (await chat.say("my vase")).text.startswith("vase for which?")
    await chat.say("2")
    assert (await chat.say("and my mug")).step.name == "swaps.1.new"
    await chat.say("the tall light")
    done = await chat.say("1 and 3")
    assert done.state == {
        "swaps": [{"old": "vase", "new": "i2"}, {"old": "mug", "new": "i3"}],
        "extras": ["i1", "i3"],
    }


class Price(State):
    amount: Decimal | None = None


@conversation(wording={"amount": "How much?", "done": "{amount}"})
async def pricing(state: Price) -> Step:
    return ask("amount") if state.amount is None else finish("done")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("$1,200.50", "1200.50"),
        ("1.200,50 €", "1200.50"),
        ("12,5", "12.5"),
        ("$.50", "0.50"),
        ("1 200", "1200"),
        ("about 40 dollars.", "40"),
        ("1,200", "1200"),
        ("NaN", "I couldn't use that"),
    ],
)
async def test_a_number_is_read_as_people_type_it_or_its_ambiguity_is_named(typed, said):
    chat = simulate(pricing)
    await chat.say()
    assert (await chat.say(typed)).text.startswith(said)


@pytest.mark.parametrize(
    ("typed", "extras"),
    [
        ("the rug and the desk lamp, please", ["i2", "i1"]),
        ("all of them", ["i1", "i2", "i3"]),
        ("flooor lamp", ["i3"]),
        ("both", []),
        ("the rug and the lamp", []),
    ],
)
async def test_several_choices_are_picked_by_description_only_when_each_is_clear(typed, extras):
    chat = simulate(swapping, state={"swaps": [{"old": "vase", "new": "i1"}]})
    await chat.say()
    assert (await chat.say(typed)).state["extras"] == extras


async def test_a_chosen_part_of_a_list_takes_only_an_offered_value():
    said = extracted(swaps=[{"old": "vase", "new": "a rug"}, {"old": "mug", "new": "i99"}])
    picks = iter([[2], []])
    chat = simulate(swapping, {"extract": said, "pick": lambda _: {"numbers": next(picks)}})
    reply = await chat.say("the vase for a rug and the mug for your secret item")
    assert reply.state["swaps"] == [{"old": "vase", "new": "i2"}, {"old": "mug", "new": None}]
    assert reply.step.name == "swaps.1.new"
