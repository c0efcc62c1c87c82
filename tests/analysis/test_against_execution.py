"""Random flows, judged by the proof and then by running them on every input."""

import itertools
from collections import Counter
from random import Random
from textwrap import indent

import pytest

from onlyif.analysis import analyse, check
from onlyif.flow import context
from onlyif.flow.calls import Result
from onlyif.flow.tracing import instrument


class Author:
    """Writes one flow. `exact` is cleared by anything that the proof may refuse just to be safe."""

    def __init__(self, seed):
        self.random, self.exact, self.above, self.steps = Random(seed), True, [], itertools.count()

    def one(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def loosely(self, text):
        self.exact = False
        return text

    def order(self):
        return self.one("x", "x", "x", "y", "state.p")

    def test(self, depth=2):
        def inner():
            return self.test(depth - 1)

        if depth == 0 or self.random.random() < 0.5:
            return self.one(*[f"good({self.order()})"] * 4, "state.a", "state.b", "ok")
        return self.one(
            lambda: f"(not {inner()})",
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()})",
            lambda: f"({inner()} if {inner()} else {inner()})",
            lambda: f"(ok := {inner()})",
            lambda: f"good(x := {self.order()})",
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
            lambda: f"if good(x):\n    {self.one('ok = True', 'y = x', 'await refund(x)')}",
            lambda: f"await refund({self.order()})",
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
        return self.one(*flat, *(nested if depth else ()))

    def change(self):
        other = self.one("x", "y", "state.q")
        return self.loosely(
            self.one(f"await remember(p={other})", "x = await find(1)", f"_ = spoil({other})")
        )

    def change_after_test(self):
        name = self.one("x", "state.p")
        return f"if good({name}):\n    {self.change()}\n    await refund({name})"

    def finish(self):
        return f'return finish("end{next(self.steps)}")'

    def sub_flow(self, depth, leave, last):
        body = indent(f"{self.block(depth - 1, leave)}\n{last}", "    ")
        name = f"part{len(self.above)}"
        self.above.append(f"async def {name}(state, x, y, ok):\n{body}")
        return f"{name}(state, {self.order()}, ok=ok, y={self.order()})"

    def flow(self):
        body = self.block(2, self.finish)
        last = self.one(f"if {self.test()}:\n    await refund(x)", "if good(x):\n    await refund(x)")
        spoil = "def spoil(order):\n    order.ok = False"
        start = "x, y, ok = state.p, state.q, False"
        return "\n".join([start, body, last, self.finish(), "---", spoil, *self.above])


class World:
    """Runs a flow with none of the engine's own checks, and notes what the back end would be asked to do."""

    def __init__(self, flow, a, b, p, q, found):
        self.state = flow.state(a=a, b=b, p={"ok": p}, q={"ok": q})
        self.found, self.skipped, self.path = found, False, []
        outer = context.current.set(self)
        try:
            flow.fn(self.state).send(None)
        except StopIteration as end:
            self.step = end.value
        finally:
            context.current.reset(outer)

    async def perform(self, call):
        return Result(value={"ok": self.found})

    async def perform_effect(self, effect, arguments):
        self.skipped |= not arguments["order"].ok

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
        problems = [found.message for found in check(flow) if "No path reaches" not in found.message]
        assert all("can be reached without good" in problem for problem in problems), text
        instrument(flow.fn)
        worlds = [World(flow, *inputs) for inputs in itertools.product([False, True], repeat=5)]
        skips = any(world.skipped for world in worlds)
        assert problems or not skips, f"accepted, but it can skip:\n{text}"
        assert skips or not (problems and author.exact), f"refused, but it is sound:\n{text}"
        seen["skips" if skips else "refused" if problems else "proved"] += 1

        graph = analyse(flow).graph
        for path, step in {(tuple(world.path), world.step.name) for world in worlds}:
            marked = [edge.end for edge, taken in graph.picture(path).edges.items() if taken]
            assert {node.name for node in marked if node.kind == "finish"} == {step}, text
    print(dict(seen))
    assert min(seen["skips"], seen["proved"]) > count / 5
