"""Values as a customer is shown them."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from babel import Locale, UnknownLocaleError, dates, lists, numbers

from onlyif.engine.records import Line
from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow
from onlyif.flow.state import Attachment, Money
from onlyif.flow.wording import PLACEHOLDER, Phrase, Words, placeholders


class Joined(str):
    """Text made of values and `Words`, each of which is shown in the customer's language."""

    parts: tuple[Any, ...]

    def __new__(cls, flow: Flow, *parts: Any) -> "Joined":
        joined = super().__new__(cls, "".join(show(tag(part, flow), flow) for part in parts))
        joined.parts = parts
        return joined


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
        case Phrase():
            return _tag_phrase(value, flow)
        case Joined():
            return ["joined", *(tag(part, flow) for part in value.parts)]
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
        case _ if hasattr(value, "as_phrase"):
            return _tag_phrase(value.as_phrase(), flow)
    return "" if value is None else str(value)


def _tag_phrase(phrase: Phrase, flow: Flow) -> list[Any]:
    if not (wording := flow.wording.get(phrase.name)):
        raise DefinitionError(
            f"The phrase {phrase.name!r} has no wording. Add {phrase.name!r} to the wording of {flow.name}."
        )
    if missing := sorted(placeholders(wording) - phrase.values.keys()):
        raise DefinitionError(
            f"The wording of {phrase.name!r} needs {{{missing[0]}}}. Pass {missing[0]}=... to the Phrase."
        )
    values = {name: tag(phrase.values[name], flow) for name in sorted(placeholders(wording))}
    return ["phrase", str(wording), values]


def untagged(tagged: Any) -> Any:
    """The value as plain JSON."""
    if isinstance(tagged, str):
        return tagged
    kind, *parts = tagged
    if kind == "money":
        return {"amount": parts[0], "currency": parts[1]}
    if kind == "phrase":
        return {name: untagged(value) for name, value in parts[1].items()} or parts[0]
    return list(map(untagged, parts)) if kind in ("list", "joined") else parts[0]


def words_in(tagged: Any) -> list[str]:
    """The texts in a value that are the author's or the engine's, and so can be translated."""
    match tagged:
        case ["words", text]:
            return [text]
        case ["phrase", wording, values]:
            own = [wording] if any(map(str.isalpha, PLACEHOLDER.sub("", wording))) else []
            return [*own, *words_in(["list", *(values[name] for name in sorted(values))])]
        case ["list" | "joined", *parts]:
            return [words for part in parts for words in words_in(part)]
    return []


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
    if kind == "phrase":
        return _filled(words.get(parts[0]) or parts[0], parts[1], flow, language, words)
    if kind == "joined":
        return "".join(show(part, flow, language, words) for part in parts)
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


def _filled(
    wording: str, values: Mapping[str, Any], flow: Flow, language: str | None, words: Mapping[str, str]
) -> str:
    """One pass over the wording, so that braces in a value stay text."""
    shown = {name: show(values[name], flow, language, words) for name in placeholders(wording)}
    rows = []
    for row in wording.split("\n"):
        alone = PLACEHOLDER.fullmatch(row.strip()) if "\n" in wording else None
        if alone and not isinstance(value := values[alone[1]], str) and value[0] == "list":
            items = (show(item, flow, language, words) for item in value[1:])
            rows += [f"- {item}" for item in items if item]
        elif not alone or shown[alone[1]]:
            rows.append(PLACEHOLDER.sub(lambda at: shown[at[1]], _without_empty(row, shown)))
    return "\n".join(rows)


def _without_empty(row: str, shown: Mapping[str, str]) -> str:
    """A sentence that was left out leaves no gap."""
    for name in [name for name, text in shown.items() if not text]:
        row = re.sub(rf" \{{{name}\}}(?=[ .,;:!?]|$)|^\{{{name}\}} ", "", row)
    return row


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
    """`wording` replaces the line's own, and `words` holds the translations of its values."""
    if line.verbatim:
        return line.text
    text = _filled(wording or line.text, line.values, flow, language, words)
    if len(line.choices) == 1 and line.values.get("choice") == line.choices[0]:
        # The wording has named it.
        return text
    if not line.lists_choices:
        return text
    labels = [show(label, flow, language, words) for label in line.choices]
    numbered = is_numbered([show(label, flow) for label in line.choices])
    return text + "".join(f"\n{f'{n}.' if numbered else '-'} {label}" for n, label in enumerate(labels, 1))
