"""Which countries are stops, and the list of every visited place that is not one."""

import pytest

from rules.itinerary import policy

# Each place's kind, its country as the reader gave it, and where a draft puts it.
PLACES = {
    "Holland": ("country", "NL", 52.2, 5.3),
    "Portugal": ("country", "", 39.5, -8.0),
    "Lisbon": ("town", "", 38.72, -9.14),
    "Cadiz": ("town", "ES", 36.53, -6.29),
    "Paraguay": ("country", "PY", -25.5, -56.5),
    "Surinam": ("country", "SR", 5.5, -55.2),
    "Venice": ("town", "IT", 45.44, 12.33),
    "Hilltop Farm": ("building", "", 52.3, 5.5),
}


def words(place):
    return f"After many troubles they came to {place}."


@pytest.fixture
def voyage(desk, seen):
    """A job on a book that visits all of PLACES, with a draft of these stops."""

    async def run(stops, doubted=(), moved=None, misquoted=(), **fields):
        read = [
            seen(
                place,
                "Not in the book at all" if place in misquoted else words(place),
                kind=kind,
                country=code,
            )
            for place, (kind, code, _, _) in PLACES.items()
        ]
        points = {place: PLACES[place][2:] for place in stops} | (moved or {})
        draft = {
            "stops": [
                {
                    "place": place,
                    "latitude": y,
                    "longitude": x,
                    "quotation": words(place),
                    "note": "They arrive.",
                }
                for place, (y, x) in points.items()
            ]
        }
        model = {
            "read_part": {"headings": [], "places": read},
            "generate_route": draft,
            "one_shot_route": draft,
            "corroborate_place": lambda doubt: {"agrees": doubt.stop.place not in doubted},
        }
        return await desk.run(" ".join(map(words, PLACES)), model, repairs=0, **fields)

    return run


def levels(reply):
    return {stop["place"]: stop["level"] for stop in reply.state["route"]["stops"]}


@pytest.mark.parametrize("runtime", ["pipeline", "one_shot"])
async def test_a_country_is_a_stop_unless_another_stop_lies_in_it(voyage, runtime):
    reply = await voyage(["Holland", "Portugal", "Lisbon", "Cadiz", "Paraguay"], runtime=runtime)

    assert levels(reply) == dict.fromkeys(["Holland", "Lisbon", "Cadiz", "Paraguay"], "verified")
    assert reply.state["route"]["why_left_out"]["Portugal"] == "has_a_stop"


@pytest.mark.parametrize("doubted, kept", [([], "Hilltop Farm"), (["Hilltop Farm"], "Holland")])
async def test_only_a_stop_that_is_located_takes_its_country_s_place(voyage, doubted, kept):
    reply = await voyage(["Holland", "Portugal", "Cadiz", "Hilltop Farm"], doubted)

    assert set(levels(reply)) == {"Portugal", "Cadiz", kept}


async def test_geonames_verifies_no_country_that_is_misplaced_or_has_an_old_name(voyage):
    stops = ["Holland", "Lisbon", "Cadiz", "Surinam"]

    reply = await voyage(stops, doubted=["Holland"], moved={"Holland": (48.9, 2.4)})

    assert levels(reply) == {"Lisbon": "verified", "Cadiz": "verified", "Surinam": "corroborated"}


async def test_every_visited_place_that_is_no_stop_is_listed_with_its_reason(voyage, desk):
    reply = await voyage(
        ["Portugal", "Lisbon", "Cadiz", "Paraguay", "Hilltop Farm"], ["Hilltop Farm"], misquoted=["Venice"]
    )

    route = reply.state["route"]
    assert sorted([*levels(reply), *route["left_out"]]) == sorted(PLACES)
    assert reply.text.endswith("\nLeft out: Portugal, Hilltop Farm, Holland, Surinam, Venice.")
    page = desk.text_of(reply, "map.html")
    assert "No source could locate:</b> Hilltop Farm." in page
    assert "No quotation was found for:</b> Venice." in page
    assert "Another stop lies in:</b> Portugal." in page
    assert "Not chosen as stops:</b> Holland, Surinam." in page


async def test_what_does_not_fit_in_the_list_is_counted(voyage, desk, monkeypatch):
    monkeypatch.setattr(policy, "MAX_LEFT_OUT", 2)

    reply = await voyage(["Lisbon", "Cadiz", "Venice"])

    assert reply.text.endswith("Left out: Holland, Portugal and 3 more.")
    assert "And 3 more." in desk.text_of(reply, "map.html")


async def test_with_no_model_the_towns_beyond_the_limit_are_listed(desk, monkeypatch):
    monkeypatch.setattr("activities.itinerary.stages.MAX_STOPS", 3)
    often = "We went aboard at Yokohama. We were paid in Chicago. We spent it in New York. "

    reply = await desk.run(often * 2 + "We slept in Istanbul.")

    assert reply.state["route"]["why_left_out"] == {"Istanbul": "not_chosen"}


@pytest.mark.parametrize("reported_by", ["read_part", "repair_part"])
async def test_a_place_that_the_model_renames_is_listed(
    desk, lantern, draft, good_reading, seen, reported_by
):
    renamed = seen("Lutetia", "In Paris we set the lantern on a bridge")
    good_reading["places"][3]["quotation"] = "Not in the book at all"
    readings = {"read_part": good_reading, "repair_part": {"headings": [], "places": []}}
    readings[reported_by]["places"].append(renamed)
    route = {"generate_route": {"stops": draft()["stops"][:3]}, "corroborate_place": {"agrees": True}}

    reply = await desk.run(lantern, readings | route)

    assert reply.state["route"]["why_left_out"]["Lutetia"] == "not_in_the_text"
    assert reply.state["route"]["why_left_out"]["Paris"] == "misquoted"
    assert "Not found under this name:</b> Lutetia." in desk.text_of(reply, "map.html")
