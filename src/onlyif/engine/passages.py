"""Cutting a Markdown page into parts that can each be understood alone."""

import re
from collections.abc import Iterator
from itertools import groupby

_SECTION = re.compile(r"^(?:(#+)[^\S\n](.*)\n)?((?:(?!#+[^\S\n]).*\n)*)", re.M)
# A header, the rule under it, and the rows.
_TABLE = re.compile(r"^(.*\|.*\n[ |:]*-[-:| ]*\n)((?:.*\|.*\n)+)", re.M)
# In a table whose columns are set apart by spaces: the most lines that its header has, and the most lines
# of other text, such as a page's footer, after which it can go on.
_HEADER_LINES, _BREAK_LINES = 3, 6


def sections(page: str) -> Iterator[tuple[list[str], str]]:
    """Each one's headings, outermost first, and its text."""
    above: dict[int, str] = {}
    for marks, heading, body in _SECTION.findall(f"{page}\n"):
        if marks:
            above = {level: one for level, one in above.items() if level < len(marks)}
            above[len(marks)] = heading.strip()
        if body.strip():
            yield list(above.values()), _trimmed(body)


def passages(text: str, chars: int) -> Iterator[str]:
    """Parts of about `chars` characters. A table is cut between rows, and each part has its header."""
    if len(text) <= chars:
        yield text
        return
    pieces = _TABLE.split(f"{text}\n")
    for prose in pieces[::3]:
        yield from _with_spaced_headers(_trimmed(prose), chars)
    for header, rows in zip(pieces[1::3], pieces[2::3], strict=True):
        # A row that is longer than the limit stays whole, up to ten times that.
        for part in re.findall(rf"(?s:.{{1,{chars}}})\n|.{{1,{10 * chars}}}\n?", rows):
            yield header + part.rstrip()


def _trimmed(text: str) -> str:
    """The first line keeps its indent, which may say in which column it stands."""
    return re.sub(r"\A\s*\n", "", text).rstrip()


def _with_spaced_headers(text: str, chars: int) -> Iterator[str]:
    """A part that begins within a table of spaced columns gets that table's header."""
    headers = list(_header_above_each(text.split("\n")))
    cuts = (rf".{{1,{chars}}}(?:{end})" for end in (r"\n\n|\Z", r"\n", r"\s", ""))
    line = 0
    for part in re.findall("|".join(cuts), text, re.S):
        has_rows = any(map(_is_row, part.split("\n")[:_BREAK_LINES]))
        yield "\n".join([*headers[line], part]) if has_rows else part
        line += part.count("\n")


def _header_above_each(lines: list[str]) -> Iterator[list[str]]:
    header: list[str] = []
    other_lines = 0
    for are_rows, group in groupby(lines, _is_row):
        run = list(group)
        # One row alone may be a page's footer.
        if not are_rows or (len(run) == 1 and header and not _has_amount(run[0])):
            for line in run:
                other_lines += bool(line.strip())
                header = header if other_lines <= _BREAK_LINES else []
                yield header
            continue
        other_lines = 0
        # Rows that start with amounts carry on the table before them.
        is_header = not header or not _has_amount(run[0])
        header = [] if is_header else header
        for line in run:
            yield header
            is_header = is_header and (not header or not _has_amount(line))
            if is_header and len(header) < _HEADER_LINES:
                header = [*header, line]


def spaced_cells(line: str) -> list[re.Match[str]]:
    return list(re.finditer(r"\S+(?: \S+)*", line))


def is_amount(cell: re.Match[str]) -> bool:
    """A number with no words. A year is more likely a heading."""
    return bool(re.fullmatch(r"(?!(?:19|20)\d\d$)\W*\d[\W\d⁰¹²³⁴-⁹₀-₉]*", cell[0]))


def _is_row(line: str) -> bool:
    return bool(re.search(r"\S {3,}\S", line))


def _has_amount(row: str) -> bool:
    return any(map(is_amount, spaced_cells(row)))
