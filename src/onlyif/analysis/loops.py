"""Following `for` loops and comprehensions.

A short list that is written out is followed item by item. For any other, the body is followed once, as the
last pass, after everything that earlier passes may have changed has been made unknown.
"""

import ast
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import GeneratorType
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.calls import Calls
from onlyif.analysis.expressions import Comprehension
from onlyif.analysis.graph import Condition, Group, Node
from onlyif.analysis.logic import ALWAYS, NEVER, Formula
from onlyif.analysis.reach import CONSENT_TESTS, Reach, among
from onlyif.analysis.values import (
    CONSENT,
    FEW,
    OBJECTS,
    Local,
    Mark,
    Term,
    Value,
    hint_of,
    marks_of,
    only,
    unknown,
)
from onlyif.flow.flows import Flow


@dataclass(frozen=True)
class Items:
    """What a loop goes over."""

    value: Value
    # For `enumerate`, which pairs each item with a number.
    numbered: bool = False
    # The items in order, if they are known.
    listed: list[Value] | None = None


@dataclass
class Carried:
    """What one pass may leave in a variable for the next."""

    # Constants, globals and steps are kept as they are. Anything else becomes one unknown value.
    kept: dict[object, Term] = field(default_factory=dict)
    others: bool = False
    marks: set[Mark] = field(default_factory=set)
    hint: Any = None


class Loops(Calls):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        # The paths that have left the innermost loop's body by `break` and by `continue`.
        self._jumps: dict[type, Formula] = {}
        # By list: what holds for any item of it, because an earlier loop or comprehension tested them all.
        self._tested: dict[Term, tuple[Callable[[Value], Formula], ...]] = {}
        # By list that a comprehension or loop made: one item of it, and what holds for that item.
        self._made: dict[Term, Callable[[], tuple[Value, Formula]]] = {}

    def block(self, statements: list[ast.stmt]) -> Value:
        raise NotImplementedError

    def fork(
        self, node: ast.AST, test: Formula, labels: tuple[str, str], at: Node | None = None
    ) -> Node | None:
        """Record a condition, for reports and for the graph."""
        sides = {
            True: self.logic.all(self.reach, self.branch_on(test)),
            False: self.logic.without(self.reach, test),
        }
        self.trace += [(self.place(node), when, verdict) for verdict, when in sides.items()]
        if not self.frame.source.is_async:
            return None
        self._condition(node, sides[True], sides[False])
        return self.graph.fork(self.reach, test, labels, self.frame.group, at)

    def _condition(self, node: ast.AST, true: Formula, false: Formula, head: int | None = None) -> None:
        if (source := self.frame.source).is_async:
            sides = {True: true, False: false}
            self.graph.conditions.append(
                Condition(source.name, source.labels[node], self.place(node), sides, head)
            )

    def jump(self, node: ast.Break | ast.Continue) -> None:
        self._jumps[type(node)] = self.logic.any(self._jumps.get(type(node), NEVER), self.reach)
        self.reach = NEVER

    def loop(self, node: ast.For) -> None:
        items, broken = self._items(node.iter), NEVER
        # Once any object may have changed, so may the list.
        is_global = all(term.kind != "tuple" for term in items.value)
        as_listed = self.initial(OBJECTS) if is_global else self.read(OBJECTS)
        left = None if items.listed is None else list(items.listed)
        while left and self.reach and self.read(OBJECTS).keys() <= as_listed.keys():
            self._condition(node, self.reach, NEVER)
            broken = self.logic.any(broken, self._pass(node, items, left.pop(0)))
        if left == [] and self.read(OBJECTS).keys() <= as_listed.keys():
            self._condition(node, NEVER, self.reach)
        elif self.reach:
            whole = left is None or left == items.listed
            broken = self.logic.any(broken, self._any_number_of_passes(node, items, whole))
        self.block(node.orelse)
        self.reach = self.logic.any(self.reach, broken)

    def _pass(self, node: ast.For, items: Items, item: Value) -> Formula:
        """Follow the body for one item. Paths that go round again stay; those that `break` are returned."""
        outer, self._jumps, refusals = self._jumps, {}, len(self.refusals)
        self._bind(node.target, items, item)
        self.block(node.body)
        jumps, self._jumps = self._jumps, outer
        self.reach = self.logic.any(self.reach, jumps.get(ast.Continue, NEVER))
        self.settle_refusals(refusals)
        return jumps.get(ast.Break, NEVER)

    def _any_number_of_passes(self, node: ast.For, items: Items, whole: bool) -> Formula:
        logic, start, contents = self.logic, self.copy(), self._contents(items)
        some, head, tests = logic.atom(), len(self.graph.conditions), len(self.tests)
        label = self.frame.source.labels[node]
        self.fork(node, some, (label.replace("for", "for each", 1), "if there are none"))
        none, self.reach = logic.without(self.reach, some), logic.all(self.reach, some)
        carried = self._carried(lambda walk: walk._pass(node, items, walk._take(items)))
        self._loosen(carried)
        group = Group(label, self.frame.group) if self.frame.source.is_async else self.frame.group
        with self.within(replace(self.frame, group=group)):
            broken = self._pass(node, items, self._take(items))
        self._condition(node, NEVER, self.reach, head)
        self.reach = logic.any(self.reach, none)

        def again(item: Value | None = None) -> Loops:
            walk = start.copy()
            walk._loosen(carried)
            walk._pass(node, items, item or walk._take(items))
            return walk

        def went_round(item: Value) -> Formula:
            walk = again(item)
            return logic.all(walk.reach, walk.assumed)

        def gathered(local: Local) -> tuple[Value, Formula]:
            walk, element, known = again(), unknown(), NEVER
            for container, value, paths in walk.added[len(start.added) :]:
                if container is local:
                    chosen = logic.atom()
                    element = self.mix([(value, chosen), (element, logic.no(chosen))])
                    known = logic.choose(chosen, paths, known)
            return element, logic.all(known, walk.assumed)

        if whole and self._tested_a_guard(tests):
            self._learn(contents, self.reach, went_round)
            for value in map(self.read, self.frame.scope.values()):
                local = hint_of(value)
                private = isinstance(local, Local) and local not in self.held_by([OBJECTS])
                if private and start.read(local).keys() == (local.empty or {}).keys():
                    self._made |= dict.fromkeys(self._contents(Items(value)), partial(gathered, local))
        return broken

    def comprehension(self, node: Comprehension, summary: object = None) -> Value:
        """`summary` is `all` or `any`, if the comprehension is the argument of one."""
        logic, items = self.logic, self._items(node.generators[0].iter)
        lazy = isinstance(node, ast.GeneratorExp) and not summary
        if isinstance(node, ast.GeneratorExp) and lazy:
            self.capture(node)
        start, contents, changes, tests = (
            self.copy(),
            self._contents(items),
            len(self.changes),
            len(self.tests),
        )

        def one_pass(walk: Loops) -> Value:
            reach, refusals = walk.reach, len(walk.refusals)
            element = walk._element(node, items, walk._take(items))
            walk.reach = reach
            walk.settle_refusals(refusals)
            return element

        self.reach = logic.all(self.reach, logic.atom())
        self._loosen(carried := self._carried(one_pass))
        element, self.reach = one_pass(self), start.reach
        marks: set[Mark] = {"mutator"} if lazy and len(self.changes) > changes else set()
        hint = None if isinstance(node, ast.DictComp) else hints.list_of(hint_of(element))
        term = Term(
            cls=GeneratorType if lazy else None, marks=marks_of([items.value, element]) | marks, hint=hint
        )
        result = self.boolean(logic.atom()) if summary else {term: ALWAYS}
        if lazy or not (self._tested_a_guard(tests) or contents.keys() & {*self._tested, *self._made}):
            return result

        def again(item: Value | None = None) -> tuple[Loops, Value]:
            walk = start.copy()
            walk._loosen(carried)
            return walk, walk._element(node, items, item or walk._take(items))

        def is_no_witness(item: Value) -> Formula:
            """The item neither got into the list, nor made `any` true or `all` false."""
            walk, element = again(item)
            truth = walk.truth(element) if summary else ALWAYS
            return logic.no(logic.all(walk.reach, logic.no(truth) if summary is all else truth))

        def made() -> tuple[Value, Formula]:
            walk, element = again()
            return element, logic.all(walk.reach, walk.assumed)

        truth = self.truth(result)
        self._learn(
            contents, logic.all(self.reach, truth if summary is all else logic.no(truth)), is_no_witness
        )
        if not summary and not isinstance(node, ast.DictComp):
            self._made |= dict.fromkeys(self._contents(Items(result)), made)
        return result

    def _element(self, node: Comprehension, items: Items, item: Value) -> Value:
        """What the comprehension makes of one item. Only the paths that pass its conditions go on."""
        names = [n.id for each in node.generators for n in ast.walk(each.target) if isinstance(n, ast.Name)]
        with self.within(replace(self.frame, scope=self.frame.scope | {name: object() for name in names})):
            for each in node.generators:
                if each is not node.generators[0]:
                    items = self._items(each.iter)
                    self.reach = self.logic.all(self.reach, self.logic.atom())
                    item = self._take(items)
                self._bind(each.target, items, item)
                for test in each.ifs:
                    passes = self.branch_on(self.truth(self.value(test)))
                    self.reach = self.logic.all(self.reach, passes)
            if isinstance(node, ast.DictComp):
                return unknown(self.value(node.key), self.value(node.value))
            return self.value(node.elt)

    def _items(self, node: ast.expr) -> Items:
        match node:
            case ast.Call(args=[first, *rest]) if not isinstance(first, ast.Starred) and among(
                wrapper := self.static(node.func), (enumerate, sorted, reversed, list, tuple)
            ):
                inner = self._items(first)
                for other in [*rest, *(word.value for word in node.keywords)]:
                    self.value(other)
                if inner.numbered:
                    return Items(unknown(inner.value))
                return replace(inner, numbered=True) if wrapper is enumerate else Items(inner.value)
            case ast.Call(func=ast.Attribute(value=table, attr="items")) if isinstance(
                self.static(table), dict
            ):
                return Items(
                    unknown(self.value(table)), listed=self._listed(list(self.static(table).items()))
                )
        value = self.value(node)
        [first_term, *others] = value or [Term()]
        if first_term.kind == "tuple" and not others and len(first_term.value) <= FEW:
            return Items(value, listed=first_term.value)
        return Items(value, listed=self._listed(only(value)))

    def _listed(self, found: object) -> list[Value] | None:
        """The items of a short global list, tuple or table. One that is empty now is there to be filled."""
        if not isinstance(found, list | tuple | Mapping) or not 0 < len(found) <= FEW:
            return None
        return [
            self.together(parts)
            if type(item) is tuple and (parts := self._listed(item))
            else self.literal(item)
            for item in found
        ]

    def _bind(self, target: ast.expr, items: Items, item: Value) -> None:
        self.assign(target, self.together([unknown(hint=int), item]) if items.numbered else item)

    def _contents(self, items: Items) -> Value:
        """A value that stays the same for as long as the list does."""
        return self.derive("contents", items.value)

    def _tested_a_guard(self, since: int) -> bool:
        return any(among(target, [*self.code.guards, *CONSENT_TESTS]) for target, *_ in self.tests[since:])

    def _learn(self, contents: Value, paths: Formula, holds: Callable[[Value], Formula]) -> None:
        def on(where: Formula) -> Callable[[Value], Formula]:
            return lambda item: self.logic.any(self.logic.no(where), holds(item))

        for term, when in contents.items():
            self._tested[term] = (*self._tested.get(term, ()), on(self.logic.all(paths, when)))

    def _take(self, items: Items) -> Value:
        """Any one item. What is known of them all is assumed of it."""
        logic, hint = self.logic, hints.of_item(hint_of(items.value))
        item = unknown(items.value, hint=None if isinstance(hint, Local) else hint)
        for term, when in self._contents(items).items():
            known = ALWAYS
            if term in self._made:
                element, known = self._made[term]()
                item = self.mix([(element, logic.all(when, known)), (item, logic.no(logic.all(when, known)))])
            known = logic.all(known, *(holds(item) for holds in self._tested.get(term, ())))
            self.assumed = logic.without(self.assumed, logic.without(logic.all(self.reach, when), known))
        return item

    def _carried(self, one_pass: Callable[["Loops"], object]) -> dict[Hashable, Carried]:
        """What passes may leave in each variable, found by trying one until nothing more turns up."""
        carried: dict[Hashable, Carried] = {}
        # The variables and containers that a pass makes for itself are gone by the next.
        existing = {
            *self._variables,
            *self.frame.scope.values(),
            "state",
            "step",
            "mutator",
            OBJECTS,
            CONSENT,
        }
        before, now = None, ""
        while now != before:
            trial = self.copy()
            trial._loosen(carried)
            head = trial.copy()
            one_pass(trial)
            head.reach = trial.reach
            for variable in (variable for variable in trial._variables if variable in existing):
                old = head.read(variable)
                for term, when in trial.read(variable).items():
                    if self.logic.without(self.logic.all(when, trial.reach), old.get(term, NEVER)):
                        self._carry(carried.setdefault(variable, Carried()), term, existing)
            held = [len(self.held_by([holder]) & existing) for holder in self.stored if holder in existing]
            before, now = (
                now,
                repr([held, *((len(c.kept), c.others, len(c.marks), c.hint) for c in carried.values())]),
            )
        return carried

    def _carry(self, carried: Carried, term: Term, existing: set[Any]) -> None:
        is_name = term.kind == "constant" and (term in carried.kept or len(carried.kept) < FEW)
        if is_name or term.kind in ("object", "step"):
            carried.kept.setdefault(
                (term.value.name, term.value.detail) if term.kind == "step" else term, term
            )
            return
        hint = term.hint if not isinstance(term.hint, Local) or term.hint in existing else None
        hint = hints.scalar(hint) or hint
        carried.hint = hint if not carried.others or carried.hint == hint else None
        carried.others = True
        carried.marks |= self.held_by(term.marks) & existing

    def _loosen(self, carried: dict[Hashable, Carried]) -> None:
        """Give each variable any value that it may have at the start of some pass."""
        for variable, left in carried.items():
            old, kept = self.read(variable), list(left.kept.values())
            if not left.others:
                self.write(variable, self.any_of([old, *({term: ALWAYS} for term in kept)]))
                continue
            # The unknown value stands for the rest too, but code must stay in sight to be vetted.
            code = [{term: ALWAYS} for term in [*old, *kept] if term.kind in ("object", "step", "state")]
            hint = hints.common([left.hint, *(t.hint for t in [*old, *kept] if t.cls is not type(None))])
            self.write(variable, self.any_of([unknown(old, marks=left.marks, hint=hint), *code]))
