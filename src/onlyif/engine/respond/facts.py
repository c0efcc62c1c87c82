"""The numbers and links in a text, each with its unit, so that "30 days" does not allow "$30"."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from onlyif.engine.passages import is_amount, spaced_cells
from onlyif.engine.respond.numbers import DIGITS, OVER_TEN, SCALE, UP_TO_TEN, in_digits, scale_of, value_of
from onlyif.engine.respond.times import date_spellings, time_spellings, with_colons
from onlyif.engine.words import UNSPACED, ascii_digits

_NAMES = {
    "$": "dollars?|bucks?|usd|dólar(?:es)?|ドル|美元|달러",
    "€": "euros?|eur|евро|ユーロ|欧元|歐元|유로",
    "£": "pounds?|gbp",
    "¥": "yen|jpy|円|日元",
    "₹": r"rupees?|inr|rs\.?",
    "%": "percent|prozent",
    "cent": "cents?",
}
UNIT = rf"(?:[$€£¥₹%]|(?<![a-z])(?:{'|'.join(_NAMES.values())})(?![a-z]))"
LINK = r"(?:\w+://|\b[\w+-]+[.@](?=[\w-]*[^\W\d]{2}))[^\s,;)\u3001-\u301f]*[\w/]"
_FACT = re.compile(
    rf"(?P<before>{UNIT} ?)?"
    rf"(?P<number>{DIGITS}|\b{OVER_TEN}\b|\b{UP_TO_TEN}(?= (?:{UNIT}|{SCALE})))"
    # "5m" is a length, and "$5m" is millions. The sign in "2 $40 tickets" belongs to the 40.
    rf"(?P<scale>(?: ?{SCALE})+|k\b|(?(before)m\b|(?!)))?(?P<after>{UNIT}| (?![$€£¥₹]\d){UNIT})?"
    rf"|\b(?:dozen|hundred|thousand|million)\b|{LINK}",
    re.I,
)
# The scripts whose words may touch a link or a number.
_TOUCHING = rf"(?:{UNSPACED.pattern.removesuffix('+')}|[가-힣])"
_TABLE = re.compile(r"^(?:([^|\n]*)\n+)?((?:.*\|.*\n)+)(?=\n*([^|\n]*$)?)", re.M)

# A unit, or "", and a value. What is no amount, such as a link or a date, is text.
Known = set[tuple[str, Decimal | str]]


@dataclass(frozen=True)
class Fact:
    unit: str
    value: Decimal | str
    at: re.Match[str]


def evened(text: str) -> str:
    """The text with one spelling for what has several. The functions below expect it."""
    # Otherwise "$40¹" would become $401, and "1½" 11/2.
    text = re.sub("[²³¹⁰⁴-⁹₀-₉]+|[¼-¾⅐-⅞①-⑳]", r"^\g<0>", text.replace("\u00ad", ""))
    text = in_digits(ascii_digits(unicodedata.normalize("NFKC", text)))
    text = re.sub(rf"(?<=[A-Za-z0-9/])(?<!://)(?={_TOUCHING})|(?<={_TOUCHING})(?=[A-Za-z0-9])", " ", text)
    # "40,- €" is a whole amount.
    return with_colons(re.sub(r"(?<=\d)[.,][-–—]+(?!\d)", "", text))


def _sign(unit: str) -> str:
    return next((sign for sign, names in _NAMES.items() if re.fullmatch(names, unit, re.I)), unit)


def facts_in(text: str, decimal_mark: str) -> Iterator[Fact]:
    for at in _FACT.finditer(text):
        unit = "".join(dict.fromkeys(_sign(one.strip()) for one in (at["before"], at["after"]) if one))
        value = value_of(at["number"].lower(), decimal_mark) if at["number"] else at[0].lower().rstrip("/")
        yield Fact(unit, value * scale_of(at["scale"]) if isinstance(value, Decimal) else value, at)


def known_from(text: str, decimal_mark: str, locale: str) -> Known:
    """All that an answer may say on the strength of this text."""
    facts = list(facts_in(text, decimal_mark))
    known: Known = {(unit, fact.value) for fact in facts for unit in ("", fact.unit)}
    for fact in facts:
        # "3 100" may be two numbers. And the 2 of "2 million" may come with a word that is not known here.
        unit = "" if fact.at["scale"] else fact.unit
        parts = [value_of(part.lower(), decimal_mark) for part in (fact.at["number"] or "").split()]
        known |= {(its, part) for its in ("", unit) for part in parts}
    small = re.findall(rf"\b{UP_TO_TEN}\b|[一二两兩三四五六七八九十]", text.lower())
    for number in [*small, *time_spellings(text), *date_spellings(text, locale)]:
        known.add(("", value_of(in_digits(number, every=True), ".")))
    known |= _ends_of_ranges(text, facts)
    known |= _prices_with_raised_digits(text, facts)
    known |= _cells_with_units(text, decimal_mark)
    known |= _spaced_cells_with_units(text, decimal_mark)
    return known


def _prices_with_raised_digits(text: str, facts: list[Fact]) -> Known:
    """Code cannot tell whether "$9¹³" is $9.13, or $9 with a footnote, so it allows both."""
    known: Known = set()
    for price, raised in pairwise(facts):
        unit = price.unit or raised.unit
        is_raised = re.fullmatch(r"[.,]?\^", text[price.at.end() : raised.at.start()])
        if not is_raised or unit in ("", "%") or not isinstance(price.value, Decimal):
            continue
        known.add((unit, price.value))
        digits = raised.at["number"] or ""
        if re.fullmatch(r"\d\d", digits) and price.value == int(price.value):
            known |= {(its, price.value + Decimal(digits) / 100) for its in ("", unit)}
    return known


def _ends_of_ranges(text: str, facts: list[Fact]) -> Known:
    """Both ends of "$10-20" and "10 to 20%" have the unit."""
    known: Known = set()
    for low, high in pairwise(facts):
        if not (
            isinstance(low.value, Decimal) and isinstance(high.value, Decimal) and low.value < high.value
        ):
            continue
        between = text[low.at.end() : high.at.start()]
        is_range = re.fullmatch(r" ?(?:[-–~〜]|to|bis|à) ?", between)
        if not low.unit and high.at["after"] and is_range:
            known.add((high.unit, low.value))
        # With spaces, as in "$10 - 20 days", it may be no range.
        if low.at["before"] and not high.unit and re.fullmatch("[-–~〜]", between):
            known.add((low.unit, high.value))
        if high.at["scale"] and not low.at["scale"] and is_range:
            known |= {(unit, low.value * scale_of(high.at["scale"])) for unit in ("", low.unit or high.unit)}
    return known


def _cells_with_units(text: str, decimal_mark: str) -> Known:
    """A cell of bare numbers has the unit that its column, its row or the line beside its table names."""
    known: Known = set()
    for above, table, below in _TABLE.findall(f"{text}\n"):
        header, *rows = (line.strip().removeprefix("|").split("|") for line in table.splitlines())
        of_columns, of_table = list(map(_units_named, header)), _units_named(f"{above} {below}")
        for row in rows:
            of_row = _units_named(row[0])
            for cell, of_column in zip(row, of_columns, strict=False):
                units = of_column or of_row or of_table
                if units and not re.search(r"[^\W\d]", cell):
                    bare = [fact.value for fact in facts_in(cell, decimal_mark) if not fact.unit]
                    known |= {(unit, value) for unit in units for value in bare}
    return known


def _spaced_cells_with_units(text: str, decimal_mark: str) -> Known:
    """The same for a table whose columns are set apart by spaces, as a PDF's are."""
    known: Known = set()
    # By place in the line, the units that the nearest label above names.
    of_places: dict[int, set[str]] = {}
    caption = ""
    for line in filter(str.strip, text.splitlines()):
        cells = spaced_cells(line)
        if len(cells) < 2:
            caption = line
            continue
        for cell in cells:
            places = range(*cell.span())
            if re.search(r"[^\W\d]", cell[0]) or not re.search(r"\d", cell[0]):
                # A dash or "n/a" among the numbers is no new heading.
                if (named := _units_named(cell[0])) or not any(map(is_amount, cells)):
                    of_places |= dict.fromkeys(places, named)
                continue
            of_column = {unit for place in places for unit in of_places.get(place, ())}
            units = of_column or _units_named(cells[0][0]) or _units_named(caption)
            bare = [fact.value for fact in facts_in(cell[0], decimal_mark) if not fact.unit]
            known |= {(unit, value) for unit in units for value in bare}
    return known


def _units_named(label: str) -> set[str]:
    """Those that stand without a number, as in "Price ($)". "$ million" is no unit of the bare number."""
    if re.search(rf"\b{SCALE}", label, re.I):
        return set()
    return {_sign(unit) for unit in re.findall(UNIT, _FACT.sub(" ", label), re.I)}
