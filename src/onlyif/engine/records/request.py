"""One thing that a customer wants done, and all that has happened for it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from onlyif.engine.records.messages import Offer
from onlyif.engine.records.notices import Line
from onlyif.engine.records.question import Question
from onlyif.flow.calls import Result

# dialogue/lifecycle.py says what each means, and which may follow which.
RequestStatus = Literal[
    "idle", "queued", "interrupting", "active", "waiting", "withdrawing", "with_person", "closed"
]


class Performed(BaseModel):
    """An effect that was started. Written by dialogue/effects.py."""

    name: str
    # Its outcome is "failed" while nobody knows whether the back end did it.
    result: Result
    # None if they were large and no undo needs them, and in format 1.
    args: dict[str, Any] | None = None
    # Which of its run's calls with these arguments it is. None in formats 1 and 2, which made only one.
    occurrence: int | None = None
    # In a free-text flow: what its key was made from, and whether its message has had its reply.
    stem: str | None = None
    past: bool = False
    # For an undo: the key of the effect that it takes back.
    undoes: str | None = None

    @property
    def unknown(self) -> bool:
        return self.result.outcome == "failed"


class Mark(BaseModel):
    """A point that later runs reach in the same way, and the time that they see until then."""

    key: str
    at: datetime
    # An awaited deadline fixes the clock, and commits nothing else.
    clock_only: bool = False


class Read(BaseModel):
    """What a lookup or prompt gave before an effect."""

    # None if it is always read afresh, or did not fit.
    result: Result | None = None
    # Digests of what the back end gave just before the effect, and just after it.
    before: str
    after: str | None = None


class Journal(BaseModel):
    """What the request's effects have committed. Written by dialogue/journal.py."""

    marks: list[Mark] = []
    reads: dict[str, Read] = {}
    # By the effect's key.
    refusals: dict[str, Result] = {}
    # By the key of each instruction: what the customer reported.
    reports: dict[str, str] = {}
    # When it last committed: the ids of the questions that had a no, and the state as that run found it.
    noes: list[str] = []
    # None if it did not fit.
    found_state: dict[str, Any] | None = None

    @property
    def mark_keys(self) -> set[str]:
        return {mark.key for mark in self.marks}


class Waiting(BaseModel):
    """What a request waits for, other than its customer."""

    # "wait" is for every waiting step that needs no operator.
    kind: Literal["approval", "wait"]
    name: str
    # An approval's id, which `approve` and `deny` can name; or the key of the event.
    key: str = ""
    # As an approver is shown them.
    values: dict[str, str] = {}
    since: datetime
    until: datetime | None = None


class Deadline(BaseModel):
    """It outlasts its wait if the flow goes back to a question that it had passed."""

    at: datetime
    # The name and key of the event that it is for.
    event: tuple[str, str] = ("", "")
    # The fields that had a value when the wait began, and the questions that had their yes.
    passed: list[str] = []


class Schedule(BaseModel):
    """When a request runs with no message from the customer. Written by dialogue/schedule.py."""

    waiting: Waiting | None = None
    # While it waits: what the customer was told, and when its flow last ran.
    waiting_line: Line | None = None
    ran_at: datetime | None = None
    deadline: Deadline | None = None
    # The events that its last run looked for in vain, as (name, key).
    missing_events: list[tuple[str, str]] = []
    due: datetime | None = None
    # How many runs in a row have failed.
    failures: int = 0


class Form(BaseModel):
    """A request's values. Written by dialogue/merge.py."""

    state: dict[str, Any] = {}
    # By field: the choices last offered, and a description that has yet to be matched to a value.
    offers: dict[str, list[Offer]] = {}
    mentions: dict[str, str] = {}


class Request(Form):
    # Written by dialogue/lifecycle.py. The outcome is the name of the step that ended it.
    number: int = 1
    flow: str
    status: RequestStatus = "idle"
    outcome: str | None = None
    # The customer wants it although another open request has the same values.
    is_another: bool = False

    # Written by dialogue/merge.py: the values that it came with, until it is first served.
    given: dict[str, Any] = {}
    # As they were before a correction that came after an effect, until the flow has accepted it.
    before_correction: Form | None = None

    # Written by dialogue/questions.py.
    questions: list[Question] = []
    # Part of a message may have been missed, so no effect runs before the customer has said yes.
    needs_review: bool = False
    # The customer may have withdrawn it, and is to be asked. With "hold", no effect runs meanwhile.
    maybe_withdrawn: Literal["ask", "hold"] | None = None

    # Written by dialogue/effects.py. JSON does not keep their order, so `order` lists the keys, oldest first.
    effects: dict[str, Performed] = {}
    order: list[str] = []
    # In a free-text flow: how often effects have been forgotten. A new effect's key includes it.
    generation: int = 0
    # The keys that the back end has refused. True if another try is to have a new key.
    refused: dict[str, bool] = {}

    # Written by dialogue/journal.py. `results` holds, by call key, what later runs get again in any case.
    journal: Journal = Journal()
    results: dict[str, Result] = {}

    schedule: Schedule = Schedule()

    @property
    def is_open(self) -> bool:
        return self.status not in ("with_person", "closed")

    @property
    def question(self) -> Question | None:
        """The customer's question that it stands at."""
        return next((one for one in self.questions if one.is_current and one.kind != "approval"), None)

    @property
    def approval(self) -> Question | None:
        """The approval that waits for an operator."""
        current = (one for one in self.questions if one.is_current and one.kind == "approval")
        return next((one for one in current if one.yes is None), None)

    @property
    def is_confirmed(self) -> bool:
        """Whether one of its flow's own confirmations has a yes."""
        return any(one.kind == "confirm" and one.yes and not one.by_engine for one in self.questions)

    @property
    def waiting(self) -> Waiting | None:
        return self.schedule.waiting

    @property
    def waiting_line(self) -> Line | None:
        """None while a failed run has yet to be tried again, since what it waits for may have come."""
        return None if self.schedule.failures else self.schedule.waiting_line

    @property
    def unsettled(self) -> dict[str, str]:
        """By key: the name of each effect whose outcome nobody knows."""
        return {key: effect.name for key, effect in self.effects.items() if effect.unknown}

    @property
    def standing(self) -> list[str]:
        """The keys of the effects that its next run should reach again, oldest first."""
        return [key for key in self.order if not (self.effects[key].past or self.effects[key].undoes)]

    def question_named(self, id: str | None) -> Question | None:
        """An answer counts only for the question that it names, and only while that is the current one."""
        question = self.question
        return question if question and id is not None and question.id == id else None
