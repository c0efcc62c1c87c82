"""Replies for the engine's own prompts, as a test scripts them and as they are with no script."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=to_jsonable_python)


def extracted(
    kind: str = "answer",
    confirm: str = "none",
    requests: Mapping[str, Mapping[str, Any]] | Iterable[str] = (),
    language: str = "en",
    mood: str = "neutral",
    **fields: Any,
) -> dict[str, Any]:
    """A reply for the `extract` prompt: `extracted(order_id="4522")`."""

    def changes(values: Mapping[str, Any]) -> list[dict[str, str]]:
        return [
            {"field": name, "value": as_text(to_jsonable_python(value))} for name, value in values.items()
        ]

    if not isinstance(requests, Mapping):
        requests = {name: {} for name in ([requests] if isinstance(requests, str) else requests)}
    return {
        "changes": changes(fields),
        "kind": kind,
        "confirm": confirm,
        "requests": [{"flow": name, "changes": changes(values)} for name, values in requests.items()],
        "language": language,
        "mood": mood,
    }


def unscripted(prompt: str, text: str) -> Any:
    """The reply to a request with this text, or None if the prompt needs a script."""
    if prompt == "extract":
        return {}
    if prompt == "phrase":
        # The last opening tag, since the instructions above it may name the tag too.
        return {"text": text.rpartition("<wording>")[2].partition("</wording>")[0].strip()}
    return None


def completed(prompt: str, reply: dict[str, Any]) -> dict[str, Any]:
    """A scripted reply, with the fields that the script left out."""
    return extracted(kind="other") | reply if prompt == "extract" else reply
