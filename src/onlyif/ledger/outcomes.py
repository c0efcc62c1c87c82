"""What became of each request of a conversation, and which turns served it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from onlyif.engine.records import Conversation, Request
from onlyif.ledger.records import Ledger, Turn

# A request that has waited this long for its customer counts as abandoned, until they come back.
ABANDONED_AFTER = timedelta(days=1)
# How the engine closes a request that was withdrawn, declined or denied. A `finish` may have these names too.
_DROPPED = ("cancelled", "undone", "stands")


@dataclass
class Served:
    """One request."""

    number: int
    flow: str
    began: datetime
    # A `finish`'s name, "handed_over", "withdrawn", "open" or "unknown".
    outcome: str = "open"
    # When it got its outcome; or if it has none, when it was last served.
    ended: datetime | None = None
    # For an open one: when it will count as abandoned, and the question at which it stands.
    abandoned_at: datetime | None = None
    question: str | None = None
    turns: list[Turn] = field(default_factory=list)
    # False for one that only holds a place: nobody asked for it, or it repeated an open one.
    counts: bool = False

    @property
    def seconds(self) -> float:
        return max((self.ended - self.began).total_seconds(), 0) if self.ended else 0


@dataclass(frozen=True)
class HandOver:
    turn: Turn
    reason: str


def outcomes_of(ledger: Ledger) -> tuple[list[Served], list[HandOver]]:
    """Each turn belongs to exactly one of the requests, so their turns and costs add up."""
    found, hand_overs, owners = dict[int, Served](), list[HandOver](), list[int | None]()
    for before, turn, after in ledger.changes():
        # It may have been handed back and over again in one turn. Earlier formats did not count.
        if after.handed_over and (not before.handed_over or after.desk.hand_overs > before.desk.hand_overs):
            hand_overs.append(HandOver(turn, after.desk.reason or "unknown"))
        _follow(found, before, turn, after)
        owners.append(_owner(turn, after))
    if not ledger.turns:
        return [], []
    if not any(one.counts for one in found.values()):
        # The customer wrote, although they never came to ask for anything.
        only = found[max(found)] if found else Served(1, ledger.flow, ledger.turns[0].began)
        only.counts, found = True, {only.number: only}
    requests = {number: one for number, one in sorted(found.items()) if one.counts}
    for turn, number in zip(ledger.turns, owners, strict=True):
        begun = [one for one in requests.values() if one.began <= turn.began]
        stand_in = begun[-1] if begun else requests[min(requests)]
        requests.get(number or 0, stand_in).turns.append(turn)
    for one in requests.values():
        if one.outcome == "open":
            _judge_silence(one, ledger)
    return list(requests.values()), hand_overs


def _follow(found: dict[int, Served], before: Conversation, turn: Turn, after: Conversation) -> None:
    def served(number: int, flow: str) -> Served:
        one = found.get(number)
        if one is None or (one.flow != flow and not one.counts):
            one = found[number] = Served(number, flow, turn.began)
        return one

    def end(one: Served, outcome: str) -> None:
        one.outcome, one.ended, one.counts = outcome, _end_of(turn), True

    earlier = {request.number: request for request in before.requests}
    # A request that closes away from the focus is gone by the turn's end. Only its notice tells of it.
    told = set()
    for notice in turn.notices or ():
        if notice.kind in ("finished", "dropped") and notice.request and notice.flow and notice.step:
            outcome = notice.step.name if notice.kind == "finished" else "withdrawn"
            end(served(notice.request, notice.flow), outcome)
            told.add(notice.request)

    for request in after.requests:
        one, was = served(request.number, request.flow), earlier.get(request.number)
        if request.number in told and not request.is_open:
            continue
        if request.is_open:
            if was and not was.is_open and not one.counts:
                one.began = turn.began
            one.counts |= request.status != "idle"
            if after.handed_over:
                if one.outcome != "handed_over" and (request is after.request or not request.waiting):
                    end(one, "handed_over")
            elif one.outcome != "handed_over" or request.waiting or _customer_wrote(turn):
                one.outcome = "open"
        elif was is None or was.is_open or was.outcome != request.outcome:
            closed_as = _outcome_in(request, was, turn)
            if closed_as and closed_as != one.outcome:
                end(one, closed_as)

    remaining = {request.number for request in after.requests} | told
    for number, was in earlier.items():
        if number not in remaining and (gone := found.get(number)) and gone.counts and gone.outcome == "open":
            if outcome_now := _outcome_when_gone(was, before, turn, after):
                end(gone, outcome_now)
            else:
                gone.counts = False


def _outcome_in(request: Request, was: Request | None, turn: Turn) -> str | None:
    """For one that has just closed with no notice of it. None if it only holds a withdrawn one's place."""
    step = turn.reply.step if turn.reply else None
    is_finish = step is not None and (step.kind, step.name) == ("finish", request.outcome)
    is_handoff = step is not None and (step.kind, step.name) == ("handoff", request.outcome)
    if request.status == "with_person" or is_handoff or request.outcome in ("handoff", "settled"):
        return "handed_over"
    if request.outcome not in _DROPPED:
        return request.outcome or "unknown"
    if request.outcome == "cancelled" and request.effects:
        # The engine would have called it "undone".
        return "cancelled"
    if request.outcome == "cancelled" and is_finish and turn.notices is None:
        return "unknown"
    return "withdrawn" if was or request.effects else None


def _outcome_when_gone(was: Request, before: Conversation, turn: Turn, after: Conversation) -> str | None:
    """For one that has left with no notice. None if it turned out to repeat another."""
    if after.handed_over or was.unsettled:
        return "handed_over"
    focus = after.request
    is_replaced = focus and focus.outcome == "cancelled" and focus.number > before.last_number
    if was.status == "withdrawing" or (is_replaced and was is before.request):
        return "withdrawn"
    has_twin = any(one.flow == was.flow and one is not was for one in before.open_requests)
    return None if has_twin and turn.notices is not None else "unknown"


def _owner(turn: Turn, after: Conversation) -> int | None:
    """The first request that the turn ended, or else the last that it spoke of."""
    named = [notice for notice in turn.notices or () if notice.request]
    ended = [notice for notice in named if notice.kind in ("finished", "dropped")]
    if named:
        return (ended[0] if ended else named[-1]).request
    return after.request.number if after.request else None


def _end_of(turn: Turn) -> datetime:
    """On the clock of the messages, which a test may have moved."""
    working = turn.ended - turn.calls[0].started if turn.ended and turn.calls else timedelta()
    return max(turn.began + working, turn.messages[-1].at)


def _customer_wrote(turn: Turn) -> bool:
    return any(message.kind == "say" for message in turn.messages)


def _judge_silence(one: Served, ledger: Ledger) -> None:
    """One that is still open is abandoned if only its customer could move it on, and they have gone."""
    conversation = ledger.conversation
    request = next((request for request in conversation.requests if request.number == one.number), None)
    one.ended = max((_end_of(turn) for turn in one.turns if not _is_reminder(turn)), default=None)
    times = (turn.messages[-1].at for turn in ledger.turns if not _is_reminder(turn))
    active = max(times, default=one.began)
    is_job = any(message.kind == "start" for message in ledger.turns[0].messages)
    is_ours_to_move = request is not None and bool(
        (request.waiting and not request.question)
        or request.unsettled
        or request.schedule.failures
        or (request.status == "queued" and request.schedule.due)
    )
    waits_for_customer = not (is_job or is_ours_to_move or conversation.limited or not ledger.turns[-1].reply)
    if not ledger.open:
        one.abandoned_at = active
    elif waits_for_customer:
        one.abandoned_at = active + ABANDONED_AFTER
    one.question = request.question.name if request and request.question else None


def _is_reminder(turn: Turn) -> bool:
    return all(message.kind == "remind" for message in turn.messages)
