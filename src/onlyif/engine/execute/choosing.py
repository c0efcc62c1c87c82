"""Before a question is put: has the customer already described its answer?"""

from dataclasses import dataclass, field
from typing import Any

from onlyif import limits
from onlyif.engine.consulting import Consultation, moment, wanted
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.prompts import PICK, Picked, PickInput
from onlyif.engine.records import Offer, Request, Saying
from onlyif.engine.respond.answers import language_of
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.engine.respond.lines import saying
from onlyif.engine.respond.locale import show, tag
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
    said: list[Saying] = field(default_factory=list)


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
    request.offers.pop(path, None)
    request.offers |= {path: offers} if offers else {}
    many, before = schema_at(flow, path).get("type") == "array", value_at(request.state, path)
    mention, picked = request.mentions.get(path), Picked(numbers=[])

    if mention is None:
        values = [offers[0].value] if step.take_sole and len(offers) == 1 and not step.because else []
    elif (exact := merge.match(path, mention.split(" and ") if many else mention, offers)) is not None:
        values = exact if many else [exact]
    elif turn.has_model and turn.kind.has_customer:
        picked = await _by_model(requests, request, path, offers, consultation)
        offered = all(0 < number <= len(offers) for number in picked.numbers)
        values = [offers[number - 1].value for number in dict.fromkeys(picked.numbers)] if offered else []
        values = values if many or picked.each or len(values) == 1 else []
    elif many:
        values = several(mention, offers, described) or []
    else:
        one = described(mention, offers)
        values = everything(mention, offers) or ([] if one is None else [one])

    settled = {
        p: v for p, v in changes_in(picked.values, flow).items() if p in request.mentions and v is not None
    }
    request.mentions.pop(path, None)
    said = _one_request_each(requests, request, path, values[1:]) if not many else []
    if values:
        settled.pop(path, None)
        merge.put(path, values if many else values[0], set(map(root, request.mentions)))
    # These are only values: a chosen one must still be among the choices when those are offered.
    merge.give(settled if many or len(values) <= 1 else {}, [])
    request.mentions.pop(path, None)
    if value_at(request.state, path) not in (None, before):
        return Choosing(True, said)
    return Choosing(False, [] if mention is None else [_miss(requests, request, mention, offers, picked.why)])


async def _by_model(
    requests: Requests, request: Request, path: str, offers: list[Offer], consultation: Consultation
) -> Picked:
    turn, flow = requests.turn, requests.turn.flow_of(request)
    given = PickInput(
        mention=request.mentions[path],
        field=path,
        now=moment(turn.now),
        language=language_of(turn, requests.conversation),
        labels=[offer.label for offer in offers],
        details=[offer.details for offer in offers],
        many=schema_at(flow, path).get("type") == "array",
        request={"about": flow.about, "values": view_of(request, flow).get("values", {})},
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
    for round in range(limits.RECORD_ROUNDS):
        given.records = await consultation.records(round)
        picked = await PICK.attempt(given)
        if isinstance(picked, Failed):
            break
        if given.records.last_round or not consultation.want(wanted(picked.lookups)):
            return picked
    return Picked(numbers=[])


def _one_request_each(requests: Requests, request: Request, path: str, values: list[Any]) -> list[Saying]:
    """For "both" and "all of them": a request like this one for each further choice."""
    flow, others = requests.turn.flow_of(request), requests.conversation.others
    for place, value in enumerate(values):
        if requests.is_full:
            return [requests.remark("queue_full")]
        descriptions = {other: {DESCRIBED: said} for other, said in request.mentions.items()}
        own = writable(flow, request.state) | descriptions | {path: value}
        others.insert(place, copy := requests.new(flow, own))
        copy.needs_review = request.needs_review
    return []


def _miss(requests: Requests, request: Request, mention: str, offers: list[Offer], why: str) -> Saying:
    flow, language = requests.turn.flow_of(request), language_of(requests.turn, requests.conversation)
    try:
        text = grounded(why.strip(), {}, " ".join(offer.label for offer in offers), flow, language)
    except Ungrounded:
        text = ""
    if text:
        return saying(Step("reply", "not_offered", text=text), flow, requests.turn.entry)
    return requests.remark("ambiguous" if len(fitting(mention, offers)) > 1 else "not_offered")
