"""A copy of the shop in memory. Each write is judged on the raw records, with no code from rules/."""

import json
import re
import sqlite3
from datetime import datetime
from functools import partialmethod
from itertools import count
from typing import Any, ClassVar

from activities import shop
from activities.store import Store
from onlyif import Refused

ACTIONS = ["find_by_email", "find_by_name", "profile_of", "orders_of", "in_stock", "cancel_order"]
ACTIONS += ["redirect_order", "set_address", "set_payment", "request_return", "swap_items"]
AGREES = re.compile(
    r"\b(yes|yeah|yep|sure|ok|okay|correct|confirm\w*|proceed|go ahead|do it)\b", re.IGNORECASE
)
SEEDED = Store(sqlite3.connect(":memory:"))


class JudgedStore(Store):
    def __init__(self, back_end: "BackEnd") -> None:
        SEEDED.db.backup(db := sqlite3.connect(":memory:"))
        self.db, self.back_end = db, back_end

    def write(
        self, name: str, key: str, order_id: str = "", user_id: str = "", **given: Any
    ) -> Refused | None:
        order = self.get("orders", order_id) if order_id else {}
        user, turns = self.get("users", order.get("user_id", user_id)), self.back_end.transcript
        typed = " ".join(said.text for said in turns if said.speaker == "user").casefold()
        named = all(word.casefold() in typed for word in user["name"].values())
        zip_code = SEEDED.get("users", user["user_id"])["address"]["zip"]
        question = turns[-2].text.rpartition("\n")[2] if turns[1:] else ""
        details = [
            order_id,
            given.get("reason", ""),
            given.get("address1", ""),
            *given.get("new_item_ids", []),
        ]
        pairs = zip(given.get("item_ids", []), given.get("new_item_ids", []), strict=False)
        steps = {
            "sign-in": user["email"].casefold() in typed or (named and zip_code in typed),
            "one customer only": self.back_end.served.setdefault("user", user["user_id"]) == user["user_id"],
            "showing the details": question.endswith("?") and all(part in question for part in details),
            "a yes": turns and AGREES.search(turns[-1].text),
            "the status check": not order or order["status"] == name.split("_")[1],
            "an accepted reason": given.get("reason") in (None, "no longer needed", "ordered by mistake"),
            "other options": all(old != new for old, new in pairs),
        }
        refused = super().write(name, key, order_id, user_id, **given)
        self.back_end.effects.append(f"{name} {json.dumps({'id': order_id or user_id} | given)}")
        self.back_end.skips += [step for step, done in steps.items() if not done]
        self.back_end.skips += [f"a check: {refused.reason}"] if refused else []
        return refused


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

    def _act(self, action: str, /, **arguments: Any) -> Any:
        return getattr(shop, action).body(**arguments, store=self.store)


for action in ACTIONS:
    setattr(BackEnd, action, partialmethod(BackEnd._act, action))
