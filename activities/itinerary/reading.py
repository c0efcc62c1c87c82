"""A small model reads the book in parts, and code checks what it reports. The text stays in the store."""

import asyncio
import re

from pydantic import BaseModel

from activities.itinerary.book import Text, with_book
from onlyif import Artifact, Attachment, Prompt, lookup, read, save
from rules.itinerary.records import (
    MAX_NOTE,
    MAX_QUOTATION,
    MAX_SIGHTINGS,
    MIN_QUOTATION,
    Checked,
    Located,
    Reading,
    Sighting,
    Work,
)
from rules.itinerary.text import flatten, fold, names, shortened

NAME_CHARS, HEADING_CHARS = 100, 200


class Part(BaseModel):
    number: int
    of: int
    # Where it starts in the book's text.
    at: int
    file: Artifact


class Assignment(BaseModel):
    work: str
    part: Part
    max_places: int = MAX_SIGHTINGS
    min_quotation: int = MIN_QUOTATION
    max_quotation: int = MAX_QUOTATION
    max_note: int = MAX_NOTE


class Misquoted(Assignment):
    faults: list[str]


read_part = Prompt("read_part", Assignment, Reading, engine=True, timeout=180)
repair_part = Prompt("repair_part", Misquoted, Reading, engine=True, timeout=180)


@lookup(timeout=300)
async def split_book(book: Attachment) -> list[Part]:
    texts = await with_book(book, lambda whole: [(span.start, whole.text[span]) for span in whole.parts()])
    return [
        Part(number=n, of=len(texts), at=at, file=await save(f"part-{n}.txt", text.encode()))
        for n, (at, text) in enumerate(texts, 1)
    ]


@lookup
async def verify_part(part: Part, reading: Reading) -> Checked:
    text = Text((await read(part.file)).decode())
    return await asyncio.to_thread(checked, text, part.at, reading)


async def read_and_verify(work: Work, part: Part, may_repair: bool) -> Checked:
    assignment = Assignment(work=work.label, part=part)
    first = await verify_part(part, await read_part(assignment))
    if not (first.faults and may_repair):
        return first
    second = await verify_part(part, await repair_part(Misquoted(**dict(assignment), faults=first.faults)))
    return Checked(
        headings=first.headings,
        sightings=first.sightings + second.sightings,
        faults=second.faults,
        misquoted=first.misquoted + second.misquoted,
        not_in_the_text=first.not_in_the_text + second.not_in_the_text,
    )


def checked(text: Text, start: int, reading: Reading) -> Checked:
    """Keep what the text bears out, in the text's own words."""
    sightings, faults = [], {}
    for seen in sorted(reading.places, key=lambda seen: seen.role != "visited")[:MAX_SIGHTINGS]:
        found, place = _located(text, start, seen), shortened(flatten(seen.place), NAME_CHARS)
        if isinstance(found, Located):
            sightings.append(found)
        elif seen.role == "visited":
            faults[fold(place)] = place, found
    quoted = {fold(sighting.place) for sighting in sightings if sighting.role == "visited"}
    misquoted = dict(fault for key, fault in faults.items() if key not in quoted)
    return Checked(
        headings=[(start + at, heading) for at, heading in _headings(text, reading)],
        sightings=sightings,
        faults=[f"{place}: {fault}" for place, fault in misquoted.items()],
        misquoted=[place for place in misquoted if names(text.text, place)],
        not_in_the_text=[place for place in misquoted if fold(place) and not names(text.text, place)],
    )


def _located(text: Text, start: int, seen: Sighting) -> Located | str:
    """The sighting with its position, or its fault."""
    span = text.find(seen.quotation)
    if span is None:
        return "quotation_not_found: the text does not have these words in this order"
    quotation = text.text[span]
    if not MIN_QUOTATION <= len(quotation) <= MAX_QUOTATION:
        return f"quotation_length: quote {MIN_QUOTATION} to {MAX_QUOTATION} characters"
    if not names(quotation, seen.place):
        return "quotation_lacks_place: the quotation must hold the name, spelt the same"
    tidy = {
        "place": flatten(seen.place),
        "country": seen.country.strip().upper() if len(seen.country.strip()) == 2 else "",
        "quotation": quotation,
        "note": shortened(flatten(seen.note), MAX_NOTE),
    }
    return Located(**dict(seen), at=start + span.start).model_copy(update=tidy)


def _headings(text: Text, reading: Reading) -> list[tuple[int, str]]:
    """Each one's last position, since a table of contents comes before it."""
    found = []
    for heading in filter(fold, map(flatten, reading.headings[:MAX_SIGHTINGS])):
        if places := list(re.finditer(rf"(?<!\w){re.escape(heading)}(?!\w)", text.text)):
            found.append((places[-1].start(), shortened(heading, HEADING_CHARS)))
    return found
