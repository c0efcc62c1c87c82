"""Lists of conversations and jobs, from Temporal's visibility store and each workflow's memo."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from onlyif.errors import InputError, NotFound
from onlyif.ledger.history import DEADLINE, asking, read
from onlyif.ledger.records import Ledger
from onlyif.runtime import names
from onlyif.runtime.client import Client
from onlyif.runtime.client.progress import retry_scheduled

READS_AT_ONCE = 16
# Failed runs are refused first messages. Temporal orders open runs by start, and closed ones by end.
_OPEN, _CLOSED = "= 'Running'", "IN ('Completed', 'Canceled', 'Terminated', 'TimedOut')"


class Row(BaseModel):
    id: str
    flow: str
    status: str
    question: str | None = None
    open: bool
    # When its workflow ended; while it is open, when its latest run began.
    at: datetime


async def listing(
    client: Client,
    *,
    flow: str | None = None,
    status: str | None = None,
    question: str | None = None,
    limit: int | None = 50,
) -> list[Row]:
    """Newest first. Filters ignore case, and a `limit` of None gives all."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit {limit} would give no rows. Give a positive number.")
    filters = {"flow": flow, "status": status, "question": question}
    wanted = {name: _folded(value) for name, value in filters.items() if value and value.strip()}
    query = f"{matching('TaskQueue', client.settings.task_queue)} AND WorkflowType != '{names.CLAIM}'"
    if flow and flow.strip():
        query += f" AND {matching('WorkflowType', flow.strip().lower())}"
    rows: list[Row] = []
    seen: set[str] = set()
    for state in (_OPEN, _CLOSED):
        room = None if limit is None else len(rows) + limit
        page = 1000 if limit is None or status or question else min(limit, 1000)
        found = client.temporal.list_workflows(
            f"{query} AND ExecutionStatus {state}", page_size=page, rpc_timeout=DEADLINE
        )
        with asking():
            async for execution in found:
                if execution.id not in seen and (row := await _row(client, execution)):
                    seen.add(row.id)
                    if all(_folded(getattr(row, name) or "") == value for name, value in wanted.items()):
                        rows.append(row)
                if len(rows) == room:
                    break
    return sorted(rows, key=lambda row: row.at, reverse=True)[:limit]


async def ledgers(
    client: Client, ids: Sequence[str] = (), *, flow: str | None = None, limit: int | None = None
) -> AsyncIterator[Ledger]:
    """The ledgers of these ids, or else of a listing. Only a few are in memory at a time."""

    async def listed(id: str) -> Ledger | None:
        try:
            return await read(client, id)
        except NotFound:  # It may have been erased since the listing.
            if ids:
                raise
            return None

    chosen = list(dict.fromkeys(ids)) or [row.id for row in await listing(client, flow=flow, limit=limit)]
    for start in range(0, len(chosen), READS_AT_ONCE):
        for ledger in filter(None, await asyncio.gather(*map(listed, chosen[start : start + READS_AT_ONCE]))):
            yield ledger


def matching(attribute: str, value: str) -> str:
    """A condition of a visibility query. It may match more than the value, so check what it finds."""
    # Temporal's SQL stores find nothing for a value with a backslash or a double quote, however escaped.
    start = re.split(r"""['"\\]""", value)[0]
    return f"{attribute} {'=' if start == value else 'STARTS_WITH'} '{start}'"


def _folded(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


async def _row(client: Client, execution: WorkflowExecution) -> Row | None:
    memo = await execution.memo_value(names.MEMO, None)
    if not (
        isinstance(memo, dict) and execution.status and execution.task_queue == client.settings.task_queue
    ):
        return None
    is_open = execution.status == WorkflowExecutionStatus.RUNNING
    if not is_open and execution.status != WorkflowExecutionStatus.COMPLETED:
        memo = {"status": execution.status.name.lower()}
    elif memo["status"] == "running":
        with suppress(RPCError):
            described = await client.temporal.get_workflow_handle(execution.id).describe(rpc_timeout=DEADLINE)
            if any(map(retry_scheduled, described.raw_description.pending_activities)):
                memo = {"status": "retry_scheduled"}
    at = execution.close_time or execution.start_time
    return Row(id=execution.id, flow=execution.workflow_type, open=is_open, at=at, **memo)
