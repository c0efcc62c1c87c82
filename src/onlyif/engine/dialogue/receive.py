"""What each kind of message does before any text is read."""

from datetime import datetime

from onlyif import limits
from onlyif.engine.dialogue import consent, effects, events, timers
from onlyif.engine.dialogue.applied import Applied
from onlyif.engine.dialogue.named_values import Rejected, take_named
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Conversation, Message, Request
from onlyif.engine.respond.lines import saying
from onlyif.engine.values import root
from onlyif.flow.steps import Step


def receive(requests: Requests, message: Message) -> Applied:
    """A message with text or values is left in `unread`, for the next stage."""
    conversation, turn = requests.conversation, requests.turn
    conversation.channel = message.channel or conversation.channel
    form = take_named(requests, message)
    held = message.model_copy(update={"picks": form, "fields": {}, "trace": {}, "channel": None})
    match message.kind:
        case "start" if turn.kind.has_customer:
            raise Rejected(f"{turn.entry.name} is a conversation, not a job. Use `say` or `chat`.")
        case "operator" | "open" if not turn.kind.has_customer:
            raise Rejected(
                f"{turn.entry.name} is a job, with no customer. Use `start`, or `say` to resume it."
            )
        case "say" | "start":
            conversation.reminders, conversation.limited = 0, False
            conversation.heard_at = message.at if turn.entry.daytime else None
            hold(conversation, held)
            if conversation.handed_over:
                return Applied([saying(Step("handoff", "with_person"), requests.flow, turn.entry)], "none")
            return Applied()
        case "operator":
            requests.unask()
            conversation.replied_by = message.by or "an operator"
            return Applied(
                [saying(Step("reply", "operator", text=message.text), requests.flow, turn.entry)], "none"
            )
        case "hand_back" if conversation.undelivered and not conversation.handed_over:
            conversation.undelivered = None
            return _note(requests, "dismissed", "The failed delivery is no longer in the queue.")
        case "hand_back":
            _hand_back(requests, message)
            conversation.unread += [held] if form else []
            return Applied()
        case "lift":
            if not conversation.limited and turn.kind.has_customer:
                return _note(requests, "lifted", f"The limit is now ${conversation.limit:.2f}.")
            conversation.limited = False
            return Applied(run="none" if conversation.handed_over else "all")
        case "settle":
            return _settle(requests, message)
        case "remind":
            return _remind(requests)
        case "undelivered":
            requests.unask()
            conversation.undelivered = message.text[: limits.REASON_CHARS] or "the channel gave no cause"
            return Applied(run="none")
        case "open":
            if (due := _open(requests, message.flow or turn.entry.name, form)) > turn.now:
                return _note(
                    requests,
                    "held",
                    f"It is night for the customer, so this goes out on {due:%A at %H:%M %Z}.",
                )
        case "event":
            events.receive(requests, message)
        case "approve" | "deny":
            _decide_approval(requests, message)
    return Applied(run="none" if conversation.handed_over else "due")


def hold(conversation: Conversation, message: Message) -> None:
    """Keep a message until it can be read. Past the limit, it joins the one before it."""
    if len(conversation.unread) < limits.UNREAD_MESSAGES:
        return conversation.unread.append(message)
    last = conversation.unread[-1]
    last.text = f"{last.text}\n{message.text}".strip()[-2 * limits.MESSAGE_CHARS :]
    last.attachments = [*last.attachments, *message.attachments][-2 * limits.ATTACHMENTS :]
    last.picks |= message.picks


def _note(requests: Requests, name: str, text: str) -> Applied:
    return Applied([saying(Step("reply", name, text=text), requests.flow, requests.turn.entry)], "none", True)


def _hand_back(requests: Requests, message: Message) -> None:
    conversation, request = requests.conversation, requests.focus
    if not conversation.handed_over:
        raise Rejected("It is not with a person, so there is nothing to hand back.")
    if request.closed and request.unsettled:
        raise Rejected(
            f"Nobody knows whether {min(request.unsettled.values())} went through. Look in the back end, "
            "use `settle` with --done or --not-done, and hand back after that."
        )
    conversation.handed_over = conversation.limited = False
    conversation.misses = conversation.reminders = request.failures = 0
    if request.resumable and message.fields:
        request.closed = None
    request.resumable = False


def _settle(requests: Requests, message: Message) -> Applied:
    unknown = {key: one for one in requests.conversation.requests for key in one.unsettled}
    key = _the_one(list(unknown), message.answers, "effect with an unknown outcome", "key")
    request = unknown[key]
    name = request.effects[key].name
    effect, can_go_on = effects.effect_named(requests.turn.app, name), True
    if message.done is None:
        raise Rejected("Say whether the effect was done or not.")
    if message.done:
        can_go_on = effects.done(request, key, effect, message.data)
        if not can_go_on and message.data is not None:
            raise Rejected(f"That is not a result that {name} could give. Correct it, or leave it out.")
    else:
        effects.not_done(request, key, effect)
    if not can_go_on:
        # Its flow needs the effect's result, so the request ends here.
        requests.close(request, "settled")
    elif request.resumable and not request.unsettled:
        request.closed = None
    goes_on = "The request is closed" if request.closed else "The request goes on"
    then = " after `hand-back`" if requests.conversation.handed_over and not request.closed else ""
    return _note(
        requests, "settled", f"{name} is recorded as {'' if message.done else 'not '}done. {goes_on}{then}."
    )


def _the_one(ids: list[str], named: str | None, what: str, id: str) -> str:
    if named is not None and named.strip() in ids:
        return named.strip()
    if named is None and len(ids) == 1:
        return ids[0]
    there = f"These are waiting: {', '.join(ids)}." if ids else "None is waiting."
    raise Rejected(
        f"Name the {what} by its {id}. {there}"
        if ids and named is None
        else f"There is no such {what}. {there}"
    )


def _decide_approval(requests: Requests, message: Message) -> None:
    conversation, turn = requests.conversation, requests.turn
    waiting: dict[str, Request] = {
        request.waiting.key: request
        for request in conversation.requests
        if request.waiting and request.waiting.kind == "approval" and consent.awaits_approval(request)
    }
    request = waiting[id := _the_one(list(waiting), message.answers, "approval", "id")]
    if (
        message.answers is None
        and conversation.approval_changed
        and message.kind == "approve"
        and request.waiting
    ):
        values = ", ".join(f"{name}={value}" for name, value in request.waiting.values.items())
        raise Rejected(
            f"What waits for approval may not be what you saw. It is {request.waiting.name} ({values}). "
            f"To approve that, name it by its id, {id}."
        )
    consent.answer(request, "approval", message.kind == "approve", turn.flow_of(request), turn.now)
    conversation.approval_changed, request.due = len(waiting) > 1, turn.now


def _open(requests: Requests, name: str, form: dict[str, object]) -> datetime:
    """Gives the moment at which it speaks."""
    conversation, turn, focus = requests.conversation, requests.turn, requests.focus
    flow = turn.entry.family[name]
    if foreign := [path for path in form if root(path) not in flow.fields]:
        raise Rejected(f"{flow.name} has no field {foreign[0]!r}.")
    if requests.is_full:
        raise Rejected(f"{turn.id} has {limits.OPEN_REQUESTS} open requests, which is the limit.")
    request = requests.new(flow, form)
    request.due = due = timers.in_daytime(turn, conversation, turn.now)
    conversation.others.append(request)
    requests.share(focus)
    requests.prepare(request)
    if not (focus.wanted or focus.question or focus.closed):
        # The conversation is new, and whatever the customer writes first is about this.
        requests.bring_forward(request)
    return due


def _remind(requests: Requests) -> Applied:
    conversation, turn, question = requests.conversation, requests.turn, requests.focus.question
    conversation.remind_at = None
    if question is None or conversation.handed_over:
        return Applied(run="none")
    if (morning := timers.in_daytime(turn, conversation, turn.now)) > turn.now:
        conversation.remind_at = morning
        return Applied(run="due")
    conversation.reminders += 1
    return Applied([requests.remark("reminder")], "due")
