"""Answering a customer's questions, once the flow has run and its step is known."""

from contextlib import suppress
from typing import Any

from onlyif.engine import memory
from onlyif.engine.consulting import Consultation, indexed, moment, recent_turns
from onlyif.engine.context import Turn
from onlyif.engine.prompts import ANSWER, CHECK_ANSWER, Answered, AnswerInput, CheckAnswerInput, Records
from onlyif.engine.records import Conversation, Inquiry, Line, Notice
from onlyif.engine.respond import knowledge
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.engine.respond.lines import notice_of
from onlyif.engine.respond.locale import render, show, untagged, without_choices
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.shortlist import shortlist
from onlyif.engine.stepper import OverLimit
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.step_wording import EngineStep


def language_of(turn: Turn, conversation: Conversation) -> str:
    return conversation.memory.language or turn.entry.language


async def answer(consultation: Consultation, lines: list[Line]) -> list[Notice]:
    """The reply to the conversation's inquiries. Those that need a sign-in are kept until after it.

    `lines` is what the reply says anyway.
    """
    turn, conversation, locked = consultation.turn, consultation.conversation, consultation.locked
    ready = [
        one
        for one in conversation.memory.inquiries
        if not (one.deferred and locked) or consultation.knows_customer(one.lookups)
    ]
    if not ready or conversation.request is None:
        return []
    flow = turn.flow_of(conversation.request)
    memory.remove_inquiries(conversation, ready)
    inquiry = Inquiry(
        message="\n".join(one.message for one in ready),
        questions=[question for one in ready for question in one.questions],
        search=[term for one in ready for term in one.search],
        lookups=[lookup for one in ready for lookup in one.lookups],
    )
    consultation.want(inquiry.lookups)
    source, text = flow if flow.knowledge or flow.knowledge_lookup else turn.entry, None
    if not turn.has_model:
        text = knowledge.by_heading(source, " ".join(inquiry.questions))
    elif consultation.knows_customer(inquiry.lookups) or not any(
        one.name in locked for one in inquiry.lookups
    ):
        text = await _by_model(consultation, inquiry, flow, source, lines)
    if text:
        return [notice_of("answered", EngineStep("reply", "answer", text=text), flow, turn.entry)]
    has_to_wait = locked and not consultation.knows_customer(consultation.wanted)
    if has_to_wait and turn.has_model:
        deferred = inquiry.model_copy(update={"deferred": True, "lookups": consultation.wanted})
        memory.add_inquiry(conversation, deferred)
    needs_sign_in = has_to_wait and any(lookup.name in locked for lookup in consultation.wanted)
    step = EngineStep("reply", "after_sign_in" if needs_sign_in else "dont_know")
    notice = notice_of("unanswered", step, flow, turn.entry)
    # One that waits for the sign-in is answered after it.
    return [notice.model_copy(update={"questions": [] if needs_sign_in else inquiry.questions})]


async def _by_model(
    consultation: Consultation, inquiry: Inquiry, flow: Flow, source: Flow, lines: list[Line]
) -> str | None:
    turn, conversation = consultation.turn, consultation.conversation
    outcomes = conversation.memory.outcomes
    waits = [line for request in conversation.requests if (line := request.waiting_line)]
    # An outcome that stood in two records could be added up twice.
    steps = {"reply": [line for line in lines if line not in outcomes], "done": outcomes, "waiting": waits}
    own = _steps_as_records(conversation, steps, flow, inquiry.message)
    told = [render(line, flow) for group in steps.values() for line in group]
    given = AnswerInput(
        message=inquiry.message,
        questions=inquiry.questions,
        language=language_of(turn, conversation),
        knowledge=await knowledge.relevant(turn, source, inquiry),
        facts={name: show(value, flow) for line in lines for name, value in line.values.items()},
        now=moment(turn.now),
        recent=recent_turns(conversation, told),
        reply="\n".join(without_choices(line, flow) for line in lines),
    )
    sources = "\n".join([given.knowledge, *told, *given.facts.values()])

    async def ask(records: Records) -> Answered | None:
        given.records = records.model_copy(update={"found": records.found | own})
        if not (given.knowledge or given.records.found or given.records.lookups):
            return None
        with suppress(OverLimit):
            said = await ANSWER.attempt(given)
            return None if isinstance(said, Failed) else said
        return None

    said = await consultation.consult(ask, lambda said: said.lookups if said else [])
    while said and said.known and said.text.strip():
        try:
            draft = as_plain_text(said.text)
            text = grounded(draft, given.records.found, sources, flow, given.language, inquiry.message)
            return await _checked(text, given, told)
        except Ungrounded as fault:
            if given.faults:
                return None
            given.draft, given.faults = said.text, [str(fault)]
            said = await ask(given.records)
    return None


async def _checked(text: str, given: AnswerInput, told: list[str]) -> str | None:
    """The text, if a second prompt finds that its sources support it. None if that prompt cannot be asked."""
    question = CheckAnswerInput(
        text=text,
        message=given.message,
        questions=given.questions,
        now=given.now,
        knowledge=given.knowledge,
        records=Records(found=given.records.found),
        told=told,
        recent=given.recent,
    )
    try:
        verdict = await CHECK_ANSWER.attempt(question)
    except OverLimit:
        return None
    if isinstance(verdict, Failed):
        return None
    if not verdict.supported:
        raise Ungrounded(
            "It says something that the knowledge and the records do not. Say only what they do."
        )
    return text


def _steps_as_records(
    conversation: Conversation, steps: dict[str, list[Line]], flow: Flow, message: str
) -> dict[str, Any]:
    """The steps' values and the choices on screen, so that placeholders can name them too."""
    records: dict[str, Any] = {}
    for name, lines in steps.items():
        values = [{key: untagged(value) for key, value in line.values.items()} for line in lines]
        if name != "reply":
            values = [one | {"said": render(line, flow)} for one, line in zip(values, lines, strict=True)]
        records[name] = [one for one in values if one]
    if (request := conversation.request) and request.question:
        offers = shortlist(request.offers.get(request.question.name, []), message)
        records["choices"] = [offer.model_dump(exclude_none=True) for offer in offers]
    return {name: indexed(record) for name, record in records.items() if record}
