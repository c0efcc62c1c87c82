"""One value: from what a model, a form or a person wrote, to JSON of the field's type."""

import json
import re
import unicodedata
from contextlib import suppress
from copy import deepcopy
from datetime import date, datetime, time
from decimal import Decimal
from itertools import pairwise
from traceback import walk_tb
from typing import Any

from babel.numbers import NumberFormatError, parse_decimal
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from onlyif.engine.dates import find_date, find_time, is_only_a_moment
from onlyif.engine.words import true_or_false
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow.calls import jsonable
from onlyif.flow.flows import Flow
from onlyif.flow.state import State
from onlyif.flow.trip import require_same
from onlyif.flow.wording import Words

# In place of a value: {DESCRIBED: "the address on my other order"}, for the records to settle later.
DESCRIBED = "$described"


class Unusable(ValueError):
    """Its reason holds nothing that the customer wrote, so a model may translate it."""

    def __str__(self) -> Words:
        return Words(self.args[0])


def root(path: str) -> str:
    return path.partition(".")[0]


def schema_at(flow: Flow, path: str) -> dict[str, Any]:
    name, *steps = path.split(".")
    schema = flow.fields[name].schema
    for part in steps:
        schema = schema.get("items") or schema.get("properties", {}).get(part, {})
    return schema


def value_at(state: dict[str, Any], path: str) -> Any:
    value: Any = state
    try:
        for part in path.split("."):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, ValueError, TypeError):
        return None
    return value


def with_value(state: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """A copy of the state with one value set, or with None, back at its default."""
    parent_path, _, last = path.rpartition(".")
    state = deepcopy(state) if parent_path else dict(state)
    parent = value_at(state, parent_path) if parent_path else state
    if isinstance(parent, dict):
        parent[last] = value
        if value is None:
            del parent[last]
    elif isinstance(parent, list) and last.isdecimal() and int(last) < len(parent):
        parent[int(last) : int(last) + 1] = [] if value is None else [value]
    else:
        raise ValueError(f"there is no {path}")
    return state


def with_room(flow: Flow, state: dict[str, Any], path: str) -> dict[str, Any]:
    """A copy of the state that has the rows and models which this path goes through."""
    name, *steps = path.split(".")
    if not steps:
        return state
    state = deepcopy(state)
    default = flow.state.model_fields[name].get_default(call_default_factory=True)
    parent: Any = state
    state.setdefault(name, jsonable(default))
    for part, following in pairwise([name, *steps]):
        key = int(part) if part.isdecimal() and isinstance(parent, list) else part
        if not value_at(parent, part):
            parent[key] = [] if following.isdecimal() else {}
        parent = parent[key]
        if isinstance(parent, list):
            parent += [{} for _ in range(len(parent), int(following) + 1)]
    return state


def renamed(flow: Flow, stored: dict[str, Any]) -> dict[str, Any]:
    """Stored values under the names that their fields have now."""
    names = {old: spec.name for spec in flow.fields.values() for old in spec.was if old not in flow.fields}
    return {names.get(name, name): value for name, value in stored.items()}


def load(flow: Flow, stored: dict[str, Any]) -> State:
    try:
        return flow.state.model_validate(stored)
    except ValidationError as error:
        raise DefinitionError(
            f"The stored state does not fit {flow.state.__name__}: {'; '.join(faults_of(error))}. "
            "Make the field's type accept its stored value, or set the field again."
        ) from None


def is_number(schema: dict[str, Any]) -> bool:
    """A Decimal's schema is a number or a string."""
    return any(option.get("type") in ("integer", "number") for option in schema.get("anyOf", [schema]))


def readings_of(number: str, locale: str) -> list[Decimal]:
    """What typed digits can mean: first in this locale, then with the decimal point or comma of others."""
    found = []
    for convention in (locale.replace("-", "_"), "en_US", "de_DE", "fr_FR"):
        with suppress(NumberFormatError):
            spaced = unicodedata.normalize("NFKC", re.sub(r"^(-?)(?=[.,])", r"\g<1>0", number)).replace(
                " ", "\u202f"
            )
            found.append(parse_decimal(spaced, convention, strict=True))
    return [value for value in dict.fromkeys(found) if value.is_finite()]


def _number(text: str, locale: str) -> str:
    """A model and a caller write numbers as JSON does. Any other spelling is read as a person's."""
    text = text.strip("$€£ ")
    if re.fullmatch(r"-?\d+(?:\.\d+)?", text):
        return text
    if not (found := readings_of(text, locale)):
        raise Unusable("it is not a number")
    return str(found[0])


def _moment(text: str, form: str, now: datetime, day: date | None) -> date | time | datetime:
    """In the flow's zone. `day` is the date that a time belongs to, on which its offset depends."""
    with suppress(ValueError, OverflowError):
        if form == "date-time" and ":" in text:
            moment = datetime.fromisoformat(text)
            return moment.astimezone(now.tzinfo) if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    if form == "time" and re.fullmatch(r"\d\d:\d\d(?::[\d.]+)?(?:Z|[-+]\d\d:?\d\d)?", text):
        theirs = datetime.combine(day or now.date(), time.fromisoformat(text))
        ours = theirs.astimezone(now.tzinfo) if theirs.tzinfo else theirs
        if ours.date() != theirs.date():
            raise Unusable(f"that is another day here, so please give the day and time in {now:%Z}")
        return ours.time()
    found_day = find_date(text, now) if form != "time" else now.date()
    clock = find_time(text) if form != "date" else now.time()
    if found_day is None or clock is None or not is_only_a_moment(text):
        raise Unusable(f"it is not a {form.replace('-', ' and ')} that I can read")
    if form == "date-time":
        return datetime.combine(found_day, clock, now.tzinfo)
    return clock if form == "time" else found_day


def from_text(value: Any, schema: dict[str, Any], flow: Flow, state: dict[str, Any], now: datetime) -> Any:
    """The value that text stands for, where pydantic would refuse the text or misread it."""
    kind, form = schema.get("type"), schema.get("format")
    if isinstance(value, list):
        return [from_text(item, schema.get("items", {}), flow, state, now) for item in value]
    if not isinstance(value, str):
        return value
    value = value.strip()
    if "enum" in schema:
        return next(
            (option for option in schema["enum"] if str(option).casefold() == value.casefold()), value
        )
    if kind == "boolean" and (verdict := true_or_false(value)) is not None:
        return verdict
    if is_number(schema):
        return _number(value, flow.locale)
    if form in ("date", "time", "date-time"):
        days = [
            state[n]
            for n, spec in flow.fields.items()
            if spec.schema.get("format") == "date" and state.get(n)
        ]
        return _moment(value, form, now, date.fromisoformat(days[0]) if days else None)
    if kind in ("array", "object"):
        with suppress(json.JSONDecodeError, RecursionError):
            if isinstance(parsed := json.loads(value), list | dict):
                return from_text(parsed, schema, flow, state, now)
        return from_text([value], schema, flow, state, now) if kind == "array" else value
    return value


def _expected_form(flow: Flow, name: str) -> str:
    """A regular expression means nothing to a customer."""
    field = flow.state.model_fields[name]
    if field.examples:
        return f"it should look like {field.examples[0]}"
    hint = f" ({field.description.rstrip('.')})" if field.description else ""
    return f"it is not in the form that I need{hint}"


def _has_fixed_text(fault: ErrorDetails) -> bool:
    """True of pydantic's own limits, and of a validator's message that stands in its code as it is."""
    if isinstance(error := fault.get("ctx", {}).get("error"), Exception):
        return any(str(error) in frame.f_code.co_consts for frame, _ in walk_tb(error.__traceback__))
    return bool(
        re.search(r"^(?:greater|less)_than|too_(?:short|long)$|^(?:literal_error|enum)$", fault["type"])
    )


def accept(flow: Flow, state: dict[str, Any], path: str, value: Any, now: datetime) -> dict[str, Any]:
    """The state with this value in it, validated. ValueError says what is wrong with the value."""
    name = root(path)
    state = with_value(state, path, jsonable(from_text(value, schema_at(flow, path), flow, state, now)))
    if name not in state:
        return state
    try:
        typed = flow.state.model_validate(state)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "string_pattern_mismatch":
            raise Unusable(_expected_form(flow, name)) from None
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        reason = reason[:1].lower() + reason[1:] if reason[1:2].islower() else reason
        raise (Unusable if _has_fixed_text(fault) else ValueError)(reason) from None
    state = state | typed.model_dump(mode="json", include={name})
    where = f"The field {flow.state.__name__}.{name}"
    require_same(getattr(typed, name), getattr(load(flow, state), name), where)
    return state


def writable(flow: Flow, changes: dict[str, Any]) -> dict[str, Any]:
    """Only the changes that a customer's words may make: no invented, trusted or attachment field."""
    names = {name.lower(): name for name, spec in flow.fields.items() if spec.extractable}
    paths = ((path.strip().partition("."), value) for path, value in changes.items())
    return {
        names[name.lower()] + dot + rest: value for (name, dot, rest), value in paths if name.lower() in names
    }
