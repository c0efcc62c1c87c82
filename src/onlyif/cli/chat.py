"""A conversation in the terminal."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import FlowName, Sets, connected, fields, note, plain
from onlyif.errors import DefinitionError, NotFound, OnlyifError
from onlyif.flow.steps import WAITING_KINDS

if TYPE_CHECKING:
    import asyncio

    from onlyif.engine.records import Reply
    from onlyif.runtime.client import Client

commands = typer.Typer()

HELP = "Type a message. /attach FILE sends a file, /set FIELD=VALUE a value, and /quit or Ctrl+D leaves."
PROMPT = "you> "
RECALLED_TURNS = 3


@commands.command()
def chat(
    flow: FlowName,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A conversation to start or resume.")
    ] = None,
    sets: Sets = None,
) -> None:
    """Talk to a flow in the terminal."""
    import secrets

    values = fields(sets)
    connected(lambda client: _chat(client, flow, id or f"chat-{secrets.token_hex(3)}", values))


async def _chat(client: "Client", flow: str, id: str, values: dict[str, str]) -> None:
    import asyncio

    from onlyif import App, ledger
    from onlyif.runtime.pollers import models_in_use
    from onlyif.settings import NO_MODEL

    flow = App.load().flow(flow).name
    await client.find_worker()
    note(models_in_use(client.settings) if client.has_model else NO_MODEL)
    if link := client.link(id):
        note(f"Temporal UI: {link}")
    note(HELP)
    try:
        turns = [turn for turn in (await ledger.read(client, id)).turns if turn.reply]
    except NotFound:
        turns = []
    screen = _Screen(client, flow, id, values)
    for turn in [turn for turn in turns if turn.seen_by_customer][-RECALLED_TURNS:]:
        for text in filter(None, (message.text for message in turn.messages if message.kind == "say")):
            print(PROMPT + plain(text))
        screen.show(turn.reply)
    if turns:
        await screen.show_waits()

    async def show_delivered() -> None:
        async for turn in ledger.follow(client, id, turns[-1].number if turns else 0):
            # The reply to what was typed is shown by `send`.
            if turn.seen_by_customer and all(message.kind != "say" for message in turn.messages):
                print("\r" if sys.stdin.isatty() else "", end="")
                screen.show(turn.reply)
                await screen.show_waits()
                _prompt()

    following, lines = asyncio.create_task(show_delivered()), _typed_lines(screen)
    try:
        _prompt()
        while (typed := await lines.get()) and typed[0] != "/quit":
            line, question = typed
            if line:
                # A script's lines are all there at once, and each answers the reply before it.
                await screen.send(line, question if sys.stdin.isatty() else screen.question)
            _prompt()
    finally:
        following.cancel()
        note(f"\nResume it with: chat {flow} {id}")


@dataclass
class _Screen:
    client: "Client"
    flow: str
    id: str
    # From --set, until a message has carried them.
    values: dict[str, str]
    # The id of the question that was shown last.
    question: str | None = None

    async def send(self, line: str, question: str | None) -> None:
        command, _, rest = line.partition(" ")
        try:
            # A file dragged into a terminal arrives quoted, or with its spaces escaped.
            files = [rest.strip().strip("'\"").replace("\\ ", " ")] if command == "/attach" else []
            given = fields([rest]) if command == "/set" else {}
            text = "" if files or given else line
            reply = await self.client.say(
                self.flow, self.id, text, attach=files, set=self.values | given, answers=question
            )
        except DefinitionError:
            raise
        except OnlyifError as error:
            return note(f"Error: {error}")
        self.values = {}
        if reply.problem:
            note(f"Note: {reply.problem}")
        self.show(reply)
        if reply.step.kind in (*WAITING_KINDS, "handoff"):
            await self.show_waits()

    async def show_waits(self) -> None:
        from onlyif import ledger
        from onlyif.runtime.standing import standing

        with suppress(OnlyifError):
            for label, text in standing(await ledger.read(self.client, self.id, -1)):
                note(f"({label} {text})")

    def show(self, reply: "Reply | None") -> None:
        if reply and reply.text:
            self.question = reply.question
            print(f"{'person' if reply.step.name == 'operator' else 'bot'}> {plain(reply.text)}", flush=True)


def _prompt() -> None:
    if sys.stdin.isatty():
        print(PROMPT, end="", flush=True)


def _typed_lines(screen: _Screen) -> "asyncio.Queue[tuple[str, str | None] | None]":
    """Each line of standard input, with the question on the screen when it was entered; then None."""
    import asyncio
    import threading

    loop, lines = asyncio.get_running_loop(), asyncio.Queue[tuple[str, str | None] | None]()

    def read() -> None:
        # Unbuffered: Python cannot exit while a thread is inside a buffered read.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
            for line in stream:
                text = line.decode("utf-8-sig", "replace").strip()
                loop.call_soon_threadsafe(lines.put_nowait, (text, screen.question))
        loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines
