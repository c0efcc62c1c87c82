"""With no model, a number in a message is acted on only when that is what the message asks for."""

import pytest

from onlyif.testing import photo
from tests.engine.returns_shop import shop


@pytest.mark.parametrize("text", ["wrong order, I mean 4521", "no its 4521", "oops it is 4521", "typo: 4521"])
async def test_a_correction_sent_with_the_photo_stops_the_first_orders_label(text):
    chat = shop()
    await chat.say("order 4522")
    assert (await chat.say(text, attach=[photo()])).step.name == "outside_window"


async def test_a_loosely_worded_correction_reopens_a_refused_request():
    chat = shop()
    await chat.say("order 4521")
    assert (await chat.say("no wait, 4522")).step.name == "defect_photo"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("don't return order 4524", "What is the number"),
        ("I do not want to return order 4524", "What is the number"),
        ("where is my order 4523?", "I don't know"),
        ("order 4524 or 4525", "both 4524 and 4525"),
        ("return orders 4524 and 4525", "both 4524 and 4525"),
    ],
)
async def test_a_refusal_a_question_or_two_numbers_make_no_label(text, said):
    chat = shop()
    assert said in (await chat.say(text)).text and not chat.called("create_label")


@pytest.mark.parametrize(
    "text",
    [
        "Can I return order 4524?",
        "It does not fit. Return order 4524",
        "order 4524, wrong size",
        "it does not fit so return order 4524",
    ],
)
async def test_with_words_left_over_the_customer_sees_the_values_before_any_effect(text):
    chat = shop()
    asked = await chat.say(text)
    assert asked.step.kind == "confirm" and "order id: 4524" in asked.text and not chat.called("create_label")
    assert (await chat.say("yes")).effects == ["create_label"]
