from datetime import datetime

from onlyif import Money
from onlyif.testing import explore
from rules.refunds import Order
from workflows.refunds import refunds

DOLLARS = {"1001": 80, "1002": 900}


def own_order(id, customer):
    if id not in DOLLARS:
        return None
    return Order(id=id, total=Money(amount=DOLLARS[id], currency="USD"), refunded=False)


def test_no_story_breaks_a_promise():
    counts = explore(
        refunds,
        {"own_order": own_order, "book_pickup": "pickup", "cancel_pickup": None, "pay": None},
        examples={"order_id": list(DOLLARS), "scan": [{"at": "2027-01-05T09:00Z"}]},
        customers=[{"customer": "c1"}, {"customer": "c2"}],
        at=datetime.fromisoformat("2027-01-04T10:00-06:00"),
        stories=15,
    )
    assert counts["with an effect"] > 0
