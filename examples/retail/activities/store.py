"""The shop's back end: products, users and orders, as JSON records in SQLite."""

import json
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import Any

from onlyif import Refused, Settings

Record = dict[str, Any]
TABLES = """
CREATE TABLE IF NOT EXISTS records (kind TEXT, id TEXT, json TEXT, PRIMARY KEY (kind, id));
CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS guesses (name TEXT, zip TEXT, at REAL, PRIMARY KEY (name, zip));
"""


class Impossible(Exception):
    """Why the back end cannot make a write."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Impossible(otherwise)


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        """An empty database is filled from the file that RETAIL_DATA names, or else from shop.json."""
        self.db = db
        db.executescript(TABLES)
        if not db.execute("SELECT 1 FROM records").fetchone():
            data = json.loads(
                Path(os.getenv("RETAIL_DATA") or Path(__file__).with_name("shop.json")).read_bytes()
            )
            rows = [(kind, id, json.dumps(one)) for kind in data for id, one in data[kind].items()]
            with db:
                db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)

    def find(self, kind: str, where: str, *values: str) -> list[Record]:
        rows = self.db.execute(f"SELECT json FROM records WHERE kind = ? AND ({where})", [kind, *values])
        return [json.loads(text) for (text,) in rows]

    def get(self, kind: str, id: str) -> Record:
        require(found := self.find(kind, "id = ?", id), f"there is no {id}")
        return found[0]

    def write(
        self, name: str, key: str, order_id: str = "", user_id: str = "", **given: Any
    ) -> Refused | None:
        """One of the methods below: wholly or not at all, and once for a key."""
        try:
            with self.db:
                if self.db.execute("INSERT OR IGNORE INTO done VALUES (?)", [key]).rowcount:
                    order = self.get("orders", order_id) if order_id else {}
                    user = self.get("users", order.get("user_id", user_id))
                    getattr(self, name)(order, user, **given)
                    rows = [
                        (json.dumps(order), "orders", order_id),
                        (json.dumps(user), "users", user["user_id"]),
                    ]
                    self.db.executemany("UPDATE records SET json = ? WHERE kind = ? AND id = ?", rows)
        except Impossible as why:
            return Refused(str(why))
        return None

    def cancel_pending_order(self, order: Record, user: Record, reason: str) -> None:
        require(order["status"] == "pending", "the order is not pending")
        _charge(order, user, paid_with(order), -_total(order["items"]))
        order |= {"status": "cancelled", "cancel_reason": reason}

    def modify_user_address(self, order: Record, user: Record, **address: str) -> None:
        user["address"] = address

    def modify_pending_order_address(self, order: Record, user: Record, **address: str) -> None:
        require(order["status"].startswith("pending"), "the order is not pending")
        order["address"] = address

    def modify_pending_order_payment(self, order: Record, user: Record, payment_method_id: str) -> None:
        old = paid_with(order)
        require(order["status"].startswith("pending") and old != payment_method_id, "it cannot be changed")
        _charge(order, user, payment_method_id, _total(order["items"]))
        _charge(order, user, old, -_total(order["items"]))

    def modify_pending_order_items(
        self, order: Record, user: Record, payment_method_id: str, **ids: list[str]
    ) -> None:
        require(order["status"] == "pending", "the order is not pending")
        old, new = self._swapped(order, **ids)
        _charge(order, user, payment_method_id, _total(new) - _total(old))
        for item, variant in zip(old, new, strict=True):
            require(item["item_id"] != variant["item_id"], "that is the same item")
            item |= {name: variant[name] for name in ("item_id", "price", "options")}
        order["status"] = "pending (items modified)"

    def exchange_delivered_order_items(
        self, order: Record, user: Record, payment_method_id: str, **ids: list[str]
    ) -> None:
        require(order["status"] == "delivered", "the order is not delivered")
        old, new = self._swapped(order, **ids)
        _method(user, payment_method_id, _total(new) - _total(old))
        exchange = {name: sorted(some) for name, some in ids.items()} | {"method": payment_method_id}
        order |= {"status": "exchange requested", "exchange": exchange}

    def return_delivered_order_items(
        self, order: Record, user: Record, item_ids: list[str], payment_method_id: str
    ) -> None:
        require(order["status"] == "delivered" and _lines(order, item_ids), "the order is not delivered")
        is_gift_card = "balance" in _method(user, payment_method_id, 0)
        require(is_gift_card or payment_method_id == paid_with(order), "the refund cannot go there")
        order |= {
            "status": "return requested",
            "return": {"item_ids": sorted(item_ids), "method": payment_method_id},
        }

    def _swapped(
        self, order: Record, item_ids: list[str], new_item_ids: list[str]
    ) -> tuple[list[Record], list[Record]]:
        old = _lines(order, item_ids)
        variants = [self.get("products", item["product_id"])["variants"] for item in old]
        new = [those.get(id, {}) for those, id in zip(variants, new_item_ids, strict=True)]
        require(all(variant.get("available") for variant in new), "an item is not in stock")
        return old, new


def paid_with(order: Record) -> str:
    payments = [one for one in order["payment_history"] if one["transaction_type"] == "payment"]
    return str(payments[-1]["payment_method_id"])


def _total(items: list[Record]) -> float:
    return float(sum(item["price"] for item in items))


def _lines(order: Record, ids: list[str]) -> list[Record]:
    left, places = [item["item_id"] for item in order["items"]], []
    for id in ids:
        require(id in left, f"{id} is not in the order")
        places.append(left.index(id))
        left[places[-1]] = None
    return [order["items"][place] for place in places]


def _method(user: Record, id: str, amount: float) -> Record:
    method: Record = user["payment_methods"].get(id, {})
    require(method and round(method.get("balance", amount) - amount, 2) >= 0, f"{id} cannot pay that")
    return method


def _charge(order: Record, user: Record, id: str, amount: float) -> None:
    """A negative amount is a refund."""
    if "balance" in (method := _method(user, id, amount)):
        method["balance"] = round(method["balance"] - amount, 2)
    kind, amount = "payment" if round(amount, 2) > 0 else "refund", round(abs(amount), 2)
    order["payment_history"].append({"transaction_type": kind, "amount": amount, "payment_method_id": id})


async def open_store() -> AsyncIterator[Store]:
    home = Settings.load().home
    home.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(home / "retail.db")) as db:
        yield Store(db)
