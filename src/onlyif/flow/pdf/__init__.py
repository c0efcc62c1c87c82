"""A PDF's text, spaced as it is on the page. Importing this needs the `documents` extra.

A PDF has no tables, lines or words, only characters at places. Keeping those places keeps each value
under its heading, with no guess at where the columns are.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from onlyif.flow.pdf.characters import Page, Piece, pages
from onlyif.flow.pdf.strikes import struck_out
from onlyif.flow.raised import LOWERED, RAISED, starts_with_number

# As shares of the text's size: the gaps that part words, cells and paragraphs.
_WORD_GAP, _CELL_GAP, _PARAGRAPH_GAP = 0.15, 0.8, 3
# Likewise: a little less than a space in the usual fonts.
_NARROW_SPACE = 0.22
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


def from_pdf(path: Path) -> str:
    # An empty line ends each page.
    rows = [_cells(line) for page in pages(path) for line in [*_lines(_pieces(page)), []]]
    return "\n".join(_on_one_grid(rows)).strip("\n")


def _pieces(page: Page) -> list[Piece]:
    """Characters that follow each other and look alike make one piece."""
    pieces: list[Piece] = []
    is_after_space = False
    for character in _with_strikes_marked(page):
        if (text := character.text).strip():
            last = pieces[-1] if pieces else None
            if last and _continues(last, character):
                space = " " if is_after_space or _is_apart(last, character) else ""
                pieces[-1] = replace(last, text=last.text + space + text, right=character.right)
            else:
                pieces.append(character)
        is_after_space = text.isspace()
    return pieces


def _with_strikes_marked(page: Page) -> list[Piece]:
    """Markdown's mark cannot reach across cells or lines, so each gets its own."""
    struck = struck_out(page)

    def are_struck_together(first: Piece, second: Piece) -> bool:
        is_same_line = abs(first.baseline - second.baseline) <= _OTHER_LINE * max(first.size, second.size)
        follows = first.left < second.left and _is_near(first, second)
        return {first, second} <= struck and is_same_line and follows

    # One character may stand for several letters, which must also be in the order of the page.
    characters = [replace(one, text=_turned_round(one.text)) for one in page.characters]
    inked = [(place, one) for place, one in enumerate(page.characters) if one.text.strip()]
    for number, (place, one) in enumerate(inked):
        if one in struck:
            goes_on_from = number > 0 and are_struck_together(inked[number - 1][1], one)
            goes_on_to = number + 1 < len(inked) and are_struck_together(one, inked[number + 1][1])
            opening, closing = "" if goes_on_from else "~~", "" if goes_on_to else "~~"
            characters[place] = replace(one, text=opening + characters[place].text + closing)
    return characters


def _continues(last: Piece, new: Piece) -> bool:
    return (
        last.direction == new.direction
        and abs(new.baseline - last.baseline) <= _HIGHER * last.size
        and min(new.size, last.size) >= _SMALLER * max(new.size, last.size)
        and -0.4 * last.size < new.left - last.right < _CELL_GAP * last.size
    )


def _is_apart(first: Piece, second: Piece) -> bool:
    """A space, or an overlap too wide for the two to be one word."""
    gap, size = second.left - first.right, max(first.size, second.size)
    # The space may be the smaller text's.
    word_gap = min(_WORD_GAP * size, _NARROW_SPACE * min(first.size, second.size))
    return not -0.4 * size < gap < word_gap


def _lines(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """From top to bottom. Large, long text founds each line, so that a raised mark finds its own."""
    lines: list[list[Piece]] = []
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


def _is_copy(piece: Piece, other: Piece) -> bool:
    distance = math.hypot(piece.left - other.left, piece.baseline - other.baseline)
    return piece.text == other.text and distance < 0.1 * piece.size


def _is_stacked(piece: Piece, other: Piece) -> bool:
    size = min(piece.size, other.size)
    overlap = min(piece.right, other.right) - max(piece.left, other.left)
    return overlap > 0.3 * size and abs(piece.baseline - other.baseline) > _HIGHER * size


def _cells(line: list[Piece]) -> list[Piece]:
    """Pieces with no more than a space between them are joined."""
    cells: list[Piece] = []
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


def _is_near(first: Piece, second: Piece) -> bool:
    return second.left - first.right < _CELL_GAP * min(first.size, second.size)


def _as_drawn(piece: Piece, before: Piece | None, after: Piece | None) -> str:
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


def _grid_step(rows: list[list[Piece]]) -> float:
    """Fine enough that no cell pushes the next one aside."""
    steps = [
        (following.left - cell.left) / (len(cell.text) + 2)
        for row in rows
        for cell, following in pairwise(row)
        # The narrow dots in a table of contents would stretch the whole file.
        if "...." not in cell.text.replace(" ", "")
    ]
    return max(min([_COARSEST_GRID, *steps]), _FINEST_GRID)


def _on_one_grid(rows: list[list[Piece]]) -> Iterator[str]:
    cells = [cell for row in rows for cell in row]
    in_tables = [cell for row in rows if len(row) > 1 for cell in row]
    step = _grid_step(rows)
    margins: dict[int, float] = {}
    for cell in cells:
        margins[cell.direction] = min(cell.left, margins.get(cell.direction, math.inf))
    lefts = Counter(round(cell.left) for cell in in_tables)
    rights = Counter(round(cell.right) for cell in in_tables)

    def column(cell: Piece, place: float) -> int:
        return round(min(place - margins[cell.direction], _WIDEST_PAGE) / step)

    for row in rows:
        line = ""
        for cell in row:
            # Text takes less room on the grid than on paper, so a cell keeps the edge that more others share.
            is_set_right = rights[round(cell.right)] > lefts[round(cell.left)] and len(row) > 1
            start = column(cell, cell.right) - len(cell.text) if is_set_right else column(cell, cell.left)
            line = (f"{line}  " if line else "").ljust(start) + cell.text
        yield line
