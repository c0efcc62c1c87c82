"""Telling a request that is only an open one asked for again."""

from typing import Any

from onlyif.engine.dialogue import attention
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Notice, Request


def own_values(requests: Requests, request: Request) -> dict[str, Any]:
    """What the customer has given for this request alone."""
    fields = requests.turn.flow_of(request).fields
    return {
        name: value
        for name, value in request.state.items()
        if name in fields and fields[name].extractable and not fields[name].kept
    }


def has_same_values(requests: Requests, request: Request, twin: Request) -> bool:
    values = own_values(requests, request)
    return bool(values) and values == own_values(requests, twin)


def twin_of(requests: Requests, request: Request) -> Request | None:
    """An open request of the same flow and customer, which has every value that this one has."""
    fields = requests.turn.flow_of(request).fields
    if (
        request.status in ("idle", "withdrawing")
        or request.is_another
        or request.effects
        or request.waiting
        or request.mentions
    ):
        return None
    ours = {
        name: value for name, value in request.state.items() if name in fields and not fields[name].attachment
    }
    for other in requests.conversation.open_requests:
        is_under_way = other.status in ("active", "waiting") and not (
            other.is_another and other.number > request.number
        )
        is_alike = other.flow == request.flow and ours.items() <= other.state.items()
        if other.number != request.number and is_under_way and is_alike:
            return other
    return None


def twin_on_arrival(requests: Requests, request: Request) -> Request | None:
    """For one that has just been asked for. Its twin may have finished by the time that it is served."""
    requests.share(requests.focus)
    requests.prepare(copy := request.model_copy(deep=True))
    twin = twin_of(requests, copy)
    return twin if twin and has_same_values(requests, copy, twin) else None


def say_under_way(requests: Requests, twin: Request) -> Notice:
    attention.note_under_way(requests.conversation, twin.number)
    return requests.remark("under_way", "under_way")
