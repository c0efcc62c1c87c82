"""A flow that mentions no conversation repair."""

from datetime import date, timedelta
from typing import Annotated, Literal

from onlyif import (
    Chosen,
    IdempotencyKey,
    Kept,
    Money,
    Refused,
    RestsOn,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    confirmed,
    conversation,
    delivery,
    effect,
    finish,
    simulate,
)
from onlyif.testing import UNAVAILABLE

DOWN = UNAVAILABLE
GOODS = {"i1": "desk lamp", "i2": "wool rug", "i3": "floor lamp"}


class Hire(State):
    account: Annotated[str | None, Trusted] = None
    name: Annotated[str | None, Kept] = None
    shop: Literal["North", "South"] | None = None
    item: Annotated[str | None, Chosen, RestsOn("shop")] = None
    day: date | None = None
    stars: int | None = None


class Complaint(State):
    name: Annotated[str | None, Kept] = None
    topic: str | None = None


@effect(only_if=[confirmed("hire", "item", "day")])
async def reserve(item: str, day: date, key: IdempotencyKey) -> str | Refused: ...


@delivery
async def send(id: str, text: str, key: IdempotencyKey) -> None: ...


@conversation(wording={"topic": "About what, {name}?", "noted": "Noted."}, trigger="complain")
async def complain(state: Complaint) -> Step:
    return finish("noted") if state.topic else ask("topic")


WORDING = {
    "name": "Your name?",
    "shop": "Which shop?",
    "item": "Which item? Each is {price}.",
    "day": "Which day?",
    "hire": "Hire {item} on {day}?",
    "taken": "That day is taken.",
    "stars": "Reserved. How many stars?",
    "done": "Thanks.",
}


@conversation(
    wording=WORDING, offers=[complain], trigger="hire", remind_after=[timedelta(hours=1)], deliver=send
)
async def hire(state: Hire) -> Step:
    if state.name is None:
        return ask("name")
    if state.shop is None:
        return ask("shop")
    if state.item is None:
        return ask("item", choices=GOODS, price=Money(amount=1200, currency="EUR"))
    if state.day is None:
        return ask("day")
    if not confirmed("hire", state.item, state.day):
        return confirm("hire", item=state.item, day=state.day)
    code = await reserve(state.item, state.day)
    if isinstance(code, Refused):
        return ask("day", because="taken")
    if state.stars is None:
        return ask("stars")
    return finish("done")


READY = {"name": "Kim", "shop": "North", "item": "i1", "day": "2027-03-10"}


async def confirming(**fakes):
    chat = simulate(hire, {"reserve": "R1", "send": None} | fakes, state=READY)
    assert (await chat.say()).step.kind == "confirm"
    return chat
