"""Copies of histories in the content store, which outlast Temporal's retention."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import History, HistoryEvent
from temporalio.client import Client

from onlyif.errors import NotFound
from onlyif.runtime import names
from onlyif.store import Store


async def keep_run(
    temporal: Client, store: Store, id: str, run_id: str, name: str, outcome: Any = None
) -> None:
    """Store a run's history and its replies; and for a job's last run, its outcome."""
    events = (await temporal.get_workflow_handle(id, run_id=run_id).fetch_history()).events
    await store.put(id, name, zlib.compress(History(events=events).SerializeToString()))
    for event in events:
        done = event.workflow_execution_update_completed_event_attributes
        if done.outcome.HasField("success"):
            [answer] = await temporal.data_converter.decode(done.outcome.success.payloads)
            # The answer to a repeat only points back to the run that has the reply.
            if "answered_in" not in answer:
                reply = done.outcome.success.SerializeToString()
                await store.put(id, names.archived_reply(done.meta.update_id), reply)
    if outcome:
        start = events[0].workflow_execution_started_event_attributes
        await store.mark_ended(id, start.task_queue.name, events[-1].event_time.ToDatetime(UTC))
        ended = {"flow": start.workflow_type.name, "outcome": outcome, "run": name}
        payloads = Payloads(payloads=await temporal.data_converter.encode([ended]))
        await store.put(id, names.ENDED, payloads.SerializeToString())


async def kept_value(temporal: Client, store: Store, id: str, name: str) -> Any:
    """A stored reply, or how a job ended. None if there is none."""
    with suppress(NotFound):
        return (
            await temporal.data_converter.decode(Payloads.FromString(await store.get(id, name)).payloads)
        )[0]
    return None


async def kept_run(store: Store, id: str, name: str) -> Sequence[HistoryEvent]:
    return History.FromString(zlib.decompress(await store.get(id, name))).events
