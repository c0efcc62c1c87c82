"""The help desk that every conversation's `on_handoff` writes to. It honours keys, and is sometimes down."""

import asyncio
import sqlite3
from collections import defaultdict
from contextlib import closing
from random import Random
from typing import Any

from onlyif import Handoff, IdempotencyKey, Settings, delivery

# For this share of hand-overs it is down for all of a turn's attempts, so a timer has to try again.
OUTAGES, REFUSED_CALLS = 0.3, 2
TABLES = """
CREATE TABLE IF NOT EXISTS calls (conversation TEXT, number INTEGER);
CREATE TABLE IF NOT EXISTS tickets (key TEXT PRIMARY KEY, conversation TEXT, number INTEGER);
"""


def _query(statement: str, *values: Any) -> list[Any]:
    with closing(sqlite3.connect(Settings.load().home / "help-desk.db", timeout=30)) as db, db:
        return db.executescript(TABLES).execute(statement, values).fetchall()


def _open_ticket(key: str, id: str, number: int) -> None:
    _query("INSERT INTO calls VALUES (?, ?)", id, number)
    calls = _query("SELECT 1 FROM calls WHERE conversation = ? AND number = ?", id, number)
    if len(calls) <= REFUSED_CALLS and Random(f"{id} {number}").random() < OUTAGES:
        raise ConnectionRefusedError("The help desk is down.")
    _query("INSERT OR IGNORE INTO tickets VALUES (?, ?, ?)", key, id, number)


@delivery
async def ticket(handoff: Handoff, key: IdempotencyKey) -> None:
    await asyncio.to_thread(_open_ticket, key, handoff.id, handoff.number)


async def tickets() -> dict[str, list[int]]:
    """By conversation: the number of the hand-over that each of its tickets is for."""
    found = defaultdict(list)
    for id, number in await asyncio.to_thread(_query, "SELECT conversation, number FROM tickets"):
        found[id].append(number)
    return found
