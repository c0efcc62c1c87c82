"""Fitting a stored conversation to the flows as they are now."""

from onlyif.engine.dialogue import customer, lifecycle, questions
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Conversation, Notice, Request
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


def adapt(requests: Requests) -> list[Notice]:
    turn, conversation = requests.turn, requests.conversation
    entry, distrusted = turn.entry, newly_trusted(turn.entry, conversation)
    customer.fit_to_release(conversation, entry, distrusted)
    if conversation.request is None:
        requests.start(entry)

    # A release withdrew their flows.
    orphans = [request for request in conversation.requests if request.flow not in entry.family]
    for request in orphans:
        lifecycle.rename(request, entry.name)
        requests.merge(request).start_over(conversation.kept)
    for request in conversation.requests:
        flow = turn.flow_of(request)
        lifecycle.rename(request, flow.name)
        questions.date_old_questions(request, flow, turn.now)
        requests.merge(request).fit_to_release(distrusted)
        if request.status in ("queued", "interrupting"):
            # Formats 1 and 2 gave a request its trusted values only when it was first served.
            requests.merge(request).take_trusted(conversation.kept)
        _rename_question(request, flow)
    return [notice for request in orphans if request.is_open for notice in requests.withdraw(request)]


def _rename_question(request: Request, flow: Flow) -> None:
    if (question := request.question) and question.kind == "ask":
        [name] = renamed(flow, {question.name: None})
        questions.rename(request, name)
        if root(name) not in flow.fields:
            questions.move_on(request)
