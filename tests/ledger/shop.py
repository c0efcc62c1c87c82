"""A shop whose first flow offers two others, for reports and audits."""

from onlyif import (
    State,
    Step,
    approval,
    approved,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    handoff,
    job,
    reply,
)

LARGE, TOO_LARGE, SUSPECT, LOST = 100, 1000, 666, 13


class Refund(State):
    amount: int | None = None


class Cancellation(State):
    orders: list[str] = []


class Nothing(State):
    pass


def small(amount: int) -> bool:
    return amount < LARGE


@effect(only_if=[small, confirmed("sure", "amount")])
def pay(amount: int) -> None:
    if amount == LOST:
        raise ConnectionResetError


@effect(only_if=[confirmed("sure", "amount"), approved("manager", "amount")])
def pay_large(amount: int) -> None: ...


@effect(only_if=[confirmed("really", "order")])
def drop(order: str) -> None: ...


@conversation(
    wording={
        "amount": "How much?",
        "sure": "Refund {amount}?",
        "refunded": "Refunded.",
        "too_much": "That is too much.",
        "fraud": "One moment.",
    }
)
async def refund(state: Refund) -> Step:
    """Get a refund."""
    if state.amount is None:
        return ask("amount")
    if state.amount == SUSPECT:
        return handoff("fraud")
    if state.amount >= TOO_LARGE:
        return finish("too_much")
    if not confirmed("sure", state.amount):
        return confirm("sure", amount=state.amount)
    if small(state.amount):
        await pay(state.amount)
        return finish("refunded")
    if not approved("manager", state.amount):
        return approval("manager", amount=state.amount)
    await pay_large(state.amount)
    return finish("refunded")


@conversation(wording={"orders": "Which orders?", "really": "Cancel {order}?", "cancelled": "Cancelled."})
async def cancel(state: Cancellation) -> Step:
    """Cancel orders."""
    if not state.orders:
        return ask("orders")
    for order in state.orders:
        if not confirmed("really", order):
            return confirm("really", order=order)
        await drop(order)
    return finish("cancelled")


@conversation(offers=[refund, cancel], wording={"hello": "How can I help?"})
async def shop(state: Nothing) -> Step:
    """Say hello."""
    return reply("hello")


@job()
async def payout(state: Refund) -> Step:
    return ask("amount") if state.amount is None else finish("paid")


FLOWS = shop, refund, cancel, payout
