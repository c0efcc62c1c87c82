"""The value of a number, however a locale spells it."""

import re
from decimal import Decimal
from math import prod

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

_SCALES = {
    "hundred": 100,
    "k|thousand|tausend|mille|mil": 10**3,
    "lakhs?": 10**5,
    "m|million(?:s|en)?|mio|mill[oó]n(?:es)?|milh(?:ão|ões)|milion[ei]": 10**6,
    "crores?": 10**7,
    "billion|bn|milliard(?:s|en?)?|mrd": 10**9,
}
# A single letter is left out, since "5 m" is a length.
SCALE = rf"(?:{'|'.join(names.removeprefix('k|').removeprefix('m|') for names in _SCALES)})\b"

# Chinese, Japanese and Korean. A large power multiplies all that stands before it, as in 三千五百万.
_HAN_DIGITS = str.maketrans("〇零一二两兩三四五六七八九", "0012223456789")
_SMALL_POWERS = {"十": 10, "百": 100, "千": 1000, "백": 100, "천": 1000}
_LARGE_POWERS = {"万": 10**4, "萬": 10**4, "만": 10**4, "億": 10**8, "亿": 10**8, "억": 10**8}
_POWER = f"(?:(?!千[克米瓦卡])[{''.join(_SMALL_POWERS | _LARGE_POWERS)}])"
_FIGURE = r"\d+(?:,\d{3})*(?:\.\d+)?"
_HAN_NUMBER = re.compile(
    rf"(?<![\d.,])(?:{_FIGURE}{_POWER}+(?: (?=\d+[백천만]))?)+(?:{_FIGURE})?"
    r"|(?:(?!千[克米瓦卡])[〇零一二两兩三四五六七八九十百千万萬億亿])+"
)
_HAN_CURRENCY = re.compile("円|[欧歐美日]?元|ユーロ|ドル")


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


def scale_of(words: str | None) -> int:
    """A million for "million", and 1 for no words."""
    return prod(
        factor
        for word in (words or "").split()
        for names, factor in _SCALES.items()
        if re.fullmatch(names, word, re.I)
    )


def in_digits(text: str, *, every: bool = False) -> str:
    """The text with 30000 for 3万, and 30 for 三十.

    These characters also make ordinary words, such as 一般 and 万一. So unless `every` is set, a single one,
    or a run that may be such a word, is changed only before a currency.
    """

    def changed(at: re.Match[str]) -> str:
        is_number = len(at[0]) > 1 and re.match("(?!千万|千萬|[万萬]).*[〇十百千万萬億亿백천만억]", at[0])
        if every or is_number or _HAN_CURRENCY.match(text, at.end()):
            # An exponent or trailing zeros would read as other numbers.
            return f"{_han_value(at[0]).normalize():f}"
        return at[0]

    return _HAN_NUMBER.sub(changed, text)


def _han_value(number: str) -> Decimal:
    total = group = figure = Decimal(0)
    for part in re.findall(r"[\d.]+|\S", number.translate(_HAN_DIGITS).replace(",", "")):
        if part in _SMALL_POWERS:
            group, figure = group + (figure or 1) * _SMALL_POWERS[part], Decimal(0)
        elif part in _LARGE_POWERS:
            total += (group + figure or 1) * _LARGE_POWERS[part]
            group = figure = Decimal(0)
        else:
            figure = Decimal(part)
    return total + group + figure
