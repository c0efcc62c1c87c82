"""The published files."""

import json
import re
from html.parser import HTMLParser
from itertools import combinations
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activities.itinerary.files import SAME_SPOT, UNITS, WIDTH, Marker, figures


async def test_the_page_keeps_markup_as_text_and_asks_for_nothing(desk, lantern, draft):
    markup = '"><img src=//x.invalid/a>{{ 7*7 }}'
    book = lantern.replace("Title: The", f"Title: {markup}").replace("on\na bridge", f"on {markup}")
    quotation = desk.reading["places"][3]["quotation"] = f"Paris we set the lantern on {markup}"
    model = {"generate_route": draft(note=markup + "\x00", quotation=quotation)}
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])

    parser.feed(page := desk.text_of(await desk.run(book, model), "map.html"))

    assert not {"img", "script", "src"} & set(tags) and re.findall('href="(.*?)"', page) == ["data:,"]
    assert page.count("&lt;img src=//x.invalid/a&gt;{{ 7*7 }}") > 3 and "\x00" not in page
    assert "GeoNames" in page and "CC BY 4.0" in page and "Natural Earth" in page


async def test_geojson_puts_longitude_first_and_crosses_the_pacific_the_short_way(desk):
    voyage = "We went aboard at Yokohama. We were paid in Chicago. We spent it in New York."

    first, *_, line = json.loads(desk.text_of(await desk.run(voyage), "route.geojson"))["features"]

    assert first["geometry"]["coordinates"] == pytest.approx([139.6, 35.4], abs=0.1)
    west, east, _ = line["geometry"]["coordinates"]
    assert (west[1][0], east[0][0]) == (180, -180) and 35 < west[1][1] == east[0][1] < 42


def spread(degrees):
    return st.tuples(st.floats(-degrees, degrees).map(lambda y: 51 + y / 6), st.floats(-degrees, degrees))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(spread(180) | spread(3) | spread(0.1), min_size=3, max_size=20))
def test_every_stop_has_a_marker_that_stands_on_its_place_and_hides_no_other(coordinates):
    stops = [SimpleNamespace(latitude=y, longitude=x) for y, x in coordinates]

    numbered = set()
    for figure in figures(SimpleNamespace(stops=stops, method="pipeline")):
        points = dict(zip(figure["numbers"], figure["points"], strict=True))
        assert all(
            0 <= point.real <= WIDTH and 0 <= point.imag <= figure["height"] for point in points.values()
        )
        for screen, markers in figure["markers"].items():
            units = UNITS[screen or "narrow"]
            assert all(
                abs(points[n] - marker.at) < SAME_SPOT * units for marker in markers for n in marker.numbers
            )
            assert not any(a.hides(b, units) for a, b in combinations(markers, 2))
        numbered |= {n for marker in markers for n in marker.numbers}
    assert len(numbered) == len(stops)


def test_streets_that_share_a_marker_on_the_world_get_a_map_of_their_own():
    coordinates = [(51.52, -0.16), (40.76, -111.89), (51.47, -0.11), (51.52, -0.09)]
    stops = [SimpleNamespace(latitude=y, longitude=x) for y, x in coordinates]

    whole, london = figures(SimpleNamespace(stops=stops, method="pipeline"))

    assert [marker.label for marker in whole["markers"]["wide"]] == ["1, 3–4", "2"]
    assert [marker.label for marker in london["markers"][""]] == ["1", "3", "4"]
    assert Marker([1, 3, 5, 7], 0).label == "1 +3"
