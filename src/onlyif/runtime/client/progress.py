"""What a running turn is doing. History shows a call only once it has ended, so this asks `describe`."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client
from temporalio.service import RPCError

from onlyif.runtime import names


def retry_scheduled(call: PendingActivityInfo) -> bool:
    return call.attempt > 1 and call.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED


def _progress(events: Iterable[HistoryEvent]) -> dict[tuple[str, object], str]:
    """A line for each name that has been called, with a count if it has been called several times."""
    names_of, done = dict[int, str](), Counter[str]()
    for event in events:
        if name := event.activity_task_scheduled_event_attributes.activity_type.name:
            names_of[event.event_id] = name
        elif scheduled := event.activity_task_completed_event_attributes.scheduled_event_id:
            done[names_of[scheduled]] += 1
    made = Counter(name for name in names_of.values() if name not in names.ACTIVITIES)
    lines = {name: f"{name}: {done[name]} of {n} done" if n > 1 else name for name, n in made.items()}
    return {(name, line): line for name, line in lines.items()}


async def stages(temporal: Client, id: str) -> AsyncIterator[str]:
    """Each call as it starts, and each wait for a retry. Runs until it is cancelled."""
    handle, seen, length = temporal.get_workflow_handle(id), set[tuple[str, object]](), 0
    while True:
        await asyncio.sleep(0.2)
        with suppress(RPCError):
            described = (await handle.describe()).raw_description
            info = described.workflow_execution_info
            if info.HasField("close_time"):
                continue
            found: dict[tuple[str, object], str] = {}
            # History stands still for as long as a call runs, which is most of a job's time.
            if info.history_length != length:
                found, length = _progress((await handle.fetch_history()).events), info.history_length
            for call in filter(retry_scheduled, described.pending_activities):
                name = call.activity_type.name
                found[call.activity_id, call.attempt] = f"retry_scheduled: {name}, attempt {call.attempt}"
            for key, stage in found.items():
                if key not in seen:
                    seen.add(key)
                    yield stage
