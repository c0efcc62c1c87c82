"""Telling the team's own system and the customer's channel of each hand-over, until each has heard."""

from datetime import timedelta
from typing import Any

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.forgetting import hidden, masked
from onlyif.engine.records import Conversation, Outgoing, Request
from onlyif.engine.records.telling import Telling, Untold
from onlyif.engine.respond.sending import channel_call
from onlyif.engine.transcript import utterances
from onlyif.flow.calls import digest, size_of
from onlyif.flow.handoff import Handoff, OpenRequest

# The customer's reply waits for these attempts, so they are few. A timer brings more.
ATTEMPTS_IN_A_TURN = 2
FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=5), timedelta(hours=1)
# A larger value is left out, so that the call fits whatever the state holds.
VALUE_BYTES, REQUEST_BYTES = 5_000, 20_000


async def tell(turn: Turn, conversation: Conversation, sent: str) -> None:
    """`sent` is what this turn has said to the customer."""
    _note_hand_over(turn, conversation)
    telling = conversation.telling
    if not telling.untold or (telling.retry_at and telling.retry_at > turn.now):
        return
    turn.stepper.restart("telling")
    failures = await turn.stepper.together(
        [_tell_one(turn, conversation, untold, sent) for untold in telling.untold]
    )
    telling.untold = [untold for untold, failure in zip(telling.untold, failures, strict=True) if failure]
    if telling.untold:
        _try_later(turn, telling, next(filter(None, failures)))
    else:
        conversation.telling = Telling(hand_overs_noted=telling.hand_overs_noted)


def leave_to_timer(turn: Turn, conversation: Conversation) -> None:
    """For a turn that cannot make the calls itself."""
    _note_hand_over(turn, conversation)
    if conversation.telling.untold:
        _try_later(turn, conversation.telling, conversation.telling.failure)


def _note_hand_over(turn: Turn, conversation: Conversation) -> None:
    telling, desk = conversation.telling, conversation.desk
    if telling.hand_overs_noted == desk.hand_overs:
        return
    telling.hand_overs_noted = desk.hand_overs
    telling.retry_at = None
    facts: dict[str, Any] = {"number": desk.hand_overs, "at": turn.now, "reason": desk.reason or ""}
    if turn.entry.on_handoff:
        telling.untold.append(Untold(listener="team", **facts))
    if conversation.channel:
        telling.untold.append(Untold(listener="channel", **facts))


def _try_later(turn: Turn, telling: Telling, failure: str | None) -> None:
    pause = min(FIRST_PAUSE * 2 ** min(telling.failed_tries, 20), LONGEST_PAUSE)
    telling.failed_tries += 1
    telling.failure = failure and failure[: limits.REASON_CHARS]
    telling.retry_at = turn.message.at + pause


async def _tell_one(turn: Turn, conversation: Conversation, untold: Untold, sent: str) -> str | None:
    """Gives the cause of a failure that is worth another try."""
    key = digest((turn.id, turn.origin), "hand-over", untold.number, length=32)
    handoff = Handoff(
        id=turn.id,
        number=untold.number,
        at=untold.at,
        reason=untold.reason,
        requests=[_as_open_request(turn, one) for one in conversation.requests if _is_unfinished(one)],
    )
    if untold.listener == "team" and (own := turn.entry.on_handoff):
        # History does not hold this turn yet.
        handoff.transcript = [
            one.model_copy(update={"text": hidden(one.text, conversation.forgotten)})
            for one in utterances([turn.message], sent)
        ]
        call = own.call_with_key(key, handoff=handoff)
    elif untold.listener == "channel" and conversation.channel and conversation.handed_over:
        call = channel_call(turn, conversation.channel, Outgoing(text="", handoff=handoff), key)
    else:
        # A release has removed `on_handoff`, or the channel would call a person to what the bot has back.
        return None
    call.attempts = ATTEMPTS_IN_A_TURN
    result = await turn.perform(call)
    # The team's own function can be mended by a release. A channel's refusal is final.
    if result.outcome == "ok" or (untold.listener == "channel" and result.permanent):
        return None
    return f"{call.name} has not been told of the hand-over: {result.cause}"


def _is_unfinished(request: Request) -> bool:
    is_blank = request.status == "idle" and not request.state
    # One whose turn was lost is closed, and left for a person to finish.
    has_ended = request.status == "closed" and request.outcome != "handoff"
    return bool(request.unsettled) or not (has_ended or is_blank)


def _as_open_request(turn: Turn, request: Request) -> OpenRequest:
    # A release may have removed its flow.
    flow, values = turn.entry.family.get(request.flow, turn.entry), dict[str, Any]()
    for name, value in masked(flow, request.given | request.state).items():
        if value is not None:
            fits = size_of(value) <= VALUE_BYTES and size_of(values) <= REQUEST_BYTES - VALUE_BYTES
            values[name] = value if fits else "(too large to show)"
    effects = [request.effects[key] for key in request.order]
    return OpenRequest(
        flow=request.flow,
        values=values,
        performed=[effect.name for effect in effects if effect.result.outcome == "ok"],
        unsettled=list(request.unsettled.values()),
    )
