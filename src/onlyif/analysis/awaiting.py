"""Awaited steps. The paths on which one has its answer go on, and the others end there."""

import ast
from contextlib import suppress
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.clocks import Clocks
from onlyif.analysis.graph import Condition
from onlyif.analysis.logic import ALWAYS, NEVER, Formula
from onlyif.analysis.reach import Reach, among
from onlyif.analysis.steps import Made, Shown, make_step
from onlyif.analysis.values import Term, Value, unknown
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.flows import Flow
from onlyif.flow.source import Source, is_sub_flow, own_nodes, source_of
from onlyif.flow.steps import STEP_MAKERS, awaited_label

# By kind of step, the function with which a guard reads its yes.
_READS_ITS_YES = {"confirm": context.confirmed, "approval": context.approved}


class Awaiting(Clocks):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        # How many loops and comprehensions are around the current line, in any of its callers too.
        self.loop_depth = 0
        # The calls whose steps are awaited, or returned by the flow, on some path.
        self.steps_taken: set[ast.Call] = set()
        # By name: the paths that have got past an awaited confirmation or approval.
        self._agreed: dict[str, Formula] = {}

    def await_step(self, maker: Any, node: ast.Call) -> Value:
        value = make_step(self, maker, node, self.questions, self.steps)
        logic, before, results, onward = self.logic, self.reach, [], NEVER
        self.settle_refusals()
        for term, when in self.here(value).items():
            self.reach = logic.all(before, when)
            # A step that the proof could not make sense of has been reported.
            made = self.steps.get(term)
            results.append((self._take(term, made, node) if made else unknown(), when))
            onward = logic.any(onward, self.reach)
        self.reach = onward
        return self.mix(results)

    def _take(self, term: Term, made: Made, node: ast.Call) -> Value:
        logic = self.logic
        self.steps_taken.add(made.call)
        if made.kind == "reply":
            self.report_slip(node, "A reply has no answer to wait for. Write `return reply(...)`.")
        if ending := logic.all(self.reach, made.ends):
            self.note_step(made, node, ending)
            self.graph.end(term.value, ending)
        self.reach = arriving = logic.without(self.reach, made.ends)
        if not arriving:
            return {}
        self.graph.add([term.value], arriving)
        self.note_awaited(made)
        result, is_answered = self._answer(made, node)
        self.reach = logic.all(arriving, is_answered, logic.atom())
        sides = {True: self.reach, False: logic.without(arriving, self.reach)}
        label = awaited_label(made.kind, made.name)
        self.graph.conditions.append(Condition(self.frame.source.name, label, self.place(node), sides))
        if self._is_skipped_after_a_yes(made, arriving):
            self.graph.bypassed = logic.any(self.graph.bypassed, logic.all(self.reach, self.truth(result)))
        return result

    def _is_skipped_after_a_yes(self, made: Made, arriving: Formula) -> bool:
        """Under `if not allowed(...)`, a yes makes the guard true, so the next run does not come here."""
        return any(
            not self.logic.without(arriving, self.logic.without(paths, self.truth(verdict)))
            for guard, verdict, paths in self.consent_verdicts
            if among(_READS_ITS_YES.get(made.kind), self.code.of(guard).functions)
        )

    def _answer(self, made: Made, node: ast.Call) -> tuple[Value, Formula]:
        """What the step gives, and what must hold if the flow gets past it."""
        logic = self.logic
        if made.kind == "instruct":
            return unknown(hint=str), ALWAYS
        if made.kind == "wait":
            return unknown(hint=self.flow.events.get(made.name)), ALWAYS
        if made.kind == "ask":
            return self._asked_for(made.name, node)
        self.answers.append(Shown(made.kind, made.name, self.place(node), made.values))
        yes = self.confirmed((made.kind, made.name), list(made.values.values()))
        if made.until is not None:
            # False does not show that no other step had a yes to these values.
            return self.boolean(logic.all(yes, logic.atom())), ALWAYS
        self._agreed[made.name] = logic.any(self._agreed.get(made.name, NEVER), self.reach)
        return self.constant(True), yes

    def _asked_for(self, path: str, node: ast.Call) -> tuple[Value, Formula]:
        if self.loop_depth and isinstance(node.args[0], ast.Constant):
            advice = "Ask above the loop, and ask again with `because=`. Or ask for a path into a list."
            self.report(node, f"Every pass of this loop would get the same {path}. {advice}")
        field = self.read(("field", path.partition(".")[0]))
        if path not in self.flow.fields:
            return unknown(field, hint=hints.at_path(self.flow.state, path)), ALWAYS
        return field, self.logic.no(self.equal(field, self.constant(None), identical=True))

    def vet_declined(self, name: str, node: ast.Call) -> None:
        is_first_test = not any((one.kind, one.name) == ("", name) for one in self.answers)
        if is_first_test and self.reach and not self.logic.without(self.reach, self._agreed.get(name, NEVER)):
            self.report(node, f"Only a yes to {name} gets past its `await`. Test declined(...) above that.")

    def vet_branch(self, combiner: Any, node: ast.Call, value: Value, first_used: int) -> None:
        """One argument of `parallel` or its kin."""
        names = [fn.__name__ for used in self.used[first_used:] for fn in used.functions if _awaits_steps(fn)]
        if names or any(term.kind == "step" for term in value):
            what = f"{names[0]} awaits a step, which" if names else "A step"
            self.report(node, f"{what} cannot run inside {combiner.__name__}. Await it in the flow itself.")


def is_awaited_step(source: Source, node: ast.AST) -> bool:
    match node:
        case ast.Await(value=ast.Call(func=func)):
            return among(source.resolve(func), STEP_MAKERS)
    return False


def _awaits_steps(fn: object) -> bool:
    with suppress(DefinitionError):
        if is_sub_flow(fn):
            source = source_of(fn)
            return any(is_awaited_step(source, node) for node in own_nodes(source.node))
    return False
