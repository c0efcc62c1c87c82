"""The part of a flow's knowledge that bears on a question."""

import re
import sqlite3
import unicodedata
from functools import cache, lru_cache
from threading import Lock

from onlyif import limits
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.respond.passages import passages, sections
from onlyif.engine.words import UNSPACED, fold
from onlyif.flow.flows import Flow

SECTIONS = 8
SECTION_CHARS = 2_000
_searching = Lock()


@cache
def _sections(flow: Flow) -> list[tuple[str, list[str], str]]:
    """Each one's page, headings and text."""
    return [(name, *section) for name, page in flow.knowledge.items() for section in sections(page)]


def _terms(text: str) -> str:
    """Where a script has no spaces, each pair of neighbouring letters stands for a word."""

    def pairs(run: re.Match[str]) -> str:
        return "".join(f" {run[0][n : n + 2]} " for n in range(max(1, len(run[0]) - 1)))

    return UNSPACED.sub(pairs, unicodedata.normalize("NFKC", text))


@cache
def index_of(flow: Flow) -> sqlite3.Connection | None:
    """A full-text index, if the knowledge is too much to show whole. A worker makes it as it starts."""
    whole = limits.KNOWLEDGE_CHARS if len(flow.knowledge) == 1 else SECTIONS * SECTION_CHARS
    if sum(map(len, flow.knowledge.values())) <= whole:
        return None
    index = sqlite3.connect(":memory:", check_same_thread=False)
    # Many scripts write their vowels as marks, which are part of a word.
    tokenizer = "porter unicode61 categories 'L* N* Co M*'"
    index.execute(
        f'CREATE VIRTUAL TABLE passages USING fts5(heading, body, shown UNINDEXED, tokenize="{tokenizer}")'
    )
    rows = (
        (_terms(heading), _terms(passage), f"## {heading}\n{passage}")
        for page, headings, body in _sections(flow)
        for heading in [f"{page}: {' > '.join(headings)}"]
        for passage in passages(body, SECTION_CHARS)
    )
    index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
    return index


# A turn is run again from its top after each round of calls, and would repeat its search each time.
@lru_cache(256)
def relevant(flow: Flow, question: str) -> str:
    if (index := index_of(flow)) is None:
        return "\n\n".join(flow.knowledge.values())
    spaced = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _terms(question).lower())
    # Each word is quoted, so that none is read as the query language.
    words = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(spaced.split()))[:60])
    query = "SELECT shown FROM passages WHERE passages MATCH ? ORDER BY bm25(passages, 4, 1) LIMIT ?"
    with _searching:
        found = index.execute(query, (words or '""', SECTIONS)).fetchall()
    return "\n\n".join(shown for (shown,) in found)


def by_heading(flow: Flow, question: str) -> str | None:
    """With no model: the one section that has a comma-separated term of its heading in the question."""
    words = f" {fold(question)} "
    found = [
        body
        for _, headings, body in _sections(flow)
        if any(f" {fold(term)} " in words for term in "".join(headings[-1:]).split(",") if term.strip())
    ]
    if len(found) != 1:
        return None
    # A list's items and a table's rows keep their lines.
    lines = re.split(r"\n(?= *(?:- |\d+\. )|.* \| )", as_plain_text(found[0]))
    return "\n".join(" ".join(line.split()) for line in lines)
