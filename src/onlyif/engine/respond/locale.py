"""Values as a customer is shown them."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from babel import Locale, UnknownLocaleError, dates, lists, numbers

from onlyif.engine.records import Line
from onlyif.flow.flows import Flow
from onlyif.flow.state import Attachment, Money
from onlyif.flow.wording import PLACEHOLDER


class Words(str):
    """Text of the engine's or the author's own, which may be translated. A customer's data never is."""


@cache
def fixed_values(flow: Flow) -> frozenset[str]:
    """The options of the state's `Literal` and `Enum` fields."""
    schemas = [spec.schema.get("items", spec.schema) for spec in flow.fields.values()]
    return frozenset(option for schema in schemas for option in schema.get("enum", ()) if type(option) is str)


def tag(value: Any, flow: Flow) -> Any:
    """A value as JSON that still says how to show it: text, or a [kind, ...] list."""
    match value:
        case bool():
            return ["words", "yes" if value else "no"]
        case Enum():
            return tag(Words(value.value) if isinstance(value.value, str) else value.value, flow)
        case str() if isinstance(value, Words) or value in fixed_values(flow):
            return ["words", str(value)]
        case datetime():
            return ["datetime", value.isoformat()]
        case date() | time():
            return ["date" if isinstance(value, date) else "time", value.isoformat()]
        case Money():
            return ["money", str(value.amount), value.currency]
        case list() | tuple():
            return ["list", *(tag(item, flow) for item in value)]
        case set() | frozenset():
            return tag(sorted(value, key=str), flow)
        case Attachment():
            return value.name
    return "" if value is None else str(value)


def untagged(tagged: Any) -> Any:
    """The value as plain JSON."""
    if isinstance(tagged, str):
        return tagged
    kind, *parts = tagged
    if kind == "money":
        return {"amount": parts[0], "currency": parts[1]}
    return list(map(untagged, parts)) if kind == "list" else parts[0]


def words_in(tagged: Any) -> list[str]:
    if isinstance(tagged, str) or tagged[0] not in ("words", "list"):
        return []
    return tagged[1:] if tagged[0] == "words" else [words for part in tagged[1:] for words in words_in(part)]


@lru_cache(256)
def _locale(language: str | None, default: str) -> Locale:
    own = Locale.parse(default.replace("-", "_"))
    try:
        return own if language in (None, own.language) else Locale.parse(language, sep="-")
    except (UnknownLocaleError, ValueError):
        return own


def decimal_mark(flow: Flow, language: str | None = None) -> str:
    return numbers.get_decimal_symbol(_locale(language, flow.locale))


def show(tagged: Any, flow: Flow, language: str | None = None, words: Mapping[str, str] = {}) -> str:
    """`words` holds translations."""
    if isinstance(tagged, str):
        return tagged
    locale = _locale(language, flow.locale)
    kind, *parts = tagged
    if kind == "words":
        return words.get(parts[0]) or str(parts[0])
    if kind == "list":
        return lists.format_list([show(part, flow, language, words) for part in parts], locale=locale)
    if kind == "money":
        # Unrounded, so that a confirmation shows the very amount.
        return numbers.format_currency(parts[0], parts[1], locale=locale, decimal_quantization=False)
    if kind == "date":
        return dates.format_date(date.fromisoformat(parts[0]), "full", locale)
    if kind == "time":
        return dates.format_time(time.fromisoformat(parts[0]), "short", locale=locale).replace("\u202f", " ")
    moment = datetime.fromisoformat(parts[0])
    moment = moment.astimezone(flow.zone) if moment.tzinfo else moment.replace(tzinfo=flow.zone)
    day, clock = (show(tag(part, flow), flow, language) for part in (moment.date(), moment.time()))
    return f"{day}, {clock} {moment:%Z}"


def own_number(label: str) -> str | None:
    """The number in a label such as "4" or "4 people", which could be taken for its place in a list."""
    found = re.findall(r"\d+", label)
    return found[0] if len(found) == 1 and len(found[0]) <= 2 else None


def is_numbered(labels: list[str]) -> bool:
    """Choices that are numbers themselves are listed without a second number."""
    return not all(map(own_number, labels))


def without_choices(line: Line, flow: Flow) -> str:
    """For the model, which is shown the choices apart."""
    return render(line.model_copy(update={"choices": []}), flow)


def render(
    line: Line,
    flow: Flow,
    wording: str | None = None,
    language: str | None = None,
    words: Mapping[str, str] = {},
) -> str:
    """One pass over the wording, so that braces in a value stay text."""
    if line.verbatim:
        return line.text
    text = PLACEHOLDER.sub(lambda at: show(line.values[at[1]], flow, language, words), wording or line.text)
    labels = [show(label, flow, language, words) for label in line.choices]
    numbered = is_numbered([show(label, flow) for label in line.choices])
    return text + "".join(f"\n{f'{n}.' if numbered else '-'} {label}" for n, label in enumerate(labels, 1))
