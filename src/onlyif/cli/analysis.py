"""Commands that read the flows without running them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import AsJson, FlowName, connected, note, plain, print_json

if TYPE_CHECKING:
    from onlyif.engine.records import Branch
    from onlyif.flow.flows import Flow
    from onlyif.runtime.client import Client

commands = typer.Typer()


@commands.command()
def check(as_json: AsJson = False) -> None:
    """Prove that no path to an effect skips a guard, and check wording and prompts."""
    from onlyif.cli.findings import Findings
    from onlyif.errors import DefinitionError

    findings = Findings()
    try:
        findings.gather()
    except Exception as error:
        findings.error = str(error)
        raise
    finally:
        if as_json:
            print_json(findings.model_dump())
        elif findings.flows:
            print(*findings.lines(), sep="\n")
    if count := findings.count:
        raise DefinitionError(f"The check found {count} problem{'s' * (count > 1)}, listed above.")


@commands.command()
def graph(
    flow: FlowName,
    id: Annotated[str | None, typer.Argument(help="Mark the path that this conversation last took.")] = None,
    turn: Annotated[int | None, typer.Option(min=1, help="Mark this turn's path instead.")] = None,
    svg: Annotated[bool, typer.Option("--svg", help="Write SVG instead of Mermaid.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file; as SVG if it ends in .svg.")
    ] = None,
) -> None:
    """Draw a flow, as Mermaid or SVG."""
    import sys

    from onlyif import analysis
    from onlyif.engine.app import App
    from onlyif.errors import InputError

    if turn and id is None:
        raise InputError("--turn needs a conversation. Give its id after the flow's name.")
    found = App.load().flow(flow)
    path, stopped_at = ([], None) if id is None else connected(lambda client: _path(client, found, id, turn))
    draw = analysis.svg if svg or (output and output.suffix.lower() == ".svg") else analysis.mermaid
    drawn = draw(found, path, stopped_at).encode()
    if output is None:
        sys.stdout.buffer.write(drawn)
        return
    try:
        output.write_bytes(drawn)
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}. Choose another file.") from None


async def _path(
    client: "Client", flow: "Flow", id: str, turn: int | None
) -> "tuple[list[Branch], str | None]":
    from onlyif import ledger
    from onlyif.analysis import graph_of
    from onlyif.errors import NotFound

    turns = [one for one in (await ledger.read(client, id)).turns if one.reply]
    # A sub-flow may be shared, so only a condition of the flow's own shows that it ran.
    own = any(condition.function == flow.name for condition in graph_of(flow).conditions)
    ran = [one for one in turns if any(function == flow.name or not own for function, _, _ in one.path)]
    if not (chosen := [one for one in ran if turn in (None, one.number)]):
        numbers = ", ".join(str(one.number) for one in ran[-10:])
        advice = f"It did in: {numbers}." if ran else "Name the flow that served it, or leave out the id."
        which = f"turn {turn}" if turn else "any turn"
        raise NotFound(f"{flow.name} took no branch in {which} of {id!r}. {advice}")
    last = chosen[-1]
    assert last.reply
    note(
        plain(f"Marked: turn {last.number}, which ended with {last.reply.step.kind} {last.reply.step.name}.")
    )
    failed = [call.name for call in last.calls if call.kind != "delivery" and call.outcome != "ok"]
    return last.path, failed[-1] if failed and last.reply.problem else None
