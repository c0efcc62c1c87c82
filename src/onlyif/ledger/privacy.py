"""Taking a ledger out of the system, and removing it."""

import asyncio
from collections.abc import Awaitable
from datetime import UTC, datetime
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.errors import Unavailable
from onlyif.ledger.history import DEADLINE, asking, read, unknown
from onlyif.runtime import names
from onlyif.runtime.client import Client
from onlyif.runtime.search import matching
from onlyif.runtime.worker.workflow import HEARTBEAT_TIMEOUT
from onlyif.telemetry import allowed, pseudonym

T = TypeVar("T")

# Temporal deletes in the background, and by default holds back a run that has only just closed.
ERASE_SECONDS = 300


async def export(client: Client, id: str, *, full: bool = False) -> dict[str, Any]:
    """The ledger as JSON: only what the allow-list names, or with `full`, everything."""
    ledger = await read(client, id)
    record = ledger.model_dump(mode="json")
    if full:
        return record
    return allowed(record | {"id": pseudonym(client.settings, ledger.id), "missing": len(ledger.missing)})


async def erase(client: Client, id: str) -> int:
    """End the conversation and delete every run and stored file. Gives the number of runs.

    It returns once Temporal has deleted them. If it is interrupted, calling it again finishes the work.
    """
    id = limits.clean_id("The conversation's id", id)
    await client.store.mark_erased(id)
    try:
        with asking():
            async with asyncio.timeout(ERASE_SECONDS):
                deleted = await _delete_runs(client, id)
    except TimeoutError:
        await client.store.erase(id)
        raise Unavailable(
            f"Temporal has not finished deleting {id} after {ERASE_SECONDS} seconds. Run `erase` again."
        ) from None
    finally:
        await client.store.mark_erased(id)
    if not deleted and not await client.store.names(id):
        raise unknown(id)
    await client.store.erase(id)
    return deleted


async def _delete_runs(client: Client, id: str) -> int:
    temporal = client.temporal
    # A claim is a child workflow, whose history names its parent.
    claims = f"{matching('ParentWorkflowId', id)} AND WorkflowType = '{names.CLAIM}'"
    query = f"{matching('WorkflowId', id)} OR ({claims})"
    asked: set[tuple[str, str]] = set()
    while True:
        latest = await _if_there(temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE))
        if latest and names.MEMO not in latest.raw_info.memo.fields:
            raise unknown(id)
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
            if not (latest or runs or await _any_left(client, asked)):
                return sum(workflow == id for workflow, _ in asked)
        await asyncio.sleep(0.2)


async def _any_left(client: Client, runs: set[tuple[str, str]]) -> bool:
    for id, run_id in runs:
        if await _if_there(
            client.temporal.get_workflow_handle(id, run_id=run_id).describe(rpc_timeout=DEADLINE)
        ):
            return True
    return False


async def _if_there(request: Awaitable[T]) -> T | None:
    try:
        return await request
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
