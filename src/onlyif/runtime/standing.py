"""What a conversation waits for, in the same words for the command line and the Temporal UI."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from onlyif.engine.records import Status, Waiting


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def awaited(wait: Waiting) -> str:
    if wait.kind == "approval":
        values = ", ".join(f"{name}={value}" for name, value in wait.values.items())
        what = f"approval {wait.name}({values}), id {wait.key}"
    else:
        what = f"event {wait.name} {wait.key}".strip()
    return f"{what}, until {moment(wait.until)}" if wait.until else what


def standing(status: Status) -> Iterator[tuple[str, str]]:
    """Labelled lines."""
    if status.since:
        why = f": {status.reason}" if status.reason else ""
        yield "needs", f"an operator, since {moment(status.since)}{why}"
    for wait in status.waits:
        yield "waits for", f"{awaited(wait)}; since {moment(wait.since)}"
    for key, name in status.unsettled.items():
        yield "unsettled", f"{name}, key {key}: nobody knows whether it was done. Say which with `settle`."


def details(status: dict[str, Any], summary: str = "", message: dict[str, Any] | None = None) -> str:
    """Markdown for the Temporal UI, after a turn. Values and reasons stand in a code block, as text."""
    lines = [f"{label} {text}" for label, text in standing(Status.model_validate(status))]
    if message and message.get("kind") in ("approve", "deny", "settle"):
        when, why = moment(datetime.fromisoformat(message["at"])), message.get("text", "no reason given")
        lines.append(f"{message['kind']} by {message.get('by', 'an operator')} at {when}: {why}")
    asks = f" for `{status['question']}`" if "question" in status else ""
    head = f"**{status['status']}**{asks}" + (f", after {summary}" if summary else "")
    return f"{head}\n\n" + textwrap.indent("\n".join(lines)[:10_000], "    ") if lines else head
