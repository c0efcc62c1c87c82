"""A stretch of time, from the ways in which people write one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from math import inf

from onlyif.errors import InputError

# Text, a whole day, a moment (UTC if it has no zone), or how long ago. None leaves that end open.
When = str | date | datetime | timedelta | None

_DAY = timedelta(days=1)
_AGO = re.compile(r"(\d+) ?(h|hours?|d|days?|w|weeks?)( ago)?")
_UNITS = {"h": timedelta(hours=1), "d": _DAY, "w": 7 * _DAY}
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)(?:[t ](\d\d?):(.+))?)?")


@dataclass(frozen=True)
class Period:
    """It includes `since`, and not `until`."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, moment: datetime) -> bool:
        return (self.since is None or self.since <= moment) and (self.until is None or moment < self.until)

    def timestamps(self) -> tuple[float, float]:
        return self.since.timestamp() if self.since else -inf, self.until.timestamp() if self.until else inf


def period_of(since: When, until: When, now: datetime) -> Period:
    """A day or a month counts whole, at either end."""
    start, _ = _bounds("since", since, now)
    _, end = _bounds("until", until, now)
    if start and end and start >= end:
        raise InputError(f"The period is empty: since ({since}) is not before until ({until}).")
    return Period(start, end)


def _bounds(name: str, when: When, now: datetime) -> tuple[datetime | None, datetime | None]:
    if when is None or (isinstance(when, str) and not when.strip()):
        return None, None
    with suppress(ValueError, OverflowError):
        return _span(when, now.astimezone(UTC))
    raise InputError(
        f"{name} cannot be {str(when)[:60]!r}. Write a day with its year first (2027-03-01), a month "
        "(2027-03), a time (2027-03-01T09:30, UTC unless it ends like +01:00), today, yesterday, "
        "or how long ago (12h, 7d, 2w)."
    )


def _span(when: str | date | timedelta, now: datetime) -> tuple[datetime, datetime]:
    """When it begins and ends, which for a moment is the same."""
    if isinstance(when, str):
        return _span_of_text(" ".join(when.lower().split()), now)
    if isinstance(when, timedelta):
        return now - when, now - when
    if isinstance(when, datetime):
        moment = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
        return moment, moment
    midnight = datetime(when.year, when.month, when.day, tzinfo=UTC)
    return midnight, midnight + _DAY


def _span_of_text(text: str, now: datetime) -> tuple[datetime, datetime]:
    named = {"now": now, "today": now.date(), "yesterday": now.date() - _DAY}
    if text in named:
        return _span(named[text], now)
    if ago := _AGO.fullmatch(text):
        return _span(int(ago[1]) * _UNITS[ago[2][0]], now)
    if not (written := _DATE.fullmatch(text)):
        raise ValueError(text)
    year, month, day, hour, rest = written.groups()
    first = date(int(year), int(month), int(day or 1))
    if hour:
        rest = re.sub(r" ?(utc|z)$", "+00:00", rest)
        return _span(datetime.fromisoformat(f"{first}T{hour:0>2}:{rest}"), now)
    start, end = _span(first, now)
    return start, end if day else (start + 31 * _DAY).replace(day=1)
