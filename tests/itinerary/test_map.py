"""The published files."""

import json
import re
from html.parser import HTMLParser
from itertools import combinations
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from activities.itinerary.files import figures
from activities.itinerary.markers import SAME_SPOT
from tests.web.serving import browsing


async def test_the_page_keeps_markup_as_text_and_asks_for_nothing(desk, lantern, draft):
    markup = '"><img src=//x.invalid/a>{{ 7*7 }}'
    book = lantern.replace("Title: The", f"Title: {markup}").replace("on\na bridge", f"on {markup}")
    quotation = desk.reading["places"][3]["quotation"] = f"Paris we set the lantern on {markup}"
    model = {"generate_route": draft(note=markup + "\x00", quotation=quotation)}
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])

    parser.feed(page := desk.text_of(await desk.run(book, model), "map.html"))

    assert not {"img", "script", "src"} & set(tags)
    assert re.findall('href="([^#].*?)"', page) == ["data:,"]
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


def route_through(coordinates):
    stops = [
        SimpleNamespace(latitude=y, longitude=x, place=f"Town {n}") for n, (y, x) in enumerate(coordinates, 1)
    ]
    return SimpleNamespace(stops=stops, method="pipeline")


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(spread(180) | spread(20) | spread(3) | spread(0.1), min_size=3, max_size=20))
@example([(51, 0)] * 20)
@example([(40 + 6 * (n // 5), 8 * (n % 5)) for n in range(18)] + [(0, -120), (0, 120)])
@pytest.mark.slow
def test_every_map_shows_each_of_its_numbers_on_every_screen_and_nothing_hides_another(coordinates):
    whole, *close_ups = figures(route_through(coordinates))

    assert len(whole["numbers"]) == len(coordinates)
    for figure in (whole, *close_ups):
        for layout in figure["layouts"].values():
            markers = layout.markers
            assert sorted(n for marker in markers for n in marker.circles) == figure["numbers"]
            assert all(abs(layout.points[n] - one.at) < SAME_SPOT for one in markers for n in one.numbers)
            boxes = [one.box for one in markers] + [one.label.box for one in markers if one.label]
            assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
            assert all(0 < box.centre.real < layout.size.real for box in boxes)
            assert all(0 < box.centre.imag < layout.size.imag for box in boxes)


def test_streets_that_share_a_spot_on_the_world_get_a_map_of_their_own():
    whole, london = figures(route_through([(51.52, -0.16), (40.76, -111.89), (51.47, -0.11), (51.52, -0.09)]))

    assert [(one.numbers, one.label.text) for one in whole["layouts"]["wide"].markers] == [
        ([1, 3, 4], "Town 1 and 2 more"),
        ([2], "Town 2"),
    ]
    assert [one.label.text for one in london["layouts"]["any"].markers] == ["Town 1", "Town 3", "Town 4"]


def test_arrows_point_the_way_of_the_journey_across_the_pacific_too():
    [whole] = figures(route_through([(40, 140), (40, -120), (10, -120), (10, -160)]))

    for layout in whole["layouts"].values():
        # On a screen, 0 degrees is east and 90 is south.
        assert list(dict.fromkeys(round(degrees) for _, degrees in layout.arrows)) == [0, 90, 180]


async def test_in_a_browser_each_marker_has_its_card_s_colour_and_leads_to_it(desk, lantern, draft):
    route = draft("Roncevaux Pass", latitude=40.98, longitude=-5.65)
    reply = await desk.run(lantern, {"generate_route": route, "corroborate_place": {"agrees": True}})

    async with browsing() as browser:
        for width in (1200, 700, 320):
            page = await browser.new_page(viewport={"width": width, "height": 600})
            await page.set_content(desk.text_of(reply, "map.html"))
            assert await page.evaluate("document.documentElement.scrollWidth") == width
            colours = []
            for number, place in enumerate(["Lisbon", "Évora", "Salamanca", "Roncevaux Pass"], 1):
                marker = page.locator("svg").first.get_by_role("link", name=f"{number}. {place}")
                await marker.click()
                card = page.locator("li:target")
                assert await card.locator("h2").inner_text() == place
                colours.append(await marker.locator("circle").evaluate("it => getComputedStyle(it).fill"))
                assert colours[-1] == await card.locator(".level").evaluate(
                    "it => getComputedStyle(it).color"
                )
            # The last two share a spot, but only one is verified.
            assert colours[2] != colours[3]
