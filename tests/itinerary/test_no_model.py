"""With no model, only what is certain is published."""

import pytest

from activities.itinerary.book import Book
from activities.itinerary.mentions import certain_towns

ENGLAND = "We lived in London. We had friends in Paris. "


def towns(text):
    return [
        town.label
        for _, town, _ in sorted(certain_towns(Book("", text.encode())), key=lambda found: found[2].at)
    ]


async def test_towns_are_published_as_named_and_people_ships_months_and_the_header_are_not(desk, lantern):
    reply = await desk.run(lantern)

    stops = reply.state["route"]["stops"]
    assert [stop["place"] for stop in stops] == ["Lisbon", "Évora", "Bordeaux", "Paris"]
    assert {stop["level"] for stop in stops} == {"named"} and stops[3]["chapter"] == "CHAPTER III"
    assert stops[2]["quotation"] == "It was raining when we reached Bordeaux, and it rained until we left."
    for shown in (reply.text, desk.text_of(reply, "map.html").partition("<body>")[2]):
        assert "4 towns named in the book" in shown and "verified" not in shown.lower()


@pytest.mark.parametrize(
    "doubtful",
    [
        "It is all in Euclid, and in Homer too.",
        "Sofia came. I looked at Sofia. Sofia's hat fell, and Sofia wept.",
        "We called at Lincoln. Mr Lincoln was out, and so was Mrs Lincoln.",
        "He was lost in Reading. He liked reading more than anything.",
        "We met at Victoria under the clock.",
        "The kings were crowned in Memphis.",
        "We slept at Richmond that night.",
        "We landed at Goa in the rain.",
        "We fished at Perth, and slept in Edinburgh.",
        "She believed in Adelaide. She went to Adelaide for advice, and came from Adelaide in tears.",
        "There was no harm in Pest, the dog, and we threw the bone to Pest.",
        "He sat near Sofia, and gave the ring to Sofia.",
        "There was no malice in Sydney, and we owed much to Sydney.",
        "We had faith in Sheffield, and left the accounts to Sheffield.",
        "We slept in Lisbon, Me., and fished in Lisbon.",
        "We slept in Madrid, Colombia, and ate in Madrid.",
    ],
)
def test_a_person_or_a_doubtful_namesake_is_left_out(doubtful):
    certain = {"London, United Kingdom", "Paris, France", "Edinburgh, United Kingdom"}

    assert len(found := towns(ENGLAND + doubtful)) >= 2 and set(found) <= certain


@pytest.mark.parametrize(
    ("story", "certain"),
    [
        ("We slept in Lisbon. " + "It rained. " * 300 + "We went to Belgrade, Maine.", []),
        ("We never left Maine. We slept in Lisbon, and then in Stockholm.", []),
        ("We lived in London, Ontario, and had an aunt in Toronto.", ["Toronto, Canada"]),
        ("We were born in Warsaw (Indiana), and wed in Lisbon, Portugal.", ["Lisbon, Portugal"]),
        ("We slept in Moscow, in Idaho, and later in Vienna.", []),
        ("We were at Moscow, a village in Ayrshire. In Moscow we had tea.", []),
        ("They farmed in County Cork, and sold their fish in Baltimore.", []),
        ("We slept in Lisbon, N.H. that night.", []),
        ("We slept in Moscow, Ayrshire.", []),
        ("We lived in London, England.", ["London, United Kingdom"]),
        ("We landed at Adelaide, and saw the streets of Adelaide.", ["Adelaide, Australia"]),
    ],
)
def test_what_the_book_says_around_a_name_must_agree_with_the_town(story, certain):
    assert towns(story) == certain


def test_a_small_town_that_is_named_often_is_the_one_near_the_rest():
    assert "Whitby, United Kingdom" in towns(ENGLAND + "It was cold in Whitby that year. " * 5)


def test_a_great_city_is_in_doubt_where_the_story_has_a_namesake():
    assert "Paris, France" not in towns("We bought the truck in Dallas. It broke down in Paris on Friday.")


def test_a_book_in_french_has_places_too():
    text = "Nous sommes arrivés à Paris sous la pluie. Il a dormi à Bruxelles ce soir-là."

    assert towns(text) == ["Paris, France", "Brussels, Belgium"]


async def test_a_book_with_too_few_places_is_not_published(desk, published):
    reply = await desk.run("Nothing much happened, that year or the next, in London.")

    assert reply.step.name == "low_quality" and "needs 3 places that are certain, and has 1" in reply.text
    assert await published() == []
