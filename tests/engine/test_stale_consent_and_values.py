"""A yes, a correction or a kept value must not outlive what it was given for."""

from typing import Annotated, Literal

import pytest

from onlyif import (
    IdempotencyKey,
    Kept,
    RestsOn,
    State,
    Step,
    Trusted,
    ask,
    claim,
    conversation,
    effect,
    finish,
    job,
    lookup,
    message,
    reply,
    simulate,
)
from tests.engine.hire import DOWN, confirming


async def test_a_hand_over_takes_back_a_yes_that_was_not_acted_on():
    chat = await confirming()
    await chat.send(chat.message(text="yes"), chat.message(text="wait, I want to talk to a person"))
    [back] = await chat.send(chat.message(kind="hand_back"))
    assert back.step.kind == "confirm" and not chat.called("reserve")


async def test_a_yes_to_an_operator_is_not_a_yes_to_the_confirmation():
    chat = await confirming()
    await chat.send(chat.message(kind="operator", text="Shall I hold off and ring you first?"))
    assert (await chat.say("yes")).step.kind == "confirm" and not chat.called("reserve")
    assert (await chat.say("yes")).effects == ["reserve"]


async def test_a_confirmation_that_was_not_delivered_cannot_be_answered():
    chat = await confirming(send=DOWN)
    await chat.say("I want a person")
    await chat.send(chat.message(kind="hand_back"))
    assert (await chat.say("ok")).step.kind == "confirm" and not chat.called("reserve")


async def test_a_no_is_read_before_the_effect_even_from_behind_an_operators_message():
    chat = await confirming()
    await chat.send(
        chat.message(text="yes"), chat.message(kind="operator", text="Hi"), chat.message(text="no")
    )
    assert not chat.called("reserve")


async def test_a_no_to_an_effect_with_an_unknown_outcome_goes_to_a_person():
    chat = await confirming(reserve=DOWN)
    await chat.say("yes")
    assert (await chat.say("no")).step.kind == "handoff"


class Remedy(State):
    remedy: Literal["refund", "replace"] | None = None


@lookup
async def stock() -> int: ...


@effect()
async def refund(key: IdempotencyKey) -> None: ...


@effect()
async def ship(text: str, key: IdempotencyKey) -> None: ...


@conversation(wording={"open": "Done. Anything to add?"})
async def mend(state: Remedy) -> Step:
    await stock()
    if state.remedy == "refund":
        await refund()
    else:
        await ship("a new one")
    return reply("open")


async def test_a_correction_that_met_an_outage_still_causes_no_second_effect():
    chat = simulate(mend, {"stock": 1, "refund": None, "ship": None})
    await chat.say(set={"remedy": "refund"})
    chat.fakes["stock"] = DOWN
    assert (await chat.say(set={"remedy": "replace"})).step.name == "unavailable"
    chat.fakes["stock"] = 1
    later = await chat.say("hello")
    assert (
        "already gone through" in later.text and later.state["remedy"] == "refund" and not chat.called("ship")
    )


@pytest.mark.parametrize("failing", ["ship", "stock"])
async def test_a_free_text_message_cut_short_after_its_effect_keeps_its_own_key(failing):
    @conversation(wording={"filed": "Filed."}, extract=False)
    async def desk(state: State) -> Step:
        await ship(message())
        await stock()
        return reply("filed")

    working = {"ship": None, "stock": 1}
    chat = simulate(desk, working | {failing: DOWN})
    await chat.say("printer broken")
    chat.fakes |= working
    assert (await chat.say("mouse too")).step.name == "filed"
    assert list({call["key"]: call["text"] for call in chat.called("ship")}.values()) == [
        "printer broken",
        "mouse too",
    ]


class Subscriber(State):
    email: Annotated[str | None, Kept] = None
    topic: str | None = None


class Account(State):
    email: Annotated[str | None, Kept] = None
    town: Annotated[str | None, Kept] = None
    verified: Annotated[bool | None, Kept, Trusted, RestsOn("email")] = None


@conversation(wording={"topic": "Topic?", "done": "Done."}, trigger="subscribe")
async def news(state: Subscriber) -> Step:
    return finish("done") if state.topic else ask("topic")


@conversation(wording={"done": "Done."}, offers=[news], trigger="statement")
async def account(state: Account) -> Step:
    return finish("done")


async def test_kept_values_change_and_are_cleared_across_flows_that_lack_them():
    chat = simulate(account)
    await chat.say(set={"email": "a@example.com", "town": "Here", "verified": True})
    await chat.say("subscribe", set={"town": "There"})
    await chat.say(set={"email": "b@example.com", "topic": "bees"})
    assert (await chat.say("statement")).state == {
        "email": "b@example.com",
        "town": "There",
        "verified": None,
    }


async def test_a_second_claim_in_one_turn_is_refused_since_it_could_deadlock():
    @job()
    async def greedy(state: State) -> Step:
        await claim("a")
        await claim("b")
        return finish("done")

    assert "may claim one key" in (await simulate(greedy).say()).text
