import datetime as dt
from typing import Annotated

from pydantic import Field

from activities.clinic import (
    book,
    booked_in_this_chat,
    find_appointments,
    free_slots,
    is_free,
    my_appointments,
    notify,
    release,
    reschedule,
)
from onlyif import (
    Chosen,
    Kept,
    Refused,
    RestsOn,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    conversation,
    finish,
    handoff,
    now,
    remember,
)
from rules.appointments import (
    ACCEPTED,
    DAYS_AHEAD,
    ZONE,
    Appointment,
    EarlierThan,
    LaterThan,
    Mentioned,
    Name,
    Other,
    PartOfDay,
    Pays,
    Plan,
    Reference,
    covered,
    first_name,
    hours_for,
    in_opening_hours,
    meant,
    payment_for,
    the_one,
    upcoming,
    wished,
)

WORDING = {
    "patient": "I'd be glad to book an appointment. What is the patient's name?",
    "insurance": "Thank you, {name}. Which insurance plan do you have, if any?",
    "private": "I'm sorry, {name}, we only accept {plans} insurance. Would you like to pay privately?",
    "not_covered": "I understand, {name}. I haven't booked anything.",
    "slot": "Which of these suits {patient}? You can also name another day and time.",
    "closed": "Appointments start on the quarter hour, from 8:00 AM to 5:45 PM. "
    "These are the nearest for {patient}:",
    "out_of_range": "I can only book from now to {days} days ahead. These are the nearest for {patient}:",
    "taken": "I'm sorry, that time is taken. These are the nearest for {patient}:",
    "same_time": "That is when the appointment is now. These are the nearest other times for {patient}:",
    "full": "I'm sorry, I have no free time then. A colleague will reply here.",
    "booking": "Shall I book {patient} for {slot}? Payment: {payment}.",
    "booked": "That's booked for {patient}: {slot}. Keep the reference {reference} to move or cancel it.",
    "reference": "What is the booking reference (AP-...)? If you don't have it, ask for a person.",
    "unknown_reference": "I can't find an upcoming appointment with that reference. Could you check it?",
    "appointment": "Which appointment do you mean?",
    "moving": "Shall I move appointment {reference} from {old} to {slot}?",
    "moved": "Done, {name}. Your appointment is now on {slot}.",
    "cancelling": "Shall I cancel appointment {reference}, on {slot}?",
    "released": "Done, {name}. Your appointment on {slot} is cancelled.",
    "already_done": "That has already gone through. You can ask me to move or cancel the appointment.",
    "can_do": "I can book, move or cancel an appointment. You can also ask for a person.",
    "what_to_change": "All right. Tell me what to change, or say 'never mind' to leave things as they are.",
}


class Caller(State):
    """What shows that an appointment is theirs. A name does not."""

    patient_id: Annotated[str | None, Trusted, Kept] = None
    booked_here: Annotated[list[str], Trusted, Kept] = []


class Wish(State):
    day: dt.date | None = Field(None, description="The day on which the patient wants to come")
    time: dt.time | None = Field(
        None, description="The exact time of day wanted. Null once they give a range"
    )
    part_of_day: PartOfDay | None = None
    later_than: LaterThan | None = Field(None, description="They want to come after this time of day")
    earlier_than: EarlierThan | None = Field(None, description="They want to come before this time of day")
    slot: Annotated[
        dt.datetime | None, RestsOn("day", "time", "part_of_day", "later_than", "earlier_than")
    ] = Field(None, description="One of the listed choices. Any other wish goes in the other fields")


class Booking(Wish, Caller):
    patient: Annotated[Name | None, Kept] = Field(None, description="The patient's name")
    insurance: Annotated[Plan | None, Kept] = Field(None, description="Their insurance plan, or 'none'")
    private: Annotated[Pays | None, RestsOn("insurance")] = Field(
        None, description="Whether they agree to pay for the visit themselves"
    )


class Existing(Caller):
    other: Other = Field(False, description="Whether they mean another appointment than the one just booked")
    reference: Reference | None = Field(None, description="The booking reference, if they typed one")
    appointment: Annotated[Mentioned | None, Chosen, RestsOn("reference")] = Field(
        None, description="Which of their existing appointments they mean"
    )


class Move(Wish, Existing):
    pass


async def offer_slots(wish: Wish, day: dt.date | None, patient: str, because: str | None = None) -> Step:
    slots = await free_slots(
        day, wish.time, now(), hours_for(wish.part_of_day, wish.later_than, wish.earlier_than)
    )
    if not slots:
        return handoff("full")
    return ask("slot", because=because, choices=slots, days=DAYS_AHEAD, patient=patient)


async def keep_the_day(wish: Wish) -> None:
    """So that "make it 3pm" stays on the day of the slot that was picked."""
    if wish.slot is not None:
        await remember(day=wish.slot.date(), slot=wish.slot)


async def ask_which(state: Existing, theirs: list[Appointment]) -> Step:
    if theirs:
        return ask("appointment", choices={one.reference: one.starts for one in theirs})
    if state.reference:
        return ask("reference", because="unknown_reference")
    return ask("reference")


@conversation(
    wording=WORDING,
    timezone=ZONE.key,
    anonymous=True,
    trigger=r"\breschedul|\b(?:move|postpone)\b|\bchange (?:my|an) (?:\w+ )?(?:appointment|booking)",
)
async def move(state: Move) -> Step:
    """Move an appointment that is already booked to another time."""
    theirs = await find_appointments(state.reference, state.patient_id, state.booked_here, now())
    theirs = meant(theirs, state.other and not state.reference, state.booked_here)
    current = the_one(theirs, state.appointment)
    if current is None:
        return await ask_which(state, theirs)
    await keep_the_day(state)
    day = state.day or current.starts.date()
    slot = state.slot or wished(day, state.time, now())
    if slot is None:
        return await offer_slots(state, day, current.patient)
    if not upcoming(slot):
        return await offer_slots(state, day, current.patient, "out_of_range")
    if not in_opening_hours(slot):
        return await offer_slots(state, day, current.patient, "closed")
    if slot == current.starts:
        return await offer_slots(state, day, current.patient, "same_time")
    if not await is_free(slot):
        return await offer_slots(state, day, current.patient, "taken")
    await confirm("moving", reference=current.reference, old=current.starts, slot=slot)
    moved = await reschedule(current.reference, slot)
    if isinstance(moved, Refused):
        return await offer_slots(state, day, current.patient, "taken")
    return finish("moved", name=first_name(current.patient), slot=slot)


@conversation(wording=WORDING, timezone=ZONE.key, anonymous=True, trigger=r"\bcancel\b|\bcall off\b")
async def cancel(state: Existing) -> Step:
    """Cancel an appointment that is already booked."""
    theirs = await find_appointments(state.reference, state.patient_id, state.booked_here, now())
    theirs = meant(theirs, state.other and not state.reference, state.booked_here)
    current = the_one(theirs, state.appointment)
    if current is None:
        return await ask_which(state, theirs)
    await confirm("cancelling", reference=current.reference, slot=current.starts)
    await release(current.reference)
    return finish("released", name=first_name(current.patient), slot=current.starts)


@conversation(
    wording=WORDING,
    timezone=ZONE.key,
    anonymous=True,
    tone="Warm and brief, like a good receptionist.",
    knowledge="knowledge/appointments.md",
    offers=[move, cancel],
    trigger=r"\b(?:re)?book\b|\bschedule\b(?! it\b)|\b(?:make|need|want|like) (?:an|another) appointment",
    remind_after=[dt.timedelta(hours=4), dt.timedelta(days=1)],
    deliver=notify,
    may_read=[my_appointments, booked_in_this_chat],
)
async def appointments(state: Booking) -> Step:
    """Book a new appointment at the clinic."""
    patient = await ask("patient")
    name = first_name(patient)
    insurance = await ask("insurance", name=name)
    if not covered(insurance, state.private):
        await ask("private", name=name, plans=ACCEPTED)
        return finish("not_covered", name=name)
    await keep_the_day(state)
    slot = state.slot or wished(state.day, state.time, now())
    if slot is None:
        return await offer_slots(state, state.day, patient)
    if not upcoming(slot):
        return await offer_slots(state, state.day, patient, "out_of_range")
    if not in_opening_hours(slot):
        return await offer_slots(state, state.day, patient, "closed")
    payment = payment_for(insurance)
    if not await is_free(slot):
        return await offer_slots(state, state.day, patient, "taken")
    await confirm("booking", patient=patient, slot=slot, payment=payment)
    reference = await book(patient, insurance, state.private, slot, payment, state.patient_id)
    if isinstance(reference, Refused):
        return await offer_slots(state, state.day, patient, "taken")
    await remember(booked_here=[*state.booked_here[-19:], reference])
    return finish("booked", slot=slot, reference=reference)
