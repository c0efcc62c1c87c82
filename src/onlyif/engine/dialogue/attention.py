"""How the exchange with the customer is going: misses, reminders, and what was last spoken of."""

from datetime import datetime, timedelta

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import clock
from onlyif.engine.records import Conversation, Message, Topic
from onlyif.flow.calls import digest

# So many messages that move nothing, each this soon after the last, come from a machine.
ECHOES, ECHO_GAP = 10, timedelta(hours=1)


def note_message(turn: Turn, conversation: Conversation) -> None:
    attention = conversation.attention
    attention.reminders = 0
    attention.heard_at = turn.message.at if turn.entry.daytime else None


def count_miss(conversation: Conversation) -> int:
    conversation.attention.misses += 1
    return conversation.attention.misses


def start_afresh(conversation: Conversation) -> None:
    conversation.attention.misses = conversation.attention.reminders = 0


def remind_at(conversation: Conversation, moment: datetime | None) -> None:
    conversation.attention.remind_at = moment


def count_reminder(conversation: Conversation) -> None:
    conversation.attention.reminders += 1


def stop_reminding(turn: Turn, conversation: Conversation) -> None:
    conversation.attention.reminders = len(turn.entry.remind_after)


def set_reminder(turn: Turn, conversation: Conversation) -> None:
    """After the bot has spoken, silence counts from now."""
    waits, request = turn.entry.remind_after[conversation.attention.reminders :], conversation.request
    asking = waits and request and request.question
    remind_at(
        conversation, clock.in_daytime(turn, conversation, turn.message.at + waits[0]) if asking else None
    )


def note_topic(conversation: Conversation, topic: Topic) -> None:
    topics = conversation.attention.topics
    # The first is what a customer who has seen none of the later ones has in mind.
    conversation.attention.topics = [*topics[:1], *topics[1:][-limits.OPEN_REQUESTS :], topic]


def last_spoken_of(conversation: Conversation, message: Message) -> int | None:
    """The number of the request that the customer has in mind. None if it is simply the one in focus."""
    for topic in reversed(conversation.attention.topics):
        has_seen = topic.turn <= message.seen and (topic.delivered or topic.turn <= message.read)
        if topic.is_reply or has_seen:
            return topic.request
    return None


def note_read(conversation: Conversation) -> None:
    """A message of the customer's has been applied, and sets what is spoken of."""
    conversation.attention.topics = []
    conversation.attention.told_under_way = None


def note_under_way(conversation: Conversation, number: int) -> None:
    conversation.attention.told_under_way = number


def note_announced(conversation: Conversation, number: int) -> None:
    conversation.attention.announced = number


def note_acknowledged(conversation: Conversation, key: str) -> None:
    assert conversation.request
    conversation.attention.acknowledged[key] = conversation.request.number


def is_said_again(conversation: Conversation, text: str) -> bool:
    """Whether the last message that got an answer had this very text."""
    last = conversation.attention.last_text
    conversation.attention.last_text = digest(text)
    return last == conversation.attention.last_text


def count_echo(conversation: Conversation, now: datetime, is_echo: bool) -> bool:
    """True once there have been too many to go on replying."""
    attention = conversation.attention
    follows = attention.echoed_at is not None and now - attention.echoed_at <= ECHO_GAP
    attention.echoes = min(attention.echoes + 1, ECHOES + 1) if is_echo and follows else int(is_echo)
    attention.echoed_at = now if is_echo else None
    return attention.echoes > ECHOES
