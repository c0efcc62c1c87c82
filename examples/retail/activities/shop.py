"""The flows' lookups and effects. The model reads the lookups' docstrings."""

import time

from activities.store import Record, Store, open_store, paid_with
from onlyif import IdempotencyKey, Money, Refused, confirmed, effect, lookup, provided
from rules import retail as rules
from rules.retail import Address, Item, Method, Order, Profile, Reason, Swap, dollars

MAX_GUESSES = 5
LOCK_SECONDS = 3600
STORE: Store = provided(open_store)


@lookup
async def find_by_email(email: str, store: Store = STORE) -> str | None:
    users = store.find("users", "lower(json ->> 'email') = ?", email.strip().lower())
    return users[0]["user_id"] if users else None


@lookup
async def find_by_name(name: str, zip: str, store: Store = STORE) -> str | None:
    """Too many wrong zip codes lock a name. Each counts once, so this is safe to repeat, as a lookup must be."""
    name, users = " ".join(name.casefold().split()), store.find("users", "json ->> '$.address.zip' = ?", zip)
    found = next((user["user_id"] for user in users if _name(user).casefold() == name), None)
    with store.db as db:
        db.execute("DELETE FROM guesses WHERE at < ?", [time.time() - LOCK_SECONDS])
        if not found:
            db.execute("INSERT OR IGNORE INTO guesses VALUES (?, ?, ?)", [name, zip, time.time()])
        [wrong] = db.execute("SELECT count(*) FROM guesses WHERE name = ?", [name]).fetchone()
    return found if wrong < MAX_GUESSES else None


@lookup
async def profile_of(customer: str, store: Store = STORE) -> Profile:
    """The customer's e-mail address, default address, and payment methods with gift card balances."""
    user = store.get("users", customer)
    methods = [*map(_method, user["payment_methods"].values())]
    return Profile(name=_name(user), email=user["email"], address=user["address"], methods=methods)


@lookup
async def orders_of(customer: str, store: Store = STORE) -> list[Order]:
    """All the customer's orders, undated: status, address, tracking numbers, payment, items and prices."""
    return [_order(store.get("orders", id)) for id in store.get("users", customer)["orders"]]


@lookup(public=True)
async def in_stock(product: str, store: Store = STORE) -> list[Item]:
    """The variants in stock, cheapest first, by a product's name (singular), its id or an item's id."""
    wanted, products = _letters(product), store.find("products", "1")
    exact = [
        one for one in products if wanted in (_letters(one["name"]), one["product_id"], *one["variants"])
    ]
    found = exact or [
        one for one in products if wanted in _letters(one["name"]) or _letters(one["name"]) in wanted
    ]
    variants = [
        one | variant for one in found for variant in one["variants"].values() if variant["available"]
    ]
    return [*map(_item, sorted(variants, key=lambda variant: variant["price"]))]


@effect(only_if=[rules.may_change, confirmed("cancellation", "order", "reason")])
async def cancel_order(
    customer: str | None, order: Order, reason: Reason, key: IdempotencyKey, store: Store = STORE
) -> Refused | None:
    return store.write("cancel_pending_order", key, order.id, reason=reason)


@effect(only_if=[rules.may_change, confirmed("redirection", "order.id", "address")])
async def redirect_order(
    customer: str | None, order: Order, address: Address, key: IdempotencyKey, store: Store = STORE
) -> Refused | None:
    return store.write("modify_pending_order_address", key, order.id, **address.model_dump())


@effect(only_if=[rules.signed_in, confirmed("move", "address")])
async def set_address(
    customer: str | None, address: Address, key: IdempotencyKey, store: Store = STORE
) -> Refused | None:
    return store.write("modify_user_address", key, user_id=customer or "", **address.model_dump())


@effect(
    only_if=[
        rules.may_change,
        rules.is_another,
        rules.covers,
        confirmed("payment", "order.id", "amount", "method"),
    ]
)
async def set_payment(
    customer: str | None,
    order: Order,
    amount: Money,
    method: Method,
    key: IdempotencyKey,
    store: Store = STORE,
) -> Refused | None:
    return store.write("modify_pending_order_payment", key, order.id, payment_method_id=method.id)


@effect(
    only_if=[
        rules.may_send_back,
        rules.in_order,
        rules.takes_refund,
        confirmed("return", "order.id", "items", "method"),
    ]
)
async def request_return(
    customer: str | None,
    order: Order,
    items: list[Item],
    method: Method,
    key: IdempotencyKey,
    store: Store = STORE,
) -> Refused | None:
    return store.write(
        "return_delivered_order_items", key, order.id, item_ids=_ids(items), payment_method_id=method.id
    )


@effect(
    only_if=[
        rules.may_swap,
        rules.like_for_like,
        rules.covers_swaps,
        confirmed("swap", "order.id", "swaps", "method"),
    ]
)
async def swap_items(
    customer: str | None,
    order: Order,
    swaps: list[Swap],
    method: Method,
    key: IdempotencyKey,
    store: Store = STORE,
) -> Refused | None:
    name = "modify_pending_order_items" if order.status == "pending" else "exchange_delivered_order_items"
    old, new = _ids([swap.old for swap in swaps]), _ids([swap.new for swap in swaps])
    return store.write(name, key, order.id, item_ids=old, new_item_ids=new, payment_method_id=method.id)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _ids(items: list[Item]) -> list[str]:
    return [item.id.partition("/")[0] for item in items]


def _name(user: Record) -> str:
    return "{first_name} {last_name}".format(**user["name"])


def _method(method: Record) -> Method:
    if "balance" in method:
        return Method(id=method["id"], name="gift card", balance=dollars(method["balance"]))
    if "brand" in method:
        return Method(id=method["id"], name=method["brand"].title(), last_four=method["last_four"])
    return Method(id=method["id"], name="PayPal")


def _item(item: Record, copy: int = 1) -> Item:
    id = item["item_id"] + (f"/{copy}" if copy > 1 else "")
    return Item(id=id, name=item["name"], options=item["options"], price=dollars(item["price"]))


def _order(order: Record) -> Order:
    ids = [item["item_id"] for item in order["items"]]
    items = [_item(item, ids[: n + 1].count(ids[n])) for n, item in enumerate(order["items"])]
    return Order(
        id=order["order_id"],
        customer=order["user_id"],
        status=order["status"],
        address=str(Address(**order["address"])),
        tracking=[id for parcel in order["fulfillments"] for id in parcel["tracking_id"]],
        paid_with=paid_with(order),
        total=rules.total(items),
        items=items,
    )
