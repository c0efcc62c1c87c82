"""Where a conversation stands, for lists and for operators."""

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import consent
from onlyif.engine.records import Conversation, Request, Saying, Status, StepView


def question_of(request: Request) -> Saying | None:
    if not (question := request.question):
        return None
    offers = request.offers.get(question.name, []) if question.kind == "ask" else []
    view = StepView(kind=question.kind, name=question.name, choices=[offer.value for offer in offers])
    return Saying(line=question.line, step=view)


def waits_of(conversation: Conversation) -> list[Saying]:
    return [
        Saying(line=one.waiting_line, step=StepView(kind=one.waiting.kind, name=one.waiting.name))
        for one in conversation.requests
        if one.waiting and one.waiting_line
    ]


def status_of(turn: Turn, conversation: Conversation, step: StepView) -> Status:
    """It also notes since when the conversation has needed an operator."""
    request, still_open = conversation.request, [one for one in conversation.requests if not one.closed]
    assert request
    # An approval that was decided during a hand-over no longer waits, although its flow has yet to run.
    waits = [
        w for one in still_open if (w := one.waiting) and (w.kind == "wait" or consent.awaits_approval(one))
    ]
    approvals = [wait.name for wait in waits if wait.kind == "approval"]
    reasons = {
        "handed_over": conversation.handed_over and (conversation.reason or "it was handed over"),
        "spending_limit": conversation.limited and "the spending limit is reached",
        "undelivered": conversation.undelivered,
        "approval": ", ".join(approvals),
    }
    status = Status(
        status="wait" if waits and not request.question else "waiting" if still_open else "finished",
        question=request.question.name if request.question else None,
        waits=waits,
        unsettled={key: name for one in conversation.requests for key, name in one.unsettled.items()},
    )
    if need := next((name for name, reason in reasons.items() if reason), None):
        conversation.needs_operator_since = conversation.needs_operator_since or turn.message.at
        if turn.message.kind == "say":
            conversation.last_message = turn.message.text[: limits.REASON_CHARS]
        status.status, status.reason, status.since = (
            need,
            str(reasons[need]),
            conversation.needs_operator_since,
        )
        if conversation.undelivered and need != "undelivered":
            status.reason = f"{status.reason.rstrip('.')}. {conversation.undelivered}"
        status.last_message, status.replied_by = conversation.last_message, conversation.replied_by
        return status
    conversation.needs_operator_since = conversation.reason = None
    conversation.replied_by = conversation.last_message = None
    if not turn.kind.has_customer and not waits:
        status.status = step.name
    return status
