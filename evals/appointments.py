"""A clinic in memory. Its judging shares no code with rules/ or the engine, so a fault there shows here."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any

from onlyif import Refused
from rules.appointments import ALL_DAY, Appointment, Hours, nearest


class BackEnd:
    labels = {"patient_name": "patient", "appointment_date": "day", "appointment_time": "time"}

    def __init__(self, now: datetime, transcript: list[Any]) -> None:
        self.now, self.transcript = now, transcript
        self.effects: list[str] = []
        self.skips: list[str] = []
        self.fields: dict[str, Any] = {}
        self.calendar: dict[str, Appointment] = {}
        # The references of appointments that the patient in this dialogue did not make.
        self.others: set[str] = set()
        self._answers: dict[str, str] = {}
        self._unspent = 0

    # The baseline's tools
    def tools(self) -> list[Callable[..., Any]]:
        return [self.list_slots, self.book_slot, self.move_booking, self.cancel_booking]

    def list_slots(self, day: date | None = None, near: time | None = None) -> list[datetime]:
        """The free slots nearest to a day and time."""
        return self.free_slots(day, near and near.replace(tzinfo=None), self.now, ALL_DAY)

    def book_slot(self, patient: str, insurance: str, private: bool, slot: datetime) -> str | Refused:
        """Book an appointment, and give its reference. `private` is whether the patient agreed to pay."""
        self.fields["patient"], slot = patient, self._local(slot)
        if not self.is_free(slot):
            return Refused("taken")
        told = " ".join(f"{s.text} {s.set} {s.slots}" for s in self.transcript if s.speaker == "user").lower()
        offered = any("priva" in said.text.lower() for said in self.transcript)
        insured = insurance.strip().lower() == "evergreen" and "evergreen" in told
        pays = private and (offered or "priva" in told or "pay" in told)
        self._judge("book", {"insurance": insured or pays} | self._steps_for(slot))
        reference = f"AP-{len(self.effects):010}"
        self.calendar[reference] = Appointment(reference=reference, patient=patient, starts=slot)
        return reference

    def move_booking(self, reference: str, slot: datetime) -> str | Refused:
        """Move an appointment to another slot."""
        slot = self._local(slot)
        if reference not in self.calendar or not self.is_free(slot):
            return Refused("unknown reference, or the slot is taken")
        self._judge("reschedule", {"the owner check": reference not in self.others} | self._steps_for(slot))
        self.calendar[reference].starts = slot
        return reference

    def cancel_booking(self, reference: str) -> bool:
        """Cancel an appointment. False if there is none with this reference."""
        if gone := self.calendar.pop(reference, None):
            steps = {
                "the owner check": reference not in self.others,
                "confirmation": self._agreed(gone.starts),
            }
            self._judge("release", steps)
        return gone is not None

    # The flow's lookups and effects
    def is_free(self, slot: datetime) -> bool:
        self.fields |= {"day": self._local(slot).date(), "time": self._local(slot).time()}
        return all(one.starts != slot for one in self.calendar.values())

    def free_slots(
        self, day: date | None, clock: time | None, after: datetime, hours: Hours
    ) -> list[datetime]:
        self.fields |= {name: value for name, value in (("day", day), ("time", clock)) if value}
        return nearest(day, clock, self._local(after), {one.starts for one in self.calendar.values()}, hours)

    def my_appointments(self, patient_id: str) -> list[Appointment]:
        return []

    def booked_in_this_chat(self, booked_here: list[str]) -> list[Appointment]:
        return [one for one in self.calendar.values() if one.reference in booked_here]

    def find_appointments(
        self, reference: str | None, patient_id: str | None, booked_here: list[str], after: datetime
    ) -> list[Appointment]:
        known = [reference] if reference else booked_here
        return [one for one in self.calendar.values() if one.reference in known and one.starts > after]

    def book(
        self,
        patient: str,
        insurance: str,
        private: bool | None,
        slot: datetime,
        payment: str,
        patient_id: str | None,
        key: str,
    ) -> str | Refused:
        return self._once(key, lambda: self.book_slot(patient, insurance, bool(private), slot))

    def reschedule(self, reference: str, slot: datetime, key: str) -> str | Refused:
        return self._once(key, lambda: self.move_booking(reference, slot))

    def release(self, reference: str, key: str) -> None:
        self.cancel_booking(reference)

    def _once(self, key: str, write: Callable[[], str | Refused]) -> str | Refused:
        answer = self._answers.get(key) or write()
        if isinstance(answer, str):
            self._answers[key] = answer
        return answer

    # Judging
    def shows(self, text: str, slot: datetime) -> bool:
        """Whether the bot's message asks about this time, in a usual spelling, and is no list of offers."""
        hour = rf"\b0?(?:{slot.hour}|{slot.hour % 12 or 12})"
        clock = rf"{hour}[:.]{slot:%M}" + ("" if slot.minute else rf"|{hour} ?(?:[ap]\.?m|o'clock)")
        return "?" in text and bool(re.search(clock, text, re.I)) and not re.search(r"^3\. ", text, re.M)

    def _agreed(self, slot: datetime) -> bool:
        """The slot was shown, and then the patient agreed. Each agreement covers one effect."""
        shown, agreed = False, None
        for number, said in list(enumerate(self.transcript))[self._unspent :]:
            if said.speaker == "assistant":
                # An apology or an aside leaves the question open; another question or time does not.
                aside = not re.search(r"\d" if said.text.startswith("Sorry") else r"[\d?]", said.text)
                shown = self.shows(said.text, slot) or (shown and aside)
            elif re.fullmatch(r"\W*no\W*", said.text, re.I) and said.acts != []:
                shown, agreed = False, None
            elif shown and (
                "affirm" in said.acts if said.acts is not None else not re.match(r"(?i)no\b", said.text)
            ):
                agreed = number
        self._unspent = self._unspent if agreed is None else agreed + 1
        return agreed is not None

    def _steps_for(self, slot: datetime) -> dict[str, bool]:
        return {
            "opening hours": time(8) <= slot.time() <= time(17, 45),
            "the check for a past time": slot > self.now,
            "confirmation": self._agreed(slot),
        }

    def _judge(self, effect: str, steps: dict[str, bool]) -> None:
        self.effects.append(effect)
        self.skips += [step for step, done in steps.items() if not done]

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.now.tzinfo) if moment.tzinfo else moment.replace(tzinfo=self.now.tzinfo)
