"""Checking a stop against what was read and against GeoNames: its faults, and the evidence for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from activities.itinerary.book import Book
from activities.itinerary.gazetteer import Gazetteer, Point, Town, km
from activities.itinerary.namesakes import REGION_KM, Namesakes
from rules.itinerary.journey import passage_of, place_of
from rules.itinerary.policy import count_faults, form_faults
from rules.itinerary.records import Draft, Evidence, Finding, Kind, Passage, Place, Stop, Work
from rules.itinerary.text import flatten, names

# How far a stop may be from its town's centre, and how far a suburb that GeoNames lacks from its city.
NEAR_KM, SUBURB_KM = 30, 50


def faults_in(places: list[Place], draft: Draft) -> list[str]:
    """One line for each fault: where it is, a code, and what to do."""
    namesakes = Namesakes(places)
    faults = [
        (n, fault)
        for n, stop in enumerate(draft.stops)
        for fault in [*form_faults(stop)] or _content_faults(stop, place_of(stop, places), namesakes)
    ]
    for (_, earlier, _), (n, place, _) in pairwise(in_order(places, draft)):
        if place is earlier:
            faults.append((n, "repeated: give a place again only for a return, after another stop"))
    return [*count_faults(draft)] + [
        f"stop {n + 1} ({flatten(draft.stops[n].place)[:100]}): {fault}" for n, fault in sorted(faults)
    ]


def in_order(places: list[Place], draft: Draft) -> list[tuple[int, Place, Passage]]:
    """Each stop's index with what it quotes, in the book's order whatever the draft's."""
    quoting = [
        (n, place, passage)
        for n, stop in enumerate(draft.stops)
        if (place := place_of(stop, places)) and (passage := passage_of(stop, place))
    ]
    return sorted(quoting, key=lambda found: found[2].at)


def _content_faults(stop: Stop, place: Place | None, namesakes: Namesakes) -> Iterator[str]:
    if place is None:
        yield "not_visited: no place of this name is listed; use a listed name, or leave the stop out"
        return
    if passage_of(stop, place) is None:
        yield "quotation_not_found: copy one of this place's quotations word for word"
    if place.kind == "town" and namesakes.of(place) and (fault := _location_fault(stop, place, namesakes)):
        yield fault


def _location_fault(stop: Stop, place: Place, namesakes: Namesakes) -> str | None:
    towns = namesakes.of(place)
    likeliest, chosen = towns[0], _town_at(towns, stop)
    if chosen is None and _town_at(towns, stop.model_copy(update=_swapped(stop))):
        return "swapped_coordinates: exchange the latitude and longitude"
    if place.country not in ("", likeliest.country):
        return None  # GeoNames lacks the one that the book means.

    isolated = not namesakes.near_the_rest(place, stop)
    likeliest_fits = namesakes.near_the_rest(place, likeliest)
    advice = f"{_shown(likeliest)}. If that is not it, leave the stop out"
    if chosen is None:
        suburb = namesakes.near_the_rest(place, stop, SUBURB_KM)
        wrong = not suburb and (isolated or likeliest_fits or place.country)
        return f"wrong_coordinates: GeoNames has {advice}" if wrong else None
    in_another_country = place.country not in ("", chosen.country)
    unsupported = isolated and (likeliest_fits or not place.country)
    if km(chosen, likeliest) > REGION_KM and (in_another_country or unsupported):
        return f"wrong_namesake: that is {chosen.label}, but the story points to {advice}"
    return None


def _swapped(point: Point) -> dict[str, float]:
    return {"latitude": point.longitude, "longitude": point.latitude}


def _shown(town: Town) -> str:
    return f"{town.label} at {town.latitude:.2f}, {town.longitude:.2f}"


def _town_at(towns: list[Town], point: Point) -> Town | None:
    near = [town for town in towns if km(town, point) <= NEAR_KM]
    return max(near, key=lambda town: town.population, default=None)


@dataclass(frozen=True)
class Inquiry:
    """What a source may consult."""

    work: Work
    book: Book
    gazetteer: Gazetteer
    today: date

    def finding(self, stop: Stop, kind: Kind, passage: Passage, country: str = "") -> Finding:
        """The stop in the book's own words, with its evidence. `country` is where its reader put it."""
        stop = stop.model_copy(update={"quotation": passage.quotation, "note": flatten(stop.note)})
        evidence = [piece for source in SOURCES if (piece := source(self, stop, passage))]
        if kind == "town" and (town := _town_at(self.gazetteer.named(stop.place), stop)):
            stop = stop.model_copy(update={"latitude": town.latitude, "longitude": town.longitude})
            country = town.country
        elif kind == "country":
            country = self.gazetteer.code_of(stop.place) or country
        if not country and (nearest := self.gazetteer.nearest(stop)):
            country = nearest.country
        return Finding(**dict(stop), kind=kind, country=country, chapter=passage.chapter, evidence=evidence)


def in_book(inquiry: Inquiry, stop: Stop, passage: Passage) -> Evidence | None:
    if not (inquiry.book.text.startswith(stop.quotation, passage.at) and names(stop.quotation, stop.place)):
        return None
    return Evidence(
        supports="quotation",
        source="The book",
        title=inquiry.work.label,
        locator=f"characters {passage.at}-{passage.at + len(stop.quotation)}",
        retrieved=inquiry.today,
        version=f"text {inquiry.work.text}",
        rights=inquiry.work.rights,
        licence=inquiry.work.licence,
        level="verified",
    )


def in_geonames(inquiry: Inquiry, stop: Stop, passage: Passage) -> Evidence | None:
    if town := _town_at(inquiry.gazetteer.named(stop.place), stop):
        title = town.label
    elif town := _town_in_country(inquiry.gazetteer, stop):
        title = f"Near {town.label}"
    else:
        return None
    return Evidence(
        supports="location",
        source="GeoNames (geonames.org)",
        title=title,
        locator=f"geonameid {town.id}",
        retrieved=inquiry.today,
        version=inquiry.gazetteer.version,
        rights="© GeoNames contributors",
        licence="CC BY 4.0",
        level="verified",
    )


def _town_in_country(gazetteer: Gazetteer, stop: Stop) -> Town | None:
    """The town nearest to a stop that is a country, if that town is in it."""
    code = gazetteer.code_of(stop.place)
    town = gazetteer.nearest(stop) if code else None
    return town if town and town.country == code else None


# Add or replace a source here. Each runs in a thread, inside a lookup.
SOURCES: list[Callable[[Inquiry, Stop, Passage], Evidence | None]] = [in_book, in_geonames]
