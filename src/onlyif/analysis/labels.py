"""How conditions and rules are worded in a graph."""

import ast
import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any

from onlyif.flow.source import Source, is_authors


def rules_in_words(functions: Iterable[object]) -> list[str]:
    """The first line of each of the author's docstrings, since a rule's name hides its threshold."""
    lines = [
        f"{fn.__name__}: {doc.splitlines()[0]}"
        for fn in functions
        if inspect.isfunction(fn)
        and is_authors(fn.__globals__)
        and not inspect.iscoroutinefunction(fn)
        and (doc := inspect.getdoc(fn))
    ]
    return list(dict.fromkeys(lines))


@cache
def calls_in_conditions(source: Source) -> set[ast.Call]:
    """Their rules are worded on the edges."""
    tests = [node.test for node in ast.walk(source.node) if isinstance(node, ast.If)]
    return {part for test in tests for part in ast.walk(test) if isinstance(part, ast.Call)}


def edge_labels(test: ast.expr, source: Source) -> tuple[str, str]:
    """For the way on which the test is true, and for the other."""
    rules = rules_in_words(source.resolve(call.func) for call in ast.walk(test) if isinstance(call, ast.Call))
    match plain := _Plain().visit(ast.parse(ast.unparse(test), mode="eval").body):
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            otherwise = ast.unparse(operand)
        case _:
            otherwise = "otherwise"
    return "\n".join([ast.unparse(plain), *rules]), otherwise


class _Plain(ast.NodeTransformer):
    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return self.visit(node.value)

    def visit_Await(self, node: ast.Await) -> Any:
        return self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        is_test = ast.unparse(node.func) == "isinstance" and len(node.args) == 2
        return ast.Compare(node.args[0], [ast.Is()], node.args[1:]) if is_test else node
