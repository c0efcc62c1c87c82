"""JSON schemas without references, so that whatever reads one need only walk a tree."""

from typing import Any

# Stands where a type holds itself, and gives that type's name.
RECURSION = "x-recursion"


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy of a model's schema, with each `$ref` replaced by its definition."""
    definitions = {f"#/$defs/{name}": shape for name, shape in schema.get("$defs", {}).items()}

    def walk(part: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(part, list):
            return [walk(item, inside) for item in part]
        if not isinstance(part, dict):
            return part
        if not isinstance(reference := part.get("$ref"), str) or reference not in definitions:
            return {key: walk(value, inside) for key, value in part.items()}
        if reference in inside:
            return {RECURSION: reference.rpartition("/")[2]}
        return walk(definitions[reference], (*inside, reference))

    whole: dict[str, Any] = walk({key: value for key, value in schema.items() if key != "$defs"}, ())
    return whole
