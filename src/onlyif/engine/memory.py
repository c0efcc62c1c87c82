"""What the model is shown of the past, and the customer's questions that have no answer yet."""

from onlyif import limits
from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Conversation, Inquiry, Line, Memory


def note_language(conversation: Conversation, language: str | None) -> None:
    conversation.memory.language = language or conversation.memory.language


def note_exchange(conversation: Conversation, heard: str, said: str, most: int) -> None:
    conversation.memory.recent = [*conversation.memory.recent, (heard, said)][-most:]


def note_outcome(conversation: Conversation, line: Line) -> None:
    conversation.memory.outcomes = [*conversation.memory.outcomes, line][-limits.RECENT_TURNS :]


def note_records_shown(conversation: Conversation) -> None:
    conversation.memory.has_shown_records = True


def add_inquiry(conversation: Conversation, inquiry: Inquiry) -> None:
    asked = hidden(inquiry.model_dump(include={"message", "questions", "search"}), conversation.forgotten)
    inquiry = inquiry.model_copy(update=asked)
    conversation.memory.inquiries = [*conversation.memory.inquiries, inquiry][-limits.INQUIRIES :]


def remove_inquiries(conversation: Conversation, answered: list[Inquiry]) -> None:
    conversation.memory.inquiries = [one for one in conversation.memory.inquiries if one not in answered]


def forget_everything(conversation: Conversation) -> None:
    conversation.memory = Memory()
