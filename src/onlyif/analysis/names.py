"""What a name or an attribute means, and what may happen when the flow uses it."""

import ast
import inspect
from collections.abc import Mapping
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.frames import Frames
from onlyif.analysis.logic import ALWAYS, Formula
from onlyif.analysis.reach import MUTATING_METHODS, Reachable
from onlyif.analysis.values import FEW, Mark, Term, Value, marks_of, only, unknown
from onlyif.flow.actions import Refused
from onlyif.flow.source import UNKNOWN, member, outer


class Names(Frames):
    def value(self, node: ast.expr) -> Value:
        raise NotImplementedError

    def named(self, node: ast.expr) -> Value:
        """What a name means, before it is put to any use."""
        if isinstance(node, ast.Attribute):
            return self.attribute(self.named(node.value), node.attr, node)
        if not isinstance(node, ast.Name):
            return self.value(node)
        if node.id in self.frame.scope:
            return self.read(self.frame.scope[node.id])
        if (found := outer(self.frame.source.fn, node.id)) is UNKNOWN:
            self.report_slip(node, f"{node.id} is not defined. Import it, or correct the name.")
            return unknown()
        return self.object(found)

    def object(self, found: Any) -> Value:
        marks: list[Mark] = []
        if not inspect.ismodule(found):
            reachable = self.code.of(found)
            marks += ["mutator"] if reachable.mutates else []
            marks += ["step"] if reachable.makes_steps else []
        hint: Any = hints.one_of([found])
        if isinstance(found, Mapping):
            hint = hints.dict_of(hints.one_of(found), hints.one_of(found.values()))
        elif isinstance(found, list | tuple | set | frozenset):
            hint = hints.list_of(hints.one_of(found))
        return self.one(id(found), Term("object", found, marks=frozenset(marks), hint=hint))

    def literal(self, found: Any) -> Value:
        return self.constant(found) if isinstance(found, str | int | float | None) else self.object(found)

    def static(self, node: ast.expr) -> Any:
        """The global that a name or dotted name means here, without evaluating anything."""
        if isinstance(node, ast.Name) and node.id in self.frame.scope:
            return only(self.named(node))
        return self.frame.source.resolve(node)

    def use(self, value: Value, node: ast.expr) -> Value:
        """A value goes where the proof does not follow it, so whatever it can do may happen."""
        for term in value:
            if term.kind == "object":
                self.vet(self.code.of(term.value), ast.unparse(node), node)
        if "mutator" in marks_of([value]):
            self.mutate(node)
        return value

    def vet(self, reachable: Reachable, name: str, node: ast.AST) -> None:
        self.used.append(reachable)
        if writes := reachable.writes or reachable.guarded_read:
            how = "is not awaited by the flow itself" if name == writes else f"is reached through {name}"
            advice = f"Write `await {writes}(...)` in the flow or a sub-flow."
            self.report(node, f"{writes} {how}, so the proof cannot follow it. {advice}")
        elif bodies := reachable.bodies:
            self.report(
                node, f"{name} runs the body of {bodies[0].name} in the flow. Await the lookup itself."
            )
        if clock := reachable.clock:
            how = "" if name.endswith(clock) else f" with {clock}"
            self.report(node, f"{name} reads the machine's clock{how}. Use onlyif's now() or today().")

    def attribute(self, base: Value, name: str, node: ast.expr | ast.pattern) -> Value:
        parts = []
        for term, when in base.items():
            if term.kind == "object" and (found := member(term.value, name)) is not UNKNOWN:
                parts.append((self.object(found), when))
            elif term.kind == "state" and name in self.flow.fields:
                parts.append((self.read(("field", name)), when))
            else:
                parts.append((self._member(term, when, name, node), when))
        value = self.mix(parts)
        return value if len(value) <= FEW else unknown(value)

    def _member(self, term: Term, when: Formula, name: str, node: ast.expr | ast.pattern) -> Value:
        if term.kind == "state" and not hasattr(self.flow.state, name):
            self.report_once(node, f"{self.flow.state.__name__} has no field {name!r}. Correct the name.")
        if term.cls is Refused and name != "reason" and (paths := self.logic.all(self.reach, when)):
            self.unhandled(term, paths)
        members = list(self.code.members.get(name, ()))
        if term.kind == "object":
            members += [term.value, inspect.getattr_static(term.value, name, None)]
        behind = list(map(self.code.of, members))
        for reachable in behind:
            self.vet(reachable, ast.unparse(node), node)
        marks: list[Mark] = ["step"] if any(reachable.makes_steps for reachable in behind) else []
        if name in MUTATING_METHODS or any(reachable.mutates for reachable in behind):
            marks.append("mutator")
        if marks:
            return unknown({term: when}, marks=marks)
        hint = hints.of_attribute(term.hint, name)
        if hints.has_method(term.hint, name) and behind and all(one.repeatable for one in behind):
            hint = hints.Method(hints.common(map(hints.declared, members)))
        return self.derive(name, {term: ALWAYS}, hint=hint)

    def unhandled(self, refusal: Term, paths: Formula) -> None:
        name, place = refusal.value
        self.report(
            place,
            f"{name} can return Refused, and this path goes on without asking. "
            "Add `if isinstance(result, Refused): return ...` after it; a Refused is truthy.",
            paths,
        )
