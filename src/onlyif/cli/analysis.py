"""Commands that read the flows without running them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import FlowName, connected, note, plain

if TYPE_CHECKING:
    from onlyif.engine.records import Branch
    from onlyif.flow.flows import Flow
    from onlyif.runtime.client import Client

commands = typer.Typer()


@commands.command()
def check() -> None:
    """Prove that no path to an effect skips a guard, and check wording and prompts."""
    from onlyif import analysis
    from onlyif.engine.app import App
    from onlyif.errors import DefinitionError, NotFound, OnlyifError
    from onlyif.model.check import check_prompt

    app, count = App.load(), 0
    if not app.flows:
        raise NotFound("The workflows folder has no flow to check. Declare one with @conversation or @job.")
    for flow in app.flows.values():
        problems = list(map(str, analysis.check(flow)))
        try:
            flow.knowledge  # noqa: B018
        except OnlyifError as error:
            problems.append(str(error))
        count += len(problems)
        print(f"{flow.name}: {'FAILED' if problems else 'ok'}")
        remarks = [f"note: {remark}" for remark in analysis.remarks_on(flow)]
        for line in "\n".join([*(problems or _proved(flow)), *remarks]).splitlines():
            print(f"  {line}")
    faults = []
    for prompt in app.prompts.values():
        try:
            check_prompt(prompt)
        except OnlyifError as error:
            faults.append(f"  {error}")
    print(
        "prompts: FAILED" if faults else f"prompts: ok\n  {', '.join(sorted(app.prompts))}", *faults, sep="\n"
    )
    if count := count + len(faults):
        raise DefinitionError(f"The check found {count} problem{'s' * (count > 1)}, listed above.")
    # Making a worker's plugin raises whatever else would stop a worker from starting.
    from onlyif.runtime.worker.plugin import OnlyifPlugin

    OnlyifPlugin(app)


def _proved(flow: "Flow") -> list[str]:
    from onlyif.analysis import analyse

    walk, lines = analyse(flow), []
    for name, action in (walk.guarded_reads | walk.effects).items():
        left = [guard.name for guard in action.guards if (name, guard.name) in walk.unproved]
        if proved := [guard.name for guard in action.guards if guard.name not in left]:
            lines.append(f"proved: every path to {name} passes {', '.join(proved)}")
        if left:
            lines.append(f"held at run time: {name}.attempt is refused without {', '.join(left)}")
        if not action.guards:
            lines.append(f"nothing to prove: {name} has no only_if")
    return lines or ["nothing to prove: it has no effects"]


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
