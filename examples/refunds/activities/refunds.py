from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection, connect

from onlyif import IdempotencyKey, Money, Settings, confirmed, delivery, effect, lookup, provided
from rules.refunds import Order, Scan, allowed, in_time


def open_database() -> Iterator[Connection]:
    (home := Settings.load().home).mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(connect(home / "refunds.db", isolation_level=None)) as db:
        db.executescript(Path(__file__).with_suffix(".sql").read_text())
        yield db


DB = provided(open_database)
AGREED = confirmed("refund", "order_id", "amount")


@lookup
async def own_order(id: str, customer: str | None, db: Connection = DB) -> Order | None:
    query = "SELECT dollars, id IN (SELECT order_id FROM payments) FROM orders WHERE id = ? AND customer = ?"
    row = db.execute(query, (id, customer)).fetchone()
    return Order(id=id, total=Money(amount=row[0], currency="USD"), refunded=row[1]) if row else None


@effect()
async def cancel_pickup(result: str, key: IdempotencyKey, db: Connection = DB) -> None:
    db.execute("UPDATE pickups SET cancelled = 1 WHERE key = ?", (result,))


@effect(only_if=[AGREED, allowed], undo=cancel_pickup)
async def book_pickup(order_id: str, amount: Money, key: IdempotencyKey, db: Connection = DB) -> str:
    db.execute("INSERT OR IGNORE INTO pickups (key, order_id) VALUES (?, ?)", (key, order_id))
    return key


@effect(only_if=[AGREED, allowed, in_time], once_per="order_id")
async def pay(
    order_id: str, amount: Money, scan: Scan, deadline: datetime, key: IdempotencyKey, db: Connection = DB
) -> None:
    db.execute("INSERT OR IGNORE INTO payments VALUES (?, ?, ?)", (key, order_id, str(amount.amount)))


@effect(stands=True)
async def send_update(order_id: str, key: IdempotencyKey, db: Connection = DB) -> None:
    db.execute("INSERT OR IGNORE INTO updates VALUES (?, ?)", (key, order_id))


@delivery
async def write_to_customer(id: str, text: str, key: IdempotencyKey, db: Connection = DB) -> None:
    db.execute("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", (key, id, text))
