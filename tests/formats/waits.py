"""A flow that can stop in each kind of wait. Stored samples depend on its names and wording."""

from datetime import UTC, datetime

from onlyif import (
    IdempotencyKey,
    State,
    Step,
    approval,
    approved,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    event,
    finish,
    job,
    now,
    wait,
)

# So far off that no real timer reaches it.
DEADLINE = datetime(2200, 1, 1, tzinfo=UTC)
NIGHT = datetime(2027, 3, 8, 3, tzinfo=UTC)
LOST = 13


class Claim(State):
    amount: int | None = None


@effect()
def release(result: str, key: IdempotencyKey) -> None: ...


@effect(only_if=[confirmed("sure", "amount"), approved("manager", "amount")], undo=release)
def hold(amount: int) -> str:
    if amount == LOST:
        raise ConnectionResetError
    return f"H{amount}"


WORDING = {"amount": "How much?", "sure": "Claim {amount}?", "late": "Too late.", "paid": "Paid on {code}."}


@conversation(wording=WORDING, timezone="UTC")
async def claiming(state: Claim) -> Step:
    if state.amount is None:
        return ask("amount")
    if not confirmed("sure", state.amount):
        return confirm("sure", amount=state.amount)
    if not approved("manager", state.amount):
        return approval("manager", amount=state.amount)
    code = await hold(state.amount)
    if event("receipt", code) is None:
        return finish("late", undo=True) if now() >= DEADLINE else wait("receipt", code, until=DEADLINE)
    return finish("paid", code=code)


@job()
async def collecting(state: Claim) -> Step:
    return wait("payment") if event("payment") is None else finish("collected")
