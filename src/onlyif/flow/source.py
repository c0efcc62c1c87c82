"""An author's function as a syntax tree: what its names mean, and what its conditions are called."""

import ast
import builtins
import inspect
import linecache
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeGuard

from onlyif.errors import DefinitionError

Function = ast.FunctionDef | ast.AsyncFunctionDef
# What `Source.resolve` gives for an expression whose value is known only when it runs.
UNKNOWN: Any = object()
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _Returns(ast.NodeTransformer):
    """`return a if test else b` is a branch like any other."""

    def visit(self, node: ast.AST) -> Any:
        # Most of a file is expressions, and none of them holds a statement.
        return node if isinstance(node, ast.expr) else super().visit(node)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        if not isinstance(node.value, ast.IfExp):
            return node
        sides = (node.value.body, node.value.orelse)
        yes, no = (self.visit_Return(ast.copy_location(ast.Return(side), side)) for side in sides)
        return ast.copy_location(ast.If(node.value.test, [yes], [no]), node)


def parse(text: str) -> ast.Module:
    tree: ast.Module = _Returns().visit(ast.parse(text))
    return tree


_parse_once = lru_cache(maxsize=16)(parse)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child
            yield from _statements(child)


def find(module: ast.Module, code: CodeType) -> Function | None:
    for node in _statements(module):
        if isinstance(node, Function) and node.name == code.co_name:
            places: list[ast.stmt | ast.expr] = [*node.decorator_list, node]
            if places[0].lineno == code.co_firstlineno:
                return node
    return None


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Everything under a node in source order, except the insides of the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Function | ast.Lambda):
            yield from own_nodes(child)


def bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.arg):
        return node.arg
    return node.rest if isinstance(node, ast.MatchMapping) else getattr(node, "name", None)


def always_matches(case: ast.match_case) -> bool:
    return isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard


def labels_of(function: Function) -> dict[ast.AST, str]:
    """Each `if`, `for` and `case`, by its condition's source. A repeated condition is numbered."""
    texts: dict[ast.AST, str] = {}
    for node in own_nodes(function):
        if isinstance(node, ast.If):
            text = ast.unparse(node.test)
            texts[node] = text[1:-1] if isinstance(node.test, ast.NamedExpr) else text
        elif isinstance(node, ast.For):
            texts[node] = f"for {ast.unparse(node.target).strip('()')} in {ast.unparse(node.iter)}"
        elif isinstance(node, ast.Match):
            for case in node.cases:
                if not always_matches(case):
                    guard = f" if {ast.unparse(case.guard)}" if case.guard else ""
                    texts[case] = f"{ast.unparse(node.subject)} matches {ast.unparse(case.pattern)}{guard}"
    seen: Counter[str] = Counter()
    for node, text in texts.items():
        seen[text] += 1
        if seen[text] > 1:
            texts[node] = f"{text} #{seen[text]}"
    return texts


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] == "onlyif"


def is_authors(namespace: dict[str, Any]) -> bool:
    """Whether a module is the application's: it is not installed, or else it is written with onlyif."""
    if _in_library(namespace.get("__name__")):
        return False
    file = namespace.get("__file__") or ""
    return not file.startswith(_INSTALLED) or any(
        _in_library(value.__module__ if inspect.isfunction(value) else type(value).__module__)
        for value in list(namespace.values())
    )


def is_sub_flow(value: object) -> TypeGuard[FunctionType]:
    return (
        inspect.isfunction(value)
        and bool(value.__code__.co_flags & inspect.CO_COROUTINE)
        and "onlyif_action" not in vars(value)
        and is_authors(value.__globals__)
    )


class Source:
    """The file is read once, so what is proved and what is compiled to run are the same text."""

    def __init__(self, fn: FunctionType) -> None:
        code = fn.__code__
        self.fn, self.name, self.file = fn, code.co_name, code.co_filename
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, fn.__globals__)
        self.text = "".join(self.lines)
        node = None
        with suppress(SyntaxError):
            node = find(_parse_once(self.text), code)
        if node is None:
            raise DefinitionError(
                f"The source of {self.name} is not at line {code.co_firstlineno} of {self.file}. "
                "Keep flows in .py files, and start again after editing one."
            )
        self.node = node
        # Only flows and sub-flows are, and only their conditions are recorded.
        self.is_async = isinstance(node, ast.AsyncFunctionDef)
        self.labels = labels_of(node)
        self.traced = False

    @cached_property
    def bindings(self) -> dict[str, list[ast.expr | None]]:
        """For each local name, what is assigned to it; None where that is not one plain expression."""
        values: dict[ast.AST, ast.expr | None] = {}
        inner: set[ast.AST] = set()
        found: dict[str, list[ast.expr | None]] = {}
        for node in own_nodes(self.node):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                values |= dict.fromkeys(targets, node.value)
            elif isinstance(node, ast.comprehension):
                inner.update(ast.walk(node.target))
            elif (name := bound_name(node)) and node not in inner:
                found.setdefault(name, []).append(values.get(node))
        return found

    def resolve(self, node: ast.expr | None, within: tuple[str, ...] = ()) -> Any:
        """The object that a name or dotted name means on every run, through aliases; else UNKNOWN."""
        if isinstance(node, ast.Attribute):
            return member(self.resolve(node.value, within), node.attr)
        if not isinstance(node, ast.Name) or node.id in within:
            return UNKNOWN
        if values := self.bindings.get(node.id):
            return self.resolve(values[0], (*within, node.id)) if len(values) == 1 else UNKNOWN
        return outer(self.fn, node.id)


def outer(fn: FunctionType, name: str) -> Any:
    """What a name that is not local means to a function."""
    if name in fn.__code__.co_freevars and fn.__closure__:
        with suppress(ValueError):
            return fn.__closure__[fn.__code__.co_freevars.index(name)].cell_contents
        return UNKNOWN
    return fn.__globals__.get(name, getattr(builtins, name, UNKNOWN))


def member(holder: object, name: str) -> Any:
    """Only modules and classes are looked into: any other object's attributes may change or run code."""
    return getattr(holder, name, UNKNOWN) if inspect.ismodule(holder) or inspect.isclass(holder) else UNKNOWN


source_of = cache(Source)
