"""What the stages of an itinerary job hand to each other. History holds these, and never the book."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

Runtime = Literal["pipeline", "one_shot"]
# Who proposed the stops: a runtime's model, or code that counted mentions.
Method = Literal[Runtime, "counted"]
Level = Literal["verified", "corroborated"]
Kind = Literal["town", "street", "building", "landscape", "region", "country"]
Role = Literal["visited", "remembered", "named"]
# Why a place is not on the route.
Reason = Literal["not_located", "misquoted", "not_in_the_text", "has_a_stop", "not_chosen"]

# Templates, schemas and checks all take their limits from here.
MIN_STOPS, MAX_STOPS = 3, 20
MIN_QUOTATION, MAX_QUOTATION, MAX_NOTE = 20, 400, 300
MAX_SIGHTINGS, MAX_LEFT_OUT = 40, 500


def _asks(description: str, **limits: int) -> Any:
    """The schema states these limits, but the policy checks them, so that a faulty draft can be repaired."""
    return Field(description=description, json_schema_extra={**limits})


class Context(BaseModel):
    """The contract that a job is given when it starts."""

    correlation_id: str
    caller: str | None
    started_on: date
    policy: str
    runtime: Runtime
    repairs: int


class Work(BaseModel):
    title: str
    author: str | None
    # The digest of its text. None for a catalogue work whose text is not known.
    text: str | None
    named_by: Literal["catalogue", "book", "caller"]
    rights: str = "Not checked: the caller supplied the text"
    licence: str = "Unknown"

    @property
    def label(self) -> str:
        return f"{self.title}, by {self.author}" if self.author else self.title


class Unresolved(BaseModel):
    problem: str
    candidates: list[str]


class Sighting(BaseModel):
    """A place, as the model that read one part of the book reports it."""

    place: str = Field(description="Its name, spelt as in the quotation")
    kind: Kind
    country: str = Field(description="The two-letter code of its country today, or empty if unclear")
    role: Role
    quotation: str = _asks(
        "The text's exact words, naming the place", minLength=MIN_QUOTATION, maxLength=MAX_QUOTATION
    )
    note: str = _asks("What happens there, in one sentence", maxLength=MAX_NOTE)


class Reading(BaseModel):
    headings: list[str] = Field(description="The heading of each chapter that starts in this part")
    places: list[Sighting] = _asks("In the text's order", maxItems=MAX_SIGHTINGS)


class Located(Sighting):
    """A sighting whose quotation is in the book, starting at this character."""

    at: int


class Checked(BaseModel):
    """What code could confirm of a reading."""

    headings: list[tuple[int, str]]
    sightings: list[Located]
    # One for each visited place that is left with no quotation.
    faults: list[str]
    # The names of those places.
    misquoted: list[str] = []
    # Visited places whose names the text does not have: the model renamed or invented them.
    not_in_the_text: list[str] = []


class Passage(BaseModel):
    at: int
    chapter: str | None
    quotation: str
    note: str


class Namesake(BaseModel):
    town: str
    latitude: float
    longitude: float


class Place(BaseModel):
    """All that the parts say of one name."""

    name: str
    kind: Kind
    country: str
    # How many reports give it each role.
    roles: dict[Role, int]
    passages: list[Passage]
    # GeoNames' towns of this name, likeliest first.
    namesakes: list[Namesake] = []


class Brief(BaseModel):
    """All that a generator sees of the book. Its places are in the book's order."""

    title: str
    author: str | None
    places: list[Place]


class Stop(BaseModel):
    place: str = Field(description="Its name, exactly as listed")
    latitude: FiniteFloat
    longitude: FiniteFloat
    quotation: str = _asks(
        "One of the place's quotations, word for word", minLength=MIN_QUOTATION, maxLength=MAX_QUOTATION
    )
    note: str = _asks("What happens there, in one sentence", maxLength=MAX_NOTE)


class Draft(BaseModel):
    stops: list[Stop] = _asks("The journey", minItems=MIN_STOPS, maxItems=MAX_STOPS)


class Evidence(BaseModel):
    supports: Literal["quotation", "location"]
    source: str
    title: str
    locator: str
    retrieved: date
    version: str
    rights: str
    licence: str
    level: Level


class Finding(Stop):
    """A stop with what its sources say of it."""

    kind: Kind = "town"
    # The two-letter code of the country that it lies in, if that is known.
    country: str = ""
    chapter: str | None = None
    evidence: list[Evidence]


class NamedTowns(BaseModel):
    """With no model: the towns that a book names most, and the names of the rest."""

    findings: list[Finding]
    others: list[str]


class Published(Finding):
    # "named" says only that the book names the town: no model read whether the story goes there.
    level: Literal[Level, "named"]


class Route(BaseModel):
    key: str
    work: Work
    policy: str
    method: Method
    about: str
    stops: list[Published]
    # The places that the story visits and the route does not, and how many more there are than fit here.
    left_out: list[str]
    more_left_out: int = 0
    why_left_out: dict[str, Reason] = {}
    credits: list[str]

    def left_out_as(self, reason: Reason) -> list[str]:
        """Routes from before policy 4 give no reasons, and list only what could not be located."""
        return [name for name in self.left_out if self.why_left_out.get(name, "not_located") == reason]
