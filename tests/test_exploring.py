"""The explorer finds no breach in the sample flows."""

from datetime import UTC, date, datetime

from activities import clinic
from onlyif.testing import explore
from rules.returns import Order
from tests.appointments.conftest import ACTIONS
from tests.assistant.fakes import script
from tests.sizes import sizes
from workflows.appointments import appointments
from workflows.assistant import assistant
from workflows.returns import returns

pytestmark = sizes("stories", 4, 10)


def test_returns(stories):
    def find_order(order_id, customer):
        return Order(id=order_id, item="radio", electronics=order_id == "1002", delivered_on=date(2027, 3, 1))

    counts = explore(
        returns,
        {"find_order": find_order, "create_label": {"code": "L-1"}, "orders_of": []},
        examples={"order_id": ["1001", "1002"]},
        customers=[{"customer": "c1"}, {"customer": "c2"}],
        at=datetime(2027, 3, 29, 12, tzinfo=UTC),
        stories=stories,
    )
    assert counts["with an effect"] > 0


def test_appointments(onlyif_home, stories):
    counts = explore(
        appointments,
        {name: getattr(clinic, name).fn for name in ACTIONS},
        examples={"patient": ["Ana Silva"], "insurance": ["Evergreen"], "day": ["2027-03-22", "2027-03-23"]},
        customers=[{"patient_id": "p1"}, {"patient_id": "p2"}],
        at=datetime(2027, 3, 9, 18, tzinfo=UTC),
        stories=stories,
    )
    assert counts["with an effect"] > 0


def test_assistant(stories):
    messages = ["I moved to Braga", "Plan me a weekend"]
    counts = explore(
        assistant,
        script(about_user=True, classify_facts={"new": [], "drop": []}),
        examples={"message": messages},
        customers=[{"user": "u1"}, {"user": "u2"}],
        stories=stories,
    )
    assert counts["stories"] >= stories
