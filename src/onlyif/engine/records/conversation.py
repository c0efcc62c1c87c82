"""All that a conversation carries from turn to turn, and from run to run. Every part is bounded."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from onlyif.engine.records import migrate
from onlyif.engine.records.messages import Channel, Message, Offer, Reply, StepView
from onlyif.flow.calls import Result
from onlyif.flow.state import Artifact


class Line(BaseModel):
    """Wording with its placeholders, or else text to send as it is."""

    text: str
    # Each value is tagged with how to show it, since the customer's locale is known only later.
    values: dict[str, Any] = {}
    choices: list[Any] = []
    verbatim: bool = False
    files: list[Artifact] = []


class Saying(BaseModel):
    """A line to say, and the step that it words."""

    line: Line
    step: StepView


class Question(BaseModel):
    kind: Literal["ask", "confirm"]
    name: str
    # The turn that first asked it. None while a yes might mean something else, until it is asked again.
    turn: int | None
    line: Line
    # The turn whose reply told of a failure. An "ok" to that reply is no answer to this.
    hidden_in: int | None = None
    # It asks for a value in place of one that would not do.
    replaces: bool = False

    @property
    def id(self) -> str | None:
        return f"q{self.turn}" if self.turn else None


class Consent(BaseModel):
    """A confirmation or an approval: what it showed, and its answer. Only dialogue/consent.py writes one."""

    kind: Literal["confirm", "approval"]
    name: str
    # The engine asked it, after a doubtful reading. A yes to it opens no guard.
    by_engine: bool = False
    # The keyword and digest of each value that it showed. Format 1 stored no keywords.
    shown: list[tuple[str, str]] = []
    # A digest of its wording, with the state's values that this showed as well.
    wording: str | None = None
    yes: bool | None = None
    # None in format 1, and for an approval that has no expiry or no answer yet.
    expires: datetime | None = None
    # The keys of the effects that started while this yes held, and the turn of the first.
    spent_on: list[str] = []
    spent_in: int | None = None
    # After a no: the customer has been asked what to change.
    followed_up: bool = False


class Performed(BaseModel):
    """An effect that was started."""

    name: str
    # Its outcome is "failed" while nobody knows whether the back end did it.
    result: Result
    # None if they were large and no undo needs them, and in format 1.
    args: dict[str, Any] | None = None
    # It belongs to a free-text message that has had its reply.
    past: bool = False
    # For an undo: the key of the effect that it takes back.
    undoes: str | None = None

    @property
    def unknown(self) -> bool:
        return self.result.outcome == "failed"


class Waiting(BaseModel):
    """What a request waits for, other than its customer."""

    kind: Literal["approval", "wait"]
    name: str
    # An approval's id, which `approve` and `deny` can name; or the key of the event.
    key: str = ""
    # As an approver is shown them.
    values: dict[str, str] = {}
    since: datetime
    until: datetime | None = None


class Request(BaseModel):
    number: int = 1
    flow: str
    state: dict[str, Any] = {}
    # The outcome that closed it. One that was closed by a hand-over can be resumed by the hand-back.
    closed: str | None = None
    resumable: bool = False
    # False until the customer asks for it or gives it a value; until then another request may take its place.
    wanted: bool = False
    # Until it is first served: the values that came with it. None afterwards.
    opening: dict[str, Any] | None = None
    # It interrupts the request in focus.
    at_once: bool = False
    question: Question | None = None
    # By field: the choices last offered, and a description that has yet to be matched to a value.
    offers: dict[str, list[Offer]] = {}
    mentions: dict[str, str] = {}
    consents: list[Consent] = []
    # Part of a message may have been missed, so no effect runs before the customer has said yes.
    needs_review: bool = False
    # By idempotency key. JSON does not keep their order, so `order` lists the keys, oldest first.
    effects: dict[str, Performed] = {}
    order: list[str] = []
    # As it was before a correction that came after an effect, until the flow has accepted the correction.
    before_correction: "Request | None" = None
    # By call key: results that later runs get again.
    results: dict[str, Result] = {}
    waiting: Waiting | None = None
    # While it waits: what the customer was told, and when its flow last ran.
    waiting_line: Line | None = None
    ran_at: datetime | None = None
    # The events that its last run looked for in vain, as (name, key).
    missing_events: list[tuple[str, str]] = []
    # When it runs with no message from the customer, and how many such runs in a row have failed.
    due: datetime | None = None
    failures: int = 0
    # Its effects are to be undone.
    withdrawn: bool = False

    @property
    def unsettled(self) -> dict[str, str]:
        """By key: the name of each effect whose outcome nobody knows."""
        return {key: effect.name for key, effect in self.effects.items() if effect.unknown}


class Event(BaseModel):
    name: str
    key: str
    data: Any
    at: datetime
    # The requests whose flows have read it.
    read_by: list[int] = []
    # Once it has been read: the number of the last request by then. Later ones need an event of their own.
    up_to: int | None = None


class WantedLookup(BaseModel):
    """A lookup that the model asked for, with the arguments that are the model's to give."""

    name: str
    arguments: dict[str, str] = {}


class Inquiry(BaseModel):
    """A customer's questions that have no answer yet."""

    message: str
    questions: list[str]
    lookups: list[WantedLookup] = []
    # It waits until the customer has signed in.
    deferred: bool = False


class Conversation(BaseModel):
    format: int = 1
    turns: int = 0
    # The request that the customer is talking about, which may have closed; then the open ones, next first.
    request: Request | None = None
    others: list[Request] = []
    last_number: int = 0
    kept: dict[str, Any] = {}
    # The fields that were trusted when their values were written. None in format 1, which did not say.
    trusted: list[str] | None = None
    events: list[Event] = []
    # An approver may have another approval in mind than the one that waits, so they must name it.
    approval_changed: bool = False
    inquiries: list[Inquiry] = []
    # What the model is shown of the past: the last (message, reply) pairs, and the last requests' outcomes.
    recent: list[tuple[str, str]] = []
    outcomes: list[Line] = []
    # The model has asked for records, whose text may since have come back to it in `recent`.
    has_shown_records: bool = False
    language: str | None = None
    channel: Channel | None = None
    # Messages in a row that got the customer nowhere.
    misses: int = 0

    handed_over: bool = False
    # Why the last delivery failed.
    undelivered: str | None = None
    # While it needs an operator: since when, why, what the customer last wrote, and who has replied.
    needs_operator_since: datetime | None = None
    reason: str | None = None
    last_message: str | None = None
    replied_by: str | None = None
    spent: float = 0
    # Set by an operator, and whether the limit has been reached.
    limit: float | None = None
    limited: bool = False

    # Messages that could not be read yet, oldest first.
    unread: list[Message] = []
    # A free-text message whose run was cut short after an effect. It runs again, alone, before any other.
    interrupted: Message | None = None
    # From a turn that stopped to read a waiting message: what it had to say, and the effects it performed.
    unsent: list[Saying] = []
    unreported: list[str] = []
    reminders: int = 0
    remind_at: datetime | None = None
    # When the customer last wrote. Kept only for a flow that observes daytime.
    heard_at: datetime | None = None
    # The reply that a paused job gives to a repeated start.
    last: Reply | None = None

    @model_validator(mode="before")
    @classmethod
    def _current_format(cls, stored: Any) -> Any:
        return migrate.conversation(stored) if isinstance(stored, dict) else stored

    @property
    def requests(self) -> list[Request]:
        return [self.request, *self.others] if self.request else self.others
