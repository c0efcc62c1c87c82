"""A refund that waits for an approval and a parcel, and undoes its bookings if that is late."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from onlyif import (
    IdempotencyKey,
    Refused,
    State,
    Step,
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
    simulate,
    wait,
)

NOON = datetime.fromisoformat("2027-03-08T12:00+00:00")
DEADLINE = NOON + timedelta(14)


class Claim(State):
    amount: int | None = None


class Scan(BaseModel):
    grams: int


class Feedback(State):
    stars: int | None = None


@lookup
async def stock() -> int: ...


@effect()
async def call_off(result: str, key: IdempotencyKey) -> Refused | None: ...


@effect(undo=call_off)
async def book_courier(stop: int, key: IdempotencyKey) -> str: ...


@effect(only_if=[approved("refund", "amount"), confirmed("sure", "amount")])
async def pay(amount: int, key: IdempotencyKey) -> None: ...


@delivery
async def send(id: str, text: str) -> None: ...


@conversation(wording={"stars": "How many stars?", "thanks": "Thanks."}, timezone="UTC", trigger="rate")
async def rate(state: Feedback) -> Step:
    return finish("thanks") if state.stars else ask("stars")


WORDING = {
    "amount": "How much?",
    "sure": "Refund {amount}?",
    "scan": "Send the parcel.",
    "late": "Too late.",
    "paid": "Paid {amount} for {grams} g.",
}


@conversation(
    wording=WORDING,
    timezone="UTC",
    offers=[rate],
    events={"scan": Scan},
    deliver=send,
    remind_after=timedelta(hours=4),
    approve_within=timedelta(20),
)
async def refund(state: Claim) -> Step:
    if state.amount is None:
        return ask("amount")
    if not confirmed("sure", state.amount):
        return confirm("sure", amount=state.amount)
    if not approved("refund", state.amount):
        return approval("refund", amount=state.amount)
    await stock()
    await book_courier(1)
    await book_courier(2)
    if (scan := event("scan", "P1")) is None:
        if now() > DEADLINE:
            return finish("late", undo=True)
        return wait("scan", "P1", until=DEADLINE)
    await pay(state.amount)
    return finish("paid", grams=scan.grams)


def start(at=NOON, **fakes):
    real = {
        "stock": 1,
        "book_courier": lambda stop, key: f"C{stop}",
        "call_off": None,
        "pay": None,
        "send": None,
    }
    return simulate(refund, real | fakes, at=at)
