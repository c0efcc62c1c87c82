"""The sample clinic: one calendar, and an outbox for the messages that the bot starts."""

import secrets
from collections.abc import Callable
from datetime import date, datetime, time

from sqlalchemy import JSON, Column, ColumnElement, Connection, DateTime, MetaData, String, Table, select

from activities.database import Database
from onlyif import IdempotencyKey, Refused, confirmed, delivery, effect, lookup, provided
from rules.appointments import ZONE, Appointment, Hours, covered, in_opening_hours, nearest, upcoming

tables = MetaData()
calendar = Table(
    "appointments",
    tables,
    Column("reference", String, primary_key=True),
    # On the clinic's own clock, which never changes during opening hours.
    Column("starts", DateTime, nullable=False, unique=True),
    Column("patient", String, nullable=False),
    Column("patient_id", String, index=True),
    Column("payment", String, nullable=False),
)
# What each write answered, so that a retry gets the same answer and changes nothing.
writes = Table("clinic_writes", tables, Column("key", String, primary_key=True), Column("answer", JSON))
outbox = Table("clinic_outbox", tables, Column("conversation", String), Column("text", String))


def open_clinic() -> Database:
    return Database("clinic", tables)


def _local(moment: datetime) -> datetime:
    return moment.astimezone(ZONE).replace(tzinfo=None)


def _holder(db: Connection, slot: datetime) -> str | None:
    return db.scalars(select(calendar.c.reference).where(calendar.c.starts == _local(slot))).first()


async def _once(clinic: Database, key: str, work: Callable[[Connection], str | Refused]) -> str | Refused:
    def write(db: Connection) -> str | Refused:
        answer: str | Refused | None = db.scalar(select(writes.c.answer).where(writes.c.key == key))
        if answer is None:
            answer = work(db)
            if not isinstance(answer, Refused):
                db.execute(writes.insert().values(key=key, answer=answer))
        return answer

    return await clinic.write(write)


def _theirs(patient_id: str | None, booked_here: list[str]) -> ColumnElement[bool]:
    here = calendar.c.reference.in_(booked_here)
    return here | (calendar.c.patient_id == patient_id) if patient_id else here


async def _appointments(clinic: Database, whose: ColumnElement[bool]) -> list[Appointment]:
    query = select(calendar).where(whose).order_by(calendar.c.starts)
    return [
        Appointment(reference=row.reference, patient=row.patient, starts=row.starts.replace(tzinfo=ZONE))
        for row in await clinic.read(lambda db: db.execute(query).all())
    ]


@lookup
async def is_free(slot: datetime, clinic: Database = provided(open_clinic)) -> bool:
    return await clinic.read(lambda db: _holder(db, slot) is None)


@lookup
async def free_slots(
    day: date | None,
    clock: time | None,
    after: datetime,
    hours: Hours,
    clinic: Database = provided(open_clinic),
) -> list[datetime]:
    query = select(calendar.c.starts).where(calendar.c.starts > _local(after))
    taken = await clinic.read(lambda db: {starts.replace(tzinfo=ZONE) for starts in db.scalars(query)})
    return nearest(day, clock, after.astimezone(ZONE), taken, hours)


@lookup
async def find_appointments(
    reference: str | None,
    patient_id: str | None,
    booked_here: list[str],
    after: datetime,
    clinic: Database = provided(open_clinic),
) -> list[Appointment]:
    """The one with this reference, or else those of the signed-in patient and of this conversation."""
    whose = calendar.c.reference == reference if reference else _theirs(patient_id, booked_here)
    return await _appointments(clinic, whose & (calendar.c.starts > _local(after)))


@lookup
async def my_appointments(patient_id: str, clinic: Database = provided(open_clinic)) -> list[Appointment]:
    """The signed-in patient's own appointments, past and coming."""
    return await _appointments(clinic, _theirs(patient_id, []))


@lookup
async def booked_in_this_chat(
    booked_here: list[str], clinic: Database = provided(open_clinic)
) -> list[Appointment]:
    """The appointments that were booked in this conversation, past and coming."""
    return await _appointments(clinic, _theirs(None, booked_here))


@effect(only_if=[covered, in_opening_hours, upcoming, confirmed("booking", "patient", "slot", "payment")])
async def book(
    patient: str,
    insurance: str,
    private: bool | None,
    slot: datetime,
    payment: str,
    patient_id: str | None,
    key: IdempotencyKey,
    clinic: Database = provided(open_clinic),
) -> str | Refused:
    """Gives the booking reference."""

    def insert(db: Connection) -> str | Refused:
        if _holder(db, slot):
            return Refused("taken")
        reference = f"AP-{secrets.token_hex(5).upper()}"
        db.execute(calendar.insert().values((reference, _local(slot), patient, patient_id, payment)))
        return reference

    return await _once(clinic, key, insert)


@effect(only_if=[in_opening_hours, upcoming, confirmed("moving", "reference", "slot")])
async def reschedule(
    reference: str, slot: datetime, key: IdempotencyKey, clinic: Database = provided(open_clinic)
) -> str | Refused:
    def update(db: Connection) -> str | Refused:
        if _holder(db, slot) not in (None, reference):
            return Refused("taken")
        change = calendar.update().where(calendar.c.reference == reference).values(starts=_local(slot))
        return reference if db.execute(change).rowcount else Refused("gone")

    return await _once(clinic, key, update)


@effect(only_if=[confirmed("cancelling", "reference")])
async def release(reference: str, key: IdempotencyKey, clinic: Database = provided(open_clinic)) -> None:
    """A reference is never used again, so deleting it twice is harmless."""
    await clinic.write(lambda db: db.execute(calendar.delete().where(calendar.c.reference == reference)))


@delivery
async def notify(id: str, text: str, key: IdempotencyKey, clinic: Database = provided(open_clinic)) -> None:
    """A real clinic would send a text message here."""

    def send(db: Connection) -> str:
        db.execute(outbox.insert().values(conversation=id, text=text))
        return id

    await _once(clinic, key, send)
