"""Moments in the flow's zone, and when a conversation next acts by itself."""

from datetime import date, datetime, time, timedelta

from onlyif.engine.context import Turn
from onlyif.engine.records import Conversation, Timer

# A customer who wrote this recently is awake, whatever the hour.
AWAKE = timedelta(minutes=30)


def in_daytime(turn: Turn, conversation: Conversation, moment: datetime) -> datetime:
    """This moment, or the next morning if it is night in the flow's zone."""
    heard_at = conversation.attention.heard_at
    awake = heard_at is not None and moment - heard_at <= AWAKE
    if not turn.entry.daytime or awake or not turn.kind.has_customer:
        return moment
    (first, last), local = turn.entry.daytime, turn.local(moment)
    # A day may also run past midnight.
    if first <= local.time() < last if first < last else not last <= local.time() < first:
        return moment
    return datetime.combine(local.date() + timedelta(local.time() > first), first, turn.entry.zone)


def as_moment(until: datetime | date, turn: Turn) -> datetime:
    """A date is its first moment, and a time with no zone is in the flow's."""
    if not isinstance(until, datetime):
        return datetime.combine(until, time(), turn.entry.zone)
    return until if until.tzinfo else until.replace(tzinfo=turn.entry.zone)


def just_past(until: datetime | date, turn: Turn) -> datetime:
    return as_moment(until, turn) + (
        timedelta(seconds=1) if isinstance(until, datetime) else timedelta(days=1)
    )


def deadline_for(until: datetime | date, turn: Turn) -> datetime:
    """The first moment that is too late. A date lasts the whole day."""
    return as_moment(until, turn) if isinstance(until, datetime) else just_past(until, turn)


def due_for(until: datetime | date, turn: Turn) -> datetime | None:
    """When to run the flow. One that tests `>` still waits at the deadline, and runs again just past it."""
    return next((when for when in (as_moment(until, turn), just_past(until, turn)) if when > turn.now), None)


def next_timer(turn: Turn, conversation: Conversation) -> Timer | None:
    moments = []
    if not conversation.handed_over:
        dues = [due for request in conversation.open_requests if (due := request.schedule.due)]
        # What the spending limit stopped runs when it is lifted.
        moments += [(due, "deadline") for due in dues if due > turn.now or not conversation.limited]
        if conversation.attention.remind_at and not conversation.limited:
            moments.append((conversation.attention.remind_at, "remind"))
    if conversation.telling.retry_at:
        moments.append((conversation.telling.retry_at, "deadline"))
    if not moments:
        return None
    at, kind = min(moments)
    return Timer.model_validate(
        {"kind": kind, "at": at, "seconds": max(at.timestamp() - turn.now.timestamp(), 0)}
    )
