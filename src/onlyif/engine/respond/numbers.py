"""The value of a number, however a locale spells it."""

import re
from collections.abc import Iterator
from decimal import Decimal

_SMALL = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_ONES = "|".join(_SMALL.split()[1:10])

# Regular expressions. "One" to "ten" are too common in prose to be taken for amounts without a unit.
UP_TO_TEN = rf"(?:{_ONES}|ten)"
OVER_TEN = rf"(?:(?:{'|'.join(_TENS.split())})(?:[- ](?:{_ONES}))?|{'|'.join(_SMALL.split()[11:])})"
DIGITS = r"\d{1,3}(?:[ '’]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*"


def value_of(number: str, decimal_mark: str) -> Decimal | str:
    """`decimal_mark` decides only "1,200" and "1.200". What is no amount, such as 1.2.3, stays text."""
    if all(word in _WORDS for word in re.split("[- ]", number)):
        return Decimal(sum(_WORDS[word] for word in re.split("[- ]", number)))
    digits = re.sub("[ '’]", "", number)
    for mark in (decimal_mark, ".", ","):
        group = "." if mark == "," else ","
        if re.fullmatch(
            rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d\d\d?)*[{group}]\d{{3}})(?:[{mark}]\d+)?", digits
        ):
            return Decimal(digits.replace(group, "").replace(mark, "."))
    return number


def hours_in(text: str) -> Iterator[int]:
    """What the text's times hold on the other clock: 18 and 0 for "6 PM", and 6 for "18:00"."""
    for hour, minutes, half in re.findall(r"\b(\d\d?)([:.]\d\d)? ?([ap])\.?m\b", text.lower()):
        yield int(hour) % 12 + 12 * (half == "p")
        if not minutes:
            yield 0
    for hour in re.findall(r"\b(1[3-9]|2[0-3]):\d\d\b", text):
        yield int(hour) - 12
