"""The times and dates in a text, so that an answer may write them in another way."""

import re
from collections.abc import Iterator
from functools import cache

from babel.dates import get_month_names

_HALF = r" ?([ap])\.?m\b"
_MORNING = "午前|上午|早上|오전"
_AFTERNOON = "午後|下午|晚上|오후"
NOON = 12 * 60


def clear_times(text: str) -> Iterator[tuple[int, str]]:
    """Each time that says which half of the day it is in: its minutes since midnight, and its spelling."""
    for at in re.finditer(rf"\b(\d\d?)(?:[:.](\d\d))?{_HALF}", text, re.I):
        yield int(at[1]) % 12 * 60 + int(at[2] or 0) + NOON * (at[3].lower() == "p"), at[0]
    for at in re.finditer(rf"(?:{_MORNING}|({_AFTERNOON})) ?(\d\d?)(?:(?::| [時点點시] +)(\d\d))?", text):
        yield int(at[2]) % 12 * 60 + int(at[3] or 0) + NOON * bool(at[1]), at[0]
    for at in re.finditer(rf"(?<![\d:])(0\d|1[3-9]|2[0-3]):(\d\d)\b(?!{_HALF})", text, re.I):
        yield int(at[1]) * 60 + int(at[2]), at[0]


def possible_times(text: str) -> set[int]:
    """The clear times, and both readings of the others, such as "6:30" and the 9 of "9-5pm"."""
    times = {minutes for minutes, _ in clear_times(text)}
    for pattern in (
        rf"(?<![\d:])([1-9]|1[0-2]):(\d\d)\b(?!{_HALF})",
        rf"(?<![\d:.])(\d\d?)(?:\.(\d\d))? ?(?:[-–]|to|and|or) ?[\d:.]+{_HALF}",
    ):
        for hour, minutes, *_ in re.findall(pattern, text, re.I):
            times |= {int(hour) % 12 * 60 + int(minutes or 0) + half for half in (0, NOON)}
    return times


def with_colons(text: str) -> str:
    """The time "18.30 Uhr" as "18:30 Uhr", so that it is not read as an amount."""
    end_of_range = r"(?: ?(?:[-–]|bis|tot) ?\d\d?(?:[.:]\d\d)?)?"
    return re.sub(rf"(?<![\d.,])(\d\d?)\.([0-5]\d)(?={end_of_range} ?(?:Uhr|uur)\b)", r"\1:\2", text)


def time_spellings(text: str) -> Iterator[str]:
    """The numbers in which its times can be written: 18, 6, 0, 18.00 and 6.00 for "6 PM"."""
    times = {divmod(minutes, 60) for minutes, _ in clear_times(text)}
    times |= {(int(hour), int(minutes)) for hour, minutes in re.findall(r"\b(\d\d?):(\d\d)\b", text)}
    for hour, minutes in times:
        for shown in (hour, hour % 12 or 12):
            yield from (str(shown), str(minutes), f"{shown}.{minutes:02}", f"{shown:02}.{minutes:02}")


@cache
def _months(locale: str) -> dict[str, int]:
    return {
        name.rstrip("."): number
        for language in ("en", locale.replace("-", "_"))
        for names in (
            get_month_names("wide", "format", language),
            get_month_names("wide", "stand-alone", language),
            get_month_names("abbreviated", "format", language),
        )
        for number, name in names.items()
    }


def date_spellings(text: str, locale: str) -> Iterator[str]:
    """The numbers in which its dates can be written: 3 for "March", and 12.03.2027 for "March 12, 2027"."""
    months = _months(locale)
    month = rf"\b(?P<month>{'|'.join(map(re.escape, months))})\b"
    yield from (str(months[name]) for name in re.findall(month, text))
    day, year = r"(?P<day>\d\d?)(?!\d)(?:st|nd|rd|th|er)?", r"(?P<year>\d{4})"
    for pattern in (
        rf"{month}\.? {day}(?:,? {year})?",
        rf"\b{day}\.? (?:of |de )?{month}(?:\.?,? (?:de )?{year})?",
        rf"\b{day}\.(?P<month>\d\d?)\.{year}",
        rf"\b{year} ?[-./年년] *(?P<month>\d\d?) ?[-./月월] *{day}",
    ):
        for at in re.finditer(pattern, text):
            d, m, y = int(at["day"]), months.get(at["month"]) or int(at["month"]), at["year"]
            yield from (str(d), str(m))
            for dd, mm in ((f"{d}", f"{m}"), (f"{d:02}", f"{m:02}")):
                yield f"{dd}.{mm}"
                if y:
                    yield from (y, f"{dd}.{mm}.{y}", f"{dd}.{mm}.{y[2:]}", f"{y}.{mm}.{dd}")
