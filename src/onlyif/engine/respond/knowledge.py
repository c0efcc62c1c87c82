"""The part of a flow's knowledge that bears on a question."""

import re
import sqlite3
from functools import cache
from threading import Lock

from onlyif import limits
from onlyif.engine.words import fold
from onlyif.flow.flows import Flow

SECTIONS = 8
SECTION_CHARS = 2_000
_searching = Lock()


@cache
def _sections(flow: Flow) -> list[tuple[str, str, str]]:
    """Each one's page, heading and text."""
    return [
        (name, heading.lstrip("# ").strip(), body.strip())
        for name, page in flow.knowledge.items()
        for heading, body in re.findall(r"^(#+[^\S\n].*\n)?((?:(?!#+[^\S\n]).*\n)*)", f"{page}\n", re.M)
        if body.strip()
    ]


@cache
def index_of(flow: Flow) -> sqlite3.Connection | None:
    """A full-text index, if the knowledge is too much to show whole. A worker makes it as it starts."""
    whole = limits.KNOWLEDGE_CHARS if len(flow.knowledge) == 1 else SECTIONS * SECTION_CHARS
    if sum(map(len, flow.knowledge.values())) <= whole:
        return None
    index = sqlite3.connect(":memory:", check_same_thread=False)
    index.execute("CREATE VIRTUAL TABLE passages USING fts5(heading, body, tokenize='porter unicode61')")
    passages = [
        (f"{page}: {heading}", passage)
        for page, heading, body in _sections(flow)
        for passage in re.findall(rf".{{1,{SECTION_CHARS}}}(?:\n\n|\Z)|.{{1,{SECTION_CHARS}}}", body, re.S)
    ]
    index.executemany("INSERT INTO passages VALUES (?, ?)", passages)
    return index


def relevant(flow: Flow, question: str) -> str:
    if (index := index_of(flow)) is None:
        return "\n\n".join(flow.knowledge.values())
    # Each word is quoted, so that none is read as the query language.
    words = " OR ".join(
        f'"{word}"' for word in list(dict.fromkeys(re.findall(r"\w+", question.lower())))[:60]
    )
    query = "SELECT heading, body FROM passages WHERE passages MATCH ? ORDER BY bm25(passages, 4, 1) LIMIT ?"
    with _searching:
        found = index.execute(query, (words or '""', SECTIONS)).fetchall()
    return "\n\n".join(f"## {heading}\n{body}" for heading, body in found)


def by_heading(flow: Flow, question: str) -> str | None:
    """With no model: the one section that has a comma-separated term of its heading in the question."""
    words = f" {fold(question)} "
    found = [
        body
        for _, heading, body in _sections(flow)
        if any(f" {fold(term)} " in words for term in heading.split(",") if term.strip())
    ]
    return " ".join(found[0].split()) if len(found) == 1 else None
