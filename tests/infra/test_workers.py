"""What a cluster needs: workers that stop, share a rate, and outlast a short retention."""

import asyncio
import json
import sys
import time
from pathlib import Path

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from onlyif import Settings, connect, ledger
from onlyif.store.cipher import new_key
from onlyif.testing import Stall, extracted

ROOT = Path(__file__).parents[2]


@pytest.fixture
async def start_worker(onlyif_env, model):
    started = []

    async def start():
        started.append(
            worker := await asyncio.create_subprocess_exec(
                sys.executable, "worker.py", cwd=ROOT, stdout=asyncio.subprocess.PIPE
            )
        )
        await worker.stdout.readuntil(b"Worker ready")
        return worker

    yield start
    for worker in started:
        if worker.returncode is None:
            worker.kill()
        await worker.wait()


@pytest.mark.parametrize("rates", ["{}", pytest.param('{"limited": 5}', marks=pytest.mark.slow)])
async def test_a_stopping_worker_lets_its_call_finish(start_worker, run_app, model, monkeypatch, rates):
    # A worker that is starting on a busy machine is not an outage.
    monkeypatch.setattr("onlyif.runtime.client.OUTAGE_SECONDS", 90)
    monkeypatch.setenv("ONLYIF_SHUTDOWN_GRACE", "60")
    monkeypatch.setenv("ONLYIF_MODEL", "limited")
    monkeypatch.setenv("ONLYIF_MODEL_RATES", rates)
    model.script("extract", Stall(1, extracted(order_id="4521")))
    worker, client = await start_worker(), await connect(worker=False)
    asking = asyncio.create_task(client.say("returns", "c", "It is the one from November"))
    while not (model.calls("extract") or asking.done()):
        await asyncio.sleep(0.01)

    worker.terminate()
    await worker.stdout.readuntil(b"Stopping")
    await run_app()

    assert await worker.wait() == 0
    assert (await asking).step.name == "outside_window"
    assert len(model.calls("extract")) == 1


@pytest.mark.slow
async def test_a_models_rate_holds_across_two_workers(start_worker, model, monkeypatch):
    rate, calls, arrivals = 4, 48, []
    monkeypatch.setenv("ONLYIF_MODEL_RATES", json.dumps({Settings.load().engine_model: rate}))
    for prompt in ("extract", "phrase"):
        model.script(prompt, lambda request: arrivals.append(time.monotonic()) or {})
    workers, client = [await start_worker(), await start_worker()], await connect(worker=False)

    await asyncio.gather(*(client.say("returns", f"c{n}", "It broke") for n in range(calls)))

    served_by = {
        int(started.identity.partition("@")[0])
        for n in range(calls)
        for event in (await client.temporal.get_workflow_handle(f"c{n}").fetch_history()).events
        if (started := event.activity_task_started_event_attributes).identity
    }
    assert served_by == {worker.pid for worker in workers}
    # A slow machine only spreads the calls further. A limit per worker would allow twice the rate.
    assert len(arrivals) / (arrivals[-1] - arrivals[0]) < 1.3 * rate


async def test_the_ledger_stays_whole_when_temporal_deletes_closed_runs(run_app, monkeypatch):
    monkeypatch.setattr("onlyif.runtime.keys.FRESH", 0.05)
    client = await run_app(turns_per_run=2, encryption_keys=new_key())
    orders = ["1001", "1002", "1003", "1004", "4523"]
    replies = [await client.say("returns", "c", order, message_id=order) for order in orders]
    while len(await client.store.names("c", "replies/")) < 4:
        await asyncio.sleep(0.02)
    before = await ledger.read(client, "c")

    async def previous(run_id):
        history = await client.temporal.get_workflow_handle("c", run_id=run_id).fetch_history()
        return history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id

    second = await previous(None)
    for run_id in [await previous(second), second]:
        run = WorkflowExecution(workflow_id="c", run_id=run_id)
        await client.temporal.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace=client.temporal.namespace, workflow_execution=run)
        )
        with pytest.raises(RPCError):
            while True:
                await previous(run_id)
                await asyncio.sleep(0.05)

    after = await ledger.read(client, "c")
    assert [turn.messages[0].text for turn in after.turns] == orders and after.missing == []
    assert after.public() == before.public()
    assert await client.say("returns", "c", "1003", message_id="1003") == replies[2]
