"""A PDF does not say that text is struck out. It only draws a thin line, or a thin box, through it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from onlyif.flow.pdf.characters import Page, Piece, along

# As shares of the text's size: how far above the baseline a strike runs, and how far it may overshoot.
_LOWEST, _HIGHEST, _OVERSHOOT = 0.15, 0.55, 0.5
# Likewise: a thicker shape is a box or a highlight, and a smaller character this near is raised or lowered.
_THICKEST, _NEAR = 0.3, 0.6
# In points: no larger text is looked for around a line, and strokes that are this close make one line.
_LARGEST_TEXT, _TOUCHING = 300, 0.5


class _Line(NamedTuple):
    height: float
    left: float
    right: float
    thickness: float
    covers: int


def struck_out(page: Page) -> set[Piece]:
    struck: set[Piece] = set()
    order = {one: number for number, one in enumerate(page.characters)}
    for direction in (0, 90, 180, 270):
        upward = sorted((one for one in page.characters if one.direction == direction), key=_baseline)
        if not upward:
            continue
        reach = _NEAR * min(max(one.size for one in upward), _LARGEST_TEXT)
        for line in _joined(_strokes(page, direction)):
            lowest = bisect_left(upward, line.height - reach, key=_baseline)
            highest = bisect_right(upward, line.height + reach, key=_baseline)
            crossed = _crossed(line, upward[lowest:highest])
            # A table's border may run behind some text, and be hidden there by a cell's colour.
            if _fits(line, crossed) or all(order[one] < line.covers for one in crossed):
                struck.update(crossed)
    return struck


def _baseline(character: Piece) -> float:
    return character.baseline


def _strokes(page: Page, direction: int) -> Iterator[_Line]:
    """The shapes that lie along text of this direction."""
    for shape in page.shapes:
        x0, y0, x1, y1 = shape.box
        ends = [along(math.radians(direction), x, y) for x, y in ((x0, y0), (x1, y1))]
        (left, first_height), (right, second_height) = sorted(ends)
        if (thickness := abs(first_height - second_height)) <= (right - left) / 2:
            yield _Line(round((first_height + second_height) / 2, 1), left, right, thickness, shape.covers)


def _joined(strokes: Iterator[_Line]) -> list[_Line]:
    """An underline may be drawn in parts, and the part that crosses a lowered digit is no strike."""
    lines: list[_Line] = []
    for stroke in sorted(strokes):
        last = lines[-1] if lines else None
        is_level = last and last.height == stroke.height and abs(last.thickness - stroke.thickness) < 1
        if last and is_level and stroke.left <= last.right + _TOUCHING:
            lines[-1] = last._replace(right=max(last.right, stroke.right))
        else:
            lines.append(stroke)
    return lines


def _crossed(line: _Line, nearby: list[Piece]) -> list[Piece]:
    spanned = [one for one in nearby if line.left < (one.left + one.right) / 2 < line.right]
    crossed = [
        one
        for one in spanned
        if _LOWEST * one.size <= line.height - one.baseline <= _HIGHEST * one.size
        and line.thickness <= _THICKEST * one.size
    ]
    size = max((one.size for one in crossed), default=0)
    beside = [one for one in spanned if abs(line.height - one.baseline) <= _NEAR * size]
    if any(one.size > size and one.baseline >= line.height for one in beside):
        # It underlines larger text, and meets only a lowered digit.
        return []
    # The line may pass under raised cents, which belong to the price all the same.
    return crossed + [one for one in beside if one.size < size]


def _fits(line: _Line, crossed: list[Piece]) -> bool:
    """Whether it begins and ends with the text."""
    begins = any(one.left - line.left < _OVERSHOOT * one.size for one in crossed)
    return begins and any(line.right - one.right < _OVERSHOOT * one.size for one in crossed)
