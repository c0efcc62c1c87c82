"""Finding every conversation and job that has been active since some time. Nothing here has a limit."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.client import WorkflowExecutionStatus

from onlyif.ledger.history import DEADLINE, asking, read_each
from onlyif.ledger.periods import Period
from onlyif.ledger.records import Ledger
from onlyif.runtime import names, search
from onlyif.runtime.client import Client

# A message has its sender's time, and Temporal's lists have Temporal's.
CLOCK_SKEW = timedelta(hours=1)
EPOCH = datetime.fromtimestamp(0, UTC)


def earliest_activity(period: Period) -> datetime:
    """A conversation with a turn in the period has been active since then, by Temporal's clock."""
    # Only a test's clock can be ahead of Temporal's, and then the lists say nothing of the period.
    if period.since and EPOCH + CLOCK_SKEW < period.since < datetime.now(UTC):
        return period.since - CLOCK_SKEW
    return EPOCH


def version_of(run: WorkflowExecutionInfo) -> str | None:
    """It changes whenever a turn ends or the workflow does. None if the list cannot tell."""
    active = run.search_attributes.indexed_fields.get(search.ACTIVE.name)
    state = WorkflowExecutionStatus(run.status)
    is_open = state in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
    if is_open and active is None:
        return None
    return f"{run.execution.run_id} {run.status} {active.data.decode() if active else ''}"


async def listed_since(client: Client, since: datetime, *, is_update: bool = False) -> dict[str, str | None]:
    """By id: the version of each one that Temporal lists as active since then.

    One with no search attributes may have been active at any time. An update leaves out those that began
    earlier, since its caller has them already.
    """
    queue, runs = client.settings.task_queue, []
    # Earlier runs are listed too, since for a moment the next run is not. A failed run was refused.
    ours = f"{search.matching('TaskQueue', queue)} AND ExecutionStatus != 'Failed'"
    with asking():
        narrower = await _conditions(client, since, is_update) if since > EPOCH else []
        for query in [f"{ours} AND {condition}" for condition in narrower] or [ours]:
            runs += [
                (run.start_time, run.id, version_of(run.raw_info))
                async for run in client.temporal.list_workflows(query, rpc_timeout=DEADLINE)
                if run.task_queue == queue and names.MEMO in run.raw_info.memo.fields
            ]
    return {id: version for _, id, version in sorted(runs, key=lambda run: run[0])}


async def _conditions(client: Client, since: datetime, is_update: bool) -> list[str]:
    """Each is a query of its own, since a store that is given an OR reads all its rows."""
    active, moment = search.ACTIVE.name, f"'{since.isoformat()}'"
    # With an upper bound, since Temporal's SQL stores give a running workflow a close time in the far future.
    closed = f"CloseTime BETWEEN {moment} AND '{(datetime.now(UTC) + timedelta(days=365)).isoformat()}'"
    running = "ExecutionStatus = 'Running'"
    others = f"{running} AND StartTime >= {moment}" if is_update else running
    if not await search.usable(client.temporal):
        return [closed, others]
    return [closed, f"{running} AND {active} >= {moment}", f"{others} AND {active} IS NULL"]


async def archived_since(client: Client, since: datetime) -> set[str]:
    """The ids of finished jobs, which Temporal forgets after its retention."""
    return await client.store.ended_before(client.settings.task_queue, datetime.now(UTC) + CLOCK_SKEW, since)


async def ledgers_in(client: Client, period: Period) -> AsyncIterator[Ledger]:
    """Every ledger that may have a turn in the period, read from history."""
    since = earliest_activity(period)
    ids = {*await listed_since(client, since), *await archived_since(client, since)}
    async for ledger in read_each(client, sorted(ids)):
        yield ledger
