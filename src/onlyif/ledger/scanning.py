"""Every ledger that may have a turn in a period. Nothing here has a limit."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from onlyif.ledger.history import DEADLINE, asking
from onlyif.ledger.periods import Period
from onlyif.ledger.records import Ledger
from onlyif.ledger.rows import read_each
from onlyif.runtime import names, search
from onlyif.runtime.client import Client

# A message has its sender's time, and the index has Temporal's.
CLOCK_SKEW = timedelta(hours=1)


async def ledgers_in(client: Client, period: Period) -> AsyncIterator[Ledger]:
    queue, now = client.settings.task_queue, datetime.now(UTC)
    # Only a test's clock can be ahead of Temporal's, and then the index says nothing of the period.
    can_narrow = period.since and datetime.fromtimestamp(0, UTC) < period.since < now
    since = period.since - CLOCK_SKEW if period.since and can_narrow else None
    # Earlier runs are listed too, since for a moment the next run is not. A failed run was refused.
    query = f"{search.matching('TaskQueue', queue)} AND ExecutionStatus != 'Failed'"
    with asking():
        if since and await search.usable(client.temporal):
            query += f" AND ({search.ACTIVE.name} >= '{since.isoformat()}' OR {search.ACTIVE.name} IS NULL)"
        ids = {
            run.id
            async for run in client.temporal.list_workflows(query, rpc_timeout=DEADLINE)
            if run.task_queue == queue and names.MEMO in run.raw_info.memo.fields
        }
    # Temporal forgets a finished job after its retention.
    ids |= await client.store.ended_before(queue, now + CLOCK_SKEW, since)
    async for ledger in read_each(client, sorted(ids)):
        yield ledger
