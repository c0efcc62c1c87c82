"""With no model: the towns that a book certainly names. Whatever is in doubt is left out."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from pathlib import Path

from activities.itinerary.book import Book
from activities.itinerary.gazetteer import TOWNS, Town, gazetteer, km
from activities.itinerary.namesakes import REGION_KM
from activities.itinerary.regions import Regions
from rules.itinerary.journey import chapter_at
from rules.itinerary.records import MIN_QUOTATION, Passage
from rules.itinerary.text import fold

# People follow these words too, but only now and then: they are mostly the subjects of sentences.
_WHERE = {"in", "at", "near", "reach", "reached", "en", "em", "à", "nach"}
_TOWARDS = _WHERE | {"to", "from", "for", "of", "into", "through", "left", "leave", "leaving", "de"}
# After these, "in" and "at" lead to a person.
_ABOUT_A_PERSON = re.compile(
    r"\b(?:believ|belief|confid|trust|faith|interest|delight|pride|hope|look|glanc|gaz|star[ei]|smil"
    r"|laugh|wink|nod|frown|shout|wonder|angry|saw|see|found|no \w)\w*"
    r"(?: up| down| back| \w+ly)? (?:in|at|near) $"
)
# Towns that are also given names or surnames. They count only after words that no person could follow.
_PEOPLE = set(map(fold, Path(__file__).with_name("people.txt").read_text(encoding="utf-8").split()))
_ONLY_A_PLACE = re.compile(
    r"\b(?:(?:arriv|land|liv|lodg|stay|settl)(?:e|es|ed|ing|s)? (?:in|at)|(?:born|slept|died) (?:in|at)"
    r"|(?:city|town|port|streets?) of|(?:train|steamer|ship|road|sailed) (?:to|for|from)) $"
)
# "In March" is no town.
_MONTHS = {
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
}

_CAPITAL = "[" + "".join(filter(str.isupper, map(chr, range(0x250)))) + "]"
_NAME = re.compile(rf"{_CAPITAL}(?<![\w-].)[^\W\d]+(?:(?:[ -]|(?<=St)\. ){_CAPITAL}[^\W\d]+){{0,5}}")
_CHAPTER = re.compile(r"C(?:HAPTER|hapter) (?:[IVXLC]+|\d+)\b")
# These bound the work, whatever the book's length: names weighed, and mentions read of each.
NAMES, SAMPLE = 300, 60


def certain_towns(book: Book) -> list[tuple[str, Town, Passage]]:
    """Those that the book names most come first."""
    mentions = _used_as_towns(book.text)
    namesakes = {name: gazetteer(TOWNS).named(name) for name in mentions}
    cities = {name: towns[0] for name, towns in namesakes.items() if _needs_no_company(name, towns)}
    # Where the story may be set. These only cast doubt, so they need not be certain themselves.
    guesses = cities | {
        name: towns[0]
        for name, towns in namesakes.items()
        if len(_rivals(towns, 20)) == 1 and towns[0].population * len(mentions[name]) >= 100_000
    }
    landmarks = sorted((at, name) for name in cities for at in mentions[name])

    regions = Regions(book.text)
    chosen: dict[Town, str] = {}
    for name, towns in namesakes.items():
        others = [town for other, town in guesses.items() if other != name]
        near = [town for town in _rivals(towns, 100) if _is_near(town, others)]
        if name in cities:
            town = cities[name] if near in ([], [cities[name]]) else None
        else:
            company = [cities[other] for other in _named_beside(mentions[name], landmarks)]
            # A name that is used in passing may mean a village or a ruin, which the list does not have.
            plain = len(mentions[name]) >= 5 or (near == _rivals(towns, 10) and towns[0].population >= 30_000)
            town = near[0] if plain and len(near) == 1 and _belongs(name, near[0], company) else None
        if (
            town
            and regions.allow(name, town, mentions[name])
            and not _may_be_a_person(book.text, name, town, mentions[name])
        ):
            chosen.setdefault(town, name)

    headings = [(found.start(), found[0]) for found in _CHAPTER.finditer(book.text)]
    return [(name, town, _passage(book, name, mentions[name], headings)) for town, name in chosen.items()]


def _used_as_towns(text: str) -> dict[str, list[int]]:
    """Where each town's name stands, most frequent first, if the book uses it as one uses a place's."""
    alone: dict[str, list[int]] = defaultdict(list)
    in_longer_names: Counter[str] = Counter()
    for found in _NAME.finditer(text):
        first, _, rest = found[0].partition(" ")
        name = rest if rest and first.lower() in _TOWARDS else found[0]
        alone[name].append(found.end() - len(name))
        if " " in name:
            in_longer_names.update(name.split()[1:])
    ranked = sorted((name for name in alone if name not in _MONTHS), key=lambda name: -len(alone[name]))
    lower_case, used = Counter(text.split()), {}
    for name in [name for name in ranked if not name.isupper() and gazetteer(TOWNS).named(name)][:NAMES]:
        sample = _sample(alone[name])
        before = [_word_before(text, at) for at in sample if not text.startswith("'", at + len(name))]
        share = sum(word in _TOWARDS for word in before) / len(sample)
        uses = len(alone[name]) + in_longer_names[name] + lower_case[name.lower()]
        if _WHERE & set(before) and share * len(alone[name]) >= 0.6 * uses:
            used[name] = alone[name]
    return used


def _may_be_a_person(text: str, name: str, town: Town, positions: list[int]) -> bool:
    leads = [text[max(at - 40, 0) : at].lower() for at in _sample(positions)]
    as_place = sum(bool(_ONLY_A_PLACE.search(lead)) for lead in leads)
    as_person = sum(bool(_ABOUT_A_PERSON.search(lead)) for lead in leads)
    if fold(name) in _PEOPLE:
        return as_place < 2 or as_person > 0
    # GeoNames' other names for towns include many people's: Jeddah is also Judah.
    return as_person > as_place + len(leads) // 10 or not (
        as_place or len(positions) >= 5 or _is_called(town, name)
    )


def _sample(positions: list[int]) -> list[int]:
    return positions[:: len(positions) // SAMPLE + 1]


def _word_before(text: str, at: int) -> str:
    return text[max(at - 12, 0) : max(at - 1, 0)].rpartition(" ")[2].lstrip("\"'(").lower()


def _needs_no_company(name: str, towns: list[Town]) -> bool:
    """Whether the name means its largest town in any story that is not set near a namesake."""
    city = towns[0]
    if not _is_called(city, name) and any(fold(town.name) == fold(name) for town in _rivals(towns, 100)):
        return False
    if city.is_capital:
        return city.population >= 250_000 and len(_rivals(towns, 10)) == 1
    if city.population >= 1_000_000:
        return len(_rivals(towns, 50)) == 1
    return city.population >= 250_000 and len(towns) == 1 and _is_called(city, name)


def _is_called(town: Town, name: str) -> bool:
    """By its own name or a spelling of it. GeoNames also lists a town under nicknames and its province."""
    from rapidfuzz import fuzz

    return fuzz.ratio(fold(town.name).removesuffix(" city"), fold(name)) >= 70


def _rivals(towns: list[Town], ratio: int) -> list[Town]:
    """The largest, and its namesakes that are neither so many times smaller nor its own suburbs."""
    largest, *others = towns
    return [largest] + [
        t for t in others if t.population * ratio >= largest.population and km(t, largest) > 30
    ]


def _is_near(town: Town, others: list[Town]) -> bool:
    return any(km(town, other) <= REGION_KM for other in others)


def _named_beside(positions: list[int], landmarks: list[tuple[int, str]]) -> list[str]:
    found = []
    for at in _sample(positions):
        n = bisect(landmarks, (at,))
        found += [name for _, name in landmarks[max(n - 2, 0) : n + 2]]
    return found


def _belongs(name: str, town: Town, company: list[Town]) -> bool:
    """Almost any name is some small town's, so one must lie among the cities that are named around it."""
    near = sum(km(town, city) <= REGION_KM for city in company)
    return near > 0 and 3 * near >= len(company) and _is_called(town, name)


def _passage(book: Book, name: str, positions: list[int], headings: list[tuple[int, str]]) -> Passage:
    """The middle one of its plainest mentions, since the first is often in a plan."""
    plain = [at for at in _sample(positions) if _word_before(book.text, at) in _WHERE]
    at = plain[(len(plain) - 1) // 2]
    span = book.sentence(at, at + len(name))
    if (heading := _CHAPTER.match(book.text, span.start)) and span.stop - heading.end() > 2 * MIN_QUOTATION:
        span = slice(book.text.index(" ", heading.end()) + 1, span.stop)
    note = "Named once." if len(positions) == 1 else f"Named {len(positions):,} times."
    return Passage(at=span.start, chapter=chapter_at(headings, at), quotation=book.text[span], note=note)
