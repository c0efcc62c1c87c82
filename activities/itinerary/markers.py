"""Where a map's numbers, names and arrows go, so that none hides another. Points are pixels, as x + yj."""

from cmath import phase
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import ceil, degrees, sqrt
from unicodedata import east_asian_width

from activities.itinerary.view import WIDTH, Line, View
from rules.itinerary.text import shortened

# The room that a number's circle, a line of text, a dot and an arrow each take.
MARKER, TEXT, DOT, ARROW = 21, 14, 5, 10
# Stops this close share a spot, and their circles are set side by side.
SAME_SPOT = 7
NAME_CHARS = 32
# How far a marker moves from its place to make room for its name.
DETOUR = 36


@dataclass(frozen=True)
class Box:
    centre: complex
    size: complex

    def overlaps(self, other: "Box") -> bool:
        apart, reach = self.centre - other.centre, (self.size + other.size) / 2
        return abs(apart.real) < reach.real and abs(apart.imag) < reach.imag


@dataclass(frozen=True)
class Label:
    text: str
    box: Box
    # SVG's text-anchor, and the point that it refers to.
    anchor: str
    at: complex


@dataclass
class Marker:
    """The stops at one spot, each with its own circle. If it has to stand aside, a line joins the two."""

    numbers: list[int]
    at: complex
    centre: complex = 0
    label: Label | None = None

    @property
    def columns(self) -> int:
        count = len(self.numbers)
        return count if count <= 3 else ceil(sqrt(count))

    @property
    def box(self) -> Box:
        return Box(self.centre, MARKER * complex(self.columns, ceil(len(self.numbers) / self.columns)))

    @property
    def circles(self) -> dict[int, complex]:
        first = self.centre - (self.box.size - complex(MARKER, MARKER)) / 2
        return {
            number: first + MARKER * complex(index % self.columns, index // self.columns)
            for index, number in enumerate(self.numbers)
        }

    @property
    def nearest_circle(self) -> complex:
        return min(self.circles.values(), key=lambda centre: abs(centre - self.at))


class Layout:
    """For a map that is `width` pixels wide. Every stop gets its number, and its name if there is room."""

    def __init__(
        self, view: View, width: int, points: dict[int, complex], names: dict[int, str], legs: list[Line]
    ) -> None:
        # The map's units in one pixel.
        self.units = WIDTH / width
        self.size = complex(WIDTH, view.height) / self.units
        self.points = {number: point / self.units for number, point in points.items()}
        self.scale_km, length = view.scale()
        self.scale_length, self.scale_at = length / self.units, complex(10, self.size.imag - 8)
        scale = complex(max(self.scale_length, 60), 18)
        self._taken = [Box(self.scale_at + scale.conjugate() / 2, scale)]
        self._dots = [Box(point, complex(DOT, DOT)) for point in self.points.values()]

        self.markers = _by_spot(self.points)
        # The largest are the hardest to fit. All numbers come before any name.
        for marker in sorted(self.markers, key=lambda marker: -len(marker.numbers)):
            self._place(marker)
        for marker in self.markers:
            self._name(marker, _name_of([names[number] for number in marker.numbers]))
        self.arrows = [
            arrow
            for start, end in view.showing(legs)
            if (arrow := self._arrow(start / self.units, end / self.units))
        ]

    def _is_free(self, box: Box, dots: list[Box]) -> bool:
        spare, off_centre = (self.size - box.size) / 2, box.centre - self.size / 2
        is_inside = abs(off_centre.real) <= spare.real and abs(off_centre.imag) <= spare.imag
        return is_inside and not any(box.overlaps(other) for other in (*self._taken, *dots))

    def _room_for(self, marker: Marker, within: float) -> Iterator[complex]:
        """Where it could stand, nearest first. A single circle may stand on its own dot."""
        size = marker.box.size
        other_dots = [dot for dot in self._dots if dot.centre != marker.at]
        if len(marker.numbers) == 1 and self._is_free(Box(marker.at, size), other_dots):
            yield marker.at
        for offset in _offsets():
            if abs(offset) > within:
                return
            if self._is_free(Box(marker.at + offset, size), self._dots):
                yield marker.at + offset

    def _place(self, marker: Marker) -> None:
        marker.centre = next(self._room_for(marker, abs(self.size)), marker.at)
        self._taken.append(marker.box)

    def _name(self, marker: Marker, name: str) -> None:
        self._taken.remove(marker.box)
        for centre in [marker.centre, *self._room_for(marker, DETOUR)]:
            labels = _labels(name, Box(centre, marker.box.size))
            if label := next((label for label in labels if self._is_free(label.box, self._dots)), None):
                marker.centre, marker.label = centre, label
                self._taken.append(label.box)
                break
        self._taken.append(marker.box)

    def _arrow(self, start: complex, end: complex) -> tuple[complex, float] | None:
        """A free point of a leg, and the leg's direction in degrees."""
        if abs(end - start) < MARKER:
            return None
        for share in (0.55, 0.45, 0.65, 0.35, 0.75, 0.25, 0.85, 0.15, 0.93, 0.07):
            box = Box(start + share * (end - start), complex(ARROW, ARROW))
            if self._is_free(box, self._dots):
                self._taken.append(box)
                return box.centre, degrees(phase(end - start))
        return None


def _by_spot(points: dict[int, complex]) -> list[Marker]:
    markers: list[Marker] = []
    for number, point in points.items():
        if marker := next((marker for marker in markers if abs(marker.at - point) < SAME_SPOT), None):
            marker.numbers.append(number)
        else:
            markers.append(Marker([number], point))
    return markers


@cache
def _offsets() -> list[complex]:
    """A grid around a point, nearest first."""
    return sorted((complex(x, y) for x, y in product(range(-340, 341, 5), repeat=2)), key=abs)


def _name_of(places: list[str]) -> str:
    first, *others = dict.fromkeys(places)
    if len(others) == 1 and len(both := f"{first}, {others[0]}") <= NAME_CHARS:
        return both
    return shortened(first, NAME_CHARS) + (f" and {len(others)} more" if others else "")


def _labels(name: str, marker: Box) -> Iterator[Label]:
    """To the right of the marker, to its left, above it and below it."""
    size = complex(sum(map(_width_of, name)), TEXT)
    reach = (marker.size + size) / 2 + 2
    for anchor, side in (("start", 1), ("end", -1)):
        box = Box(marker.centre + side * reach.real, size)
        yield Label(name, box, anchor, box.centre - side * size.real / 2)
    for side in (-1, 1):
        box = Box(marker.centre + side * reach.imag * 1j, size)
        yield Label(name, box, "middle", box.centre)


def _width_of(character: str) -> float:
    """Generously, since the reader's font is not known."""
    if character in "MWmw…" or east_asian_width(character) == "W":
        return 12
    if character in " ,.'-Iijlftr":
        return 4.8
    return 9.2 if character.isupper() else 7.6
