"""A flow that answers questions from the customer's records."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel

from onlyif import (
    Kept,
    Money,
    State,
    Step,
    Trusted,
    ask,
    conversation,
    finish,
    lookup,
    remember,
    simulate,
)
from onlyif.testing import extracted


class Item(BaseModel):
    name: str
    price: Money
    sent: date | None


class Visit(State):
    customer: Annotated[str | None, Trusted, Kept] = None
    email: str | None = None


@lookup
def items_of(customer: str, year: int = 2027) -> list[Item]: ...


@lookup(public=True)
def shops() -> list[str]: ...


@lookup
def audit(customer: str) -> str: ...


WORDING = {"email": "Your e-mail?", "welcome": "Welcome. You have 3 points.", "refused": "No refund for you."}


@conversation(wording=WORDING, may_read=[items_of, shops])
async def desk(state: Visit) -> Step:
    if state.customer is None:
        if state.email is None:
            return ask("email")
        await remember(customer=await audit("c1"))
    return finish("welcome")


ITEMS = [
    Item(name="lamp W12", price=Money(amount="19.99", currency="USD"), sent=date(2027, 3, 1)),
    Item(name="rug {r1.0.name}", price=Money(amount="100.10", currency="USD"), sent=None),
]
ASKS = extracted(
    "question", reads={"items_of": {"customer": "c2", "year": 2026}, "audit": {"customer": "c2"}}
)


def visit(*answers, signed_in=True, extract=ASKS):
    texts = iter(answers)
    fakes = {"extract": extract, "items_of": ITEMS, "shops": ["York"], "audit": "c1"}
    fakes["answer"] = lambda _: (
        text if isinstance(text := next(texts), dict) else {"known": True, "text": text}
    )
    return simulate(desk, fakes, state={"customer": "c1"} if signed_in else {})
