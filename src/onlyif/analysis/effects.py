"""The proof itself: at each effect, its guards hold on every path that gets there."""

import ast
import inspect
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FunctionType, UnionType
from typing import Any, Union, cast, get_args, get_origin

from pydantic import BaseModel

from onlyif.analysis.expressions import Expressions
from onlyif.analysis.graph import Node
from onlyif.analysis.labels import rules_in_words
from onlyif.analysis.logic import ALWAYS, Formula
from onlyif.analysis.problems import unreadable_syntax
from onlyif.analysis.reach import Reach, among, parts_of
from onlyif.analysis.steps import Made, Shown
from onlyif.analysis.values import CONSENT, MANY, Term, Value, marks_of, unknown
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.actions import Action, Effect, Guard, Refused
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.source import source_of
from onlyif.flow.steps import Step

Arguments = dict[str, Value]


@dataclass(frozen=True)
class Refusal:
    """An effect's chance to be refused, and the paths that have not yet branched on it."""

    term: Term
    refused: Formula
    open: Formula
    # What the effect was given, and the paths on which it was refused.
    arguments: Arguments
    paths: Formula


class Effects(Expressions):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        self.refusals: list[Refusal] = []
        self.effects: dict[str, Effect[..., Any]] = {}
        # The `confirm` and `approval` steps, the tests of their answers, and what each `only_if` expects.
        self.questions: list[Shown] = []
        self.answers: list[Shown] = []
        # Each verdict of a guard that reads consent: the guard, what it returned, and its paths.
        self.consent_verdicts: list[tuple[Any, Value, Formula]] = []
        self.guarded_reads: dict[str, Action[..., Any]] = {}
        # The effect and guard of each that `attempt` leaves to the engine.
        self.unproved: set[tuple[str, str]] = set()
        self.steps: dict[Term, Made] = {}
        self._expected: list[tuple[str, Shown]] = []
        # Each call of a plain function: what it was, how it was written, and its paths.
        self.tests: list[tuple[Any, str, Formula]] = []

    def follow(self, fn: FunctionType, node: ast.Call, arguments: Arguments) -> Value:
        raise NotImplementedError

    def worth_following(self, fn: object) -> bool:
        raise NotImplementedError

    def draw(self, kind: str, name: str, detail: str = "") -> None:
        self.graph.add([Node(kind, name, detail, self.frame.group)], self.reach)

    def vet_body(self, call: object, node: ast.Call) -> None:
        if isinstance(call, Action) and (hidden := self.code.effect_inside(call)):
            advice = f"Write `await {hidden}(...)` in the flow."
            self.report(node, f"The body of {call.name} reaches {hidden}, past its guards. {advice}")

    def verdict(self, guard: Any, values: list[Value]) -> Value:
        """What a guard function returns for these values."""
        consent = [self.read(CONSENT)] if self.code.of(guard).reads_consent else []
        verdict = self.derive(guard, *values, *consent, most=MANY, hint=bool)
        if consent:
            self.consent_verdicts.append((guard, verdict, self.reach))
        return verdict

    def effect(
        self, effect: Effect[..., Any], arguments: Arguments, node: ast.Call, is_attempt: bool
    ) -> Value:
        logic = self.logic
        self.effects[effect.name] = effect
        self.settle_refusals()
        # After a refusal, a yes still covers other values, such as a loop's next item, but not a second try.
        again = logic.any(
            *(
                earlier.paths
                for earlier in self.refusals
                if earlier.term.value[0] == effect.name
                and all(value.keys() & earlier.arguments[name].keys() for name, value in arguments.items())
            )
        )
        for guard in effect.guards:
            if isinstance(guard.check, context.Confirmed) and (paths := logic.all(self.reach, again)):
                why = "It was refused on this path, and a yes covers one try. Return a step instead:"
                self.report(node, f"{effect.name} can be reached without a new {guard.name}. {why}", paths)
        notes = self.prove_guards(effect, arguments, node, is_attempt)
        self.draw(
            "effect", effect.name, "\n".join(notes + [f"undone by {u.name}" for u in [effect.undo] if u])
        )
        hint = effect.hints["return"]
        if not (effect.can_refuse or is_attempt):
            return result_of(hint)
        others = (
            [o for o in get_args(hint) if o is not Refused] if get_origin(hint) in (Union, UnionType) else []
        )
        term, refused = Term(value=(effect.name, self.place(node)), cls=Refused), logic.atom()
        refusal = Refusal(term, refused, self.reach, arguments, logic.all(self.reach, refused))
        self.refusals.append(refusal)
        accepted = self.result_among(others or [Any if effect.can_refuse else hint])
        return self.mix([({refusal.term: ALWAYS}, refusal.refused), (accepted, logic.no(refusal.refused))])

    def prove_guards(
        self, action: Action[..., Any], arguments: Arguments, node: ast.Call, is_attempt: bool = False
    ) -> list[str]:
        """Gives what the graph says of them."""
        for guard in action.guards:
            values = {path: self._at_path(arguments, path, node) for path in guard.parameters}
            holds = self._holds(guard, values, node)
            skipping = self.logic.without(self.logic.all(self.reach, self.assumed), holds)
            # Whoever has to agree must still be asked, so a guard that reads consent is always proved.
            if (
                skipping
                and is_attempt
                and callable(guard.check)
                and not self.code.of(guard.check).reads_consent
            ):
                self.unproved.add((action.name, guard.name))
            elif skipping:
                why = self._why(guard, skipping)
                self.report(node, f"{action.name} can be reached without {guard.name}. {why}", skipping)
            elif isinstance(yes := guard.check, context.Confirmed):
                self._expected.append((action.name, Shown(yes.kind, yes.name, self.place(node), values)))
        guards = [
            f"{g.check.name} {g.check.function}" if isinstance(g.check, context.Confirmed) else g.name
            for g in action.guards
        ]
        rules = rules_in_words(guard.check for guard in action.guards)
        return [f"only if {', '.join(guards)}", *rules] if guards else []

    def _at_path(self, arguments: Arguments, path: str, node: ast.Call) -> Value:
        parameter, *attributes = path.split(".")
        value = arguments[parameter]
        for name in attributes:
            value = self.attribute(value, name, node)
        return value

    def _holds(self, guard: Guard, values: Arguments, node: ast.Call) -> Formula:
        if isinstance(yes := guard.check, context.Confirmed):
            return self.confirmed((yes.kind, yes.name), list(values.values()), in_order=False)
        tested, fn = (
            self.truth(self.verdict(guard.check, list(values.values()))),
            cast(FunctionType, guard.check),
        )
        if not self._may_be_known_by_its_parts(fn):
            return tested
        inside = self.copy()
        returned = inside.follow(fn, node, values)
        holds = self.logic.any(tested, self.logic.all(inside.reach, inside.truth(returned)))
        if not self.logic.without(self.logic.all(self.reach, self.assumed), holds):
            self.answers = inside.answers
        return holds

    def _may_be_known_by_its_parts(self, guard: FunctionType) -> bool:
        """A flow may test the parts of `amount <= 500 or approved(...)` itself, to tell them apart.

        And `customer is not None` needs no test just after `remember(customer=...)` or `await ask(...)`.
        """
        with suppress(DefinitionError):
            source = source_of(guard)
            if hasattr(guard, "__wrapped__") or any(unreadable_syntax(source)):
                return False
            match source.node.body[bool(ast.get_docstring(source.node)) :]:
                case [ast.Return(ast.Compare(ast.Name(), [ast.IsNot()], [ast.Constant(None)]))]:
                    return True
            return self.code.of(guard).reads_consent
        return False

    def _why(self, guard: Guard, skipping: Formula) -> str:
        example, check = self.logic.example(skipping), guard.check
        check = getattr(context, check.function) if isinstance(check, context.Confirmed) else check
        tests = [test for test in self.tests if self.logic.holds(test[2], example)]
        changes = [place for place, when in self.changes if self.logic.holds(when, example)]
        if not any(target is check for target, *_ in tests):
            if isinstance(guard.check, context.Confirmed):
                return self._why_no_yes(guard.check)
            if any(name == guard.name for _, name, *_ in tests):
                return f"The {guard.name} called on this path is another function than the one in `only_if`:"
            return "Test it first, and return a step when it is false. This path does not test it:"
        changed = f", or {changes[-1]} may have changed them" if changes else ""
        if changes and re.search(r"[-+*|&]=", changes[-1].text):
            changed += " (for numbers, write `x = x + y`)"
        return (
            f"On this path it may be false, or it was tested on other values than the effect gets{changed}. "
            "Keep each value in a variable, and test the guard on those just before the effect:"
        )

    def _why_no_yes(self, yes: context.Confirmed) -> str:
        asked = [one for one in self.questions if (one.kind, one.name) == (yes.kind, yes.name)]
        if not asked:
            shown = "".join(f", {path.replace('.', '_')}=..." for path in yes.values)
            return f'Put `await {yes.kind}("{yes.name}"{shown})` above it. This path does not test it:'
        return (
            f"This path does not get a yes to the {yes.kind} at {asked[-1].place}, or that step does not "
            f"show the very values that the effect gets as {', '.join(yes.values) or 'arguments'}:"
        )

    def result_among(self, types: list[Any]) -> Value:
        """A result that was validated against these types, so it has exactly one of them."""

        def option(hint: Any) -> Value:
            exact = hint in (Failed, str, bool) or (inspect.isclass(hint) and BaseModel in hint.__mro__)
            term = Term("result", cls=hint if exact else None, marks=marks_of([result_of(hint)]), hint=hint)
            return self.constant(None) if hint is type(None) else {term: ALWAYS}

        return self.any_of(map(option, types))

    def branch_on(self, test: Formula) -> Formula:
        """Note which refusals this condition asks about."""
        for number, refusal in enumerate(self.refusals):
            asked = self.logic.all(self.reach, self.logic.turns_on(test, refusal.refused))
            self.refusals[number] = replace(refusal, open=self.logic.without(refusal.open, asked))
        return test

    def settle_refusals(self, since: int = 0) -> None:
        for refusal in self.refusals[since:]:
            if paths := self.logic.all(self.reach, refusal.open, refusal.refused):
                self.unhandled(refusal.term, paths)

    def match_answers_to_questions(self) -> None:
        """Each test of a yes, and each `only_if`, must expect what some step shows."""
        for wanted in self.answers:
            if not any(self._in_order(wanted.values, asked.values) for asked in self._asking(wanted)):
                values = "".join(f", name{n}={written}" for n, written in enumerate(wanted.values, 1))
                # That an effect lacks this yes would say the same thing again.
                lacks = f"can be reached without confirmed({wanted.name})"
                self.problems = {key: one for key, one in self.problems.items() if lacks not in one.message}
                self.report(
                    wanted.place,
                    "No step shows these values for a yes, so this is never true. "
                    f'Return {wanted.kind or "confirm"}("{wanted.name}"{values}), with them in this order.',
                )
        for effect, wanted in self._expected:
            for asked in self._asking(wanted):
                if fault := self._mismatch(wanted.values, asked.values):
                    self.report(
                        wanted.place,
                        f"{effect} would not get what the {asked.kind} at {asked.place} shows: {fault}. "
                        "Give each value the same name in the step as in the effect.",
                    )

    def _asking(self, wanted: Shown) -> list[Shown]:
        return [q for q in self.questions if q.name == wanted.name and wanted.kind in ("", q.kind)]

    def _mismatch(self, given: Arguments, shown: Arguments) -> str | None:
        """A parameter is bound to the keyword of its name. The others match the rest, in order."""
        # A step that lacks one of the values cannot be the one whose yes the flow tested.
        if not all(any(self._alike(value, other) for other in shown.values()) for value in given.values()):
            return None
        for name in given:
            if name in shown and not self._alike(given[name], shown[name]):
                return f"its {name} is not the value shown as {name}"
        others = {name: value for name, value in given.items() if name not in shown}
        if not self._in_order(others, {name: value for name, value in shown.items() if name not in given}):
            return f"the values not matched by name do not have {', '.join(others)} in this order"
        return None

    def _in_order(self, wanted: Arguments, shown: Arguments) -> bool:
        left = iter(shown.values())
        return all(any(self._alike(value, other) for other in left) for value in wanted.values())

    def _alike(self, a: Value, b: Value) -> bool:
        """Two calls may not be known to be equal, but two that are written alike may well be."""
        return not {self.spellings.get(t, t) for t in a}.isdisjoint(self.spellings.get(t, t) for t in b)


def result_of(hint: Any) -> Value:
    return unknown(marks=["step"] if among(Step, parts_of(hint, set())) else [], hint=hint)
