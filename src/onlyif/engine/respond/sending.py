"""A turn's lines as one reply, and its delivery when no caller of the customer's is waiting for it."""

from dataclasses import dataclass

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.kinds import kind_of
from onlyif.engine.prompts import Mood
from onlyif.engine.records import Conversation, Offer, Outgoing, Saying
from onlyif.engine.respond.answers import language_of
from onlyif.engine.respond.locale import render, show, without_choices
from onlyif.engine.respond.rewording import Voice
from onlyif.flow.calls import Call, digest, dump


@dataclass(frozen=True)
class Worded:
    message: Outgoing
    notes: list[str]


async def word(
    turn: Turn, conversation: Conversation, said: list[Saying], mood: Mood, may_call: bool
) -> Worded:
    assert conversation.request
    flow, question = turn.flow_of(conversation.request), conversation.request.question
    turn.stepper.restart("wording")
    voice = Voice(turn, flow, language_of(turn, conversation), mood, may_call and not turn.stepper.exhausted)
    if turn.kind.has_customer:
        spoken = await turn.stepper.together([voice.say(one.line) for one in said])
    else:
        spoken = [(render(one.line, flow), [show(label, flow) for label in one.line.choices]) for one in said]
    files = [file for one in said for file in one.line.files]
    message = Outgoing(text="\n".join(text for text, _ in spoken), files=files)
    if said and question and said[-1].step.kind == question.kind:
        step, labels = said[-1].step, spoken[-1][1]
        message.question, message.kind, message.name = question.id, step.kind, step.name
        message.choices = [
            Offer(value=v, label=label) for v, label in zip(step.choices, labels, strict=False)
        ]
    return Worded(message, voice.notes)


def note_exchange(
    turn: Turn, conversation: Conversation, texts: list[str], said: list[Saying], sent: str
) -> None:
    """Keep the last few turns, for a free-text flow and for the model."""
    assert conversation.request
    flow, heard = turn.flow_of(conversation.request), "\n".join(texts)
    if kind_of(flow).reads_text:
        pair, turns = (heard[: limits.RECENT_CHARS], sent[: limits.RECENT_CHARS]), limits.RECENT_TURNS
    elif turn.has_model and turn.kind.has_customer:
        lines = "\n".join(without_choices(one.line, flow) for one in said)
        pair, turns = (heard[: limits.SHOWN_CHARS], lines[-limits.SHOWN_CHARS :]), limits.SHOWN_TURNS
    else:
        return
    conversation.recent = [*conversation.recent, pair][-turns:]


async def deliver(turn: Turn, conversation: Conversation, message: Outgoing) -> str | None:
    """Through the conversation's channel, or else the flow's `@delivery`. Gives the cause of a failure."""
    key, own = digest((turn.id, turn.origin), turn.number, length=32), turn.entry.deliver
    if conversation.channel:
        args = {"id": turn.id, "channel": dump(conversation.channel), "message": dump(message), "key": key}
        call = Call(kind="delivery", name="send_to_channel", args=args, timeout=30, attempts=12)
    elif own:
        call = own.call(
            {"id": turn.id, "text": message.text} | ({own.key_parameter: key} if own.key_parameter else {})
        )
    else:
        return None
    turn.stepper.restart(0)
    result = await turn.perform(call)
    return None if result.outcome == "ok" else f"The message was not delivered: {result.cause}"
