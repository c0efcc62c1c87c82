"""The schema that a prompt asks for, and the reading of a reply against it."""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from onlyif import limits
from onlyif.errors import faults_of
from onlyif.flow.calls import Result, jsonable
from onlyif.flow.schemas import inlined

# An invalid reply travels in the repair's call beside the input, so it gets only part of a call's room.
INVALID_BYTES = limits.CALL_BYTES // 5
FAULTS = 20
FAULT_BYTES = 500

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, size: int | None = None) -> str:
    """Text that UTF-8 and any database can hold, cut to `size` bytes."""
    text = _UNSTORABLE.sub("\ufffd", text)
    return text if size is None else text.encode()[:size].decode(errors="ignore")


@cache
def schema_of(output: type[BaseModel]) -> dict[str, Any]:
    schema = output.model_json_schema()
    # A model may skip an optional property that is listed before a required one.
    for shape in [schema, *schema.get("$defs", {}).values()]:
        if "properties" in shape:
            required = {name: shape["properties"][name] for name in shape.get("required", ())}
            shape["properties"] = required | shape["properties"]
    return schema


@cache
def _inlined_schema(output: type[BaseModel]) -> Any:
    return inlined(schema_of(output))


def unfenced(text: str) -> str:
    """Servers that do not enforce the schema let a model fence its JSON."""
    return text.strip().removeprefix("```json").strip("`").strip()


def read_reply(text: str, output: type[BaseModel]) -> Result:
    try:
        size = len(text.encode(errors="replace"))
        limits.within("The reply", size, limits.CALL_BYTES, "bytes", "Write less.")
        data = _tidy(json.loads(unfenced(text), strict=False), [_inlined_schema(output)])
        value = jsonable(output.model_validate_json(json.dumps(data), by_name=True))
        size = len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
        limits.within("The reply", size, limits.CALL_BYTES, "bytes", "Write less.")
        return Result(value=value)
    except ValidationError as error:
        faults = faults_of(error)
    except json.JSONDecodeError as error:
        faults = [f"The reply is not JSON: {error}." if text.strip() else "The reply is empty."]
    except Exception as error:  # An author's validator may raise anything, and the reply was paid for.
        faults = [str(error) or type(error).__name__]
    return Result(
        outcome="invalid",
        error="invalid_reply",
        value=storable(text, INVALID_BYTES),
        faults=[storable(fault, FAULT_BYTES) for fault in faults[:FAULTS]],
    )


def _options(schemas: list[Any]) -> Iterator[dict[str, Any]]:
    for schema in filter(None, schemas):
        yield schema
        yield from _options(schema.get("anyOf") or schema.get("oneOf") or [])


def _takes_numbers(schema: dict[str, Any]) -> bool:
    is_mixed_choice = "enum" in schema and "type" not in schema
    return is_mixed_choice or schema.get("type") in ("integer", "number", "boolean")


def _tidy(value: Any, schemas: list[Any]) -> Any:
    """The value with storable text, and each enum member spelled as its type spells it."""
    options = list(_options(schemas))
    if isinstance(value, dict):
        return {
            storable(key): _tidy(item, [o.get("properties", {}).get(key) for o in options])
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_tidy(item, [option.get("items") for option in options]) for item in value]
    members = [m for o in options for m in o.get("enum", [o.get("const")]) if isinstance(m, str)]
    if isinstance(value, str):
        alike = {member for member in members if member.casefold() == value.casefold()}
        return alike.pop() if len(alike) == 1 else storable(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("The reply holds a number that is not finite.")
    # A model may write 8 for the choice "8".
    if isinstance(value, int | float) and json.dumps(value) in members:
        return value if any(map(_takes_numbers, options)) else json.dumps(value)
    return value
