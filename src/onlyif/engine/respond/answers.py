"""Answering a customer's questions, once the flow has run and its step is known."""

from typing import Any

from onlyif import limits
from onlyif.engine.consulting import Consultation, indexed, moment, recent_turns, wanted
from onlyif.engine.context import Turn
from onlyif.engine.prompts import ANSWER, AnswerInput
from onlyif.engine.records import Conversation, Inquiry, Line, Saying
from onlyif.engine.replay.stepper import OverLimit
from onlyif.engine.respond import knowledge
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.engine.respond.lines import saying
from onlyif.engine.respond.locale import render, show, untagged, without_choices
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.steps import Step


def language_of(turn: Turn, conversation: Conversation) -> str:
    return conversation.language or turn.entry.language


async def answer(consultation: Consultation, said: list[Saying]) -> Saying | None:
    """The reply to the conversation's inquiries. Those that need a sign-in are kept until after it."""
    turn, conversation, locked = consultation.turn, consultation.conversation, consultation.locked
    ready = [one for one in conversation.inquiries if not (one.deferred and locked)]
    if not ready or conversation.request is None:
        return None
    flow = turn.flow_of(conversation.request)
    conversation.inquiries = [one for one in conversation.inquiries if one not in ready]
    inquiry = Inquiry(
        message="\n".join(one.message for one in ready),
        questions=[question for one in ready for question in one.questions],
        lookups=[lookup for one in ready for lookup in one.lookups],
    )
    consultation.want(inquiry.lookups)
    source, text = flow if flow.knowledge else turn.entry, None
    if not turn.has_model:
        text = knowledge.by_heading(source, " ".join(inquiry.questions))
    elif not any(lookup.name in locked for lookup in inquiry.lookups):
        text = await _by_model(consultation, inquiry, flow, source, [one.line for one in said])
    if text:
        return saying(Step("reply", "answer", text=text), flow, turn.entry)
    if locked and turn.has_model:
        deferred = inquiry.model_copy(update={"deferred": True, "lookups": consultation.wanted})
        conversation.inquiries = [*conversation.inquiries, deferred][-limits.INQUIRIES :]
    needs_sign_in = any(lookup.name in locked for lookup in consultation.wanted)
    return saying(Step("reply", "after_sign_in" if needs_sign_in else "dont_know"), flow, turn.entry)


async def _by_model(
    consultation: Consultation, inquiry: Inquiry, flow: Flow, source: Flow, lines: list[Line]
) -> str | None:
    turn, conversation = consultation.turn, consultation.conversation
    waits = [request.waiting_line for request in conversation.requests if request.waiting_line]
    # An outcome that stood in two records could be added up twice.
    unfinished = [line for line in lines if line not in conversation.outcomes]
    steps = {"reply": unfinished, "done": conversation.outcomes, "waiting": waits}
    own = _steps_as_records(conversation, steps, flow)
    told = [render(line, flow) for group in steps.values() for line in group]
    given = AnswerInput(
        message=inquiry.message,
        questions=inquiry.questions,
        language=language_of(turn, conversation),
        knowledge=knowledge.relevant(source, " ".join([*inquiry.questions, inquiry.message])),
        facts={name: show(value, flow) for line in lines for name, value in line.values.items()},
        now=moment(turn.now),
        recent=recent_turns(conversation, told),
        reply="\n".join(without_choices(line, flow) for line in lines),
    )
    sources = "\n".join([given.knowledge, *told, *given.facts.values()])
    round = 0
    while True:
        given.records = await consultation.records(round)
        given.records.found |= own
        if not (given.knowledge or given.records.found or given.records.lookups):
            return None
        try:
            said = await ANSWER.attempt(given)
        except OverLimit:
            return None
        if isinstance(said, Failed):
            return None
        if not given.records.last_round and consultation.want(wanted(said.lookups)):
            round += 1
            continue
        if not said.known:
            return None
        try:
            return grounded(said.text.strip(), given.records.found, sources, flow, given.language)
        except Ungrounded as fault:
            if given.faults:
                return None
            given.draft, given.faults = said.text, [str(fault)]


def _steps_as_records(conversation: Conversation, steps: dict[str, list[Line]], flow: Flow) -> dict[str, Any]:
    """The steps' values and the choices on screen, so that placeholders can name them too."""
    records: dict[str, Any] = {}
    for name, lines in steps.items():
        values = [{key: untagged(value) for key, value in line.values.items()} for line in lines]
        if name != "reply":
            values = [one | {"said": render(line, flow)} for one, line in zip(values, lines, strict=True)]
        records[name] = [one for one in values if one]
    if (request := conversation.request) and request.question:
        offers = request.offers.get(request.question.name, [])
        records["choices"] = [offer.model_dump(exclude_none=True) for offer in offers]
    return {name: indexed(record) for name, record in records.items() if record}
