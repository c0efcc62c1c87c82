from typing import Annotated

from activities.refunds import book_pickup, own_order, pay, write_to_customer
from onlyif import (
    Reads,
    State,
    Step,
    Trusted,
    approval,
    ask,
    confirm,
    conversation,
    declined,
    finish,
    now,
    wait,
)
from rules.refunds import SCAN_WITHIN, Scan, allowed, in_time

WORDING = {
    "order_id": "Which order would you like refunded?",
    "unknown_order": "I can't find that order among yours. Could you check the number?",
    "already_refunded": "Order {order_id} has already been refunded.",
    "refund": "Shall I have order {order_id} collected, and refund {amount}?",
    "manager": "A manager has to approve {amount} for order {order_id}. I'll write when they have decided.",
    "refused": "I'm sorry, the refund for order {order_id} was not approved.",
    "scan": "A courier will collect order {order_id}. I'll refund it if they scan it by {deadline}.",
    "expired": "Order {order_id} was not scanned in time, so I have cancelled its pick-up and refund.",
    "undone": "All right, I have cancelled the pick-up and the refund.",
    "paid": "Order {order_id} has been scanned, and I have refunded {amount}.",
}


class Refund(State):
    customer: Annotated[str | None, Trusted] = None
    order_id: Annotated[str | None, Reads(r"\b\d{4,8}\b")] = None


@conversation(wording=WORDING, timezone="America/Chicago", events={"scan": Scan}, deliver=write_to_customer)
async def refunds(state: Refund) -> Step:
    """Refund an order."""
    order = await own_order(await ask("order_id"), state.customer)
    if order is None:
        return ask("order_id", because="unknown_order")
    if order.refunded:
        return finish("already_refunded")
    await confirm("refund", order_id=order.id, amount=order.total)
    if declined("manager"):
        return finish("refused", undo=True)
    if not allowed(order.id, order.total):
        await approval("manager", order_id=order.id, amount=order.total)
    await book_pickup(order.id, order.total)
    deadline = now() + SCAN_WITHIN
    scan = await wait("scan", order.id, until=deadline, deadline=deadline)
    if not in_time(scan, deadline):
        return finish("expired", undo=True)
    await pay(order.id, order.total, scan, deadline)
    return finish("paid", amount=order.total)
