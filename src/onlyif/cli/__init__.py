"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import sys

import typer

from onlyif.cli import (
    analysis,
    chat,
    doctor,
    evaluate,
    init,
    keys,
    ledger,
    reports,
    reword,
    serve,
    studio,
    talk,
)
from onlyif.errors import OnlyifError
from onlyif.extras import naming_the_extra


def build() -> typer.Typer:
    cli = typer.Typer(
        help="LLM conversations and jobs on Temporal. Run it in your application's folder.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for topic in (init, chat, talk, ledger, reports, analysis, studio, evaluate, reword, serve, keys, doctor):
        cli.add_typer(topic.commands)
    return cli


def main() -> None:
    # A command mostly imports, and what it imports stays. Looking for garbage among that, as it loads and
    # again at exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with naming_the_extra():
            build()()
    except OnlyifError as error:
        sys.exit(f"Error: {error}")
