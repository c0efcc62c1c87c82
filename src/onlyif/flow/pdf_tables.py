"""A PDF has no tables, only texts that stand below each other. This finds their columns."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise

from pypdf import PageObject

# Justified prose has gaps of two spaces.
_CELL = re.compile(r"\S+(?: {1,2}\S+)*")
_LIST_MARK = re.compile(r"\W|\(?\w{1,2}[.)]")


@dataclass(frozen=True)
class Cell:
    text: str
    # Where it starts and ends, in characters from the page's left.
    left: int
    right: int


class Layout:
    """A page's lines as they stand on paper. Side-by-side prose is mixed up there, so it only finds cells."""

    def __init__(self, page: PageObject) -> None:
        self._rows = defaultdict[str, deque[list[Cell]]](deque)
        # A page that pypdf cannot lay out still has its text.
        with suppress(Exception):
            laid_out = page.extract_text(extraction_mode="layout", layout_mode_strip_rotated=False)
            for line in laid_out.splitlines():
                cells = [Cell(found[0], *found.span()) for found in _CELL.finditer(line)]
                self._rows[without_spaces(line)].append(cells)

    def take_cells(self, line: str) -> list[Cell]:
        """Those of the next line on paper that says just this, if it has several."""
        alike = self._rows[without_spaces(line)]
        cells = alike.popleft() if alike else []
        is_list_item = len(cells) == 2 and _LIST_MARK.fullmatch(cells[0].text)
        return cells if len(cells) > 1 and not is_list_item else []


def without_spaces(text: str) -> str:
    return "".join(text.split())


def with_tables(lines: list[tuple[str, list[Cell]]]) -> Iterator[str]:
    """Each line comes with its cells, if it has any. Two or more such lines in a row are a table."""
    for has_cells, group in groupby(lines, key=lambda line: bool(line[1])):
        texts, rows = zip(*group, strict=True)
        if has_cells and len(rows) > 1:
            yield from _as_markdown(list(rows)) or map(_as_spaced, rows)
        else:
            yield from texts


def _as_markdown(rows: list[list[Cell]]) -> list[str] | None:
    """The fullest rows give the columns. None if there is any doubt in which one a cell stands."""
    width = max(map(len, rows))
    fullest = [row for row in rows if len(row) == width]
    columns = [
        (min(cell.left for cell in cells), max(cell.right for cell in cells))
        for cells in zip(*fullest, strict=True)
    ]
    if any(right > next_left for (_, right), (next_left, _) in pairwise(columns)):
        return None
    table = []
    for row in rows:
        texts = [""] * width
        for cell in row:
            places = [n for n, (left, right) in enumerate(columns) if cell.left < right and left < cell.right]
            if len(places) != 1 or texts[places[0]]:
                return None
            texts[places[0]] = cell.text.replace("|", "¦")
        table.append(texts)
    table.insert(1, ["---"] * width)
    return [f"| {' | '.join(texts)} |" for texts in table]


def _as_spaced(row: list[Cell]) -> str:
    line = ""
    for cell in row:
        line = (f"{line}  " if line else "").ljust(cell.left) + cell.text
    return line
