import pytest

from activities.refunds import open_database, own_order, send_update
from onlyif import simulate
from workflows.troubleshooting import troubleshooting


@pytest.fixture
def chat(db):
    calls = {"own_order": own_order.fn, "send_update": send_update.fn}
    return simulate(troubleshooting, calls, provide={open_database: db}, state={"customer": "c1"})


async def steps(chat, *texts):
    return [(await chat.say(text)).step.name for text in texts]


async def test_each_remedy_is_tried_in_turn_before_a_person_takes_over(chat, db):
    said = await steps(chat, "order 1001", "still broken", "still broken", "still broken")
    assert said == ["check_cable", "restart", "install", "still_broken"]
    assert db.execute("SELECT order_id FROM updates").fetchall() == [("1001",)]


async def test_it_stops_at_the_remedy_that_works(chat):
    assert await steps(chat, "hello", "2001", "1001", "it works") == [
        "order_id",
        "order_id",
        "check_cable",
        "fixed",
    ]
    assert not chat.called("send_update")


async def test_the_update_helps(chat):
    assert (await steps(chat, "order 1001", "2", "2", "1"))[-1] == "fixed"


async def test_giving_up_after_the_update_needs_no_person(chat):
    assert (await steps(chat, "order 1001", "2", "2", "never mind"))[-1] == "stands"
