"""Which of the towns of one name a book means, judged by where the rest of its story is."""

from collections.abc import Iterable
from math import log10

from activities.itinerary.gazetteer import Point, Town, gazetteer, km
from rules.itinerary.records import Place

# Two places this close are in one part of the world.
REGION_KM = 500


class Namesakes:
    def __init__(self, places: list[Place]) -> None:
        self._places = {place.name: place for place in places}
        self._ranked = {
            place.name: [] if place.kind == "country" else gazetteer().named(place.name) for place in places
        }
        # The first guess is the largest town. Each round has better guesses at the rest to go by.
        for _ in range(3):
            self._ranked = {name: self._rank(name) for name in self._ranked}

    def of(self, place: Place) -> list[Town]:
        """Likeliest first."""
        return self._ranked[place.name]

    def near_the_rest(self, place: Place, point: Point, within: float = REGION_KM) -> bool:
        return any(km(point, town) <= within for town in self._rest(place.name))

    def _rest(self, name: str) -> list[Town]:
        """The likeliest town for each other name, unless the book's reader put that one elsewhere."""
        return [
            towns[0]
            for other, towns in self._ranked.items()
            if other != name and towns and self._places[other].country in ("", towns[0].country)
        ]

    def _rank(self, name: str) -> list[Town]:
        rest, country = self._rest(name), self._places[name].country
        # Where the reader saw which country is meant, the rest of the story only has to choose within it.
        pull = 2 if country else 4

        def likelihood(town: Town) -> float:
            """One point is worth ten times the population."""
            return log10(town.population + 100) + 4 * (town.country == country) + pull * _company(town, rest)

        return sorted(self._ranked[name], key=likelihood, reverse=True)


def _company(town: Town, others: Iterable[Town]) -> float:
    """From 0, with none of the others near, towards 1."""
    near = sum(1 / (1 + (km(town, other) / 200) ** 2) for other in others)
    return near / (near + 0.5)
