"""A turn's lines as one reply, and its delivery when no caller of the customer's is waiting for it."""

import re

from onlyif import limits
from onlyif.engine import memory
from onlyif.engine.context import Turn
from onlyif.engine.forgetting import hidden
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Channel, Conversation, Line, Notice, Offer, Outgoing, happened
from onlyif.engine.respond.locale import render, show, without_choices
from onlyif.engine.respond.voice import Voice
from onlyif.flow.calls import Call, digest, dump


def lines_of(said: list[Notice]) -> list[Line]:
    return [notice.line for notice in said if notice.line]


async def word(turn: Turn, conversation: Conversation, said: list[Notice], voice: Voice) -> Outgoing:
    assert conversation.request
    flow, question, lines = turn.flow_of(conversation.request), conversation.request.question, lines_of(said)
    if turn.kind.has_customer:
        await voice.prepare(lines)
        spoken = [voice.say(line) for line in lines]
    else:
        spoken = [(render(line, flow), [show(label, flow) for label in line.choices]) for line in lines]
    files = [file for line in lines for file in line.files]
    texts = [text for text, _ in spoken]
    if texts[1:] and said[0].kind == "acknowledged":
        # A greeting opens the first line, as a person would write it.
        texts[:2] = [" ".join(texts[:2])]
    message = Outgoing(text="\n".join(texts), files=files)
    message.question = question.id if question and question.put_in else None
    if said and said[-1].is_question and (step := said[-1].step):
        message.kind, message.name = step.kind, step.field or step.name
        labelled = zip(step.choices, spoken[-1][1], strict=False)
        message.choices = [Offer(value=value, label=label) for value, label in labelled]
    elif happened(said, "handed_over"):
        message.kind = "handoff"
    return message


def note_exchange(turn: Turn, conversation: Conversation, heard: str, said: list[Notice], sent: str) -> None:
    """Keep the last few turns, for a free-text flow and for the model."""
    assert conversation.request
    flow = turn.flow_of(conversation.request)
    if kind_of(flow).reads_text:
        most = limits.RECENT_CHARS
        memory.note_exchange(conversation, heard[:most], sent[:most], limits.RECENT_TURNS)
    elif turn.has_model and turn.kind.has_customer:
        most, lines = limits.SHOWN_CHARS, "\n".join(without_choices(line, flow) for line in lines_of(said))
        if happened(said, "operator_wrote"):
            lines = hidden(lines, conversation.forgotten)
        memory.note_exchange(conversation, _start(heard, most), _end(lines, most), limits.SHOWN_TURNS)


def _start(text: str, most: int) -> str:
    """At most so many characters, in whole words unless a word is very long."""
    return text if len(text) <= most else re.sub(r"\s\S{0,40}\Z", "", text[: most + 1])[:most]


def _end(text: str, most: int) -> str:
    return _start(text[::-1], most)[::-1]


def has_delivered(turn: Turn) -> bool:
    """Whether an earlier decision of this turn has sent its reply."""
    names = {"send_to_channel", turn.entry.deliver.name if turn.entry.deliver else None}
    return any(key.partition(":")[0] in names for key in turn.stepper.answers)


def has_route(turn: Turn, conversation: Conversation) -> bool:
    """Whether anything can take a message to the customer unasked."""
    return bool(conversation.channel or turn.entry.deliver)


def channel_call(turn: Turn, channel: Channel, message: Outgoing, key: str) -> Call:
    args = {"id": turn.id, "channel": dump(channel), "message": dump(message), "key": key}
    return Call(kind="delivery", name="send_to_channel", args=args, timeout=30, attempts=12)


async def deliver(turn: Turn, conversation: Conversation, message: Outgoing) -> str | None:
    """Through the conversation's channel, or else the flow's `@delivery`. Gives the cause of a failure."""
    key, own = digest((turn.id, turn.origin), turn.number, length=32), turn.entry.deliver
    if conversation.channel:
        call = channel_call(turn, conversation.channel, message, key)
    elif own:
        call = own.call_with_key(key, id=turn.id, text=message.text)
    else:
        return None
    turn.stepper.restart(0)
    result = await turn.perform(call)
    return None if result.outcome == "ok" else f"The message was not delivered: {result.cause}"
