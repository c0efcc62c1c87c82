"""The ledger's records: a conversation, its turns, and their calls."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, computed_field, field_serializer

from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Branch, Conversation, Message, Notice, Reply, Status, Timer
from onlyif.flow.calls import Attempt, CallKind, Result

_SUMMED = "attempts input_tokens output_tokens cache_read_tokens cache_write_tokens unknown_usage".split()  # noqa: SIM905


class Entry(BaseModel):
    """One call of a prompt, lookup, effect or delivery. A repair is a call of its own."""

    turn: int
    kind: CallKind
    name: str
    key: str
    input: dict[str, Any]
    # The guards that held on this input, for an effect.
    guards: list[str] = Field(default_factory=list)
    # For an effect: the version of the rules that allowed it. None before format 3.
    rules: str | None = None
    # For an effect: its request's number, and its key there. None in format 1.
    record: tuple[int, str] | None = Field(default=None, exclude=True, repr=False)
    # Which repair this call is; 0 for a first try. `max_tokens` is set when a cut-off reply raised it.
    repairs: int = 0
    max_tokens: int | None = None
    # A result's outcome; before that "running" or "retry_scheduled"; "abandoned" if its workflow was ended.
    outcome: str = "running"
    output: Any = None
    faults: list[str] = Field(default_factory=list)
    error: str | None = None
    cause: str | None = None
    permanent: bool = False
    version: str | None = None
    model: str | None = None
    attempts: int = 0
    attempt_log: list[Attempt] = Field(default_factory=list)
    started: datetime
    # From being scheduled to its result, waits between attempts included.
    seconds: float | None = None
    # `input_tokens` includes the cached ones.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # None when unknown.
    cost_usd: float | None = None
    # Attempts that may have been billed without our hearing of it. Tokens and cost leave them out.
    unknown_usage: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def prompt(self) -> str | None:
        return self.name if self.kind == "prompt" else None

    @property
    def ended(self) -> bool:
        return self.outcome not in ("running", "retry_scheduled", "abandoned")

    def result(self) -> Result:
        """What the flow was given."""
        given = {"outcome", "faults", "error", "cause", "permanent"}
        return Result(value=self.output, **self.model_dump(include=given))

    def note(self, result: Result) -> None:
        """Take in how the call ended."""
        self.outcome, self.output, self.faults = result.outcome, result.value, result.faults
        self.error, self.cause, self.permanent = result.error, result.cause, result.permanent
        if self.kind == "prompt":
            self.version, self.model, self.attempt_log = result.version, result.model, result.attempts
            self.attempts = len(result.attempts)
            self.unknown_usage = sum(attempt.usage is None for attempt in result.attempts)
            vars(self).update(vars(result.usage))
            cost = result.cost_usd if result.attempts else 0.0
            self.cost_usd = None if self.unknown_usage and not cost else cost


class Total(BaseModel):
    # What these calls have in common, such as {"prompt": "extract"}.
    group: dict[str, str | None] = {}
    calls: int = 0
    attempts: int = 0
    repairs: int = 0
    # How many calls ended in each way other than "ok".
    failures: dict[str, int] = Field(default_factory=dict)
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # None when no call's cost is known. The next two count what it leaves out: calls, and attempts.
    cost_usd: float | None = None
    unknown_cost: int = 0
    unknown_usage: int = 0

    def add(self, call: Entry) -> None:
        self.calls += 1
        self.repairs += bool(call.repairs)
        for name in _SUMMED:
            vars(self)[name] += getattr(call, name)
        if call.ended and call.outcome != "ok":
            self.failures[call.outcome] = self.failures.get(call.outcome, 0) + 1
        if call.cost_usd is None:
            self.unknown_cost += 1
        else:
            self.cost_usd = round((self.cost_usd or 0) + call.cost_usd, 10)

    def include(self, other: "Total") -> None:
        for name in ("calls", "repairs", "unknown_cost", *_SUMMED):
            vars(self)[name] += getattr(other, name)
        for outcome, count in other.failures.items():
            self.failures[outcome] = self.failures.get(outcome, 0) + count
        if other.cost_usd is not None:
            self.cost_usd = round((self.cost_usd or 0) + other.cost_usd, 10)


def total_of(calls: Iterable[Entry]) -> Total:
    total = Total()
    for call in calls:
        total.add(call)
    return total


class Turn(BaseModel):
    """A turn that gave way to a waiting message is one with that message's turn, and takes its number."""

    number: int
    messages: list[Message]
    # None while the turn is in progress.
    reply: Reply | None = None
    ended: datetime | None = None
    summary: str = ""
    # Each condition that the flow evaluated: its function, its source and its verdict.
    path: list[Branch] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    # The reply went out by delivery, as a reminder's or an operator's does.
    delivered: bool = False
    calls: list[Entry] = Field(default_factory=list)
    no_model: bool = False
    # The carried conversation as the turn found it.
    before: dict[str, Any] = Field(exclude=True, repr=False)
    # The same as the turn left it, or None while it is in progress.
    after: dict[str, Any] | None = Field(default=None, exclude=True, repr=False)
    # What became of requests and questions. None before format 3, and for a turn whose code failed.
    notices: list[Notice] | None = Field(default=None, exclude=True, repr=False)
    # Where the conversation stood after it.
    status: Status | None = Field(default=None, exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_retry(self) -> bool:
        """A timer began it in order to try a failed run again, and not for a deadline of the flow's."""
        requests = [self.before.get("request") or {}, *(self.before.get("others") or ())]
        schedules = [request.get("schedule", {}) for request in requests]
        retries = [one["due"] for one in schedules if one.get("failures") and one.get("due")]
        is_timer = any(message.kind == "deadline" for message in self.messages)
        return is_timer and any(datetime.fromisoformat(due) <= self.messages[-1].at for due in retries)

    @property
    def began(self) -> datetime:
        return self.messages[0].at

    @property
    def seen_by_customer(self) -> bool:
        """Whether its reply was for the customer, and not only for whoever sent an event or a decision."""
        spoken = self.delivered or any(message.kind == "say" for message in self.messages)
        return bool(spoken and self.reply and self.reply.text)


class Ledger(Status):
    id: str
    flow: str
    # The first run's id, which tells this conversation from an erased one of the same id.
    origin: str
    # False once its workflow has ended, after which no message can change it.
    open: bool
    task_queue: str = Field(default="", exclude=True, repr=False)
    conversation: Conversation
    turns: list[Turn]
    # Messages waiting for their turn.
    inbox: list[Message] = []
    # The reminder or deadline that will run it next, unless a message comes first.
    timer: Timer | None = None
    # A sentence for each stretch of turns that can no longer be read.
    missing: list[str] = []

    @field_serializer("conversation", mode="wrap", when_used="json")
    def _without_forgotten(self, conversation: Conversation, as_json: Callable[[Conversation], Any]) -> Any:
        """The digests go too, since a short value is soon guessed from one."""
        return hidden(as_json(conversation), conversation.forgotten) | {"forgotten": []}

    @property
    def calls(self) -> list[Entry]:
        """The model calls."""
        return [call for turn in self.turns for call in turn.calls if call.kind == "prompt"]

    @property
    def effects(self) -> list[Entry]:
        """The effects that were tried. Each one's outcome says whether it was performed."""
        return [call for turn in self.turns for call in turn.calls if call.kind == "effect"]

    def changes(self) -> Iterator[tuple[Conversation, Turn, Conversation]]:
        """Each turn, between the conversation as it found it and as it left it, both in today's format."""
        stored, after = None, Conversation()
        for turn in self.turns:
            before = after if turn.before is stored else Conversation.model_validate(turn.before)
            stored = turn.after
            after = before if stored is None else Conversation.model_validate(stored)
            yield before, turn, after

    def public(self) -> dict[str, Any]:
        """The object that `show --json` prints."""
        lists: dict[str, Any] = {"turns": self.turns, "calls": self.calls, "effects": self.effects}
        dumped = {name: [item.model_dump(mode="json") for item in items] for name, items in lists.items()}
        standing = self.model_dump(mode="json", include=set(Status.model_fields), exclude_defaults=True)
        return {"id": self.id, "flow": self.flow} | standing | dumped
