"""One kind of question, for customers and approvers alike. Only dialogue/questions.py writes one."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from onlyif.engine.records.messages import Offer
from onlyif.engine.records.notices import Line

# The names of the engine's own confirmations.
REVIEW, WITHDRAWAL = "review", "withdrawal"


class Question(BaseModel):
    # An approval is for an operator. The others are for the customer.
    kind: Literal["ask", "confirm", "approval"]
    name: str
    # Every answer names this. It is None until the question is first put.
    id: str | None = None
    # Its request stands at this question. One that is no longer current is kept only for its answer.
    is_current: bool = True
    # The engine asked it, so a yes to it opens no guard.
    by_engine: bool = False
    # It asks for a value in place of one that would not do.
    replaces: bool = False
    # For an instruction: its name, a digest of its values and which time it is given, joined by colons.
    instruction: str = ""

    # For an ask with no choices: the options of the field's type, for buttons.
    options: list[Offer] = []

    # What it showed. Formats 1 and 2 kept the line only of the current question.
    line: Line | None = None
    # The keyword and digest of each value. Format 1 stored no keywords.
    shown: list[tuple[str, str]] = []
    # A digest of its wording with the state's values that this showed as well, and one of those values alone.
    wording: str | None = None
    placed: str | None = None
    shows_list: bool = False
    # For an approval: a digest of each yes that the customer had given before it.
    follows: list[str] = []

    # The turn since which it has been the last thing said. None while anything else is.
    put_in: int | None = None
    put_at: datetime | None = None
    # Whether it is known to have reached the customer since then.
    delivered: bool = False
    # Until it is first delivered, if the run that asked it wrote to the state: a digest of that state.
    basis: str | None = None

    yes: bool | None = None
    answered_at: datetime | None = None
    # The operator's name, for an approval.
    answered_by: str | None = None
    # None in format 1, and for an approval that has no expiry or no answer yet.
    expires: datetime | None = None
    # The keys of the effects that started while this yes held, and the turn of the first.
    spent_on: list[str] = []
    spent_in: int | None = None
    after_no: Literal["asked_what_to_change", "said_no_again"] | None = None

    @property
    def asks_whether_to_drop(self) -> bool:
        return self.by_engine and self.name == WITHDRAWAL
