"""More messages than a worker can serve only wait. None is read twice, and waiting adds no load."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from onlyif import Client, State, Step, Unavailable, conversation, lookup, reply
from onlyif.runtime import client as client_module
from onlyif.runtime.client import sending
from onlyif.runtime.worker.slots import CallSlots
from onlyif.testing import extracted
from workflows.returns import returns

BEGUN, NEVER_BEGUN = SimpleNamespace(slot_info="a call"), SimpleNamespace(slot_info=None)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["take", "take", "begin", "end", "give back"]), min_size=20, max_size=60))
async def test_a_call_is_taken_exactly_when_few_enough_are_running_and_few_enough_are_not_begun(happenings):
    slots, not_begun, running = CallSlots(at_once=4, not_begun=2), 0, 0
    for happening in happenings:
        if happening == "take":
            has_room = not_begun < 2 and not_begun + running < 4
            assert (slots.try_reserve_slot(None) is not None) == has_room
            not_begun += has_room
        elif happening == "begin" and not_begun:
            slots.mark_slot_used(BEGUN)
            not_begun, running = not_begun - 1, running + 1
        elif happening == "end" and running:
            slots.release_slot(BEGUN)
            running -= 1
        elif happening == "give back" and not_begun:
            slots.release_slot(NEVER_BEGUN)
            not_begun -= 1


async def test_a_poll_waits_until_the_call_before_it_has_begun():
    slots = CallSlots(at_once=4, not_begun=1)
    await slots.reserve_slot(None)
    poll = asyncio.create_task(slots.reserve_slot(None))
    await asyncio.sleep(0)
    assert not poll.done()
    await asyncio.to_thread(slots.mark_slot_used, BEGUN)
    assert await asyncio.wait_for(poll, 10) is not None


class Nothing(State):
    pass


async def test_a_waiting_message_stops_looking_for_a_worker_while_others_are_answered(run_app, monkeypatch):
    released, looks, look = asyncio.Event(), [], Client._missing_worker

    @lookup
    async def slow() -> bool:
        return await released.wait()

    @conversation(wording={"done": "Done."})
    async def held(state: Nothing) -> Step:
        await slow()
        return reply("done")

    async def look_and_note(self, id):
        looks.append(id)
        return await look(self, id)

    monkeypatch.setattr(client_module, "WATCH_SECONDS", 0.05)
    monkeypatch.setattr(Client, "_missing_worker", look_and_note)
    client = await run_app(held, local_lookups=False)
    # As if replies to other messages kept coming.
    client._answered_at = float("inf")
    waiting = asyncio.create_task(client.say("held", "c", "hello"))
    await asyncio.sleep(0.6)
    released.set()
    assert (await waiting).text == "Done."
    assert looks == ["c"]


async def test_a_namespace_that_is_missing_for_a_moment_is_waited_for_and_one_that_stays_so_is_named(
    run_app, monkeypatch
):
    client = await run_app(returns)
    await client.say("returns", "c", "order 4522")
    elsewhere = type(client.temporal)(**client.temporal.config() | {"namespace": "mistyped", "plugins": []})
    with pytest.raises(RPCError) as missing:
        await elsewhere.get_workflow_handle("c").describe()
    start_update, errors = WorkflowHandle.start_update, []

    async def fail_first(*args, **options):
        if errors:
            raise errors.pop()
        return await start_update(*args, **options)

    monkeypatch.setattr(WorkflowHandle, "start_update", fail_first)
    monkeypatch.setattr(sending, "LONGEST_PAUSE", 0.1)
    errors += [missing.value]
    await client.take_over("c", "to check the order", by="Kim")
    errors += [missing.value] * 10
    with pytest.raises(Unavailable, match="mistyped is not found"):
        await client.hand_back("c")


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_each_of_600_messages_sent_at_one_moment_is_read_once(run_app, model, no_later_calls):
    model.script("extract", lambda request: extracted(order_id="4522"))
    client = await run_app(returns)
    sending_all = (client.say("returns", f"c{n}", "it is order 4522, I think") for n in range(600))
    assert {one.step.name for one in await asyncio.gather(*sending_all)} == {"defect_photo"}
    assert len(model.calls("extract")) == 600
