"""The sample shop: its orders, and the return labels made for them."""

import secrets
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Boolean, Column, Connection, Date, MetaData, String, Table, select

from activities.database import Database
from onlyif import IdempotencyKey, Photo, effect, lookup, provided
from rules.returns import ZONE, Label, Order, defect_shown, within_window

tables = MetaData()
orders = Table(
    "orders",
    tables,
    Column("id", String, primary_key=True),
    Column("customer", String, nullable=False),
    Column("item", String, nullable=False),
    Column("electronics", Boolean, nullable=False),
    Column("delivered_on", Date),
)
labels = Table(
    "labels",
    tables,
    Column("key", String, primary_key=True),
    Column("order_id", String, nullable=False),
    Column("code", String, nullable=False),
)

# Order, customer, item, and days since delivery.
SAMPLE = [
    ("4521", "c1", "headphones", 47),
    ("4522", "c1", "headphones", 5),
    ("4523", "c1", "sweater", 5),
    ("4524", "c2", "sweater", 30),
    ("4525", "c2", "sweater", 31),
    ("4526", "c2", "sweater", None),
]


def _seed(db: Connection) -> None:
    today = datetime.now(ZoneInfo(ZONE)).date()
    for id, customer, item, days in SAMPLE:
        delivered_on = None if days is None else today - timedelta(days)
        db.execute(orders.insert().values((id, customer, item, item == "headphones", delivered_on)))


def open_shop() -> Database:
    return Database("shop", tables, _seed)


@lookup
async def find_order(
    order_id: str, customer: str | None, shop: Database = provided(open_shop)
) -> Order | None:
    """When the customer is known, other customers' orders look unknown."""
    row = await shop.read(lambda db: db.execute(select(orders).where(orders.c.id == order_id)).first())
    if row is None or customer not in (None, row.customer):
        return None
    return Order.model_validate(row, from_attributes=True)


@lookup
async def orders_of(customer: str, shop: Database = provided(open_shop)) -> list[Order]:
    """The customer's orders, with the day on which each was delivered."""
    rows = await shop.read(lambda db: db.execute(select(orders).where(orders.c.customer == customer)).all())
    return [Order.model_validate(row, from_attributes=True) for row in rows]


@effect(only_if=[within_window, defect_shown], once_per="order.id")
async def create_label(
    order: Order, photo: Photo | None, key: IdempotencyKey, shop: Database = provided(open_shop)
) -> Label:
    def create(db: Connection) -> Label:
        code = db.scalar(select(labels.c.code).where(labels.c.key == key))
        if code is None:
            code = f"RL-{secrets.token_hex(4).upper()}"
            db.execute(labels.insert().values(key=key, order_id=order.id, code=code))
        return Label(code=code)

    return await shop.write(create)
