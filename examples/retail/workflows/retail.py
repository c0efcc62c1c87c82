from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from activities import shop
from onlyif import Chosen, Kept, Reads, RestsOn, State, Step, Trusted
from onlyif import ask, confirm, conversation, finish, remember
from rules import retail as rules

WORDING = {
    "email": "To find your account, what is your e-mail address? Or give your full name and zip code.",
    "zip": "And your zip code?",
    "no_match": "That doesn't match an account. Please check your e-mail address, or your full name and zip code.",
    "menu": "You are signed in. I can cancel or change a pending order, return or exchange delivered items, "
    "change your address, and answer questions.",
    "no_order": "You have no order for which I can do that. {rule}",
    "order_id": "Which order is it? {rule}",
    "reason": "Why do you want to cancel order {order}? I can accept only these reasons:",
    "cancellation": "Shall I cancel the whole of order {order}, as {reason}, and refund {refund}?",
    "order_cancelled": "Order {order} is cancelled. {refund} goes back to the original payment method: "
    "at once for a gift card, and otherwise in 5 to 7 business days.",
    "address": "What is the new address?",
    "redirection": "Shall I send order {order} to {address}, in place of {old}?",
    "redirected": "Order {order} now goes to {address}, in place of {old}.",
    "move": "Shall I change your default address from {old} to {address}?",
    "moved": "Your default address is now {address}. It was {old}.",
    "method": "Order {order} was paid with your {original}. Which payment method shall I use for {amount}? {rule}",
    "no_method": "None of your payment methods can be used for {amount}. {rule}",
    "payment": "Shall I charge {amount} for order {order} to your {method}, and refund the original payment?",
    "paid": "Order {order} is now paid with your {method}. {amount} goes back to the original payment method: "
    "at once for a gift card, and otherwise in 5 to 7 business days.",
    "items": "Which items of order {order} is this about?",
    "return": "From order {order}, you return {items}, and {refund} goes to your {method}. An order can have "
    "only one return or one exchange, not both. Is that everything, and shall I go ahead?",
    "returned": "The return of {items} from order {order} is requested, with a refund of {refund} to your "
    "{method}. You will get an e-mail about sending the items back.",
    "no_stock": "Nothing else is in stock in place of {items}.",
    "all_kept": "Then every item stays as it is. An item can be swapped only for one with other options.",
    "new_items": "What would you like in place of {items}? Choose one for each. These are all that is in stock:",
    "swap": "In order {order}, you swap {swaps}. Your {method} is {charged} {amount}. After this, nothing "
    "else in the order can be changed, cancelled or returned, not even its address. Is that everything, and shall I go ahead?",
    "swapped": "In order {order}, I have swapped the {swaps}. Your {method} is {charged} {amount}.",
    "exchanged": "The exchange of the {swaps} in order {order} is requested. Your {method} is {charged} {amount}. "
    "You will get an e-mail about sending the items back.",
    "changed": "The order or our stock has just changed, so I have done nothing.",
    "cancelled": "All right, I've dropped that request and changed nothing for it.",
}
PENDING = "It must be pending, with its items unchanged."
DELIVERED = "It must be delivered, with no return or exchange so far."
EITHER = "It must be pending or delivered, and its items can be changed or sent back only once."
REFUNDS = "A refund can go only to the order's original payment method or to a gift card."
BALANCE = "A gift card must cover the whole amount."
ORDER = "Its id, or else a description of it, if only by the items concerned"
METHOD = 'Only if the customer says: "original", "gift card", "PayPal", or a description'

support = partial(
    conversation,
    wording=WORDING,
    tries=6,
    knowledge="knowledge/retail.md",
    may_read=[shop.profile_of, shop.orders_of, shop.in_stock],
)


class Visit(State):
    customer: Annotated[str | None, Trusted, Kept] = None
    email: Annotated[str | None, Kept, Reads(r"([\w.+-]+@[\w-]+(?:\.[\w-]+)+)")] = Field(
        None, pattern=r"^\S+@\S+\w$"
    )
    name: Annotated[str | None, Kept] = Field(None, description="First and last name, to sign in")
    zip: Annotated[str | None, Kept] = Field(None, pattern=r"^\d{5}$", description="Only to sign in")


class Move(Visit):
    address: rules.Address | None = Field(
        None, description="The new address. Describe one that is not given whole"
    )


class AboutOrder(Visit):
    order_id: Annotated[str | None, Chosen, Reads(r"(#?\bW\d{4,})")] = Field(None, description=ORDER)


class Cancellation(AboutOrder):
    reason: rules.Reason | None = None


class Redirection(AboutOrder, Move):
    pass


class Payment(AboutOrder):
    method: Annotated[str | None, Chosen, RestsOn("order_id")] = Field(None, description=METHOD)


class Return(Payment):
    items: Annotated[list[str], Chosen, RestsOn("order_id")] = Field(
        [], description="Ids of the items given up"
    )


class Exchange(Return):
    new_items: Annotated[list[str], Chosen, RestsOn("order_id")] = Field(
        [],
        description="One in place of each item. Options that are not mentioned stay as they are, where stock allows",
    )


async def sign_in(state: Visit) -> str:
    if state.customer is not None:
        return state.customer
    if not (state.email or state.name):
        await ask("email")
    customer = await shop.find_by_email(state.email) if state.email else None
    if not customer and state.name and (state.zip or not state.email):
        customer = await shop.find_by_name(state.name, await ask("zip"))
    if not customer:
        await ask("email", because="no_match")
    await remember(customer=customer)
    return customer


async def pick_order(
    state: AboutOrder, allowed: Callable[[str, rules.Order], bool], rule: str
) -> rules.Order:
    customer = await sign_in(state)
    orders = {order.id: order for order in await shop.orders_of(customer) if allowed(customer, order)}
    if not orders:
        await finish("no_order", rule=rule)
    return orders[await ask("order_id", choices=rules.order_choices(list(orders.values())), rule=rule)]


async def pick_items(order: rules.Order) -> list[rules.Item]:
    choices = {item.id: str(item) for item in order.items}
    chosen = await ask("items", choices=choices, take_sole=True, order=order.id)
    return [item for item in order.items if item.id in chosen]


async def pick_method(
    order: rules.Order, amount: rules.Money, allowed: Callable[[rules.Method], bool], rule: str
) -> rules.Method:
    profile = await shop.profile_of(order.customer)
    methods = rules.by_choice(order, [method for method in profile.methods if allowed(method)])
    if not methods:
        await finish("no_method", amount=amount, rule=rule)
    choices = rules.method_choices(methods)
    original = [one for one in profile.methods if one.id == order.paid_with]
    chosen = await ask(
        "method", choices=choices, take_sole=True, order=order.id, original=original, amount=amount, rule=rule
    )
    return methods[chosen]


@support(title="cancelling an order", trigger=r"\bcancel")
async def cancel(state: Cancellation) -> Step:
    """Cancel a whole pending order. Single items cannot be cancelled."""
    order = await pick_order(state, rules.may_change, PENDING)
    reason = await ask("reason", choices=["no longer needed", "ordered by mistake"], order=order)
    await confirm("cancellation", order=order, reason=reason, refund=order.total)
    if await shop.cancel_order.attempt(state.customer, order, reason):
        return finish("changed")
    return finish("order_cancelled", order=order.id, refund=order.total)


@support(title="an order's address", trigger=r"\b(redirect|shipping address)")
async def order_address(state: Redirection) -> Step:
    """Change the shipping address of a pending order."""
    order = await pick_order(state, rules.may_change, PENDING)
    address = await ask("address")
    await confirm("redirection", order=order, address=address, old=order.address)
    if await shop.redirect_order.attempt(state.customer, order, address):
        return finish("changed")
    return finish("redirected", order=order.id, old=order.address)


@support(title="your default address", trigger=r"\b(moved|default address)")
async def default_address(state: Move) -> Step:
    """Change the default address of the customer's account. No order changes with it."""
    customer = await sign_in(state)
    address = await ask("address")
    profile = await shop.profile_of(customer)
    await confirm("move", address=address, old=profile.address)
    if await shop.set_address.attempt(customer, address):
        return finish("changed")
    return finish("moved", old=profile.address)


@support(title="an order's payment method", trigger=r"\bpay(ment)?\b")
async def order_payment(state: Payment) -> Step:
    """Pay for a pending order with one other payment method of the account. A payment cannot be split."""
    order = await pick_order(state, rules.may_change, PENDING)
    amount = order.total
    method = await pick_method(
        order, amount, lambda one: rules.is_another(order, one) and rules.covers(one, amount), BALANCE
    )
    await confirm("payment", order=order, amount=amount, method=method)
    if await shop.set_payment.attempt(state.customer, order, amount, method):
        return finish("changed")
    return finish("paid", order=order.id, amount=amount, method=method)


@support(title="a return", trigger=r"\breturn")
async def return_items(state: Return) -> Step:
    """Return items of a delivered order for a refund."""
    order = await pick_order(state, rules.may_send_back, DELIVERED)
    items = await pick_items(order)
    refund = rules.total(items)
    method = await pick_method(order, refund, lambda one: rules.takes_refund(order, one), REFUNDS)
    await confirm("return", order=order, items=items, method=method, refund=refund)
    if await shop.request_return.attempt(state.customer, order, items, method):
        return finish("changed")
    return finish(
        "returned", order=order.id, items=[item.name for item in items], method=method, refund=refund
    )


# It locks a pending order, so whatever else the customer wants changed goes first.
@support(title="swapping items", trigger=r"\b(exchang|swap)", goes_after=[order_address, order_payment])
async def change_items(state: Exchange) -> Step:
    """Modify or exchange items of a pending or delivered order, each for another variant of the same product."""
    order = await pick_order(state, rules.may_swap, EITHER)
    items = await pick_items(order)
    offered = rules.swaps_for(items, [await shop.in_stock(order.customer, item.name) for item in items])
    if not offered:
        return finish("no_stock", items=items)
    chosen = [swap for key, swap in offered.items() if key in state.new_items]
    if not rules.one_each(chosen, offered):
        return ask("new_items", choices=rules.swap_choices(offered, items), items=items)
    swaps = [swap for swap in chosen if swap.new != swap.old]
    if not swaps:
        return finish("all_kept")
    due = rules.difference(swaps)
    amount, charged = rules.dollars(abs(due.amount)), "refunded" if due.amount < 0 else "charged"
    method = await pick_method(order, amount, lambda one: rules.covers_swaps(one, swaps), BALANCE)
    await confirm("swap", order=order, swaps=swaps, method=method, charged=charged, amount=amount)
    if await shop.swap_items.attempt(state.customer, order, swaps, method):
        return finish("changed")
    outcome, names = (
        "swapped" if order.status == "pending" else "exchanged",
        [swap.old.name for swap in swaps],
    )
    return finish(outcome, order=order.id, swaps=names, method=method, charged=charged, amount=amount)


@support(
    title="signing in",
    offers=[cancel, order_address, default_address, order_payment, return_items, change_items],
)
async def retail(state: Visit) -> Step:
    """Only sign the customer in. Every other flow does that too."""
    await sign_in(state)
    return finish("menu")
