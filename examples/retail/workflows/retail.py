from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from activities import shop
from onlyif import Chosen, Kept, Money, Phrase, Reads, Refused, RestsOn, State, Step, Trusted
from onlyif import ask, confirm, conversation, finish, remember
from rules import retail as rules

WORDING = {
    "email": "To find your account, may I have your e-mail address, or your full name and zip code?",
    "zip": "And your zip code?",
    "no_match": "I'm sorry, I can't find that account. Could you check your e-mail address, or your full name "
    "and zip code?",
    "menu": "Thank you, I've found your account. I can cancel or change a pending order, return or exchange "
    "delivered items, change your address, and answer questions.",
    "no_order": "I'm sorry, I can't do that for any of your orders. {rule}",
    "not_shipped": "Order {order} hasn't shipped yet, so there is nothing to send back. If you like, I can "
    "cancel the whole order instead, and refund {refund}.",
    "reason": "Of course. May I ask which of these is your reason for cancelling order {order}?",
    "cancellation": "Shall I cancel the whole of order {order}, as {reason}, and refund {refund} to your {method}?",
    "order_cancelled": "Done! Order {order} is cancelled. {refund}",
    "address": "What is your new default address?",
    "redirection": "Shall I send order {order} to {address}?",
    "redirected": "Done! Order {order} now goes to {address}.",
    "goes_there": "Order {order} is already going to {address}, so there is nothing to change.",
    "move": "Shall I change your default address to {address}?",
    "moved": "Done! Your default address is now {address}. It was {old}.",
    "lives_there": "Your default address is already {address}, so there is nothing to change.",
    "method": "{details}\n{money}\nWhich payment method would you like me to use? {rule}",
    "no_method": "{details}\n{money}\nI'm sorry, I can't do that with the payment methods on your account. {rule} {held}",
    "payment": "Shall I charge {amount} for order {order} to your {method}, and refund the original payment?",
    "paid": "Done! Order {order} is now paid with your {method}. {refund}",
    "return": "I can return this from order {order}:\n{items}\nRefund: {refund} ({method})\n{warning} Shall I go ahead?",
    "returned": "Done! Your return from order {order} is requested, and you'll get an e-mail about sending it back. "
    "{refund} will go back to your {method}. {timing}",
    "no_stock": "I'm sorry, nothing else is in stock in place of {items}.",
    "all_kept": "Then every item stays as it is. An item can be swapped only for one with other options.",
    "new_items": "What would you like in place of {items}? Here is all that we have in stock:",
    "swap": "I can swap this in order {order}:\n{swaps}\n{money} ({method})\n{warning} Shall I go ahead?",
    "swapped": "Done! I've swapped the {items} in order {order}.\n{money} ({method}). {timing}",
    "exchanged": "Done! Your exchange of the {items} in order {order} is requested, and you'll get an e-mail about "
    "sending it back.\n{money} ({method}). {timing}",
    "changed": "I'm sorry, the order or our stock has just changed, so I have done nothing.",
    "cancelled": "No problem, I'll leave that as it is.",
    # Every question above and below says what it is about, so these need not.
    "engine.after_sign_in": "I'll gladly look that up.",
    "engine.next_request": "Next up:",
    "engine.resuming": "Back to your earlier request.",
    "engine.queued": "Right after this, I'll help with {requests}.",
    "engine.goodbye": "Thank you for getting in touch. Take care!",
    # Phrases, which the lines above take as values.
    "returning": "Return from order {order}:\n{items}",
    "swapping": "Swap in order {order}:\n{swaps}",
    "paid_with": "Order {order} was paid with your {method}.",
    "item": "{name} ({price})",
    "item_in_full": "{name} ({options}), {price}",
    "option": "{name}: {value}",
    "changes": "{name}, now {price}: {changes}",
    "change": "{name} {old} → {new}",
    "card": "{brand} ending in {digits}",
    "gift_card": "gift card",
    "paypal": "PayPal",
    "refund": "Refund: {amount}",
    "charge": "Charge: {amount}",
    "even": "No price difference",
    "back_at_once": "{amount} is back on your gift card.",
    "back_in_days": "{amount} goes back to your {method} in 5 to 7 business days.",
    "days": "Refunds take 5 to 7 business days.",
    "locks": "The order can't be changed or cancelled afterwards.",
    "only_once": "Its other items can't be sent back later.",
    "keep": "Keep my {item}",
    "in_place_of": "{new}, in place of {old}",
    "pending": "It must be pending, with its items unchanged.",
    "delivered": "It must be delivered, with no return or exchange so far.",
    "either": "It must be pending or delivered, and its items can be changed or sent back only once.",
    "refunds": "A refund can go only to the order's original payment method or to a gift card.",
    "balance": "A gift card must cover the whole amount.",
    "another": "It must be another method, and a gift card must cover the whole amount.",
    "held": "Your gift card balance is {balances}.",
}
# The lines that differ from flow to flow.
CANCELLING = WORDING | {"order_id": "Which order would you like to cancel? {rule}"}
REDIRECTING = WORDING | {
    "order_id": "Which order should go to another address? {rule}",
    "address": "Where would you like order {order} sent?",
}
PAYING = WORDING | {"order_id": "Which order would you like to pay for in another way? {rule}"}
RETURNING = WORDING | {
    "order_id": "Which order is your return from? {rule}",
    "items": "Which items of order {order} would you like to return?",
}
SWAPPING = WORDING | {
    "order_id": "In which order would you like to swap something? {rule}",
    "items": "Which items of order {order} would you like to swap?",
}
PENDING, DELIVERED, EITHER = Phrase("pending"), Phrase("delivered"), Phrase("either")
ORDER = "Its id, or else a description of it, if only by the items concerned"
ORDER_ID = Reads(r"(#?\bW\d{4,})")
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
    order_id: Annotated[str | None, Chosen, ORDER_ID] = Field(None, description=ORDER)


class Cancellation(AboutOrder):
    reason: rules.Reason | None = None


class Redirection(AboutOrder, Move):
    pass


class Payment(AboutOrder):
    method: Annotated[str | None, Chosen, RestsOn("order_id")] = Field(None, description=METHOD)


class AboutItems(Payment):
    items: Annotated[list[str], Chosen, RestsOn("order_id")] = Field(
        [], description="Ids of the items given up"
    )


class Return(AboutItems):
    order_id: Annotated[str | None, Chosen, ORDER_ID] = Field(
        None, description=f"{ORDER}. A pending order is meant only if no delivered one fits"
    )


class Exchange(AboutItems):
    new_items: Annotated[list[str], Chosen, RestsOn("order_id")] = Field(
        [],
        description="One in place of each item. Options that are not mentioned stay as they are, where stock allows",
    )


async def sign_in(state: Visit) -> str:
    if state.customer is not None:
        return state.customer
    if state.email is None and state.name is None:
        await ask("email")
    customer = await shop.find_by_email(state.email) if state.email else None
    if not customer and state.name and (state.zip or not state.email):
        customer = await shop.find_by_name(state.name, await ask("zip"))
    if not customer:
        await ask("email", because="no_match")
    await remember(customer=customer)
    return customer


async def pick_order(
    state: AboutOrder, allowed: Callable[[str, rules.Order], bool], rule: Phrase
) -> rules.Order:
    customer = await sign_in(state)
    theirs = await shop.orders_of(customer)
    orders = {order.id: order for order in theirs if allowed(customer, order)}
    if not orders:
        await finish("no_order", rule=rule)
    why_not_all = rule if len(orders) < len(theirs) else None
    choices = rules.order_choices(list(orders.values()))
    return orders[await ask("order_id", choices=choices, take_sole=True, rule=why_not_all)]


async def pick_items(order: rules.Order) -> list[rules.Item]:
    choices = {item.id: item.in_full for item in order.items}
    chosen = await ask("items", choices=choices, take_sole=True, order=order.id)
    return [item for item in order.items if item.id in chosen]


async def pick_method(
    order: rules.Order, details: Phrase, money: Phrase, allowed: Callable[[rules.Method], bool], rule: Phrase
) -> rules.Method:
    theirs = (await shop.profile_of(order.customer)).methods
    methods = rules.by_choice(order, [method for method in theirs if allowed(method)])
    if not methods:
        balances = rules.balances(theirs)
        held = Phrase("held", balances=balances) if balances else None
        await finish("no_method", details=details, money=money, rule=rule, held=held)
    choices = rules.method_choices(methods, is_charge=money.name == "charge")
    why_not_all = rule if len(methods) < len(theirs) else None
    return methods[await ask("method", choices=choices, details=details, money=money, rule=why_not_all)]


async def original_method(order: rules.Order) -> rules.Method:
    profile = await shop.profile_of(order.customer)
    return next(method for method in profile.methods if method.id == order.paid_with)


def going_back(amount: Money, method: rules.Method) -> Phrase:
    return Phrase("back_in_days" if method.balance is None else "back_at_once", amount=amount, method=method)


def refund_or_charge(due: Money) -> Phrase:
    name = "charge" if due.amount > 0 else "refund" if due.amount < 0 else "even"
    return Phrase(name, amount=rules.dollars(abs(due.amount)))


def timing_of(money: Phrase, method: rules.Method) -> Phrase | None:
    return Phrase("days") if money.name == "refund" and method.balance is None else None


def warning_for(order: rules.Order, given_up: int) -> Phrase | None:
    if order.status == "pending":
        return Phrase("locks")
    return Phrase("only_once") if given_up < len(order.items) else None


@support(title="cancelling an order", trigger=r"\bcancel", wording=CANCELLING)
async def cancel(state: Cancellation) -> Step:
    """Cancel a whole pending order. Single items cannot be cancelled."""
    order = await pick_order(state, rules.may_change, PENDING)
    reason = await ask("reason", choices=["no longer needed", "ordered by mistake"], order=order)
    method = await original_method(order)
    await confirm("cancellation", order=order, reason=reason, refund=order.total, method=method)
    if isinstance(await shop.cancel_order.attempt(state.customer, order, reason), Refused):
        return finish("changed")
    return finish("order_cancelled", order=order.id, refund=going_back(order.total, method))


@support(title="an order's address", trigger=r"\b(redirect|shipping address)", wording=REDIRECTING)
async def order_address(state: Redirection) -> Step:
    """Change the shipping address of a pending order."""
    order = await pick_order(state, rules.may_change, PENDING)
    address = await ask("address", order=order.id)
    if str(address) == order.address:
        return finish("goes_there", order=order.id)
    await confirm("redirection", order=order.id, address=address)
    if isinstance(await shop.redirect_order.attempt(state.customer, order, address), Refused):
        return finish("changed")
    return finish("redirected", order=order.id)


@support(title="your default address", trigger=r"\b(moved|default address)")
async def default_address(state: Move) -> Step:
    """Change the default address of the customer's account. No order changes with it."""
    customer = await sign_in(state)
    address = await ask("address")
    profile = await shop.profile_of(customer)
    if address == profile.address:
        return finish("lives_there")
    await confirm("move", address=address)
    if isinstance(await shop.set_address.attempt(customer, address), Refused):
        return finish("changed")
    return finish("moved", old=profile.address)


@support(title="an order's payment method", trigger=r"\bpay(ment)?\b", wording=PAYING)
async def order_payment(state: Payment) -> Step:
    """Pay for a pending order with one other payment method of the account. A payment cannot be split."""
    order = await pick_order(state, rules.may_change, PENDING)
    amount, original = order.total, await original_method(order)
    method = await pick_method(
        order,
        Phrase("paid_with", order=order.id, method=original),
        Phrase("charge", amount=amount),
        lambda one: rules.is_another(order, one) and rules.covers(one, amount),
        Phrase("another"),
    )
    await confirm("payment", order=order.id, amount=amount, method=method)
    if isinstance(await shop.set_payment.attempt(state.customer, order, amount, method), Refused):
        return finish("changed")
    return finish("paid", order=order.id, method=method, refund=going_back(amount, original))


@support(title="a return", trigger=r"\breturn", wording=RETURNING)
async def return_items(state: Return) -> Step:
    """Return items of a delivered order for a refund."""
    order = await pick_order(state, rules.may_ask_to_return, DELIVERED)
    if not rules.may_send_back(state.customer, order):
        return finish("not_shipped", order=order, refund=order.total)
    items = await pick_items(order)
    refund = rules.total(items)
    details, money = Phrase("returning", order=order.id, items=items), Phrase("refund", amount=refund)
    method = await pick_method(
        order, details, money, lambda one: rules.takes_refund(order, one), Phrase("refunds")
    )
    warning = warning_for(order, len(items))
    await confirm("return", order=order.id, items=items, method=method, refund=refund, warning=warning)
    if isinstance(await shop.request_return.attempt(state.customer, order, items, method), Refused):
        return finish("changed")
    return finish("returned", order=order.id, method=method, refund=refund, timing=timing_of(money, method))


# It locks a pending order, so whatever else the customer wants changed goes first.
@support(
    title="swapping items",
    trigger=r"\b(exchang|swap)",
    goes_after=[order_address, order_payment],
    wording=SWAPPING,
)
async def change_items(state: Exchange) -> Step:
    """Modify or exchange items of a pending or delivered order, each for another variant of the same product."""
    order = await pick_order(state, rules.may_swap, EITHER)
    items = await pick_items(order)
    offered = rules.swaps_for(items, [await shop.in_stock(item.name) for item in items])
    if not offered:
        return finish("no_stock", items=items)
    chosen = [swap for key, swap in offered.items() if key in state.new_items]
    if not rules.one_each(chosen, offered):
        return ask("new_items", choices=rules.swap_choices(offered, items), items=items)
    swaps = [swap for swap in chosen if swap.new != swap.old]
    if not swaps:
        return finish("all_kept")
    details = Phrase("swapping", order=order.id, swaps=swaps)
    money = refund_or_charge(rules.difference(swaps))
    method = await pick_method(
        order, details, money, lambda one: rules.covers_swaps(one, swaps), Phrase("balance")
    )
    warning = warning_for(order, len(swaps))
    await confirm("swap", order=order.id, swaps=swaps, method=method, money=money, warning=warning)
    if isinstance(await shop.swap_items.attempt(state.customer, order, swaps, method), Refused):
        return finish("changed")
    outcome = "swapped" if order.status == "pending" else "exchanged"
    names, timing = [one.old.name for one in swaps], timing_of(money, method)
    return finish(outcome, order=order.id, items=names, method=method, money=money, timing=timing)


@support(
    title="signing in",
    offers=[cancel, order_address, default_address, order_payment, return_items, change_items],
)
async def retail(state: Visit) -> Step:
    """Only sign the customer in. Every other flow does that too."""
    await sign_in(state)
    return finish("menu")
