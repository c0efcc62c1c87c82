"""Fitting a stored conversation to the flows as they are now."""

from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Conversation, Request, Saying
from onlyif.engine.values import renamed, root
from onlyif.flow.flows import Flow


def newly_trusted(entry: Flow, conversation: Conversation) -> set[str]:
    """The fields whose stored values may be the customer's own, and so must not be trusted."""
    if conversation.trusted is None:
        return set()
    before = dict.fromkeys(conversation.trusted)
    for flow in entry.family.values():
        before = renamed(flow, before)
    return set(entry.trusted) - set(before)


def adapt(requests: Requests) -> list[Saying]:
    turn, conversation = requests.turn, requests.conversation
    entry, distrusted = turn.entry, newly_trusted(turn.entry, conversation)
    conversation.trusted = sorted(entry.trusted)
    for flow in entry.family.values():
        conversation.kept = renamed(flow, conversation.kept)
    conversation.kept = {name: value for name, value in conversation.kept.items() if name not in distrusted}
    if conversation.request is None:
        requests.start(entry)

    # A release withdrew their flows.
    orphans = [request for request in conversation.requests if request.flow not in entry.family]
    for request in orphans:
        request.flow, request.state, request.offers, request.opening = entry.name, {}, {}, {}
    for request in conversation.requests:
        flow = turn.flow_of(request)
        consent.date_old_questions(request, flow, turn.now)
        for version in filter(None, [request, request.before_correction]):
            _rename(version, flow)
            for name in distrusted & set(flow.fields):
                requests.merge(version).clear(name)
    said = [line for request in orphans if not request.closed for line in requests.withdraw(request)]
    if requests.focus.opening is not None and requests.focus.closed:
        requests.prepare(requests.focus)
    return said


def _rename(request: Request, flow: Flow) -> None:
    request.flow, request.state = flow.name, renamed(flow, request.state)
    request.offers, request.mentions = renamed(flow, request.offers), renamed(flow, request.mentions)
    if (question := request.question) and question.kind == "ask":
        [question.name] = renamed(flow, {question.name: None})
        if root(question.name) not in flow.fields:
            request.question = None
