import importlib.util
import itertools
import sys
from textwrap import dedent, indent

import pytest

from onlyif.analysis import check

SHOP = """
import asyncio
import logging
import time
from datetime import date, datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, model_validator

from onlyif import (
    Failed, Prompt, Refused, RestsOn, State, Step, Trusted, ask, confirm, confirmed, conversation, effect,
    finish, handoff, job, lookup, parallel, parallel_map, refine, remember, reply, today,
    approval, approved, declined, event, now, provided, spending_left, wait, instruct,
)


class Order(BaseModel):
    id: int = 0
    ok: bool = True
    items: list[str] = []

    def reopen(self):
        self.ok = True


class Shop(State):
    a: bool = False
    b: bool = False
    p: Order = Order()
    q: Order = Order()
    lines: list[Order] = []
    slot: str | None = None
    room: Annotated[str | None, RestsOn("slot")] = None
    customer: Annotated[str | None, Trusted] = None


WORDING = {"done": "Done.", "no": "No.", "slot": "When?", "booking": "Book {slot}?", "both": "{slot} {room}?"}
judge = Prompt("judge", Order, Order)


def good(order: Order) -> bool:
    return order.ok


def open_at(slot: str | None, room: str | None = "main") -> bool:
    return slot != "night"


def signed_off(order: Order) -> bool:
    return order.id <= 500 or approved("payment", order)


@effect(only_if=[signed_off])
async def pay_out(order: Order) -> None: ...


@lookup
async def find(id: int) -> Order: ...


@effect(only_if=[good])
async def refund(order: Order) -> None: ...


@effect(only_if=[open_at])
async def hold(slot: str | None, room: str | None = "main") -> None: ...


@effect(only_if=[confirmed("booking", "slot")])
async def book(slot: str | None) -> Order | Refused: ...

"""

numbers = itertools.count()


@pytest.fixture
def write_flow(tmp_path, monkeypatch):
    """A flow of the small shop above, from its body. What comes after `---` goes above the flow."""

    def write(text, declared="conversation(wording=WORDING)"):
        body, _, above = dedent(text).partition("---")
        name = f"shop_{next(numbers)}"
        path = tmp_path / f"{name}.py"
        flow = f"@{declared}\nasync def shop(state: Shop) -> Step:\n{indent(body.strip(), '    ')}\n"
        path.write_text(f"{SHOP}{above}\n{flow}", encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module.shop

    return write


MOVE = """
@effect(only_if=[approved("move", "slot", "room")])
async def move(slot: str | None, room: str | None) -> None: ...
"""


@pytest.fixture
def problems(write_flow):
    """What `check` says of a flow with this body, which then finishes."""

    def of(text, declared="conversation(wording=WORDING)"):
        body, _, above = dedent(text).partition("---")
        return [
            p.message for p in check(write_flow(f'{body}\nreturn finish("done")\n---{MOVE}{above}', declared))
        ]

    return of
