"""The wording of a step. The engine and the proof both look it up here."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow
from onlyif.flow.search import reachable
from onlyif.flow.source import is_authors, source_of
from onlyif.flow.steps import WAITING_KINDS, Step
from onlyif.flow.wording import BUILT_IN

# Starts the key under which an author replaces one of the engine's lines.
ENGINE = "engine."


@dataclass(frozen=True)
class EngineStep(Step):
    """A step of the engine's own. It never gets the wording of an author's step of the same name."""


def wording_of(step: Step, flow: Flow, entry: Flow) -> tuple[str, str | None]:
    """The key under which its wording stands or would stand, and that wording."""
    key = step.wording_key
    if not isinstance(step, EngineStep):
        for own in (f"{key}.{step.kind}", key):
            if wording := flow.wording.get(own):
                return own, wording
    key = step.kind if step.kind in WAITING_KINDS else key
    return (ENGINE + key, engine_line(key, flow, entry)) if key in BUILT_IN else (key, None)


def engine_line(key: str, flow: Flow, entry: Flow) -> str:
    for owner in (flow, entry):
        if own_key := replacing_key(key, owner, entry):
            return owner.wording[own_key]
    return BUILT_IN[key]


def replacing_key(key: str, flow: Flow, entry: Flow) -> str | None:
    """The bare key replaces the engine's line too, unless a step of the author's has that name."""
    if flow.wording.get(ENGINE + key):
        return ENGINE + key
    return key if flow.wording.get(key) and key not in texts_in_code(entry) else None


@cache
def texts_in_code(entry: Flow) -> frozenset[str]:
    """Any text in the flows' code that is not only compared. A step's name may be any of them."""
    names: set[str] = set()
    for flow in entry.family.values():
        for part in reachable(flow.fn):
            if isinstance(part, str | Step):
                names.add(part if isinstance(part, str) else part.wording_key)
            elif inspect.isfunction(part) and is_authors(part.__globals__):
                with suppress(DefinitionError):
                    names.update(text for line in source_of(part).node.body for text in _texts(line))
    return frozenset(names)


def _texts(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not isinstance(node, ast.Compare | ast.pattern):
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)
