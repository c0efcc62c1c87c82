"""The shop's records, as customers and the model see them, and its policy."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from onlyif import Choice, Money, Phrase, Words

Reason = Literal["no longer needed", "ordered by mistake"]


def dollars(amount: float | Decimal) -> Money:
    return Money(amount=round(Decimal(str(amount)), 2), currency="USD")


def option(value: str) -> str:
    """A word of the catalogue, such as "blue", is translated. A code, such as "XL" or "8GB", is not."""
    return Words(value) if value.islower() and not any(map(str.isdigit, value)) else value


class Address(BaseModel):
    address1: str
    address2: str = Field("", description="Suite or unit, if any")
    city: str
    state: str = Field(description="Two letters")
    zip: str
    country: str = Field("USA", description="USA for the United States")

    def __str__(self) -> str:
        return ", ".join(filter(None, self.model_dump().values()))


class Item(BaseModel):
    """A variant of a product. In an order that holds one twice, the second has the id `ID/2`."""

    id: str
    name: str
    options: dict[str, str]
    price: Money

    def as_phrase(self) -> Phrase:
        return Phrase("item", name=self.name, price=self.price)

    @property
    def in_full(self) -> Phrase:
        options = [
            Phrase("option", name=Words(name), value=option(one)) for name, one in self.options.items()
        ]
        return Phrase("item_in_full", name=self.name, options=options, price=self.price)


class Swap(BaseModel):
    old: Item
    new: Item

    def as_phrase(self) -> Phrase:
        """Only what changes."""
        old, new = self.old.options, self.new.options
        changes = [
            Phrase("change", name=Words(name), old=option(old.get(name, "")), new=option(new[name]))
            for name in new
            if new[name] != old.get(name)
        ]
        return Phrase("changes", name=self.old.name, price=self.new.price, changes=changes)


class Method(BaseModel):
    id: str
    name: str
    # Only a gift card has one.
    balance: Money | None = None
    # Only a credit card has them.
    last_four: str | None = None

    def as_phrase(self) -> Phrase:
        if self.last_four:
            return Phrase("card", brand=self.name, digits=self.last_four)
        return Phrase("paypal" if self.balance is None else "gift_card")


class Profile(BaseModel):
    name: str
    email: str
    address: Address
    methods: list[Method]


class Order(BaseModel):
    id: str
    customer: str
    status: str
    address: str
    tracking: list[str]
    paid_with: str
    total: Money
    items: list[Item]

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(item.name for item in self.items)})"


def may_change(customer: str | None, order: Order) -> bool:
    return order.customer == customer and order.status == "pending"


def may_send_back(customer: str | None, order: Order) -> bool:
    return order.customer == customer and order.status == "delivered"


def may_ask_to_return(customer: str | None, order: Order) -> bool:
    """A customer who names a pending order is told that it can be cancelled."""
    return may_send_back(customer, order) or may_change(customer, order)


def may_swap(customer: str | None, order: Order) -> bool:
    return may_change(customer, order) or may_send_back(customer, order)


def signed_in(customer: str | None) -> bool:
    return customer is not None


def in_order(order: Order, items: list[Item]) -> bool:
    return bool(items) and all(item in order.items for item in items)


def like_for_like(order: Order, swaps: list[Swap]) -> bool:
    """Each item is swapped once, for other options of the same product."""
    old = [swap.old for swap in swaps]
    others = all(swap.new.name == swap.old.name and swap.new.options != swap.old.options for swap in swaps)
    return others and in_order(order, old) and len({item.id for item in old}) == len(old)


def takes_refund(order: Order, method: Method) -> bool:
    return method.id == order.paid_with or method.balance is not None


def covers(method: Method, amount: Money) -> bool:
    return method.balance is None or method.balance.amount >= amount.amount


def covers_swaps(method: Method, swaps: list[Swap]) -> bool:
    return covers(method, difference(swaps))


def is_another(order: Order, method: Method) -> bool:
    return method.id != order.paid_with


def total(items: list[Item]) -> Money:
    return dollars(sum(item.price.amount for item in items))


def difference(swaps: list[Swap]) -> Money:
    return dollars(sum(swap.new.price.amount - swap.old.price.amount for swap in swaps))


def order_choices(orders: list[Order]) -> list[Choice]:
    def details(order: Order) -> dict[str, object]:
        items = {item.id: [item.name, item.options, str(item.price.amount)] for item in order.items}
        return {"status": order.status, "to": order.address, "items": items}

    return [Choice(order.id, str(order), details(order)) for order in orders]


def swaps_for(items: list[Item], stock: list[list[Item]]) -> dict[str, Swap]:
    """What may take each item's place. One of several may also stay, if nothing on offer is better."""
    pairs = [(old, new) for old, those in zip(items, stock, strict=True) for new in those]
    pairs = [(old, new) for old, new in pairs if new.options != old.options]
    pairs += [(old, old) for old in items if pairs and len(items) > 1]
    return {f"{old.id}>{new.id}": Swap(old=old, new=new) for old, new in pairs}


def one_each(swaps: list[Swap], offered: dict[str, Swap]) -> bool:
    return sorted(swap.old.id for swap in swaps) == sorted({swap.old.id for swap in offered.values()})


def swap_choices(swaps: dict[str, Swap], items: list[Item]) -> list[Choice]:
    def label(swap: Swap) -> Phrase:
        if swap.new == swap.old:
            return Phrase("keep", item=swap.old.in_full)
        if sum(item.name == swap.old.name for item in items) > 1:
            return Phrase("in_place_of", new=swap.new.in_full, old=swap.old.in_full)
        return swap.new.in_full

    return [Choice(key, label(swap), {"id": swap.new.id}) for key, swap in swaps.items()]


def by_choice(order: Order, methods: list[Method]) -> dict[str, Method]:
    """By their ids, except that the one that paid for the order is "original", as customers call it."""
    return {"original" if method.id == order.paid_with else method.id: method for method in methods}


def method_choices(methods: dict[str, Method], is_charge: bool) -> list[Choice]:
    """A refund goes back the way it came, unless the customer says otherwise. For a charge, they choose."""
    default = next(iter(methods)) if len(methods) == 1 else None if is_charge else "original"
    return [
        Choice(key, one, "original" if key == "original" else None, default=key == default)
        for key, one in methods.items()
    ]


def balances(methods: list[Method]) -> list[Money]:
    return [method.balance for method in methods if method.balance is not None]
