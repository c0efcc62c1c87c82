"""What it means to await a sub-flow, prompt, lookup or effect, `remember`, or several calls at once."""

import ast
import inspect
from dataclasses import replace
from types import GenericAlias
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.awaiting import Awaiting
from onlyif.analysis.effects import result_of
from onlyif.analysis.expressions import spreads
from onlyif.analysis.graph import Group, Node
from onlyif.analysis.logic import ALWAYS
from onlyif.analysis.reach import among
from onlyif.analysis.values import CONSENT, STATE, Term, Value, marks_of, unknown
from onlyif.flow import context
from onlyif.flow.actions import Action, Effect
from onlyif.flow.combine import parallel, parallel_map, refine
from onlyif.flow.prompt import Failed
from onlyif.flow.source import is_sub_flow
from onlyif.flow.trip import parts_of

COMBINERS: dict[Any, str] = {
    parallel: "in parallel",
    parallel_map: "for each item",
    refine: "refine",
}


class AwaitedCalls(Awaiting):
    def awaited(self, target: Any, node: ast.Call, attempt: bool) -> Value:
        if is_sub_flow(target):
            if self.frame.source.resolve(node.func) is not target:
                self.report(
                    node, f"The sub-flow {target.__name__} is passed around. Await it by its own name."
                )
            return self.follow(target, node, self.bind(inspect.signature(target, follow_wrapped=False), node))
        if target is context.remember:
            return self._remember(node)
        if among(target, COMBINERS):
            return self._combined(target, node)
        notes = []
        if isinstance(target, Action):
            arguments = self.bind(target.signature, node)
            self.vet_body(target, node)
            if isinstance(target, Effect):
                self.note_effect(target, node)
                return self.effect(target, arguments, node, attempt)
            if target.guards:
                self.guarded_reads[target.name] = target
                notes = self.prove_guards(target, arguments, node)
        else:
            self.arguments(node)
        if target is context.claim:
            self.draw("claim", ", ".join(map(ast.unparse, node.args)))
            return self.constant(None)
        self.draw(getattr(target, "kind", "prompt"), target.name, "\n".join(notes))
        hint = target.hints["return"] if isinstance(target, Action) else target.output
        return self.result_among([Failed, hint]) if attempt else result_of(hint)

    def _remember(self, node: ast.Call) -> Value:
        values = self.arguments(node)[len(node.args) :]
        given = {word.arg: value for word, value in zip(node.keywords, values, strict=True)}
        fields, names = self.flow.fields, [word.arg for word in node.keywords if word.arg]
        for name in names:
            if name not in fields:
                self.report(node, f"{self.flow.state.__name__} has no field {name!r} to remember. Add it.")
        changed, validators = set(names), self.flow.state.__pydantic_decorators__
        # The state is loaded again, and a default may be made anew.
        for name, field in self.flow.state.model_fields.items():
            changed |= set() if field.default_factory in (None, list, dict, set) else {name}
        for _ in fields:
            changed |= {name for name, spec in fields.items() if changed & set(spec.rests_on)}
        # A validator can work one field out from another.
        if spreads(node) or validators.model_validators or validators.field_validators:
            changed, given = set(fields), {}
        shown = {term for answer in self.answers for value in answer.values.values() for term in value}
        for name in sorted(changed & set(fields)):
            # The yes would not outlast this run, since the flow would now ask about another value.
            if not shown.isdisjoint(self.read(("field", name))):
                self.write(CONSENT, unknown())
            is_set = name in given and self._stays_set(name, given[name])
            new = Term(hint=hints.of_attribute(self.flow.state, name), is_set=is_set)
            self.write(("field", name), {new: ALWAYS})
        self.changes.append((self.place(node), self.reach))
        self.changed(STATE)
        self.draw("remember", ", ".join(names))
        return self.constant(None)

    def _stays_set(self, name: str, value: Value) -> bool:
        """A field that is given a value is not None, unless a validator in its type makes it so."""
        field = self.flow.state.model_fields[name]
        parts = [*field.metadata, *(part for _, part in parts_of(field.annotation, name))]
        may_be_none = self.logic.all(self.reach, self.equal(value, self.constant(None), identical=True))
        return not (may_be_none or any(hasattr(part, "func") for part in parts))

    def _combined(self, combiner: Any, node: ast.Call) -> Value:
        group = Group(COMBINERS[combiner], self.frame.group)
        # By argument: the prompts and lookups that it may await.
        parts: dict[object, list[Node]] = {}
        values = []
        with self.within(replace(self.frame, deferred=True)):
            for key, argument in [*enumerate(node.args), *((word.arg, word.value) for word in node.keywords)]:
                first = len(self.used)
                values.append(self.value(argument))
                self.vet_branch(combiner, node, values[-1], first)
                calls = {call.name: call for reachable in self.used[first:] for call in reachable.calls}
                for call in calls.values():
                    self.vet_body(call, node)
                parts[key] = [
                    Node(getattr(call, "kind", "prompt"), call.name, "", group) for call in calls.values()
                ]
        if "mutator" in marks_of(values):
            self.mutate(node)
        if combiner is refine:
            stages = (
                parts.get(n) or parts.get(name, []) for n, name in enumerate(["draft", "check", "repair"])
            )
            self.graph.loop(list(stages), group, self.reach)
        else:
            self.graph.side_by_side([drawn for part in parts.values() for drawn in part], group, self.reach)
        each = self.static(node.args[0]) if combiner is parallel_map and node.args else None
        hint = hints.list_of(each.hints["return"]) if isinstance(each, Action) else None
        if combiner is parallel and not spreads(node):
            callees = [self.static(one.func) if isinstance(one, ast.Call) else None for one in node.args]
            hint = GenericAlias(
                tuple, tuple(c.hints["return"] if isinstance(c, Action) else None for c in callees)
            )
        return unknown(marks=marks_of(values) - {"mutator"}, hint=hint)
