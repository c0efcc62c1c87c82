"""Cost and failures, added up."""

import asyncio
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from onlyif.errors import InputError
from onlyif.ledger.history import read_each
from onlyif.ledger.indexing import index_of
from onlyif.ledger.periods import Period, When, period_of
from onlyif.ledger.records import Total
from onlyif.ledger.rows import listing
from onlyif.ledger.summaries import Summary, summary_of
from onlyif.runtime.client import Client

GROUPS = ("flow", "prompt", "version", "model")


class Costs(BaseModel):
    conversations: int = 0
    # Those among them with turns that can no longer be read.
    incomplete: int = 0
    total: Total = Total()
    groups: list[Total] = []


async def costs(
    client: Client,
    *,
    by: Sequence[str] = GROUPS[:3],
    flow: str | None = None,
    since: When = None,
    until: When = None,
    limit: int | None = None,
) -> Costs:
    """The model calls of the newest `limit` conversations and jobs, by default all, dearest group first.

    With a period, only those of the turns that began in it. A call's flow is that of its turn's request.
    """
    by = [name.strip().lower() for name in by]
    if unknown := set(by) - set(GROUPS):
        raise InputError(f"Costs cannot be grouped by {min(unknown)!r}. Use any of: {', '.join(GROUPS)}.")
    period, flow = period_of(since, until, client.clock()), (flow or "").strip().lower()
    summaries: Iterable[Summary]
    if limit is None:
        summaries = (await index_of(client, period)).summaries(period, with_calls=True)
    else:
        ids = [row.id for row in await listing(client, flow=flow, limit=limit)]
        summaries = [summary_of(ledger) async for ledger in read_each(client, ids)]
    return await asyncio.to_thread(_added_up, summaries, by, flow, period)


def _added_up(summaries: Iterable[Summary], by: Sequence[str], flow: str, period: Period) -> Costs:
    found, groups = Costs(), dict[tuple[str | None, ...], Total]()
    start, end = period.timestamps()
    for summary in summaries:
        requests = [one for one in summary.requests if flow in ("", one.flow)]
        is_active = any(start <= turn.began < end for one in requests for turn in one.turns)
        if not (is_active or (summary.is_incomplete and flow in ("", summary.flow))):
            continue
        found.conversations += 1
        found.incomplete += summary.is_incomplete
        for calls in summary.calls:
            if start <= calls.began < end and flow in ("", calls.total.group["flow"]):
                key = tuple(calls.total.group[name] for name in by)
                if key not in groups:
                    groups[key] = Total(group=dict(zip(by, key, strict=True)))
                groups[key].include(calls.total)
    found.groups = sorted(groups.values(), key=lambda total: (-(total.cost_usd or 0), -total.calls))
    for total in found.groups:
        found.total.include(total)
    return found
