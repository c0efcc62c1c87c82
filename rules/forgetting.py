"""Which earlier turns hold something that the assistant was asked to forget, and so stay out of prompts."""

import calendar
import hashlib
import json
import re
from collections.abc import Sequence

from rules.assistant import Fact

# A message and its reply.
Turn = tuple[str, str]

# More than the turns that `recent()` gives, and fewer than the characters that it keeps of each.
FINGERPRINTS, FINGERPRINT_CHARS = 24, 1_000
# Words are compared by their start, so that "remind" matches "reminder".
STEM_CHARS = 5
# A shorter number, such as an age or an hour, is in too many turns to tell anything.
NUMBER_DIGITS = 3
# These say nothing of a fact's subject. Without such a list, other languages hide more turns, never fewer.
_COMMON = (
    "a about am an and are as at be by do does for from had has have he her his how i in is it its like "
    "likes me my named no not of on or our s said she that the their them they this to told user want wants "
    "was we were what when where which who will with would you your"
)
_DATES = {name.casefold() for name in (*calendar.day_name, *calendar.month_name)}


def visible(turns: list[Turn], hidden: list[str]) -> list[Turn]:
    return [
        (message, reply)
        for message, reply in turns
        if _fingerprint(message, reply) not in hidden and _fingerprint(message, None) not in hidden
    ]


def also_hiding(hidden: list[str], turns: Sequence[tuple[str, str | None]]) -> list[str]:
    """The turn being answered has None for its reply."""
    new = list(dict.fromkeys(_fingerprint(message, reply) for message, reply in turns))
    return [*(old for old in hidden if old not in new), *new][-FINGERPRINTS:]


def holding(turns: list[Turn], forgotten: Sequence[Fact | str], kept: list[Fact]) -> list[Turn]:
    """The turns that have a name or a number from something forgotten, or half of its words.

    A word of a fact that is kept does not count: forgetting a dentist in Porto leaves other talk of Porto.
    """
    harmless = {stem for fact in kept for stem in _stems(fact.text)}
    harmless_numbers = {number for fact in kept for number in _numbers(fact.text)}
    texts = [one if isinstance(one, str) else one.text for one in forgotten]

    def holds(turn: Turn, text: str) -> bool:
        if _numbers("\n".join(turn)) & (_numbers(text) - harmless_numbers):
            return True
        said, telling = _stems(" ".join(turn)), _stems(text) - harmless
        shared = said & telling
        return bool(shared & _names(text)) or 2 * len(shared) >= len(telling) > 0

    return [turn for turn in turns if any(holds(turn, text) for text in texts)]


def count_unstored(topics: list[str], dropped: list[Fact]) -> int:
    """How many of the things to forget are not plainly among the facts that went."""
    as_turns = [(fact.text, "") for fact in dropped]
    return sum(not holding(as_turns, [topic], []) for topic in topics)


def numbered(turns: list[Turn], numbers: list[int]) -> list[Turn]:
    return [turn for number, turn in enumerate(turns, 1) if number in numbers]


def all_but_last(turns: list[Turn], count: int) -> list[Turn]:
    return turns[: max(len(turns) - count, 0)]


def _fingerprint(message: str, reply: str | None) -> str:
    start = json.dumps([message[:FINGERPRINT_CHARS], reply and reply[:FINGERPRINT_CHARS]])
    return hashlib.sha256(start.encode()).hexdigest()[:12]


def _stems(text: str) -> set[str]:
    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    return {word.removesuffix("s")[:STEM_CHARS] for word in set(words) - set(_COMMON.split())}


def _numbers(text: str) -> set[str]:
    """A number that is written in groups, such as 555-0134, counts both whole and by its groups."""
    joined = re.sub(r"(?<=\d)[ .,-](?=\d)", "", text)
    return {number for number in re.findall(r"\d+", f"{text} {joined}") if len(number) >= NUMBER_DIGITS}


def _names(text: str) -> set[str]:
    """Words with a capital, other than the first word and the names of days and months."""
    later_words = re.findall(r"\w+", text)[1:]
    names = [word for word in later_words if word[0].isupper() and word.casefold() not in _DATES]
    return _stems(" ".join(names))
