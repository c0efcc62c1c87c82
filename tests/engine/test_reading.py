"""A message is read rightly or asked about, never guessed."""

from datetime import datetime, time
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field, create_model

from onlyif import (
    Chosen,
    IdempotencyKey,
    Money,
    Reads,
    State,
    Step,
    ask,
    conversation,
    effect,
    finish,
    simulate,
)
from onlyif.testing import extracted, photo
from tests.engine.hire import confirming, hire
from tests.engine.returns_shop import shop
from workflows.returns import returns

MONDAY = datetime.fromisoformat("2027-03-08T09:00-08:00")
LETTERS = Annotated[str | None, Field(pattern=r"^[A-Za-z ]+$")]
CODE = Annotated[str | None, Field(pattern=r"^[A-Za-z]+\d*$")]
PICKED, COUNT = Annotated[str | None, Chosen], Annotated[int | None, Chosen]


async def asked(kind, model, choices=(), **options):
    form = create_model("Form", __base__=State, value=(kind, None))

    @conversation(wording={"value": "Which?", "done": "{value}"}, **options)
    async def filling(state: form) -> Step:
        return ask("value", choices=choices) if state.value is None else finish("done")

    chat = simulate(filling, {"extract": model, "pick": {"numbers": []}} if model else {}, at=MONDAY)
    await chat.say()
    return chat


@pytest.mark.parametrize(
    ("kind", "choices", "text", "value"),
    [
        (PICKED, ["A+", "B+", "B-"], " b- ", "B-"),
        (PICKED, ["A+", "B+"], "2", "B+"),
        (PICKED, ["A+", "B+"], "B-", None),
        (PICKED, ["C", "C++"], "C#", None),
        (PICKED, ["tea", "coffee"], "tea?", None),
        (PICKED, ["tea", "coffee"], "no tea", None),
        (COUNT, [2, 4, 6], "2", 2),
        (COUNT, [2, 4, 6], "3", None),
        (COUNT, {2: "2 people", 4: "4 people", 0: "the whole room"}, "2", None),
        (COUNT, {3: "tea", 1: "coffee"}, "1", 3),
        (bool | None, (), "ok :(", None),
        (int | None, (), "12", 12),
        (int | None, (), "me and 3", None),
        (int | None, (), "12 less 3", None),
        (Literal["+", "-"] | None, (), "-", "-"),
    ],
)
@pytest.mark.parametrize("model", [extracted("other"), None], ids=["model", "no model"])
async def test_only_a_message_that_can_mean_one_thing_is_an_answer(kind, choices, text, value, model):
    assert (await (await asked(kind, model, choices)).say(text)).state["value"] == value


@pytest.mark.parametrize(
    ("kind", "text", "shortcut"),
    [
        (LETTERS, "Ana", False),
        (CODE, "AB12", True),
        (CODE, "human", False),
        (CODE, "cancel", False),
        (Decimal | None, "1.200", False),
        (Decimal | None, "€12", False),
        (Decimal | None, "12.5", True),
        (time | None, "15:30", True),
        (time | None, "9:30", False),
    ],
)
async def test_all_else_goes_to_the_model(kind, text, shortcut):
    chat = await asked(kind, extracted("other"))
    await chat.say(text)
    assert bool(chat.called("extract")) != shortcut


@pytest.mark.parametrize(
    ("locale", "text", "value"), [("de_DE", "1.200 €", 1200), ("fr_FR", "1 200,5", 1200.5)]
)
async def test_a_number_is_read_in_the_flows_locale_and_a_models_is_not(locale, text, value):
    assert Decimal((await (await asked(Decimal | None, None, locale=locale)).say(text)).text) == value
    chat = await asked(Decimal | None, extracted(value="1.200"), locale=locale)
    assert (await chat.say("eins Komma zwei")).text == "1.200"


@pytest.mark.parametrize(("said", "value"), [("15:00:00-05:00", "12:00:00"), ("01:00+09:00", None)])
async def test_a_time_in_another_zone_is_converted_or_asked_for_again(said, value):
    chat = await asked(time | None, extracted(value=said), timezone="America/Los_Angeles")
    assert (await chat.say("three, my time")).state["value"] == value


async def test_a_language_keeps_its_script_and_fixed_values_are_translated():
    words = {"yes": "是"}

    def traced(given):
        return {"number": given.lines.index("yes") + 1, "adds": False}

    chat = await asked(bool | None, extracted(value=True, language="zh_hant_tw"))
    chat.fakes |= {
        "phrase": lambda given: {"text": words.get(given.wording, given.wording)},
        "check_phrase": traced,
    }
    assert (await chat.say("好的")).text == "是"
    assert chat.called("phrase")[-1]["input"]["language"] == "zh-Hant-TW"


class Return(State):
    order: str | None = None
    days: int | None = None


@effect()
async def take_back(order: str, key: IdempotencyKey) -> None: ...


@conversation(wording={"days": "Hello there. How many days ago?", "done": "Done."})
async def returning(state: Return) -> Step:
    if state.days is None:
        return ask("days")
    await take_back(state.order)
    return finish("done")


@pytest.mark.parametrize(("order", "step", "kept"), [("12", "done", "1042"), ("77", "review", "77")])
async def test_an_answer_never_silently_replaces_another_value(order, step, kept):
    chat = simulate(
        returning, {"extract": extracted(order=order, days=12), "take_back": None}, state={"order": "1042"}
    )
    await chat.say()
    reply = await chat.say("about 12 days")
    assert (reply.step.name, reply.state["order"]) == (step, kept)


async def test_a_question_that_is_asked_again_has_no_greeting_and_whoever_gets_nowhere_gets_a_person():
    chat = simulate(returning)
    await chat.say()
    replies = [
        await chat.say(text) for text in ("hm?", "I have 2 kids and a dog", "thanks", "what?", "hello")
    ]
    assert replies[2].text == "How many days ago?" and "ask for a person" in replies[1].text
    assert [reply.step.kind for reply in replies] == ["ask"] * 4 + ["handoff"]


@pytest.mark.parametrize("text", ["Can I have a person?", "give me a human", "I'd like an agent please"])
async def test_with_no_model_a_person_can_be_asked_for(text):
    assert (await (await confirming()).say(text)).step.kind == "handoff"


async def test_thanks_bye_gets_a_goodbye_and_a_later_yes_is_not_to_the_old_question():
    chat = await confirming()
    assert (await chat.say("Thanks, bye!")).step.name == "goodbye" and await chat.advance(days=1) == []
    assert (await chat.say("yes")).step.kind == "confirm"


async def test_an_extra_photo_starts_no_new_return():
    chat = shop()
    await chat.say("order 4522", attach=[photo()])
    assert (await chat.say(attach=[photo("second.png")])).step.name == "extra_file"


SPOILERS = [
    "not",
    "never",
    "shipped",
    "invoice for",
    "doesn't work",
    "last year",
    "my neighbour's",
    "👎",
    "wrong",
]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.sampled_from(["order 4523", "return order 4523", "I want to return #4523"]),
    st.sampled_from(SPOILERS),
    st.sampled_from(["{value} {word}", "{word} {value}", "{value}, {word}", "{value}. {word}?"]),
)
async def test_with_no_model_no_effect_follows_a_message_with_a_word_left_over(value, word, shape):
    chat = shop()
    await chat.say(shape.format(value=value, word=word))
    await chat.say(attach=[photo()])
    assert not chat.called("create_label")


@pytest.mark.parametrize("text", ["a week from Friday", "Friday doesn't work", "not Friday", "Thursday, hmm"])
async def test_with_no_model_a_stored_value_is_not_replaced_from_a_message_half_read(text):
    assert (await (await confirming()).say(text)).state["day"] == "2027-03-10"


async def test_a_sole_option_is_taken_only_if_the_author_says_so():
    @conversation(wording={"order": "Which?", "done": "{order}"})
    async def sole(state: Return) -> Step:
        return finish("done") if state.order else ask("order", choices=["W1"], take_sole=True)

    assert (await simulate(sole).say()).text == "W1"
    assert (await simulate(hire, state={"name": "Kim", "shop": "North"}).say()).step.name == "item"


async def test_a_value_that_the_model_may_have_taken_from_a_record_is_shown_before_any_effect():
    fakes = {"orders_of": [], "extract": extracted(order_id="4523", reads={"orders_of": {}})}
    for text, step in (("the one with the sweater", "review"), ("4523 is the one", "label_created")):
        chat = simulate(returns, shop().fakes | fakes, state={"customer": "c1"})
        assert (await chat.say(text)).step.name == step


async def test_one_fields_pattern_may_use_anothers_value_as_its_context():
    class Expense(State):
        amount: Annotated[int | None, Reads(r"\$(\d+)")] = None
        purpose: Annotated[str | None, Reads(r"\d on ([^.]+)")] = None

    @conversation(wording={"done": "{amount}: {purpose}"})
    async def claiming(state: Expense) -> Step:
        return finish("done")

    assert (await simulate(claiming).say("I spent $42 on a taxi")).text == "42: a taxi"


@pytest.mark.parametrize(
    ("text", "step"), [("1 High St", "done"), ("don't send it", "review"), ("no wait", "review")]
)
async def test_with_no_model_a_refusal_is_not_acted_on_as_a_text_fields_value(text, step):
    @conversation(wording={"order": "Where to?", "done": "Done."})
    async def shipping(state: Return) -> Step:
        if state.order is None:
            return ask("order")
        await take_back(state.order)
        return finish("done")

    chat = simulate(shipping, {"take_back": None})
    await chat.say()
    assert (await chat.say(text)).step.name == step


async def test_an_amount_is_shown_unrounded():
    @conversation(wording={"done": "{amounts}"})
    async def showing(state: State) -> Step:
        return finish(
            "done", amounts=[Money(amount=one, currency="USD") for one in ("10.005", "7.5", "3.1000")]
        )

    assert (await simulate(showing).say()).text == "$10.005, $7.50, and $3.10"
