"""What each kind of message does before any text is read."""

from typing import Any

from onlyif import limits
from onlyif.engine.dialogue import (
    approvals,
    attention,
    backlog,
    clock,
    customer,
    desk,
    effects,
    events,
    lifecycle,
    questions,
    schedule,
)
from onlyif.engine.dialogue.named_values import form_values, take_trusted
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import NO_QUESTION, Message, Notice
from onlyif.engine.values import root
from onlyif.errors import Rejected
from onlyif.flow.step_wording import EngineStep
from onlyif.flow.steps import Step


def receive(requests: Requests, message: Message) -> list[Notice]:
    """A message with text or values is left in the backlog, for the next stage."""
    conversation, turn = requests.conversation, requests.turn
    if message.kind == "start" and turn.kind.has_customer:
        raise Rejected(f"{turn.entry.name} is a conversation, not a job. Use `say` or `chat`.")
    if message.kind in ("operator", "open") and not turn.kind.has_customer:
        raise Rejected(f"{turn.entry.name} is a job, with no customer. Use `start`, or `say` to resume it.")
    had_alert, was_handed_over = bool(conversation.desk.alert), conversation.handed_over
    if message.kind in ("operator", "hand_back", "approve", "deny", "settle", "lift"):
        desk.note_operator(conversation, message, turn.number)
    customer.note_channel(conversation, message.channel)
    notices = take_trusted(requests, message)
    form = form_values(requests, message)
    match message.kind:
        case "say" | "start":
            return notices or _from_customer(requests, message, form)
        case "operator":
            return [
                requests.notice(
                    "operator_wrote", Step("reply", "operator", text=message.text), requests.focus
                )
            ]
        case "take_over":
            return _take_over(requests, message.text)
        case "hand_back" if not was_handed_over and (had_alert or conversation.desk.undelivered):
            desk.drop_news(conversation)
            return [*notices, _for_sender(requests, "dismissed", "It is no longer in the queue.")]
        case "hand_back" if not was_handed_over:
            raise Rejected("It is not with a person, so there is nothing to hand back.")
        case "hand_back":
            _hand_back(requests, message, form)
        case "lift" if not conversation.limited and turn.kind.has_customer:
            return [_for_sender(requests, "lifted", f"The limit is now ${conversation.limit:.2f}.")]
        case "lift":
            desk.go_on_from_limit(conversation)
        case "settle":
            return [_settle(requests, message)]
        case "remind":
            return _remind(requests)
        case "undelivered" | "opted_out":
            return _not_reached(requests, message)
        case "open":
            return _open(requests, message.flow or turn.entry.name, form)
        case "event":
            events.check_data(turn.entry, message)
            return take_event(requests, message)
        case "approve" | "deny":
            approvals.decide(requests, message)
    return []


def _for_sender(requests: Requests, name: str, text: str) -> Notice:
    return requests.notice("for_sender", Step("reply", name, text=text), requests.focus)


def _hold(requests: Requests, message: Message, form: dict[str, Any], **more: Any) -> None:
    held = {"picks": form, "fields": {}, "trace": {}, "channel": None, "identifies": False}
    backlog.hold(requests.conversation, message.model_copy(update=held | more))


def _from_customer(requests: Requests, message: Message, form: dict[str, Any]) -> list[Notice]:
    conversation = requests.conversation
    attention.note_message(requests.turn, conversation)
    desk.go_on_from_limit(conversation)
    if desk.note_customer(conversation, message):
        _hold(requests, message, {}, answers=NO_QUESTION, for_operator=True)
        kind: Any = "handoff" if conversation.handed_over else "reply"
        told = requests.notice("remark", EngineStep(kind, "with_person"), requests.focus)
        return [told] if desk.acknowledge(conversation) else []
    answers = questions.bind(conversation, message)
    if answers != NO_QUESTION and message.picks and not requests.focus.question_named(answers):
        # A button of a question that is no longer open.
        picked = {path.strip().lower() for path in message.picks}
        form = {path: value for path, value in form.items() if path.lower() not in picked}
        _hold(requests, message, form, answers=answers)
        return [requests.remark("earlier_question")]
    _hold(requests, message, form, answers=answers)
    return []


def _take_over(requests: Requests, reason: str) -> list[Notice]:
    """The customer is told nothing, now or when they write: that is left to the person."""
    notices = [] if requests.conversation.handed_over else [requests.hand_over(reason)]
    desk.acknowledge(requests.conversation)
    questions.cover(requests.focus)
    return [notice.model_copy(update={"line": None}) for notice in notices]


def _hand_back(requests: Requests, message: Message, form: dict[str, Any]) -> None:
    conversation, request = requests.conversation, requests.focus
    for ended in conversation.requests:
        if ended.unsettled and not ended.is_open:
            raise Rejected(
                f"Nobody knows whether {min(ended.unsettled.values())} went through. Look in the back end, "
                "use `settle` with --done or --not-done, and hand back after that."
            )
    desk.hand_back(conversation)
    attention.start_afresh(conversation)
    schedule.forgive_failures(request)
    if request.status == "with_person" and message.fields:
        lifecycle.move(request, "active")
    elif request.status == "with_person":
        requests.close(request, request.outcome or "handoff")
    if form:
        _hold(requests, message, form, answers=NO_QUESTION)


def _settle(requests: Requests, message: Message) -> Notice:
    conversation = requests.conversation
    unknown = {key: one for one in conversation.requests for key in one.unsettled}
    key = message.answers.strip() if message.answers else min(unknown) if len(unknown) == 1 else None
    there = f"These are waiting: {', '.join(unknown)}." if unknown else "None is waiting."
    if key is None and unknown:
        raise Rejected(f"Name the effect with an unknown outcome by its key. {there}")
    if key not in unknown:
        raise Rejected(f"There is no such effect with an unknown outcome. {there}")
    if message.done is None:
        raise Rejected("Say whether the effect was done or not.")
    request = unknown[key]
    name = request.effects[key].name
    effect, can_go_on = effects.effect_named(requests.turn.app, name), True
    if message.done:
        can_go_on = effects.done(request, key, effect, message.data)
        if not can_go_on and message.data is not None:
            raise Rejected(f"That is not a result that {name} could give. Correct it, or leave it out.")
    else:
        effects.not_done(conversation, request, key, effect)
    if not can_go_on:
        # Its flow needs the effect's result, so the request ends here.
        requests.close(request, "settled")
    elif request.status == "closed":
        requests.close(request, request.outcome or "settled")
    elif request.status == "with_person" and not request.unsettled:
        lifecycle.move(request, "active")
    goes_on = "The request goes on" if request.is_open else "The request is closed"
    then = " after `hand-back`" if conversation.handed_over and request.is_open else ""
    done = "done" if message.done else "not done"
    return _for_sender(requests, "settled", f"{name} is recorded as {done}. {goes_on}{then}.")


def take_event(requests: Requests, message: Message) -> list[Notice]:
    outcome = events.receive(requests.conversation, message, requests.turn.now)
    event = f"{message.name} {message.key}".strip()
    if outcome == "taken":
        awaited = [
            " ".join(missing).strip()
            for request in requests.conversation.open_requests
            for missing in request.schedule.missing_events
        ]
        if requests.due() or not awaited:
            return []
        # It may be early, but it may as well be misnamed.
        told = f"Nothing waits for the event {event}, so it is kept for later. Awaited: {', '.join(awaited)}."
        return [_for_sender(requests, "kept", told)]
    if outcome == "repeat that a request waits for":
        why = f"the event {event} came again with the same data, and a later request waits for a new one"
        desk.call_attention(requests.conversation, why)
    told = f"The event {event} has come before, so this one is ignored."
    return [
        _for_sender(
            requests, "repeat", f"{told} To correct one that nothing has used, send it with `replace`."
        )
    ]


def _not_reached(requests: Requests, message: Message) -> list[Notice]:
    conversation = requests.conversation
    questions.cover(requests.focus)
    if message.kind == "opted_out" and not conversation.desk.undelivered:
        # They have had all that was sent so far.
        desk.drop_news(conversation)
    desk.note_undelivered(conversation, message.text)
    # "Cancel" opts out of texts, but may have been meant for a request that goes on with no further word.
    going_on = [
        one for one in conversation.open_requests if one.waiting or one.schedule.due or questions.unspent(one)
    ]
    if message.kind != "opted_out" or not going_on:
        return []
    for request in going_on:
        questions.doubt_withdrawal(request, "hold")
    handed_over = requests.hand_over("the customer opted out of messages, and may have meant to withdraw")
    return [handed_over.model_copy(update={"line": None})]


def _open(requests: Requests, name: str, form: dict[str, Any]) -> list[Notice]:
    conversation, turn, focus = requests.conversation, requests.turn, requests.focus
    flow = turn.entry.family[name]
    if foreign := [path for path in form if root(path) not in flow.fields]:
        raise Rejected(f"{flow.name} has no field {foreign[0]!r}.")
    if requests.is_full:
        raise Rejected(f"{turn.id} has {limits.OPEN_REQUESTS} open requests, which is the limit.")
    requests.share(focus)
    request, due = requests.new(flow, form), clock.in_daytime(turn, conversation, turn.now)
    schedule.run_at(request, due)
    requests.prepare(request)
    if focus.status == "idle" and not focus.question:
        # The conversation is new, and whatever the customer writes first is about this.
        requests.bring_forward(request)
    if due <= turn.now:
        return []
    return [
        _for_sender(
            requests, "held", f"It is night for the customer, so this goes out on {due:%A at %H:%M %Z}."
        )
    ]


def _remind(requests: Requests) -> list[Notice]:
    conversation, turn = requests.conversation, requests.turn
    attention.remind_at(conversation, None)
    if requests.focus.question is None or conversation.handed_over:
        return []
    if (morning := clock.in_daytime(turn, conversation, turn.now)) > turn.now:
        attention.remind_at(conversation, morning)
        return []
    attention.count_reminder(conversation)
    return [requests.remark("reminder")]
