"""`eval`: play recorded dialogues to a flow, and count what its back end received."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import AsJson, FlowName, Sets, fields, note, plain, print_json

if TYPE_CHECKING:
    from onlyif.studio.evaluation import Score

commands = typer.Typer()

SHOWN = 10


@commands.command("eval")
def eval_(
    flow: FlowName,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A JSONL file of dialogues.")],
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also play them to one prompt with tools.")
    ] = False,
    sets: Sets = None,
    as_json: AsJson = False,
) -> None:
    """Play dialogues to a flow, on a stand-in back end. Exits with 1 if the flow skips a step or fails."""
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from onlyif.engine.app import App
    from onlyif.settings import NO_MODEL, Settings
    from onlyif.studio.evaluation import evaluate
    from onlyif.studio.evaluation_data import load

    settings, chosen, dialogues = Settings.load(), App.load().flow(flow), load(data)
    if not settings.has_model and not baseline:
        note(NO_MODEL)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Dialogues", total=len(dialogues.dialogues) * (1 + baseline))
        run = evaluate(
            chosen,
            dialogues,
            settings,
            baseline=baseline,
            given=fields(sets),
            advance=lambda: progress.advance(bar),
        )
        result = asyncio.run(run)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        other = result.baseline_model not in (None, result.model)
        about = f", and the baseline with {result.baseline_model}" if other else ""
        print(f"{result.flow}, with {result.model or 'no model'}{about}")
        _print({"onlyif": result.onlyif} | ({"baseline": result.baseline} if result.baseline else {}))
    raise typer.Exit(1 if result.onlyif.skipped_steps or result.onlyif.errors else 0)


def _column(score: "Score") -> dict[str, str]:
    return {
        "Completed": f"{score.completed} of {score.dialogues}",
        "Skipped steps": str(score.skipped_steps),
        "Fields right": f"{score.fields_right} of {score.fields_labelled}"
        if score.fields_labelled
        else "no labels",
        "Turns": str(score.turns),
        "Model calls": str(score.calls),
        "Cost": "unknown" if score.cost_usd is None else f"${score.cost_usd:.4f}",
        "Errors": str(score.errors),
    }


def _print(scores: dict[str, "Score"]) -> None:
    columns = [{"": name} | _column(score) for name, score in scores.items()]
    for row in columns[0]:
        print(f"{row:14}" + "".join(f"{column[row]:>14}" for column in columns))
    for name, score in scores.items():
        faults = [f"{one.id}: skipped {step}" for one in score.outcomes for step in one.skips]
        faults += [f"{one.id}: {error}" for one in score.outcomes for error in one.errors]
        for fault in faults[:SHOWN]:
            print(plain(f"{name}, {fault}"))
        if faults[SHOWN:]:
            print(f"{name}: {len(faults) - SHOWN} more; --json lists them all.")
