"""The engine's English word lists decide only what they can be sure of."""

from datetime import date, datetime

import pytest

from onlyif import simulate
from onlyif.engine.dates import find_date
from onlyif.testing import extracted
from tests.engine.plumbing import plumber, reception
from tests.engine.returns_shop import shop

READY = {"leaking": True, "name": "Bo", "rooms": []}


async def after(text, fakes=None, **state):
    chat = simulate(plumber, fakes, state=state)
    await chat.say()
    return await chat.say(text)


@pytest.mark.parametrize("text", ["it works", "fine", "that's good, thanks", "ok, it works"])
async def test_approval_is_a_yes_only_to_a_confirmation(text):
    assert (await after(text)).state["leaking"] is None
    assert (await after(text, **READY)).step.name == "ok"


@pytest.mark.parametrize(
    ("text", "checked", "step"),
    [
        ("pode vir no sábado", True, "ok"),
        ("pode vir no sábado", False, "visit"),
        ("yes mas só amanhã", False, "visit"),
        ("no, don't do it", True, "visit"),
        ("pode 👎", True, "visit"),
    ],
)
async def test_in_another_language_check_yes_decides_unless_all_of_it_refuses(text, checked, step):
    fakes = {"extract": extracted(confirm="yes", language="pt"), "check_yes": {"yes": checked}}
    assert (await after(text, fakes, **READY)).step.name == step


@pytest.mark.parametrize(
    ("text", "wants"),
    [
        ("It doesn't help, get me a human", True),
        ("I want a person not a robot", True),
        ("is there someone I could speak with?", True),
        ("I don't want to talk to a person", False),
        ("no need to call an agent", False),
    ],
)
async def test_asking_for_a_person(text, wants):
    assert ((await after(text)).step.kind == "handoff") == wants


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("We have no water", "leaking"),
        ("Can I get a plumber?", "leaking"),
        ("I don't need a plumber", "menu"),
        ("How much is a plumber?", "menu"),
        ("If I get a plumber, who pays?", "menu"),
    ],
)
async def test_a_trigger_starts_a_request_only_when_that_is_asked_for(text, step):
    assert (await simulate(reception).say(text)).step.name == step


async def test_stalling_is_no_name_and_none_is_an_empty_list():
    assert (await after("Hang on", leaking=True)).step.name == "name"
    assert (await after("None", leaking=True, name="Bo")).state["rooms"] == []


@pytest.mark.parametrize("text", ["ok, what about 4522?", "٤٥٢٢", "order ４５２２"])
async def test_another_order_is_read_however_it_is_put(text):
    chat = shop()
    await chat.say("order 4521")
    assert (await chat.say(text)).state["order_id"] == "4522"


@pytest.mark.parametrize("text", ["9 May 84", "9 May 12", "May 9, '05", "9-May-11", "5/19/84"])
def test_a_year_of_two_digits_is_neither_dropped_nor_guessed(text):
    with pytest.raises(ValueError, match="four digits"):
        find_date(text, datetime(2027, 3, 8))


@pytest.mark.parametrize("text", ["May 19 10", "19 May 10:30", "19 May, 10", "5/19/27"])
def test_an_hour_is_not_taken_for_a_year(text):
    assert find_date(text, datetime(2027, 3, 8)) == date(2027, 5, 19)
