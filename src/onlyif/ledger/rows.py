"""Lists of conversations and jobs, from Temporal's visibility store and each workflow's memo."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel, Field
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.engine.records import Status
from onlyif.errors import InputError, Unavailable
from onlyif.ledger.history import DEADLINE, asking, read_each
from onlyif.ledger.indexing import index_of, summaries_of
from onlyif.ledger.periods import Period, When, period_of
from onlyif.ledger.records import Ledger
from onlyif.ledger.scanning import EPOCH, version_of
from onlyif.ledger.summaries import Summary
from onlyif.runtime import names, search
from onlyif.runtime.client import Client
from onlyif.runtime.client.progress import retry_scheduled
from onlyif.runtime.search import folded, matching
from onlyif.store.cipher import Cipher

# The most rows that Temporal gives for one request.
REQUEST_ROWS = 1000
# Statuses that Temporal keeps, for a workflow that did not end by itself.
_STOPPED = {"canceled": "Canceled", "terminated": "Terminated", "timed_out": "TimedOut"}
_MILLISECOND = timedelta(milliseconds=1)

# A row's place in its list: milliseconds, negative where the latest come first, and then its id.
Place = tuple[int, str]


class Ending(BaseModel):
    """One request of a conversation, with its outcome as a report names it."""

    flow: str
    outcome: str


def endings_of(summary: Summary, now: datetime) -> list[Ending]:
    return [Ending(flow=one.flow, outcome=one.outcome_at(now.timestamp())) for one in summary.requests]


class Row(Status):
    id: str
    flow: str
    open: bool
    # When its last turn ended. Without search attributes: when it ended, or else when its latest run began.
    at: datetime
    # Only if `outcomes` were asked for: its requests, and the values that say whose it is.
    requests: list[Ending] = []
    customer: dict[str, str] = {}
    version: str | None = Field(default=None, exclude=True, repr=False)


class Page(BaseModel):
    rows: list[Row]
    # Give it as `after` for the rows that follow. None on the last page.
    next: str | None = None


async def page(
    client: Client,
    *,
    flow: str | None = None,
    status: str | None = None,
    question: str | None = None,
    id_start: str | None = None,
    queue: bool = False,
    since: When = None,
    until: When = None,
    after: str | None = None,
    limit: int | None = 50,
    outcomes: bool = False,
    offered: bool = True,
) -> Page:
    """Latest activity first; or with `queue`, those that need an operator, longest wait first.

    Filters but `id_start` ignore case, and a `limit` of None gives all. The period is that of a row's `at`.
    `flow` is the one that a conversation began in, or with `offered`, that of any of its requests.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit {limit} would give no rows. Give a positive number.")
    flow, status, question, id_start = (
        limits.clean_id("A filter", text) if text and text.strip() else ""
        for text in (flow, status, question, id_start)
    )
    period = period_of(since, until, client.clock())
    asked = _Search(
        client, flow.lower(), folded(status), folded(question), id_start, queue, period, _place(after)
    )
    if flow and offered:
        asked = replace(asked, offering=await _offering(client, asked.flow, period))
    with asking():
        try:
            found = await asked.first(limit and limit + 1)
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            found = await replace(asked, indexed=False).first(limit and limit + 1)
    more = limit is not None and len(found) > limit
    rows = [row for _, row in found[:limit]]
    if outcomes:
        await _add_outcomes(client, rows)
    return Page(rows=rows, next="{}:{}".format(*found[-2][0]) if more else None)


async def _add_outcomes(client: Client, rows: list[Row]) -> None:
    """Operators can work without them, so a full disk or a damaged index only leaves them out."""
    with suppress(Unavailable):
        summaries = await summaries_of(client, {row.id: row.version for row in rows})
        by_id = {summary.id: summary for summary in summaries}
        for row in rows:
            if summary := by_id.get(row.id):
                row.requests, row.customer = endings_of(summary, client.clock()), summary.customer


async def _offering(client: Client, flow: str, period: Period) -> dict[str, str]:
    """By id: the flow that each conversation began in, if it began in another and has a request of this."""
    index = await index_of(client, Period(period.since))
    return await asyncio.to_thread(
        lambda: {
            summary.id: summary.flow
            for summary in index.summaries(Period())
            if summary.id and summary.flow != flow and any(one.flow == flow for one in summary.requests)
        }
    )


async def listing(
    client: Client,
    *,
    flow: str | None = None,
    status: str | None = None,
    question: str | None = None,
    id_start: str | None = None,
    queue: bool = False,
    since: When = None,
    until: When = None,
    limit: int | None = 50,
) -> list[Row]:
    """The rows of the first page."""
    filters: dict[str, Any] = {"flow": flow, "status": status, "question": question, "id_start": id_start}
    return (await page(client, queue=queue, since=since, until=until, limit=limit, **filters)).rows


async def ledgers(
    client: Client, ids: Sequence[str] = (), *, flow: str | None = None, limit: int | None = None
) -> AsyncIterator[Ledger]:
    """The ledgers of these ids, or else of a listing. Only a few are in memory at a time."""
    chosen = list(dict.fromkeys(ids))
    chosen = chosen or [row.id for row in (await page(client, flow=flow, limit=limit, offered=False)).rows]
    async for ledger in read_each(client, chosen, must_exist=bool(ids)):
        yield ledger


def _place(cursor: str | None) -> Place | None:
    if not cursor:
        return None
    time, _, id = cursor.partition(":")
    if not (time.removeprefix("-").isdecimal() and len(time) < 15 and id):
        raise InputError("That is not the start of a page. Begin again from the first page.")
    return int(time), id


@dataclass(frozen=True)
class _Search:
    """The query narrows, and each row's memo decides, so a run with no attributes is found too."""

    client: Client
    flow: str
    status: str
    question: str
    id_start: str
    queue: bool
    period: Period
    after: Place | None
    indexed: bool = True
    offering: dict[str, str] = field(default_factory=dict)

    async def first(self, count: int | None) -> list[tuple[Place, Row]]:
        """Temporal cannot sort. So whenever `count` rows are in hand, ask only for what could beat them."""
        temporal, best = self.client.temporal, list[tuple[Place, Row]]()
        # Temporal gives the newest runs first, which are seldom far from the latest active.
        size = min(2 * count, REQUEST_ROWS) if count and not self.queue else REQUEST_ROWS
        request = ListWorkflowExecutionsRequest(namespace=temporal.namespace, page_size=size)
        request.query = self._query(None)
        while True:
            found = await temporal.workflow_service.list_workflow_executions(request, True, timeout=DEADLINE)
            best = await self._merged(best, found.executions, count)
            if not found.next_page_token:
                return best
            query = self._query(best[-1][0]) if len(best) == count else request.query
            request.next_page_token = found.next_page_token if query == request.query else b""
            request.query, request.page_size = query, REQUEST_ROWS

    async def _merged(
        self, best: list[tuple[Place, Row]], runs: Iterable[WorkflowExecutionInfo], count: int | None
    ) -> list[tuple[Place, Row]]:
        placed: list[tuple[Place, Row | WorkflowExecutionInfo]] = [*best]
        placed += [(self._place_of(run), run) for run in runs if names.MEMO in run.memo.fields]
        rows: dict[str, tuple[Place, Row]] = {}
        for place, found in sorted(placed, key=lambda pair: pair[0]):
            if place[1] not in rows and (self.after is None or place > self.after):
                row = found if isinstance(found, Row) else await self._row(found)
                rows |= {row.id: (place, row)} if row else {}
            if len(rows) == count:
                break
        return list(rows.values())

    def _place_of(self, run: WorkflowExecutionInfo) -> Place:
        if self.queue:
            return (_time(run, search.SINCE.name) - EPOCH) // _MILLISECOND, run.execution.workflow_id
        return -((_time(run, search.ACTIVE.name) - EPOCH) // _MILLISECOND), run.execution.workflow_id

    def _query(self, last: Place | None) -> str:
        # A failed run is a first message that was refused.
        states = ["Running"] if self.queue else ["Running", "Completed", *_STOPPED.values()]
        states = [_STOPPED[self.status]] if self.status in _STOPPED else states
        flows = " OR ".join(matching("WorkflowType", one) for one in {self.flow, *self.offering.values()})
        always = [
            matching("TaskQueue", self.client.settings.task_queue),
            f"ExecutionStatus IN ({', '.join(map(repr, states))})",
            f"({flows})" if self.flow else f"WorkflowType != '{names.CLAIM}'",
            *([matching("WorkflowId", self.id_start, start_only=True)] if self.id_start else []),
        ]
        cipher, time = Cipher(self.client.settings.encryption_keys), search.ACTIVE.name
        since, until = last, self.after
        if self.queue:
            since, until, time = until, since, search.SINCE.name
        with_attributes, without = [f"{time} IS NOT NULL"], list[str]()
        if self.status and self.status not in _STOPPED:
            with_attributes.append(search.named(cipher, search.STATUS.name, self.status))
        if self.question:
            with_attributes.append(search.named(cipher, search.QUESTION.name, self.question))
        if since:
            moment = (EPOCH + abs(since[0]) * _MILLISECOND).isoformat()
            with_attributes.append(f"{time} >= '{moment}'")
            without.append(f"(StartTime >= '{moment}' OR CloseTime >= '{moment}')")
        if until:
            moment = (EPOCH + (abs(until[0]) + 1) * _MILLISECOND).isoformat()
            with_attributes.append(f"{time} < '{moment}'")
            without.append(f"StartTime < '{moment}'")
        # A little wider than the period, since a store may round its times.
        for sign, bound, seconds in ((">", self.period.since, -1), ("<", self.period.until, 1)):
            if bound and EPOCH < bound < datetime.now(UTC):
                moment = (bound + timedelta(seconds=seconds)).isoformat()
                with_attributes.append(f"{search.ACTIVE.name} {sign} '{moment}'")
        if not self.indexed:
            return " AND ".join([*always, *without])
        either = with_attributes, [f"{search.ACTIVE.name} IS NULL", *without]
        return " AND ".join([*always, "(({}) OR ({}))".format(*map(" AND ".join, either))])

    async def _row(self, run: WorkflowExecutionInfo) -> Row | None:
        id, flow, temporal = run.execution.workflow_id, run.type.name, self.client.temporal
        if run.task_queue != self.client.settings.task_queue or not id.startswith(self.id_start):
            return None
        state = WorkflowExecutionStatus(run.status)
        [memo] = await temporal.data_converter.decode([run.memo.fields[names.MEMO]])
        if state.name.lower() in _STOPPED:
            memo = {"status": state.name.lower()}
        elif (
            memo["status"] == "running"
            and not self.queue
            and self.status in ("", "running", "retry_scheduled")
        ):
            with suppress(RPCError):
                described = await temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE)
                if any(map(retry_scheduled, described.raw_description.pending_activities)):
                    memo = {"status": "retry_scheduled"}
        at = _time(run, search.ACTIVE.name)
        row = Row(id=id, flow=flow, open=state == WorkflowExecutionStatus.RUNNING, at=at, **memo)
        row.version = version_of(run)
        if row.status in search.NEEDS_OPERATOR:
            row.since = row.since or _time(run, search.SINCE.name)
        wanted = (
            (self.flow in ("", flow) or id in self.offering)
            and self.status in ("", folded(row.status))
            and self.question in ("", folded(row.question or ""))
            and (row.since or not self.queue)
            and row.at in self.period
        )
        return row if wanted else None


def _time(run: WorkflowExecutionInfo, attribute: str) -> datetime:
    attributes = run.search_attributes.indexed_fields
    if attribute in attributes:
        return datetime.fromisoformat(json.loads(attributes[attribute].data))
    return (run.close_time if run.HasField("close_time") else run.start_time).ToDatetime(UTC)
