"""Where the land, the stops and the legs between them fall on a flat map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby, pairwise
from math import copysign, cos, floor, log10, radians
from pathlib import Path

from rules.itinerary.records import Published

# Every map is this many units wide.
WIDTH = 1000
KM_PER_DEGREE = 111.2
# Pairs of longitude and latitude.
Line = list[tuple[float, float]]


def leg(a: Published, b: Published) -> list[Line]:
    """The short way round, cut in two where it crosses the antimeridian, as GeoJSON requires."""
    start, end = (a.longitude, a.latitude), (b.longitude, b.latitude)
    if abs(b.longitude - a.longitude) <= 180:
        return [[start, end]]
    edge = copysign(180, a.longitude)
    share = (edge - a.longitude) / ((b.longitude + 2 * edge - a.longitude) or 1)
    crossing = a.latitude + share * (b.latitude - a.latitude)
    return [[start, (edge, crossing)], [(-edge, crossing), end]]


@cache
def land() -> list[Line]:
    lines = Path(__file__).with_name("land.txt").read_text().splitlines()
    rings = [[int(step) / 20 for step in line.split()] for line in lines if not line.startswith("#")]
    return [list(zip(accumulate(ring[::2]), accumulate(ring[1::2]), strict=True)) for ring in rings]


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
        height = max(tall * down, (0.75 if close_up else 0.56) * WIDTH)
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

    def showing(self, lines: list[Line]) -> Iterator[list[complex]]:
        """Each line, wherever on the map it shows: the world repeats every 360 degrees."""
        for line in lines:
            for turn in (-360, 0, 360):
                points = [self.at(x + turn, y) for x, y in line]
                xs, ys = [p.real for p in points], [p.imag for p in points]
                if max(xs) > 0 and min(xs) < WIDTH and max(ys) > 0 and min(ys) < self.height:
                    yield points

    def paths(self, lines: list[Line]) -> Iterator[str]:
        for points in self.showing(lines):
            yield "M" + " ".join(f"{p.real:.1f},{p.imag:.1f}" for p in self._trimmed(points))

    def _trimmed(self, points: list[complex]) -> Iterator[complex]:
        """Of a stretch that stays beyond one side of the map, only the ends matter."""

        def side(p: complex) -> tuple[bool, ...]:
            return p.real < 0, p.real > WIDTH, p.imag < 0, p.imag > self.height

        for beyond, stretch in groupby(points, side):
            first, *rest = stretch
            yield from [first, *rest[-1:]] if any(beyond) else [first, *rest]
