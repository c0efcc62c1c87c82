"""What the proof reports, and the syntax that it refuses to read."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onlyif.flow.source import Source


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    text: str

    @classmethod
    def of(cls, source: Source, node: ast.AST) -> "Place":
        line: int = getattr(node.pattern if isinstance(node, ast.match_case) else node, "lineno")  # noqa: B009
        return cls(source.file, line, source.lines[line - 1].strip())

    def __str__(self) -> str:
        file, here = Path(self.file), Path.cwd()
        return f"{file.relative_to(here) if file.is_relative_to(here) else file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str
    # The lines that run on the way there, and the verdict of each that is a condition.
    path: tuple[tuple[Place, bool | None], ...] = ()

    def __str__(self) -> str:
        width = max((len(str(place)) for place, _ in self.path), default=0)
        verdicts = {None: "", True: "  -> true", False: "  -> false"}
        lines = [f"    {place!s:{width}}  {place.text}{verdicts[verdict]}" for place, verdict in self.path]
        return "\n".join([f"{self.place}: {self.message}", *lines])


_READABLE = (
    *(ast.If, ast.Match, ast.For, ast.Break, ast.Continue, ast.Return, ast.Raise, ast.Assert, ast.Pass),
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr),
)
_ADVICE: dict[tuple[type, ...], str] = {
    (ast.While,): "a `while` loop. Write `for _ in range(LIMIT):` with `break`, or return a step: "
    "the flow runs again on the next turn.",
    (ast.Try, ast.TryStar): "`try`. Use `prompt.attempt(...)` or `lookup.attempt(...)`, have the effect "
    "return `Refused`, or move the `try` into a plain function that returns a value.",
    (
        ast.With,
        ast.AsyncWith,
        ast.AsyncFor,
    ): "`with` or `async for`. Move that work into a lookup or an effect.",
    (
        ast.FunctionDef,
        ast.AsyncFunctionDef,
        ast.ClassDef,
    ): "a definition. Move it to the top level of the file.",
    (ast.Import, ast.ImportFrom): "an import. Move it to the top of the file.",
    (
        ast.Global,
        ast.Nonlocal,
    ): "`global` or `nonlocal`. Keep the value in a field, with `await remember(...)`.",
    (ast.Delete,): "`del`. Use `.pop(...)`.",
    (ast.Yield, ast.YieldFrom): "`yield`. Return a step.",
}


class Unreadable(Exception):
    """The walk cannot go on. Its arguments are the problems that say why."""


def unreadable_syntax(source: Source) -> Iterator[Problem]:
    for statement in source.node.body:
        for node in ast.walk(statement):
            if advice := _advice(node):
                yield Problem(
                    Place.of(source, node), f"{source.name} cannot be proved, since it has {advice}"
                )


def _advice(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return (
            "an assignment to an attribute. Use `await remember(field=...)` for the state, "
            "and `value.model_copy(update={...})` for another model."
        )
    if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Await | ast.Constant | ast.Call):
        return "a value that nothing uses. Assign it, return it, or take the line out."
    if isinstance(node, ast.comprehension) and node.is_async:
        return _advice(ast.AsyncWith([], []))
    if isinstance(node, ast.Lambda | ast.GeneratorExp):
        # A generator's first list is evaluated at once, and the rest only when it is read.
        at_once = set(ast.walk(node.generators[0].iter)) if isinstance(node, ast.GeneratorExp) else ()
        if any(
            isinstance(part, ast.Await | ast.NamedExpr) and part not in at_once for part in ast.walk(node)
        ):
            return "`await` or `:=` in a generator or lambda. Write a list comprehension: `[... for ...]`."
    other = isinstance(node, ast.stmt) and not isinstance(node, _READABLE)
    fallback = "a statement that the proof does not read. Move it out." if other else None
    return next((advice for kinds, advice in _ADVICE.items() if isinstance(node, kinds)), fallback)
