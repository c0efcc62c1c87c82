from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from onlyif import Money, approved

MANAGER_ABOVE = 500
SCAN_WITHIN = timedelta(days=14)


class Order(BaseModel):
    id: str
    total: Money
    refunded: bool


class Scan(BaseModel):
    at: AwareDatetime


def allowed(order_id: str, amount: Money) -> bool:
    return amount.amount <= MANAGER_ABOVE or bool(approved("manager", order_id, amount))


def in_time(scan: Scan | None, deadline: datetime) -> bool:
    return scan is not None and scan.at <= deadline
