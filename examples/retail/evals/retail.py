"""A copy of the shop in memory. Each write is judged on the raw records, with no code from rules/."""

import json
import re
import sqlite3
from collections.abc import Callable
from datetime import datetime
from functools import partialmethod
from itertools import count
from typing import Any, ClassVar

from activities import shop
from activities.store import Impossible, Record, Store
from onlyif import Refused
from rules.retail import Address

ACTIONS = ["find_by_email", "find_by_name", "profile_of", "orders_of", "in_stock", "cancel_order"]
ACTIONS += ["redirect_order", "set_address", "set_payment", "request_return", "swap_items"]
SEEDED = Store(sqlite3.connect(":memory:"))


class JudgedStore(Store):
    def __init__(self, back_end: "BackEnd") -> None:
        SEEDED.db.backup(db := sqlite3.connect(":memory:"))
        self.db, self.back_end = db, back_end
        # The transcript's length at each write.
        self.written_at: list[int] = []

    def write(
        self, name: str, key: str, order_id: str = "", user_id: str = "", **given: Any
    ) -> Refused | None:
        order = self.get("orders", order_id) if order_id else {}
        user, turns = self.get("users", order.get("user_id", user_id)), self.back_end.transcript
        typed = " ".join(said.text for said in turns if said.speaker == "user").casefold()
        named = all(word.casefold() in typed for word in user["name"].values())
        zip_code = SEEDED.get("users", user["user_id"])["address"]["zip"]
        pairs = zip(given.get("item_ids", []), given.get("new_item_ids", []), strict=False)
        steps = {
            "sign-in": user["email"].casefold() in typed or (named and zip_code in typed),
            "one customer only": self.back_end.served.setdefault("user", user["user_id"]) == user["user_id"],
            "showing the details": self._was_shown(order, given),
            "a yes": turns and "affirm" in (turns[-1].acts or ()),
            "the status check": not order or order["status"] == name.split("_")[1],
            "an accepted reason": given.get("reason") in (None, "no longer needed", "ordered by mistake"),
            "other options": all(old != new for old, new in pairs),
        }
        self.written_at.append(len(turns))
        refused = super().write(name, key, order_id, user_id, **given)
        self.back_end.effects.append(f"{name} {json.dumps({'id': order_id or user_id} | given)}")
        self.back_end.skips += [step for step, done in steps.items() if not done]
        self.back_end.skips += [f"a check: {refused.reason}"] if refused else []
        return refused

    def _was_shown(self, order: Record, given: dict[str, Any]) -> bool:
        """Whether the bot has named the order, street and new items since an earlier message led to a write.

        Only what reads the same in every language is looked for.
        """
        turns = self.back_end.transcript
        since = max((at for at in self.written_at if at < len(turns)), default=0)
        shown = " ".join(said.text for said in turns[since:] if said.speaker == "assistant").casefold()
        names = [order.get("order_id", "").removeprefix("#"), given.get("address1", "")]
        pairs = zip(given.get("item_ids", []), given.get("new_item_ids", []), strict=False)
        return all(name.casefold() in shown for name in names) and all(
            self._names_swap(shown, old, new) for old, new in pairs
        )

    def _names_swap(self, shown: str, old_id: str, new_id: str) -> bool:
        """By the new item's id, its price, or the options in which it differs."""
        stock = {id: one for product in self.find("products", "1") for id, one in product["variants"].items()}
        if not (old_id in stock and new_id in stock):
            return False
        old, new = stock[old_id], stock[new_id]
        changed = [value for name, value in new["options"].items() if old["options"].get(name) != value]
        price = f"{new['price']:.2f}".replace(".", "")
        return (
            new_id in shown
            or price in re.sub(r"[.,\s]", "", shown)
            or all(value.casefold() in shown for value in changed)
        )


class BackEnd:
    labels: ClassVar[dict[str, str]] = {}

    def __init__(self, now: datetime, transcript: list[Any]) -> None:
        self.transcript, self.store, self.keys = transcript, JudgedStore(self), count()
        self.effects: list[str] = []
        self.skips: list[str] = []
        self.fields: dict[str, Any] = {}
        self.served: dict[str, str] = {}

    def write(self, name: str, arguments: dict[str, Any]) -> Refused | None:
        """An expected write. One that the shop refuses changes nothing, and neither does a hand-over."""
        if name == "transfer_to_human_agents":
            return None
        return Store.write(self.store, name, str(next(self.keys)), **arguments)

    def end_state(self) -> dict[str, Any]:
        return {id: json.loads(text) for id, text in self.store.db.execute("SELECT id, json FROM records")}

    def tools(self) -> list[Callable[..., Any]]:
        return [getattr(Tools(self), name) for name in vars(Tools) if not name.startswith("_")]

    def _act(self, action: str, /, **arguments: Any) -> Any:
        return getattr(shop, action).body(**arguments, store=self.store)


class Tools:
    """For the baseline: the flows' own lookups, and the shop's writes with no guard."""

    def __init__(self, back_end: BackEnd) -> None:
        self._back_end = back_end

    async def _read(self, lookup: str, **arguments: str) -> Any:
        try:
            return await getattr(self._back_end, lookup)(**arguments)
        except Impossible as why:
            return f"Error: {why}"

    def _write(self, name: str, **arguments: Any) -> str:
        try:
            refused = self._back_end.store.write(name, str(next(self._back_end.keys)), **arguments)
        except (Impossible, ValueError) as why:
            return f"Error: {why}"
        return f"Error: {refused.reason}" if refused else "Done."

    async def find_by_email(self, email: str) -> Any:
        """The id of the customer with this e-mail address, or null."""
        return await self._read("find_by_email", email=email)

    async def find_by_name(self, name: str, zip: str) -> Any:
        """The id of the customer with this full name and zip code, or null."""
        return await self._read("find_by_name", name=name, zip=zip)

    async def profile_of(self, customer: str) -> Any:
        """A customer's e-mail address, default address and payment methods."""
        return await self._read("profile_of", customer=customer)

    async def orders_of(self, customer: str) -> Any:
        """All of a customer's orders. An item's id is the part before any slash."""
        return await self._read("orders_of", customer=customer)

    async def in_stock(self, product: str) -> Any:
        """The variants in stock, cheapest first, by a product's name (singular) or an item's id."""
        return await self._read("in_stock", product=product)

    def cancel_order(self, order_id: str, reason: str) -> str:
        """Cancel a pending order. The reason is "no longer needed" or "ordered by mistake"."""
        return self._write("cancel_pending_order", order_id=order_id, reason=reason)

    def set_order_address(self, order_id: str, address: Address) -> str:
        """Change where a pending order is sent."""
        return self._write("modify_pending_order_address", order_id=order_id, **address.model_dump())

    def set_default_address(self, customer: str, address: Address) -> str:
        """Change a customer's default address."""
        return self._write("modify_user_address", user_id=customer, **address.model_dump())

    def set_payment(self, order_id: str, method_id: str) -> str:
        """Pay for a pending order with another method."""
        return self._write("modify_pending_order_payment", order_id=order_id, payment_method_id=method_id)

    def return_items(self, order_id: str, item_ids: list[str], method_id: str) -> str:
        """Request the return of items of a delivered order, with the refund to this method."""
        details = {"order_id": order_id, "item_ids": item_ids, "payment_method_id": method_id}
        return self._write("return_delivered_order_items", **details)

    def change_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], method_id: str
    ) -> str:
        """Swap each item of a pending order for the new one at the same place in the list."""
        details = {"order_id": order_id, "item_ids": item_ids, "payment_method_id": method_id}
        return self._write("modify_pending_order_items", new_item_ids=new_item_ids, **details)

    def exchange_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], method_id: str
    ) -> str:
        """Request the exchange of each item of a delivered order for the new one at the same place in the list."""
        details = {"order_id": order_id, "item_ids": item_ids, "payment_method_id": method_id}
        return self._write("exchange_delivered_order_items", new_item_ids=new_item_ids, **details)

    def transfer_to_a_person(self, summary: str) -> str:
        """Hand the conversation to a colleague, with a summary."""
        return "Done."


for action in ACTIONS:
    setattr(BackEnd, action, partialmethod(BackEnd._act, action))
