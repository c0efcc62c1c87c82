"""The first stage: from a message to a list of acts. It changes nothing."""

from dataclasses import replace

from onlyif.engine.context import Turn
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Conversation, Message
from onlyif.engine.understand.acts import Ask, Reading, Situation, Values, Verdict, Withdraw
from onlyif.engine.understand.by_model import by_model
from onlyif.engine.understand.exact import ANOTHER_ONE, CANCEL, exact
from onlyif.engine.understand.pacing import pacing
from onlyif.engine.understand.patterns import by_pattern
from onlyif.engine.understand.verify import verify_against_message, verify_without_model
from onlyif.engine.values import value_at
from onlyif.engine.words import ascii_digits, fold, may_object, yes_or_no


async def understand(turn: Turn, conversation: Conversation, message: Message) -> Reading:
    assert conversation.request
    asked = conversation.request.question_named(message.answers)
    situation = Situation(turn.entry, conversation.request, asked, turn.local(message.at))
    text, told = message.text.strip(), conversation.attention.told_under_way
    twin = next((request for request in conversation.open_requests if request.number == told), None)
    match kind_of(situation.flow).name:
        case "free_text":
            verdict = yes_or_no(text) if situation.confirming else None
            return Reading([] if verdict is None else [Verdict(verdict)])
        case "form" if twin and ANOTHER_ONE.fullmatch(fold(text)):
            return Reading([Ask(twin.flow, another=True)])
        case _ if reading := exact(situation, ascii_digits(text)):
            return reading
        case "job":
            return _for_job(situation, text)
        case "form" if act := pacing(situation, text, may_be_report=turn.has_model):
            return Reading([act])
        case "form" if turn.has_model:
            reading = await by_model(turn, conversation, situation, text)
            if reading.is_empty and (act := pacing(situation, text, may_be_report=False)):
                return replace(reading, acts=[act])
            return await verify_against_message(
                reading, situation, text, conversation.memory.has_shown_records
            )
        case "form":
            return verify_without_model(by_pattern(situation, ascii_digits(text)), situation, text)


def _for_job(situation: Situation, text: str) -> Reading:
    """Any text answers a job's question, unless it comes from someone who said yes and may now object."""
    field, is_confirmed = situation.asked_field, situation.request.is_confirmed
    if CANCEL.fullmatch(fold(text)) and (is_confirmed or not field):
        return Reading([Withdraw()])
    if field:
        may_be_objection = is_confirmed and may_object(text) and yes_or_no(text) is None
        if may_be_objection and value_at(situation.request.state, field) is not None:
            # It follows the answer, and does not replace it.
            return Reading([], doubtful=True)
        return Reading([Values({field: text})], doubtful=may_be_objection)
    return Reading([], unplaced=True)
