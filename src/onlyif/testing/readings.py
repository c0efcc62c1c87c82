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
    asks: Iterable[str] = (),
    reads: Mapping[str, Mapping[str, Any]] | None = None,
    search: Iterable[str] = (),
    acknowledge: str = "none",
    **fields: Any,
) -> dict[str, Any]:
    """A reply for the `extract` prompt: `extracted(order_id="4522")`.

    `asks` are the message's questions, and `reads` the lookups that the model wants, with their arguments.
    `search` holds the terms by which to find the pages that answer them.
    """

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
        "acknowledge": acknowledge,
        "questions": [asks] if isinstance(asks, str) else list(asks),
        "search": [search] if isinstance(search, str) else list(search),
        "lookups": [
            {"name": name, "arguments": [{"name": key, "value": as_text(v)} for key, v in arguments.items()]}
            for name, arguments in (reads or {}).items()
        ],
    }


def unscripted(prompt: str, text: str) -> Any:
    """The reply to a request with this text, or None if the prompt needs a script."""
    if prompt == "extract":
        return {}
    if prompt == "phrase":
        # The last opening tag, since the instructions above it may name the tag too.
        return {"text": text.rpartition("<wording>")[2].partition("</wording>")[0].strip()}
    if prompt == "check_yes":
        return {"yes": True}
    if prompt == "check_answer":
        return {"supported": True}
    # A test that rewords a line without saying how it is judged gets the author's wording.
    return {"number": 0, "adds": False} if prompt == "check_phrase" else None


def completed(prompt: str, reply: dict[str, Any]) -> dict[str, Any]:
    """A scripted reply, with the fields that the script left out."""
    return extracted(kind="other") | reply if prompt == "extract" else reply
