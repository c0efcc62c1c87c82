"""All that reports need to know of one conversation or job, derived from its ledger."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Branch, Conversation
from onlyif.flow.calls import digest
from onlyif.ledger.outcomes import ABANDONED_AFTER, Served, outcomes_of
from onlyif.ledger.records import Ledger, Total, Turn, total_of

# Stands for a question or a reason whose words were erased.
ERASED = "(erased)"
# Any other reason may hold an error's text, which can quote a customer.
_WORDLESS_REASON = re.compile(r"the customer asked for a person|the flow handed over at \w+|unknown")
_NAME_CHARS = 80

# A turn's conditions, and the call at which it stopped if it went wrong.
Route = tuple[list[Branch], str | None]


# These are plain classes with times in seconds since 1970, since a report loads very many of them.
@dataclass(slots=True)
class TurnSummary:
    began: float
    model_calls: int = 0
    # Of the calls whose cost is known.
    cost_usd: float = 0
    unknown_cost: int = 0
    unknown_usage: int = 0
    effects: int = 0
    # Why it handed the conversation over, and the questions that it could not answer.
    hand_over: str | None = None
    unanswered: tuple[str, ...] = ()
    # Its format did not record whether a question went unanswered.
    is_unknown: bool = False


@dataclass(slots=True)
class RequestSummary:
    flow: str
    began: float
    outcome: str
    seconds: float
    turns: list[TurnSummary]
    # The keys of the routes that it took through its flow.
    routes: list[str]
    # For an open one: when it will count as abandoned, and the question at which it stands.
    abandoned_at: float | None = None
    question: str | None = None

    def outcome_at(self, now: float) -> str:
        return "abandoned" if self.abandoned_at is not None and self.abandoned_at <= now else self.outcome


@dataclass(slots=True)
class CallSummary:
    """One turn's calls of one prompt, version and model."""

    began: float
    total: Total


@dataclass(slots=True)
class Summary:
    # None once it has been erased.
    id: str | None
    # The flow that it began in.
    flow: str
    requests: list[RequestSummary]
    # The trusted values, or else the channel's address, that say whose it is.
    customer: dict[str, str] = field(default_factory=dict)
    # It has turns that can no longer be read.
    is_incomplete: bool = False
    # The index keeps these two apart, and loads them only on request.
    calls: list[CallSummary] = field(default_factory=list)
    routes: dict[str, Route] = field(default_factory=dict)

    def times(self) -> list[float]:
        began = [request.began for request in self.requests]
        return began + [turn.began for request in self.requests for turn in request.turns]


def summary_of(ledger: Ledger) -> Summary:
    served, hand_overs = outcomes_of(ledger)
    reasons = {hand_over.turn.number: hand_over.reason for hand_over in hand_overs}
    summary = Summary(
        ledger.id, ledger.flow, [], _customer_of(ledger.conversation), is_incomplete=bool(ledger.missing)
    )
    for one in served:
        routes = {digest(route): route for route in _routes_of(one, ledger)}
        summary.routes |= routes
        summary.calls += [calls for turn in one.turns for calls in _calls_of(turn, one.flow)]
        summary.requests.append(
            RequestSummary(
                flow=one.flow,
                began=one.began.timestamp(),
                outcome=one.outcome,
                seconds=one.seconds,
                turns=[_turn_summary(turn, reasons.get(turn.number)) for turn in one.turns],
                routes=list(routes),
                abandoned_at=one.abandoned_at.timestamp() if one.abandoned_at else None,
                question=one.question,
            )
        )
    return summary


def wordless(summary: Summary, now: datetime) -> Summary:
    """What erasing leaves: counts, times, cost and the author's names. No open request can go on."""

    def turn_without_words(turn: TurnSummary) -> TurnSummary:
        reason = turn.hand_over
        reason = reason if reason is None or _WORDLESS_REASON.fullmatch(reason) else ERASED
        return replace(turn, hand_over=reason, unanswered=(ERASED,) * len(turn.unanswered))

    requests = [replace(one, turns=list(map(turn_without_words, one.turns))) for one in summary.requests]
    for one in requests:
        if one.outcome == "open" and one.abandoned_at is None:
            one.abandoned_at = (now + ABANDONED_AFTER).timestamp()
    return replace(summary, id=None, customer={}, requests=requests, is_incomplete=False)


def _customer_of(conversation: Conversation) -> dict[str, str]:
    state = conversation.kept | (conversation.request.state if conversation.request else {})
    trusted = conversation.identity or {name: state.get(name) for name in conversation.trusted or ()}
    named = {
        name: str(value)[:_NAME_CHARS]
        for name, value in hidden(trusted, conversation.forgotten).items()
        if isinstance(value, str | int) and not isinstance(value, bool)
    }
    if conversation.channel and not named:
        return {conversation.channel.name: " ".join(conversation.channel.address.values())[:_NAME_CHARS]}
    return named


def _turn_summary(turn: Turn, hand_over: str | None) -> TurnSummary:
    total = total_of(call for call in turn.calls if call.kind == "prompt")
    return TurnSummary(
        began=turn.began.timestamp(),
        model_calls=total.calls,
        cost_usd=total.cost_usd or 0,
        unknown_cost=total.unknown_cost,
        unknown_usage=total.unknown_usage,
        effects=sum(call.kind == "effect" for call in turn.calls),
        hand_over=hand_over,
        unanswered=_unanswered_in(turn),
        is_unknown=bool(turn.reply and turn.notices is None and not turn.reply.problem),
    )


def _calls_of(turn: Turn, flow: str) -> list[CallSummary]:
    totals: dict[tuple[str | None, ...], Total] = {}
    for call in turn.calls:
        if call.kind == "prompt":
            group = {"flow": flow, "prompt": call.name, "version": call.version, "model": call.model}
            totals.setdefault(tuple(group.values()), Total(group=group)).add(call)
    return [CallSummary(turn.began.timestamp(), total) for total in totals.values()]


def _routes_of(request: Served, ledger: Ledger) -> Iterator[Route]:
    """A turn counts for one request, although it may have run the flows of several."""
    own = {turn.number for turn in request.turns}
    for turn in ledger.turns:
        is_named = any(notice.request == request.number for notice in turn.notices or ())
        if turn.reply and (is_named or turn.number in own):
            failed = [call.name for call in turn.calls if call.kind != "delivery" and call.outcome != "ok"]
            yield turn.path, failed[-1] if failed and turn.reply.problem else None


def _unanswered_in(turn: Turn) -> tuple[str, ...]:
    """Where the reply does not name them: what the customer wrote, if the bot said that it does not know."""
    if turn.reply and turn.reply.unanswered:
        return tuple(" ".join(question.split()) or "unknown" for question in turn.reply.unanswered)
    steps = [notice.step for notice in turn.notices or () if notice.kind == "unanswered"]
    if turn.notices is None and turn.reply:
        steps = [turn.reply.step]
    if not any(step and step.name == "dont_know" for step in steps):
        return ()
    written = " ".join(message.text for message in turn.messages if message.kind == "say")
    return (" ".join(written.split()) or "unknown",)
