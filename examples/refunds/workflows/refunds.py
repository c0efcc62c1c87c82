from datetime import datetime
from typing import Annotated

from activities.refunds import book_pickup, own_order, pay, write_to_customer
from onlyif import Reads, State, Step, Trusted, approval, ask, confirm, confirmed, conversation
from onlyif import declined, event, finish, now, remember, wait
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
    deadline: Annotated[datetime | None, Trusted] = None


@conversation(wording=WORDING, timezone="America/Chicago", events={"scan": Scan}, deliver=write_to_customer)
async def refunds(state: Refund) -> Step:
    """Refund an order."""
    if state.order_id is None:
        return ask("order_id")
    if (order := await own_order(state.order_id, state.customer)) is None:
        return ask("order_id", because="unknown_order")
    if not confirmed("refund", order.id, order.total):
        if order.refunded:
            return finish("already_refunded")
        return confirm("refund", order_id=order.id, amount=order.total)
    if declined("manager"):
        return finish("refused", undo=True)
    if not allowed(order.id, order.total):
        return approval("manager", order_id=order.id, amount=order.total)
    await book_pickup(order.id, order.total)
    scan, deadline = event("scan", order.id), state.deadline or now() + SCAN_WITHIN
    await remember(deadline=deadline)
    if not in_time(scan, deadline):
        return finish("expired", undo=True) if now() > deadline else wait("scan", order.id, until=deadline)
    await pay(order.id, order.total, scan, deadline)
    return finish("paid", amount=order.total)
