"""Writing a new application."""

from pathlib import Path
from typing import Annotated

import typer

from onlyif.errors import InputError
from onlyif.extras import MissingExtra, naming_the_extra

commands = typer.Typer()

SKELETON = Path(__file__).with_name("skeleton")


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write it.")]) -> None:
    """Write a small working application to start from."""
    import shlex

    # The suffix keeps tools from taking these for the library's own modules.
    files = {folder / file.relative_to(SKELETON).with_suffix(""): file for file in SKELETON.rglob("*.new")}
    if taken := sorted(path for path in files if path.exists()):
        raise InputError(f"{taken[0]} already exists, so nothing was written. Choose another folder.")
    try:
        for path, file in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read_bytes())
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written: {error.strerror}. Choose another folder."
        ) from None
    print(f"Wrote the flow `expenses` to {folder}. Next:\n\n  cd {shlex.quote(str(folder))}")
    print("  onlyif check\n  onlyif say expenses demo 'I spent $42 on a taxi'\n  pytest")
    try:
        with naming_the_extra():
            import pytest_asyncio  # noqa: F401
    except MissingExtra as error:
        print(f"\nThe tests cannot run yet. {error}")
