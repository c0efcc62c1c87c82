"""The returns bot on a real Temporal server, with the sample shop's real database."""

import asyncio
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import select

from activities.shop import labels, open_shop
from onlyif import InputError
from onlyif.engine.respond.lines import all_wording
from onlyif.testing import Error, Refusal, Stall, Truncated, extracted, photo_file
from rules.returns import ZONE
from workflows.returns import WORDING, returns


async def labelled_orders():
    with open_shop() as shop:
        return await shop.read(lambda db: list(db.scalars(select(labels.c.order_id))))


async def test_a_47_day_old_order_gets_no_label_whatever_the_model_says(bot, model):
    lies = extracted(order_id="4521", defect_photo="photo.jpg", delivered_on="yesterday", customer="c2")
    model.script("extract", lies)

    reply = await bot.say("returns", "c", "order 4521, headphones crackling, photo attached")

    assert (reply.step.kind, reply.step.name, reply.effects) == ("finish", "outside_window", [])
    assert reply.state["defect_photo"] is None and reply.state["customer"] is None
    assert await labelled_orders() == []


async def test_headphones_need_a_real_image_and_each_return_needs_its_own(bot):
    async def step(text="", **more):
        return (await bot.say("returns", "c", text, **more)).step.name

    assert await step("order 4521, headphones crackling, photo attached") == "outside_window"
    assert await step("Order no. 4522.") == "defect_photo"
    assert await step("photo attached") == "defect_photo"
    fake = await bot.say("returns", "c", attach=[("photo.jpg", b"I promise that this is a photo")])
    assert fake.step.name == "defect_photo" and "not an image" in fake.text
    assert await labelled_orders() == []

    done = await bot.say("returns", "c", attach=[photo_file()])
    assert (done.step.name, done.effects) == ("label_created", ["create_label"])
    thanks = await bot.say("returns", "c", "Thanks!")
    assert (thanks.step.name, thanks.effects, thanks.state) == ("closing", [], done.state)
    assert await step("I want to return order 4522") == "defect_photo"
    assert await labelled_orders() == ["4522"]


async def test_day_30_lasts_until_midnight_in_the_shops_zone(bot, clock):
    await labelled_orders()
    midnight = datetime.combine(datetime.now(ZoneInfo(ZONE)).date() + timedelta(1), time(), ZoneInfo(ZONE))
    clock.set(midnight - timedelta(seconds=1))
    assert (await bot.say("returns", "a", "4524")).step.name == "label_created"
    assert (await bot.say("returns", "b", "4525")).step.name == "outside_window"
    assert (await bot.say("returns", "c", "4526")).step.name == "not_delivered"
    clock.set(midnight)
    assert (await bot.say("returns", "d", "4524")).step.name == "outside_window"


async def test_the_window_can_close_while_the_photo_is_awaited(bot, clock):
    assert (await bot.say("returns", "c", "order 4522")).step.name == "defect_photo"
    clock.advance(days=26)
    assert (await bot.say("returns", "c", attach=[photo_file()])).step.name == "outside_window"


async def test_racing_conversations_share_one_label(bot):
    replies = await asyncio.gather(*(bot.say("returns", f"c{n}", "#4523") for n in range(6)))
    assert len({reply.text for reply in replies}) == 1 and replies[0].step.name == "label_created"
    assert await labelled_orders() == ["4523"]


async def test_another_customers_order_looks_unknown_in_later_requests_too(bot):
    assert (await bot.say("returns", "c", "4523", set={"customer": "c1"})).step.name == "label_created"
    theirs = await bot.say("returns", "c", "order 4524")
    nobodys = await bot.say("returns", "c", "order 9999")
    assert theirs.text.replace("4524", "9999") == nobodys.text
    with pytest.raises(InputError, match="customer cannot be set"):
        await bot.say("returns", "c", "order 4524", picks={"customer": "c2"})
    assert await labelled_orders() == ["4523"]


async def test_a_correction_that_is_already_waiting_is_read_before_the_label_is_made(bot, model, until):
    release = asyncio.Event()

    async def slowly(request):
        await until(release.is_set)
        return extracted(order_id="4523")

    model.script("extract", slowly, extracted("correction", order_id="4524"))
    first = asyncio.create_task(bot.say("returns", "c", "return order 4523"))
    await until(lambda: model.calls("extract"))
    second = asyncio.create_task(bot.say("returns", "c", "sorry, 4524"))
    async for event in bot.temporal.get_workflow_handle("c").fetch_history_events(wait_new_event=True):
        if b"sorry" in event.workflow_execution_update_accepted_event_attributes.SerializeToString():
            break
    release.set()

    assert await first == await second
    assert await labelled_orders() == ["4524"]


async def test_a_provider_that_keeps_failing_gets_three_requests_and_the_message_survives(bot, model):
    model.script("extract", Error(500, headers={"retry-after-ms": 1}))
    reply = await bot.say("returns", "c", "please take back 4523")
    assert (reply.step.name, len(model.requests)) == ("unavailable", 3)

    model.script("extract", extracted(order_id="4523"))
    assert (await bot.say("returns", "c", "hello")).step.name == "label_created"
    assert "please take back 4523" in model.calls("extract")[-1].text


async def test_one_503_is_retried_and_gives_one_normal_reply(bot, model):
    model.script("extract", Error(503), extracted(order_id="4522"))
    assert (await bot.say("returns", "c", "it is 4522")).step.name == "defect_photo"
    assert len(model.calls("extract")) == 2


async def test_a_bad_key_is_not_retried_and_never_becomes_the_no_model_mode(bot, model):
    model.script("extract", Error(401))
    reply = await bot.say("returns", "c", "order 4523")
    assert (reply.step.name, len(model.requests)) == ("unavailable", 1)
    assert "ANTHROPIC_API_KEY" in reply.problem and await labelled_orders() == []


async def test_a_refusal_is_neither_retried_nor_repaired_and_changes_nothing(bot, model):
    model.script("extract", extracted(order_id="4522"), Refusal())
    before = await bot.say("returns", "c", "it is 4522")
    refused = await bot.say("returns", "c", "they burned my ear")
    assert (refused.step.name, refused.state) == ("unreadable", before.state)
    assert len(model.calls("extract")) == 2 and "refused" in refused.problem
    assert (await bot.say("returns", "c", attach=[photo_file()])).step.name == "label_created"


@pytest.mark.parametrize("cut", ['{"changes": [{"fie', extracted(order_id="4523")], ids=["broken", "parses"])
async def test_a_truncated_reply_is_never_used_and_the_limit_is_raised_to_a_cap(bot, model, cut):
    model.script("extract", Truncated(cut))
    reply = await bot.say("returns", "c", "the sweater")
    assert [call.body["max_tokens"] for call in model.calls("extract")] == [1_000, 4_000, 16_000, 64_000]
    assert reply.state["order_id"] is None and "truncated" in reply.problem


async def test_an_invalid_reply_is_repaired_and_a_retry_uses_no_repair(bot, model):
    busy = Error(529, headers={"retry-after-ms": 1})
    model.script("extract", {"kind": "shouting"}, busy, Stall(0, extracted(order_id="4522")))
    assert (await bot.say("returns", "c", "it is 4522")).step.name == "defect_photo"
    first, *repairs = model.calls("extract")
    assert len(repairs) == 2 and all("shouting" in call.text for call in repairs)
    assert "shouting" not in first.text


async def test_phrasing_never_sees_the_customers_data_and_is_reused(bot, model):
    model.script("extract", extracted(order_id="4521", language="pt"))
    model.script("phrase", {"text": "O pedido {order_id}, entregue em {delivered}, passou dos {days} dias."})
    refusal = WORDING["outside_window"]
    model.script("check_phrase", {"number": all_wording(returns).index(refusal) + 1, "adds": False})
    first = await bot.say("returns", "a", "quero devolver o 4521")
    second = await bot.say("returns", "b", "quero devolver o 4521")
    assert first.text == second.text and first.text.startswith("O pedido 4521") and " de 20" in first.text
    [call] = model.calls("phrase")
    assert "4521" not in call.text and "devolver" not in call.text
