"""Events, kept by name and key so that an early one is not lost and a repeat acts once.

An event is used up by the effect or the `finish` that follows it. It then serves only the requests that
were waiting for it when it came.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from onlyif import limits
from onlyif.engine.dialogue import schedule
from onlyif.engine.records import Conversation, Event, Message, Request
from onlyif.errors import Rejected, faults_of
from onlyif.flow.calls import digest, size_of
from onlyif.flow.flows import Flow


def identity(name: str, key: str) -> tuple[str, str]:
    return name.strip().lower(), key.strip()


def _named(conversation: Conversation, name: str, key: str) -> list[Event]:
    return [event for event in conversation.events if (event.name, event.key) == (name, key)]


def find(
    conversation: Conversation, name: str, key: str, request: int, passed: Collection[str]
) -> Event | None:
    """What a run gets once it has `passed` these effects: the first event that none of them used, if any."""
    theirs = [
        event
        for event in _named(conversation, name, key)
        if not event.used_by or request in event.used_by or request in event.meant_for
    ]
    unused = [event for event in theirs if event.used_by.get(request) not in passed]
    return unused[0] if unused else theirs[-1] if theirs else None


def note_read(read: Iterable[Event], request: Request) -> None:
    for event in read:
        event.read_by = sorted({*event.read_by, request.number})[-limits.OPEN_REQUESTS :]


def use(read: Iterable[Event], request: Request, effect_key: str = "") -> None:
    for event in read:
        event.used_by.setdefault(request.number, effect_key)


def give_back(conversation: Conversation, request: Request, effect_key: str | None = None) -> None:
    """Those that this effect used, which was not done; or all of them, once no effect stands."""
    for event in conversation.events:
        if request.number in event.used_by and effect_key in (None, event.used_by[request.number]):
            del event.used_by[request.number]


def typed(entry: Flow, name: str, data: Any) -> Any:
    """The data as the type that a flow names for this event, if one does."""
    adapter = _adapter(entry, name)
    return adapter.validate_python(data) if adapter else data


@lru_cache(256)
def _adapter(entry: Flow, name: str) -> TypeAdapter[Any] | None:
    kinds = [
        kind for flow in entry.family.values() for own, kind in flow.events.items() if own.lower() == name
    ]
    return TypeAdapter(kinds[0]) if kinds else None


def check_data(entry: Flow, message: Message) -> None:
    name, _ = identity(message.name, message.key)
    try:
        typed(entry, name, {} if message.data is None else message.data)
    except ValidationError as error:
        raise Rejected(f"The data of the event {name} is not valid: {'; '.join(faults_of(error))}.") from None


def receive(
    conversation: Conversation, message: Message, now: datetime
) -> Literal["taken", "repeat", "repeat that a request waits for"]:
    name, key = identity(message.name, message.key)
    new = Event(name=name, key=key, data={} if message.data is None else message.data, at=now)
    earlier = _named(conversation, name, key)
    unused = next((event for event in earlier if not event.used_by), None)
    looking = [one for one in conversation.open_requests if (name, key) in one.schedule.missing_events]
    if message.replace and unused:
        conversation.events.remove(unused)
        looking += [one for one in conversation.open_requests if one.number in unused.read_by]
    elif message.replace and earlier:
        raise Rejected(f"The event {name} {key} has been used, so it cannot be replaced.")
    elif unused or (earlier and not looking):
        return "repeat"
    elif any(event.data == new.data for event in earlier):
        return "repeat that a request waits for"
    # Two requests that are just alike need an event each.
    first_of_each = {digest(one.flow, one.state): one.number for one in reversed(looking)}
    new.meant_for = sorted(first_of_each.values())
    _store(conversation, new, now)
    for request in looking:
        schedule.run_at(request, now)
        if request.number in new.meant_for:
            schedule.note_event(request, (name, key))
    return "taken"


def _store(conversation: Conversation, new: Event, now: datetime) -> None:
    still_open = {request.number for request in conversation.open_requests}
    # First to go are those that only closed requests have read, and those that none has for a long time.
    spare = [
        event
        for event in conversation.events
        if not still_open & {*event.read_by, *event.used_by}
        and (event.used_by or now - event.at > limits.EVENT_KEPT)
    ]
    # One that a request waits for gets more room, so that early ones cannot shut it out.
    room = 2 if new.meant_for else 1
    conversation.events.append(new)
    while (
        len(conversation.events) > room * limits.EVENTS
        or size_of(conversation.events) > room * limits.EVENTS_BYTES
    ):
        if not spare:
            raise Rejected(
                f"The conversation holds {len(conversation.events) - 1} events, unread or in use. The limit "
                f"is {limits.EVENTS} or {limits.EVENTS_BYTES:,} bytes. Check their names and keys."
            )
        conversation.events.remove(spare.pop(0))
