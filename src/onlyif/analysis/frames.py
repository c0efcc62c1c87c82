"""Where in the source a walk stands, and what it has noted on the way: problems and changes."""

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from onlyif.analysis.graph import Graph, Group
from onlyif.analysis.logic import NEVER, Formula
from onlyif.analysis.problems import Place, Problem
from onlyif.analysis.reach import Reach, Reachable
from onlyif.analysis.values import OBJECTS, Local, Term, Value, Values, marks_of, unknown
from onlyif.flow.flows import Flow
from onlyif.flow.source import Source


@dataclass(frozen=True, eq=False)
class Frame:
    """One call of a flow, sub-flow or helper."""

    source: Source
    caller: "Frame | None"
    group: Group | None
    # The variable behind each local name.
    scope: dict[str, Hashable]
    returns: list[tuple[Value, Formula]] = field(default_factory=list)
    # Inside a lambda or the arguments of `parallel`, a call is awaited by someone else.
    deferred: bool = False


class Frames(Values):
    frame: Frame

    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__()
        self.flow, self.code = flow, code
        first = ", ".join(other.name for other in flow.goes_after)
        self.graph = Graph(self.logic, flow.name, f"goes after {first}" if first else "")
        self.problems: dict[tuple[Place, str], Problem] = {}
        self.slips: dict[Place, str] = {}
        # The lines that ran, their paths, and a condition's verdict on those.
        self.trace: list[tuple[Place, Formula, bool | None]] = []
        # Where an object may have been changed, and on which paths.
        self.changes: list[tuple[Place, Formula]] = []
        # What may have been added to each container, and on which paths.
        self.added: list[tuple[Hashable, Value, Formula]] = []
        # What lies behind each global that was used as a value, in order.
        self.used: list[Reachable] = []
        # The variables that a lambda or generator reads when it runs, which may be later.
        self._captured: set[Hashable] = set()

        # How each result of a call was written, to recognise the same call written twice.
        self.spellings: dict[Term, str] = {}
        for name, declared in flow.state.model_fields.items():
            self.write(("field", name), unknown(hint=declared.annotation))

    def copy(self) -> Self:
        other = super().copy()
        other.graph, other.frame = Graph(self.logic, ""), replace(self.frame, returns=[])
        return other

    def place(self, node: ast.AST) -> Place:
        return Place.of(self.frame.source, node)

    def report(self, at: ast.AST | Place, message: str, paths: Formula = NEVER) -> None:
        """With `paths`, one of them is shown."""
        place, example = at if isinstance(at, Place) else self.place(at), self.logic.example(paths)
        path = [(p, verdict) for p, when, verdict in self.trace if paths and self.logic.holds(when, example)]
        self.problems.setdefault((place, message), Problem(place, message, tuple(path)))

    def report_once(self, at: ast.AST | Place, message: str) -> None:
        """For a fault that one edit mends, however many lines show it."""
        if all(message != earlier for _, earlier in self.problems):
            self.report(at, message)

    def report_slip(self, at: ast.AST | Place, message: str) -> None:
        """For a line that does not do what its author meant, so that the paths below it mislead."""
        self.slips.setdefault(at if isinstance(at, Place) else self.place(at), message)
        self.report(at, message)

    def mutate(
        self, node: ast.AST, target: Value | None = None, *put_in: Value, in_a_group: bool = False
    ) -> None:
        """The target changes in place. Unless it is a local container, any name may share it."""
        self.changes.append((self.place(node), self.reach))
        for hint in [term.hint for term in target or unknown()]:
            container = hint if isinstance(hint, Local) else OBJECTS
            self.stored[container] |= marks_of(put_in)
            self.changed(container)
            if isinstance(container, Local) and not in_a_group:
                container.groups = False
            appends = isinstance(node, ast.Attribute) and node.attr == "append" and len(put_in) == 1
            self.added.append((container, put_in[0] if appends else unknown(*put_in), self.reach))

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        before, self.frame = self.frame, frame
        yield
        self.frame = before
