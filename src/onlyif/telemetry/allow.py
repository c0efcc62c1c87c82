"""The one allow-list, and the keyed hash that stands for an id."""

import hmac
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from onlyif.errors import Unavailable
from onlyif.settings import Settings

_DROPPED = object()
# Gives the part of a value that may leave, or `_DROPPED`.
Shape = Callable[[Any], Any]


def _of(*types: type) -> Shape:
    return lambda value: value if isinstance(value, types) else _DROPPED


def _text(kept: str, rest: str = "") -> Shape:
    matches = re.compile(f"({kept}){rest}").fullmatch
    return lambda value: found[1] if isinstance(value, str) and (found := matches(value)) else _DROPPED


def _record(value: Any) -> Any:
    return allowed(value) if isinstance(value, Mapping) else _DROPPED


def _branch(value: Any) -> Any:
    """A function's name, the source of a condition in it, and the verdict."""
    is_branch = isinstance(value, list | tuple) and [type(part) for part in value] == [str, str, bool]
    return value if is_branch else _DROPPED


# A key is listed only if its value comes from the application's code or the library's, never from a
# customer or a model. The shape of the value is a second line of defence.
_SHAPES: list[tuple[Shape, str]] = [
    (_record, "turns messages inbox reply step calls effects attempts attempt_log usage"),
    (
        _of(int, float),
        """number turn turns attempt attempts repair repairs seconds status open permanent delivered cost_usd
        input_tokens output_tokens cache_read_tokens cache_write_tokens max_tokens unknown_usage
        missing no_model""",
    ),
    (_of(datetime), "at started ended"),
    (_text(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)?"), "at started ended"),
    (
        _text(r"[^\W\d][\w.-]{0,99}"),
        "flow prompt kind status outcome error calls guards effects operation provider stop_reasons",
    ),
    (_text(r"(?:confirmed|approved)\([^\W\d][\w .-]{0,99}\)"), "guards"),
    # A question may name a path into a field, and a customer may have chosen the keys along it.
    (_text(r"[^\W\d][\w-]{0,99}", r"(?s:\..*)?"), "name question"),
    (_text(r"(?:read|phrase): [a-z]+", r"(?: \(.*\))?"), "notes"),
    (_text(r"hidden: \w{1,100}"), "notes"),
    (_branch, "path"),
    (_text(r"(?s:.+): (?:true|false)"), "conditions"),
    (_text(r"[\w.:@/-]{1,200}"), "model"),
    (_text(r"[0-9a-f]{12}"), "version"),
    (_text(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "run_id origin"),
    (_text(r"anon-[0-9a-f]{20}"), "id conversation"),
    # The exception: a caller gives this one so as to find it again.
    (_text(r".{1,200}"), "correlation_id"),
]
_ALLOWED = {
    key: [shape for shape, listed in _SHAPES if key in listed.split()]
    for _, keys in _SHAPES
    for key in keys.split()
}


def allowed(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record without whatever is not listed, at every depth. An id passes only as its `pseudonym`."""
    kept = ((key, _kept(_ALLOWED[key], value)) for key, value in record.items() if key in _ALLOWED)
    return {key: value for key, value in kept if value is not _DROPPED}


def _kept(shapes: list[Shape], value: Any) -> Any:
    for shape in shapes:
        if (part := shape(value)) is not _DROPPED:
            return part
    if isinstance(value, list | tuple):
        return [part for item in value if (part := _kept(shapes, item)) is not _DROPPED]
    return None if value is None else _DROPPED


def pseudonym(settings: Settings, id: str) -> str:
    """What stands for an id. Without the key, trying every phone number does not find it."""
    key = settings.telemetry_key or _own_key(settings.home)
    return "anon-" + hmac.digest(key.encode(), id.encode(errors="replace"), "sha256").hex()[:20]


@cache
def _own_key(home: Path) -> str:
    file = home / "telemetry.key"
    try:
        if not file.exists():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=home) as draft:
                draft.write(secrets.token_hex(32))
                draft.flush()
                os.fsync(draft.fileno())
                # A link fails if another process got there first, so that all of them use one key.
                with suppress(FileExistsError):
                    file.hardlink_to(draft.name)
        if key := file.read_text().strip():
            return key
        raise OSError("it is empty")
    except OSError as error:
        cause = error.strerror or error
        raise Unavailable(f"The key in {file} cannot be used: {cause}. Set ONLYIF_TELEMETRY_KEY.") from None
