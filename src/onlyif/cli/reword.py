"""The command that writes rewordings to a file."""

from pathlib import Path
from typing import Annotated

import typer

from onlyif.cli.common import note

commands = typer.Typer()


@commands.command()
def reword(
    languages: Annotated[list[str], typer.Argument(metavar="LANGUAGE...", help="Such as pt or de.")],
) -> None:
    """Write each line in these languages to rewordings.json, for you to review. Your edits are kept."""
    import asyncio

    from onlyif.engine.app import App
    from onlyif.flow.wording import REWORDINGS
    from onlyif.settings import Settings
    from onlyif.studio.rewordings import write

    for line in asyncio.run(write(App.load(), Settings.load(), languages, Path(REWORDINGS))):
        note(line)
    print(
        f"Wrote {REWORDINGS}. Review it and commit it: workers use it, with no call, from their next start."
    )
