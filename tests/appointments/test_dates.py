from contextlib import suppress
from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlyif.engine.dates import find_date, find_time
from rules.appointments import ZONE, nearest

TUESDAY = datetime(2027, 3, 9, 18, 30, tzinfo=ZONE)
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)

READINGS = {
    "Tomorrow  at 9": "03-10 09:00",
    "tmrw 9": "03-10 09:00",
    "Good morning, the day after tomorrow at 3": "03-11 15:00",
    "this afternoon at 4": "03-09 16:00",
    "Tuesday": "03-16 -",
    "this Tuesday": "03-09 -",
    "last Friday": "03-05 -",
    "Fri next week, half past ten": "03-19 10:30",
    "next week on Thursday": "03-18 -",
    "in two weeks at noon": "03-23 12:00",
    "Wed, March 10th 2027, 9.15 a.m.": "03-10 09:15",
    "10-Mar-2027 14h30": "03-10 14:30",
    "2027-03-10T05:00:00": "03-10 05:00",
    "3/14 at quarter to 1": "03-14 12:45",
    "14.03.2027 at 12am": "03-14 00:00",
    "the 3rd, evening 7": "04-03 19:00",
    "１０ March at two thirty": "03-10 14:30",
    "the 2nd one": "- -",
    "I sat in the sun, it may cost $12.50": "- -",
    "call 510-538-4111 about AP-12AB34CD56": "- -",
}


@pytest.mark.parametrize(("text", "meant"), READINGS.items())
def test_as_people_type_them(text, meant):
    day, clock = find_date(text, TUESDAY), find_time(text)
    assert f"{f'{day:%m-%d}' if day else '-'} {f'{clock:%H:%M}' if clock else '-'}" == meant


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("3/4", "day/month or month/day"),
        ("February 30", "no such date"),
        ("Monday or Friday", "both 'monday' and 'friday'"),
        ("Monday, March 10", "is a Wednesday"),
        ("2pm or 3pm", "both"),
        ("25:00", "no such time"),
    ],
)
def test_what_could_be_guessed_wrong_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        find_date(text, TUESDAY) or find_time(text)


def test_a_date_without_a_year_is_the_next_one_that_exists():
    assert find_date("Feb 29", TUESDAY) == date(2028, 2, 29)
    assert find_date("the 31st", datetime(2027, 4, 2)) == date(2027, 5, 31)
    assert find_date("the 1st", datetime(2027, 12, 2)) == date(2028, 1, 1)


@quick
@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M", "%A, %B %d, %Y at %I:%M %p", "%d %b %Y %I:%M%p", "%I:%M %p on %Y/%m/%d"]
    ),
)
def test_a_written_moment_reads_back(moment, spelling):
    text = moment.strftime(spelling)
    assert (find_date(text, TUESDAY), find_time(text)) == (moment.date(), time(moment.hour, moment.minute))


@quick
@given(st.lists(st.sampled_from([*" ".join(READINGS).split(), "0", "99", "٣", "0000-00-00"]), max_size=6))
def test_any_jumble_is_read_or_refused(words):
    with suppress(ValueError):
        assert isinstance(find_date(" ".join(words), TUESDAY), date | None)
        assert isinstance(find_time(" ".join(words)), time | None)


@quick
@given(st.none() | st.dates(), st.none() | st.times(), st.integers(0, 10_000))
def test_offers_are_free_ahead_and_inside_opening_hours(day, clock, minutes):
    now = TUESDAY + timedelta(minutes=minutes)
    taken = nearest(day, clock, now, [])
    offers = nearest(day, clock, now, taken)
    assert offers and not set(offers) & set(taken)
    assert all(now < slot and time(8) <= slot.time() <= time(17, 45) for slot in offers + taken)
