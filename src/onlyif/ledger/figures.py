"""The conversations behind a figure of a report, and how many requests took each edge of a flow."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache

from pydantic import BaseModel, Field

from onlyif import analysis
from onlyif.analysis import drawing
from onlyif.analysis.graph import Node, Picture
from onlyif.errors import InputError
from onlyif.flow.flows import Flow
from onlyif.ledger.index import Index
from onlyif.ledger.indexing import index_of
from onlyif.ledger.periods import When, period_of
from onlyif.ledger.rows import Ending, endings_of
from onlyif.ledger.summaries import RequestSummary, Summary
from onlyif.runtime.client import Client

# Every other outcome is the name of a `finish`.
UNFINISHED = ("handed_over", "withdrawn", "abandoned", "open", "unknown")


class Figure(BaseModel):
    """One figure of a report. With nothing set, it is the count of conversations."""

    since: str | None = None
    until: str | None = None
    flow: str | None = None
    day: date | None = Field(None, description="Only this day of the period, in UTC.")
    began: bool = Field(False, description="Requests that began in the period. The next four imply it.")
    outcome: str | None = None
    finished: bool = Field(False, description="Requests that ended at any `finish`.")
    left_at: str | None = Field(None, description="Abandoned at this question. Empty for no question.")
    edge: int | None = Field(None, description="Requests of `flow` that took the edge of this number.")
    reason: str | None = Field(None, description="Hand-overs for this reason. Empty for any.")
    unanswered: str | None = Field(None, description="Turns that left this unanswered. Empty for any.")


class Behind(BaseModel):
    id: str
    flow: str
    # When its last turn began.
    at: datetime
    requests: list[Ending]


class Conversations(BaseModel):
    # Latest first. Erased ones are only counted.
    rows: list[Behind]
    count: int
    erased: int


class EdgeCount(BaseModel):
    # Its two ends as the diagram names them, and its condition.
    start: str
    label: str
    end: str
    # None for a loop's way back, a repair and an offer, which no turn records.
    count: int | None


class Traffic(BaseModel):
    svg: str
    # An edge's number is its place here.
    edges: list[EdgeCount]


async def conversations_behind(
    client: Client, figure: Figure, flow: Flow | None = None, *, skip: int = 0, limit: int = 50
) -> Conversations:
    """`flow` is the one that the figure names. Only an edge needs it."""
    now = client.clock()
    period = period_of(figure.since, figure.until, now)
    if figure.edge is not None and flow is None:
        raise InputError("An edge belongs to a flow. Give its `flow` too.")
    index, name = await index_of(client, period), (figure.flow or "").strip().lower()
    start, end = period.timestamps()
    if figure.day:
        midnight, next_midnight = period_of(figure.day, figure.day, now).timestamps()
        start, end = max(start, midnight), min(end, next_midnight)
    edges_of = _edge_finder(index, flow) if flow and figure.edge is not None else lambda request: set()

    def counts(request: RequestSummary) -> bool:
        outcome, began = request.outcome_at(now.timestamp()), start <= request.began < end
        turns = [turn for turn in request.turns if start <= turn.began < end]
        tests = [name in ("", request.flow), began or (bool(turns) and not figure.began)]
        if figure.outcome is not None:
            tests.append(began and outcome == figure.outcome)
        if figure.finished:
            tests.append(began and outcome not in UNFINISHED)
        if figure.left_at is not None:
            tests.append(began and outcome == "abandoned" and (request.question or "") == figure.left_at)
        if figure.edge is not None:
            tests.append(began and name == request.flow and figure.edge in edges_of(request))
        if figure.reason is not None:
            tests.append(_is_among(figure.reason, (turn.hand_over for turn in turns)))
        if figure.unanswered is not None:
            tests.append(_is_among(figure.unanswered, (one for turn in turns for one in turn.unanswered)))
        return all(tests)

    def find() -> Conversations:
        found = [summary for summary in index.summaries(period) if any(map(counts, summary.requests))]
        kept = sorted((one for one in found if one.id), key=lambda one: (-max(one.times()), one.id))
        rows = [_row(summary, now) for summary in kept[skip : skip + limit]]
        return Conversations(rows=rows, count=len(found), erased=len(found) - len(kept))

    return await asyncio.to_thread(find)


def _is_among(wanted: str, texts: Iterable[str | None]) -> bool:
    return any(text is not None and wanted in ("", text) for text in texts)


def _row(summary: Summary, now: datetime) -> Behind:
    at = datetime.fromtimestamp(max(summary.times()), UTC)
    return Behind(id=summary.id or "", flow=summary.flow, at=at, requests=endings_of(summary, now))


async def traffic(client: Client, flow: Flow, *, since: When = None, until: When = None) -> Traffic:
    """Of the requests that began in the period. A flow runs from its top every turn, and each counts once."""
    period = period_of(since, until, client.clock())
    index, (start, end) = await index_of(client, period), period.timestamps()
    edges_of = _edge_finder(index, flow)

    def count() -> Counter[int]:
        counts = Counter[int]()
        for summary in index.summaries(period):
            for request in summary.requests:
                if request.flow == flow.name and start <= request.began < end:
                    counts.update(edges_of(request))
        return counts

    counts, picture = await asyncio.to_thread(count), analysis.graph_of(flow).picture([])
    counted = {
        edge: None if edge in picture.unrecorded else counts[number]
        for number, edge in enumerate(picture.edges)
    }
    labelled = {
        edge if total is None else replace(edge, label=f"{edge.label}\n{total:,}".strip()): bool(total)
        for edge, total in counted.items()
    }
    return Traffic(
        svg=drawing.svg(Picture(picture.nodes, picture.groups, labelled)),
        edges=[
            EdgeCount(start=_title(edge.start), label=edge.label, end=_title(edge.end), count=total)
            for edge, total in counted.items()
        ],
    )


def _title(node: Node) -> str:
    return ": ".join(filter(None, [drawing.LOOKS[node.kind].title, node.name])) or node.kind.capitalize()


def _edge_finder(index: Index, flow: Flow) -> Callable[[RequestSummary], set[int]]:
    """Gives the numbers of the edges that a request took. Many requests share each route."""
    graph = analysis.graph_of(flow)

    @cache
    def edges_on(route: str) -> set[int]:
        edges = graph.picture(*index.route(route)).edges
        # A flow with no condition records no path, and has only one.
        return {number for number, taken in enumerate(edges.values()) if taken or not graph.conditions}

    return lambda request: {number for route in request.routes for number in edges_on(route)}
