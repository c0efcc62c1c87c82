"""What one turn leaves for the next: messages that it could not read, and a reply that it did not send."""

from onlyif import limits
from onlyif.engine.records import Conversation, Message, Notice


def hold(conversation: Conversation, message: Message) -> None:
    """Keep a message until it can be read. Past the limit, it joins the last one for the same reader."""
    unread = conversation.backlog.unread
    alike = [n for n, held in enumerate(unread) if held.for_operator == message.for_operator]
    if len(alike) < limits.UNREAD_MESSAGES:
        return conversation.backlog.unread.append(message)
    last = unread[alike[-1]]
    joined = {
        "text": f"{last.text}\n{message.text}".strip()[-2 * limits.MESSAGE_CHARS :],
        "attachments": [*last.attachments, *message.attachments][-2 * limits.ATTACHMENTS :],
        "picks": last.picks | message.picks,
    }
    conversation.backlog.unread[alike[-1]] = last.model_copy(update=joined)


def take_unread(conversation: Conversation) -> Message:
    return conversation.backlog.unread.pop(0)


def interrupt(conversation: Conversation, message: Message | None) -> None:
    conversation.backlog.interrupted = message


def drop_messages(conversation: Conversation) -> None:
    """History still has them, for an operator to read."""
    conversation.backlog.unread = []
    conversation.backlog.interrupted = None


def keep_unsent(conversation: Conversation, notices: list[Notice]) -> None:
    conversation.backlog.unsent = notices


def take_unsent(conversation: Conversation) -> list[Notice]:
    unsent = conversation.backlog.unsent
    conversation.backlog.unsent = []
    return unsent


def note_effect(conversation: Conversation, name: str) -> None:
    conversation.backlog.unreported.append(name)


def take_unreported(conversation: Conversation) -> list[str]:
    names = conversation.backlog.unreported
    conversation.backlog.unreported = []
    return names
