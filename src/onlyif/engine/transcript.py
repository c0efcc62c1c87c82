"""A turn as the lines of a transcript, which goes with a hand-over."""

from datetime import datetime

from onlyif.engine.records import Message
from onlyif.flow.handoff import Utterance


def utterances(messages: list[Message], sent: str, at: datetime | None = None) -> list[Utterance]:
    """What the customer wrote in one turn, and what was `sent` to them."""
    heard = [
        Utterance(by="customer", text=_text_of(one), at=one.at, files=[f.name for f in one.attachments])
        for one in messages
        if one.kind == "say"
    ]
    last = messages[-1]
    if not sent:
        return heard
    return [
        *heard,
        Utterance(by="operator" if last.kind == "operator" else "bot", text=sent, at=at or last.at),
    ]


def _text_of(message: Message) -> str:
    """A button's value stands for what the customer would have typed."""
    return message.text or ", ".join(map(str, message.picks.values()))
