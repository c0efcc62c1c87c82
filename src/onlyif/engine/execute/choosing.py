"""Before a question is put: has the customer already described its answer?"""

from dataclasses import dataclass, field, replace
from typing import Any

from onlyif.engine.consulting import Consultation, moment
from onlyif.engine.dialogue import questions
from onlyif.engine.dialogue.merge import Merge
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.prompts import PICK, Picked, PickInput, Records
from onlyif.engine.records import Notice, Offer, Request
from onlyif.engine.respond.answers import language_of
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.engine.respond.lines import notice_of
from onlyif.engine.respond.locale import show, tag
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.shortlist import shortlist, within_room
from onlyif.engine.understand.by_model import changes_in, view_of
from onlyif.engine.understand.choices import described, everything, fitting, several
from onlyif.engine.values import DESCRIBED, root, schema_at, value_at, writable
from onlyif.errors import DefinitionError
from onlyif.flow.calls import jsonable
from onlyif.flow.prompt import Failed
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Choosing:
    # The field now has a value, so the flow runs again.
    taken: bool = False
    # Why a description was of no use, or that there was no room for a request.
    notices: list[Notice] = field(default_factory=list)
    # The step with only the choices that a description fits, if that is more than one.
    narrowed: Step | None = None


async def choose(requests: Requests, request: Request, step: Step, consultation: Consultation) -> Choosing:
    """Note the step's choices, and take the one that an earlier mention means."""
    turn, merge, path = requests.turn, requests.merge(request), step.name
    flow = merge.flow
    if root(path) not in flow.fields:
        raise DefinitionError(f"ask({path!r}) names no field of {flow.state.__name__}.")
    offers = [
        Offer(
            value=jsonable(one.value), label=show(tag(one.shown, flow), flow), details=jsonable(one.details)
        )
        for one in step.choices
    ]
    defaults = [offer.value for offer, one in zip(offers, step.choices, strict=True) if one.default][:1]
    was_offered = path in request.offers
    merge.offer(path, within_room(offers))
    many, before = schema_at(flow, path).get("type") == "array", value_at(request.state, path)
    mention, picked = request.mentions.get(path), Picked(numbers=[])

    if mention is None:
        # Once the sole choice has been asked about, only the customer can pick it.
        was_asked = step.because or (request.question and request.question.name == path)
        values = [offers[0].value] if step.take_sole and len(offers) == 1 and not was_asked else []
        # A default that the customer has taken back is not taken again.
        values = values or ([] if was_asked or was_offered else defaults)
    elif (exact := _named(merge, path, mention, offers, many)) is not None:
        values = exact if many else [exact]
    elif turn.has_model and turn.kind.has_customer:
        offers = shortlist(offers, mention)
        picked = await _by_model(requests, request, path, offers, consultation)
        offered = all(0 < number <= len(offers) for number in picked.numbers)
        values = [offers[number - 1].value for number in dict.fromkeys(picked.numbers)] if offered else []
        values = values if many or picked.each or len(values) == 1 else []
    elif many:
        values = several(mention, offers, described) or []
    else:
        one = described(mention, offers)
        values = everything(mention, offers) or ([] if one is None else [one])

    def settled_with(value: Any) -> dict[str, Any]:
        """These are only values: a chosen one must still be among the choices when those are offered."""
        own = [n for n, offer in enumerate(offers, 1) if many or offer.value == value]
        changes = changes_in([one for one in picked.values if one.number in (0, *own)], flow)
        return {p: v for p, v in changes.items() if p in request.mentions and v is not None}

    settled, *shares = map(settled_with, values[:1] if many and values else values or [None])
    merge.drop_mention(path)
    further = [share | {path: value} for share, value in zip(shares, values[1:], strict=False)]
    said = _one_request_each(requests, request, further)
    if values:
        settled.pop(path, None)
        merge.put(path, values if many else values[0], set(map(root, request.mentions)))
    merge.give(settled, [])
    merge.drop_mention(path)
    taken, why = value_at(request.state, path) not in (None, before), _why(requests, request, offers, picked)
    if mention is None or taken:
        return Choosing(taken, [*said, *why])
    fits = [offer for n, offer in enumerate(offers, 1) if n in picked.fitting] or fitting(mention, offers)
    why = why or [requests.remark("ambiguous" if len(fits) > 1 else "not_offered", "not_taken")]
    if defaults and len(step.choices) == 1:
        # Nothing else can be had. They asked for something else, so no effect runs without a yes.
        merge.put(path, defaults if many else defaults[0], set(map(root, request.mentions)))
        questions.doubt_reading(request, True)
        return Choosing(True, [*said, *why])
    if len(fits) < 2 or many:
        # For a list, the other parts of the answer may need any of the choices.
        return Choosing(False, [*said, *why])
    merge.offer(path, within_room(fits))
    meant = [offer.value for offer in fits]
    choices = tuple(choice for choice in step.choices if jsonable(choice.value) in meant)
    return Choosing(False, [*said, *why], replace(step, choices=choices))


def _named(merge: Merge, path: str, mention: str, offers: list[Offer], many: bool) -> Any:
    """What the mention gives by value or label. A list was written as JSON, or joined with "and"."""
    found = merge.match(path, mention, offers)
    return merge.match(path, mention.split(" and "), offers) if found is None and many else found


async def _by_model(
    requests: Requests, request: Request, path: str, offers: list[Offer], consultation: Consultation
) -> Picked:
    turn, flow = requests.turn, requests.turn.flow_of(request)
    view = view_of(request, flow)
    # Options speak for themselves, so records that were wanted for a question would only cost tokens.
    for_a_question = offers and requests.conversation.memory.inquiries
    consultation = replace(consultation, wanted=[] if for_a_question else list(consultation.wanted))
    given = PickInput(
        mention=request.mentions[path],
        field=path,
        about=flow.fields[root(path)].about,
        named={
            n: str(one.value) for n, one in enumerate(offers, 1) if str(one.value) in request.mentions[path]
        },
        now=moment(turn.now),
        language=language_of(turn, requests.conversation),
        labels=[offer.label for offer in offers],
        details=[offer.details for offer in offers],
        many=schema_at(flow, path).get("type") == "array",
        request={"about": flow.about} | {k: v for k, v in view.items() if k in ("values", "which are")},
        described=[
            {
                "field": other,
                "about": flow.fields[root(other)].about,
                "type": schema_at(flow, other),
                "as": said,
            }
            for other, said in request.mentions.items()
            if root(other) in flow.fields and (other != path or not offers)
        ],
    )

    async def ask(records: Records) -> Picked:
        picked = await PICK.attempt(given.model_copy(update={"records": records}))
        return Picked(numbers=[]) if isinstance(picked, Failed) else picked

    return await consultation.consult(ask, lambda picked: picked.lookups)


def _one_request_each(requests: Requests, request: Request, further: list[dict[str, Any]]) -> list[Notice]:
    """For "both" and "all of them": a request like this one for each further choice."""
    flow = requests.turn.flow_of(request)
    for place, values in enumerate(further):
        if requests.is_full:
            return [requests.remark("queue_full")]
        descriptions = {other: {DESCRIBED: said} for other, said in request.mentions.items()}
        own = writable(flow, request.state) | descriptions | values
        questions.doubt_reading(requests.new(flow, own, place), request.needs_review)
    return []


def _why(requests: Requests, request: Request, offers: list[Offer], picked: Picked) -> list[Notice]:
    """What the model could not settle, in its own words."""
    flow, language = requests.turn.flow_of(request), language_of(requests.turn, requests.conversation)
    try:
        text = grounded(
            as_plain_text(picked.why), {}, " ".join(offer.label for offer in offers), flow, language
        )
    except Ungrounded:
        text = ""
    return (
        [notice_of("not_taken", Step("reply", "not_offered", text=text), flow, requests.turn.entry)]
        if text
        else []
    )
