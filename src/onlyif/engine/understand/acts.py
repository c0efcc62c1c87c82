"""What a message says, as a list of acts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from onlyif.engine.prompts import Acknowledgement, Mood
from onlyif.engine.records import Question, Request, WantedLookup
from onlyif.flow.flows import Flow


@dataclass(frozen=True)
class Values:
    """Values for the request in focus. One that is a ValueError was given, but cannot be used."""

    changes: dict[str, Any]
    # An aside only mentions them, as in "thanks for the help with 4521".
    intent: Literal["answer", "correction", "aside"] = "answer"


@dataclass(frozen=True)
class Verdict:
    yes: bool


@dataclass(frozen=True)
class Ask:
    """Something to be done: a new request, or with `number`, one that is open."""

    flow: str
    changes: dict[str, Any] = field(default_factory=dict)
    number: int | None = None
    afterwards: bool = False
    # They want it even if an open request is just like it.
    another: bool = False
    # They want to turn to this open request before the one in focus.
    first: bool = False


@dataclass(frozen=True)
class Withdraw:
    """With no number, the request in focus."""

    number: int | None = None


@dataclass(frozen=True)
class Query:
    question: str


@dataclass(frozen=True)
class Unclear:
    """It could not be read. `line` names the wording that says so."""

    line: str = "not_understood"


class Person:
    """The customer asks for a person."""


class Goodbye:
    """The customer is leaving."""


class NeedsTime:
    """The customer is still doing what was asked."""


class WantsRepeat:
    """The customer asks for the open question once more."""


Act = Values | Verdict | Ask | Withdraw | Query | Unclear | Person | Goodbye | NeedsTime | WantsRepeat


@dataclass(frozen=True)
class Reading:
    acts: list[Act]
    how: Literal["exact", "model", "pattern (no model)"] = "exact"
    language: str | None = None
    mood: Mood = "neutral"
    lookups: list[WantedLookup] = field(default_factory=list)
    # Part of the message may have been missed.
    doubtful: bool = False
    # No model reads for a job, and these words fitted nothing.
    unplaced: bool = False
    # Terms by which to find the pages that answer its questions.
    search: list[str] = field(default_factory=list)
    acknowledge: Acknowledgement = "none"
    # Every value that the model reported, by field, even if the request in focus has no such field.
    reported: dict[str, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """The message was read, and holds nothing to act on."""
        return bool(self.acts) and all(
            isinstance(act, Unclear) or (isinstance(act, Values) and not act.changes) for act in self.acts
        )


@dataclass(frozen=True)
class Situation:
    """What a message is read against."""

    entry: Flow
    request: Request
    # The open question, if this message can be its answer.
    question: Question | None
    now: datetime

    @property
    def flow(self) -> Flow:
        return self.entry.family[self.request.flow]

    @property
    def asked_field(self) -> str | None:
        return self.question.name if self.question and self.question.kind == "ask" else None

    @property
    def question_wording(self) -> str:
        """The author's, with no value filled in."""
        return self.question.line.text if self.question and self.question.line else ""

    @property
    def confirming(self) -> bool:
        return self.question is not None and self.question.kind == "confirm"
