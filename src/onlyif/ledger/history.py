"""Finding a conversation's runs: the latest in Temporal, and earlier ones in the content store."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.engine.records import Conversation, Status
from onlyif.errors import NotFound, Unavailable
from onlyif.ledger.events import Run
from onlyif.ledger.forgetting import hide_in_ledger, hide_in_turn
from onlyif.ledger.records import Ledger, Turn
from onlyif.runtime import names
from onlyif.runtime.archive import kept_run, kept_value
from onlyif.runtime.client import Client

DEADLINE = timedelta(seconds=20)
POLL_SECONDS = 0.25
READS_AT_ONCE = 16
# How a workflow that did not end by itself is shown.
_STOPPED: dict[int | None, str] = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED: "canceled",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED: "terminated",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT: "timed_out",
}


def unknown(id: str) -> NotFound:
    return NotFound(f"There is no conversation or job {id!r}. `list` shows them.")


@contextmanager
def asking(id: str = "") -> Iterator[None]:
    """Temporal's errors, as ours."""
    try:
        yield
    except RPCError as error:
        if id and error.status == RPCStatusCode.NOT_FOUND:
            raise unknown(id) from None
        raise Unavailable(f"Temporal did not answer a read: {error}. Check that it is up.") from None


async def read(client: Client, id: str, after: int = 0, *, as_stored: bool = False) -> Ledger:
    """The ledger, with the turns above `after` and any in progress. A negative one counts from the end.

    The turns show nothing of `Forgotten` fields, unless they are read `as_stored`.
    """
    id = limits.clean_id("The conversation's id", id)
    run = await _latest(client, id)
    status = run.status or Status(status="running")
    if stopped := _STOPPED.get(run.closed_by):
        status = Status(status=stopped)
    elif run.current:
        with asking(id):
            described = await client.temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE)
        await run.add_pending(described.raw_description.pending_activities)
        retrying = any(call.outcome == "retry_scheduled" for call in run.current.calls)
        status = status.model_copy(
            update={"status": "retry_scheduled" if retrying else "running", "question": None}
        )
    after = after if after >= 0 else max(run.conversation.get("turns", 0) + after, 0)
    earlier, missing = await _before(client, id, run, after)
    if status.status == "running" and earlier and not (run.turns or run.current):
        # In format 1, a new run began with its first run's memo.
        status = earlier[-1].status or status
    ended = [turn for turn in (*earlier, *run.turns) if turn.number > after]
    ledger = Ledger(
        id=id,
        flow=run.flow,
        **dict(status),
        origin=run.origin,
        task_queue=run.task_queue,
        open=run.closed_by is None,
        conversation=Conversation.model_validate(run.conversation),
        turns=[*ended, run.current] if run.current else ended,
        inbox=list(run.inbox.values()) if run.current else [],
        timer=run.timer if run.closed_by is None else None,
        missing=missing,
    )
    if not as_stored:
        hide_in_ledger(ledger)
    return ledger


async def read_each(client: Client, ids: Sequence[str], must_exist: bool = False) -> AsyncIterator[Ledger]:
    async def listed(id: str) -> Ledger | None:
        try:
            return await read(client, id)
        except NotFound:  # It may have been erased since the listing.
            if must_exist:
                raise
            return None

    for start in range(0, len(ids), READS_AT_ONCE):
        for ledger in filter(None, await asyncio.gather(*map(listed, ids[start : start + READS_AT_ONCE]))):
            yield ledger


async def follow(client: Client, id: str, after: int = 0) -> AsyncGenerator[Turn, None]:
    """Each turn with a number above `after`, as it ends. Stops only when the workflow has ended.

    It waits for a conversation that does not exist yet, and through an outage of the server.
    """
    id, run_id, origin = limits.clean_id("The conversation's id", id), None, ""
    while True:
        run = Run(client.temporal.data_converter)
        handle = client.temporal.get_workflow_handle(id, run_id=run_id)
        with suppress(RPCError):
            async for event in handle.fetch_history_events(wait_new_event=True):
                await run.feed([event])
                if run.number is None:
                    raise unknown(id)
                if event.event_id == 1:
                    # After an erase, the same id is a new conversation that counts from 1.
                    after, origin = after if origin in ("", run.origin) else 0, run.origin
                    run.turns, _ = await _before(client, id, run, after)
                ended, run.turns = run.turns, []
                for turn in ended:
                    if turn.number > after:
                        after = turn.number
                        hide_in_turn(turn, run.conversation.get("forgotten", ()))
                        yield turn
        if run.closed_by and not _refused(run):
            return
        if not (run_id := run.next or None):
            with suppress(Unavailable):
                if await kept_value(client.temporal, client.store, id, names.ENDED):
                    for turn in (await read(client, id, after)).turns:
                        yield turn
                    return
            await asyncio.sleep(POLL_SECONDS)


async def events_of(client: Client, id: str, run_id: str | None = None) -> Sequence[HistoryEvent]:
    handle = client.temporal.get_workflow_handle(id, run_id=run_id)
    with asking(id):
        return (await handle.fetch_history(rpc_timeout=DEADLINE)).events


async def _latest(client: Client, id: str) -> Run:
    """The latest run; or if Temporal's retention has passed, a finished job's from the content store."""
    with suppress(NotFound):
        run = await _parse(client, await events_of(client, id))
        if run.number is None:
            raise unknown(id)
        if not _refused(run):
            return run
    if not (ended := await kept_value(client.temporal, client.store, id, names.ENDED)):
        raise unknown(id)
    run = await _parse(client, await kept_run(client.store, id, ended["run"]))
    run.closed_by = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
    return run


async def _parse(client: Client, events: Sequence[HistoryEvent]) -> Run:
    run = Run(client.temporal.data_converter)
    await run.feed(events)
    return run


def _refused(run: Run) -> bool:
    return run.closed_by == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED and not run.conversation


async def _before(client: Client, id: str, latest: Run, after: int) -> tuple[list[Turn], list[str]]:
    """The turns of earlier runs, back to turn `after`, and what is missing among them."""
    runs, run_id, oldest = [], latest.previous, latest
    for number in reversed(range(latest.number or 0)):
        if oldest.turns_before <= after:
            break
        events: Sequence[HistoryEvent] = ()
        try:
            events = await kept_run(client.store, id, names.archived_run(latest.origin, number))
        except (NotFound, zlib.error):
            with suppress(NotFound):
                events = await events_of(client, id, run_id) if run_id else ()
        run_id = ""
        if events:
            runs.append(oldest := await _parse(client, events))
            run_id = oldest.previous
    turns, missing, known = [], [], after
    for run in [*reversed(runs), latest]:
        if run.turns_before > known:
            missing.append(
                f"Turns {known + 1} to {run.turns_before} are missing: Temporal has deleted their run, and "
                "the content store has no copy. Are ONLYIF_HOME and ONLYIF_STORE_URL the worker's?"
            )
        turns += run.turns if run is not latest else []
        known = max(run.conversation.get("turns", 0), after)
    return turns, missing
