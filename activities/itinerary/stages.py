"""The pipeline's prompts and lookups. They return data, and write nothing."""

import asyncio
import os
from datetime import date
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from activities.itinerary.book import Book, with_book
from activities.itinerary.evidence import NEAR_KM, Inquiry, faults_in, in_order
from activities.itinerary.gazetteer import TOWNS, gazetteer
from activities.itinerary.mentions import certain_towns
from activities.itinerary.namesakes import Namesakes
from activities.itinerary.reading import read_part
from onlyif import Attachment, Prompt, estimate, lookup
from rules.itinerary.identity import Entry, from_book, from_catalogue
from rules.itinerary.policy import level_of
from rules.itinerary.records import (
    MAX_NOTE,
    MAX_STOPS,
    MIN_STOPS,
    Brief,
    Draft,
    Evidence,
    Finding,
    Kind,
    NamedTowns,
    Namesake,
    Place,
    Stop,
    Unresolved,
    Work,
)

CATALOGUE = Path(__file__).with_name("catalogue.json")
SECOND_MODEL = os.getenv("ITINERARY_SECOND_MODEL") or None
NAMESAKES = 3


class Commission(BaseModel):
    book: Brief
    min_stops: int = MIN_STOPS
    max_stops: int = MAX_STOPS
    max_note: int = MAX_NOTE
    near_km: int = NEAR_KM


class Correction(Commission):
    draft: Draft | None
    faults: list[str]


class Doubt(BaseModel):
    work: str
    stop: Stop
    kind: Kind
    # The route's other places, which show the namesake that is meant.
    others: list[str]
    near_km: int = NEAR_KM


class Opinion(BaseModel):
    agrees: bool


generate_route = Prompt("generate_route", Commission, Draft, max_tokens=16_000, timeout=240)
repair_route = Prompt("repair_route", Correction, Draft, max_tokens=16_000, timeout=240)
one_shot_route = Prompt("one_shot_route", Commission, Draft, max_tokens=16_000, timeout=240)
corroborate_place = Prompt("corroborate_place", Doubt, Opinion, model=SECOND_MODEL, engine=True)


def _catalogue() -> list[Entry]:
    return TypeAdapter(list[Entry]).validate_json(CATALOGUE.read_text(encoding="utf-8-sig"))


@lookup(fresh=True, timeout=120)
async def identify_work(title: str | None, author: str | None, book: Attachment | None) -> Work | Unresolved:
    if book is None:
        return await asyncio.to_thread(lambda: from_catalogue(title, author, _catalogue()))
    return await with_book(book, lambda text: from_book(title, author, text.work, _catalogue()))


@lookup
async def estimate_cost(sizes: list[int]) -> float:
    """Dollars for parts of these sizes in bytes and for one draft, generously, but with no repair."""
    reading = sum(estimate(read_part, 1_000 + size // 3, 2_000) for size in sizes)
    drafting = estimate(generate_route, min(2_000 + 1_500 * len(sizes), 40_000), 6_000)
    return round(reading + drafting + MAX_STOPS / 2 * estimate(corroborate_place, 700, 200), 4)


@lookup(timeout=120)
async def prepare_input(work: Work, visited: list[Place]) -> Brief:
    def with_namesakes() -> list[Place]:
        namesakes = Namesakes(visited)
        for place in visited:
            place.namesakes = [
                Namesake(town=town.label, latitude=town.latitude, longitude=town.longitude)
                for town in namesakes.of(place)[:NAMESAKES]
            ]
        return visited

    return Brief(title=work.title, author=work.author, places=await asyncio.to_thread(with_namesakes))


@lookup(timeout=120)
async def validate_draft(brief: Brief, draft: Draft) -> list[str]:
    return await asyncio.to_thread(faults_in, brief.places, draft)


@lookup(timeout=120)
async def gather_evidence(
    work: Work, book: Attachment, brief: Brief, draft: Draft, today: date
) -> list[Finding]:
    def gather(text: Book) -> list[Finding]:
        inquiry = Inquiry(work, text, gazetteer(), today)
        return [
            inquiry.finding(
                draft.stops[n].model_copy(update={"place": place.name}), place.kind, passage, place.country
            )
            for n, place, passage in in_order(brief.places, draft)
        ]

    return await with_book(book, gather)


@lookup(timeout=120)
async def find_named_towns(work: Work, book: Attachment, today: date) -> NamedTowns:
    return await with_book(book, lambda text: named_towns(Inquiry(work, text, gazetteer(TOWNS), today)))


def named_towns(inquiry: Inquiry) -> NamedTowns:
    findings, towns = [], certain_towns(inquiry.book)
    for name, town, passage in sorted(towns[:MAX_STOPS], key=lambda found: found[2].at):
        stop = Stop(
            place=name, latitude=town.latitude, longitude=town.longitude, quotation="", note=passage.note
        )
        findings.append(inquiry.finding(stop, "town", passage))
    return NamedTowns(findings=findings, others=[name for name, _, _ in towns[MAX_STOPS:]])


async def second_opinion(work: Work, finding: Finding, route: list[Finding], today: date) -> Finding:
    """Where no source could locate a stop, a second model may corroborate it. That never verifies it."""
    if level_of(finding.evidence):
        return finding
    others = [other.place for other in route if other is not finding]
    opinion = await corroborate_place(
        Doubt(work=work.label, stop=Stop(**dict(finding)), kind=finding.kind, others=others)
    )
    if not opinion.agrees:
        return finding
    agreement = Evidence(
        supports="location",
        source="A second model",
        title=SECOND_MODEL or "the engine's model",
        locator="prompt corroborate_place",
        retrieved=today,
        version=corroborate_place.version,
        rights="Its opinion, which is not a verified fact",
        licence="None",
        level="corroborated",
    )
    return finding.model_copy(update={"evidence": [*finding.evidence, agreement]})
