"""What the commands share: arguments, a connection, and printing other people's text."""

import json
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from onlyif.errors import InputError, NotFound, Unavailable

if TYPE_CHECKING:
    from onlyif.runtime.client import Client

T = TypeVar("T")

FlowName = Annotated[str, typer.Argument(metavar="FLOW", help="The flow's name.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The conversation's or job's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Give a field's value.")]


def connected(work: Callable[["Client"], Awaitable[T]]) -> T:
    """Run a command's work. If it sends a message and no worker is running, one runs until it is done."""
    import asyncio

    from temporalio.service import RPCError

    from onlyif.runtime.client import connect
    from onlyif.runtime.connection import uses_cluster
    from onlyif.settings import Settings

    # In the wrong folder, connecting would start a server of its own there.
    if not (Path("workflows").is_dir() or Settings.load().home.is_dir() or uses_cluster()):
        raise NotFound(
            f"{Path.cwd()} has no workflows folder. Run this in your application's folder, "
            "or make one with `onlyif init FOLDER`."
        )

    async def run() -> T:
        try:
            async with await connect(worker=True) as client:
                return await work(client)
        except RPCError as error:
            raise Unavailable(
                f"Temporal did not answer: {error}. Check that it is up, and try again."
            ) from None

    return asyncio.run(run())


def fields(pairs: list[str] | None) -> dict[str, str]:
    if bad := [pair for pair in pairs or [] if "=" not in pair]:
        raise InputError(f"--set {bad[0]} has no value. Write FIELD=VALUE.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs or [])}


def json_option(name: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise InputError(f"{name} is not JSON: {error}. Put text in double quotes.") from None


def plain(text: str) -> str:
    """Text without the control characters that would let it drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value))
