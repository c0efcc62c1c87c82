"""A provider's troubles, as the customer of a real worker meets them."""

import time

import pytest

from onlyif import ledger
from onlyif.testing import Error, extracted
from workflows.returns import returns

SAID = "the one that came last week, number 4523 I think, is too small"


async def test_a_whole_turn_runs_on_another_provider(run_app, model):
    bot = await run_app(returns, model="openai:gpt-6-luna")
    model.script("extract", extracted(order_id="4523"))
    assert (await bot.say("returns", "c", SAID)).step.name == "label_created"
    assert {request.path for request in model.requests} == {"/v1/chat/completions"}
    calls = (await ledger.read(bot, "c")).calls
    assert sum(call.input_tokens for call in calls) == model.input_tokens and calls[0].cost_usd > 0


@pytest.mark.slow
async def test_a_turn_is_answered_through_ten_seconds_of_overload(run_app, model):
    bot, times = await run_app(returns), []

    def overloaded(request):
        times.append(time.monotonic())
        return Error(529) if times[-1] - times[0] < 10 else extracted(order_id="4523")

    model.script("extract", overloaded)
    assert (await bot.say("returns", "c", SAID)).step.name == "label_created"
