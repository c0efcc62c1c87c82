"""What a team's own system, or a channel, is told when a person must take over."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel


class OpenRequest(BaseModel):
    """Something that the customer asked for, and that the bot has not finished."""

    flow: str
    # The fields that have a value, as JSON.
    values: dict[str, Any] = {}
    # The names of its effects that were performed, and of those whose outcome nobody knows.
    performed: list[str] = []
    unsettled: list[str] = []


class Utterance(BaseModel):
    """One message of a transcript."""

    by: Literal["customer", "bot", "operator"]
    text: str
    at: datetime
    # The names of the files that came with it.
    files: list[str] = []


class Handoff(BaseModel):
    # The conversation's id, and which of its hand-overs this is, from 1.
    id: str
    number: int
    at: datetime
    reason: str
    requests: list[OpenRequest] = []
    # Oldest first. A channel gets none, since it has carried every message.
    transcript: list[Utterance] = []

    def summary(self) -> str:
        """The reason and the open requests, as plain text for a ticket or a note."""
        lines = [f"Handed over: {self.reason}"]
        for request in self.requests:
            lines.append(f"Request: {request.flow}")
            lines += [
                f"- {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in request.values.items()
            ]
            lines += [f"Already done: {name}" for name in request.performed]
            lines += [f"Outcome unknown: {name}" for name in request.unsettled]
        return "\n".join(lines)
