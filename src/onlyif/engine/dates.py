"""Dates and times as people type them in English, for when no model reads the message.

A general date parser finds a date in almost any sentence. These find only what is plainly one, and raise
ValueError, with the reason, where a guess could be wrong. Whether the sentence asks for that date ("not
Monday") is for the caller to judge, from the words that are left.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import TypeVar

T = TypeVar("T")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_RELATIVE = {"day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0, "yesterday": -1}
_MINUTES = {"half past": 30, "quarter past": 15, "quarter after": 15, "quarter to": -15}
_SHORT_YEAR = "I can't be sure of the year, so please give all four digits"

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_TH = r"(?:st|nd|rd|th)"
_DAY = rf"\d\d?{_TH}?\b(?![:.]\d| ?[ap]\.?m\b)"
_WEEKDAY = (
    r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|weds?|thu(?:rs?)?|fri"
    r"|(?:(?<=on )|(?<=this )|(?<=next ))(?:sat|sun)|(?:sat|sun)(?=,? (?:at )?\d))\b\.?"
)
_NUMBER = "|".join(_NUMBERS)
_PART = r"(?:morning|afternoon|evening|(?:to)?night)"
_DATE = re.compile(
    rf"(?<![\w:/.$-])(?:(?P<weekday_too>{_WEEKDAY}),? (?!{_WEEKDAY}))?(?:the )?(?:"
    rf"(?P<iso>\d{{4}}[-/.]\d\d?[-/.]\d\d?)(?!\d)"
    rf"|(?P<a>\d\d?)(?:/|[-.](?=\d\d?[-.]\d))(?P<b>\d\d?)(?:[-/.](?P<numeric_year>\d{{4}}|\d\d))?\b"
    rf"|(?P<named>{_MONTH} (?:the )?{_DAY}|{_DAY}[ -](?:of )?{_MONTH})(?:(?:,? |-)(?P<year>\d{{4}})\b)?"
    rf"|(?P<ordinal>\d\d?){_TH}\b(?: of (?P<which_month>this|next) month)?"
    rf"(?! (?:one|option)\b)"
    rf"|(?P<relative>{'|'.join(_RELATIVE)})\b|(?P<today>this {_PART})"
    rf"|in (?P<count>\d{{1,3}}|an?|{_NUMBER}) (?P<unit>day|week)s?\b"
    rf"|(?:(?P<before>this|next|last|next week,?(?: on)?) )?(?P<weekday>{_WEEKDAY})"
    rf"(?: (?:of )?(?P<after>next|this) week)?"
    rf"|(?P<next_week>next week))"
)
_TIME = re.compile(
    rf"(?:\b(?P<fraction>{'|'.join(_MINUTES)}) "
    rf"|(?P<lead>\b(?:at|around|about|make (?:it|that)|(?:it|that) to|{_PART}) |@ ?))?"
    rf"(?<![\w:/.+$€£-])(?:(?P<noon>noon|midday|midnight)\b|(?P<hour>\d\d?|(?:{_NUMBER})\b)"
    rf"(?:[:h.](?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?| (?P<spoken>fifteen|thirty|forty.five))?"
    rf"(?: ?(?P<half>[ap])\.?m\b"
    rf"|(?P<mark> ?o.?clock|h\b|ish\b| (?:in the|this|at) {_PART})|\b(?![/%]|[-.:,]\d)))"
)


def find_date(text: str, now: datetime) -> date | None:
    """The date in the text. Without a year it is the next such date."""
    return _only({_date(found, now.date()): found[0] for found in _DATE.finditer(_plain(text))})


def find_time(text: str) -> time | None:
    """The time of day in the text. With no other clue, an hour from 1 to 6 is in the afternoon."""
    text = re.sub(rf"\bgood {_PART}", "", _plain(text))
    parts = {part == "morning" for part in re.findall(_PART, text)}
    morning = parts.pop() if len(parts) == 1 else None
    text = _plain(_DATE.sub(lambda found: found[0] if found["today"] else " ", text))
    return _only({_time(found, morning): found[0] for found in _times(text)})


def without_moments(text: str, dates: bool = True, times: bool = True) -> str:
    """The words that are no part of a date or time."""
    text = _plain(_DATE.sub(" ", _plain(text))) if dates else _plain(text)
    for found in _times(text) if times else ():
        text = re.sub(_PART, " ", text.replace(found[0], " ", 1))
    return text


def is_only_a_moment(text: str) -> bool:
    return not re.sub(r"\b(?:on|at|the)\b|[\s.,]", "", without_moments(text))


def _plain(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return re.sub(r"(?<=\d)t(?=\d\d:)", " ", re.sub(r"\b(?:tom+or+ow|tmrw?)\b", "tomorrow", text))


def _times(text: str) -> list[re.Match[str]]:
    """A bare number is an hour only if nothing else is said."""
    alone = re.sub(r"\bplease\b", "", text).strip(" ,.!?")
    return [
        found
        for found in _TIME.finditer(text)
        if found[0] == alone or any(value for name, value in found.groupdict().items() if name != "hour")
    ]


def _only(found: dict[T, str]) -> T | None:
    if len(found) > 1:
        first, second, *_ = (words.strip(" .").removeprefix("at ") for words in found.values())
        raise ValueError(f"I saw both '{first}' and '{second}', and need just one")
    return next(iter(found), None)


def _number(word: str) -> int:
    return int(word) if word.isdecimal() else _NUMBERS.index(word) + 1 if word in _NUMBERS else 1


def _date(found: re.Match[str], today: date) -> date:
    monday = today - timedelta(today.weekday())
    if found["weekday"]:
        weekday = _WEEKDAYS.index(found["weekday"][:3])
        if found["after"] == "next" or "week" in (found["before"] or ""):
            day = monday + timedelta(7 + weekday)
        elif found["before"] == "last":
            day = today - timedelta((today.weekday() - weekday - 1) % 7 + 1)
        else:
            ahead = (weekday - today.weekday()) % 7
            day = today + timedelta(ahead or (0 if "this" in found[0] else 7))
    elif found["next_week"]:
        day = monday + timedelta(7 + _WEEKDAYS.index((found["weekday_too"] or "mon")[:3]))
    elif found["count"]:
        day = today + timedelta(_number(found["count"]) * (7 if found["unit"] == "week" else 1))
    elif found["relative"] or found["today"]:
        day = today + timedelta(_RELATIVE.get(found["relative"], 0))
    else:
        day = _written(found, today)
    if found["weekday_too"] and _WEEKDAYS[day.weekday()] != found["weekday_too"][:3]:
        raise ValueError(f"{day:%B} {day.day}, {day.year} is a {day:%A}, so please give the day again")
    return day


def _has_short_year(found: re.Match[str]) -> bool:
    """Whether two digits follow that could be a year. After "June 3" or a comma, 10 is an hour."""
    after = re.fullmatch(r"(,? ['’]?|-)(\d\d)[ .,!?]*", found.string[found.end() :])
    if not after:
        return False
    may_be_hour = after[1] == ", " or (after[1] == " " and not found["named"][0].isdecimal())
    return int(after[2]) > 23 or not may_be_hour


def _written(found: re.Match[str], today: date) -> date:
    year = found["year"] or found["numeric_year"]
    if found["iso"]:
        year, month, day = re.split(r"\D", found["iso"])
    elif found["a"]:
        month, day = sorted((found["a"], found["b"]), key=int)
        if int(month) < int(day) <= 12:
            raise ValueError(f"{found[0]} could be day/month or month/day, so please name the month")
    elif found["named"]:
        month = str(_MONTHS.index(re.findall(_MONTH, found["named"])[0][:3]) + 1)
        day = re.findall(r"\d+", found["named"])[0]
        if not year and _has_short_year(found):
            raise ValueError(_SHORT_YEAR)
    else:
        month, day = None, found["ordinal"]

    if year and len(year) == 2 and 2000 + int(year) > today.year + 10:
        raise ValueError(_SHORT_YEAR)

    # Each is a year and a month. The first in which the day exists, and has not passed, is meant.
    if year and month:
        months = [(int(year) + 2000 * (len(year) == 2), int(month))]
    elif month:
        months = [(today.year + ahead, int(month)) for ahead in range(9)]
    else:
        span = {"this": [0], "next": [1], None: [0, 1, 2]}[found["which_month"]]
        months = [(today.year + (today.month + n > 12), (today.month + n - 1) % 12 + 1) for n in span]
    for candidate in months:
        with suppress(ValueError):
            if (meant := date(*candidate, int(day))) >= today or len(months) == 1:
                return meant
    raise ValueError(f"there is no such date as {found[0]}")


def _time(found: re.Match[str], morning: bool | None) -> time:
    typed = found["hour"] or ("00" if found["noon"] == "midnight" else "12")
    spoken = {"fif": 15, "thi": 30, "for": 45}.get((found["spoken"] or "")[:3], 0)
    hour, minute = _number(typed), int(found["minute"] or spoken)
    if hour > 23 or minute > 59:
        raise ValueError(f"there is no such time as {found[0].removeprefix('at ')}")
    if found["half"]:
        hour = hour if hour > 12 else hour % 12 + 12 * (found["half"] == "p")
    elif hour < 12 and not typed.startswith("0") and (hour <= 6 if morning is None else not morning):
        hour += 12
    return time(*divmod((hour * 60 + minute + _MINUTES.get(found["fraction"], 0)) % 1440, 60))
