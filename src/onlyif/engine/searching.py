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
_JOINED = re.compile(f"{UNSPACED.pattern}|[가-힣]+")
_HAN = "[\u3400-\u9fff]"
# A Chinese character, or the first syllable of a Korean word.
_WORD_LETTER = re.compile(f"{_HAN}|(?<![가-힣])[가-힣]")
# In Japanese, such a word stands between kana, as 猫 does in 猫は.
_LONE_HAN = re.compile(f"(?<!{_HAN}){_HAN}(?!{_HAN})")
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


def _evened(text: str) -> str:
    """Without what a reader takes for no difference, such as a soft hyphen or a footnote's mark."""
    text = re.sub(r"\u00ad\n?|[\u200d\u2060\ufeff]", "", text)
    return unicodedata.normalize("NFKC", re.sub("[²³¹⁰⁴-⁹™]+", " ", text)).casefold()


def _spaced(text: str) -> str:
    """Where words or their endings have no space between them, each pair of letters stands for a word."""

    def pairs(run: re.Match[str]) -> str:
        return "".join(f" {run[0][n : n + 2]} " for n in range(max(1, len(run[0]) - 1)))

    return text if text.isascii() else _JOINED.sub(pairs, _evened(text))


def _letters(text: str) -> str:
    """The letters that can be a word alone, which no pair would match."""
    return "" if text.isascii() else " ".join(_WORD_LETTER.findall(_evened(text)))


def _words(text: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _spaced(text).lower()).split()


@cache
def index_of(flow: Flow) -> sqlite3.Connection:
    """A worker makes it as it starts. It is empty for pages that are shown whole."""
    index = sqlite3.connect(":memory:", check_same_thread=False)
    # Many scripts write their vowels as marks, which are part of a word.
    tokenizer = "porter unicode61 categories 'L* N* Co M*'"
    index.execute(
        "CREATE VIRTUAL TABLE passages "
        f'USING fts5(heading, body, letters, shown UNINDEXED, tokenize="{tokenizer}")'
    )
    rows = (
        (_spaced(heading), _spaced(passage), _letters(f"{heading} {passage}"), f"## {heading}\n{passage}")
        for name, page in (flow.knowledge.items() if is_searched(flow) else ())
        for headings, body in sections(page)
        for heading in [f"{name}: {' > '.join(headings)}"]
        for passage in passages(body, PASSAGE_CHARS)
    )
    index.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
    return index


def search(flow: Flow, question: str, terms: list[str]) -> list[str]:
    """The passages that best match the terms and the question's own words, best first."""
    asked = " ".join([*terms, question])
    words = list(dict.fromkeys([*_words(asked), *_LONE_HAN.findall(asked)]))[:QUERY_WORDS]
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
