"""Reading a message with the `extract` prompt."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from onlyif.engine.consulting import Consultation, moment, recent_turns, wanted
from onlyif.engine.context import Turn
from onlyif.engine.forgetting import HIDDEN, masked
from onlyif.engine.prompts import EXTRACT, Change, ExtractInput, Extraction, Records
from onlyif.engine.records import Conversation, Request
from onlyif.engine.respond.locale import render, without_choices
from onlyif.engine.shortlist import shortlist
from onlyif.engine.understand.acts import (
    Act,
    Ask,
    Goodbye,
    NeedsTime,
    Person,
    Query,
    Reading,
    Situation,
    Unclear,
    Values,
    Verdict,
    WantsRepeat,
    Withdraw,
)
from onlyif.engine.values import DESCRIBED, root, value_at, writable
from onlyif.engine.words import fold, refuses_in, wants_another
from onlyif.flow.flows import Flow

SEARCH_TERMS, SEARCH_TERM_CHARS = 16, 100


async def by_model(turn: Turn, conversation: Conversation, situation: Situation, text: str) -> Reading:
    given, consultation = _input(turn, conversation, situation, text), Consultation(turn, conversation)

    async def ask(records: Records) -> Extraction:
        return await EXTRACT(given.model_copy(update={"records": records}))

    found = await consultation.consult(ask, lambda found: found.lookups if found.read_again else [])
    consultation.want(wanted(found.lookups))
    return Reading(
        _acts(found, situation, text),
        "model",
        None if conversation.memory.language and _is_only_values(found, text) else _language(found.language),
        found.mood,
        consultation.wanted,
        search=[term.strip()[:SEARCH_TERM_CHARS] for term in found.search if term.strip()][:SEARCH_TERMS],
        acknowledge=found.acknowledge,
        reported={one.field: one.value for one in found.changes if one.value.strip() not in ("", "null")},
    )


@cache
def _flows(entry: Flow) -> list[dict[str, Any]]:
    def fields(flow: Flow) -> list[dict[str, Any]]:
        return [
            {"name": spec.name, **spec.schema}
            | ({"about": spec.about} if spec.about else {})
            | ({"chosen": sorted(spec.chosen)} if spec.chosen else {})
            for spec in flow.fields.values()
            if spec.extractable
        ]

    views, seen = list[dict[str, Any]](), list[dict[str, Any]]()
    for flow in entry.family.values():
        # A field that flows share is described once, and then only named.
        own = [field["name"] if field in seen else field for field in fields(flow)]
        views.append({"flow": flow.name, "about": flow.about, "fields": own})
        seen += fields(flow)
    return views


def view_of(request: Request, flow: Flow) -> dict[str, Any]:
    """A request as the model sees it: no trusted value and no file."""
    view = {
        "number": request.number,
        "flow": request.flow,
        "values": masked(flow, writable(flow, request.state | request.given)),
        "which are": _labels(request, flow),
        "described": masked(flow, request.mentions),
        "completed": not request.is_open,
        "waiting for": request.waiting and request.waiting.name,
    }
    return {name: part for name, part in view.items() if part}


def _labels(request: Request, flow: Flow) -> dict[str, str]:
    """What the chosen values stand for, so that the other choices need not be shown again."""
    labels: dict[str, str] = {}
    for path, offers in request.offers.items():
        held = value_at(writable(flow, request.state), path)
        chosen = [
            one for one in offers if one.value == held or (isinstance(held, list) and one.value in held)
        ]
        labels |= {str(one.value): one.label for one in chosen if one.label != one.value}
    return labels


def _input(turn: Turn, conversation: Conversation, situation: Situation, text: str) -> ExtractInput:
    request, question, flow = situation.request, situation.question, situation.flow
    # A message sent before a question was asked cannot be picking among its choices.
    choices = {
        path: [offer.model_dump(exclude_none=True) for offer in shortlist(offers, text)]
        for path, offers in request.offers.items()
        if question and path == question.name and root(path) in flow.fields
    }
    done = [render(line, flow) for line in conversation.memory.outcomes]
    recent, asked = recent_turns(conversation, done), None
    if question and question.line:
        words = without_choices(question.line, flow)
        asked = {question.kind: question.name, "text": words}
        recent = [*recent[:-1], *((said, reply.removesuffix(words).strip()) for said, reply in recent[-1:])]
    return ExtractInput(
        message=text,
        now=moment(situation.now),
        flows=_flows(turn.entry),
        page_languages=sorted({one.language for one in turn.entry.family.values()}),
        request=view_of(request, flow) | ({"choices": choices} if choices else {}),
        question=asked,
        others=[view_of(other, turn.flow_of(other)) for other in conversation.others],
        done=done,
        recent=recent,
    )


def changes_in(changes: Sequence[Change], flow: Flow) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for change in changes:
        # Models fill a field that the message does not mention with an empty string.
        if (value := change.value.strip()) and value != HIDDEN:
            found[change.field] = (
                {DESCRIBED: value} if change.described else None if value == "null" else value
            )
    return writable(flow, found)


def _acts(found: Extraction, situation: Situation, text: str) -> list[Act]:
    acts: list[Act] = [Withdraw()] if found.kind == "cancel" else []
    intent: Any = {"correction": "correction", "other": "aside", "goodbye": "aside"}.get(found.kind, "answer")
    acts.append(Values(changes_in(found.changes, situation.flow), intent))
    if found.confirm == "yes" and refuses_in(_language(found.language), text):
        acts += [Unclear("yes_or_no")] if situation.confirming else []
    elif found.confirm != "none":
        acts.append(Verdict(found.confirm == "yes"))
    flows = {name.lower(): flow for name, flow in situation.entry.family.items()}
    for new in found.requests:
        if new.when == "never":
            acts += [Withdraw(new.number)] if new.number else []
        elif flow := flows.get(new.flow.strip().lower()):
            changes, another = changes_in(new.changes, flow), new.another or wants_another(text)
            afterwards, first = new.when == "afterwards", new.when == "first"
            acts.append(Ask(flow.name, changes, new.number or None, afterwards, another, first))
    questions = [question for question in found.questions if question.strip()]
    if found.kind == "repeat" and situation.request.question:
        acts.append(WantsRepeat())
    else:
        acts += map(Query, questions or ([text] if found.kind in ("question", "repeat") else []))
    if found.kind == "wait" and situation.question:
        acts.append(NeedsTime())
    return acts + ([Person()] if found.kind == "person" else [Goodbye()] if found.kind == "goodbye" else [])


def _is_only_values(found: Extraction, text: str) -> bool:
    """A name, an address or a code says nothing of the language that its writer reads."""
    changes = [*found.changes, *(change for new in found.requests for change in new.changes)]
    words = set(re.findall(r"\w+", fold(text)))
    given = {word for change in changes for word in re.findall(r"\w+", fold(change.value))}
    return text.isascii() and words <= given


def _language(tag: str) -> str | None:
    """Only the language, script and region. It goes into the phrasing prompt, which no customer may reach."""
    parts = re.match(
        r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?(?:-|$)", tag.strip().lower().replace("_", "-")
    )
    if not parts or parts[1] == "und":
        return None
    return "-".join(filter(None, [parts[1], (parts[2] or "").title(), (parts[3] or "").upper()]))
