"""Making a flow report which way each of its conditions went."""

import ast
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from onlyif.flow.context import note_branch
from onlyif.flow.source import Source, find, is_sub_flow, labels_of, own_nodes, parse, source_of

_NOTE_BRANCH = "__onlyif_note_branch__"


def instrument(fn: Callable[..., Any]) -> None:
    """Recompile a flow and its awaited sub-flows in place, passing each condition through `note_branch`."""
    if not is_sub_flow(fn) or (source := source_of(fn)).traced:
        return
    fn.__globals__[_NOTE_BRANCH] = note_branch
    fn.__code__ = _traced(source)
    source.traced = True
    for node in own_nodes(source.node):
        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            instrument(source.resolve(node.value.func))


def _traced(source: Source) -> CodeType:
    def report(label: str, verdict: ast.expr) -> ast.expr:
        arguments = [ast.Constant(source.name), ast.Constant(label), verdict]
        return ast.Call(ast.Name(_NOTE_BRANCH, ast.Load()), arguments, [])

    def note(label: str, verdict: bool) -> ast.stmt:
        return ast.Expr(report(label, ast.Constant(verdict)))

    # Compiling the whole file keeps the function's closure, lines and `__future__` flags as they were.
    module, old = parse(source.text), source.fn.__code__
    function = find(module, old)
    assert function
    labels = labels_of(function)
    for node in list(own_nodes(function)):
        if isinstance(node, ast.If):
            node.test = ast.copy_location(report(labels[node], node.test), node.test)
        elif isinstance(node, ast.For):
            # True for each item, and false once there are no more.
            node.body.insert(0, note(labels[node], True))
            node.orelse.insert(0, note(labels[node], False))
        elif isinstance(node, ast.Match):
            # Each case is followed by one that never matches, and only notes that it was reached.
            cases = []
            for case in node.cases:
                cases.append(case)
                if case in labels:
                    case.body.insert(0, note(labels[case], True))
                    missed = report(labels[case], ast.Constant(False))
                    cases.append(ast.match_case(ast.MatchAs(), missed, [ast.Pass()]))
            node.cases = cases
    ast.fix_missing_locations(function)
    compiled = compile(module, source.file, "exec", dont_inherit=True)
    place = (old.co_name, old.co_firstlineno)
    return next(code for code in codes_in(compiled) if (code.co_name, code.co_firstlineno) == place)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
