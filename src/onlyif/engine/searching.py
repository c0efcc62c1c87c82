"""The full-text search of a flow's pages. It is a lookup, so a turn makes it once, in an activity."""

import asyncio
import re
import sqlite3
import unicodedata
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from onlyif import limits
from onlyif.engine.passages import passages, sections
from onlyif.engine.words import UNSPACED
from onlyif.flow.actions import Lookup, lookup
from onlyif.flow.flows import Flow

SEARCH = "onlyif_search"
PASSAGE_CHARS = 2_000
# The most that one search gives. A folder with no more than this is shown whole.
FOUND_CHARS = 16_000
FOUND_PASSAGES = 30
QUERY_WORDS = 60
# An index serves one search at a time. Those that wait must not hold the threads that other lookups need.
_searcher = ThreadPoolExecutor(1, "onlyif-search")


def search_lookup(flows: Mapping[str, Flow]) -> Lookup[[str, str, list[str]], list[str]]:
    @lookup(name=SEARCH, attempts=2)
    async def search_pages(flow: str, question: str, terms: list[str]) -> list[str]:
        return await asyncio.wrap_future(_searcher.submit(search, flows[flow], question, terms))

    return search_pages


@cache
def is_searched(flow: Flow) -> bool:
    """Whether its pages are too much to show whole."""
    whole = limits.KNOWLEDGE_CHARS if len(flow.knowledge) == 1 else FOUND_CHARS
    return sum(map(len, flow.knowledge.values())) > whole


def _spaced(text: str) -> str:
    """Where a script has no spaces, each pair of neighbouring letters stands for a word."""

    def pairs(run: re.Match[str]) -> str:
        return "".join(f" {run[0][n : n + 2]} " for n in range(max(1, len(run[0]) - 1)))

    return text if text.isascii() else UNSPACED.sub(pairs, unicodedata.normalize("NFKC", text))


def _words(text: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _spaced(text).lower()).split()


@cache
def index_of(flow: Flow) -> sqlite3.Connection:
    """A worker makes it as it starts. It is empty for pages that are shown whole."""
    index = sqlite3.connect(":memory:", check_same_thread=False)
    # Many scripts write their vowels as marks, which are part of a word.
    tokenizer = "porter unicode61 categories 'L* N* Co M*'"
    index.execute(
        f'CREATE VIRTUAL TABLE passages USING fts5(heading, body, shown UNINDEXED, tokenize="{tokenizer}")'
    )
    rows = (
        (_spaced(heading), _spaced(passage), f"## {heading}\n{passage}")
        for name, page in (flow.knowledge.items() if is_searched(flow) else ())
        for headings, body in sections(page)
        for heading in [f"{name}: {' > '.join(headings)}"]
        for passage in passages(body, PASSAGE_CHARS)
    )
    index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
    return index


def search(flow: Flow, question: str, terms: list[str]) -> list[str]:
    """The passages that best match the terms and the question's own words, best first."""
    words = list(dict.fromkeys(_words(" ".join([*terms, question]))))[:QUERY_WORDS]
    # A term of several words counts once more where they stand together, as in a product's name.
    phrases = dict.fromkeys([*words, *(" ".join(_words(term)) for term in terms[:QUERY_WORDS])])
    # Each is quoted, so that none is read as the query language.
    match = " OR ".join(f'"{phrase}"' for phrase in phrases if phrase)
    query = (
        "SELECT shown FROM passages WHERE passages MATCH ? AND rank MATCH 'bm25(4, 1)' ORDER BY rank LIMIT ?"
    )
    ranked = index_of(flow).execute(query, (match or '""', FOUND_PASSAGES)).fetchall()
    found: list[str] = []
    for (passage,) in ranked:
        if not found or sum(map(len, found)) + len(passage) <= FOUND_CHARS:
            found.append(passage)
    return found
