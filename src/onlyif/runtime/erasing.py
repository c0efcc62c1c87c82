"""Erasing a conversation or job for good: when asked, or once it has been idle for long enough."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from onlyif.errors import NotFound, OnlyifError, Unavailable
from onlyif.runtime import names, search, server
from onlyif.runtime.search import matching
from onlyif.runtime.worker.calls import HEARTBEAT_TIMEOUT
from onlyif.settings import Settings
from onlyif.store import Store
from onlyif.telemetry.logs import logger

T = TypeVar("T")

# Temporal deletes in the background, and by default holds back a run that has only just closed.
ERASE_SECONDS = 300
DEADLINE = timedelta(seconds=20)
SWEEP_SECONDS = 3600


async def erase(temporal: Client, store: Store, settings: Settings, id: str) -> int | None:
    """Gives the number of runs that it deleted, or None if nothing of ours has this id."""
    await _keep_counts(temporal, settings, id)
    await store.mark_erased(id)
    await _empty_inbox(store, id)
    try:
        async with asyncio.timeout(ERASE_SECONDS):
            runs = await _delete_runs(temporal, id)
    except TimeoutError:
        await store.erase(id)
        raise Unavailable(
            f"Temporal has not finished deleting {id} after {ERASE_SECONDS} seconds. Run `erase` again."
        ) from None
    finally:
        await store.mark_erased(id)
    if runs is None:
        return None
    had_content = await store.names(id)
    await store.erase(id)
    embedded = server.running(settings)
    if embedded and embedded.address == temporal.service_client.config.target_host:
        await asyncio.to_thread(_empty_log, settings.home / "temporal.db", [run_id for _, run_id in runs])
    return sum(workflow == id for workflow, _ in runs) if runs or had_content else None


async def _keep_counts(temporal: Client, settings: Settings, id: str) -> None:
    # The runtime's one use of the ledger, which stands above it: a worker's sweep must leave counts too.
    from onlyif.ledger.indexing import keep_counts

    await keep_counts(temporal, settings, id)


async def _empty_inbox(store: Store, id: str) -> None:
    """A channel's messages wait for a worker under their sender, and not under the conversation."""
    with suppress(NotFound):
        sender = (await store.get(id, names.SENDER)).decode()
        for name in await store.names(sender, names.INBOX):
            if await store.get(sender, name) != names.INBOX_DONE:
                await store.put(sender, name, names.INBOX_DONE)


def _empty_log(database: Path, run_ids: list[str]) -> None:
    """SQLite's write-ahead log keeps old copies of pages, with the words that were deleted from them."""
    # The server deletes a run's events a moment after it has stopped answering for the run.
    left = "SELECT 1 FROM history_node WHERE tree_id = ?"
    with closing(sqlite3.connect(database, timeout=0.1)) as connection:
        for _ in range(200):
            with suppress(sqlite3.OperationalError):
                gone = not any(connection.execute(left, [UUID(run).bytes]).fetchall() for run in run_ids)
                if gone and not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    return
            time.sleep(0.05)
    raise Unavailable(f"The embedded server was too busy to empty {database}-wal. Run `erase` again.")


async def sweep_regularly(temporal: Client, store: Store, settings: Settings) -> None:
    while True:
        try:
            await sweep(temporal, store, settings, datetime.now(UTC))
        except (RPCError, OnlyifError) as error:
            logger.warning("Erasing idle conversations stopped on %s, and will go on.", type(error).__name__)
        await asyncio.sleep(SWEEP_SECONDS)


async def sweep(temporal: Client, store: Store, settings: Settings, now: datetime) -> None:
    """Erase what has been idle for ONLYIF_ERASE_AFTER_DAYS. Workers may do so side by side."""
    before = now - timedelta(days=settings.erase_after_days or 0)
    old = f"StartTime < '{before.isoformat()}'"
    if await search.usable(temporal):
        active = search.ACTIVE.name
        old = f"({active} < '{before.isoformat()}' OR ({active} IS NULL AND {old}))"
    query = f"{matching('TaskQueue', settings.task_queue)} AND ExecutionStatus != 'ContinuedAsNew' AND {old}"
    ids = {run.id async for run in temporal.list_workflows(query) if names.MEMO in run.raw_info.memo.fields}
    # Temporal may have forgotten these.
    jobs = await store.ended_before(settings.task_queue, before)
    for id in ids | jobs:
        if await _is_idle(temporal, id, before):
            await _keep_counts(temporal, settings, id)
            # Before the runs, since an interrupted sweep finds its way back only through them.
            await store.erase(id)
            await erase(temporal, store, settings, id)


async def _is_idle(temporal: Client, id: str, before: datetime) -> bool:
    """Lists lag, so this asks the workflow. One that is owed an approval, event or settlement is not idle."""
    handle = temporal.get_workflow_handle(id)
    if not (latest := await _if_there(handle.describe(rpc_timeout=DEADLINE))):
        return True
    status: dict[str, Any] = await latest.memo_value(names.MEMO, {})
    if not status:
        return False
    at_work = latest.raw_description.pending_activities or latest.raw_description.HasField(
        "pending_workflow_task"
    )
    if not latest.close_time and (at_work or status.get("waits") or status.get("unsettled")):
        return False
    if active := latest.typed_search_attributes.get(search.ACTIVE):
        return active < before
    history = await _if_there(handle.fetch_history(rpc_timeout=DEADLINE))
    return not history or history.events[-1].event_time.ToDatetime(UTC) < before


async def _delete_runs(temporal: Client, id: str) -> set[tuple[str, str]] | None:
    """Gives the workflow and run id of each, or None if the id is another workflow's."""
    # A claim is a child workflow, whose history names its parent.
    claims = f"{matching('ParentWorkflowId', id)} AND WorkflowType = '{names.CLAIM}'"
    query = f"{matching('WorkflowId', id)} OR ({claims})"
    asked: set[tuple[str, str]] = set()
    while True:
        latest = await _if_there(temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE))
        if latest and names.MEMO not in latest.raw_info.memo.fields:
            return None
        if latest and latest.status == WorkflowExecutionStatus.RUNNING:
            await _if_there(temporal.get_workflow_handle(id).terminate(rpc_timeout=DEADLINE))
            continue
        if latest and latest.close_time and latest.raw_description.pending_activities:
            # A call learns at its next heartbeat that its run has ended. Until then it can save files.
            await asyncio.sleep((latest.close_time + HEARTBEAT_TIMEOUT - datetime.now(UTC)).total_seconds())
        found = temporal.list_workflows(query, rpc_timeout=DEADLINE)
        runs = {
            (run.id, run.run_id)
            async for run in found
            if id == (run.parent_id if run.workflow_type == names.CLAIM else run.id)
        }
        # Lists lag behind. Once they have the latest run, they have those before it.
        if latest is None or (id, latest.run_id) in runs | asked:
            for run in runs - asked:
                execution = WorkflowExecution(workflow_id=run[0], run_id=run[1])
                request = DeleteWorkflowExecutionRequest(
                    namespace=temporal.namespace, workflow_execution=execution
                )
                await _if_there(
                    temporal.workflow_service.delete_workflow_execution(request, True, timeout=DEADLINE)
                )
            asked |= runs
            if not (latest or runs or await _any_left(temporal, asked)):
                return asked
        await asyncio.sleep(0.2)


async def _any_left(temporal: Client, runs: set[tuple[str, str]]) -> bool:
    for id, run_id in runs:
        if await _if_there(temporal.get_workflow_handle(id, run_id=run_id).describe(rpc_timeout=DEADLINE)):
            return True
    return False


async def _if_there(request: Awaitable[T]) -> T | None:
    try:
        return await request
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
