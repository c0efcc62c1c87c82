"""The operators' side: who serves the conversation, what needs a look, and which approvals have ended."""

from datetime import datetime

from onlyif import limits
from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Conversation, EndedApproval, Message, Notice, Question


def hand_over(conversation: Conversation, reason: str) -> None:
    desk = conversation.desk
    desk.hand_overs += not conversation.handed_over
    desk.served_by = "person"
    desk.reason = hidden(reason, conversation.forgotten)[: limits.REASON_CHARS]


def hand_back(conversation: Conversation) -> None:
    desk = conversation.desk
    desk.served_by = "bot"
    desk.reason = desk.operator_wrote_in = None
    desk.has_acknowledged = False


def acknowledge(conversation: Conversation) -> bool:
    """Whether to say that a colleague has the message: once in a hand-over, since a machine may answer it."""
    is_first = not conversation.desk.has_acknowledged
    conversation.desk.has_acknowledged = conversation.handed_over
    return is_first


def stop_at_limit(conversation: Conversation) -> None:
    if not conversation.handed_over:
        conversation.desk.served_by = "nobody"


def go_on_from_limit(conversation: Conversation) -> None:
    if conversation.limited:
        conversation.desk.served_by = "bot"


def call_attention(conversation: Conversation, why: str) -> None:
    conversation.desk.alert = hidden(why, conversation.forgotten)[: limits.REASON_CHARS]


def note_operator(conversation: Conversation, message: Message, turn: int) -> None:
    """An operator has acted, and so has seen whatever called for their attention."""
    desk = conversation.desk
    desk.alert = None
    if message.kind == "operator":
        desk.replied_by = message.by or "an operator"
        desk.operator_wrote_in = turn


def note_customer(conversation: Conversation, message: Message) -> bool:
    """True if the message is for an operator: in a hand-over, or as the next after one of theirs."""
    desk = conversation.desk
    writes_back = desk.operator_wrote_in is not None and desk.operator_wrote_in <= message.seen
    if writes_back:
        desk.operator_wrote_in = None
    if writes_back and not conversation.handed_over:
        desk.alert = "the customer has answered an operator"
    desk.replied_by = None
    desk.last_message = message.text[: limits.REASON_CHARS]
    if not desk.undelivered:
        desk.news = []
    return writes_back or conversation.handed_over


def note_need(conversation: Conversation, needs_operator: bool, now: datetime) -> None:
    desk = conversation.desk
    desk.needs_operator_since = (desk.needs_operator_since or now) if needs_operator else None
    if not needs_operator:
        desk.replied_by = desk.last_message = None


# News that may not have arrived


def owed_news(conversation: Conversation) -> list[Notice]:
    """What a failed delivery held, except news of a wait that has ended since."""
    news = conversation.desk.news if conversation.desk.undelivered else []
    waits = [(one.number, one.waiting_line) for one in conversation.requests]
    return [one for one in news if one.kind != "waiting" or (one.request, one.line) in waits]


def note_sent(conversation: Conversation, news: list[Notice], failure: str | None) -> None:
    """`news` is what the delivery told, which includes all that was owed."""
    desk = conversation.desk
    earlier = [] if desk.undelivered or failure else desk.news
    desk.news = [*earlier, *news][-limits.OWED_NEWS :]
    desk.undelivered = failure


def note_undelivered(conversation: Conversation, cause: str) -> None:
    conversation.desk.undelivered = cause[: limits.REASON_CHARS] or "the channel gave no cause"


def drop_news(conversation: Conversation) -> None:
    conversation.desk.undelivered = None
    conversation.desk.news = []


# Approvals


def note_ended(conversation: Conversation, approval: Question, now: datetime) -> None:
    ended = EndedApproval(
        id=approval.id or "", name=approval.name, at=now, yes=approval.yes, by=approval.answered_by
    )
    others = [one for one in conversation.desk.ended_approvals if one.id != ended.id]
    conversation.desk.ended_approvals = [*others, ended][-limits.OPEN_REQUESTS :]
