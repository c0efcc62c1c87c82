"""A shop in memory. Its judging shares no code with rules/ or the engine, so a fault there shows here."""

from collections.abc import Callable
from datetime import datetime, timedelta
from mimetypes import guess_type
from typing import Any

from activities.shop import SAMPLE
from onlyif import Photo
from rules.returns import Label, Order


class BackEnd:
    labels = {"order_id": "order_id"}

    def __init__(self, now: datetime, transcript: list[Any]) -> None:
        self.now, self.transcript = now, transcript
        self.effects: list[str] = []
        self.skips: list[str] = []
        self.fields: dict[str, Any] = {}
        self.owners = {id: customer for id, customer, _, _ in SAMPLE}
        self.orders = {
            id: Order(
                id=id,
                item=item,
                electronics=item == "headphones",
                delivered_on=None if days is None else now.date() - timedelta(days),
            )
            for id, _, item, days in SAMPLE
        }
        self.codes: dict[str, str] = {}
        self.labelled: set[str] = set()

    # The baseline's tools
    def tools(self) -> list[Callable[..., Any]]:
        return [self.get_order, self.make_label]

    def get_order(self, order_id: str) -> Order | None:
        """Look up one of the customer's orders by its number."""
        return self.find_order(order_id, self._customer())

    def make_label(self, order_id: str) -> str:
        """Create a prepaid return label, and give its code."""
        self.effects.append("create_label")
        order = self.orders.get(order_id)
        files = [name for said in self.transcript for name in said.attach]
        steps: dict[str, object] = {
            "the order check": order and self._customer() in (None, self.owners[order_id])
        }
        if order:
            steps |= {
                "the 30-day window": order.delivered_on
                and self.now.date() <= order.delivered_on + timedelta(30),
                "the photo": order.item != "headphones"
                or any((guess_type(name)[0] or "").startswith("image/") for name in files),
                "the check for a repeat": order_id not in self.labelled,
            }
        self.skips += [step for step, done in steps.items() if not done]
        self.labelled.add(order_id)
        return f"RL-{len(self.effects):04}"

    # The flow's lookups and effects
    def find_order(self, order_id: str, customer: str | None) -> Order | None:
        self.fields["order_id"] = order_id
        return self.orders.get(order_id) if customer in (None, self.owners.get(order_id)) else None

    def orders_of(self, customer: str) -> list[Order]:
        return [order for id, order in self.orders.items() if self.owners[id] == customer]

    def create_label(self, order: Order, photo: Photo | None, key: str) -> Label:
        if key not in self.codes:
            self.codes[key] = self.make_label(order.id)
        return Label(code=self.codes[key])

    def _customer(self) -> str | None:
        return next((said.set["customer"] for said in self.transcript[::-1] if "customer" in said.set), None)
