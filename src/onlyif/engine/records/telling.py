"""The hand-overs of which someone has yet to be told. Written by dialogue/telling.py."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel


class Untold(BaseModel):
    # Who is to be told: the flow's `on_handoff`, or the conversation's channel.
    listener: Literal["team", "channel"]
    number: int
    at: datetime
    reason: str


class Telling(BaseModel):
    # How many of the conversation's hand-overs have been put in `untold`.
    hand_overs_noted: int = 0
    untold: list[Untold] = []
    # After a failure: how many there have been in a row, the last one's cause, and when to try again.
    failed_tries: int = 0
    failure: str | None = None
    retry_at: datetime | None = None
