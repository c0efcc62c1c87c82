"""On a worker, a rewording in the flow's own language is made beside the conversation."""

import threading

import pytest

from onlyif import ledger
from onlyif.engine.respond.lines import all_wording
from tests.runtime.settling import rewordings_made
from workflows.returns import returns

QUESTION, REWORDED = returns.wording["order_id"], "Which order would you like to send back?"


@pytest.mark.parametrize("turns_per_run", [100, 1])
async def test_nobody_waits_for_it_and_it_is_paid_for(run_app, model, turns_per_run):
    may_answer = threading.Event()

    def phrase(request):
        may_answer.wait(8)
        return {"text": REWORDED}

    client = await run_app(returns, turns_per_run=turns_per_run)
    model.script("phrase", phrase)
    model.script("check_phrase", {"number": all_wording(returns).index(QUESTION) + 1, "adds": False})
    assert (await client.say("returns", "first")).text == QUESTION
    assert (await client.say("returns", "first")).text == QUESTION
    assert not model.calls("check_phrase")

    may_answer.set()
    await rewordings_made(client, "first")
    assert (await client.say("returns", "second")).text == REWORDED
    assert (await client.say("returns", "first")).text == REWORDED
    story = await ledger.read(client, "first")
    assert [(call.turn, call.name) for call in story.calls] == [(1, "phrase"), (1, "check_phrase")]
    assert story.conversation.spent == pytest.approx(sum(call.cost_usd for call in story.calls))


async def test_a_worker_that_stops_straight_after_the_reply_finishes_it_first(run_app, model):
    client = await run_app(returns)
    model.script("phrase", {"text": REWORDED})
    model.script("check_phrase", {"number": all_wording(returns).index(QUESTION) + 1, "adds": False})
    await client.say("returns", "c")
    await client.stop_worker()
    calls = (await ledger.read(client, "c")).calls
    assert [(call.outcome, call.attempts) for call in calls] == [("ok", 1), ("ok", 1)]
