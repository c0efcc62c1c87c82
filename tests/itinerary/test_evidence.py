"""What is proposed, what is caught, and what is published."""

import pytest

from onlyif.flow.calls import Result
from rules.itinerary.records import Draft


def places(reply):
    return [stop["place"] for stop in reply.state["route"]["stops"]]


def towns(reply):
    return [stop["evidence"][1]["title"] for stop in reply.state["route"]["stops"]]


@pytest.fixture
def journey(desk, seen):
    """A job on a book that goes through these stops: each a name, coordinates and the reader's country."""

    async def run(*stops):
        quotations = [f"On day {n} we came to {stop[0]} at last." for n, stop in enumerate(stops)]
        read = [seen(stop[0], words, country=stop[3]) for stop, words in zip(stops, quotations, strict=True)]
        drafted = [
            {"place": name, "latitude": y, "longitude": x, "quotation": words, "note": "They arrive."}
            for (name, y, x, _), words in zip(stops, quotations, strict=True)
        ]
        model = {
            "read_part": {"headings": [], "places": read},
            "generate_route": {"stops": drafted},
            "corroborate_place": {"agrees": True},
        }
        return await desk.run(" ".join(quotations), model, repairs=0)

    return run


SPAIN = [("Segovia", 40.95, -4.12, ""), ("Ávila", 40.66, -4.7, "")]
ENGLAND = [("London", 51.51, -0.13, ""), ("Lincoln", 53.23, -0.54, "")]


@pytest.mark.parametrize(
    "rest, stop, town",
    [
        (SPAIN, ("Córdoba", 37.89, -4.77, ""), "Córdoba, Spain"),
        (SPAIN, ("Córdoba", -31.41, -64.18, "AR"), "Córdoba, Argentina"),
        (SPAIN, ("Pedraza", 41.13, -3.81, "ES"), "Pedraza, Spain"),
        (ENGLAND, ("Boston", 52.98, -0.03, ""), "Boston, United Kingdom"),
        (ENGLAND, ("Boston", 42.36, -71.06, "US"), "Boston, Massachusetts, United States"),
        (
            [("Ogden", 41.22, -111.97, "US"), ("Provo", 40.23, -111.66, "US")],
            ("Cleveland", 41.5, -81.69, "US"),
            "Cleveland, Ohio, United States",
        ),
        # GeoNames has only Hampsteads that are overseas.
        (ENGLAND, ("Hampstead", 51.56, -0.18, ""), "the engine's model"),
    ],
)
async def test_the_namesake_that_fits_the_story_is_accepted(journey, rest, stop, town):
    assert towns(await journey(*rest, stop))[2] == town


@pytest.mark.parametrize(
    "rest, stop, meant",
    [
        (SPAIN, ("Córdoba", -31.41, -64.18, ""), "Córdoba, Spain"),
        (SPAIN, ("Trujillo", -8.12, -79.03, ""), "Trujillo, Spain"),
        (ENGLAND, ("Boston", 52.98, -0.03, "US"), "Boston, Massachusetts, United States"),
    ],
)
async def test_a_namesake_far_from_the_story_is_a_fault_and_is_not_offered_first(
    desk, journey, rest, stop, meant
):
    [fault] = (await journey(*rest, stop)).state["faults"]

    assert "wrong_namesake" in fault and f"points to {meant}" in fault
    assert (
        desk.last.called("generate_route")[0]["input"]["book"]["places"][2]["namesakes"][0]["town"] == meant
    )


async def test_a_journey_may_return_to_a_place_but_two_places_are_too_few(journey):
    assert places(await journey(*SPAIN, ENGLAND[0], SPAIN[0])) == ["Segovia", "Ávila", "London", "Segovia"]
    assert "too_few_places" in (await journey(*SPAIN, SPAIN[0])).text


async def test_the_route_is_in_the_books_order_whatever_the_drafts(desk, lantern, draft):
    reply = await desk.run(lantern, {"generate_route": {"stops": draft()["stops"][::-1]}})

    assert places(reply) == ["Lisbon", "Évora", "Salamanca", "Paris"]


async def test_the_schema_states_the_limits_that_the_faults_do(desk, lantern, draft):
    schema = Draft.model_json_schema()["properties"]["stops"]

    reply = await desk.run(lantern, {"generate_route": {"stops": draft()["stops"][:2]}}, repairs=0)

    assert f"needs {schema['minItems']} to {schema['maxItems']} stops, and this has 2" in reply.text


@pytest.mark.parametrize(
    "planted, code",
    [
        ({"quotation": "In Paris we drank until the morning came."}, "quotation_not_found"),
        ({"quotation": "Florence found work there, mending nets."}, "quotation_not_found"),
        ({"quotation": ""}, "quotation_not_found"),
        ({"place": "Lyon", "latitude": 45.76, "longitude": 4.84}, "not_visited"),
        ({"place": "Bordeaux", "quotation": "It was raining when we reached Bordeaux"}, "not_visited"),
        ({"place": "Florence", "quotation": "Florence laughed, and paid him"}, "not_visited"),
        ({"place": " "}, "not_visited"),
        ({"latitude": 2.35, "longitude": 48.86}, "swapped_coordinates"),
        ({"latitude": 33.66, "longitude": -95.56}, "wrong_namesake"),
        ({"longitude": -2.35}, "wrong_coordinates"),
        ({"latitude": 148.86}, "bad_coordinates"),
        ({"last": "Salamanca"}, "repeated"),
        ({"note": ""}, "note_length"),
    ],
)
async def test_a_planted_fault_is_named_to_the_repair_and_never_published(
    desk, lantern, draft, planted, code
):
    reply = await desk.run(lantern, {"generate_route": draft(**planted), "repair_route": draft()})

    [repair] = desk.last.called("repair_route")
    [fault] = repair["input"]["faults"]
    assert fault.startswith("stop 4 (") and f"): {code}: " in fault
    assert (reply.state["drafts"], towns(reply)[3]) == (2, "Paris, France")


async def test_a_stop_is_published_in_the_books_own_words_with_its_sources(desk, lantern, draft):
    loose = draft(place="PARIS", quotation="“in paris we set the lantern on a\nbridge”")

    stop = (await desk.run(lantern, {"generate_route": loose})).state["route"]["stops"][3]

    assert (stop["place"], stop["level"]) == ("Paris", "verified")
    assert stop["quotation"] == "In Paris we set the lantern on a bridge"
    quotation, location = stop["evidence"]
    assert stop["chapter"] == "CHAPTER III" and quotation["locator"].startswith("characters ")
    assert (location["locator"], location["licence"]) == ("geonameid 2988507", "CC BY 4.0")


@pytest.mark.parametrize("agrees", [True, False])
async def test_a_second_model_can_only_corroborate_what_geonames_lacks(desk, lantern, draft, agrees):
    model = {"generate_route": draft("Roncevaux Pass"), "corroborate_place": {"agrees": agrees}}

    route = (await desk.run(lantern, model)).state["route"]

    assert desk.prompts_called() == ["read_part", "generate_route", "corroborate_place"]
    assert [stop["level"] for stop in route["stops"]] == ["verified"] * 3 + ["corroborated"] * agrees
    assert route["left_out"] == ["Roncevaux Pass"] * (not agrees) + ["Spain", "Paris"]


@pytest.mark.parametrize("runtime", ["pipeline", "one_shot"])
async def test_both_runtimes_need_three_located_places(desk, lantern, draft, runtime, published):
    thin = {"stops": draft("Roncevaux Pass")["stops"][1:]}
    model = {"generate_route": thin, "one_shot_route": thin, "corroborate_place": {"agrees": False}}

    reply = await desk.run(lantern, model, runtime=runtime)

    assert (reply.step.name, reply.state["decision"]) == ("low_quality", "not_publishable")
    assert "needs 3 places that are certain, and has 2" in reply.text and await published() == []


async def test_neither_runtime_falls_back_to_the_other(desk, lantern, draft):
    down = Result(outcome="failed", cause="the provider answered 500")
    model = {"generate_route": down, "repair_route": draft(), "one_shot_route": draft(longitude=60)}

    assert (await desk.run(lantern, model, runtime="one_shot")).step.name == "low_quality"
    assert desk.prompts_called() == ["read_part", "one_shot_route"]
    reply = await desk.run(lantern, model)
    assert (reply.step.name, desk.prompts_called()) == (
        "failed",
        ["read_part", "generate_route"],
    ) and "500" in reply.text
    reply = await desk.run(lantern, runtime="one_shot")
    assert reply.step.name == "failed" and "needs a model" in reply.text


async def test_a_route_that_only_a_model_can_locate_is_not_published(journey):
    reply = await journey(("Zzyzxa", 40, -4, ""), ("Zzyzxb", 41, -4, ""), ("Zzyzxc", 42, -4, ""))

    assert reply.step.name == "low_quality" and "none_verified" in reply.text
