"""Lookups as local activities, and what lookups and effects depend on."""

import asyncio
from contextlib import suppress

import pytest
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.service import RPCError
from temporalio.worker import Replayer

from onlyif import (
    App,
    DefinitionError,
    OnlyifPlugin,
    State,
    Step,
    confirm,
    confirmed,
    connect,
    conversation,
    effect,
    finish,
    ledger,
    limits,
    lookup,
    provided,
    reply,
)


class Sized(State):
    n: int = 0


async def activities(client, id):
    events = (await client.temporal.get_workflow_handle(id).fetch_history()).events
    return [name for e in events if (name := e.activity_task_scheduled_event_attributes.activity_type.name)]


@pytest.mark.parametrize(
    ("first_try", "regular", "attempts"),
    [("quick", [], 1), ("slow", ["fetch"], 1), ("large", ["fetch"], 1), ("raises", ["fetch"], 2)],
)
async def test_a_lookup_is_local_unless_it_is_slow_large_or_fails(
    run_app, monkeypatch, first_try, regular, attempts
):
    monkeypatch.setattr(limits, "LOCAL_SECONDS", 0.05 if first_try == "slow" else 20)
    tries = []

    @lookup
    async def fetch(n: int) -> str:
        tries.append(n)
        if len(tries) == 1 and first_try == "slow":
            await asyncio.Event().wait()
        if len(tries) == 1 and first_try == "raises":
            raise ConnectionResetError
        return "x" * n

    @conversation(wording={"size": "{size}"})
    async def fetching(state: Sized) -> Step:
        text = await fetch(state.n)
        return reply("size", size=str(len(text)))

    client, n = await run_app(fetching), limits.LOCAL_BYTES if first_try == "large" else 3
    assert (await client.say("fetching", "c", set={"n": n})).text == str(n)
    assert await activities(client, "c") == regular
    [call] = (await ledger.read(client, "c")).turns[0].calls
    assert (call.name, call.input, call.output, call.attempts) == ("fetch", {"n": n}, "x" * n, attempts)
    assert call.seconds is not None


async def test_the_local_attempt_is_one_of_a_lookups_attempts(run_app):
    tries = []

    @lookup(attempts=1)
    def fetch() -> str:
        tries.append(1)
        raise OSError("the line is down")

    @conversation(wording={"got": "{text}"})
    async def fetching(state: Sized) -> Step:
        return reply("got", text=await fetch())

    client = await run_app(fetching)
    assert "the line is down" in (await client.say("fetching", "c")).problem
    [call] = (await ledger.read(client, "c")).turns[0].calls
    assert (call.outcome, call.error, call.attempts, tries) == ("failed", "OSError", 1, [1])


async def test_a_correction_sent_during_a_local_lookup_stops_the_effect(run_app, monkeypatch):
    monkeypatch.setattr(limits, "LOCAL_SECONDS", 20)
    shipped, looking, corrected = [], asyncio.Event(), asyncio.Event()

    @lookup
    async def stock(n: int) -> int:
        looking.set()
        await corrected.wait()
        return n

    @effect()
    async def ship(n: int) -> None:
        shipped.append(n)

    @conversation(wording={"done": "Shipped."})
    async def shipping(state: Sized) -> Step:
        n = await stock(state.n)
        await ship(n)
        return finish("done")

    client = await run_app(shipping)
    first = asyncio.create_task(client.say("shipping", "c", set={"n": 1}))
    await looking.wait()
    second = asyncio.create_task(client.say("shipping", "c", set={"n": 2}, message_id="correction"))
    await admitted(client, "c", "correction")
    corrected.set()
    await asyncio.gather(first, second)
    assert shipped == [2] and "stock" not in await activities(client, "c")


async def test_a_yes_sent_during_a_local_lookup_does_not_confirm_the_question_after_it(run_app, monkeypatch):
    monkeypatch.setattr(limits, "LOCAL_SECONDS", 20)
    looking, sent = asyncio.Event(), asyncio.Event()

    @lookup
    async def price() -> int:
        looking.set()
        await sent.wait()
        await asyncio.sleep(0.03)
        return 99

    @conversation(wording={"pay": "Pay {amount}?", "done": "Paid."})
    async def paying(state: Sized) -> Step:
        amount = await price()
        if not confirmed("pay", amount):
            return confirm("pay", amount=amount)
        return finish("done")

    client = await run_app(paying)
    first = asyncio.create_task(client.say("paying", "c"))
    await looking.wait()
    early = asyncio.create_task((await connect(worker=False)).say("paying", "c", "yes", message_id="early"))
    await admitted(client, "c", "early")
    sent.set()
    assert [reply.step.name for reply in await asyncio.gather(first, early)] == ["pay", "pay"]
    assert (await client.say("paying", "c", "yes")).step.name == "done"
    replayer = Replayer(workflows=[], plugins=[OnlyifPlugin(App(paying))])
    await replayer.replay_workflow(await client.temporal.get_workflow_handle("c").fetch_history())


async def admitted(client, id, message_id):
    """Until the server holds the message, which no worker has seen yet."""
    request = PollWorkflowExecutionUpdateRequest(namespace=client.temporal.namespace)
    request.update_ref.update_id, request.update_ref.workflow_execution.workflow_id = message_id, id
    while True:
        with suppress(RPCError):
            return await client.temporal.workflow_service.poll_workflow_execution_update(request)
        await asyncio.sleep(0.01)


async def test_a_dependency_is_opened_once_for_a_worker_and_closed_and_a_test_replaces_it(run_app):
    log = []

    async def open_pool():
        log.append("opened")
        yield {"loop": asyncio.get_running_loop(), "name": "real"}
        log.append("closed")

    shared = provided(open_pool)

    @lookup
    async def whose(pool: dict = shared) -> str:
        assert pool["loop"] is asyncio.get_running_loop()
        return pool["name"]

    @effect()
    def write(pool: dict = shared) -> str:
        return pool["name"]

    @conversation(wording={"names": "{read} {written}"})
    async def pooled(state: Sized) -> Step:
        read = await whose()
        written = await write()
        return finish("names", read=read, written=written)

    client = await run_app(pooled)
    assert [(await client.say("pooled", id)).text for id in "ab"] == ["real real"] * 2
    assert log == ["opened"]
    await client.stop_worker()
    fake = {"loop": asyncio.get_running_loop(), "name": "fake"}
    client = await run_app(pooled, provide={open_pool: fake}, task_queue="replaced")
    assert (await client.say("pooled", "c")).text == "fake fake"
    assert log == ["opened", "closed"]
    with pytest.raises(DefinitionError, match=r"provided\(print\)"):
        await run_app(pooled, provide={print: fake})
