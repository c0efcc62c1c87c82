"""What history stores: the message that starts a turn, the conversation, and each decision."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel

from onlyif.errors import InputError, TurnFailed
from onlyif.flow.calls import Call, Result
from onlyif.flow.state import Artifact, Attachment

# A flow's own steps, then what the engine gives when the flow raised or the input was refused.
ReplyKind = Literal["ask", "confirm", "reply", "finish", "handoff", "approval", "wait", "error", "rejected"]
MessageKind = Literal[
    "say",  # from the customer
    "start",  # a job's input
    "open",  # the business speaks first
    "event",
    "remind",  # a timer, after silence
    "deadline",  # a timer: run whatever has fallen due
    "undelivered",  # a channel learned that a message it had accepted did not arrive
    "operator",  # an operator writes to the customer
    "hand_back",
    "lift",
    "approve",
    "deny",
    "settle",
]
# A condition that a flow evaluated: its function, its source, and its verdict.
Branch = tuple[str, str, bool]


class Channel(BaseModel):
    """Where a customer is reached: the channel's name, and their address on it."""

    name: str
    address: dict[str, str]


class Message(BaseModel):
    """Whatever starts a turn."""

    id: str
    at: datetime
    kind: MessageKind = "say"
    # The flow that the sender believes this conversation to be, or for "open", the flow to start.
    flow: str | None = None
    # Also the reason for an approval, a denial or a settlement, and the cause of "undelivered".
    text: str = ""
    attachments: list[Attachment] = []
    # Values from the caller, who may write trusted fields, and from the customer's own form, which may not.
    fields: dict[str, Any] = {}
    picks: dict[str, Any] = {}
    # The id of the question or approval that it answers, or the key of the effect that it settles.
    answers: str | None = None
    # The operator who sent it.
    by: str | None = None
    # For "event": its name, key and data. For "settle": whether it was done, and its result as `data`.
    name: str = ""
    key: str = ""
    data: Any = None
    done: bool | None = None
    # For "lift": the new limit in dollars. None allows the usual limit again, on top of what is spent.
    limit: float | None = None
    # The reply goes out through this channel, and so does all that is said later when no caller is waiting.
    channel: Channel | None = None
    # The caller's correlation id and W3C trace context.
    trace: dict[str, str] = {}
    # How many turns had ended when it arrived. It cannot answer a question asked after that.
    seen: int = 0
    # An earlier message that the sender had no reply to yet. This one cannot answer that reply's question.
    sent_before_reply_to: str | None = None


class Offer(BaseModel):
    value: Any
    label: str


class Line(BaseModel):
    """Something to say: wording with its placeholders, or else text to send as it is."""

    text: str
    # Each value is tagged with how to show it, since the customer's locale is known only later.
    values: dict[str, Any] = {}
    choices: list[Any] = []
    verbatim: bool = False


class Question(BaseModel):
    kind: Literal["ask", "confirm"]
    name: str
    # The turn that first asked it. None while a yes might mean something else, until it is asked again.
    turn: int | None
    line: Line
    # Digests of the values that a confirmation showed.
    shown: list[str] = []
    # How many times in a row it went without a usable answer.
    misses: int = 0


class Performed(BaseModel):
    name: str
    # Its outcome is "failed" while nobody knows whether the back end did it.
    result: Result


class Request(BaseModel):
    number: int = 1
    flow: str
    state: dict[str, Any] = {}
    # The outcome that closed it.
    closed: str | None = None
    # False until the customer asks for it or gives it a value; until then another request may take its place.
    wanted: bool = False
    question: Question | None = None
    # By field: the choices last offered, and what was said of it before any were.
    offers: dict[str, list[Offer]] = {}
    mentions: dict[str, str] = {}
    confirmations: dict[str, list[str]] = {}
    # The confirmations that an effect has acted on.
    acted_on: list[str] = []
    # By idempotency key.
    effects: dict[str, Performed] = {}

    def take_back_yeses(self) -> None:
        self.confirmations = {
            name: shown for name, shown in self.confirmations.items() if name in self.acted_on
        }

    @property
    def unsure(self) -> bool:
        return any(effect.result.outcome != "ok" for effect in self.effects.values())


class Queued(BaseModel):
    flow: str
    changes: dict[str, Any] = {}


class Conversation(BaseModel):
    """All that is carried from turn to turn, and from run to run. Every part is bounded."""

    turns: int = 0
    request: Request | None = None
    kept: dict[str, Any] = {}
    queue: list[Queued] = []
    language: str | None = None
    handed_over: bool = False
    spent: float = 0
    # Set by an operator, and whether the limit has been reached.
    limit: float | None = None
    limited: bool = False
    # Messages that could not be read yet, oldest first.
    unread: list[Message] = []
    # A free-text message whose run was cut short after an effect. It runs again, alone, before any other.
    interrupted: Message | None = None
    # A request with effects, as it was before a correction that its flow has yet to agree with.
    uncorrected: Request | None = None
    recent: list[tuple[str, str]] = []
    reminders: int = 0
    # From a turn that gave way to a waiting message: what it has yet to say, and the effects it performed.
    unsaid: list[Line] = []
    unreported: list[str] = []
    # A paused job's answers, by call key, and the reply that a repeated start gets.
    memo: dict[str, Result] = {}
    last: "Reply | None" = None


class StepView(BaseModel):
    kind: ReplyKind
    name: str
    choices: list[Any] = []


class Reply(BaseModel):
    id: str
    step: StepView
    text: str
    # The fields of the latest request, as the step saw them.
    state: dict[str, Any] = {}
    effects: list[str] = []
    # The id of the open question, which the next message can name as the one that it answers.
    question: str | None = None
    # The artifacts among the values of the steps that it words.
    files: list[Artifact] = []
    # How each choice is shown, and what went wrong behind a fixed reply (not for the customer's eyes).
    labels: list[str] = []
    problem: str | None = None

    def __getitem__(self, key: str) -> Any:
        return self.public()[key]

    def repeated(self) -> Self:
        """As the answer to a message that came after its job had started or ended."""
        problem = (
            f"{self.id} had already started, so this input was not used. "
            "`say` resumes a paused job, and a new job needs a new id."
        )
        return self.model_copy(update={"effects": [], "problem": problem})

    def checked(self) -> Self:
        """This reply, or the error that it stands for."""
        if self.step.kind == "rejected":
            raise InputError(self.text)
        if self.step.kind == "error":
            raise TurnFailed(f"The turn failed, and the conversation can go on: {self.problem}")
        return self

    def public(self) -> dict[str, Any]:
        """The object that `say --json` prints."""
        return self.model_dump(mode="json", exclude={"labels", "problem"})


class Outgoing(BaseModel):
    """One message to a customer, as a channel gets it."""

    text: str
    # The open question: its id, whether it is "ask" or "confirm", its field or name, and its choices.
    question: str | None = None
    kind: ReplyKind = "reply"
    name: str = ""
    choices: list[Offer] = []
    files: list[Artifact] = []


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


class Status(BaseModel):
    """Where a conversation stands. It is the workflow's memo, so lists need no history."""

    # The first that applies: handed_over, spending_limit, undelivered, approval, waiting (for the customer),
    # wait (for an event or deadline), finished. A job may also be running, or have its step's name.
    status: str
    question: str | None = None
    waits: list[Waiting] = []
    # By key: the name of each effect whose outcome nobody knows.
    unsettled: dict[str, str] = {}
    # Only while it needs an operator: since when, why, the customer's last words, and who has replied.
    since: datetime | None = None
    reason: str | None = None
    last_message: str | None = None
    replied_by: str | None = None


class Timer(BaseModel):
    """The message that the workflow sends itself, unless a later decision sets another timer or none."""

    kind: Literal["remind", "deadline"]
    # On the clock of the messages, which a test may have moved; and in seconds from the turn's end.
    at: datetime
    seconds: float


class Decision(BaseModel):
    """Either calls to run before deciding again, or the end of the turn."""

    # The turn's number, from 1, and the id of the message being read.
    turn: int
    message: str
    # What the Temporal UI shows. Calls speak for themselves.
    summary: str = ""
    calls: list[Call] = []
    # The rest is set when there are no calls. New values of the conversation's fields; None is the default.
    changes: dict[str, Any] = {}
    # None when the turn gave way, just before an effect, to a waiting message; the two share the next reply.
    reply: Reply | None = None
    status: Status | None = None
    path: list[Branch] = []
    # How the turn went, as codes: "read: exact", "phrase: cached", "ignored: unknown field", ...
    notes: list[str] = []
    no_model: bool = False
    # The reply reaches the customer by delivery, since no caller of theirs is waiting for it.
    delivered: bool = False
    remind_in: float | None = None
    timer: Timer | None = None
    # The workflow ends: a job has its outcome, or a first message was refused.
    ends: bool = False
    # The worker's setting when the turn ended, recorded because replay must not depend on settings.
    turns_per_run: int | None = None


Conversation.model_rebuild()
