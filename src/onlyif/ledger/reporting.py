"""A period's requests, counted by flow and by how they ended."""

from collections import Counter, defaultdict
from datetime import datetime
from statistics import median

from pydantic import BaseModel

from onlyif.ledger.outcomes import Served, outcomes_of
from onlyif.ledger.periods import When, period_of
from onlyif.ledger.records import Turn
from onlyif.ledger.scanning import ledgers_in
from onlyif.ledger.spreadsheet import as_csv
from onlyif.ledger.totals import Total
from onlyif.runtime.client import Client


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
    # The customer's message.
    question: str
    count: int


class Report(Spending):
    """`requests` and `left_at` are of requests that began in the period. The rest is of its turns."""

    since: datetime | None
    until: datetime | None
    conversations: int
    # Those among them with a hand-over.
    conversations_handed_over: int
    requests: list[Outcome]
    left_at: list[Left]
    hand_overs: list[HandedOver]
    unanswered: list[Unanswered]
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
            ["total", None, "conversations", self.conversations, None, *_values(self, spending)],
            ["total", None, "conversations_handed_over", self.conversations_handed_over],
            ["total", None, "unknown_turns", self.unknown_turns],
            ["total", None, "incomplete", len(self.incomplete)],
        ]
        return as_csv(head, ([*row, *[None] * (len(head) - len(row))] for row in rows))


def _values(model: BaseModel, names: list[str]) -> list[object]:
    return [getattr(model, name) for name in names]


class _Tally:
    """Sums, so that no ledger has to stay in memory."""

    def __init__(self) -> None:
        self.turns, self.calls, self.seconds = 0, Total(), list[float]()

    def add(self, turns: list[Turn]) -> None:
        self.turns += len(turns)
        for call in (call for turn in turns for call in turn.calls if call.kind == "prompt"):
            self.calls.add(call)

    def spending(self) -> Spending:
        calls = self.calls
        return Spending(
            turns=self.turns,
            model_calls=calls.calls,
            cost_usd=calls.cost_usd if calls.calls else 0,
            unknown_cost=calls.unknown_cost,
            unknown_usage=calls.unknown_usage,
        )


async def report(
    client: Client, *, since: When = None, until: When = None, flow: str | None = None
) -> Report:
    """`flow` is a request's own, whichever flow its conversation began in."""
    now = client.clock()
    period, flow = period_of(since, until, now), (flow or "").strip().lower()
    total, outcomes = _Tally(), defaultdict[tuple[str, str], _Tally](_Tally)
    left = Counter[tuple[str, str | None]]()
    reasons, unanswered = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    active, handed_over, incomplete, unknown_turns = set(), set(), [], 0

    def count(request: Served) -> None:
        tally = outcomes[request.flow, request.outcome]
        tally.add(request.turns)
        tally.seconds.append(request.seconds)
        if request.outcome == "abandoned":
            left[request.flow, request.left_at] += 1

    async for ledger in ledgers_in(client, period):
        if ledger.missing:
            incomplete.append(ledger.id)
        requests, hand_overs = outcomes_of(ledger, now)
        reason_in = {hand_over.turn.number: hand_over.reason for hand_over in hand_overs}
        for request in (one for one in requests if flow in ("", one.flow)):
            turns = [turn for turn in request.turns if turn.began in period]
            total.add(turns)
            if request.began in period:
                count(request)
            if turns or request.began in period:
                active.add(ledger.id)
            for turn in turns:
                if turn.number in reason_in:
                    reasons[request.flow, reason_in[turn.number]] += 1
                    handed_over.add(ledger.id)
                if question := _unanswered_in(turn):
                    unanswered[request.flow, question] += 1
                unknown_turns += bool(turn.reply and turn.notices is None and not turn.reply.problem)

    return Report(
        since=period.since,
        until=period.until,
        conversations=len(active),
        conversations_handed_over=len(handed_over),
        requests=sorted(
            (_outcome(*key, tally) for key, tally in outcomes.items()),
            key=lambda one: (one.flow, -one.count, one.outcome),
        ),
        left_at=[Left(flow=name, question=at, count=n) for (name, at), n in left.most_common()],
        hand_overs=[HandedOver(flow=name, reason=why, count=n) for (name, why), n in reasons.most_common()],
        unanswered=[
            Unanswered(flow=name, question=text, count=n) for (name, text), n in unanswered.most_common()
        ],
        unknown_turns=unknown_turns,
        incomplete=incomplete,
        **dict(total.spending()),
    )


def _outcome(flow: str, outcome: str, tally: _Tally) -> Outcome:
    count, seconds = len(tally.seconds), round(median(tally.seconds), 3)
    return Outcome(flow=flow, outcome=outcome, count=count, median_seconds=seconds, **dict(tally.spending()))


def _unanswered_in(turn: Turn) -> str | None:
    """What the customer wrote, if the reply was that the bot does not know."""
    steps = [notice.step for notice in turn.notices or () if notice.kind == "unanswered"]
    if turn.notices is None and turn.reply:
        steps = [turn.reply.step]
    if not any(step and step.name == "dont_know" for step in steps):
        return None
    written = " ".join(message.text for message in turn.messages if message.kind == "say")
    return " ".join(written.split()) or "unknown"
