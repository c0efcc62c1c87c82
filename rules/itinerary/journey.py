"""From what was read in each part of a book, to the places that a route may be drawn from."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from rules.itinerary.records import Checked, Located, Passage, Place, Reason, Stop
from rules.itinerary.text import fold

T = TypeVar("T")

MAX_PLACES = 100


def visited_places(parts: list[Checked]) -> list[Place]:
    """The places that the story goes to, in its order. Of too many, those reported most."""
    headings = sorted({heading for part in parts for heading in part.headings})
    by_name: dict[str, list[Located]] = defaultdict(list)
    for sighting in sorted((s for part in parts for s in part.sightings), key=lambda s: s.at):
        by_name[fold(sighting.place)].append(sighting)
    places = [place for sightings in by_name.values() if (place := _place(sightings, headings))]
    places.sort(key=lambda place: (-place.roles["visited"], place.kind != "town", -sum(place.roles.values())))
    return sorted(places[:MAX_PLACES], key=lambda place: place.passages[0].at)


def candidates(parts: list[Checked]) -> dict[str, Reason]:
    """Every place that was reported as visited, with the reason to give if no draft proposes it."""
    found: dict[str, tuple[str, Reason]] = {}
    for sighting in sorted((s for part in parts for s in part.sightings), key=lambda s: s.at):
        if sighting.role == "visited":
            found.setdefault(fold(sighting.place), (sighting.place, "not_chosen"))
    for name in (name for part in parts for name in part.misquoted):
        found.setdefault(fold(name), (name, "misquoted"))
    for name in (name for part in parts for name in part.not_in_the_text):
        found.setdefault(fold(name), (name, "not_in_the_text"))
    return dict(found.values())


def _place(sightings: list[Located], headings: list[tuple[int, str]]) -> Place | None:
    visits = list({s.at: s for s in sightings if s.role == "visited"}.values())
    kind = _commonest(sighting.kind for sighting in sightings)
    if not visits:
        return None
    countries = [visit.country for visit in visits if visit.country]
    return Place(
        name=visits[0].place,
        kind=kind,
        country=_commonest(countries or [""]),
        roles=Counter(sighting.role for sighting in sightings),
        # The arrival, a second choice for it, and any return.
        passages=[
            Passage(
                at=visit.at,
                chapter=chapter_at(headings, visit.at),
                quotation=visit.quotation,
                note=visit.note,
            )
            for visit in visits[:2] + visits[2:][-1:]
        ],
    )


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def chapter_at(headings: list[tuple[int, str]], at: int) -> str | None:
    before = bisect(headings, at, key=lambda heading: heading[0])
    return headings[before - 1][1] if before else None


def place_of(stop: Stop, places: list[Place]) -> Place | None:
    return next((place for place in places if fold(place.name) == fold(stop.place)), None)


def passage_of(stop: Stop, place: Place) -> Passage | None:
    """The passage that the stop quotes, whole or in part."""
    quoted = fold(stop.quotation)
    found = [passage for passage in place.passages if quoted and quoted in fold(passage.quotation)]
    return min(found, key=lambda passage: fold(passage.quotation) != quoted, default=None)
