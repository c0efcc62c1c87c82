"""A PDF's text, spaced as it is on the page. Importing this needs the `documents` extra.

A PDF has no tables, lines or words, only characters at places. Keeping those places keeps each value
under its heading, with no guess at where the columns are.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from pdfminer.converter import PDFLayoutAnalyzer
from pdfminer.layout import LTChar
from pdfminer.pdffont import PDFFont
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager, PDFTextState
from pdfminer.pdfpage import PDFPage
from pdfminer.utils import Matrix

from onlyif.flow.raised import LOWERED, RAISED, starts_with_number

# As shares of the text's size: the gaps that part words, cells and paragraphs.
_WORD_GAP, _CELL_GAP, _PARAGRAPH_GAP = 0.15, 0.8, 3
# As shares of the neighbouring text's size: what counts as smaller, as higher, and as on another line.
_SMALLER, _HIGHER, _OTHER_LINE = 0.85, 0.2, 0.65
# In points: the least and the most that one character of the grid stands for.
_FINEST_GRID, _COARSEST_GRID = 2, 5
# In points too. It keeps a line short, however far off the page its text is drawn.
_WIDEST_PAGE = 5_000
# Hebrew and Arabic letters, without Arabic digits, which run from left to right.
_LEFTWARD = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHTWARD_WORD = rf"[$€£₪]?[^\W{_LEFTWARD}]+%?"
_RIGHTWARD_RUN = re.compile(rf"{_RIGHTWARD_WORD}(?:(?:[-.,:/@٫٬]+|(?<=[A-Za-z]) ){_RIGHTWARD_WORD})*")


@dataclass(frozen=True)
class _Piece:
    """Its place is measured along its own direction, which is in degrees, since text may be turned."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    direction: int


def from_pdf(path: Path) -> str:
    # An empty line ends each page.
    rows = [_cells(line) for pieces in _pages(path) for line in [*_lines(pieces), []]]
    return "\n".join(_on_one_grid(rows)).strip("\n")


def _pages(path: Path) -> Iterator[list[_Piece]]:
    resources = PDFResourceManager()
    with path.open("rb") as file:
        for page in PDFPage.get_pages(file):
            pen = _Pen(resources)
            PDFPageInterpreter(resources, pen).process_page(page)
            yield pen.pieces


class _Pen(PDFLayoutAnalyzer):
    """Notes where each character is drawn. Those that follow each other and look alike make one piece."""

    def __init__(self, resources: PDFResourceManager) -> None:
        super().__init__(resources)
        self.pieces: list[_Piece] = []
        self._after_space = False
        self._letter_spacing = 0.0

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
        cos, sin = math.cos(angle), math.sin(angle)
        left, baseline = x * cos + y * sin, y * cos - x * sin + rise * height
        right = left + (abs(advance) + self._letter_spacing) * math.hypot(a, b)
        size, direction = abs(font_size * height), round(math.degrees(angle)) % 360
        # One character may stand for several letters, which must also be in the order of the page.
        self._add(_Piece(_turned_round(character.get_text()), left, right, baseline, size, direction))
        return advance

    def _add(self, new: _Piece) -> None:
        if new.text.strip():
            last = self.pieces[-1] if self.pieces else None
            if last and _continues(last, new):
                space = " " if self._after_space or _is_apart(last, new) else ""
                self.pieces[-1] = replace(last, text=last.text + space + new.text, right=new.right)
            else:
                self.pieces.append(new)
        self._after_space = new.text.isspace()


def _continues(last: _Piece, new: _Piece) -> bool:
    return (
        last.direction == new.direction
        and abs(new.baseline - last.baseline) <= _HIGHER * last.size
        and min(new.size, last.size) >= _SMALLER * max(new.size, last.size)
        and -0.4 * last.size < new.left - last.right < _CELL_GAP * last.size
    )


def _is_apart(first: _Piece, second: _Piece) -> bool:
    """A space, or an overlap too wide for the two to be one word."""
    gap, size = second.left - first.right, max(first.size, second.size)
    return not -0.4 * size < gap < _WORD_GAP * size


def _lines(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    """From top to bottom. Large, long text founds each line, so that a raised mark finds its own."""
    lines: list[list[_Piece]] = []
    for piece in sorted(pieces, key=lambda one: (-round(one.size), -len(one.text))):
        near = [
            line
            for line in lines
            if line[0].direction == piece.direction
            and abs(line[0].baseline - piece.baseline) <= _OTHER_LINE * line[0].size
        ]
        # Some programs make text bold by drawing it twice.
        if any(_is_copy(piece, other) for line in near for other in line):
            continue
        if free := [line for line in near if not any(_is_stacked(piece, other) for other in line)]:
            min(free, key=lambda line: abs(line[0].baseline - piece.baseline)).append(piece)
        else:
            lines.append([piece])
    above = None
    for line in sorted(lines, key=lambda line: (line[0].direction, -line[0].baseline)):
        if above and not 0 <= above.baseline - line[0].baseline <= _PARAGRAPH_GAP * line[0].size:
            yield []
        above = line[0]
        yield sorted(line, key=lambda one: one.left)


def _is_copy(piece: _Piece, other: _Piece) -> bool:
    distance = math.hypot(piece.left - other.left, piece.baseline - other.baseline)
    return piece.text == other.text and distance < 0.1 * piece.size


def _is_stacked(piece: _Piece, other: _Piece) -> bool:
    size = min(piece.size, other.size)
    overlap = min(piece.right, other.right) - max(piece.left, other.left)
    return overlap > 0.3 * size and abs(piece.baseline - other.baseline) > _HIGHER * size


def _cells(line: list[_Piece]) -> list[_Piece]:
    """Pieces with no more than a space between them are joined."""
    cells: list[_Piece] = []
    for before, piece, after in zip([None, *line], line, [*line[1:], None], strict=False):
        text = _as_drawn(piece, before, after)
        if before is None or not _is_near(before, piece):
            cells.append(replace(piece, text=text))
            continue
        # A mark before a number must not become its first digit.
        is_after_mark = cells[-1].text[-1].isdigit() and text[0].isdecimal() and not _continues(before, piece)
        space = " " if is_after_mark or _is_apart(before, piece) else ""
        cells[-1] = replace(cells[-1], text=cells[-1].text + space + text, right=piece.right)
    return [replace(cell, text=_turned_round(cell.text)) for cell in cells]


def _turned_round(text: str) -> str:
    """Hebrew and Arabic are read from the right. Their numbers and Latin words are not."""
    leftward = len(re.findall(f"[{_LEFTWARD}]", text))
    if leftward <= len(re.findall("[A-Za-z]", text)):
        return re.sub(f"[{_LEFTWARD}]+(?: [{_LEFTWARD}]+)*", lambda run: run[0][::-1], text)
    return _RIGHTWARD_RUN.sub(lambda run: run[0][::-1], text)[::-1]


def _is_near(first: _Piece, second: _Piece) -> bool:
    return second.left - first.right < _CELL_GAP * min(first.size, second.size)


def _as_drawn(piece: _Piece, before: _Piece | None, after: _Piece | None) -> str:
    """A PDF does not say that digits are raised. It only draws them higher than the text beside them."""
    if not starts_with_number(piece.text):
        return piece.text
    neighbours = [before] if before and _is_near(before, piece) else []
    neighbours += [after] if after and _is_near(piece, after) else []
    for other in neighbours:
        if piece.baseline - other.baseline > _HIGHER * other.size and _SMALLER * piece.size < other.size:
            return piece.text.translate(RAISED)
    if before and piece.size < _SMALLER * before.size and not _is_apart(before, piece):
        return piece.text.translate(LOWERED)
    return piece.text


def _grid_step(rows: list[list[_Piece]]) -> float:
    """Fine enough that no cell pushes the next one aside."""
    steps = [
        (following.left - cell.left) / (len(cell.text) + 2)
        for row in rows
        for cell, following in pairwise(row)
        # The narrow dots in a table of contents would stretch the whole file.
        if "...." not in cell.text.replace(" ", "")
    ]
    return max(min([_COARSEST_GRID, *steps]), _FINEST_GRID)


def _on_one_grid(rows: list[list[_Piece]]) -> Iterator[str]:
    cells = [cell for row in rows for cell in row]
    in_tables = [cell for row in rows if len(row) > 1 for cell in row]
    step = _grid_step(rows)
    margins: dict[int, float] = {}
    for cell in cells:
        margins[cell.direction] = min(cell.left, margins.get(cell.direction, math.inf))
    lefts = Counter(round(cell.left) for cell in in_tables)
    rights = Counter(round(cell.right) for cell in in_tables)

    def column(cell: _Piece, place: float) -> int:
        return round(min(place - margins[cell.direction], _WIDEST_PAGE) / step)

    for row in rows:
        line = ""
        for cell in row:
            # Text takes less room on the grid than on paper, so a cell keeps the edge that more others share.
            is_set_right = rights[round(cell.right)] > lefts[round(cell.left)] and len(row) > 1
            start = column(cell, cell.right) - len(cell.text) if is_set_right else column(cell, cell.left)
            line = (f"{line}  " if line else "").ljust(start) + cell.text
        yield line
