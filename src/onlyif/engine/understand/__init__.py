"""The first stage: from a message to a list of acts. It changes nothing."""

from onlyif.engine.context import Turn
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Conversation, Message, Question
from onlyif.engine.understand.acts import Reading, Situation, Values, Verdict, Withdraw
from onlyif.engine.understand.by_model import by_model
from onlyif.engine.understand.exact import CANCEL, exact
from onlyif.engine.understand.patterns import by_pattern
from onlyif.engine.understand.second_look import borne_out
from onlyif.engine.words import fold, yes_or_no


def answerable(conversation: Conversation, message: Message) -> Question | None:
    """The open question, unless the message was sent before it was asked or names another."""
    question = conversation.request.question if conversation.request else None
    if (
        question
        and question.turn
        and question.turn <= message.seen < (question.hidden_in or message.seen + 1)
    ):
        return question if message.answers in (None, question.id) else None
    return None


async def understand(turn: Turn, conversation: Conversation, message: Message) -> Reading:
    assert conversation.request
    asked = answerable(conversation, message)
    situation = Situation(turn.entry, conversation.request, asked, turn.local(message.at))
    text = message.text.strip()
    match kind_of(situation.flow).name:
        case "free_text":
            verdict = yes_or_no(text) if situation.confirming else None
            return Reading([] if verdict is None else [Verdict(verdict)])
        case _ if reading := exact(situation, text):
            return reading
        case "job" if situation.asked_field:
            return Reading([Values({situation.asked_field: text})])
        case "job":
            return Reading([Withdraw()] if CANCEL.fullmatch(fold(text)) else [])
        case "form" if turn.has_model:
            reading = await by_model(turn, conversation, situation, text)
            return await borne_out(reading, situation, text, conversation.has_shown_records)
        case "form":
            return by_pattern(situation, text)
