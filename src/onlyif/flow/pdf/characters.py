"""Where each character and each shape of a PDF is drawn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdfminer.converter import PDFLayoutAnalyzer
from pdfminer.layout import LTChar, LTCurve
from pdfminer.pdffont import PDFFont
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.pdftypes import dict_value, list_value, num_value, resolve1
from pdfminer.psparser import LIT
from pdfminer.utils import Matrix, Rect, apply_matrix_rect

# The flags that keep an annotation off the screen: Hidden and NoView.
_UNSEEN = 2 | 32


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
class Shape:
    box: Rect
    # How many of the page's characters were drawn before it, and so lie under it.
    covers: int


@dataclass(frozen=True)
class Page:
    # In the order in which they are drawn.
    characters: list[Piece]
    shapes: list[Shape]


def pages(path: Path) -> Iterator[Page]:
    resources = PDFResourceManager()
    with path.open("rb") as file:
        for page in PDFPage.get_pages(file):
            pen = _Pen(resources)
            PDFPageInterpreter(resources, pen).process_page(page)
            added = [Shape(apply_matrix_rect(pen.turn, line), len(pen.characters)) for line in _strikes(page)]
            yield Page(pen.characters, pen.shapes + added)


def _strikes(page: PDFPage) -> Iterator[Rect]:
    """The lines that a viewer draws for "strike out" annotations, which give four corners for each."""
    for annotation in map(dict_value, list_value(page.annots)):
        is_strike = resolve1(annotation.get("Subtype")) is LIT("StrikeOut")
        if not is_strike or int(num_value(annotation.get("F"))) & _UNSEEN:
            continue
        corners = [num_value(number) for number in list_value(annotation.get("QuadPoints"))]
        for start in range(0, len(corners) - 7, 8):
            xs, ys = corners[start : start + 8 : 2], corners[start + 1 : start + 8 : 2]
            # The first two corners lie along the text, and the line runs through the middle of all four.
            x, y, across, up = sum(xs) / 4, sum(ys) / 4, (xs[1] - xs[0]) / 2, (ys[1] - ys[0]) / 2
            yield x - across, y - up, x + across, y + up


class _Pen(PDFLayoutAnalyzer):
    def __init__(self, resources: PDFResourceManager) -> None:
        super().__init__(resources)
        self.characters: list[Piece] = []
        self.shapes: list[Shape] = []
        self._letter_spacing = 0.0

    def begin_page(self, page: PDFPage, ctm: Matrix) -> None:
        super().begin_page(page, ctm)
        # From the file's coordinates to those of the page as it is shown, which may be rotated.
        self.turn = ctm

    def paint_path(self, *arguments: Any) -> None:
        super().paint_path(*arguments)
        drawn = self.cur_item._objs
        while drawn and isinstance(drawn[-1], LTCurve):
            self.shapes.append(Shape(drawn.pop().bbox, len(self.characters)))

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
        left, baseline = along(angle, x, y)
        right = left + (abs(advance) + self._letter_spacing) * math.hypot(a, b)
        size, direction = abs(font_size * height), round(math.degrees(angle)) % 360
        self.characters.append(
            Piece(character.get_text(), left, right, baseline + rise * height, size, direction)
        )
        return advance


def along(angle: float, x: float, y: float) -> tuple[float, float]:
    """A point of the page, for text at this angle: how far along its line, and how high."""
    cos, sin = math.cos(angle), math.sin(angle)
    return x * cos + y * sin, y * cos - x * sin
