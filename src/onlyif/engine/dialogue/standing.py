"""Where a conversation stands, for the reply, for lists and for operators. All of it is derived."""

from onlyif.engine.context import Turn
from onlyif.engine.dialogue import desk
from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Conversation, Notice, NoticeKind, Offer, Request, Status, StepView


def choices_of(request: Request) -> list[Offer]:
    """Those of its open question."""
    question = request.question
    return request.offers.get(question.name, question.options) if question and question.kind == "ask" else []


def question_of(request: Request, kind: NoticeKind = "repeated") -> Notice | None:
    if not (question := request.question):
        return None
    view = StepView(
        kind=question.kind,
        name=question.instruction.rsplit(":", 2)[0] or question.name,
        choices=[offer.value for offer in choices_of(request)],
        field=question.name if question.instruction else None,
    )
    return Notice(kind=kind, request=request.number, flow=request.flow, line=question.line, step=view)


def waits_of(conversation: Conversation) -> list[Notice]:
    """The request in focus comes last, since a "never mind" after these is about that one."""
    return [
        Notice(
            kind="remark",
            request=one.number,
            line=one.waiting_line,
            step=StepView(kind=wait.kind, name=wait.name),
        )
        for one in sorted(conversation.requests, key=lambda one: one is conversation.request)
        if (wait := one.waiting) and one.waiting_line
    ]


def status_of(turn: Turn, conversation: Conversation, step: StepView) -> Status:
    """It also notes since when the conversation has needed an operator."""
    request, still_open, at_desk = conversation.request, conversation.open_requests, conversation.desk
    assert request
    # An approval that was decided during a hand-over no longer waits, although its flow has yet to run.
    waits = [wait for one in still_open if (wait := one.waiting) and (wait.kind == "wait" or one.approval)]
    reasons = {
        "handed_over": conversation.handed_over and (at_desk.reason or "it was handed over"),
        "spending_limit": conversation.limited and "the spending limit is reached",
        "undelivered": at_desk.undelivered,
        "approval": ", ".join(wait.name for wait in waits if wait.kind == "approval"),
        "attention": at_desk.alert,
    }
    need = next((name for name, reason in reasons.items() if reason), None)
    desk.note_need(conversation, need is not None, turn.message.at)
    if need:
        name = need
    elif waits and not request.question:
        name = "wait"
    elif not turn.kind.has_customer and not waits:
        name = step.name
    else:
        name = "waiting" if still_open else "finished"
    troubles = at_desk.undelivered, at_desk.alert, conversation.telling.failure
    also = [why for why in troubles if need and why and why != reasons[need]]
    *earlier, last = [str(reasons[need]), *also] if need else [""]
    return Status(
        status=name,
        question=request.question.name if request.question else None,
        waits=waits,
        unsettled={key: name for one in conversation.requests for key, name in one.unsettled.items()},
        since=at_desk.needs_operator_since,
        reason=". ".join([*(why.rstrip(".") for why in earlier), last]) or None,
        last_message=hidden(at_desk.last_message, conversation.forgotten),
        replied_by=at_desk.replied_by,
    )
