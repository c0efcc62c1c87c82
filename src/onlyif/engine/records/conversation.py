"""All that a conversation carries from turn to turn, and from run to run. Every part is bounded."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from onlyif.engine.records import migrate
from onlyif.engine.records.messages import Channel, Message, Reply
from onlyif.engine.records.notices import Line, Notice
from onlyif.engine.records.request import Request
from onlyif.engine.records.telling import Telling


class Event(BaseModel):
    """Written by dialogue/events.py."""

    name: str
    key: str
    data: Any
    at: datetime
    # The numbers of the requests that were waiting for it when it came, and of those that have read it.
    meant_for: list[int] = []
    read_by: list[int] = []
    # By request: the key of the effect that used it up, or "" if a `finish` did.
    used_by: dict[int, str] = {}


class WantedLookup(BaseModel):
    """A lookup that the model asked for, with the arguments that are the model's to give."""

    name: str
    arguments: dict[str, str] = {}


class Inquiry(BaseModel):
    """A customer's questions that have no answer yet."""

    message: str
    questions: list[str]
    # Words that a page which answers them would hold, in the pages' language. Empty with no model.
    search: list[str] = []
    lookups: list[WantedLookup] = []
    # It waits until the customer has signed in.
    deferred: bool = False


class Memory(BaseModel):
    """What the model is shown of the past. Written by memory.py."""

    # The last (message, reply) pairs, and the last requests' outcomes.
    recent: list[tuple[str, str]] = []
    outcomes: list[Line] = []
    inquiries: list[Inquiry] = []
    # The model has asked for records, whose text may since have come back to it in `recent`.
    has_shown_records: bool = False
    language: str | None = None


class EndedApproval(BaseModel):
    """An approval that no longer waits, so that whoever comes late can be told why."""

    id: str
    name: str
    at: datetime
    # None if nobody decided it.
    yes: bool | None = None
    by: str | None = None


class Desk(BaseModel):
    """The conversation as operators see it. Written by dialogue/desk.py."""

    # Nobody serves it while it is at its spending limit.
    served_by: Literal["bot", "person", "nobody"] = "bot"
    # Why it is with a person, and how many times it has been handed over.
    reason: str | None = None
    hand_overs: int = 0
    # In this hand-over, the customer has been told that a colleague has their message.
    has_acknowledged: bool = False
    # Why an operator should look, while the bot goes on.
    alert: str | None = None
    # Why the last delivery failed. Until that is mended, `news` is owed to the customer.
    undelivered: str | None = None
    # What was sent by delivery since the customer last wrote.
    news: list[Notice] = []
    # While it needs an operator: since when, what the customer last wrote, and who has replied to that.
    needs_operator_since: datetime | None = None
    last_message: str | None = None
    replied_by: str | None = None
    # The turn in which an operator wrote to the customer, until the customer has written back.
    operator_wrote_in: int | None = None
    ended_approvals: list[EndedApproval] = []


class Backlog(BaseModel):
    """What one turn leaves for the next. Written by dialogue/backlog.py."""

    # Messages that could not be read yet, oldest first.
    unread: list[Message] = []
    # A free-text message whose run was cut short after an effect. It runs again, alone, before any other.
    interrupted: Message | None = None
    # From a turn that stopped to read a waiting message: what it had to say, and the effects it performed.
    unsent: list[Notice] = []
    unreported: list[str] = []


class Topic(BaseModel):
    """The request that a reply last spoke of."""

    request: int
    turn: int
    # The reply was to a message of the customer's, or else it is known to have been delivered.
    is_reply: bool = False
    delivered: bool = False


class Attention(BaseModel):
    """How the exchange with the customer is going. Written by dialogue/attention.py."""

    # Messages in a row that got the customer nowhere.
    misses: int = 0
    reminders: int = 0
    remind_at: datetime | None = None
    # When the customer last wrote. Kept only for a flow that observes daytime.
    heard_at: datetime | None = None
    # Since the customer's last message was read, oldest first.
    topics: list[Topic] = []
    # The request of which they have just been told that it is under way.
    told_under_way: int | None = None
    # The highest number among the requests of which they have been told that these wait their turn.
    announced: int = 0
    # By an acknowledgement's name: the request during which it was last said.
    acknowledged: dict[str, int] = {}
    # Messages in quick succession that moved nothing, the time of the last, and a digest of the last text.
    echoes: int = 0
    echoed_at: datetime | None = None
    last_text: str = ""


class Conversation(BaseModel):
    # Written by replay/decide.py. `limit` is an operator's. A paused job gives `last` to a repeated start.
    format: int = 1
    turns: int = 0
    spent: float = 0
    limit: float | None = None
    last: Reply | None = None

    # Written by dialogue/requests.py: the request in focus, which may have ended; the others, next first.
    request: Request | None = None
    others: list[Request] = []
    last_number: int = 0

    # Written by dialogue/customer.py.
    kept: dict[str, Any] = {}
    # The fields that were trusted when their values were written. None in format 1, which did not say.
    trusted: list[str] | None = None
    # The trusted values that every token and sender must carry.
    identity: dict[str, Any] = {}
    channel: Channel | None = None

    # Written by forgetting.py: digests of what must not be shown again.
    forgotten: list[str] = []

    events: list[Event] = []
    memory: Memory = Memory()
    desk: Desk = Desk()
    backlog: Backlog = Backlog()
    attention: Attention = Attention()
    telling: Telling = Telling()

    @model_validator(mode="before")
    @classmethod
    def _current_format(cls, stored: Any) -> Any:
        return migrate.conversation(stored) if isinstance(stored, dict) else stored

    @property
    def requests(self) -> list[Request]:
        return [self.request, *self.others] if self.request else self.others

    @property
    def open_requests(self) -> list[Request]:
        return [request for request in self.requests if request.is_open]

    @property
    def handed_over(self) -> bool:
        return self.desk.served_by == "person"

    @property
    def limited(self) -> bool:
        return self.desk.served_by == "nobody"
