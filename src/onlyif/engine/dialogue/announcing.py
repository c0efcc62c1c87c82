"""Telling the customer, once, which of their requests wait their turn."""

from typing import Any

from onlyif.engine.dialogue import attention
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Notice, Request
from onlyif.engine.respond.locale import Joined
from onlyif.engine.values import load
from onlyif.flow.wording import Words

# A longer value is an address or a story, and no label.
LABEL_CHARS = 36


def announce(requests: Requests) -> list[Notice]:
    """One line for all those that have not been spoken of yet."""
    conversation = requests.conversation
    new = [
        request
        for request in conversation.others
        if request.number > conversation.attention.announced and _awaits_its_turn(request)
    ]
    if not new:
        return []
    attention.note_announced(conversation, max(request.number for request in new))
    return [requests.remark("queued", "queued", requests=[name_of(requests, request) for request in new])]


def _awaits_its_turn(request: Request) -> bool:
    """One that is due at a set time was opened by the business, and introduces itself."""
    has_begun = request.questions or request.effects or request.schedule.due
    return request.status in ("queued", "active") and not has_begun


def name_of(requests: Requests, request: Request) -> Joined:
    """Its flow's title and its first value, and if that does not tell it from another, one that does."""
    flow, own = requests.turn.flow_of(request), _labels(requests, request)
    shown = list(own)[:1]
    for other in requests.conversation.open_requests:
        if other is not request and other.flow == request.flow:
            theirs = _labels(requests, other)
            if all(own[name] == theirs.get(name) for name in shown):
                shown += [name for name in own if own[name] != theirs.get(name)][:1]
    parts = [part for name in shown for part in (", ", own[name])][1:]
    return Joined(flow, Words(flow.title), *([" (", *parts, ")"] if parts else []))


def _labels(requests: Requests, request: Request) -> dict[str, Any]:
    """By field: the short values, or descriptions of them, that the customer gave for this request alone."""
    flow, copy = requests.turn.flow_of(request), request.model_copy(deep=True)
    requests.merge(copy).take_given()
    state, labels = load(flow, copy.state), {}
    for name, spec in flow.fields.items():
        if not spec.extractable or spec.kept or spec.forgotten:
            continue
        value = getattr(state, name) if name in copy.state else copy.mentions.get(name)
        # A choice's value may be an id that the customer has never seen.
        shown = [one.label for one in copy.offers.get(name, []) if one.value == copy.state.get(name)]
        value = shown[0] if shown and str(value) not in shown[0] else value
        # A description of a list or a record is kept as the JSON that the model wrote.
        is_words = not (isinstance(value, bool | list | None) or str(value).startswith(("[", "{")))
        if is_words and len(str(value)) <= LABEL_CHARS:
            labels[name] = value
    return labels
