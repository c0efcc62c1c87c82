"""The command that serves all that is reached over HTTP."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API, the console, the chat widget and the channels."""
    from contextlib import suppress

    from onlyif.runtime import loops
    from onlyif.web import server

    with suppress(KeyboardInterrupt):
        loops.run(server.serve(host.strip(), port))
