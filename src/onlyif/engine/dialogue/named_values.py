"""Values that a message gives by name. A caller's mistake refuses the whole message."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from onlyif.engine import memory
from onlyif.engine.dialogue import backlog, customer, desk, journal, questions
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Message, Notice
from onlyif.engine.values import accept
from onlyif.errors import OtherCustomer, Rejected
from onlyif.flow.flows import Flow


def trusted_in(entry: Flow, given: Mapping[str, Any], now: datetime) -> dict[str, Any]:
    """The trusted values among the caller's, as they are stored."""
    names, found = {name.lower(): name for name in entry.trusted}, {}
    for written, value in given.items():
        if name := names.get(written.strip().lower()):
            try:
                found[name] = accept(entry.trusted[name], {}, name, value, now).get(name)
                if found[name] in (None, ""):
                    raise ValueError("it is empty")
            except ValueError as error:
                raise Rejected(f"The value given for {name} is not valid: {error}.") from None
    return found


def take_trusted(requests: Requests, message: Message) -> list[Notice]:
    conversation, entry = requests.conversation, requests.turn.entry
    trusted, notices = trusted_in(entry, message.fields, requests.turn.now), []
    if message.identifies and not customer.is_theirs(conversation, entry, trusted):
        raise OtherCustomer
    is_someone_else = requests.turn.kind.has_customer and customer.is_someone_else(
        conversation, entry, trusted
    )
    if message.kind != "open":
        if is_someone_else:
            notices = _change_customer(requests)
        customer.note_identity(conversation, entry, trusted, message.identifies)
    elif is_someone_else and entry.identity:
        # With no `identity`, an opener's other value may be only another booking of the same customer.
        raise OtherCustomer
    for name, value in trusted.items():
        _trust(requests, name, value)
    return notices


def _change_customer(requests: Requests) -> list[Notice]:
    """Nothing that was agreed or read for one customer serves the next."""
    conversation = requests.conversation
    with_effects = [one for one in conversation.requests if one.standing and one.status != "closed"]
    memory.forget_everything(conversation)
    backlog.drop_messages(conversation)
    if desk.owed_news(conversation):
        desk.call_attention(conversation, "the customer changed, and the last one never got their news")
    desk.drop_news(conversation)
    customer.forget_kept(conversation, requests.turn.entry)
    for request in conversation.requests:
        requests.stop_waiting(request)
        questions.forget(request)
        journal.clear(request)
        requests.merge(request).forget_customer(conversation.kept)
    for request in with_effects:
        requests.close(request, "handoff")
    flows = ", ".join(request.flow for request in with_effects)
    return (
        [requests.hand_over(f"the customer changed after effects were performed for {flows}")]
        if flows
        else []
    )


def _trust(requests: Requests, name: str, value: Any) -> None:
    """A trusted value from the caller holds for the whole conversation.

    An opener's is for its own request and later ones: it may be about another booking than they are.
    """
    for request in requests.conversation.requests:
        spec = requests.turn.flow_of(request).fields.get(name)
        if spec is None:
            continue
        has_its_own = (
            request.is_open and request.status != "idle" and request.state.get(name) not in (None, value)
        )
        if not (has_its_own and requests.turn.message.kind == "open"):
            requests.merge(request).put(name, value)
            if has_its_own:
                questions.take_back(request)
        elif spec.kept:
            raise Rejected(
                f"The value given for {name} is not valid: an open request has another value, "
                "and the field is kept. Use another id."
            )
    customer.keep(requests.conversation, requests.turn.entry, name, value, requests.flow)


def form_values(requests: Requests, message: Message) -> dict[str, Any]:
    """The values that are not trusted, by their fields' exact names."""
    return dict(
        [*_checked(requests, message, from_caller=False), *_checked(requests, message, from_caller=True)]
    )


def _checked(requests: Requests, message: Message, from_caller: bool) -> Iterator[tuple[str, Any]]:
    family = (*requests.turn.entry.offers, requests.turn.entry, requests.flow)
    owners = {name.lower(): (name, flow) for flow in family for name in flow.fields}
    for given, value in (message.fields if from_caller else message.picks).items():
        head, dot, rest = given.strip().partition(".")
        if head.lower() not in owners:
            known = f" The fields are: {', '.join(owners)}." if from_caller else ""
            raise Rejected(f"There is no field {given!r}.{known}")
        name, flow = owners[head.lower()]
        spec, path = flow.fields[name], name + dot + rest
        if spec.attachment or (spec.trusted and (dot or not from_caller)):
            advice = "Attach a file." if spec.attachment else "Only the caller sets it, and whole."
            raise Rejected(f"{name} cannot be set this way. {advice}")
        if spec.trusted:
            continue
        if message.kind == "hand_back" and not spec.is_chosen(path):
            # An operator is not held to what the customer was offered.
            requests.merge().offer(path, [])
        offers = requests.focus.offers.get(path)
        try:
            if message.kind == "hand_back" and offers and requests.merge().match(path, value, offers) is None:
                raise ValueError(f"it is none of the choices ({', '.join(one.label for one in offers)})")
            # A choice is matched later, by its value or its label.
            if not (spec.is_chosen(path) or offers):
                accept(flow, requests.focus.state if dot else {}, path, value, requests.turn.now)
        except ValueError as error:
            raise Rejected(f"The value given for {path} is not valid: {error}.") from None
        yield path, value
