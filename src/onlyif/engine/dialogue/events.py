"""Events, kept by name and key so that an early one is not lost and a repeat acts once."""

from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from onlyif import limits
from onlyif.engine.dialogue.named_values import Rejected
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Conversation, Event, Message
from onlyif.errors import faults_of
from onlyif.flow.calls import size_of
from onlyif.flow.flows import Flow


def identity(name: str, key: str) -> tuple[str, str]:
    return name.strip().lower(), key.strip()


def find(conversation: Conversation, name: str, key: str) -> Event | None:
    return next((event for event in conversation.events if (event.name, event.key) == (name, key)), None)


def read(conversation: Conversation, name: str, key: str, request: int) -> Event | None:
    found = find(conversation, name, key)
    if found is None or request > (found.up_to or request):
        return None
    found.read_by = sorted({*found.read_by, request})[-limits.OPEN_REQUESTS :]
    found.up_to = found.up_to or conversation.last_number
    return found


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


def receive(requests: Requests, message: Message) -> None:
    conversation, turn = requests.conversation, requests.turn
    name, key = identity(message.name, message.key)
    data = {} if message.data is None else message.data
    try:
        typed(turn.entry, name, data)
    except ValidationError as error:
        raise Rejected(f"The data of the event {name} is not valid: {'; '.join(faults_of(error))}.") from None
    still_open = [request for request in conversation.requests if not request.closed]
    looking = [request for request in still_open if (name, key) in request.missing_events]
    if earlier := find(conversation, name, key):
        # It is a repeat, unless a request that began after the first was used is now waiting for it.
        if not any(request.number > (earlier.up_to or request.number) for request in looking):
            return
        conversation.events.remove(earlier)
    numbers, new = (
        {request.number for request in still_open},
        Event(name=name, key=key, data=data, at=turn.now),
    )

    # First to go are those that only closed requests have read, and those that none has for a long time.
    spare = [
        event
        for event in conversation.events
        if not numbers & set(event.read_by) and (event.read_by or turn.now - event.at > limits.EVENT_KEPT)
    ]
    # One that a request waits for gets more room, so that early ones cannot shut it out.
    room = 2 if looking else 1
    conversation.events.append(new)
    while (
        len(conversation.events) > room * limits.EVENTS
        or size_of(conversation.events) > room * limits.EVENTS_BYTES
    ):
        if not spare:
            raise Rejected(
                f"{turn.id} holds {len(conversation.events) - 1} events, unread or in use. The limit is "
                f"{limits.EVENTS} or {limits.EVENTS_BYTES:,} bytes. Check their names and keys."
            )
        conversation.events.remove(spare.pop(0))
    for request in looking:
        request.due = turn.now
