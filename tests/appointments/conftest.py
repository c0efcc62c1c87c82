from datetime import datetime

import pytest
from sqlalchemy import select

from activities import clinic
from onlyif import simulate
from workflows.appointments import appointments

ACTIONS = [
    "is_free",
    "free_slots",
    "find_appointments",
    "book",
    "reschedule",
    "release",
    "notify",
    "my_appointments",
    "booked_in_this_chat",
]


@pytest.fixture
def call(onlyif_home):
    """Starts a conversation on the clinic's real calendar, on Tuesday 9 March 2027 at 18:30."""

    def start(id="ana", at="2027-03-09T18:30-08:00", **fakes):
        real = {name: getattr(clinic, name).fn for name in ACTIONS}
        return simulate(appointments, real | fakes, at=datetime.fromisoformat(at), id=id)

    return start


@pytest.fixture
def calendar(onlyif_home):
    async def rows():
        query = select(clinic.calendar).order_by(clinic.calendar.c.starts)
        with clinic.open_clinic() as database:
            found = await database.read(lambda db: db.execute(query).all())
        return [f"{row.starts:%d %H:%M} {row.patient}, {row.payment}" for row in found]

    return rows
