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

    added, left_out = asyncio.run(write(App.load(), Settings.load(), languages, Path(REWORDINGS)))
    for line in left_out:
        note(line)
    if added:
        print(f"Wrote {REWORDINGS}. Review it and commit it: workers use it from their next start.")
    else:
        print(f"Nothing was written: {'no new line passed its check' if left_out else 'no line is missing'}.")
