"""A PDF's text, with its tables and raised digits. Importing this needs the `documents` extra.

A PDF does not say that text is raised. It only draws it smaller or higher than the text beside it.
"""

import math
from dataclasses import dataclass, field, replace
from html import escape
from itertools import accumulate
from typing import Any

from bs4 import BeautifulSoup
from pypdf import PageObject, PdfReader, mult
from pypdf.generic import ContentStream, NameObject

from onlyif.flow.documents import set_raised_digits_apart
from onlyif.flow.pdf_tables import Cell, Layout, with_tables, without_spaces

# As shares of the neighbouring text's size: what counts as smaller, and as higher.
_SMALLER, _HIGHER = 0.85, 0.2
_CELL_END = "\t"
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
# It moves nothing, but pypdf reports the text before it and the text after it separately.
_BREAK = ([1, 0, 0, 1, 0, 0], b"cm")


@dataclass(frozen=True)
class _Piece:
    text: str
    size: float
    baseline: float


def from_pdf(reader: PdfReader) -> str:
    paragraphs, rows = list[str](), list[list[Cell]]()
    for page in reader.pages:
        layout = Layout(page)
        # An empty line ends each page.
        for line in [*_lines_of(page, reader), []]:
            cells = layout.take_cells("".join(piece.text for piece in line))
            paragraphs.append(f"<p>{_as_html(_with_cell_ends(line, cells))}</p>")
            rows.append(cells)
    soup = BeautifulSoup(f"<pre>{''.join(paragraphs)}</pre>", "html.parser")
    set_raised_digits_apart(soup)
    lines = []
    for paragraph, cells in zip(soup.select("p"), rows, strict=True):
        whole = paragraph.get_text()
        texts = [text.strip() for text in whole.split(_CELL_END)]
        read = [replace(cell, text=text) for cell, text in zip(cells, texts, strict=False)]
        lines.append((" ".join(texts) if cells else whole, read))
    return "\n".join(with_tables(lines)).strip("\n")


def _with_cell_ends(line: list[_Piece], cells: list[Cell]) -> list[_Piece]:
    """The layout spaces a line differently, so its cells are found by counting the other characters."""
    ends = set(accumulate(len(without_spaces(cell.text)) for cell in cells[:-1]))
    marked, seen = [], 0
    for piece in line:
        text = ""
        for character in piece.text.replace(_CELL_END, " "):
            text += character
            if not character.isspace():
                seen += 1
                text += _CELL_END if seen in ends else ""
        marked.append(replace(piece, text=text))
    return marked


def _lines_of(page: PageObject, reader: PdfReader) -> list[list[_Piece]]:
    if page.get("/Contents"):
        page[NameObject("/Contents")] = _with_breaks(page["/Contents"], reader)
    _put_breaks_in_forms(page, reader)
    pen = _Pen()
    page.extract_text(visitor_operand_after=pen.follow, visitor_text=pen.write)
    return pen.lines


def _with_breaks(stream: Any, reader: PdfReader) -> ContentStream:
    """pypdf reports text anew when the font changes. Make it do so when the height or the scale does."""
    content, operations, last_matrix = ContentStream(stream, reader, "bytes"), list[Any](), None
    for operands, operator in content.operations:
        changes_height = operator == b"Ts" or (operator in (b"Td", b"TD") and any(operands[1:]))
        if operator == b"Tm":
            # Its fifth number only moves along the line.
            matrix = (*operands[:4], *operands[5:])
            changes_height, last_matrix = matrix != last_matrix, matrix
        if changes_height:
            operations.append(_BREAK)
        operations.append((operands, operator))
    content.operations = operations
    return content


def _put_breaks_in_forms(owner: Any, reader: PdfReader) -> None:
    """A form is a part of a page that has content of its own."""
    objects = _dictionary_at(_dictionary_at(owner, "/Resources"), "/XObject")
    for name in objects:
        form = _dictionary_at(objects, name)
        if form.get("/Subtype") == "/Form" and not isinstance(form, ContentStream):
            objects[name] = content = _with_breaks(form, reader)
            content.update({key: form[key] for key in form if key in ("/Subtype", "/Resources", "/Matrix")})
            _put_breaks_in_forms(content, reader)


def _dictionary_at(owner: Any, key: str) -> Any:
    return owner[key] if key in owner and isinstance(owner[key], dict) else {}


@dataclass
class _Pen:
    """Follows pypdf through a page, and notes how large and how high each piece of text is drawn."""

    lines: list[list[_Piece]] = field(default_factory=lambda: [[]])
    # How far text is raised, and the values that were saved with the graphics state.
    rise: float = 0
    saved_rises: list[float] = field(default_factory=list)
    # Of the text that was drawn last.
    scale: float = 1
    baseline: float = 0

    def follow(self, operator: bytes, operands: Any, page_matrix: Any, text_matrix: Any) -> None:
        if operator == b"Ts" and operands:
            self.rise = float(operands[0])
        elif operator == b"q":
            self.saved_rises.append(self.rise)
        elif operator == b"Q" and self.saved_rises:
            self.rise = self.saved_rises.pop()
        elif operator in _SHOWS_TEXT:
            # Height is measured in the text's own upward direction, since a page may be turned.
            _, _, up_x, up_y, x, y = mult(text_matrix, page_matrix)
            self.scale = math.hypot(up_x, up_y) or 1
            self.baseline = (x * up_x + y * up_y) / self.scale + self.rise * self.scale

    def write(self, text: str, page_matrix: Any, text_matrix: Any, font: Any, font_size: float) -> None:
        for number, part in enumerate(text.split("\n")):
            if number:
                self.lines.append([])
            if part:
                _add(self.lines[-1], _Piece(part, abs(font_size) * self.scale, self.baseline))


def _add(line: list[_Piece], piece: _Piece) -> None:
    """Text that is drawn alike makes one piece."""
    if line and (piece.text.isspace() or not (_tag_beside(piece, line[-1]) or _tag_beside(line[-1], piece))):
        line[-1] = replace(line[-1], text=line[-1].text + piece.text)
    else:
        line.append(piece)


def _tag_beside(piece: _Piece, neighbour: _Piece) -> str | None:
    is_higher = piece.baseline - neighbour.baseline > _HIGHER * neighbour.size
    if is_higher and _SMALLER * piece.size < neighbour.size:
        return "sup"
    return "sub" if piece.size < _SMALLER * neighbour.size else None


def _as_html(line: list[_Piece]) -> str:
    html = ""
    for place, piece in enumerate(line):
        neighbours = [*line[max(place - 1, 0) : place], *line[place + 1 : place + 2]]
        tag = next(filter(None, (_tag_beside(piece, neighbour) for neighbour in neighbours)), None)
        text = escape(piece.text)
        if tag and (word := text.strip()):
            text = text.replace(word, f"<{tag}>{word}</{tag}>", 1)
        html += text
    return html
