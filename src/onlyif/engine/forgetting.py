"""Keeping a `Forgotten` field's value, and the message that gave it, from being shown again.

The conversation notes a digest of each such text. Whatever shows stored data passes it through `hidden`.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from onlyif import limits
from onlyif.engine.records import Conversation
from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow

HIDDEN = "••••"
# A date or a decimal is one word. Words of under four characters are too common to hide inside a line,
# except for three digits, which may be a card's security code.
_WORD = re.compile(r"(?=[\w./:-]{4}|\d{3})\w+(?:[./:-]\w+)*")


def forget(conversation: Conversation, value: Any) -> None:
    """Note every text and number in this JSON."""
    known = dict.fromkeys([*conversation.forgotten, *map(digest, _lines(value))])
    conversation.forgotten = list(known)[-limits.FORGOTTEN_TEXTS :]


def hidden(value: Any, forgotten: Collection[str]) -> Any:
    """This JSON without what was forgotten. Only a whole value, line or word matches."""
    if not forgotten or value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):
        return {key: hidden(item, forgotten) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [hidden(item, forgotten) for item in value]
    lines = str(value).split("\n")
    shown = [_line_without(line, forgotten) for line in lines]
    return value if shown == lines else "\n".join(shown)


def forgotten_values(flow: Flow, values: dict[str, Any]) -> dict[str, Any]:
    """Those that belong to a Forgotten field. A key may be a path into one."""
    names = {name.lower() for name, spec in flow.fields.items() if spec.forgotten}
    return {
        path: value
        for path, value in values.items()
        if value is not None and path.strip().partition(".")[0].lower() in names
    }


def masked(flow: Flow, values: dict[str, Any]) -> dict[str, Any]:
    """A request's values, which still tell that a Forgotten field is set."""
    return values | dict.fromkeys(forgotten_values(flow, values), HIDDEN)


def _line_without(line: str, forgotten: Collection[str]) -> str:
    if digest(line.strip()) in forgotten:
        return HIDDEN
    return _WORD.sub(lambda word: HIDDEN if digest(word[0]) in forgotten else word[0], line)


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield from filter(None, map(str.strip, str(value).split("\n")))
