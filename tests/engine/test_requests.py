"""Several requests in one conversation: none is dropped or merged into another."""

from typing import Annotated

import pytest

from onlyif import (
    Chosen,
    IdempotencyKey,
    Kept,
    RestsOn,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    simulate,
)
from onlyif.testing import extracted

ORDERS = ["W1", "W2", "W3"]
WORDING = {"order": "Which order?", "sure": "Go ahead with {order}?", "done": "Done for {name}."}


class Job(State):
    name: Annotated[str | None, Kept] = None
    verified: Annotated[bool, Kept, Trusted, RestsOn("name")] = False
    order: Annotated[str | None, Chosen] = None


@effect(only_if=[confirmed("sure", "order")])
async def write(what: str, order: str, key: IdempotencyKey) -> None: ...


async def change(what: str, state: Job) -> Step:
    if state.order is None:
        return ask("order", choices=ORDERS)
    if not confirmed("sure", state.order):
        return confirm("sure", order=state.order)
    await write(what, state.order)
    return finish("done")


@conversation(wording=WORDING, title="a new address")
async def address(state: Job) -> Step:
    return await change("address", state)


@conversation(wording=WORDING, goes_after=[address])
async def items(state: Job) -> Step:
    return await change("items", state)


@conversation(wording=WORDING, offers=[address, items])
async def cancel(state: Job) -> Step:
    """Cancel an order. It must not have shipped."""
    return await change("cancel", state)


def asking(*requests, kind="request", confirm="none", **fields):
    """Each request is a flow's name, its values, and perhaps more of the model's reply."""
    listed = [
        extracted(requests={flow: values})["requests"][0] | dict(*more) for flow, values, *more in requests
    ]
    return extracted(kind, confirm, **fields) | {"requests": listed}


async def play(*turns, **fakes):
    """A turn is a text, or a model's reading."""
    readings = iter([turn for turn in turns if isinstance(turn, dict)])
    chat = simulate(cancel, {"extract": lambda _: next(readings), "write": None} | fakes)
    replies = [await chat.say(turn if isinstance(turn, str) else "some words") for turn in turns]
    return [f"{call['what']} {call['order']}" for call in chat.called("write")], replies


async def test_a_second_request_of_the_same_kind_is_not_merged_into_the_first():
    done, _ = await play("", asking(("cancel", {"order": "W3"}), kind="answer", order="W1"), "yes", "yes")
    assert done == ["cancel W1", "cancel W3"]


@pytest.mark.parametrize("said", [extracted(order="all my open orders"), "all of them"])
async def test_all_of_them_is_a_request_for_each(said):
    first = [said] if isinstance(said, dict) else ["", extracted(order=said)]
    done, _ = await play(*first, "yes", "no", "no", "yes", pick={"numbers": [1, 2, 3], "each": True})
    assert done == ["cancel W1", "cancel W3"]


async def test_an_interruption_is_served_at_once_and_the_earlier_confirmation_is_asked_anew():
    done, replies = await play(extracted(order="W1"), asking(("address", {"order": "W2"})), "yes", "yes")
    assert done == ["address W2", "cancel W1"]
    assert replies[2].text.endswith("Back to your earlier request: cancel an order (W1).\nGo ahead with W1?")


async def test_afterwards_means_afterwards():
    later = asking(("address", {"order": "W2"}, {"when": "afterwards"}))
    done, replies = await play(extracted(order="W1"), later, "yes", "yes")
    assert done == ["cancel W1", "address W2"] and "Next: a new address (W2)." in replies[2].text


async def test_a_request_that_would_block_another_goes_after_it_even_once_it_has_its_yes():
    first, second = ("items", {"order": "W1"}), ("address", {"order": "W1"})
    assert (await play(asking(first, second), "yes", "yes"))[0] == ["address W1", "items W1"]
    assert (await play(asking(first), asking(second, confirm="yes"), "yes", "yes"))[0] == [
        "address W1",
        "items W1",
    ]


async def test_a_request_that_is_not_in_focus_can_be_corrected_or_withdrawn_by_its_number():
    three = asking(*[("cancel", {"order": order}) for order in ORDERS])
    second_thoughts = asking(("cancel", {}, {"number": 2, "when": "never"}), confirm="yes")
    assert (await play(three, second_thoughts, "yes", "yes"))[0] == ["cancel W1", "cancel W3"]


async def test_each_request_keeps_its_own_kept_value_and_nothing_that_rests_on_anothers():
    readings = iter([extracted(name="Ana", order="W1"), asking(("address", {"name": "Bo", "order": "W2"}))])
    chat = simulate(cancel, {"extract": lambda _: next(readings), "write": None})
    await chat.say("for Ana")
    await chat.say("first, for Bo")
    back = await chat.say("yes", set={"verified": True})
    assert back.text.startswith("Done for Bo.") and (back.state["name"], back.state["verified"]) == (
        "Ana",
        False,
    )


async def test_a_request_that_comes_with_a_correction_is_not_merged_into_it():
    both = asking(("cancel", {"order": "W3"}), kind="correction", confirm="no", order="W2")
    assert (await play(extracted(order="W1"), both, "yes", "yes"))[0] == ["cancel W2", "cancel W3"]
