"""Commands that send something to a conversation or job."""

import getpass
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from onlyif.cli.common import (
    AsJson,
    FlowName,
    Id,
    Sets,
    connected,
    fields,
    json_option,
    note,
    plain,
    print_json,
)

if TYPE_CHECKING:
    from onlyif.engine.records import Reply
    from onlyif.runtime.client import Client

commands = typer.Typer()

Files = Annotated[list[Path] | None, typer.Option("--attach", metavar="FILE", help="Attach a file.")]
MessageId = Annotated[str | None, typer.Option(help="The same id again gets the first reply.")]
Reason = Annotated[str, typer.Option(help="Why, for the ledger.")]
Approval = Annotated[
    str | None, typer.Argument(metavar="[APPROVAL]", help="Its id, from `show`. Needed if several wait.")
]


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
    if as_json:
        print_json(reply.public())
    elif reply.text:
        print(plain(reply.text))
    else:
        note(f"{reply.id} took it, and has nothing to say to its customer.")
    if (reply.step.kind, reply.step.name) == ("finish", "failed"):
        raise typer.Exit(1)


def _take_turn(send: Callable[["Client"], Awaitable["Reply"]], as_json: bool) -> None:
    async def work(client: "Client") -> None:
        await _print(client, await send(client), as_json)

    connected(work)


def _user() -> str | None:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return None


@commands.command()
def say(
    flow: FlowName,
    id: Id,
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="The customer's message.")] = "",
    attach: Files = None,
    sets: Sets = None,
    answers: Annotated[str | None, typer.Option(help="The id of the question that it answers.")] = None,
    message_id: MessageId = None,
    as_json: AsJson = False,
) -> None:
    """Send one message and print the reply."""
    values, files = fields(sets), attach or []
    _take_turn(
        lambda client: client.say(
            flow, id, text, attach=files, set=values, answers=answers, message_id=message_id
        ),
        as_json,
    )


@commands.command("open")
def open_(
    flow: FlowName,
    id: Id,
    sets: Sets = None,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write on this channel. ID is then the address there.")
    ] = None,
    message_id: MessageId = None,
    as_json: AsJson = False,
) -> None:
    """Speak first: deliver a flow's first question, in a new or an existing conversation."""
    values = fields(sets)
    if channel is None:
        return _take_turn(lambda client: client.open(flow, id, set=values, message_id=message_id), as_json)
    from onlyif.channels import Channel
    from onlyif.channels.seam import channel_named
    from onlyif.engine.app import App

    named = channel_named(App.load().extensions, channel)
    assert isinstance(named, Channel)
    _take_turn(lambda client: named.open(client, id, flow=flow, set=values, message_id=message_id), as_json)


@commands.command()
def event(
    id: Id,
    name: Annotated[str, typer.Argument(metavar="NAME", help="What happened, as the flow names it.")],
    key: Annotated[
        str, typer.Argument(metavar="[KEY]", help="What it happened to, such as an order's id.")
    ] = "",
    data: Annotated[str | None, typer.Option(metavar="JSON", help="What the flow is given.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct one that nothing has used.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tell a conversation or job of something that it may be waiting for."""
    value = json_option("--data", data)
    _take_turn(lambda client: client.event(id, name, key, value, replace=replace), as_json)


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
def reply(
    id: Id, text: Annotated[str, typer.Argument(help="What the customer reads.")], as_json: AsJson = False
) -> None:
    """As an operator, write to a customer."""
    sent = connected(lambda client: client.reply(id, text, by=_user()))
    note(sent.problem or f"Sent to {sent.id}.")
    if as_json:
        print_json(sent.public())
    raise typer.Exit(1 if sent.problem else 0)


@commands.command("hand-back")
def hand_back(id: Id, sets: Sets = None, as_json: AsJson = False) -> None:
    """As an operator, give a conversation back to its flow."""
    values = fields(sets)
    _take_turn(lambda client: client.hand_back(id, set=values, by=_user()), as_json)


@commands.command()
def lift(
    id: Id,
    limit: Annotated[
        float | None, typer.Option(help="Dollars in all. Default: the usual limit again.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """As an operator, raise a spending limit and go on."""
    _take_turn(lambda client: client.lift(id, limit, by=_user()), as_json)


@commands.command()
def approve(id: Id, approval: Approval = None, reason: Reason = "", as_json: AsJson = False) -> None:
    """As an operator, approve what a conversation or job waits for. `show` gives its values."""
    _take_turn(lambda client: client.approve(id, approval, reason, _user()), as_json)


@commands.command()
def deny(id: Id, approval: Approval = None, reason: Reason = "", as_json: AsJson = False) -> None:
    """As an operator, refuse an approval."""
    _take_turn(lambda client: client.deny(id, approval, reason, _user()), as_json)


@commands.command()
def settle(
    id: Id,
    done: Annotated[bool, typer.Option("--done/--not-done", help="What the back end's own records say.")],
    result: Annotated[str | None, typer.Option(metavar="JSON", help="What it would have returned.")] = None,
    key: Annotated[
        str | None, typer.Option(help="Its key, from `show`. Needed if there are several.")
    ] = None,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """As an operator, say what became of an effect whose outcome is unknown."""
    value = json_option("--result", result)
    _take_turn(
        lambda client: client.settle(id, done=done, result=value, key=key, reason=reason, by=_user()), as_json
    )


@commands.command()
def stop() -> None:
    """Stop the embedded Temporal server. Its data stays."""
    from onlyif.runtime import server
    from onlyif.settings import Settings

    print(
        "The server has stopped." if server.stop(Settings.load()) else "No embedded server is running here."
    )
