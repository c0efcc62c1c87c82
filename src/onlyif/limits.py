"""Every stated limit. docs/reference.md gives them to users."""

import unicodedata
from datetime import timedelta

from onlyif.errors import InputError

MESSAGE_CHARS = 20_000
FIELDS_BYTES = 64_000
ID_CHARS = 200
ATTACHMENT_BYTES = 32_000_000
ATTACHMENTS = 10
# Temporal holds ten updates in flight, and makes an eleventh wait without telling its caller.
WAITING_MESSAGES = 8
OPEN_REQUESTS = 20
UNREAD_MESSAGES = 5
RECENT_TURNS = 6
RECENT_CHARS = 2_000
# What the model is shown of earlier turns, when it reads a message.
SHOWN_TURNS = 2
SHOWN_CHARS = 700
# Records that it may ask for in one turn, their size in all, and the rounds in which one prompt may ask.
RECORDS = 20
RECORDS_BYTES = 200_000
RECORD_ROUNDS = 3
INQUIRIES = 5
# The values of `Forgotten` fields, and lines of the messages that gave them, that stay hidden.
FORGOTTEN_TEXTS = 200
EVENTS = 100
EVENTS_BYTES = 200_000
EVENT_KEPT = timedelta(days=90)
# What a request's effects have committed, and the effects of earlier messages that a free-text flow keeps.
JOURNAL_BYTES = 200_000
PAST_EFFECTS = 100
# Lines that are sent again after a failed delivery.
OWED_NEWS = 50
# Of a question's choices, what the model is shown, and the details that are stored.
SHOWN_CHOICES = 200
CHOICES_BYTES = 100_000
REASON_CHARS = 300
RECORDED_ARGUMENT_BYTES = 10_000
# One file of up to this size is shown whole. More is searched.
KNOWLEDGE_CHARS = 50_000
KNOWLEDGE_FOLDER_CHARS = 50_000_000
# These three keep every payload well under Temporal's 2 MiB, past which a workflow is stuck.
CALL_BYTES = 500_000
STATE_BYTES = 500_000
DECISION_BYTES = 1_500_000
CALLS_AT_ONCE = 20
DECISIONS = 200
# The last conditions that a turn evaluated. A loop adds one for each item.
PATH_BRANCHES = 500
# With one more round of calls, this stays under the 50 MB at which Temporal ends a workflow.
TURN_BYTES = 25_000_000
# Of a flow's own code, from one call to the next.
FLOW_SECONDS = 2
# A lookup past either of these runs again, as a regular activity.
LOCAL_SECONDS = 1
LOCAL_BYTES = 100_000
# For one request to a channel's service.
CHANNEL_SECONDS = 10
OUTPUT_TOKENS = 64_000
# The most seconds that ONLYIF_ENGINE_TIMEOUT can give an attempt.
ENGINE_TIMEOUT = 900


def within(item: str, size: int, limit: int, unit: str, advice: str) -> None:
    if size > limit:
        raise InputError(f"{item} has {size:,} {unit}; the limit is {limit:,}. {advice}")


def clean_id(item: str, value: str) -> str:
    """An id as it is stored: the same however it was padded or its accents were composed."""
    within(item, len(value), ID_CHARS, "characters", "Use a shorter one.")
    value = unicodedata.normalize("NFC", value.strip())
    if not value or not value.isprintable():
        raise InputError(f"{item} is empty or holds a control character. Use printable text.")
    return value
