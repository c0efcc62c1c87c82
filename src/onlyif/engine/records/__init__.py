"""What history stores: the message that starts a turn, the conversation, and each decision.

Each record says which module writes it, and tests/engine/test_structure.py holds every other to that.
"""

from onlyif.engine.records.conversation import (
    Attention,
    Backlog,
    Conversation,
    Desk,
    EndedApproval,
    Event,
    Inquiry,
    Memory,
    Topic,
    WantedLookup,
)
from onlyif.engine.records.decisions import Branch, Decision, Rewordings, Status, Timer
from onlyif.engine.records.messages import (
    NO_QUESTION,
    Channel,
    Message,
    MessageKind,
    Offer,
    Outgoing,
    Reply,
    StepView,
)
from onlyif.engine.records.notices import Line, Notice, NoticeKind, happened
from onlyif.engine.records.question import REVIEW, WITHDRAWAL, Question
from onlyif.engine.records.request import (
    Deadline,
    Form,
    Journal,
    Mark,
    Performed,
    Read,
    Request,
    RequestStatus,
    Schedule,
    Waiting,
)

__all__ = [
    "NO_QUESTION",
    "REVIEW",
    "WITHDRAWAL",
    "Attention",
    "Backlog",
    "Branch",
    "Channel",
    "Conversation",
    "Deadline",
    "Decision",
    "Desk",
    "EndedApproval",
    "Event",
    "Form",
    "Inquiry",
    "Journal",
    "Line",
    "Mark",
    "Memory",
    "Message",
    "MessageKind",
    "Notice",
    "NoticeKind",
    "Offer",
    "Outgoing",
    "Performed",
    "Question",
    "Read",
    "Reply",
    "Request",
    "RequestStatus",
    "Rewordings",
    "Schedule",
    "Status",
    "StepView",
    "Timer",
    "Topic",
    "Waiting",
    "WantedLookup",
    "happened",
]
