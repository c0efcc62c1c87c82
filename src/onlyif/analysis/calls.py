"""What each call in a flow means. Those that are awaited go on to awaited_calls.py."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import FunctionType, GeneratorType
from typing import Any, cast

from onlyif.analysis import hints
from onlyif.analysis.awaited_calls import COMBINERS, AwaitedCalls
from onlyif.analysis.expressions import root_of, spreads
from onlyif.analysis.labels import calls_in_conditions, rules_in_words
from onlyif.analysis.logic import ALWAYS, TooIntricate
from onlyif.analysis.patterns import instance_of
from onlyif.analysis.problems import Unreadable
from onlyif.analysis.reach import CONSENT_TESTS, MUTATING_METHODS, among
from onlyif.analysis.steps import Shown, make_phrase, make_step
from onlyif.analysis.values import (
    CONSENT,
    OBJECTS,
    Local,
    Term,
    Value,
    hint_of,
    local_of,
    marks_of,
    only,
    unknown,
)
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.actions import Action, Effect, Lookup
from onlyif.flow.prompt import Prompt
from onlyif.flow.source import is_authors, is_sub_flow
from onlyif.flow.state import Money
from onlyif.flow.steps import STEP_MAKERS
from onlyif.flow.wording import Phrase

# These give the same answer for the same arguments throughout one run. The first give numbers or times.
_NUMERIC = (len, int, float, round, abs, Decimal, date, datetime, timedelta, context.now, context.today)
_REPEATABLE = (
    *(*_NUMERIC, str, sum, min, max, sorted, list, tuple, Money),
    *(context.message, context.conversation_id, context.has_model, context.event, context.spending_left),
)
_COPYING = (sorted, list, tuple)
# What these give is used up by reading it.
_ITERATORS = (iter, map, filter, zip, enumerate, reversed)


class Calls(AwaitedCalls):
    def call(self, node: ast.Call, awaited: bool) -> Value:
        name, func = ast.unparse(node.func), node.func
        base = func.value if isinstance(func, ast.Attribute) and func.attr == "attempt" else None
        attempt = isinstance(base, ast.Name | ast.Attribute) and isinstance(
            self.static(base), Prompt | Lookup | Effect
        )
        if not awaited and (result := self._local_change(node)):
            return result
        callee = self.named(base if base and attempt else func)
        target = only(callee)
        if awaited and among(target, STEP_MAKERS):
            return self.await_step(target, node)
        waits = isinstance(target, Action | Prompt) or is_sub_flow(target)
        if waits or among(target, [*COMBINERS, context.remember, context.claim]):
            if awaited:
                return self.awaited(target, node, attempt)
            if not self.frame.deferred:
                self.report_slip(
                    node, f"{name}(...) is not awaited, so it would never run. Add the missing `await`."
                )
                return unknown(*self.arguments(node))
        elif awaited:
            advice = (
                "Await a step, prompt, lookup, effect or sub-flow, by its name, or several with `parallel`."
            )
            self.report(node, f"The proof cannot tell what {name} does. {advice}")
            self.use(callee, func)
            return unknown(*self.arguments(node))
        else:
            self.tests.append((target, name, self.reach))
            if (result := self._plain(target, node)) is None:
                self.use(callee, func)
                result = self._not_followed(callee, node)
            self._draw_rule(target, node)
            return result
        self.use(callee, func)
        return self._not_followed(callee, node)

    def _draw_rule(self, target: Any, node: ast.Call) -> None:
        """A function that works out a value, such as a fee, is drawn if it has a docstring."""
        source = self.frame.source
        if not source.is_async or self.frame.deferred or node in calls_in_conditions(source):
            return
        for rule in rules_in_words([target]):
            if not self.code.of(target).makes_steps:
                name, _, words = rule.partition(": ")
                self.draw("value", name, words)

    def _local_change(self, node: ast.Call) -> Value | None:
        """`lines.append(x)` and its kin, on a local container or a part of the state."""
        if not isinstance(node.func, ast.Attribute) or node.func.attr not in MUTATING_METHODS:
            return None
        if node.func.attr in self.code.members:
            return None
        match base := node.func.value:
            case (
                ast.Subscript(value=ast.Name() as name, slice=key)
                | ast.Call(
                    func=ast.Attribute(value=ast.Name() as name, attr="setdefault"),
                    args=[key, ast.List(elts=[])],
                )
            ) if (local := local_of(groups := self.named(name))) and local.groups:
                put_in = [self.value(key), *self.arguments(node)]
                self.mutate(node, groups, *put_in, in_a_group=True)
                return unknown(groups, *put_in)
        held = self.named(root) if isinstance(root := root_of(base), ast.Name) else {}
        if not held or not all(
            t.kind == "state" or (root is base and isinstance(t.hint, Local)) for t in held
        ):
            return None
        target, arguments = self.value(base), self.arguments(node)
        self.change_in_place(node.func, target, *arguments)
        return unknown(target, *arguments)

    def _not_followed(self, callee: Value, node: ast.Call) -> Value:
        target, marks = only(callee), set(marks_of([callee]))
        if (
            among(target, (*_COPYING, sum, min, max))
            and node.args
            and isinstance(each := node.args[0], ast.GeneratorExp)
        ):
            # It is read at once.
            made = ast.copy_location(ast.ListComp(each.elt, each.generators), each)
            node = ast.copy_location(ast.Call(node.func, [made, *node.args[1:]], node.keywords), node)
        arguments = self.arguments(node)
        # A function held in a variable could be anything.
        if target is None and not isinstance(node.func, ast.Attribute):
            marks |= {"mutator", "step"}
        if "mutator" in marks | marks_of(arguments):
            self.mutate(node, None, *arguments)
            return unknown(*arguments, marks=marks - {"mutator"})
        if among(target, _ITERATORS):
            return {Term(cls=GeneratorType, marks=marks_of(arguments)): ALWAYS}
        own = inspect.isfunction(target) and is_authors(target.__globals__)
        hint = hints.declared(target) if own else _hint_of_call(target, node, arguments)
        repeatable = self.code.of(target).repeatable if own else among(target, _REPEATABLE)
        if isinstance(method := hint_of(callee), hints.Method):
            hint, repeatable = method.returns, True
        if repeatable and not any(
            issubclass(t.cls or object, Iterator) for value in arguments for t in value
        ):
            result = self.derive(tuple(word.arg for word in node.keywords), callee, *arguments, hint=hint)
        else:
            result = unknown(*arguments, marks=marks, hint=hint)
        if len(node.args) != 1 or spreads(node) or any(word.arg == "default" for word in node.keywords):
            return result
        if among(target, _COPYING):
            return self.some_of(arguments[0], result)
        return self.one_of(arguments[0], result) if among(target, (min, max)) else result

    def _may_change(self, fn: FunctionType, node: ast.Call) -> Value:
        """A function whose text may change objects. Following it on the side tells whether this call does."""
        self.vet(self.code.of(fn), ast.unparse(node.func), node)
        arguments = self.bind(inspect.signature(fn, follow_wrapped=False), node)
        trial, steps, changed = self.copy(), self.logic.steps, set[object]([OBJECTS])
        with suppress(Unreadable, TooIntricate, DefinitionError):
            trial.follow(fn, node, arguments)
            changed = {container for container, *_ in trial.added[len(self.added) :]}
        self.logic.steps = steps
        if not changed.isdisjoint([OBJECTS, *self.variables]):
            self.mutate(node, None, *arguments.values())
        marks = marks_of([self.object(fn)]) - {"mutator"}
        return unknown(*arguments.values(), marks=marks, hint=hints.declared(fn))

    def _plain(self, target: Any, node: ast.Call) -> Value | None:
        """A call that is not awaited, if the proof knows what it means."""
        logic, plain = self.logic, not (node.keywords or spreads(node))
        if among(target, STEP_MAKERS):
            return make_step(self, target, node, self.questions, self.steps)
        if target is Phrase and node.args and not spreads(node):
            return make_phrase(self, node)
        if among(target, self.code.guards):
            self.use(self.object(target), node.func)
            arguments = self.bind(inspect.signature(target), node)
            if self.code.of(target).mutates or "mutator" in marks_of(arguments.values()):
                self.mutate(node)
            return self.verdict(target, list(arguments.values()))
        if self.worth_following(target):
            return self.follow(target, node, self.bind(inspect.signature(target, follow_wrapped=False), node))
        if inspect.isfunction(target) and is_authors(target.__globals__) and self.code.of(target).mutates:
            return self._may_change(target, node)
        if not plain:
            return None
        if among(target, CONSENT_TESTS) and node.args:
            return self._consent(target, node)
        match node.args:
            case [one] if target is bool:
                return self.boolean(self.truth(self.value(one)))
            case [_, one] if target is cast:
                return self.value(one)
            case [one, name] if target is getattr:
                base, names = self.value(one), self.value(name)
                if not all(term.kind == "constant" and isinstance(term.value, str) for term in names):
                    return unknown(base)
                return self.use(
                    self.mix((self.attribute(base, t.value, node), w) for t, w in names.items()), node
                )
            case [one] if among(target, (all, any)) and (each := self._as_comprehension(one)):
                return self.comprehension(each, target)
            case [ast.GeneratorExp() as each, ast.Constant() as default] if target is next:
                return self.first_of(each, self.value(default))
            case [_, _] if target is filter and (each := self._as_comprehension(node)):
                return self.comprehension(each, filter)
            case [one, classes] if target is isinstance:
                return self.boolean(instance_of(self, self.value(one), classes))
            case [ast.List(elts=items) | ast.Tuple(elts=items)] if among(target, (all, any)):
                truths = [self.truth(value) for value in list(map(self.value, items))]
                return self.boolean(logic.all(*truths) if target is all else logic.any(*truths))
        return None

    def first_of(self, node: ast.GeneratorExp, default: Value) -> Value:
        raise NotImplementedError

    def _as_comprehension(self, node: ast.expr) -> ast.ListComp | ast.GeneratorExp | None:
        """A comprehension, or `map` or `filter` with a guard, written as one."""
        match node:
            case ast.ListComp() | ast.GeneratorExp():
                return node
            case ast.Call(args=[fn, items]) if among(self.static(node.func), (map, filter)) and not spreads(
                node
            ):
                if among(guard := self.static(fn), self.code.guards) and not self.code.of(guard).mutates:
                    item = ast.Name("(item)", ast.Load())
                    test: ast.expr = ast.Call(fn, [item], [])
                    element, tests = (test, []) if self.static(node.func) is map else (item, [test])
                    made = ast.ListComp(element, [ast.comprehension(item, items, tests, 0)])
                    return ast.fix_missing_locations(ast.copy_location(made, node))
        return None

    def _consent(self, test: Any, node: ast.Call) -> Value:
        """`confirmed`, `approved` or `declined`."""
        name, *values = self.arguments(node)
        if not all(term.kind in ("constant", "object") and isinstance(term.value, str) for term in name):
            self.report(node, f"The name in {test.__name__}(...) must be known here. Write it as a string.")
            return unknown()
        kind = {context.confirmed: "confirm", context.approved: "approval"}.get(test, "")
        written = dict(zip(map(ast.unparse, node.args[1:]), values, strict=True))
        for term in name if test is context.declined else ():
            self.vet_declined(term.value, node)
        self.answers += [Shown(kind, term.value, self.place(node), written) for term in name]
        if test is context.declined:
            return self.derive(test, name, *values, self.read(CONSENT), hint=bool)
        return {
            Term("confirmed", ((kind, t.value), values), marks=marks_of(values)): w for t, w in name.items()
        }


def _hint_of_call(target: Any, node: ast.Call, arguments: list[Value]) -> Any:
    """The type of a built-in function's result, where the proof has a use for it."""
    given = [hint_of(value) for value in arguments[: len(node.args)]]
    if among(target, _NUMERIC) or (target is sum and len(arguments) == 1):
        return float
    if among(target, (min, max)) and given[1:]:
        return hints.scalar(hints.common(given))
    if among(target, (min, max, next)) and given:
        others = [hint for hint in map(hint_of, arguments[1:]) if hint]
        return hints.common([hints.of_item(given[0]), *others])
    if among(target, _COPYING) and given:
        return hints.list_of(hints.of_item(given[0]))
    return list[int] if target is range else str if target is str else None
