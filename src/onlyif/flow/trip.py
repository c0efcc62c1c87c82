"""Values travel between a flow and its calls as JSON. One that would arrive changed is refused."""

import dataclasses
import json
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any, get_args, get_origin

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import to_json

from onlyif.errors import DefinitionError
from onlyif.flow.calls import jsonable

_SCALARS = (str, int, float, bool, type(None))


def parts_of(annotation: Any, path: str, inside: tuple[type, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each type and mark in an annotation, with the path of the value that it describes.

    It looks inside unions, so that `Annotated[str, Trusted] | None` is trusted too.
    """
    yield path, annotation
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation not in inside:
        for name, field in annotation.model_fields.items():
            for part in (field.annotation, *field.metadata):
                yield from parts_of(part, f"{path}.{name}", (*inside, annotation))
    listed = get_origin(annotation) in (list, set, tuple)
    for part in get_args(annotation):
        yield from parts_of(part, f"{path}.*" if listed else path, inside)


def refuse_secrets(annotation: Any, where: str) -> None:
    """A secret is written as asterisks, so any two would be equal when read back."""
    for path, part in parts_of(annotation, where):
        kind = get_origin(part) or part
        if isinstance(kind, type) and issubclass(kind, SecretStr | SecretBytes | Secret):
            raise DefinitionError(
                f"{path} is a {kind.__name__}, whose value JSON does not keep. Use `str` and encrypt "
                "history, or compare the secret inside a lookup."
            )


def is_json(value: Any) -> bool:
    """Whether the value is made only of the types that JSON has."""
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    return all(map(is_json, value)) if type(value) is list else type(value) in _SCALARS


def sent(value: Any, adapter: TypeAdapter[Any], what: str) -> Any:
    """The value as JSON, from which `adapter` gives it back equal and of the same type."""
    try:
        written = json.loads(to_json(jsonable(value), inf_nan_mode="null"))
        back = adapter.validate_python(written, by_name=True)
    except (ValueError, TypeError):
        raise DefinitionError(
            f"{what} is a {type(value).__name__} that cannot be written as JSON and read back as its "
            "declared type. Correct the value or the annotation."
        ) from None
    require_same(value, back, what)
    return written


def require_same(value: Any, back: Any, what: str) -> None:
    if changed := _difference(value, back):
        old, new = (type(side).__name__ for side in changed)
        how = "with another value" if old == new else f"as a {new}"
        whole = "" if changed[0] is value else f" in a {type(value).__name__}"
        raise DefinitionError(
            f"{what} holds a {old}{whole} that would come back from JSON {how}. Declare its exact type, "
            "give each model of a union a Literal field of its own, and keep conversions out of validators."
        )


def _difference(old: Any, new: Any) -> tuple[Any, Any] | None:
    """The first part that is not the same. JSON's own scalars need only be equal: 5 may arrive as 5.0."""
    if type(old) in _SCALARS:
        return None if old == new else (old, new)
    if isinstance(old, Reference) and isinstance(new, Reference):
        return None if old.ref == new.ref else (old, new)
    if type(old) is not type(new):
        return old, new
    if isinstance(old, datetime | time):
        # A zone comes back as its offset, and Python calls the two unequal in the hour that repeats.
        return None if old.isoformat() == new.isoformat() else (old, new)
    ours, theirs = _contents(old), _contents(new)
    if ours is None or theirs is None or len(ours) != len(theirs):
        return None if ours is None and old == new else (old, new)
    return next(filter(None, map(_difference, ours, theirs)), None)


def _contents(value: Any) -> list[Any] | None:
    if isinstance(value, BaseModel):
        return [*(item for _, item in value), value.__pydantic_private__]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(jsonable(item[0])))
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: str(jsonable(item)))
    return list(value) if isinstance(value, list | tuple) else None


class Reference(BaseModel):
    """Stands for content that is stored elsewhere, so it is the same under any of its classes."""

    ref: str
