"""What the code behind a name can do. Only flows are followed path by path; the rest is searched whole."""

import ast
import inspect
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from functools import cache, cached_property
from types import FunctionType
from typing import Any, get_args

from pydantic import BaseModel

from onlyif.analysis import hints
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.actions import Action, Effect, Lookup
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import AnyPrompt, Prompt
from onlyif.flow.search import members_of, reachable
from onlyif.flow.source import Source, is_authors, own_nodes, source_of
from onlyif.flow.steps import STEP_MAKERS, Step
from onlyif.flow.tracing import codes_in

CONSENT_TESTS = (context.confirmed, context.approved, context.declined)
# Methods that change their object, and functions that change their first argument.
MUTATING_METHODS = {
    *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "add", "discard", "update"),
    *("setdefault", "popitem", "appendleft", "popleft", "difference_update", "intersection_update"),
    *("__setattr__", "__delattr__", "__setitem__", "__delitem__", "__iadd__", "__ior__"),
}
_MUTATING_FUNCTIONS = {
    *("setattr", "delattr", "setitem", "delitem", "iadd", "shuffle", "heappush", "heappop", "insort"),
    *("exec", "eval"),
}
_MAKE_NEW = {"list", "dict", "set", "sorted", "split", "copy", "model_copy", "Counter", "defaultdict"}
# What these modules offer gives the same answer for the same arguments, but for the clocks and `_ONE_OFF`.
_PURE_MODULES = {
    "builtins",
    "datetime",
    "decimal",
    "math",
    "re",
    "statistics",
    "zoneinfo",
    "logging",
    "onlyif",
}
_ONE_OFF = (next, id, input, open, context.correlation_id)
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter, time.localtime, time.gmtime)


def among(value: object, options: Iterable[object]) -> bool:
    return any(value is option for option in options)


@dataclass
class Reachable:
    """What using something may lead to. The bodies of lookups and effects run elsewhere, and are left out."""

    calls: list[Action[..., Any] | AnyPrompt] = field(default_factory=list)
    functions: list[Any] = field(default_factory=list)
    makes_steps: bool = False
    pure: bool = True

    @property
    def reads_consent(self) -> bool:
        return any(among(fn, CONSENT_TESTS) for fn in self.functions)

    @property
    def repeatable(self) -> bool:
        """Whether two calls with the same arguments give equal results."""
        return self.pure and not (self.mutates or self.reads_consent)

    @cached_property
    def mutates(self) -> bool:
        return any(map(_mutates, self.functions))

    @cached_property
    def clock(self) -> str | None:
        return next((fn.__qualname__ for fn in self.functions if _is_clock(fn)), None)

    @property
    def bodies(self) -> list[Action[..., Any]]:
        """The lookups and effects whose functions are reached without their activities."""
        return [fn.onlyif_action for fn in self.functions if "onlyif_action" in getattr(fn, "__dict__", ())]

    @property
    def guarded_read(self) -> str | None:
        return next((call.name for call in self.calls if isinstance(call, Lookup) and call.guards), None)

    @property
    def writes(self) -> str | None:
        names = [call.name for call in [*self.calls, *self.bodies] if isinstance(call, Effect)]
        return names[0] if names else "remember" if among(context.remember, self.functions) else None


class Reach:
    def __init__(self, flow: Flow) -> None:
        # The members of the classes that the flow's values can have, since `x.name` may be any of them.
        self.members: dict[str, list[Any]] = defaultdict(list)
        self._known: dict[int, tuple[Any, Reachable]] = {}
        found = list(reachable(flow.fn))
        types = [flow.state, *flow.events.values(), *filter(inspect.isclass, found)]
        types += [hint for call in found if isinstance(call, Action) for hint in call.hints.values()]
        types += [call.output for call in found if isinstance(call, Prompt)]
        seen: set[type] = set()
        parts = (part for hint in types for part in parts_of(hint, seen))
        for cls in dict.fromkeys(filter(inspect.isclass, parts)):
            for name, value in members_of(cls):
                self.members[name].append(value)
        self.guards = [
            guard.check
            for call in self.of(flow.fn).calls
            if isinstance(call, Action)
            for guard in call.guards
        ]

    def of(self, root: Any) -> Reachable:
        if id(root) not in self._known:
            found = Reachable()
            for value in reachable(root, self.members):
                if isinstance(value, Action | Prompt):
                    found.calls.append(value)
                elif inspect.isroutine(value):
                    found.functions.append(value)
                found.pure &= _is_pure(value)
                found.makes_steps |= isinstance(value, Step) or among(value, (Step, *STEP_MAKERS))
            self._known[id(root)] = (root, found)
        return self._known[id(root)][1]

    def effect_inside(self, action: Action[..., Any]) -> str | None:
        """Another effect, or a guarded lookup, that the body of a lookup or effect can run."""
        found = [action]
        for known in found:
            body = self.of(known.body)
            found += [c for c in [*body.calls, *body.bodies] if isinstance(c, Action) and c not in found]
        return next((other.name for other in found[1:] if isinstance(other, Effect) or other.guards), None)


def _is_pure(value: Any) -> bool:
    if inspect.isfunction(value) and is_authors(value.__globals__):
        return not inspect.isgeneratorfunction(value)
    if isinstance(value, Iterator) or among(value, _ONE_OFF):
        return False
    owner = getattr(value, "__self__", value) if inspect.isbuiltin(value) else value
    if not (inspect.isclass(owner) or inspect.isfunction(owner) or inspect.ismodule(owner)):
        owner = type(owner)
    module = owner.__name__ if inspect.ismodule(owner) else owner.__module__
    return module.partition(".")[0] in _PURE_MODULES or (inspect.isclass(owner) and issubclass(owner, Enum))


def _is_clock(routine: Any) -> bool:
    owner = getattr(routine, "__self__", None)
    if inspect.isclass(owner) and issubclass(owner, date):
        return routine.__name__ in ("now", "utcnow", "today")
    return among(routine, _CLOCKS)


def _declared(source: Source, node: ast.expr | None, within: tuple[str, ...] = ()) -> Any:
    """An expression's type, as far as the function's annotations and literals tell it."""
    match node:
        case ast.Constant():
            return type(node.value)
        case ast.Call():
            numeric = _last_name(node.func) in ("timedelta", "len", "int", "float", "round", "Decimal")
            fn = source.resolve(node.func)
            return float if numeric else hints.declared(fn) if inspect.isfunction(fn) else None
        case ast.Attribute():
            return hints.of_attribute(_declared(source, node.value, within), node.attr)
        case ast.BinOp():
            return hints.common(
                hints.scalar(_declared(source, side, within)) for side in (node.left, node.right)
            )
        case ast.Name(id=name) if name not in within:
            found = [_declared(source, value, (*within, name)) for value in _plain_bindings(source, name)]
            return hints.declared(source.fn, name) or hints.common(found)
    return None


def _plain_bindings(source: Source, name: str) -> list[ast.expr | None]:
    """What is assigned to a local name, leaving out `+=` and its kin."""
    values = list(source.bindings.get(name, [None]))
    for node in own_nodes(source.node):
        if isinstance(node, ast.AugAssign) and ast.unparse(node.target) == name and None in values:
            values.remove(None)
    return values


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _mutates(fn: Any) -> bool:
    if inspect.isfunction(fn) and is_authors(fn.__globals__):
        return _lines_mutate(fn)
    name = getattr(fn, "__name__", "")
    return name in _MUTATING_FUNCTIONS or (name in MUTATING_METHODS and inspect.ismethoddescriptor(fn))


@cache
def _lines_mutate(fn: FunctionType) -> bool:
    """Whether the function's own lines may change an object that it did not make."""
    if fn.__code__.co_name == "<lambda>":
        return bool(MUTATING_METHODS & {name for code in codes_in(fn.__code__) for name in code.co_names})
    try:
        source = source_of(fn)
    except DefinitionError:
        return True
    own = {"self"} if fn.__name__ in ("__init__", "__post_init__") else set()
    own |= {name for name in source.bindings if all(map(is_new, _plain_bindings(source, name)))}
    for node in ast.walk(source.node):
        # What `getattr(x, name)()` calls is not known.
        if isinstance(node, ast.Global | ast.Nonlocal) or (
            type(node) is ast.Call and type(node.func) is ast.Call
        ):
            return True
    return any(not (isinstance(node, ast.Name) and node.id in own) for node in changed_in(source))


def changed_in(source: Source) -> Iterator[ast.expr]:
    """The expressions whose objects a function's lines may change in place."""
    for node in ast.walk(source.node):
        if isinstance(node, ast.AugAssign):
            by_number = hints.scalar(_declared(source, node.value)) is float and not isinstance(
                node.op, ast.Mult
            )
            if not (by_number or hints.scalar(_declared(source, node.target))):
                yield node.target
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            not isinstance(node.ctx, ast.Load) or _last_name(node) in MUTATING_METHODS
        ):
            yield node.value


def is_new(node: ast.expr | None) -> bool:
    """Whether the expression makes an object that nothing else holds yet."""
    if isinstance(node, ast.Call):
        return _last_name(node.func) in _MAKE_NEW
    displays = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp
    return isinstance(node, displays | ast.Constant | ast.JoinedStr | ast.BinOp)


def parts_of(annotation: Any, seen: set[type]) -> Iterator[Any]:
    """Every type in an annotation, and in the fields of the models that it names."""
    yield annotation
    inner = list(get_args(annotation))
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation not in seen:
        seen.add(annotation)
        inner += [field.annotation for field in annotation.model_fields.values()]
    for part in inner:
        yield from parts_of(part, seen)
