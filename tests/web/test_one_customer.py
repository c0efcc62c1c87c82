"""Over HTTP, an answer is one customer's or operator's, and is to a question that they were shown."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated

import pytest

from onlyif import (
    App,
    State,
    Step,
    Trusted,
    approval,
    approved,
    confirm,
    confirmed,
    conversation,
    effect,
    event,
    finish,
    wait,
)
from tests.web.conftest import Site
from tests.web.serving import serving

SHIPPED = []


class Crate(State):
    member: Annotated[str | None, Trusted] = None


@effect(only_if=[confirmed("ship")])
async def ship() -> None:
    SHIPPED.append(True)


@conversation(wording={"ship": "Shall I ship it?", "packed": "It is being packed.", "sent": "Sent."})
async def crate(state: Crate) -> Step:
    if event("packed", "") is None:
        return wait("packed", "")
    if not confirmed("ship"):
        return confirm("ship")
    await ship()
    return finish("sent")


@conversation(wording={"sent": "Sent."})
async def two_signatures(state: Crate) -> Step:
    if not approved("depot"):
        return approval("depot")
    return finish("sent") if approved("customs") else approval("customs")


@conversation(wording={"first": "One?", "second": "Two?", "sent": "Sent."})
async def two_questions(state: Crate) -> Step:
    if not confirmed("first"):
        return confirm("first")
    return finish("sent") if confirmed("second") else confirm("second")


@pytest.fixture
async def depot(run_app):
    SHIPPED.clear()
    flows = crate, two_signatures
    client = await run_app(*flows)
    async with AsyncExitStack() as stack:
        yield Site(await stack.enter_async_context(serving(client, App(*flows))), client, stack)


async def say(customer, text):
    return await customer.post("/api/chat/messages", json={"text": text})


async def test_a_token_for_another_customer_neither_reads_nor_writes(depot):
    await say(await depot.customer("crate", "c", member="m1"), "hello")
    other = await depot.customer("crate", "c", member="m2")
    assert (await other.get("/api/chat/messages")).status_code == 403
    assert (await say(other, "yes")).status_code == 403


async def test_of_two_operators_who_approve_at_once_the_second_is_told_who_decided(depot):
    await say(await depot.customer("two_signatures", "c", member="m1"), "hello")
    clicks = [depot.operator.post("/api/conversations/c/approve", json={}) for _ in range(2)]
    first, second = sorted(await asyncio.gather(*clicks), key=lambda answer: answer.status_code)
    assert first.json()["step"]["name"] == "customs"
    assert second.status_code == 400 and "depot was already approved by admin" in second.text


@pytest.mark.parametrize("has_read", [False, True])
async def test_a_confirmation_that_nothing_delivered_takes_a_yes_only_once_it_is_read(depot, has_read):
    customer = await depot.customer("crate", "c", member="m1")
    await say(customer, "hello")
    await depot.client.event("c", "packed", "")
    if has_read:
        assert "Shall I ship it?" in (await customer.get("/api/chat/messages")).text
    text = (await say(customer, "yes")).json()["text"]
    assert (text.endswith("Sent."), bool(SHIPPED)) == (has_read, has_read)


async def test_a_yes_that_crosses_the_last_reply_of_a_run_confirms_nothing_more(run_app):
    client = await run_app(two_questions, turns_per_run=2)
    for id in map(str, range(5)):
        await client.say("two_questions", id, "hello")
        replies = await asyncio.gather(*(client.say("two_questions", id, "yes") for _ in range(2)))
        assert "sent" not in [reply.step.name for reply in replies]
