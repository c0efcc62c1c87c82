"""Commands that send something to a conversation or job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from onlyif.cli.common import AsJson, FlowName, Id, Sets, connected, fields, note, plain, print_json

if TYPE_CHECKING:
    from onlyif.engine.records import Reply
    from onlyif.runtime.client import Client

commands = typer.Typer()

Files = Annotated[list[Path] | None, typer.Option("--attach", metavar="FILE", help="Attach a file.")]


async def _print(client: "Client", reply: "Reply", as_json: bool) -> None:
    from onlyif.flow.state import artifacts_in
    from onlyif.settings import NO_MODEL

    if not client.runs_worker:
        note("A running worker answered, with the code and settings that it started with.")
    if not client.has_model:
        note(NO_MODEL)
    if link := client.link(reply.id):
        note(f"Temporal UI: {link}")
    for file in artifacts_in(reply.state):
        path = Path("output", quote(reply.id, safe="").replace(".", "%2E")[:200], Path(file.name).name)
        data = await client.store.read(reply.id, file)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            note(f"Wrote {path}")
        except OSError as error:
            note(f"{path} cannot be written: {error.strerror}. Run the command again once it can.")
    if reply.problem and reply.problem not in reply.text:
        note(f"Note: {reply.problem}")
    print_json(reply.public()) if as_json else print(plain(reply.text))
    if (reply.step.kind, reply.step.name) == ("finish", "failed"):
        raise typer.Exit(1)


@commands.command()
def say(
    flow: FlowName,
    id: Id,
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="The customer's message.")] = "",
    attach: Files = None,
    sets: Sets = None,
    message_id: Annotated[str | None, typer.Option(help="The same id again gets the first reply.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message and print the reply."""
    values = fields(sets)

    async def work(client: "Client") -> None:
        reply = await client.say(flow, id, text, attach=attach or [], set=values, message_id=message_id)
        await _print(client, reply, as_json)

    connected(work)


@commands.command()
def start(
    flow: FlowName,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The same id again is the same job.")
    ] = None,
    attach: Files = None,
    sets: Sets = None,
    correlation_id: Annotated[str | None, typer.Option(help="Your own id for it, for traces.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Do not wait for it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a job, and wait until it ends or pauses."""
    import asyncio

    from onlyif.runtime.client.sending import new_job_id

    values, job = fields(sets), new_job_id(flow) if id is None else id

    async def show_stages(client: "Client") -> None:
        from onlyif.runtime.client.progress import stages

        async for stage in stages(client.temporal, job.strip()):
            note(f"{job}: {stage}")

    async def work(client: "Client") -> None:
        progress = asyncio.create_task(show_stages(client))
        try:
            reply = await client.start(
                flow, job, attach=attach or [], set=values, correlation_id=correlation_id, wait=not detach
            )
        finally:
            progress.cancel()
        note(f"{reply.id}: {reply.step.name}")
        if reply.step.name == "running" and client.runs_worker:
            note("No worker is running, so the job waits for one. Start `python worker.py`.")
        await _print(client, reply, as_json)

    connected(work)


@commands.command()
def reply(id: Id, text: Annotated[str, typer.Argument(help="What the customer reads.")]) -> None:
    """As an operator, write to a customer."""
    sent = connected(lambda client: client.reply(id, text))
    note(sent.problem or f"Sent to {sent.id}.")
    raise typer.Exit(1 if sent.problem else 0)


@commands.command("hand-back")
def hand_back(id: Id, sets: Sets = None, as_json: AsJson = False) -> None:
    """As an operator, give a conversation back to its flow."""

    async def work(client: "Client") -> None:
        await _print(client, await client.hand_back(id, set=fields(sets)), as_json)

    connected(work)


@commands.command()
def lift(
    id: Id,
    limit: Annotated[
        float | None, typer.Option(help="Dollars in all. Default: the usual limit again.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """As an operator, raise a spending limit and go on."""

    async def work(client: "Client") -> None:
        await _print(client, await client.lift(id, limit), as_json)

    connected(work)


@commands.command()
def stop() -> None:
    """Stop the embedded Temporal server. Its data stays."""
    from onlyif.runtime import server
    from onlyif.settings import Settings

    print(
        "The server has stopped." if server.stop(Settings.load()) else "No embedded server is running here."
    )
