"""The back ends' rows, held against the callers' records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Executable, select

from activities.clinic import calendar, open_clinic
from activities.itinerary.publishing import jobs, open_library, routes
from activities.shop import labels, open_shop
from benchmarks.soak.caller import LOST, REPEATED, UNGUARDED, Records, Subject
from benchmarks.soak.refunds import query

Rows = dict[Subject, list[str]]
# Each table: whom a row is for, and what its caller is told.
TABLES = [
    (open_shop, labels.c.order_id, labels.c.code),
    (open_clinic, calendar.c.patient, calendar.c.reference),
    (open_library, jobs.c.caller, jobs.c.caller),
    (open_library, routes.c.title, routes.c.key),
]


def _all(statement: Executable, db: Connection) -> Sequence[Any]:
    return db.execute(statement).all()


async def written() -> Rows:
    rows: Rows = defaultdict(list)
    for opener, whom, what in TABLES:
        with opener() as database:
            found = await database.read(partial(_all, select(whom, what)))
        for subject, code in found:
            rows[whom.table.name, subject].append(code)
    for order, dollars in await query("SELECT order_id, dollars FROM payments"):
        rows["payments", order].append(dollars)
    return rows


def audit(records: Records, rows: Rows) -> Iterator[tuple[str, str]]:
    """Each violation's kind and story."""
    for subject in sorted({*rows, *records.told}):
        held, told = rows.get(subject, []), records.told.get(subject, set())
        story = f"{subject[0]} holds {held} for {subject[1]}, whose callers were told {sorted(told)}"
        if held and subject not in records.entitled:
            yield UNGUARDED, story
        sure = subject not in records.unsure
        if sure and told - set(held):
            yield LOST, story
        if len(held) > 1 or (sure and set(held) - told):
            yield REPEATED, story


def audit_tickets(records: Records, tickets: dict[str, list[int]]) -> Iterator[tuple[str, str]]:
    """Each hand-over must have opened one ticket, however often `on_handoff` was tried."""
    for id in sorted({*tickets, *records.hand_overs}):
        held, due = tickets.get(id, []), set(range(1, records.hand_overs[id] + 1))
        story = f"the help desk has tickets for the hand-overs {sorted(held)} of {id}, which had {len(due)}"
        if due - set(held):
            yield LOST, story
        sure = ("tickets", id) not in records.unsure
        if len(held) > len(set(held)) or (sure and set(held) - due):
            yield REPEATED, story
