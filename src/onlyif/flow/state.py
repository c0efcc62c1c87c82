"""A flow's state, and the marks that say how each field is written, kept and cleared."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from onlyif.errors import DefinitionError
from onlyif.flow.schemas import RECURSION, inlined
from onlyif.flow.trip import Reference, parts_of, refuse_secrets


class State(BaseModel):
    """What one request knows. Every field has a default, and a flow never assigns to one."""

    model_config = ConfigDict(frozen=True)


# The field that a flow with instructions is given, for what the customer reports.
REPORTED = "reported"


class Mark(Enum):
    KEPT = "outlives its request, and is shared by name with the other flows of the conversation"
    TRUSTED = "is written only by the caller or by `remember`, never from the customer's words"
    CHOSEN = "can only take a value that the flow offered as a choice"
    FORGOTTEN = "is for the flow alone: no later prompt, reply, list or export shows it"


Kept, Trusted, Chosen, Forgotten = Mark.KEPT, Mark.TRUSTED, Mark.CHOSEN, Mark.FORGOTTEN


class RestsOn:
    """The field is cleared when one of these changes, unless the same message gives it."""

    def __init__(self, *fields: str) -> None:
        self.fields = fields


@dataclass(frozen=True)
class Was:
    """The field's former name, under which waiting conversations still hold it."""

    name: str


class Reads:
    """How to find the field in a message when no model is configured.

    Either a pattern, matched without case, whose first matching group is the value, or a function
    of the text and its arrival time. `asked` is a looser pattern, used while the field is being asked for.
    """

    def __init__(self, how: str | Callable[[str, datetime], object], *, asked: str | None = None) -> None:
        self.how = re.compile(how, re.I) if isinstance(how, str) else how
        self.asked = re.compile(asked, re.I) if asked else None


class Attachment(Reference):
    """A file in the content store. Only a caller can attach one; `await onlyif.read(it)` gives its bytes."""

    model_config = ConfigDict(frozen=True)

    name: str
    media_type: str
    size: int


class Photo(Attachment):
    """An attachment whose bytes were decoded as an image."""

    @field_validator("media_type")
    @classmethod
    def _is_image(cls, media_type: str) -> str:
        if not media_type.startswith("image/"):
            raise ValueError("the file is not an image")
        return media_type


class Artifact(Attachment):
    """A file that a lookup or effect made with `save`. Those in the state are a result's downloads."""

    artifact: bool = True


class Money(BaseModel):
    """An amount that replies show in the customer's locale."""

    model_config = ConfigDict(frozen=True)

    amount: Decimal
    currency: str


@dataclass(frozen=True)
class FieldSpec:
    name: str
    about: str
    schema: dict[str, Any]
    kept: bool
    trusted: bool
    forgotten: bool
    # The paths that can only take an offered value: the field itself, or parts such as `swaps.*.size`.
    chosen: frozenset[str]
    attachment: bool
    rests_on: tuple[str, ...]
    was: tuple[str, ...]
    reads: Reads | None

    def is_chosen(self, path: str) -> bool:
        return any(f"{starred(path)}.".startswith(f"{chosen}.") for chosen in self.chosen)

    @property
    def extractable(self) -> bool:
        return not (self.trusted or self.attachment)


def starred(path: str) -> str:
    """`swaps.0.size` as `swaps.*.size`."""
    return re.sub(r"\.\d+\b", ".*", path)


def _plain(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_plain, schema))
    if not isinstance(schema, dict):
        return schema
    options = [option for option in schema.get("anyOf", []) if option != {"type": "null"}]
    if len(options) == 1:
        return _plain(options[0])
    return {
        key: _plain(value)
        for key, value in schema.items()
        if key not in ("title", "default", RECURSION) or isinstance(value, dict)
    }


def plain_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A JSON schema without references, nulls or labels: what a reader needs to know of a type."""
    plain: dict[str, Any] = _plain(inlined(schema))
    return plain


@cache
def fields_of(state: type[State]) -> dict[str, FieldSpec]:
    schema = inlined(state.model_json_schema(by_alias=False))
    specs = {}
    for name, field in state.model_fields.items():
        where = f"{state.__name__}.{name}"
        if field.is_required() or field.alias:
            raise DefinitionError(f"{where} must have a default and no alias. Write `... | None = None`.")
        refuse_secrets(field.annotation, where)
        marks = [(name, mark) for mark in field.metadata] + list(parts_of(field.annotation, name))
        parts = [mark for path, mark in marks if path in (name, f"{name}.*")]
        for path, mark in marks:
            if path.removesuffix(".*") != name and (mark is Kept or isinstance(mark, RestsOn | Was)):
                raise DefinitionError(
                    f"{state.__name__}.{path}: only a whole field can be Kept, RestsOn or Was."
                )
        # One trusted part, or one file, closes the whole field to a model.
        everything = [mark for _, mark in marks]
        rests_on = tuple(other for part in parts if isinstance(part, RestsOn) for other in part.fields)
        if unknown := set(rests_on) - set(state.model_fields):
            raise DefinitionError(
                f"{where} rests on {min(unknown)!r}, which is not a field. Correct the name."
            )
        shape = _plain(schema["properties"][name])
        specs[name] = FieldSpec(
            name=name,
            about=field.description or "",
            schema={key: value for key, value in shape.items() if key != "description"},
            kept=Kept in parts,
            trusted=Trusted in everything,
            forgotten=Forgotten in everything,
            chosen=frozenset(path.removesuffix(".*") for path, mark in marks if mark is Chosen),
            attachment=any(isinstance(part, type) and issubclass(part, Attachment) for part in everything),
            rests_on=rests_on,
            was=tuple(part.name for part in parts if isinstance(part, Was)),
            reads=next((part for part in parts if isinstance(part, Reads)), None),
        )
    return specs


def with_report(state: type[State]) -> type[State]:
    """The state of a flow that awaits `instruct`."""
    if REPORTED in state.model_fields:
        raise DefinitionError(f"`instruct` needs the field {REPORTED!r} of {state.__name__}. Rename yours.")
    about = "What they report after doing as they were last told. Null if they have yet to do it"
    field: Any = {REPORTED: (Annotated[str | None, Chosen], Field(None, description=about))}
    made: type[State] = create_model(state.__name__, __base__=state, __module__=state.__module__, **field)
    return made


def artifacts_in(value: Any) -> Iterator[Artifact]:
    """The artifacts in a state's JSON."""
    if (
        isinstance(value, dict)
        and value.get("artifact") is True
        and value.keys() == Artifact.model_fields.keys()
    ):
        yield Artifact.model_validate(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from artifacts_in(item)
