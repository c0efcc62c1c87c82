"""Code that blocks, sleeps or loops harms only its own turn."""

import ast
import asyncio
import inspect
import re
import sys
import time
from pathlib import Path

import pytest
import temporalio

import onlyif
from onlyif import (
    IdempotencyKey,
    State,
    Step,
    TurnFailed,
    conversation,
    effect,
    ledger,
    limits,
    lookup,
    reply,
)
from onlyif.runtime.worker import stalls
from onlyif.runtime.worker.blocking import OutOfTime, time_limit


class Asked(State):
    how: str = ""


def helper(how):
    while how == "loop":
        pass
    if how == "sleep":
        time.sleep(60)
    while how == "poll":
        time.sleep(0.02)
    return how


@conversation(wording={"said": "{how}"})
async def helped(state: Asked) -> Step:
    return reply("said", how=helper(state.how))


async def test_a_helper_that_loops_or_sleeps_fails_its_turn_with_its_line(run_app, monkeypatch):
    monkeypatch.setattr(limits, "FLOW_SECONDS", 0.6)
    client = await run_app(helped)
    first = inspect.getsourcelines(helper)[1]

    async def stall(how, lines):
        with pytest.raises(TurnFailed, match=rf"test_blocking_code.py, line ({lines})\)"):
            await client.say("helped", how, set={"how": how})
        assert (await client.say("helped", how, set={"how": "fine"})).text == "fine"
        assert [turn.reply.step.kind for turn in (await ledger.read(client, how)).turns] == ["error", "reply"]

    await asyncio.gather(
        stall("loop", f"{first + 1}|{first + 2}"), stall("sleep", first + 4), stall("poll", first + 6)
    )
    # Only the one that sleeps cannot be ended.
    running = {frame.f_lineno for frame in sys._current_frames().values() if frame.f_code is helper.__code__}
    assert running == {first + 4}


def test_code_that_a_busy_machine_seldom_lets_run_is_not_called_stalled(monkeypatch):
    """It gets almost no processor time, but each time it has moved on."""
    monkeypatch.setattr(limits, "FLOW_SECONDS", 0.3)
    starved = compile("import time\n" + "time.sleep(0.06)\n" * 12, "starved.py", "exec")
    watched = stalls.Watched(lambda: exec(starved) or "done")
    assert watched.wait(60) == "done"


@pytest.mark.slow
async def test_a_lookup_that_blocks_the_event_loop_is_named_and_repeats_no_other_call(run_app, caplog):
    """It blocks for longer than the payment's timeout, and than Temporal waits for a heartbeat."""
    payments, paying = [], asyncio.Event()

    @lookup
    async def blocker() -> int:
        time.sleep(7)
        return 1

    @effect(timeout=5)
    async def pay(key: IdempotencyKey) -> None:
        payments.append(key)
        paying.set()
        while "blocker blocked" not in caplog.text:
            await asyncio.sleep(0.05)

    @conversation(wording={"done": "Done."})
    async def shop(state: Asked) -> Step:
        if state.how == "pay":
            await pay()
        else:
            await blocker()
        return reply("done")

    client = await run_app(shop)
    payment = asyncio.create_task(client.say("shop", "payer", set={"how": "pay"}))
    await paying.wait()
    await client.say("shop", "looker")
    assert (await payment).effects == ["pay"] and len(payments) == 1
    assert [(c.outcome, c.attempts) for c in (await ledger.read(client, "payer")).effects] == [("ok", 1)]
    assert "The lookup blocker blocked the event loop" in caplog.text and "pay blocked" not in caplog.text


def test_the_library_uses_only_public_names_of_temporals_sdk():

    def private(name):
        return name.startswith("_") and not name.endswith("__")

    theirs = set()
    for file in Path(temporalio.__file__).parent.rglob("*.py"):
        theirs |= set(re.findall(r"(?:self\.|def |class |^ *)(_[a-zA-Z]\w*)", file.read_text("utf-8"), re.M))
    assert "_known_outcome" in theirs
    used = []
    for file in Path(onlyif.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            match node:
                case ast.Import() | ast.ImportFrom():
                    paths = [
                        f"{getattr(node, 'module', '') or ''}.{alias.name}".strip(".") for alias in node.names
                    ]
                    paths = [path.split(".") for path in paths if path.startswith("temporalio")]
                    used += [(file.name, p) for p in paths if "bridge" in p or any(map(private, p))]
                case ast.Attribute(value=ast.Name("self" | "cls")):
                    pass
                case ast.Attribute(attr=name) | ast.Call(
                    ast.Name("getattr"), [_, ast.Constant(str(name)), *_]
                ):
                    used += [(file.name, name)] if private(name) and name in theirs else []
    assert used == []


async def test_time_for_which_the_loop_is_blocked_counts_against_no_limit():
    async with time_limit(0.6):
        time.sleep(0.8)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
    with pytest.raises(OutOfTime):
        async with time_limit(0.01):
            await asyncio.Event().wait()
