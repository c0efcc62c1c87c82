"""A period's requests, counted by flow and by how they ended."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from statistics import median
from typing import Any

from pydantic import BaseModel

from onlyif.ledger.indexing import delete_index, index_of
from onlyif.ledger.periods import Period, When, period_of
from onlyif.ledger.spreadsheet import as_csv
from onlyif.ledger.summaries import RequestSummary, Summary, TurnSummary
from onlyif.runtime.client import Client

DAY_SECONDS = 86_400


class Spending(BaseModel):
    turns: int = 0
    model_calls: int = 0
    # None when no call's cost is known. The next two count what it leaves out: calls, and attempts.
    cost_usd: float | None = 0
    unknown_cost: int = 0
    unknown_usage: int = 0


class Outcome(Spending):
    """The requests of one flow that ended in one way, with all their turns."""

    flow: str
    outcome: str
    count: int
    median_seconds: float


class Left(BaseModel):
    flow: str
    # None for those that stood at no question.
    question: str | None
    count: int


class HandedOver(BaseModel):
    flow: str
    reason: str
    count: int


class Unanswered(BaseModel):
    flow: str
    question: str
    count: int


class Day(Spending):
    """In UTC. By outcome: how many requests began on it. The rest is of the turns that did."""

    day: date
    outcomes: dict[str, int]


class Report(Spending):
    """`requests` and `left_at` are of requests that began in the period. The rest is of its turns."""

    since: datetime | None
    until: datetime | None
    conversations: int
    # Those among them with a hand-over.
    conversations_handed_over: int
    # Those among them that have been erased, and of which only the figures are left.
    conversations_erased: int
    requests: list[Outcome]
    left_at: list[Left]
    hand_overs: list[HandedOver]
    unanswered: list[Unanswered]
    # Only days on which something happened, oldest first.
    days: list[Day]
    # Turns of an earlier format, which did not record whether a question went unanswered.
    unknown_turns: int
    # The ids of conversations with turns that can no longer be read, and are not counted.
    incomplete: list[str]

    def csv(self) -> str:
        """One table, whose first column says what each row counts."""
        spending = list(Spending.model_fields)
        head = ["section", "flow", "name", "count", "median_seconds", *spending]
        rows: list[list[object]] = [
            ["requests", one.flow, one.outcome, one.count, one.median_seconds, *_values(one, spending)]
            for one in self.requests
        ]
        rows += [["left_at", one.flow, one.question, one.count] for one in self.left_at]
        rows += [["hand_overs", one.flow, one.reason, one.count] for one in self.hand_overs]
        rows += [["unanswered", one.flow, one.question, one.count] for one in self.unanswered]
        rows += [
            ["days", None, str(one.day), sum(one.outcomes.values()), None, *_values(one, spending)]
            for one in self.days
        ]
        rows += [
            ["total", None, "conversations", self.conversations, None, *_values(self, spending)],
            ["total", None, "conversations_handed_over", self.conversations_handed_over],
            ["total", None, "conversations_erased", self.conversations_erased],
            ["total", None, "unknown_turns", self.unknown_turns],
            ["total", None, "incomplete", len(self.incomplete)],
        ]
        return as_csv(head, ([*row, *[None] * (len(head) - len(row))] for row in rows))


def _values(model: BaseModel, names: list[str]) -> list[object]:
    return [getattr(model, name) for name in names]


async def report(
    client: Client, *, since: When = None, until: When = None, flow: str | None = None, rebuild: bool = False
) -> Report:
    """`flow` is a request's own, whichever flow its conversation began in.

    With `rebuild`, the index is deleted first, so that every figure is read from history again.
    """
    now = client.clock()
    period, flow = period_of(since, until, now), (flow or "").strip().lower()
    if rebuild:
        await delete_index(client)
    index = await index_of(client, period)
    return await asyncio.to_thread(_Counter(period, flow, now).report_of, index.summaries(period))


class _Sums:
    def __init__(self) -> None:
        self.turns = self.model_calls = self.unknown_cost = self.unknown_usage = 0
        self.cost_usd = 0.0

    def add(self, turn: TurnSummary) -> None:
        self.turns += 1
        self.model_calls += turn.model_calls
        self.cost_usd += turn.cost_usd
        self.unknown_cost += turn.unknown_cost
        self.unknown_usage += turn.unknown_usage

    def spending(self) -> dict[str, Any]:
        is_unknown = 0 < self.model_calls == self.unknown_cost
        return vars(self) | {"cost_usd": None if is_unknown else round(self.cost_usd, 10)}


class _Counter:
    def __init__(self, period: Period, flow: str, now: datetime) -> None:
        self.period, self.flow, self.now = period, flow, now.timestamp()
        self.start, self.end = period.timestamps()
        self.total = _Sums()
        # By flow and outcome.
        self.spent = defaultdict[tuple[str, str], _Sums](_Sums)
        self.seconds = defaultdict[tuple[str, str], list[float]](list)
        # By the number of the day since 1970.
        self.spent_on = defaultdict[float, _Sums](_Sums)
        self.began_on = defaultdict[float, Counter[str]](Counter)
        # By flow, and by question or reason.
        self.left = Counter[tuple[str, str | None]]()
        self.reasons = Counter[tuple[str, str]]()
        self.unanswered = Counter[tuple[str, str]]()
        self.conversations = self.handed_over = self.erased = self.unknown_turns = 0
        self.incomplete: list[str] = []

    def report_of(self, summaries: Iterable[Summary]) -> Report:
        for summary in summaries:
            self._count_conversation(summary)
        requests = [
            Outcome(
                flow=flow,
                outcome=outcome,
                count=len(seconds),
                median_seconds=round(median(seconds), 3),
                **self.spent[flow, outcome].spending(),
            )
            for (flow, outcome), seconds in self.seconds.items()
        ]
        days = [
            Day(
                day=date(1970, 1, 1) + timedelta(days=day),
                outcomes=dict(sorted(self.began_on[day].items())),
                **self.spent_on[day].spending(),
            )
            for day in sorted({*self.began_on, *self.spent_on})
        ]
        return Report(
            since=self.period.since,
            until=self.period.until,
            conversations=self.conversations,
            conversations_handed_over=self.handed_over,
            conversations_erased=self.erased,
            requests=sorted(requests, key=lambda one: (one.flow, -one.count, one.outcome)),
            left_at=[Left(flow=flow, question=at, count=n) for (flow, at), n in _ranked(self.left)],
            hand_overs=[
                HandedOver(flow=flow, reason=why, count=n) for (flow, why), n in _ranked(self.reasons)
            ],
            unanswered=[
                Unanswered(flow=flow, question=text, count=n) for (flow, text), n in _ranked(self.unanswered)
            ],
            days=days,
            unknown_turns=self.unknown_turns,
            incomplete=sorted(self.incomplete),
            **self.total.spending(),
        )

    def _count_conversation(self, summary: Summary) -> None:
        is_active = was_handed_over = False
        for request in summary.requests:
            if self.flow not in ("", request.flow):
                continue
            if self.start <= request.began < self.end:
                self._count_request(request)
                is_active = True
            for turn in request.turns:
                if self.start <= turn.began < self.end:
                    self._count_turn(turn, request.flow)
                    is_active = True
                    was_handed_over |= turn.hand_over is not None
        self.conversations += is_active
        self.handed_over += was_handed_over
        self.erased += is_active and summary.id is None
        if summary.is_incomplete and summary.id:
            self.incomplete.append(summary.id)

    def _count_request(self, request: RequestSummary) -> None:
        outcome = request.outcome_at(self.now)
        self.seconds[request.flow, outcome].append(request.seconds)
        self.began_on[request.began // DAY_SECONDS][outcome] += 1
        spent = self.spent[request.flow, outcome]
        for turn in request.turns:
            spent.add(turn)
        if outcome == "abandoned":
            self.left[request.flow, request.question] += 1

    def _count_turn(self, turn: TurnSummary, flow: str) -> None:
        self.total.add(turn)
        self.spent_on[turn.began // DAY_SECONDS].add(turn)
        self.unknown_turns += turn.is_unknown
        if turn.hand_over is not None:
            self.reasons[flow, turn.hand_over] += 1
        for question in turn.unanswered:
            self.unanswered[flow, question] += 1


def _ranked(counts: Counter[Any]) -> list[tuple[Any, int]]:
    """Most first. Ties go by name, so that the order does not depend on when each was indexed."""
    return sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))
