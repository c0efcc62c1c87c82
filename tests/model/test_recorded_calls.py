from onlyif.engine.prompts import EXTRACT
from onlyif.studio.experiment import experiment, recorded_calls
from onlyif.testing import Refusal
from workflows.returns import returns


async def test_the_newest_calls_are_chosen_and_two_failures_are_not_the_same(run_app, model):
    bot = await run_app(returns)
    model.script("extract", Refusal)
    for number, id in enumerate("aba"):
        await bot.say("returns", id, f"some words, number {number}")
    newest = await recorded_calls(bot, EXTRACT, ids=["b", "a"], limit=2)
    assert [(id, call.turn) for id, call in newest] == [("a", 2), ("b", 1)]
    (trial,) = (await experiment(bot, EXTRACT, ids=["b"])).trials
    assert (trial.recorded.outcome, trial.new.outcome, trial.same) == ("refused", "refused", False)
