"""A book's text: decoded, without Project Gutenberg's header and footer, and searchable."""

import asyncio
import hashlib
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from math import ceil
from typing import TypeVar

from onlyif import Attachment, InputError, read
from rules.itinerary.records import MAX_QUOTATION, MIN_QUOTATION, Work
from rules.itinerary.text import flatten, shortened

T = TypeVar("T")

HEADER_CHARS, FOOTER_CHARS, TITLE_CHARS = 30_000, 60_000, 200
# A very long book gets longer parts, so that its calls fit in one turn.
PART_CHARS, MAX_PARTS = 24_000, 200

_START = re.compile(
    r"\*{3} ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,400}\*{3}|\*END\*THE SMALL PRINT.*", re.I
)
_END = re.compile(r"(?:\*{3} ?|^)END OF (?:TH(?:E|IS) )?PROJECT GUTENBERG", re.I | re.M)
# A stop after a short word with a capital, as in "Mr." or "St.", ends nothing.
_SENTENCE_END = re.compile(r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!Mrs)[.!?]["']* (?=["']?[^a-z])""")


class Text:
    """Flattened text, in which quotations can be found."""

    def __init__(self, text: str) -> None:
        self.text = text

    def find(self, quotation: str) -> slice | None:
        """Where the book has these whole words, whatever their case, wrapping and style of quotes."""
        needle = _searchable(flatten(quotation)).strip("'. ")
        at = self._searchable.find(needle) if needle else -1
        while at >= 0:
            end = at + len(needle)
            if not (self.text[at - 1 : at].isalnum() or self.text[end : end + 1].isalnum()):
                return slice(at, end + (self.text[end : end + 1] == "."))
            at = self._searchable.find(needle, at + 1)
        return None

    @cached_property
    def _searchable(self) -> str:
        return _searchable(self.text)


class Book(Text):
    """All that is derived from it depends only on `text`, which is what its digest covers."""

    def __init__(self, name: str, data: bytes) -> None:
        whole = _decoded(data).replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
        start = _START.search(whole, 0, HEADER_CHARS)
        first = start.end() if start else 0
        end = _END.search(whole, max(first, len(whole) - FOOTER_CHARS))
        super().__init__(flatten(whole[first : end.start() if end else None]))
        if not re.search(r"[^\W\d]", self.text):
            raise InputError(f"The file {name!r} holds no text of a book. Attach the book as plain text.")

        header = whole[: first or 1_000]
        title, author = _field("Title", header), _field("Author", header)
        opening = flatten(whole[first : first + HEADER_CHARS].lstrip().partition("\n")[0])
        self.work = Work(
            title=title or (opening if 0 < len(opening) <= 50 else "Untitled book"),
            author=author,
            text=hashlib.sha256(self.text.encode()).hexdigest()[:32],
            named_by="book" if title else "caller",
        )

    def parts(self) -> list[slice]:
        """The whole text in even pieces, each ending with a sentence where one is near."""
        count = min(ceil(len(self.text) / PART_CHARS), MAX_PARTS)
        cuts = [0]
        for n in range(1, count):
            aim = len(self.text) * n // count
            end = _SENTENCE_END.search(self.text, aim, aim + 1_000)
            cuts.append(end.end() if end else aim)
        return [slice(start, stop) for start, stop in pairwise([*cuts, len(self.text)])]

    def sentence(self, start: int, end: int) -> slice:
        """The sentence around a span, or as many of its words as a quotation has room for."""
        reach = (MAX_QUOTATION - (end - start)) // 2
        left, right = max(start - reach, 0), end + reach
        opens = [found.end() for found in _SENTENCE_END.finditer(self.text, left, start + 1)]
        first = opens[-1] if opens else left and (self.text.find(" ", left, start) + 1 or start)
        if closing := _SENTENCE_END.search(self.text, max(end, first + MIN_QUOTATION), right):
            return slice(first, closing.end() - 1)
        return slice(
            first, len(self.text) if right >= len(self.text) else max(self.text.rfind(" ", end, right), end)
        )


# Each stage may run on another worker, so each starts from the file. One worker decodes it only once.
_book = lru_cache(maxsize=2)(Book)


async def with_book(file: Attachment, work: Callable[[Book], T]) -> T:
    """Inside a lookup: what `work` makes of the book, in a thread."""
    if not file.media_type.startswith("text/"):
        raise InputError(
            f"The file {file.name!r} is {file.media_type}, not text. Attach the book as plain text."
        )
    data = await read(file)
    return await asyncio.to_thread(lambda: work(_book(file.name, data)))


def _decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Left to choose freely, the detector reads Latin-1 as Central European, and some UTF-8 as Latin-1.
    wide = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"] if b"\0" in data else []
    found = from_bytes(data, cp_isolation=["utf_8", *wide], threshold=100).best()
    return str(found) if found else data.decode("cp1252", "replace")


def _searchable(text: str) -> str:
    # "İ" is the one letter that gets longer in lower case, which would move every later position.
    return text.replace("İ", "I").lower().replace('"', "'").replace("—", "-")


def _field(name: str, header: str) -> str | None:
    found = re.search(rf"^[ \t]*{name}:[ \t]*(\S.*)", header, re.I | re.M)
    return shortened(flatten(found[1]), TITLE_CHARS) if found else None
