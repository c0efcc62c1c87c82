"""A provider's troubles, as the customer of a real worker meets them."""

import asyncio
import time

import pytest

from onlyif import ledger
from onlyif.testing import Error, extracted
from workflows.returns import returns

SAID = "the one that came last week, number 4523 I think, is too small"


@pytest.mark.usefixtures("no_later_calls")
async def test_a_whole_turn_runs_on_another_provider(run_app, model):
    bot = await run_app(returns, model="openai:gpt-6-luna")
    model.script("extract", extracted(order_id="4523"))
    assert (await bot.say("returns", "c", SAID)).step.name == "label_created"
    assert {request.path for request in model.requests} == {"/v1/chat/completions"}
    calls = (await ledger.read(bot, "c")).calls
    assert sum(call.input_tokens for call in calls) == model.input_tokens and calls[0].cost_usd > 0


@pytest.mark.usefixtures("no_later_calls")
async def test_calls_whose_bill_is_unknown_use_up_the_spending_limit(run_app, model):
    bot = await run_app(returns, spending_limit=0.001)
    model.script("extract", Error(502, headers={"retry-after-ms": 1}))
    await bot.say("returns", "c", SAID)
    made = len(model.requests)
    assert (await bot.say("returns", "c", "and it is the wrong colour")).step.name == "spending_limit"
    assert len(model.requests) == made > 0


async def test_a_fault_of_the_account_reaches_a_person_with_its_cause(run_app, model):
    bot = await run_app(returns)
    model.script("extract", Error(400, message="anthropic-workspace-id is required"))
    assert (await bot.say("returns", "c", SAID)).step.kind == "handoff"
    (call,) = (await ledger.read(bot, "c")).calls
    assert (call.error, call.permanent) == ("setup", False) and "anthropic-workspace-id" in call.cause


async def test_an_applications_own_template_is_sent_to_the_engines_model(onlyif_env, model, project):
    (project.folder / "prompts").mkdir()
    (project.folder / "prompts/extract.md").write_text("Our own reading of {{ message }}")
    await asyncio.to_thread(project.run, "say", "returns", "c", SAID)
    (request,) = model.calls("extract")
    assert (request.text, request.body["model"]) == (f"Our own reading of {SAID}", "claude-haiku-5-5")


@pytest.mark.slow
async def test_a_turn_is_answered_through_ten_seconds_of_overload(run_app, model):
    bot, times = await run_app(returns), []

    def overloaded(request):
        times.append(time.monotonic())
        return Error(529) if times[-1] - times[0] < 10 else extracted(order_id="4523")

    model.script("extract", overloaded)
    assert (await bot.say("returns", "c", SAID)).step.name == "label_created"
