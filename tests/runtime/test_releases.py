"""Workers of two releases share a task queue, and callers change theirs."""

import asyncio

import pytest
from pydantic import BaseModel, create_model

import onlyif
from onlyif import App, State, Step, Unavailable, ask, conversation, effect, finish, ledger, lookup
from onlyif.engine.turn import Deployment
from onlyif.runtime.worker import deciding


class Order(State):
    n: int = 1


def release(paid, *, amount=False, currency=False, name="refund"):
    """Its effect has no key, and so one attempt."""
    fields = {"n": (int, ...)} | ({"currency": (str, "EUR")} if currency else {})
    Item = create_model("Item", __base__=BaseModel, **fields)

    async def whole(items: list[Item]) -> None:
        paid.append([item.model_dump() for item in items])

    async def part(items: list[Item], amount: int = 5) -> None:
        paid.append(amount)

    refund = effect(name=name)(part if amount else whole)

    @conversation(wording={"done": "Done."})
    async def refunding(state: Order) -> Step:
        await refund([Item(n=state.n)])
        return finish("done")

    return refunding


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        ({"amount": True}, 5),
        ({"currency": True}, [{"n": 1, "currency": "EUR"}]),
        ({"name": "pay_back"}, [{"n": 1}]),
    ],
    ids=["a new argument", "a new nested field", "a new function"],
)
async def test_a_call_that_lands_on_an_old_worker_waits_for_a_new_one(run_app, monkeypatch, change, wanted):
    by_old, by_new = [], []
    new_flow = release(by_new, **change)
    old = await run_app(release(by_old))
    # A new worker made the decision, and only an old one is left to take its call.
    with monkeypatch.context() as patch:
        decide, new = deciding.decide, Deployment(App(new_flow))
        patch.setattr(deciding, "decide", lambda _, turn: decide(new, turn))
        await old.say("refunding", "c", message_id="m", wait=False)
        while True:
            await asyncio.sleep(0.05)
            events = (await old.temporal.get_workflow_handle("c").fetch_history()).events
            if any(event.HasField("activity_task_failed_event_attributes") for event in events):
                break
        await run_app(new_flow)
        assert (await old.say("refunding", "c", message_id="m")).step.name == "done"
    assert (by_old, by_new) == ([], [wanted])
    assert [call.outcome for call in (await ledger.read(old, "c")).effects] == ["ok"]


async def test_a_conversation_on_a_task_queue_that_nothing_polls_gets_an_error_naming_it(
    run_app, monkeypatch
):
    monkeypatch.setattr("onlyif.runtime.client.OUTAGE_SECONDS", 0)
    monkeypatch.setattr("onlyif.runtime.client.WATCH_SECONDS", 0.1)
    with pytest.raises(Unavailable):
        await (await onlyif.connect(onlyif.Settings.load(task_queue="v1"))).say("refunding", "c")
    client = await run_app(release([]), task_queue="v2")
    with pytest.raises(Unavailable, match="No worker is running on the task queue 'v1', where c began"):
        await client.say("refunding", "c")


def reading(name):
    @lookup(name=name)
    async def stock() -> int:
        return 3

    @conversation(wording={"n": "We have {left}. How many?", "done": "Done."})
    async def ordering(state: Order) -> Step:
        left = await stock()
        return ask("n", left=left) if state.n == 1 else finish("done")

    return ordering


async def test_a_waiting_conversation_outlives_the_renaming_of_a_lookup_that_it_ran_locally(run_app):
    old = await run_app(reading("in_stock"))
    await old.say("ordering", "c", "hello")
    await old.stop_worker()
    new = await run_app(reading("available"), timeout=20)
    assert (await new.say("ordering", "c", "2")).step.name == "done"
