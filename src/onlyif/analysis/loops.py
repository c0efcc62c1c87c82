"""Following `for` loops and comprehensions.

A short list that is written out is followed item by item. For any other, the body is followed once, as the
last pass, after everything that earlier passes may have changed has been made unknown.
"""

import ast
from dataclasses import replace
from functools import partial
from types import GeneratorType

from onlyif.analysis import hints
from onlyif.analysis.carried import Carried, carried_by, loosen
from onlyif.analysis.expressions import Comprehension
from onlyif.analysis.graph import Condition, Graph, Group, Node
from onlyif.analysis.lists import Items, Lists
from onlyif.analysis.logic import ALWAYS, NEVER, Formula
from onlyif.analysis.reach import CONSENT_TESTS, Reach, among
from onlyif.analysis.values import (
    OBJECTS,
    Local,
    Mark,
    Term,
    Value,
    hint_of,
    local_of,
    marks_of,
    unknown,
)
from onlyif.flow.flows import Flow


class Loops(Lists):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        # The paths that have left the innermost loop's body by `break` and by `continue`.
        self._jumps: dict[type, Formula] = {}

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
        items, broken = self.items_of(node.iter), NEVER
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
        self.bind_item(node.target, items, item)
        self.loop_depth += 1
        self.block(node.body)
        self.loop_depth -= 1
        jumps, self._jumps = self._jumps, outer
        self.reach = self.logic.any(self.reach, jumps.get(ast.Continue, NEVER))
        self.settle_refusals(refusals)
        return jumps.get(ast.Break, NEVER)

    def _any_number_of_passes(self, node: ast.For, items: Items, whole: bool) -> Formula:
        logic, start, contents = self.logic, self.copy(), self.contents(items.value)
        some, head = logic.atom(), len(self.graph.conditions)
        label = self.frame.source.labels[node]
        self.fork(node, some, (label.replace("for", "for each", 1), "if there are none"))
        none, self.reach = logic.without(self.reach, some), logic.all(self.reach, some)
        carried = carried_by(self, lambda walk: walk._pass(node, items, walk.take(items)))
        loosen(self, carried)
        group = Group(label, self.frame.group) if self.frame.source.is_async else self.frame.group
        first_edge = len(self.graph.edges)
        with self.within(replace(self.frame, group=group)):
            broken = self._pass(node, items, self.take(items))
        self.graph.go_round(first_edge, self.reach)
        self._condition(node, NEVER, self.reach, head)
        self.reach = logic.any(self.reach, none)

        def again(item: Value | None = None) -> Loops:
            walk = start.copy()
            loosen(walk, carried)
            walk._pass(node, items, item or walk.take(items))
            return walk

        def went_round(item: Value) -> Formula:
            walk = again(item)
            return logic.all(walk.reach, walk.assumed)

        def gathered(local: Local) -> tuple[Value, Formula]:
            """An item of a list that was empty before this loop."""
            walk, element, known = again(), unknown(), NEVER
            for container, value, paths in walk.added[len(start.added) :]:
                if container is local:
                    chosen = logic.atom()
                    element = self.mix([(value, chosen), (element, logic.no(chosen))])
                    known = logic.choose(chosen, paths, known)
            return element, logic.all(known, walk.assumed)

        if whole and self._tested_a_guard(start):
            self.learn(contents, self.reach, went_round)
            for value in map(self.read, self.frame.scope.values()):
                local = local_of(value)
                if (
                    local
                    and local not in self.held_by([OBJECTS])
                    and start.read(local).keys() == (local.empty or {}).keys()
                ):
                    self.made_of(value, partial(gathered, local))
        return broken

    def comprehension(self, node: Comprehension, reader: object = None) -> Value:
        """`reader` is `all` or `any` if the comprehension is its argument, or `filter` if it was one."""
        logic, items, summed_up = (
            self.logic,
            self.items_of(node.generators[0].iter),
            among(reader, (all, any)),
        )
        if lazy := isinstance(node, ast.GeneratorExp) and not reader:
            self.capture(node)
        start, contents = self.copy(), self.contents(items.value)
        element, _, carried = self._last_pass(node, items)
        marks: set[Mark] = {"mutator"} if lazy and len(self.changes) > len(start.changes) else set()
        hint = hints.list_of(hint_of(element))
        if isinstance(node, ast.DictComp):
            hint = hints.dict_of(*(hints.of_position(hint_of(element), side) for side in (0, 1)))
        cls = GeneratorType if lazy or reader else None
        term = Term(cls=cls, marks=marks_of([items.value, element]) | marks, hint=hint)
        result = self.boolean(logic.atom()) if summed_up else {term: ALWAYS}
        if lazy or not (self._tested_a_guard(start) or self.knows_of(contents)):
            return result

        def again(item: Value | None = None) -> tuple[Loops, Value]:
            walk = start.copy()
            loosen(walk, carried)
            return walk, walk._element(node, items, item or walk.take(items))

        def left_no_trace(item: Value) -> Formula:
            """The item neither got into the list, nor made `any` true or `all` false."""
            walk, element = again(item)
            truth = walk.truth(element) if summed_up else ALWAYS
            return logic.no(logic.all(walk.reach, logic.no(truth) if reader is all else truth))

        def made() -> tuple[Value, Formula]:
            walk, element = again()
            return element, logic.all(walk.reach, walk.assumed)

        truth = self.truth(result)
        self.learn(
            contents, logic.all(self.reach, truth if reader is all else logic.no(truth)), left_no_trace
        )
        if not summed_up and not isinstance(node, ast.DictComp):
            self.made_of(result, made)
        return result

    def first_of(self, node: ast.GeneratorExp, default: Value) -> Value:
        """`next(generator, default)`."""
        element, found, _ = self._last_pass(node, self.items_of(node.generators[0].iter))
        return self.mix([(element, found), (default, self.logic.no(found))])

    def _last_pass(self, node: Comprehension, items: Items) -> tuple[Value, Formula, Carried]:
        """Follow a comprehension. Gives its last element, and the paths on which it has one."""

        def one_pass(walk: Loops) -> tuple[Value, Formula]:
            reach, refusals = walk.reach, len(walk.refusals)
            walk.loop_depth += 1
            element = walk._element(node, items, walk.take(items))
            walk.loop_depth -= 1
            passed, walk.reach = walk.reach, reach
            walk.settle_refusals(refusals)
            return element, passed

        reach, graph = self.reach, self.graph
        self.reach, self.graph = self.logic.all(reach, self.logic.atom()), Graph(self.logic, "")
        loosen(self, carried := carried_by(self, one_pass))
        element, passed = one_pass(self)
        # Its conditions are not recorded, so its calls are drawn in a row, as if all were made.
        group = Group(f"for each in {ast.unparse(node.generators[0].iter)}", self.frame.group)
        for call in dict.fromkeys(edge.end for edge in self.graph.edges if edge.end.kind != "decision"):
            graph.add([replace(call, group=group)], reach)
        self.reach, self.graph = reach, graph
        return element, passed, carried

    def _element(self, node: Comprehension, items: Items, item: Value) -> Value:
        """What the comprehension makes of one item. Only the paths that pass its conditions go on."""
        names = [n.id for each in node.generators for n in ast.walk(each.target) if isinstance(n, ast.Name)]
        with self.within(replace(self.frame, scope=self.frame.scope | {name: object() for name in names})):
            for each in node.generators:
                if each is not node.generators[0]:
                    items = self.items_of(each.iter)
                    self.reach = self.logic.all(self.reach, self.logic.atom())
                    item = self.take(items)
                self.bind_item(each.target, items, item)
                for test in each.ifs:
                    passes = self.branch_on(self.truth(self.value(test)))
                    self.reach = self.logic.all(self.reach, passes)
            if isinstance(node, ast.DictComp):
                return self.together([self.value(node.key), self.value(node.value)])
            return self.value(node.elt)

    def _tested_a_guard(self, since: "Loops") -> bool:
        """What a pass shows of its item is worth keeping only then."""
        tests = self.tests[len(since.tests) :]
        return any(among(target, [*self.code.guards, *CONSENT_TESTS]) for target, *_ in tests)
