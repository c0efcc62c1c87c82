"""What the workflow records after each pass over a turn."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from onlyif.engine.prompts import Mood
from onlyif.engine.records.messages import Reply
from onlyif.engine.records.notices import Notice
from onlyif.engine.records.request import Waiting
from onlyif.flow.calls import Call

# A condition that a flow evaluated: its function, its source, and its verdict.
Branch = tuple[str, str, bool]


class Status(BaseModel):
    """Where a conversation stands. It is the workflow's memo, so lists need no history."""

    # The first that applies: handed_over, spending_limit, undelivered, approval, attention, waiting (for the
    # customer), wait (for an event or deadline), finished. A job may be running, or have its step's name.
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


class Rewordings(BaseModel):
    """Lines to reword once the reply has gone, for the cache."""

    lines: list[str]
    language: str
    mood: Mood
    tone: str
    # What is left of the conversation's spending limit, in dollars.
    budget: float


class Decision(BaseModel):
    """Either calls to run before deciding again, or the end of the turn."""

    # The turn's number, from 1, and the id of the message being read.
    turn: int
    message: str
    # What the Temporal UI shows. Calls speak for themselves.
    summary: str = ""
    calls: list[Call] = []
    # The rest is set when there are no calls. New values of the conversation's fields; None resets one.
    changes: dict[str, Any] = {}
    # None when the turn stopped before an effect to read a waiting message. The two share the next reply.
    reply: Reply | None = None
    status: Status | None = None
    path: list[Branch] = []
    # How the turn went, as codes: "read: exact", "phrase: cached", "ignored: unknown field", ...
    notes: list[str] = []
    # What became of requests and questions, without any line. None before format 3.
    notices: list[Notice] | None = None
    no_model: bool = False
    # The reply reaches the customer by delivery, since no caller of theirs is waiting for it.
    delivered: bool = False
    timer: Timer | None = None
    rewordings: Rewordings | None = None
    # The workflow ends: a job has its outcome, or a first message was refused.
    ends: bool = False
    # The worker's setting when the turn ended, recorded because replay must not depend on settings.
    turns_per_run: int | None = None
