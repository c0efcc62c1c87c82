"""What declared types say about a value: whether it can change in place, and which strings it can be."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import StrEnum
from numbers import Number
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

# A table with more strings than this is data, not a list of steps' names.
MOST_NAMES = 64


@dataclass(frozen=True)
class Template:
    """The type of a string put together at run time, with `*` for each part that is not known."""

    text: str


@dataclass(frozen=True)
class Method:
    """The type of a bound method that gives the same answer for the same arguments."""

    returns: Any


_TEXT_METHODS = {
    "strip",
    "lstrip",
    "rstrip",
    "lower",
    "upper",
    "casefold",
    "title",
    "replace",
    "join",
    "format",
}


def options(hint: Any) -> list[Any]:
    """The members of a union, without None or marks."""
    if get_origin(hint) is Annotated:
        return options(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [option for part in get_args(hint) for option in options(part)]
    return [] if hint in (None, type(None)) else [hint]


def classes(hint: Any) -> list[type]:
    """The classes that a value of this type can have. `object` stands for any."""
    origin = get_origin(hint)
    if origin is Annotated:
        return classes(get_args(hint)[0])
    if origin in (Union, UnionType):
        return [cls for part in get_args(hint) for cls in classes(part)]
    if origin is Literal:
        return list(dict.fromkeys(map(type, get_args(hint))))
    if isinstance(hint, NewType):
        return classes(hint.__supertype__)
    cls = NoneType if hint is None else origin or hint
    return [cls if inspect.isclass(cls) and cls is not Any else object]


def may_serve_as(given: type, wanted: type) -> bool:
    """False only if no value of the one class can pass for the other."""
    if any(issubclass(given, kind) and issubclass(wanted, kind) for kind in (Number, str, Mapping)):
        return True
    try:
        return issubclass(given, wanted) or issubclass(wanted, given)
    except TypeError:
        # A TypedDict or a protocol cannot be asked.
        return True


def _sole(hint: Any) -> Any:
    return found[0] if len(found := options(hint)) == 1 else None


def scalar(hint: Any) -> type | None:
    """`float` for numbers and times, `str` for text. Both are ordered, and never change in place."""
    if isinstance(hint, Template) or texts(hint):
        return str
    for kind, bases in ((str, str), (float, int | float | Decimal | date | time | timedelta)):
        if (found := options(hint)) and all(inspect.isclass(o) and issubclass(o, bases) for o in found):
            return kind
    return None


def texts(hint: Any) -> list[str]:
    """Every string of this type, if there are only so many."""
    hint = _sole(hint)
    listed = inspect.isclass(hint) and issubclass(hint, StrEnum)
    values = list(hint if listed else get_args(hint) if get_origin(hint) is Literal else ())
    return list(map(str, values)) if all(isinstance(value, str) for value in values) else []


def one_of(values: Iterable[object]) -> Any:
    """The narrowest type of these values that the proof has a use for."""
    values = tuple(values)
    if 0 < len(values) <= MOST_NAMES and all(type(value) is str for value in values):
        return Literal[values]
    return common(map(type, values))


def list_of(item: Any) -> Any:
    return GenericAlias(list, (item,))


def dict_of(key: Any, value: Any) -> Any:
    return GenericAlias(dict, (key, value))


def common(hints: Iterable[Any]) -> Any:
    """A type that covers all of these, or None."""
    found = list(hints)
    if found and all(hint == found[0] for hint in found):
        return found[0]
    if found and all(map(texts, found)):
        return one_of(text for hint in found for text in texts(hint))
    return kinds.pop() if len(kinds := set(map(scalar, found))) == 1 else None


def _of_field(hint: Any, name: str) -> Any:
    hint = _sole(hint)
    if inspect.isclass(hint) and issubclass(hint, BaseModel) and name in hint.model_fields:
        return hint.model_fields[name].annotation
    return declared(hint, name) if is_dataclass(hint) else None


def of_attribute(hint: Any, name: str) -> Any:
    hint = _sole(hint)
    if scalar(hint):
        return Method(str if name in _TEXT_METHODS else None)
    if get_origin(hint) is dict and name in ("keys", "values", "items"):
        key, value = get_args(hint)
        return Method(
            list_of({"keys": key, "values": value, "items": GenericAlias(tuple, (key, value))}[name])
        )
    member = inspect.getattr_static(hint, name, None) if inspect.isclass(hint) else None
    if isinstance(member, property):
        return declared(member.fget)
    return _of_field(hint, name)


def has_method(hint: Any, name: str) -> bool:
    return inspect.isclass(cls := _sole(hint)) and inspect.isfunction(inspect.getattr_static(cls, name, None))


def of_position(hint: Any, index: int) -> Any:
    """The type of one part of a value that is unpacked."""
    parts = get_args(_sole(hint))
    return (
        parts[index]
        if get_origin(_sole(hint)) is tuple and ... not in parts and parts[index:]
        else of_item(hint)
    )


def of_item(hint: Any, indexed: bool = False) -> Any:
    """The type of what a loop over the value gives or, if `indexed`, of `value[key]`."""
    origin, parts = get_origin(_sole(hint)), get_args(_sole(hint))
    if origin in (dict, Mapping):
        return parts[indexed]
    return common(part for part in parts if part is not ...) if origin in (list, set, tuple) else None


def at_path(hint: Any, path: str) -> Any:
    """The type at `items.0.size` or `items.*.size`, or None if there is no such part."""
    for part in path.split("."):
        is_index = (part == "*" or part.isdecimal()) and get_origin(_sole(hint)) is not dict
        hint = of_item(hint) if is_index else _of_field(hint, part)
    return hint


def declared(owner: Any, name: str = "return") -> Any:
    # An annotation that is a string may name what is imported only for type checkers.
    with suppress(Exception):
        return get_type_hints(owner).get(name)
    return None
