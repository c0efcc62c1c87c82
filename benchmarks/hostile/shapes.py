"""A shop's flow in several shapes, each as two releases have it. `check` passes them all."""

from functools import cache
from typing import Annotated, Literal

from onlyif import (
    Flow,
    IdempotencyKey,
    Reads,
    State,
    Step,
    Trusted,
    approval,
    approved,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    event,
    finish,
    lookup,
    wait,
)

ITEMS = ("kettle", "lamp", "radio")
EXTRA = "cable"
# One of the prices, so that a price can come to equal another value that its question showed.
USUAL = 120
MANAGER_ABOVE = 100
SHAPES = (
    "exact",
    "loose",
    "question_between",
    "two_yeses",
    "two_effects",
    "yes_each",
    "yes_for_all",
    "waits",
)
CHANGES = ("nothing", "parameter added", "effect renamed", "field made trusted")

WORDING = {
    "item": "Which item?",
    "note": "Which note goes on the parcel?",
    "buy": "Buy the {item}, usually {usual}, for {price}?",
    "basket": "Buy all of {items} for {prices}?",
    "shipping": "Ship the {item} for {fee}?",
    "manager": "Waiting for a manager.",
    "stock": "Waiting for stock.",
    "bought": "You have paid {price} for the {item}.",
}


class Purchase(State):
    item: Annotated[Literal[ITEMS] | None, Reads("|".join(ITEMS))] = None
    note: str | None = None
    account: str | None = None


class TrustedPurchase(Purchase):
    account: Annotated[str | None, Trusted] = None


# The bodies are empty: the simulation hands each call to the back end in purchases.py.
@lookup
async def price_of(item: str) -> int: ...


def allowed(item: str, price: int) -> bool:
    return price <= MANAGER_ABOVE or bool(approved("manager", item, price))


def payment(keyed: bool, change: str, *guards):
    async def once(item: str, price: int, account: str | None) -> None: ...
    async def once_more(item: str, price: int, account: str | None, unit: str = "USD") -> None: ...
    async def key(item: str, price: int, account: str | None, key: IdempotencyKey) -> None: ...
    async def key_more(
        item: str, price: int, account: str | None, key: IdempotencyKey, unit: str = "USD"
    ) -> None: ...

    before, after = (key, key_more) if keyed else (once, once_more)
    declare = effect(only_if=guards, name="take_payment" if change == "effect renamed" else "pay")
    return declare(after if change == "parameter added" else before)


@effect(only_if=[confirmed("buy", "item")])
async def reserve(item: str, key: IdempotencyKey) -> None: ...


@effect(only_if=[confirmed("shipping", "item", "fee")])
async def ship(item: str, fee: int) -> None: ...


@cache
def release(shape: str, keyed: bool, change: str = "nothing") -> Flow:
    trusted = change == "field made trusted"
    Order = TrustedPurchase if trusted else Purchase
    guards = {
        "exact": [confirmed("buy", "item", "price")],
        "yes_each": [confirmed("buy", "item", "price")],
        "yes_for_all": [confirmed("basket")],
        "waits": [confirmed("buy", "item"), allowed],
    }
    pay = payment(keyed, change, *guards.get(shape, [confirmed("buy", "item")]))

    def payer(state: Order) -> str | None:
        return state.account if trusted else None

    async def exact(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        price = await price_of(state.item)
        if not confirmed("buy", state.item, price):
            return confirm("buy", item=state.item, usual=USUAL, price=price)
        await pay(state.item, price, payer(state))
        return finish("bought", price=price)

    async def loose(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        price = await price_of(state.item)
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, usual=USUAL, price=price)
        await pay(state.item, price, payer(state))
        return finish("bought", price=price)

    async def question_between(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, usual=USUAL, price=await price_of(state.item))
        if state.note is None:
            return ask("note")
        price = await price_of(state.item)
        await pay(state.item, price, payer(state))
        return finish("bought", price=price)

    async def two_yeses(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        price, fee = await price_of(state.item), await price_of("shipping")
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, usual=USUAL, price=price)
        if not confirmed("shipping", state.item, fee):
            return confirm("shipping", item=state.item, fee=fee)
        await pay(state.item, price, payer(state))
        await ship(state.item, fee)
        return finish("bought", price=price)

    async def two_effects(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        price = await price_of(state.item)
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, usual=USUAL, price=price)
        await reserve(state.item)
        if state.note is None:
            return ask("note")
        await pay(state.item, price, payer(state))
        return finish("bought", price=price)

    async def yes_each(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        for item in [EXTRA, state.item]:
            price = await price_of(item)
            if not confirmed("buy", item, price):
                return confirm("buy", item=item, usual=USUAL, price=price)
            await pay(item, price, payer(state))
        return finish("bought", price=await price_of(state.item))

    async def yes_for_all(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        items, prices = [EXTRA, state.item], [await price_of(EXTRA), await price_of(state.item)]
        if not confirmed("basket", items, prices):
            return confirm("basket", items=items, prices=prices)
        for item, price in zip(items, prices, strict=True):
            await pay(item, price, payer(state))
        return finish("bought", price=prices[1])

    async def waits(state: Order) -> Step:
        if state.item is None:
            return ask("item")
        price = await price_of(state.item)
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, usual=USUAL, price=price)
        if not allowed(state.item, price):
            return approval("manager", item=state.item, price=price)
        if event("stock", state.item) is None:
            return wait("stock", state.item)
        await pay(state.item, price, payer(state))
        return finish("bought", price=price)

    return conversation(wording=WORDING, trigger=r"\bbuy\b")(locals()[shape])
