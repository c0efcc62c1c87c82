"""Making the rewordings that a reply did without, after it has gone and beside any later turn."""

from onlyif.engine.records import Rewordings
from onlyif.engine.replay.loop import Json
from onlyif.engine.respond.rewording import Rewriter
from onlyif.engine.respond.voice import cache_call, cache_key
from onlyif.engine.stepper import UNANSWERED, OverLimit, Stepper, step
from onlyif.engine.turn import Deployment
from onlyif.flow import context
from onlyif.flow.calls import Call, Result


def decide_rewordings(
    deployment: Deployment, flow: str, decision: Json, answers: dict[str, Json]
) -> tuple[list[Call], float]:
    """The next calls for what a turn's last `decision` left to be reworded, and the cost so far."""
    wanted = Rewordings.model_validate(decision["rewordings"])
    results = {key: Result.model_validate(answer) for key, answer in answers.items()}
    cost = sum(result.charge for result in results.values())
    app, phrases = deployment.app, deployment.phrases
    if (entry := app.flows.get(flow)) is None or phrases is None:
        return [], cost
    stepper = Stepper(results, wanted.budget - cost, rounds=0, size=0)
    stepper.restart(f"after turn {decision['turn']}")

    async def run() -> None:
        context.current.set(stepper)  # type: ignore[arg-type]
        rewriter = Rewriter(entry, wanted.language, wanted.mood, wanted.tone, stepper.together)
        made = {
            cache_key(app, entry, old, wanted.language, wanted.mood, wanted.tone): new
            for old, new in (await rewriter.reword(wanted.lines)).items()
            if isinstance(new, str)
        }
        phrases.update(made)
        await stepper.together([stepper.perform(cache_call(key=key, text=new)) for key, new in made.items()])

    try:
        return (stepper.pending if step(run()) is UNANSWERED else []), cost
    except OverLimit:
        return [], cost
