from contextlib import contextmanager
from datetime import datetime

import pytest

from activities import refunds as back_end
from onlyif import simulate
from workflows.refunds import refunds

CALLS = "own_order", "book_pickup", "cancel_pickup", "pay", "write_to_customer"


@pytest.fixture
def db(onlyif_home):
    with contextmanager(back_end.open_database)() as connection:
        yield connection


@pytest.fixture
def chat(db):
    """The real lookups and effects on a fresh database, with no server. It is 10:00 in Chicago."""
    return simulate(
        refunds,
        {name: getattr(back_end, name).fn for name in CALLS},
        provide={back_end.open_database: db},
        state={"customer": "c1"},
        at=datetime.fromisoformat("2027-01-04T10:00-06:00"),
    )
