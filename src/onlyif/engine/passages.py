"""Cutting a Markdown page into parts that can each be understood alone."""

import re
from collections.abc import Iterator

_SECTION = re.compile(r"^(?:(#+)[^\S\n](.*)\n)?((?:(?!#+[^\S\n]).*\n)*)", re.M)
# A header, the rule under it, and the rows.
_TABLE = re.compile(r"^(.*\|.*\n[ |:]*-[-:| ]*\n)((?:.*\|.*\n)+)", re.M)


def sections(page: str) -> Iterator[tuple[list[str], str]]:
    """Each one's headings, outermost first, and its text."""
    above: dict[int, str] = {}
    for marks, heading, body in _SECTION.findall(f"{page}\n"):
        if marks:
            above = {level: one for level, one in above.items() if level < len(marks)}
            above[len(marks)] = heading.strip()
        if body.strip():
            yield list(above.values()), body.strip()


def passages(text: str, chars: int) -> Iterator[str]:
    """Parts of about `chars` characters. A table is cut between rows, and each part has its header."""
    if len(text) <= chars:
        yield text
        return
    pieces = _TABLE.split(f"{text}\n")
    for prose in pieces[::3]:
        cuts = (rf".{{1,{chars}}}(?:{end})" for end in (r"\n\n|\Z", r"\n", r"\s", ""))
        yield from re.findall("|".join(cuts), prose.strip(), re.S)
    for header, rows in zip(pieces[1::3], pieces[2::3], strict=True):
        # A row that is longer than the limit stays whole, up to ten times that.
        for part in re.findall(rf"(?s:.{{1,{chars}}})\n|.{{1,{10 * chars}}}\n?", rows):
            yield header + part.rstrip()
