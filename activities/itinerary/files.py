"""A route as JSON, as GeoJSON, and as a map page that needs no script and no network."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, groupby, pairwise
from math import copysign, cos, floor, log10, radians
from pathlib import Path
from typing import Any

from rules.itinerary.policy import tally
from rules.itinerary.records import Published, Route

HERE = Path(__file__).parent
WIDTH = 1000
# The map's units in one pixel, at the least width that each kind of screen gives it.
UNITS = {"wide": 1.15, "narrow": 3.2}
# In pixels: a marker's height, the width that a character adds, and the distance at which dots merge.
MARKER, CHARACTER, SAME_SPOT = 20, 7, 7
# A marker lies on its place, or else beside it with one corner on it.
SIDES = {"on": 0j, "ne": 1 - 1j, "nw": -1 - 1j, "se": 1 + 1j, "sw": -1 + 1j}
KM_PER_DEGREE = 111.2


def files_of(route: Route) -> list[tuple[str, str, str]]:
    """Each file's name, media type and text."""
    return [
        ("route.json", "application/json", route.model_dump_json(indent=2)),
        ("route.geojson", "application/geo+json", json.dumps(geojson(route), ensure_ascii=False, indent=2)),
        ("map.html", "text/html", page(route)),
    ]


def geojson(route: Route) -> dict[str, Any]:
    def feature(kind: str, coordinates: Any, properties: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": properties,
        }

    features = [
        feature("Point", [stop.longitude, stop.latitude], {"order": n, **stop.model_dump(mode="json")})
        for n, stop in enumerate(route.stops, 1)
    ]
    lines = [line for a, b in pairwise(route.stops) for line in _leg(a, b)]
    features.append(feature("MultiLineString", lines, {"title": route.work.label}))
    return {"type": "FeatureCollection", "about": route.about, "credits": route.credits, "features": features}


def _leg(a: Published, b: Published) -> list[list[tuple[float, float]]]:
    """The short way round, cut in two where it crosses the antimeridian, as GeoJSON requires."""
    start, end = (a.longitude, a.latitude), (b.longitude, b.latitude)
    if abs(b.longitude - a.longitude) <= 180:
        return [[start, end]]
    edge = copysign(180, a.longitude)
    share = (edge - a.longitude) / ((b.longitude + 2 * edge - a.longitude) or 1)
    crossing = a.latitude + share * (b.latitude - a.latitude)
    return [[start, (edge, crossing)], [(-edge, crossing), end]]


@dataclass
class View:
    """An equirectangular map around the stops. A point on it is a complex number, x + yj."""

    west: float
    north: float
    # Units for a degree of longitude and of latitude.
    across: float
    down: float
    height: float

    @classmethod
    def around(cls, stops: list[Published], close_up: bool = False) -> "View":
        longitudes = sorted(stop.longitude for stop in stops)
        # The map's edge goes in the widest gap between stops.
        gap, west = max((b - a, b) for a, b in pairwise([longitudes[-1] - 360, *longitudes]))
        south, north = min(stop.latitude for stop in stops), max(stop.latitude for stop in stops)
        squeeze = max(cos(radians((south + north) / 2)), 0.3)
        tall = (north - south) * 1.45
        # The whole map is wide enough to show a coast that a reader knows.
        wide = min(max((360 - gap) * 1.3, tall / 0.75 / squeeze, 0.02 if close_up else 14), 360)
        down = WIDTH / wide / squeeze
        height = max(tall * down, (0.75 if close_up else 0.48) * WIDTH)
        top = (south + north + height / down) / 2
        return cls(west + (360 - gap - wide) / 2, top, WIDTH / wide, down, round(height))

    def at(self, longitude: float, latitude: float) -> complex:
        return complex((longitude - self.west) * self.across, (self.north - latitude) * self.down)

    def of(self, stop: Published) -> complex:
        return self.at(self.west + (stop.longitude - self.west) % 360, stop.latitude)

    def scale(self) -> tuple[float, float]:
        """A round number of kilometres, and its length on the map."""
        most = WIDTH / 5 / self.down * KM_PER_DEGREE
        unit = 10.0 ** floor(log10(most))
        distance = max(step * unit for step in (1, 2, 5) if step * unit <= most)
        return distance, distance / KM_PER_DEGREE * self.down

    def paths(self, lines: list[list[tuple[float, float]]]) -> Iterator[str]:
        """Each line, wherever on the map it shows: the world repeats every 360 degrees."""
        for line in lines:
            for turn in (-360, 0, 360):
                points = [self.at(x + turn, y) for x, y in line]
                xs, ys = [p.real for p in points], [p.imag for p in points]
                if max(xs) > 0 and min(xs) < WIDTH and max(ys) > 0 and min(ys) < self.height:
                    yield "M" + " ".join(f"{p.real:.1f},{p.imag:.1f}" for p in self._trimmed(points))

    def _trimmed(self, points: list[complex]) -> Iterator[complex]:
        """Of a stretch that stays beyond one side of the map, only the ends matter."""

        def side(p: complex) -> tuple[bool, ...]:
            return p.real < 0, p.real > WIDTH, p.imag < 0, p.imag > self.height

        for beyond, stretch in groupby(points, side):
            first, *rest = stretch
            yield from [first, *rest[-1:]] if any(beyond) else [first, *rest]


@dataclass
class Marker:
    """The numbers of the stops at one spot."""

    numbers: list[int]
    at: complex
    side: str = "on"

    @property
    def label(self) -> str:
        """Its numbers as ranges, or as in "4 +5" when those would be long."""
        runs = [[n for _, n in run] for _, run in groupby(enumerate(self.numbers), lambda p: p[1] - p[0])]
        label = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return label if len(label) <= 7 else f"{self.numbers[0]} +{len(self.numbers) - 1}"

    def covers(self, point: complex, units: float, margin: complex = 0) -> bool:
        apart = (point - self.centre(units)) / units
        reach = self.size / 2 + margin
        return abs(apart.real) < reach.real and abs(apart.imag) < reach.imag

    def hides(self, other: "Marker", units: float) -> bool:
        return self.covers(other.centre(units), units, other.size / 2)

    @property
    def size(self) -> complex:
        return complex(MARKER + CHARACTER * (len(self.label) - 1), MARKER)

    def centre(self, units: float) -> complex:
        towards = SIDES[self.side]
        return self.at + complex(towards.real * self.size.real, towards.imag * self.size.imag) * units / 2


def markers(points: dict[int, complex], units: float) -> list[Marker]:
    """None is moved off its place. One that has no room shows as a dot, and is left to a close-up."""
    spots: list[Marker] = []
    for number, point in points.items():
        if spot := next((spot for spot in spots if abs(spot.at - point) < SAME_SPOT * units), None):
            spot.numbers.append(number)
        else:
            spots.append(Marker([number], point))
    placed: list[Marker] = []
    for spot in sorted(spots, key=lambda spot: -len(spot.numbers)):
        others = [other.at for other in spots if other is not spot]
        options = [replace(spot, side=side) for side in SIDES]
        free = [
            option
            for option in options
            if abs(option.centre(units).real - WIDTH / 2) < (WIDTH - option.size.real * units) / 2
            and not any(option.hides(other, units) for other in placed)
        ]
        if free:
            placed.append(min(free, key=lambda one: sum(one.covers(at, units, 3 + 3j) for at in others)))
    return placed


def crowds(points: dict[int, complex], units: float) -> Iterator[list[int]]:
    """Each stop whose number cannot be read off the map, with its neighbours."""
    legible = {n for marker in markers(points, units) if len(marker.numbers) <= 2 for n in marker.numbers}
    left = dict(points)
    for number, point in points.items():
        if number in left and number not in legible:
            crowd = [n for n, other in left.items() if abs(other - point) < 1.5 * MARKER * units]
            left = {n: other for n, other in left.items() if n not in crowd}
            yield crowd


def figures(route: Route, crowd: list[int] | None = None) -> Iterator[dict[str, Any]]:
    """The whole map, and then a closer one for each crowd of stops."""
    stops = {n: stop for n, stop in enumerate(route.stops, 1) if not crowd or n in crowd}
    view = View.around([*stops.values()], close_up=bool(crowd))
    points = {n: view.of(stop) for n, stop in stops.items()}
    # A close-up is about as wide on any screen as the whole map is on a phone.
    screens = {"": UNITS["narrow"]} if crowd else UNITS
    travelled = [] if route.method == "counted" else [n for n in stops if n + 1 in stops]
    yield {
        "numbers": [*stops],
        "height": view.height,
        "scale": view.scale(),
        # The outlines are too coarse for a town's streets, which they might put in the sea.
        "land": "z".join(view.paths(_land())) if WIDTH / view.across > 1.5 else None,
        "legs": "".join(view.paths([line for n in travelled for line in _leg(stops[n], stops[n + 1])])),
        "points": points.values(),
        "markers": {screen: markers(points, units) for screen, units in screens.items()},
    }
    for inner in crowds(points, UNITS["narrow"]):
        if View.around([stops[n] for n in inner], close_up=True).across > 1.5 * view.across:
            yield from figures(route, inner)


@cache
def _land() -> list[list[tuple[float, float]]]:
    lines = (HERE / "land.txt").read_text().splitlines()
    rings = [[int(step) / 20 for step in line.split()] for line in lines if not line.startswith("#")]
    return [list(zip(accumulate(ring[::2]), accumulate(ring[1::2]), strict=True)) for ring in rings]


def page(route: Route) -> str:
    from jinja2 import StrictUndefined, Template

    source = (HERE / "map.html").read_text(encoding="utf-8")
    template: Template = Template(source, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    whole, *close_ups = figures(route)
    return template.render(route=route, tally=tally(route), width=WIDTH, whole=whole, close_ups=close_ups)
