"""A yes holds only while the flow would still ask that very question, and a no is final."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from onlyif import (
    IdempotencyKey,
    Prompt,
    Refused,
    State,
    Step,
    TurnFailed,
    ask,
    confirm,
    confirmed,
    conversation,
    declined,
    effect,
    finish,
    job,
    lookup,
    simulate,
)
from onlyif.flow.calls import Result
from onlyif.testing import extracted
from tests.engine.hire import DOWN, confirming
from tests.engine.releasing import release

WORDING = {
    "item": "Which?",
    "note": "A note?",
    "why": "Why not?",
    "buy": "Buy {item} for {price}?",
    "extra": "Add a cover?",
    "review": "Happy with {item}?",
    "done": "Done.",
    "sorry": "A pity.",
}


class Cart(State):
    item: str | None = None
    note: str | None = None
    why: str | None = None


@lookup
async def quote(item: str) -> int: ...


@effect(only_if=[confirmed("buy", "item")])
async def reserve(item: str, key: IdempotencyKey) -> None: ...


@effect(only_if=[confirmed("buy", "item")])
async def charge(item: str, price: int, key: IdempotencyKey) -> Refused | None: ...


@conversation(wording=WORDING, trigger="buy")
async def at_once(state: Cart) -> Step:
    price = await quote(state.item)
    if not confirmed("buy", state.item):
        return confirm("buy", item=state.item, price=price)
    await charge(state.item, price)
    return finish("done")


@conversation(wording=WORDING)
async def note_first(state: Cart) -> Step:
    price = await quote(state.item)
    if not confirmed("buy", state.item):
        return confirm("buy", item=state.item, price=price)
    if state.note is None:
        return ask("note")
    await charge(state.item, price)
    return finish("done")


@conversation(wording=WORDING)
async def reserve_first(state: Cart) -> Step:
    price = await quote(state.item)
    if not confirmed("buy", state.item):
        return confirm("buy", item=state.item, price=price)
    await reserve(state.item)
    if state.note is None:
        return ask("note")
    await charge(state.item, price)
    return finish("done")


async def offered(flow, **fakes):
    chat = simulate(flow, {"quote": 99, "charge": None} | fakes, state={"item": "lamp"})
    assert (await chat.say()).step.kind == "confirm"
    return chat


async def test_a_price_that_changes_before_the_yes_is_shown_before_it_is_charged():
    chat = await offered(at_once)
    chat.fakes["quote"] = 120
    assert (await chat.say("yes")).text == "Buy lamp for 120?"
    await chat.say("yes")
    assert [call["price"] for call in chat.called("charge")] == [120]


async def test_a_price_that_changes_between_the_yes_and_the_effect_is_shown_again():
    chat = await offered(note_first)
    await chat.say("yes")
    chat.fakes["quote"] = 500
    assert (await chat.say("gift")).text == "Buy lamp for 500?" and not chat.called("charge")


async def test_a_price_that_changes_after_the_first_effect_goes_to_a_person():
    chat = await offered(reserve_first, reserve=None)
    await chat.say("yes")
    chat.fakes["quote"] = 500
    reply = await chat.say("gift")
    assert reply.step.kind == "handoff" and "price is not what buy showed" in reply.problem
    assert not chat.called("charge")


@pytest.mark.parametrize(("days", "charged"), [(6, 1), (8, 0)])
async def test_a_yes_expires_and_messages_already_sent_cannot_answer_the_new_question(days, charged):
    chat = await offered(at_once)
    chat.at += timedelta(days)
    await chat.send(chat.message(text="yes"), chat.message(text="yes"))
    assert len(chat.called("charge")) == charged
    await chat.say("yes")
    assert len(chat.called("charge")) == 1


async def test_an_expired_yes_still_retries_its_key_but_starts_no_new_effect():
    chat = await offered(reserve_first, reserve=DOWN)
    await chat.say("yes", set={"note": "gift"})
    chat.at += timedelta(30)
    chat.fakes["reserve"] = None
    reply = await chat.say("hello")
    assert (reply.effects, reply.step.kind) == (["reserve"], "handoff") and not chat.called("charge")


async def test_a_placeholder_from_the_state_is_part_of_the_question():
    @conversation(wording={"buy": "Buy {item}, with the note {note}?", "done": "Done."})
    async def noted(state: Cart) -> Step:
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item)
        await reserve(state.item)
        return finish("done")

    chat = simulate(noted, {"reserve": None}, state={"item": "lamp"})
    await chat.say()
    assert (await chat.say("yes", set={"note": "rush"})).step.kind == "confirm"


async def test_a_guard_binds_a_parameter_to_the_keyword_of_its_name():
    @effect(only_if=[confirmed("buy", "price")])
    async def pay(price: int, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING)
    async def careless(state: Cart) -> Step:
        if not confirmed("buy"):
            return confirm("buy", item="lamp", usual=120, price=99)
        await pay(120)
        return finish("done")

    chat = simulate(careless, {"pay": None})
    await chat.say()
    with pytest.raises(TurnFailed, match=r"confirmed\(buy\) is false"):
        await chat.say("yes")


async def test_a_shown_record_that_never_stays_the_same_ends_with_a_person_and_its_cause():
    prices = iter(range(100))
    chat = await offered(at_once, quote=lambda item: next(prices))
    replies = [await chat.say("yes") for _ in range(5)]
    assert [reply.step.kind for reply in replies] == ["confirm"] * 4 + ["handoff"]
    assert "price changed" in replies[-1].problem and not chat.called("charge")


async def test_a_prompt_that_led_to_the_question_is_not_asked_again():
    class Title(BaseModel):
        text: str

    name_it = Prompt("name_it", Title, Title)

    @conversation(wording=WORDING)
    async def naming(state: Cart) -> Step:
        item = (await name_it(Title(text=state.item))).text
        if not confirmed("buy", item):
            return confirm("buy", item=item, price=1)
        await reserve(item)
        return finish("done")

    names = iter(["Lamp", "Light"])
    chat = simulate(
        naming, {"name_it": lambda _: {"text": next(names)}, "reserve": None}, state={"item": "x"}
    )
    await chat.say()
    await chat.say("yes")
    assert [call["item"] for call in chat.called("reserve")] == ["Lamp"]


async def test_a_job_is_not_charged_a_price_that_it_looked_up_before_its_pause():
    @job(wording=WORDING)
    async def batch(state: Cart) -> Step:
        return await at_once.fn(state)

    chat = await offered(batch)
    chat.fakes["quote"] = 120
    assert (await chat.say("yes")).text == "Buy lamp for 120?"


async def test_each_item_of_a_loop_gets_its_own_yes_or_no():
    @conversation(wording=WORDING)
    async def each(state: Cart) -> Step:
        for item in ("lamp", "rug", "vase"):
            if declined("buy", item):
                continue
            if not confirmed("buy", item):
                return confirm("buy", item=item, price=1)
            await reserve(item)
        return finish("done")

    chat = simulate(each, {"reserve": None})
    for text in ("", "yes", "no", "yes"):
        reply = await chat.say(text)
    assert reply.step.name == "done" and [call["item"] for call in chat.called("reserve")] == ["lamp", "vase"]


async def test_a_yes_that_names_an_earlier_question_confirms_nothing():
    @conversation(wording=WORDING)
    async def twice(state: Cart) -> Step:
        if not confirmed("buy", "lamp"):
            return confirm("buy", item="lamp", price=1)
        return finish("done") if confirmed("extra") else confirm("extra")

    chat = simulate(twice)
    first = await chat.say()
    second = await chat.say("yes", answers=first.question)
    assert (await chat.say("yes", answers=first.question)).step.name == "extra"
    assert (await chat.say("yes", answers=second.question)).step.name == "done"


@pytest.mark.parametrize("then", ["thanks", "ok", "yes"])
async def test_after_a_no_the_customer_is_asked_what_to_change_and_only_a_second_no_drops_it(then):
    chat = await offered(at_once)
    assert (await chat.say("no")).step.name == "what_to_change"
    assert (await chat.say(then)).step.name == "what_to_change"
    assert "dropped" in (await chat.say("no")).text
    assert (await chat.say("yes")).step.name == "closing" and not chat.called("charge")


@pytest.mark.parametrize("again", [{"text": "I want to buy after all"}, {"set": {"item": "rug"}}])
async def test_a_no_ends_when_the_customer_asks_again_or_changes_a_value(again):
    chat = await offered(at_once)
    await chat.say("no")
    assert (await chat.say(**again)).step.kind == "confirm"


async def test_a_no_outlives_a_hand_over():
    chat = await offered(at_once)
    for text in ("no", "I want a person"):
        await chat.say(text)
    assert (await chat.hand_back()).step.kind != "confirm"


async def test_a_flow_may_ask_for_the_reason_of_a_no_without_ending_it():
    @conversation(wording=WORDING)
    async def curious(state: Cart) -> Step:
        if declined("buy"):
            return finish("sorry") if state.why else ask("why")
        return await at_once.fn(state)

    chat = simulate(curious, otherwise=_priced, state={"item": "lamp"})
    assert [(await chat.say(text)).step.name for text in ("", "no", "too dear")] == ["buy", "why", "sorry"]


async def _priced(call):
    return Result(value=99)


async def test_a_no_to_an_extra_leaves_what_was_agreed_and_says_so():
    @conversation(wording=WORDING)
    async def upsell(state: Cart) -> Step:
        if not confirmed("buy", "lamp"):
            return confirm("buy", item="lamp", price=1)
        await reserve("lamp")
        return finish("done") if confirmed("extra") else confirm("extra")

    chat = simulate(upsell, {"reserve": None})
    for text in ("", "yes", "no", "no"):
        reply = await chat.say(text)
    assert "already done stands" in reply.text


@pytest.mark.parametrize(
    "text",
    [
        "No way",
        "ok 👎",
        "don't do it",
        "I'm not sure",
        "Não, obrigado",
        "wait, hold on",
        "yes... no, not yet",
        "I do not want the lamp",
        "It is not what I wanted",
    ],
)
async def test_a_models_yes_is_not_taken_when_the_message_plainly_says_no(text):
    chat = await confirming(extract=extracted(confirm="yes"))
    assert (await chat.say(text)).step.kind == "confirm" and not chat.called("reserve")


@pytest.mark.parametrize(
    "text", ["No problem, book it", "why not", "Yes, I don't need anything else", "Sure thing 👍", "Pode ser"]
)
async def test_a_models_yes_is_taken_when_it_does_not(text):
    assert (await (await confirming(extract=extracted(confirm="yes"))).say(text)).effects == ["reserve"]


async def test_an_authors_confirmation_may_have_the_name_of_the_engines():
    @conversation(wording=WORDING)
    async def own(state: Cart) -> Step:
        return finish("done") if confirmed("review", "lamp") else confirm("review", item="lamp")

    chat = simulate(own)
    assert [(await chat.say(text)).text for text in ("", "yes")] == ["Happy with lamp?", "Done."]


async def test_a_no_stays_a_no_when_an_outage_hides_its_reply():
    chat = await offered(at_once)
    chat.fakes["quote"] = DOWN
    await chat.say("no")
    chat.fakes["quote"] = 99
    assert (await chat.say("ok")).step.name == "what_to_change" and not chat.called("charge")


async def test_a_yes_that_is_not_plain_is_checked_by_a_prompt_that_sees_no_value():
    chat = await offered(at_once, extract=extracted(confirm="yes"), check_yes={"yes": False})
    assert "a yes or a no" in (await chat.say("What is it made of")).text and not chat.called("charge")
    assert chat.called("check_yes")[0]["input"]["wording"] == WORDING["buy"]
    assert (await chat.say("Yes, that one will do nicely")).effects == ["charge"]


async def test_a_value_that_moves_onto_another_shown_one_after_the_yes_was_spent_goes_to_a_person():
    @effect(only_if=[confirmed("buy", "price")])
    async def pay(price: int, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING)
    async def sale(state: Cart) -> Step:
        price = await quote(state.item)
        if not confirmed("buy", price):
            return confirm("buy", item=state.item, usual=120, price=price)
        await pay(price)
        return finish("done")

    chat = simulate(sale, {"quote": 99, "pay": DOWN}, state={"item": "lamp"})
    for text in ("", "yes"):
        await chat.say(text)
    chat.fakes["quote"] = 120
    assert (await chat.say("hello")).step.kind == "handoff" and len(chat.called("pay")) == 1


@pytest.mark.parametrize("failing", ["quote", "extract"])
async def test_an_ok_to_news_of_an_outage_is_not_a_yes(failing):
    chat = await offered(at_once, extract=extracted("other"))
    working, chat.fakes[failing] = dict(chat.fakes), DOWN
    assert (await chat.say("hmm, let me think")).step.name == "unavailable"
    chat.fakes = working
    assert (await chat.say("ok")).step.kind == "confirm" and not chat.called("charge")
    assert (await chat.say("ok")).effects == ["charge"]


async def test_a_yes_that_an_outage_kept_unread_still_counts():
    chat = await offered(at_once, extract=DOWN)
    await chat.say("yes, that one")
    chat.fakes["extract"] = extracted(confirm="yes")
    assert (await chat.say("hello")).effects == ["charge"]


@pytest.mark.parametrize("change", [{}, {"why": "elsewhere"}])
async def test_a_later_effect_gets_no_changed_value_under_another_name(change):
    @effect(only_if=[confirmed("buy")])
    async def capture(amount: int, to: str, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING | {"buy": "Buy {item} for {price}, to {why}?"})
    async def renaming(state: Cart) -> Step:
        price = await quote(state.item)
        if not confirmed("buy", state.item):
            return confirm("buy", item=state.item, price=price)
        await reserve(state.item)
        if state.note is None:
            return ask("note")
        await capture(price, state.why)
        return finish("done")

    chat = simulate(
        renaming, {"quote": 5, "reserve": None, "capture": None}, state={"item": "lamp", "why": "home"}
    )
    for text in ("", "yes"):
        await chat.say(text)
    chat.fakes["quote"] = 5 if change else 500
    assert (await chat.say(set={"note": "gift"} | change)).step.kind == "handoff" and not chat.called(
        "capture"
    )


@pytest.mark.parametrize("text", ["don't pay it", "wait", "please cancel the payment", "stop, wrong amount"])
async def test_an_objection_after_an_unknown_outcome_does_not_set_off_the_retry(text):
    chat = await offered(at_once, charge=DOWN)
    await chat.say("yes")
    assert (await chat.say(text)).step.kind == "handoff" and len(chat.called("charge")) == 1


@pytest.mark.parametrize("text", ["wait, don't pay yet", "no"])
async def test_an_objection_after_an_outage_ends_the_yes_whatever_the_model_makes_of_it(text):
    chat = await offered(at_once, extract=extracted("other"))
    chat.fakes["quote"] = DOWN
    await chat.say("yes")
    chat.fakes["quote"] = 99
    assert (await chat.say(text)).step.name == "what_to_change" and not chat.called("charge")


async def test_a_yes_does_not_answer_a_question_that_a_release_has_reworded():
    chat = await offered(at_once)
    release(chat, conversation(wording=WORDING | {"buy": "Rent {item} for {price} a month?"})(at_once.fn))
    assert (await chat.say("yes")).text == "Rent lamp for 99 a month?"
