"""A route as JSON, as GeoJSON, and as a map page that needs no script and no network."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, combinations, groupby, pairwise
from math import copysign, cos, floor, log10, radians
from pathlib import Path
from typing import Any

from rules.itinerary.policy import tally
from rules.itinerary.records import Published, Route

HERE = Path(__file__).parent
WIDTH = 1000
# The map's units in one pixel, at the least width that each kind of screen gives it.
UNITS = {"wide": 1.15, "narrow": 3.2}
# A marker's size in pixels: its height with its tip, and the width that each character adds.
MARKER, CHARACTER = 26, 7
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
    def around(cls, stops: list[Published], shape: float = 0.48) -> "View":
        """`shape` is the least height, as a share of the width."""
        longitudes = sorted(stop.longitude for stop in stops)
        # The map's edge goes in the widest gap between stops.
        gap, west = max((b - a, b) for a, b in pairwise([longitudes[-1] - 360, *longitudes]))
        south, north = min(stop.latitude for stop in stops), max(stop.latitude for stop in stops)
        squeeze = max(cos(radians((south + north) / 2)), 0.3)
        tall = (north - south) * 1.45
        wide = min(max((360 - gap) * 1.3, tall / 0.75 / squeeze, 0.02), 360)
        down = WIDTH / wide / squeeze
        height = max(tall * down, shape * WIDTH)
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
    """It stands on the place of one of its stops."""

    numbers: list[int]
    at: complex

    @property
    def label(self) -> str:
        """Its numbers as ranges, or as in "4 +5" when those would be long."""
        runs = [[n for _, n in run] for _, run in groupby(enumerate(self.numbers), lambda p: p[1] - p[0])]
        label = ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return label if len(label) <= 7 else f"{self.numbers[0]} +{len(self.numbers) - 1}"

    def hides(self, other: "Marker", units: float) -> bool:
        apart = (self.at - other.at) / units
        width = MARKER + CHARACTER * (len(self.label) + len(other.label) - 2) / 2
        return abs(apart.real) < width and abs(apart.imag) < MARKER


def markers(points: dict[int, complex], units: float) -> list[Marker]:
    """Markers that would hide each other become one. None is ever moved off its place."""
    placed = [Marker([number], point) for number, point in points.items()]
    while crowded := [(a, b) for a, b in combinations(placed, 2) if a.hides(b, units)]:
        a, b = min(crowded, key=lambda pair: abs(pair[0].at - pair[1].at))
        placed.remove(b)
        a.numbers = sorted(a.numbers + b.numbers)
        own = [points[number] for number in a.numbers]
        a.at = min(own, key=lambda point: sum(abs(point - other) for other in own))
    return placed


def figures(route: Route, numbers: list[int] | None = None) -> Iterator[dict[str, Any]]:
    """The whole map, and then a closer one for each crowd of stops."""
    shown = numbers or list(range(1, len(route.stops) + 1))
    view = View.around([route.stops[n - 1] for n in shown], 0.75 if numbers else 0.48)
    points = {n: view.of(route.stops[n - 1]) for n in shown}
    # A close-up is about as wide on any screen as the whole map is on a phone.
    screens = {"": UNITS["narrow"]} if numbers else UNITS
    legs = (
        [] if route.method == "counted" else [line for a, b in pairwise(route.stops) for line in _leg(a, b)]
    )
    yield {
        "numbers": shown,
        "height": view.height,
        "scale": view.scale(),
        # The outlines are too coarse for a town's streets, which they might put in the sea.
        "land": "z".join(view.paths(_land())) if WIDTH / view.across > 1.5 else None,
        "legs": "".join(view.paths(legs)),
        "points": points.values(),
        "markers": {screen: markers(points, units) for screen, units in screens.items()},
    }
    for crowd in markers(points, UNITS["narrow"]):
        if len({points[n] for n in crowd.numbers}) > 1 and crowd.numbers != shown:
            yield from figures(route, crowd.numbers)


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
