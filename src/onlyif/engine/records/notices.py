"""What the stages of a turn report. respond/compose.py makes the reply from a turn's notices."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from onlyif.engine.records.messages import StepView
from onlyif.flow.state import Artifact

NoticeKind = Literal[
    # A request has reached a step.
    "asked",
    "asked_again",  # the same field or confirmation, in other words or with other values
    "repeated",  # the question that was open, unchanged
    "replied",
    "waiting",
    "finished",
    "dropped",  # it was withdrawn, declined or denied
    # What became of the customer's message.
    "changed",  # a value changed
    "added",  # a field got its first value, or something new was asked for
    "queued",
    "under_way",  # it asked for what an open request is already doing
    "not_understood",
    "not_taken",  # a value was none of the choices, or the flow refused it
    "no_change_named",  # after a no, and after being asked what to change
    "answered",
    "unanswered",
    "leaving",
    "acknowledged",  # it calls for a greeting, sympathy or thanks
    "needs_time",  # "hold on"
    "wants_repeat",  # "can you say that again?"
    "yes_dropped",
    # Why the turn ended short of a step.
    "paused",  # for a message that waits
    "postponed",  # the same work may succeed later
    "failed",
    "call_failed",  # so the provider is not worth another wait in this turn
    "handed_over",
    # The rest.
    "remark",  # any other line of the engine's
    "operator_wrote",
    "for_sender",  # for the operator or system that sent the message, and not for the customer
    "note",  # for the ledger
]


class Line(BaseModel):
    """Wording with its placeholders, or else text to send as it is."""

    text: str
    # Each value is tagged with how to show it, since the customer's locale is known only later.
    values: dict[str, Any] = {}
    choices: list[Any] = []
    # False if they are only for buttons, as the options of a field's type are.
    lists_choices: bool = True
    verbatim: bool = False
    files: list[Artifact] = []


class Notice(BaseModel):
    """One fact about a turn. Those with a line can be said."""

    kind: NoticeKind
    # The number of the request that it is about, and that request's flow.
    request: int | None = None
    flow: str | None = None
    line: Line | None = None
    # How `Reply.step` shows it.
    step: StepView | None = None
    # The cause, for operators and the ledger.
    detail: str = ""
    # For "unanswered": what the customer had asked.
    questions: list[str] = []

    @property
    def is_question(self) -> bool:
        return self.kind in ("asked", "asked_again", "repeated")


def happened(notices: Iterable[Notice], *kinds: NoticeKind) -> bool:
    return any(notice.kind in kinds for notice in notices)
