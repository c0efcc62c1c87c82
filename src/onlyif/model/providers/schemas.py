"""Adapting a reply's JSON schema to what a provider takes. The reply is still checked against the whole."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]


def with_bounds_in_words(schema: Schema, *keywords: str) -> Schema:
    """The schema with these keywords moved into descriptions, where the model can still read them."""

    def move(part: Schema) -> Schema:
        bounds = ", ".join(f"{keyword}: {part[keyword]}" for keyword in keywords if keyword in part)
        if not bounds:
            return part
        kept = {key: value for key, value in part.items() if key not in keywords}
        return kept | {"description": f"{part.get('description', '')} ({bounds})".strip()}

    return _rewritten(schema, move)


def with_typed_choices(schema: Schema) -> Schema:
    """The schema with `"type": "string"` on each choice of texts. Without it a model writes 8 for "8"."""

    def add_type(part: Schema) -> Schema:
        members = part.get("enum") or [part.get("const")]
        return part | {"type": "string"} if all(isinstance(member, str) for member in members) else part

    return _rewritten(schema, add_type)


def _rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with every subschema changed. A property that is named like a keyword is left alone."""

    def walk(part: Any) -> Any:
        if isinstance(part, list):
            return [walk(item) for item in part]
        return _rewritten(part, change) if isinstance(part, dict) else part

    copy = dict(schema)
    for key in copy.keys() & {"properties", "$defs"}:
        copy[key] = {name: walk(part) for name, part in copy[key].items()}
    for key in copy.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf"}:
        copy[key] = walk(copy[key])
    return change(copy)
