"""`eval`: play dialogues to a flow, and count what its back end received."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import AsJson, FlowName, Sets, fields, note, plain, print_json
from onlyif.errors import InputError

if TYPE_CHECKING:
    from onlyif.studio.evaluation import Evaluation, Score

commands = typer.Typer()

SHOWN = 10


@commands.command("eval")
def eval_(
    flow: FlowName,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A JSONL file of dialogues.")],
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also play them to one prompt with tools.")
    ] = False,
    runs: Annotated[int, typer.Option(min=1, help="Play each dialogue so many times.")] = 1,
    at_once: Annotated[
        int | None, typer.Option(min=1, help="How many dialogues run together. By default, 4.")
    ] = None,
    now: Annotated[
        datetime | None, typer.Option(help="The time, in UTC, of the dialogues that have no `today`.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="Keep the model's replies in this new file.")] = None,
    replay: Annotated[Path | None, typer.Option(help="Take them from this file, with no key.")] = None,
    cache: Annotated[
        bool, typer.Option("--cache", help="Price a replay as if its prompts had been cached.")
    ] = False,
    sets: Sets = None,
    as_json: AsJson = False,
) -> None:
    """Play dialogues to a flow, on a stand-in back end. Exits with 1 if the flow skips a step or fails."""
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from onlyif.engine.app import App
    from onlyif.model.call import Model
    from onlyif.settings import NO_MODEL, Settings
    from onlyif.studio.evaluation import evaluate
    from onlyif.studio.evaluation_data import load
    from onlyif.studio.evaluation_recording import Recorded, Replayed
    from onlyif.testing.billing import PromptCache

    if (replay and (record or now)) or (cache and not replay):
        raise InputError("--cache needs --replay, which goes with neither --record nor --now.")
    if (record or replay) and at_once not in (None, 1):
        raise InputError("--record and --replay play one dialogue at a time. Leave out --at-once.")
    settings, chosen, dialogues = Settings.load(), App.load().flow(flow), load(data)
    given, at = fields(sets), now.replace(tzinfo=UTC) if now else datetime.now(UTC)
    if not (settings.has_model or baseline or replay):
        note(NO_MODEL)
    model: Model
    if replay:
        model = Replayed(settings, replay, PromptCache().bill if cache else None)
        at = model.now
    else:
        model = Recorded(settings, record, at) if record else Model(settings)

    async def run() -> "Evaluation":
        try:
            return await evaluate(
                chosen,
                dialogues,
                model,
                baseline=baseline,
                runs=runs,
                at_once=at_once,
                now=at,
                given=given,
                advance=lambda: progress.advance(bar),
            )
        finally:
            await model.aclose()

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Dialogues", total=len(dialogues.dialogues) * runs * (1 + baseline))
        result = asyncio.run(run())
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        other = result.baseline_model not in (None, result.model)
        about = f", and the baseline with {result.baseline_model}" if other else ""
        print(f"{result.flow}, with {result.model or 'no model'}{about}")
        _print({"onlyif": result.onlyif} | ({"baseline": result.baseline} if result.baseline else {}))
    raise typer.Exit(1 if result.onlyif.skipped_steps or result.onlyif.errors else 0)


def _column(score: "Score") -> dict[str, str]:
    always = f"{score.always_completed} of {score.dialogues // score.runs}"
    usage, played = score.usage, score.customer_cost_usd != 0
    rows = {
        "Completed": f"{score.completed} of {score.dialogues}",
        f"In all {score.runs} runs": always if score.runs > 1 else None,
        "Skipped steps": str(score.skipped_steps),
        "Fields right": f"{score.fields_right} of {score.fields_labelled}"
        if score.fields_labelled
        else "no labels",
        "Turns": str(score.turns),
        "Model calls": str(score.calls),
        "Median, warm": f"{score.median_warm_calls:g}" if score.calls else None,
        "Tokens in": f"{usage.input_tokens:,}" if score.calls else None,
        "  from cache": f"{usage.cache_read_tokens:,}" if score.calls else None,
        "Tokens out": f"{usage.output_tokens:,}" if score.calls else None,
        "Cost": _dollars(score.cost_usd),
        "Customer's": _dollars(score.customer_cost_usd) if played else None,
        "Errors": str(score.errors),
    }
    return {name: text for name, text in rows.items() if text}


def _dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"


def _print(scores: dict[str, "Score"]) -> None:
    columns = [{"": name} | _column(score) for name, score in scores.items()]
    for row in max(columns, key=len):
        print(f"{row:14}" + "".join(f"{column.get(row, '0'):>14}" for column in columns))
    for name, score in scores.items():
        faults = [f"{one.id}: skipped {step}" for one in score.outcomes for step in one.skips]
        faults += [f"{one.id}: {error}" for one in score.outcomes for error in one.errors]
        for one in [one for one in score.outcomes if not one.errors]:
            faults += [f"{one.id}: {difference}" for difference in one.differences]
            faults += [f"{one.id}: did not say {text!r}" for text in one.unsaid]
        for fault in faults[:SHOWN]:
            print(plain(f"{name}, {fault}"))
        if faults[SHOWN:]:
            print(f"{name}: {len(faults) - SHOWN} more; --json lists them all.")
