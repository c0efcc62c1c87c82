"""What the tests of commits and questions share: a marina, whose back end keeps a log."""

from datetime import datetime, timedelta
from typing import Annotated

from onlyif import (
    IdempotencyKey,
    Money,
    Refused,
    State,
    Step,
    Trusted,
    approval,
    approved,
    ask,
    confirm,
    confirmed,
    conversation,
    delivery,
    effect,
    event,
    finish,
    lookup,
    now,
    remember,
    simulate,
    wait,
)
from onlyif.analysis import check
from onlyif.testing import extracted


class Stay(State):
    skipper: Annotated[str | None, Trusted] = None
    boat: str | None = None
    note: str | None = None
    deadline: Annotated[datetime | None, Trusted] = None


@lookup
async def fee_for(boat: str) -> int: ...


@lookup
async def is_free(boat: str) -> bool: ...


@effect()
async def release(boat: str, key: IdempotencyKey) -> None: ...


@effect(undo=release)
async def moor(boat: str, key: IdempotencyKey) -> None: ...


@effect()
async def debit(boat: str, amount: Money, key: IdempotencyKey) -> Refused | None: ...


@effect()
async def post_bill(boat: str, key: IdempotencyKey) -> None: ...


@delivery
async def radio(id: str, text: str) -> None: ...


WORDING = {
    "boat": "Which boat?",
    "note": "Any note?",
    "fee": "Moor {boat} for {fee}?",
    "arrival": "I await {boat}.",
    "full": "There is no berth.",
    "lapsed": "The berth has lapsed.",
    "done": "All set.",
}


@conversation(wording=WORDING, deliver=radio)
async def berthing(state: Stay) -> Step:
    """Book a berth."""
    if state.boat is None:
        return ask("boat")
    if not await is_free(state.boat):
        return finish("full")
    fee = await fee_for(state.boat)
    if not confirmed("fee", state.boat, fee):
        return confirm("fee", boat=state.boat, fee=fee)
    if fee > 100 and not approved("harbour", state.boat):
        return approval("harbour", boat=state.boat)
    if fee > 1000 and not approved("customs", state.boat):
        return approval("customs", boat=state.boat)
    await moor(state.boat)
    deadline = state.deadline or now() + timedelta(days=3)
    await remember(deadline=deadline)
    if event("arrival", state.boat) is None:
        if now() > deadline:
            return finish("lapsed", undo=True)
        return wait("arrival", state.boat, until=deadline)
    if isinstance(await debit(state.boat, Money(amount=fee, currency="EUR")), Refused):
        await post_bill(state.boat)
    return finish("done")


READINGS = {
    "forget it": extracted("cancel"),
    "a person please": extracted("person"),
    "the boat": extracted("correction"),
    **{
        f"a berth for {boat}": extracted("request", requests={"berthing": {"boat": boat}})
        for boat in ("Tern", "Puffin")
    },
}
EFFECTS = ("moor", "release", "debit", "post_bill")


def start(flow=berthing, boat="Tern", **fakes):
    assert check(flow) == []
    usual = {"fee_for": 40, "is_free": True, "radio": None} | dict.fromkeys(EFFECTS)
    known = simulate(flow).deployment.app.actions
    fakes = {name: fake for name, fake in usual.items() if name in known} | fakes
    fakes.setdefault("extract", lambda given: READINGS.get(given.message, extracted("other")))
    return simulate(flow, fakes, state={"boat": boat})


async def agreed(**fakes):
    chat = start(**fakes)
    assert (await chat.say(set={"skipper": "s1"})).step.name == "fee"
    await chat.say("yes")
    return chat


def writes(chat):
    return [(call.name, call.args["boat"]) for call in chat.calls if call.name in EFFECTS]
