"""Commands that try a change on what was recorded."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import AsJson, Id, connected, note, plain, print_json
from onlyif.cli.ledger import Newest, OneFlow, print_table
from onlyif.errors import DefinitionError, InputError, Unavailable

if TYPE_CHECKING:
    from onlyif.ledger import Entry
    from onlyif.studio.experiment import Experiment, Trial

commands = typer.Typer()

Ids = Annotated[list[str] | None, typer.Option("--id", help="Only this conversation. May be repeated.")]

EXAMPLES = 3
_HEADINGS = {
    "changed": "Another step (recorded -> now):",
    "unjudged": "Cannot be judged, for want of a recorded fact:",
    "assumed": "Never recorded, so judged by its default:",
    "broken": "Stored state that this code cannot take over:",
}


@commands.command()
def experiment(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The prompt's name.")],
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: the prompt's file as it is now.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Default: the prompt's model.")] = None,
    ids: Ids = None,
    turn: Annotated[int | None, typer.Option(help="Only this turn's calls.")] = None,
    flow: OneFlow = None,
    version: Annotated[str | None, typer.Option(help="Only calls made with this template version.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only calls that gave no valid output.")] = False,
    limit: Annotated[int, typer.Option(help="How many calls, newest first.")] = 20,
    at_once: Annotated[int, typer.Option(help="How many run together.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Make a prompt's recorded calls again, under another template or model."""
    from onlyif.engine.app import App
    from onlyif.flow.prompt import read_text
    from onlyif.studio import experiment as studio

    chosen = studio.prompt_named(App.load(), prompt)
    try:
        text = read_text(template.expanduser()) if template else None
    except OSError as error:
        raise InputError(
            f"The template {template} cannot be read: {error.strerror}. Check its path."
        ) from None
    found = connected(
        lambda client: studio.experiment(
            client,
            chosen,
            template=text,
            model=model,
            ids=ids or (),
            turn=turn,
            flow=flow,
            version=version,
            failed=failed,
            limit=limit,
            at_once=at_once,
        )
    )
    print_json(found.model_dump(mode="json")) if as_json else _compare(found)
    if found.skipped:
        note(f"It stopped at ONLYIF_SPENDING_LIMIT, with {found.skipped:,} of its calls not made.")
    if all(trial.new.outcome == "failed" for trial in found.trials):
        raise Unavailable(f"Every call failed. {plain(found.trials[0].new.cause or '')}")


def _compare(found: "Experiment") -> None:
    from statistics import median

    from onlyif.ledger.story import dollars

    for trial in found.trials:
        _side_by_side(trial)
    rows = []
    for side, total in (("recorded", found.recorded), ("new", found.new)):
        calls: list[Entry] = [getattr(trial, side) for trial in found.trials]
        about = [
            ", ".join(sorted({getattr(call, name) or "unknown" for call in calls}))
            for name in ("version", "model")
        ]
        valid = f"{total.calls - sum(total.failures.values())} of {total.calls}"
        took = [
            call.attempt_log[-1].seconds
            for call in calls
            if call.attempt_log and call.attempt_log[-1].seconds
        ]
        tokens = f"{total.input_tokens:,}", f"{total.output_tokens:,}"
        rows.append(
            [side, *about, valid, *tokens, dollars(total), f"{median(took):.2f} s" if took else "unknown"]
        )
    print_table(["", "VERSION", "MODEL", "VALID", "IN", "OUT", "COST", "MEDIAN TIME"], rows)
    print(f"\n{sum(not trial.same for trial in found.trials)} of {len(found.trials)} differ.")


def _side_by_side(trial: "Trial") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from onlyif.ledger import total_of
    from onlyif.ledger.story import brief, spending

    def cell(call: "Entry") -> str:
        took = call.attempt_log[-1].seconds if call.attempt_log else None
        return f"{call.outcome}, {spending(total_of([call]))}" + (f", {took:.2f} s" if took else "")

    def output(call: "Entry") -> str:
        return "\n".join(
            [*[brief(call.output, 2000)] * (call.output is not None), *call.faults, call.cause or ""]
        ).strip()

    print(plain(f"{trial.id}, turn {trial.recorded.turn}: {'the same' if trial.same else 'differs'}"))
    # Text first, since what was said tells calls apart.
    given = sorted(trial.recorded.input.items(), key=lambda item: not isinstance(item[1], str))
    print(plain(f"input: {', '.join(f'{name}={brief(value, 120)}' for name, value in given)}"))
    sides = [Column(name, ratio=2, overflow="fold") for name in ("recorded", "new")]
    table = Table(Column("", ratio=1, overflow="fold"), *sides, box=box.SIMPLE_HEAD, expand=True)
    rows = [
        ("call", cell(trial.recorded), cell(trial.new)),
        ("output", output(trial.recorded), output(trial.new)),
    ]
    for row in rows:
        table.add_row(*(Text(plain(text)) for text in row))
    for each in trial.differences:
        texts = each.path, brief(each.recorded, 2000), brief(each.new, 2000)
        table.add_row(*(Text(plain(text)) for text in texts), style="yellow")
    Console().print(table)


@commands.command()
def whatif(
    flow: OneFlow = None,
    ids: Ids = None,
    limit: Newest = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A removed field whose stored values may be lost."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run this folder's rules over the recorded turns, and report what would change."""
    from onlyif.engine.app import App
    from onlyif.ledger.story import counted
    from onlyif.studio import whatif as studio

    app = App.load()
    report = connected(
        lambda client: studio.whatif(client, app, ids=ids or (), flow=flow, limit=limit, drop=drop or ())
    )
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        print(
            f"{counted(report.conversations, 'conversation')}, {counted(report.turns, 'turn')}: "
            f"{report.changed:,} would take another step, {report.unjudged:,} cannot be judged."
        )
        for kind, heading in _HEADINGS.items():
            if findings := [finding for finding in report.findings if finding.kind == kind]:
                print(f"\n{heading}")
            for finding in findings:
                examples = [f"{id} (turn {number})" for id, number in finding.turns.items()]
                more = f" and {len(examples) - EXAMPLES:,} more" if examples[EXAMPLES:] else ""
                print(plain(f"{len(examples):>6,}  {finding.flow}: {' '.join(finding.text.split())}"))
                print(plain(f"{'':8}{', '.join(examples[:EXAMPLES])}{more}"))
    if report.broken:
        first = next(finding.text for finding in report.findings if finding.kind == "broken")
        raise DefinitionError(
            plain(f"This code would harm {counted(report.broken, 'stored conversation')}. {first}")
        )


@commands.command("make-test")
def make_test(
    id: Id,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: a new file in tests/.")] = None,
) -> None:
    """Write a recorded conversation out as a regression test."""
    import asyncio

    from onlyif.engine.app import App
    from onlyif.engine.forgetting import HIDDEN
    from onlyif.ledger import read
    from onlyif.studio.regression import written
    from onlyif.studio.whatif import judge

    app = App.load()
    ledger = connected(lambda client: read(client, id))
    # The id may be a phone number, so the file is named after the run.
    source, path = written(app, ledger), out or Path("tests", f"test_{ledger.flow}_{ledger.origin[-8:]}.py")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another with --out.") from None
    print(f"Wrote {path}")
    note("It holds the customer's words and data, and `erase` cannot reach it. Edit them before you commit.")
    if ledger.conversation.forgotten:
        return note(f"Forgotten values stand in it as {HIDDEN}. It passes once you put test values there.")
    for number, finding in asyncio.run(judge(app, ledger)):
        if finding.kind != "assumed":
            return note(f"It fails under today's rules, at turn {number}: {finding.text}")
