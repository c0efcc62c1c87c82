"""Random flows, judged by the proof and then by running them on every input."""

import itertools
import re
from collections import Counter
from random import Random
from textwrap import indent

import pytest

from onlyif import Refused
from onlyif.analysis import analyse, check
from onlyif.flow import context
from onlyif.flow.calls import Result
from onlyif.flow.steps import awaited_label
from onlyif.flow.tracing import instrument

BESIDE_THE_POINT = ("No path reaches", "No step shows", "Every pass of this loop")


class Author:
    """Writes one flow. `exact` is cleared by anything that the proof may refuse just to be safe."""

    def __init__(self, seed):
        self.random, self.exact, self.above, self.steps = Random(seed), True, [], itertools.count()
        self.loops, self.approvals = seed % 2 == 1, seed % 3 == 2
        self.awaits = seed % 5 < 2
        self.effect = "pay_out" if self.approvals else "refund"

    def one(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def loosely(self, text):
        self.exact = False
        return text

    def order(self):
        return self.one("x", "x", "x", "y", "state.p")

    def guard(self, order):
        if not self.approvals:
            return f"good({order})"
        small, yes = f"{order}.id <= 500", f'approved("payment", {order})'
        return self.one(
            f"signed_off({order})",
            f"({small} or {yes})",
            f"(not ({order}.id > 500 and not {yes}))",
            f"({small})",
            yes,
            lambda: self.loosely(f"({order}.id <= 950)"),
        )

    def test(self, depth=2):
        def inner():
            return self.test(depth - 1)

        if depth == 0 or self.random.random() < 0.5:
            return self.one(*[self.guard(self.order())] * 4, "state.a", "state.b", "ok")
        return self.one(
            lambda: f"(not {inner()})",
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()})",
            lambda: f"({inner()} if {inner()} else {inner()})",
            lambda: f"(ok := {inner()})",
            lambda: self.guard(f"(x := {self.order()})"),
            lambda: f"{self.one('all', 'any')}([{inner()}, {inner()}])",
            lambda: self.loosely(f"({inner()} {self.one('is', 'is not', '==')} {self.one(True, False)})"),
        )

    def block(self, depth, leave):
        return "\n".join(self.statement(depth, leave) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth, leave):
        def inner(width=4):
            return indent(self.block(depth - 1, leave), " " * width)

        flat = [
            *[lambda: f"if not {self.test()}:\n    {leave()}"] * 5,
            lambda: f"if {self.guard('x')}:\n    {self.one('ok = True', 'y = x', f'await {self.effect}(x)')}",
            lambda: f"await {self.effect}({self.order()})",
            lambda: f"ok = {self.test()}",
            lambda: f"{self.one('x', 'y')} = {self.order()} if {self.test(0)} else {self.order()}",
            "x, y = y, x",
            self.change,
            self.change_after_test,
        ]
        nested = [
            lambda: f"if {self.test()}:\n{inner()}",
            lambda: f"if {self.test()}:\n{inner()}\nelse:\n{inner()}",
            lambda: (
                f"match bool({self.test()}), {self.order()}:\n    case True, x if {self.test()}:\n"
                f"{inner(8)}\n    case (False, _) | (_, _) if {self.test(0)}:\n{inner(8)}"
            ),
            lambda: f"if step := await {self.sub_flow(depth, self.finish, 'return None')}:\n    {leave()}",
            lambda: f"x, ok = await {self.sub_flow(depth, lambda: 'return y, False', 'return x, ok')}",
        ]
        if self.awaits:
            flat += [self.awaited_step] * 4
        if self.loops:
            flat += [self.over_a_list] * 3
            nested += [lambda: self.loop(depth, leave)] * 8
        return self.one(*flat, *(nested if depth else ()))

    def awaited_step(self):
        """In `World`, `state.a` decides whether the slot is given, and whether an approval comes too late."""
        order = self.order()
        asked = f'approval("payment", order={order}'
        return self.loosely(
            self.one(
                f"if not {self.test(1)}:\n    await {asked})",
                f"if not {self.guard(order)}:\n    await {asked})",
                f"if not await {asked}, until=date.max):\n    await {self.finish().partition(' ')[2]}",
                f"ok = await {asked}, until=date.max)",
                f"if not {self.guard(order)}:\n    await ask('slot', because={self.one(None, repr('no'))})",
                f"if not {self.guard(order)}:\n    await wait('scan', until=date.max)",
                f"ok = not await {self.effect}.attempt({order})\nif not ok:\n    y = x",
            )
        )

    def orders(self):
        return self.loosely(
            self.one("state.lines", "state.lines", "some", "some", "mine", "(x, y)", "[y, state.p]")
        )

    def loop(self, depth, leave):
        def jump():
            return self.one(leave, leave, "break", "continue")

        body = indent(self.block(depth - 1, jump), "    ")
        ending = self.one("", "", lambda: f"\nelse:\n{indent(self.block(0, leave), '    ')}")
        # Over a copy, so that a body which adds to the list still ends.
        orders = "list(mine)" if (orders := self.orders()) == "mine" else orders
        return f"for {self.one('x', 'x', 'y')} in {orders}:\n{body}{ending}"

    def over_a_list(self):
        test = self.one(
            self.guard("o"), self.guard("o"), f"not {self.guard('o')}", f"({self.guard('o')} or ok)"
        )
        each = f"for o in {self.orders()}"
        return self.one(
            f"some = [{self.one('o', 'o', 'x')} {each} if {test}]",
            f"ok = {self.one('all', 'any')}({test} {each})",
            f"ok = not [o {each} if not {test}]",
            f"{each}:\n    if not {test}:\n        {self.one('ok = False', 'break', 'continue', 'x = o')}",
            f"{self.one('', 'if ok: ')}done = [await {self.effect}(o) {each}]",
            f"mine = []\n{each}:\n    if {test}:\n        mine.append({self.one('o', 'o', 'x')})",
            f"mine.append({self.order()})",
            f"some = sorted({self.orders()}, key=lambda o: o.id)[:1]",
            f"x = next((o {each} if {test}), None) or x",
            f"if len(some) > 0:\n    await {self.effect}(some[-1])",
            f"for x, y in zip({self.orders()}, {self.orders()}):\n    ok = {self.test(1)}",
            "mine += some[:1]",
            "some = mine",
        )

    def change(self):
        other = self.one("x", "y", "state.q")
        return self.loosely(
            self.one(f"await remember(p={other})", "x = await find(1)", f"_ = spoil({other})")
        )

    def change_after_test(self):
        name = self.one("x", "state.p")
        return f"if {self.guard(name)}:\n    {self.change()}\n    await {self.effect}({name})"

    def finish(self):
        verb = self.one("return", "await") if self.awaits else "return"
        return f'{verb} finish("end{next(self.steps)}")'

    def sub_flow(self, depth, leave, last):
        body = indent(f"some, mine = state.lines, []\n{self.block(depth - 1, leave)}\n{last}", "    ")
        name = f"part{len(self.above)}"
        self.above.append(f"async def {name}(state, x, y, ok):\n{body}")
        return f"{name}(state, {self.order()}, ok=ok, y={self.order()})"

    def flow(self):
        body = self.block(2, self.finish)
        last = f"if {self.one(self.test, self.guard('x'))}:\n    await {self.effect}(x)"
        if self.loops:
            checked = f"for o in {self.orders()}:\n    if not {self.guard('o')}:\n        {self.finish()}\n"
            each = f"for x in {self.orders()}:\n    await {self.effect}(x)"
            last = self.one(last, each, checked + each, f"if ok:\n{indent(each, '    ')}")
        spoil = "def spoil(order):\n    order.ok, order.id = False, 999"
        start = "x, y, ok, some, mine = state.p, state.q, False, state.lines, []"
        return "\n".join([start, body, last, self.finish(), "---", spoil, *self.above])

    def inputs(self, text):
        """Each input that the flow can tell from another."""
        both = [False, True]
        lines = [[], [True], [False], [True, True], [True, False], [False, True]]
        return itertools.product(
            *(
                both if re.search(part, text) else [False]
                for part in (r"state\.a|until=|ask\(", r"state\.b", r"find\(")
            ),
            *(both, both),
            lines if self.loops else [[]],
            # The ids that an approver agreed to: none, each order's alone, or all.
            [(), (901,), (902,), (903,), (904, 905), range(1000)] if self.approvals else [()],
        )


def order(ok, number):
    return {"ok": ok, "id": number + (100 if ok else 900)}


class Stopped(Exception):
    """At an awaited step that has no answer."""


class World:
    """Runs a flow with none of the engine's own checks, and notes what the back end would be asked to do."""

    def __init__(self, flow, a, b, found, p, q, lines, agreed):
        lines = [order(ok, number) for number, ok in enumerate(lines, 4)]
        self.state = flow.state(
            a=a, b=b, p=order(p, 1), q=order(q, 2), lines=lines, slot="noon" if a else None
        )
        self.found, self.agreed, self.skipped, self.path = found, agreed, False, []
        outer = context.current.set(self)
        try:
            flow.fn(self.state).send(None)
        except StopIteration as end:
            self.step = end.value
        except Stopped as stop:
            [self.step] = stop.args
        finally:
            context.current.reset(outer)

    async def perform(self, call):
        return Result(value=order(self.found, 3))

    async def perform_effect(self, effect, arguments, is_attempt=False):
        if is_attempt:
            return await self.attempt_effect(effect, arguments)
        self.skipped |= not all(guard.check(**arguments) for guard in effect.guards)

    async def attempt_effect(self, effect, arguments):
        if all(guard.check(**arguments) for guard in effect.guards):
            return None
        # The engine would refuse it, but a guard that needs an approver must have been proved.
        self.skipped |= effect.name == "pay_out"
        return Refused("a guard")

    def await_step(self, step, function):
        if not step.can_be_answered:
            raise Stopped(step)
        answer = self.state.slot if step.kind == "ask" else None
        if step.kind == "approval":
            answer = step.values["order"].id in self.agreed
        goes_on = bool(answer or (step.until and self.state.a))
        self.note_branch(function, awaited_label(step.kind, step.name), goes_on)
        if not goes_on:
            raise Stopped(step)
        return answer

    def confirmed(self, yes):
        return yes.values[0].id in self.agreed

    def remember(self, values):
        vars(self.state).update({name: value.model_copy() for name, value in values.items()})

    def note_branch(self, *branch):
        self.path.append(branch)


@pytest.mark.parametrize(
    "count", [200, pytest.param(2_000, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_no_flow_that_can_skip_its_guard_is_accepted(write_flow, count):
    seen = Counter()
    for seed in range(count):
        author = Author(seed)
        flow = write_flow(text := author.flow(), "job()")
        problems = [found.message for found in check(flow) if not found.message.startswith(BESIDE_THE_POINT)]
        assert all(re.search("can be reached without|too many interlocking", told) for told in problems), text
        instrument(flow.fn)
        worlds = [World(flow, *inputs) for inputs in author.inputs(text)]
        skips = any(world.skipped for world in worlds)
        assert problems or not skips, f"accepted, but it can skip:\n{text}"
        assert skips or not (problems and author.exact), f"refused, but it is sound:\n{text}"
        seen["skips" if skips else "refused" if problems else "proved"] += 1

        if not analyse(flow).complete:
            continue
        graph = analyse(flow).graph
        for path, step in {(tuple(world.path), world.step.name) for world in worlds}:
            marked = [edge.end for edge, taken in graph.picture(path).edges.items() if taken]
            assert {node.name for node in marked if node.kind == "finish"} == {step} - {
                "payment",
                "slot",
                "scan",
            }, text
    print(dict(seen))
    assert min(seen["skips"], seen["proved"]) > count / 5
