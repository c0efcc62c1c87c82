"""Where each character of a PDF is drawn, and whether a line strikes it out."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdfminer.converter import PDFLayoutAnalyzer
from pdfminer.layout import LTChar, LTCurve
from pdfminer.pdffont import PDFFont
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.utils import Matrix, Rect

# As shares of the text's size: how far above the baseline a strike runs, and how far it may overshoot.
_LOWEST_STRIKE, _HIGHEST_STRIKE, _OVERSHOOT = 0.15, 0.55, 0.5
# In points. Anything thicker is a box or a highlight, and no larger text is looked for above a line.
_THICKEST_STRIKE, _LARGEST_TEXT = 3, 72


@dataclass(frozen=True)
class Piece:
    """Its place is measured along its own direction, which is in degrees, since text may be turned."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    direction: int


@dataclass(frozen=True)
class Page:
    # In the order in which they are drawn.
    characters: list[Piece]
    struck: set[Piece]


def pages(path: Path) -> Iterator[Page]:
    resources = PDFResourceManager()
    with path.open("rb") as file:
        for page in PDFPage.get_pages(file):
            pen = _Pen(resources)
            PDFPageInterpreter(resources, pen).process_page(page)
            yield Page(pen.characters, set(_struck(pen.characters, pen.shapes)))


class _Pen(PDFLayoutAnalyzer):
    def __init__(self, resources: PDFResourceManager) -> None:
        super().__init__(resources)
        self.characters: list[Piece] = []
        self.shapes: list[Rect] = []
        self._letter_spacing = 0.0

    def paint_path(self, *arguments: Any) -> None:
        super().paint_path(*arguments)
        drawn = self.cur_item._objs
        while drawn and isinstance(drawn[-1], LTCurve):
            self.shapes.append(drawn.pop().bbox)

    def render_string(self, textstate: PDFTextState, *rest: Any) -> None:
        # Wider spacing than this sets cells apart, not the letters of a word.
        is_within_words = 0 < textstate.charspace < 0.5 * abs(textstate.fontsize)
        self._letter_spacing = textstate.charspace if is_within_words else 0
        super().render_string(textstate, *rest)

    def handle_undefined_char(self, font: PDFFont, cid: int) -> str:
        # The default holds the character's code, which would be read as a number.
        return "\ufffd"

    def render_char(
        self, matrix: Matrix, font: PDFFont, font_size: float, scaling: float, rise: float, *rest: Any
    ) -> float:
        advance = super().render_char(matrix, font, font_size, scaling, rise, *rest)
        character = self.cur_item._objs.pop()
        assert isinstance(character, LTChar)
        a, b, c, d, x, y = matrix
        angle = math.atan2(b, a)
        height = d * math.cos(angle) - c * math.sin(angle)
        if font.is_vertical():
            angle -= math.pi / 2
        elif font_size * scaling < 0:
            angle += math.pi
        left, baseline = _along(angle, x, y)
        right = left + (abs(advance) + self._letter_spacing) * math.hypot(a, b)
        size, direction = abs(font_size * height), round(math.degrees(angle)) % 360
        self.characters.append(
            Piece(character.get_text(), left, right, baseline + rise * height, size, direction)
        )
        return advance


def _along(angle: float, x: float, y: float) -> tuple[float, float]:
    """A point of the page, for text at this angle: how far along its line, and how high."""
    cos, sin = math.cos(angle), math.sin(angle)
    return x * cos + y * sin, y * cos - x * sin


def _struck(characters: list[Piece], shapes: list[Rect]) -> Iterator[Piece]:
    """A PDF does not say that text is struck out. It only draws a thin line, or a thin box, through it."""
    for direction in (0, 90, 180, 270):
        upward = sorted((one for one in characters if one.direction == direction), key=_baseline)
        for x0, y0, x1, y1 in shapes if upward else ():
            ends = [_along(math.radians(direction), x, y) for x, y in ((x0, y0), (x1, y1))]
            (left, first_height), (right, second_height) = sorted(ends)
            if abs(first_height - second_height) <= min(_THICKEST_STRIKE, (right - left) / 2):
                yield from _crossed(upward, left, right, (first_height + second_height) / 2)


def _baseline(character: Piece) -> float:
    return character.baseline


def _crossed(upward: list[Piece], left: float, right: float, height: float) -> list[Piece]:
    """A strike begins and ends with its text. A table's border that runs behind some text does not."""
    lowest = bisect_left(upward, height - _HIGHEST_STRIKE * _LARGEST_TEXT, key=_baseline)
    crossed = [
        one
        for one in upward[lowest : bisect_right(upward, height, key=_baseline)]
        if _LOWEST_STRIKE * one.size <= height - one.baseline <= _HIGHEST_STRIKE * one.size
        and left < (one.left + one.right) / 2 < right
    ]
    begins = any(one.left - left < _OVERSHOOT * one.size for one in crossed)
    ends = any(right - one.right < _OVERSHOOT * one.size for one in crossed)
    return crossed if begins and ends else []
