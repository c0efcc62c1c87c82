"""What a model is given to read, and what code keeps of its reports."""

import re
import textwrap
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activities.itinerary import book as books
from activities.itinerary.book import Book, Text
from activities.itinerary.reading import checked
from onlyif.flow.calls import Result
from rules.itinerary.records import Reading
from rules.itinerary.text import shortened

NOTHING = {"headings": [], "places": []}


def offered(desk):
    [call] = desk.last.called("generate_route")
    return {place["name"]: place for place in call["input"]["book"]["places"]}


async def test_only_visited_places_are_offered_in_the_books_order_with_their_chapters(desk, lantern, draft):
    await desk.run(lantern, {"generate_route": draft()})

    assert [(name, place["passages"][0]["chapter"]) for name, place in offered(desk).items()] == [
        ("Lisbon", "CHAPTER I"),
        ("Évora", "CHAPTER I"),
        ("Spain", "CHAPTER II"),
        ("Salamanca", "CHAPTER II"),
        ("Roncevaux Pass", "CHAPTER II"),
        ("Paris", "CHAPTER III"),
    ]


async def test_parts_are_read_together_and_a_chapter_runs_on_into_the_next(desk, lantern, draft, monkeypatch):
    monkeypatch.setattr(books, "PART_CHARS", 300)

    reply = await desk.run(lantern, {"generate_route": draft()}, repairs=0)

    assert ["read_part"] * 4 in [[call.name for call in decision.calls] for decision in desk.last.decisions]
    text = Book("", lantern.encode()).text
    for stop, chapter in zip(reply.state["route"]["stops"], ["I", "I", "II", "III"], strict=True):
        start, end = map(int, re.findall(r"\d+", stop["evidence"][0]["locator"]))
        assert (text[start:end], stop["chapter"]) == (stop["quotation"], f"CHAPTER {chapter}")
    assert "heron" not in str(desk.last.calls)


@pytest.mark.parametrize(
    "quotation, code",
    [
        ("In Paris we drank until the morning came.", "quotation_not_found"),
        ("n Paris we set the lantern on a bridge", "quotation_not_found"),
        ("This footer was written in Berlin", "quotation_not_found"),
        ("Florence found work there, mending nets.", "quotation_lacks_place"),
        ("Paris", "quotation_length"),
    ],
)
@pytest.mark.parametrize("mended", [True, False])
async def test_a_misquoted_visit_is_asked_for_once_more_and_else_dropped(
    desk, lantern, draft, good_reading, quotation, code, mended
):
    paris = dict(good_reading["places"][3])
    good_reading["places"][3]["quotation"] = quotation
    again = {"headings": [], "places": [paris if mended else good_reading["places"][3]]}

    await desk.run(lantern, {"repair_part": again, "generate_route": {"stops": draft()["stops"][:3]}})

    [repair] = desk.last.called("repair_part")
    assert [fault.split(": ")[:2] for fault in repair["input"]["faults"]] == [["Paris", code]]
    assert ("Paris" in offered(desk)) == mended


def test_a_heading_counts_where_its_chapter_starts_and_only_if_the_text_has_it():
    text = Text("Contents: Libro I Libro II Libro I It began. Libro II It ended.")

    found = checked(text, 100, Reading(headings=["Libro I", "Libro II", "Libro IX", " "], places=[]))

    assert found.headings == [(127, "Libro I"), (145, "Libro II")]


@pytest.mark.parametrize("times", [3, 30])
def test_a_long_heading_is_whole_or_ends_with_a_whole_word(times):
    heading = "XI" + " How the travellers were entertained" * times

    [(_, kept)] = checked(Text(f"{heading}. It began."), 0, Reading(headings=[heading], places=[])).headings

    assert f"{heading} ".startswith(kept.removesuffix("…") + " ")
    assert kept.endswith("…") == (times == 30)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text("ab雨", min_size=1, max_size=8), min_size=1), st.integers(9, 40))
def test_shortened_text_fits_and_splits_no_word(words, most):
    short = shortened(" ".join(words), most)

    kept = short.removesuffix("…").split()
    assert 0 < len(short) <= most
    assert kept == words[: len(kept)]
    assert short.endswith("…") == (kept != words)


async def test_a_book_that_visits_nothing_costs_no_draft(desk, lantern):
    reply = await desk.run(lantern, {"read_part": NOTHING})

    assert (reply.step.name, desk.prompts_called()) == ("low_quality", ["read_part"])


async def test_a_book_that_would_pass_the_spending_limit_is_refused_before_any_call(
    desk, lantern, monkeypatch
):
    cheap = await desk.run(lantern * 50, {"read_part": NOTHING})
    assert 0 < cheap.state["estimate_usd"] < 1
    monkeypatch.setenv("ONLYIF_ENGINE_MODEL", "dear")
    monkeypatch.setenv("ONLYIF_PRICES", '{"dear": {"input": 1000, "output": 1000}}')

    reply = await desk.run(lantern * 50, {"read_part": NOTHING})

    assert (reply.step.name, desk.prompts_called()) == ("failed", [])
    assert f"about ${reply.state['estimate_usd']:.2f}, and the spending limit leaves $10.00" in reply.text


async def test_what_the_parts_cost_is_not_held_against_the_estimate_again(desk, lantern, draft, good_reading):
    paid = Result(value=good_reading, cost_usd=6)

    reply = await desk.run(lantern, {"estimate_cost": 9, "read_part": paid, "generate_route": draft()})

    assert reply.step.name == "generated"


async def test_a_job_that_goes_on_after_lift_is_not_estimated_again(desk, lantern, draft, good_reading):
    dear = Result(value=good_reading, cost_usd=11)
    stopped = await desk.run(lantern, {"estimate_cost": 9, "read_part": dear, "generate_route": draft()})
    assert stopped.step.name == "spending_limit"

    [reply] = await desk.last.send(desk.last.message(kind="lift"))

    assert reply.step.name == "generated"
    assert len(desk.last.called("estimate_cost")) == 1


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.sampled_from(["It rained. ", "and so on ", "雨"]), st.integers(1, 20_000))
def test_the_parts_hold_the_whole_text_once_and_end_with_a_sentence(piece, times):
    book = Book("", (piece * times).encode())

    parts = book.parts()

    assert "".join(book.text[part] for part in parts) == book.text
    assert all(0 < part.stop - part.start <= books.PART_CHARS + 1_000 for part in parts)
    assert "." not in piece or all(book.text[part].endswith(". ") for part, _ in pairwise(parts))


WORDS = ["İzmir", "didn't", '"Go,"', "sea--and", "half-past", "_very_", "café", "掸扼辜揩", "far."]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(WORDS), min_size=2, max_size=30), st.integers(12, 70), st.data())
def test_any_run_of_words_is_found_across_wraps_and_styles_and_no_other_is(words, width, data):
    book = Book("", textwrap.fill(" ".join(words), width).encode())
    quoted = " ".join(words[data.draw(st.integers(0, len(words) - 1)) :])

    span = book.find(quoted.replace("'", "’").replace('"', "‘").replace("--", " — "))

    assert re.findall(r"[^\W_]+", book.text[span]) == re.findall(r"[^\W_]+", quoted)
    assert book.find(f"{quoted} never") is None
