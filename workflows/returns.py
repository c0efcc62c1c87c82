from typing import Annotated

from pydantic import Field

from activities.shop import create_label, find_order, orders_of
from onlyif import Photo, RestsOn, State, Step, Trusted, ask, conversation, finish
from rules.returns import WINDOW_DAYS, ZONE, OrderId, defect_shown, within_window

WORDING = {
    "order_id": "What is the number of the order you'd like to return?",
    "unknown_order": "I can't find order {number}. Could you check the number?",
    "not_delivered": "Order {order_id} hasn't been delivered yet. You can return it once it arrives.",
    "outside_window": "I'm sorry, order {order_id} was delivered on {delivered}, "
    "so it is past our {days}-day return window.",
    "defect_photo": "Please attach a photo that shows what is wrong with the {item}.",
    "label_created": "Your return label for order {order_id} is ready. Its code is {code}.",
}


class Return(State):
    customer: Annotated[str | None, Trusted] = Field(None, examples=["c1"])
    order_id: OrderId | None = Field(None, description="The number of the order to return")
    symptom: str | None = Field(None, description="What is wrong with the item")
    defect_photo: Annotated[Photo | None, RestsOn("order_id")] = None


@conversation(
    wording=WORDING,
    timezone=ZONE,
    knowledge="knowledge/returns.md",
    trigger=r"\breturn\b",
    may_read=[orders_of],
)
async def returns(state: Return) -> Step:
    """Return one order to the shop."""
    if state.order_id is None:
        return ask("order_id")
    order = await find_order(state.order_id, state.customer)
    if order is None:
        return ask("order_id", because="unknown_order", number=state.order_id)
    if order.delivered_on is None:
        return finish("not_delivered")
    if not within_window(order):
        return finish("outside_window", delivered=order.delivered_on, days=WINDOW_DAYS)
    if not defect_shown(order, state.defect_photo):
        return ask("defect_photo", item=order.item)
    label = await create_label(order, state.defect_photo)
    return finish("label_created", code=label.code)
