"""Finding all that an author's code can reach by name: functions, classes, tables, prompts and actions."""

import dis
import importlib.util
import inspect
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import FunctionType
from typing import Any

from onlyif.flow.actions import Action
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Prompt
from onlyif.flow.source import is_authors, member, outer
from onlyif.flow.tracing import codes_in


def reachable(root: Any, members: Mapping[str, list[Any]] | None = None) -> Iterator[Any]:
    """Everything that the root names, and so on, stopping at prompts, lookups and effects.

    A class's member counts once some code uses its name. So do `members`, which holds by name those of
    classes that the code may use without naming them.
    """
    queue, seen = deque([root]), dict[int, Any]()
    used: set[str] = set()
    waiting: dict[str, list[Any]] = defaultdict(list)
    while queue:
        value = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield value
        if inspect.isclass(value):
            for name, found in members_of(value):
                (queue if name in used or name.startswith("__") else waiting[name]).append(found)
        elif not inspect.isfunction(value):
            queue += _contents(value)
        elif is_authors(value.__globals__):
            queue += _named(value)
            for name in (name for code in codes_in(value.__code__) for name in code.co_names):
                used.add(name)
                queue += [*waiting.pop(name, ()), *(members or {}).get(name, ())]
        else:
            queue += [vars(value).get("__wrapped__")]


@cache
def _authors_module(name: str) -> bool:
    module = sys.modules.get(name)
    return module is None or (hasattr(module, "__file__") and is_authors(vars(module)))


def members_of(cls: type) -> Iterator[tuple[str, Any]]:
    for base in cls.__mro__:
        if _authors_module(base.__module__):
            for name, value in vars(base).items():
                if not name.startswith("__") or _is_written(value):
                    yield name, value


def _is_written(method: Any) -> bool:
    """A function that Python or a dataclass generated is not."""
    code = getattr(inspect.unwrap(method), "__code__", None) if inspect.isfunction(method) else None
    return code is not None and not code.co_filename.startswith("<") and code.co_name != "__annotate__"


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, Action | Prompt | str | bytes | int | float | None):
        return ()
    if isinstance(value, Flow):
        return [value.fn]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if inspect.ismodule(value):
        public = (found for name, found in vars(value).items() if not name.startswith("__"))
        return public if _authors_module(value.__name__) else ()
    if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget]
    held = getattr(value, "__dict__", {}).values()
    return [type(value), *held] if _authors_module(type(value).__module__) else filter(callable, held)


@cache
def _named(fn: FunctionType) -> list[Any]:
    """The globals, closure, defaults and imports that a function uses; for `module.name`, only that name."""
    found = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
    imported = None
    for code in codes_in(fn.__code__):
        dotted = False
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for n, step in enumerate(steps):
            name = step.argval
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and dotted:
                if inspect.ismodule(found[-1]):
                    found[-1] = member(found[-1], name)
                else:
                    found.append(member(found[-1], name))
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") or (
                step.opname == "LOAD_DEREF" and name in fn.__code__.co_freevars
            ):
                found.append(outer(fn, name))
                dotted = True
            else:
                dotted = False
                if step.opname == "IMPORT_NAME":
                    found.append(imported := _imported(fn, name, steps[n - 1].argval, steps[n - 2].argval))
                elif step.opname == "IMPORT_FROM":
                    if found[-1] is imported:
                        found.pop()
                    found.append(member(imported, name))
    return found


def _imported(fn: FunctionType, name: str, parts: tuple[str, ...] | None, level: int) -> Any:
    """The module that an import inside a function names. The application's own are loaded to see."""
    with suppress(Exception):
        name = importlib.util.resolve_name("." * level + name, fn.__globals__.get("__package__"))
        spec = importlib.util.find_spec(top := name.partition(".")[0])
        if spec and is_authors({"__name__": top, "__file__": spec.origin}):
            __import__(name, fromlist=parts or ())
    return sys.modules.get(name)
