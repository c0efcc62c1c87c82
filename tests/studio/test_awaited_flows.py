"""`whatif`, `make-test` and the graph's marks, on a recorded conversation whose flow awaits its steps."""

import runpy
import sys

from onlyif import (
    App,
    IdempotencyKey,
    Refused,
    State,
    Step,
    ask,
    confirm,
    conversation,
    effect,
    finish,
    instruct,
    ledger,
)
from onlyif.analysis import graph_of
from onlyif.studio.regression import written
from onlyif.studio.whatif import judge

WORDING = {name: f"{name}?" for name in ["age", "restart", "fixed", "too_old", "sent"]}
OLDEST = 5


class Router(State):
    age: int | None = None


def under_warranty(age: int) -> bool:
    return age <= OLDEST


@effect(only_if=[under_warranty])
async def send_another(age: int, key: IdempotencyKey) -> None: ...


@conversation(wording=WORDING | {"replace": "Replace it after {age} years?"})
async def router(state: Router) -> Step:
    age = await ask("age")
    if await instruct("restart", choices=["works", "dead"]) == "works":
        return finish("fixed")
    await confirm("replace", age=age)
    if isinstance(await send_another.attempt(age), Refused):
        return finish("too_old")
    return finish("sent")


async def test_each_tool_follows_the_awaited_steps(run_app, tmp_path, monkeypatch):
    bot = await run_app(router)
    for text in ("hello", "4", "dead", "yes"):
        await bot.say("router", "c", text)
    recorded = await ledger.read(bot, "c")

    ends = []
    for turn in recorded.turns:
        marked = [edge for edge, taken in graph_of(router).picture(turn.path).edges.items() if taken]
        ends += [node.name for node in {edge.end for edge in marked} - {edge.start for edge in marked}]
    assert ends == ["age", "restart", "replace", "sent"]

    (tmp_path / "test_made.py").write_text(written(App(router), recorded))
    await runpy.run_path(str(tmp_path / "test_made.py"))["test_router_ends_at_sent"]()

    assert await judge(App(router), recorded) == []
    monkeypatch.setattr(sys.modules[__name__], "OLDEST", 3)
    [(number, finding)] = await judge(App(router), recorded)
    assert (number, finding.text) == (4, "finish sent (performs send_another) -> finish too_old")
