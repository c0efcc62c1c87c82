"""What history stores: the message that starts a turn, the conversation, and each decision."""

from onlyif.engine.records.conversation import (
    Consent,
    Conversation,
    Event,
    Inquiry,
    Line,
    Performed,
    Question,
    Request,
    Saying,
    Waiting,
    WantedLookup,
)
from onlyif.engine.records.decisions import Branch, Decision, Status, Timer
from onlyif.engine.records.messages import Channel, Message, MessageKind, Offer, Outgoing, Reply, StepView

__all__ = [
    "Branch",
    "Channel",
    "Consent",
    "Conversation",
    "Decision",
    "Event",
    "Inquiry",
    "Line",
    "Message",
    "MessageKind",
    "Offer",
    "Outgoing",
    "Performed",
    "Question",
    "Reply",
    "Request",
    "Saying",
    "Status",
    "StepView",
    "Timer",
    "Waiting",
    "WantedLookup",
]
