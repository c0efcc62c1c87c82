"""Who may book, and when."""

import re
import unicodedata
from collections.abc import Container
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, StringConstraints

from onlyif import Reads, now

ZONE = ZoneInfo("America/Los_Angeles")
OPENS, CLOSES, LENGTH = time(8), time(18), timedelta(minutes=15)
DAYS_AHEAD = 90
ACCEPTED = ["Evergreen"]
KNOWN_PLANS = [*ACCEPTED, "Basalt"]
UNINSURED = "none"
OFFERS = 4

_PLANS = "|".join(KNOWN_PLANS)
# Words that show a sentence where a name was expected.
_COMMON = (
    r"(?:i|me|your|it|is|am|are|the|and|but|or|with|for|from|at|not|yes|ok|have|has|need|want|like|would|what"
    r"|why|how|who|that|this|hello|please|thanks|sorry|here|help|pay|sure|know|insurance|insured|appointment"
    rf"|today|tomorrow|next|{_PLANS}|\w+['’](?:s|m|d|t|ll|ve))(?![\w'’-])"
)
_WORD = rf"(?!{_COMMON})[^\W\d_](?:[\w'’-]{{1,40}}|\.)?(?![\w'’])"
_NAME = rf"{_WORD}(?: {_WORD}){{0,5}}"
_CAPITAL = rf"(?=(?-i:[A-ZÀ-Þ][^\sA-Z]))(?!\w+day\b){_WORD}"
# "Nguyen The Anh" holds a common word, but no sentence is written so.
_CAPITALS = r"(?-i:[A-Z][a-z]+(?: [A-Z](?:[a-z]+|\.)){2,4})"
_I_AM = r"(?:i['’]?m|i am|this is|it['’]?s|it is)"
_NOT = r"(?:\b(?:no|not|never|without)|n['’]t|\bdont)\b"


def _tidy(typed: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", typed).split()).strip(".!,")


def _name(typed: str) -> str:
    name = re.sub(rf"^(?:{_I_AM}|(?:my )?name is) ", "", _tidy(typed), flags=re.I)
    if not name[:1].isalpha() or re.search(r"[\d?]", name) or len(name.split()) > 10:
        raise ValueError("it doesn't look like a name")
    return name.title() if name.islower() or name.isupper() else name


def _plan(typed: str) -> str:
    """'EVERGREEN health plan' is 'Evergreen'. 'Evergreen Dental' is another plan."""
    plan = re.sub(rf"^(?:{_I_AM}(?: with| on)?|i have|with) ", "", _tidy(typed), flags=re.I)
    if re.fullmatch(r"(?:no|none|uninsured|private|self.pay|n/a)(?: insurance)?", plan, re.I):
        return UNINSURED
    if not plan or re.search(rf"{_NOT}|\b(?:i|you|it|what)\b", plan, re.I):
        raise ValueError("I need the plan's name, or 'none'")
    bare = re.sub(r"(?: (?:health|insurance|plan))+$", "", plan.casefold())
    return next((known for known in KNOWN_PLANS if known.casefold() == bare), plan)


def _plan_in(text: str, _: datetime) -> str | None:
    denied = rf"(?:{_NOT}|\b(?:left|lost|from|had|was|used to|instead of))(?: \w+){{0,2}}? (?:{_PLANS})\b"
    said = re.sub(rf"{denied}|\bdo you\b[^.?!]*", ".", text, flags=re.I)
    named: list[str] = re.findall(rf"\b(?:{_PLANS})\b(?: dental| vision)?", said, re.I)
    if len(set(map(str.casefold, named))) > 1:
        raise ValueError("I saw more than one plan")
    if named:
        return named[0]
    if re.search(rf"{_NOT}(?: have)?(?: any)? insur|\buninsured|{_NOT} have any\W*$", said, re.I):
        return UNINSURED
    lead = r"\b(?:insur(?:er|ance)(?: plan)? is|insured (?:with|by))(?: now| with)*"
    found = re.search(rf"{lead} ({_NAME})", said, re.I)
    return found[1] if found else None


def _pays(text: str, _: datetime) -> bool | None:
    """Only a plain statement agrees to pay. A question about paying does not."""
    found = re.search(
        r"\bi\b([^.?!]{0,30})\bpay (?:privately|myself|out of pocket)\b(?![^.!]*\?)", text, re.I
    )
    if not found or re.search(r"\b(?:if|whether|might|maybe|unless)\b", text, re.I):
        return None
    return not re.search(rf"{_NOT}|cannot|refuse", found[1], re.I)


def _reference(typed: str) -> str:
    if not (found := re.fullmatch(r"\W*(?:AP\W*)?([0-9A-F]{10})\W*", typed.upper())):
        raise ValueError("a booking reference is AP- and ten letters or digits")
    return f"AP-{found[1]}"


_Short = Annotated[str, StringConstraints(min_length=1, max_length=100)]
Name = Annotated[
    _Short,
    AfterValidator(_name),
    Reads(
        rf"\bname(?: is|['’]s|:) +({_NAME})|\b{_I_AM} +({_CAPITAL}(?: +{_CAPITAL}){{0,5}})",
        asked=rf"^(?:{_I_AM} )?(?!\w+day\b)({_NAME})(?=,| and\b| with\b| here\b|[.!]?$)|^({_CAPITALS})$",
    ),
]
Plan = Annotated[
    _Short,
    AfterValidator(_plan),
    Reads(_plan_in, asked=rf"^(?:i have |{_I_AM} |with )?(?!\w+day\b)({_NAME})[.!]?$"),
]
Pays = Annotated[bool, Reads(_pays)]
# "my Friday appointment" and "the second one" describe a choice.
Mentioned = Annotated[
    str,
    Reads(r"\b(?:my|the) (\w+day|\w+ \d\d?|first|second|last)(?:st|nd|rd|th)? (?:appointment|booking|one)\b"),
]
Other = Annotated[bool, Reads(lambda text, _: bool(re.search(r"\b(?:my|the) other\b", text, re.I)) or None)]
Reference = Annotated[_Short, AfterValidator(_reference), Reads(r"\b(?:AP\W?)([0-9A-F]{10})\b")]


_CLOCK = r"(noon|\d\d?(?::\d\d)?(?: ?[ap]m)?)(?![\w:/]| (?:days|weeks)\b)"
LaterThan = Annotated[time, Reads(rf"(?<!not )(?<!no )\b(?:after|later than) {_CLOCK}")]
EarlierThan = Annotated[time, Reads(rf"(?<!not )(?<!no )\b(?:before|earlier than) {_CLOCK}")]
PartOfDay = Annotated[
    Literal["morning", "afternoon"],
    Reads(r"(?:(?<=day )|(?<=tomorrow )|^)(?:in the )?(morning|afternoon)\b(?!,? (?:at )?\d)"),
]
# The first and last times of day at which an appointment may start.
Hours = tuple[time, time]
ALL_DAY = OPENS, CLOSES


def hours_for(part: str | None, later_than: time | None, earlier_than: time | None) -> Hours:
    """A bound that is named outweighs the part of the day. A wish that nothing fits gets the whole day."""
    starts = [slot.time() for slot in slots_on(date(2000, 1, 1))]
    if later_than or earlier_than:
        fitting = [start for start in starts if (later_than or time.min) < start < (earlier_than or time.max)]
    else:
        fitting = [start for start in starts if part in (None, "morning" if start.hour < 12 else "afternoon")]
    return (fitting[0], fitting[-1]) if fitting else ALL_DAY


class Appointment(BaseModel):
    reference: str
    patient: str
    starts: datetime


def meant(theirs: list[Appointment], other: bool, booked_here: list[str]) -> list[Appointment]:
    """If we know only the appointment that was just booked, "my other one" is one that we do not know."""
    return [] if other and [one.reference for one in theirs] == booked_here[-1:] else theirs


def the_one(theirs: list[Appointment], reference: str | None) -> Appointment | None:
    """The appointment that was picked, or else the only one."""
    fitting = [one for one in theirs if reference in (None, one.reference)]
    return fitting[0] if len(fitting) == 1 else None


def first_name(patient: str) -> str:
    return re.sub(r"^(?:mr|mrs|ms|miss|dr)\.? ", "", patient, flags=re.I).split()[0].rstrip(",")


def covered(insurance: str, private: bool | None) -> bool:
    """The plan is one that we accept, or the patient agreed to pay."""
    return insurance in ACCEPTED or private is True


def payment_for(insurance: str) -> str:
    return insurance if insurance in ACCEPTED else "private"


def slots_on(day: date) -> list[datetime]:
    opens, closes = (datetime.combine(day, clock, ZONE) for clock in (OPENS, CLOSES))
    return [opens + n * LENGTH for n in range((closes - opens) // LENGTH)]


def in_opening_hours(slot: datetime) -> bool:
    """The whole appointment lies between opening and closing, and starts on a quarter hour."""
    return slot in slots_on(slot.astimezone(ZONE).date())


def upcoming(slot: datetime) -> bool:
    return now() < slot <= now() + timedelta(DAYS_AHEAD)


def wished(day: date | None, clock: time | None, after: datetime) -> datetime | None:
    """The moment that a wish names. A time without a day is the next such time."""
    if clock is None:
        return None
    moment = datetime.combine(day or after.date(), clock, ZONE)
    return moment if day or moment > after else moment + timedelta(1)


def nearest(
    day: date | None, clock: time | None, after: datetime, taken: Container[datetime], hours: Hours = ALL_DAY
) -> list[datetime]:
    """The free slots closest to a wished time; with none, the next ones, spread over the hours."""
    last = after + timedelta(DAYS_AHEAD)
    wish = wished(day, clock, after)
    first = min(max(wish.date() if wish else day or after.date(), after.date()), last.date() - timedelta(1))
    offers: list[datetime] = []
    apart = timedelta(hours=min(max((hours[1].hour - hours[0].hour) // (OFFERS - 1), 1), 3))
    for ahead in range((last.date() - first).days + 1):
        today = first + timedelta(ahead)
        free = [slot for slot in slots_on(today) if after < slot <= last and slot not in taken]
        free = [slot for slot in free if hours[0] <= slot.time() <= hours[1]]
        if clock is not None:
            free.sort(key=lambda slot: abs(slot - datetime.combine(today, clock, ZONE)))
        for slot in free:
            if clock is not None or not offers or slot - offers[-1] >= apart:
                offers.append(slot)
            if len(offers) == OFFERS:
                return sorted(offers)
    return sorted(offers)
