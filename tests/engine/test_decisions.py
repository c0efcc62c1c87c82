"""Calls, budgets and rule changes, through the pure engine."""

import asyncio
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from onlyif import (
    CallFailed,
    IdempotencyKey,
    Prompt,
    Refined,
    State,
    Step,
    Trusted,
    TurnFailed,
    Was,
    ask,
    conversation,
    effect,
    finish,
    job,
    lookup,
    parallel,
    parallel_map,
    refine,
    remember,
    simulate,
)
from onlyif.flow.calls import Attempt, Result, Usage
from onlyif.testing import photo
from rules.returns import Order
from tests.engine.releasing import release
from tests.sizes import sizes
from workflows.returns import returns


class Text(BaseModel):
    text: str


draft = Prompt("draft", Text, Text)
WORDING = {"n": "Which?", "count": "Which?", "note": "A note?", "done": "{result}"}


class Work(State):
    n: int | None = None
    note: str | None = None
    result: Annotated[str | None, Trusted] = None


@lookup
async def square(n: int) -> int: ...


@lookup(fresh=True)
async def stock(n: int) -> int: ...


def small(n):
    return n < 10


@effect(only_if=[small])
async def pay(n: int, key: IdempotencyKey) -> str: ...


@effect()
async def post(n: int) -> str: ...


def squared(n):
    return n * n


@conversation(wording=WORDING)
async def paying(state: Work) -> Step:
    if state.n is None:
        return ask("n")
    return finish("done", result=await pay(state.n))


async def test_the_engine_checks_guards_itself_even_when_the_flow_does_not():
    chat = simulate(paying, {"pay": "paid"})
    with pytest.raises(TurnFailed, match="small is false"):
        await chat.say(set={"n": 10})
    assert not chat.calls
    assert (await chat.say(set={"n": 9})).effects == ["pay"]
    assert chat.calls[0].guards == ["small"]


async def test_an_exception_names_its_place_and_leaves_the_conversation_usable():
    @conversation(wording=WORDING)
    async def dividing(state: Work) -> Step:
        return finish("done", result=12 // state.n)

    chat = simulate(dividing)
    with pytest.raises(TurnFailed, match=r"ZeroDivisionError.*test_decisions.py, line \d+"):
        await chat.say(set={"n": 0})
    assert (await chat.say(set={"n": 4})).text == "3"


async def test_an_effect_with_no_key_is_tried_once_and_an_unknown_outcome_goes_to_a_person():
    @conversation(wording=WORDING)
    async def posting(state: Work) -> Step:
        return finish("done", result=await post(1))

    chat = simulate(posting, {"post": Result(outcome="failed", cause="timed out")})
    assert (await chat.say()).step.kind == "handoff"
    await chat.send(chat.message(kind="hand_back"), chat.message(text="hello"))
    assert [call.attempts for call in chat.calls] == [1]


async def test_an_effect_cannot_run_in_parallel():
    @conversation(wording=WORDING)
    async def racing(state: Work) -> Step:
        return finish("done", result=await parallel(square(1), pay(1)))

    chat = simulate(racing, {"square": 1, "pay": "paid"})
    with pytest.raises(TurnFailed, match="inside parallel"):
        await chat.say()
    assert not chat.calls


async def test_a_release_that_reorders_parallel_calls_in_mid_turn_swaps_no_results():
    @conversation(wording=WORDING)
    async def before(state: Work) -> Step:
        return finish("done", result=await parallel(square(2), square(3)))

    @conversation(wording=WORDING)
    async def after(state: Work) -> Step:
        return finish("done", result=await parallel(square(3), square(4), square(2)))

    chat = simulate(before, {"square": lambda n: release(chat, after) or n * n})
    assert (await chat.say()).text == "9, 16, and 4"
    assert len(chat.calls) == 3


@pytest.mark.parametrize("amount", [None, 2])
async def test_an_effect_that_a_release_in_mid_turn_no_longer_reaches_goes_to_a_person(amount):
    @conversation(wording=WORDING)
    async def after(state: Work) -> Step:
        return finish("done", result=await pay(amount) if amount else "refused")

    chat = simulate(paying, {"pay": lambda **_: release(chat, after) or "paid"})
    reply = await chat.say(set={"n": 1})
    assert reply.step.kind == "handoff" and "refused" not in reply.text and len(chat.calls) == 1


async def test_an_answer_that_no_longer_fits_its_type_is_fetched_once_more():
    @conversation(wording=WORDING)
    async def squaring(state: Work) -> Step:
        return finish("done", result=await square(2))

    answers = iter(["four", 4])
    assert (await simulate(squaring, {"square": lambda n: next(answers)}).say()).text == "4"
    chat = simulate(squaring, {"square": "four"})
    with pytest.raises(TurnFailed, match="square returned"):
        await chat.say()
    assert len(chat.calls) == 2


async def test_a_renamed_field_keeps_its_value_and_its_open_question():
    class Renamed(State):
        count: Annotated[int | None, Was("n")] = None
        remark: Annotated[str | None, Was("note")] = None

    @conversation(wording=WORDING)
    async def after(state: Renamed) -> Step:
        return finish("done", result=[state.remark, state.count])

    chat = simulate(paying, state={"note": "hi"})
    await chat.say()
    release(chat, after)
    assert (await chat.say("7")).text == "hi and 7"


@job()
async def pausing(state: Work) -> Step:
    first, _, _ = await parallel(draft(Text(text="a")), square(2), stock(2))
    if state.n is None:
        return ask("n", because="needs_number")
    second = await draft(Text(text="b"))
    await remember(result=first.text + second.text)
    return finish("done")


async def test_a_resumed_job_reuses_its_calls_except_fresh_lookups():
    chat = simulate(pausing, {"draft": lambda given: given, "square": 4, "stock": 1})
    assert (await chat.say()).step.name == "needs_number"
    assert (await chat.say("3")).state["result"] == "ab"
    assert [call.name for call in chat.calls] == ["draft", "square", "stock", "stock", "draft"]


@pytest.mark.parametrize("cost", [11, None], ids=["known price", "unknown price"])
async def test_a_job_pauses_at_its_spending_limit_until_that_is_lifted(cost):
    billed = [Attempt(outcome="end_turn", usage=Usage(input_tokens=1_100_000))]
    dear = Result(value={"text": "x"}, cost_usd=cost, attempts=billed)
    chat = simulate(pausing, {"draft": dear, "square": 4, "stock": 1})
    assert (await chat.say(set={"n": 1})).step.name == "spending_limit"
    assert (await chat.say("please")).step.name == "spending_limit" and len(chat.called("draft")) == 1
    [lifted] = await chat.send(chat.message(kind="lift"))
    assert lifted.step.name == "done" and len(chat.called("draft")) == 2


async def test_a_conversation_at_its_limit_keeps_the_message_and_answers_it_when_lifted():
    said = {"changes": [{"field": "n", "value": "1"}], "kind": "answer", "confirm": "none", "requests": []}
    said |= {"language": "en", "mood": "neutral"}
    answers = iter([Result(value=said | {"changes": []}, cost_usd=11), said])
    chat = simulate(paying, {"extract": lambda _: next(answers), "pay": "paid"})
    await chat.say("an expensive message")
    assert (await chat.say("just the one")).step.name == "spending_limit"
    [lifted] = await chat.send(chat.message(kind="lift", limit=20))
    assert lifted.effects == ["pay"] and chat.decisions[-1].delivered


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(["good", "bad", None]), min_size=5), st.integers(0, 3))
async def test_refine_stops_at_the_first_good_draft_or_at_its_budget(drafts, budget):
    def faults(value):
        return [] if value.text == "good" else ["not good"]

    @job()
    async def refining(state: Work) -> Step:
        got: Refined = await refine(
            draft(Text(text="")), faults, lambda _, why: draft(Text(text=why[0])), budget
        )
        return finish(f"{got.drafts} {not got.faults}")

    replies = iter(drafts)
    chat = simulate(refining, {"draft": lambda _: {"text": next(replies)}})
    passed = "good" in drafts[: budget + 1]
    made = drafts.index("good") + 1 if passed else budget + 1
    assert (await chat.say()).step.name == f"{made} {passed}"
    assert len(chat.calls) == made and all(call["input"]["text"] for call in chat.called("draft")[1:])


async def test_a_long_list_runs_in_bounded_batches_and_an_endless_flow_is_stopped():
    @job()
    async def many(state: Work) -> Step:
        await remember(result=str(sum(await parallel_map(square, range(state.n)))))
        return finish("done")

    chat = simulate(many, {"square": squared})
    assert (await chat.say(set={"n": 50})).state["result"] == "40425"
    assert [len(decision.calls) for decision in chat.decisions] == [20, 20, 10, 0]

    @job()
    async def endless(state: Work) -> Step:
        while True:
            await square(1)

    reply = await simulate(endless, {"square": 1}).say()
    assert reply.step.name == "failed" and "200 rounds" in reply.text


@pytest.mark.parametrize(
    "typed",
    [
        "4522",
        "#4522",
        " Order no. 4522. ",
        "ORDER 4522",
        "order number: 4522",
        "４５２２",
        "my order id is\n4522, thanks",
    ],
)
async def test_an_order_number_is_read_as_people_type_it(typed):
    assert (await simulate(returns, {"find_order": lambda **_: LAMP}).say(typed)).state["order_id"] == "4522"


@pytest.mark.parametrize(
    "typed", ["it cost $4522", "bought 2026-11-03", "me@4522.example", "call 555-4522", "July 29, 2019", "no"]
)
async def test_other_numbers_are_not_order_numbers_even_when_one_is_asked_for(typed):
    chat = simulate(returns)
    await chat.say("hi")
    assert (await chat.say(typed)).state["order_id"] is None


LAMP = Order(id="4522", item="lamp", electronics=True, delivered_on="2999-01-01")
WORDS = st.sampled_from(
    ["order", "#", "4522", "4523", "yes", "no", "cancel", "return", "?", "sorry", "{code}"]
)


@sizes("examples", 30, 80)
def test_any_messages_get_replies_and_no_label_is_made_without_a_photo(examples):
    words_and_photo = st.tuples(st.lists(WORDS | st.text(), max_size=4), st.booleans())

    @settings(derandomize=True, deadline=None, max_examples=examples)
    @given(st.lists(st.lists(words_and_photo, min_size=1, max_size=3)))
    def send(bursts):
        asyncio.run(send_and_check(bursts))

    send()


async def send_and_check(bursts):
    fakes = {"find_order": lambda order_id, customer: LAMP.model_copy(update={"id": order_id})}
    chat = simulate(returns, fakes | {"create_label": {"code": "L"}})
    photos = 0
    for burst in bursts:
        photos += sum(attached for _, attached in burst)
        messages = [
            chat.message(text=" ".join(words), attachments=[photo()] * attached) for words, attached in burst
        ]
        for reply in await chat.send(*messages):
            assert reply.step.kind not in ("error", "rejected"), reply.problem
            assert reply.text or reply.step.name == "with_person" or chat.conversation.attention.echoes > 10
        assert len(chat.called("create_label")) <= photos


async def test_a_failure_that_one_branch_catches_does_not_lose_anothers_call():
    async def careful():
        try:
            return await parallel(draft(Text(text="a")))
        except CallFailed:
            return "caught"

    async def two_rounds():
        return await square(await square(2))

    @job()
    async def branching(state: Work) -> Step:
        return finish(str(await parallel(two_rounds(), careful())))

    chat = simulate(branching, {"square": squared, "draft": Result(outcome="refused")})
    assert (await chat.say()).step.name == "(16, 'caught')"
