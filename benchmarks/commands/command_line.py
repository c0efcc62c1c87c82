"""The commands, with a worker running."""

from collections.abc import Callable
from typing import Any

from benchmarks.commands.inputs import BOOK, CROWD, NOTHING, RULES, TALK, Pass
from benchmarks.commands.process import run
from benchmarks.dialogues import PERSON, TURNS, turns


def time_commands(given: Pass, approval_of: Callable[[str], str]) -> None:
    """`approval_of` gives the id of the approval that a conversation waits for."""
    folder, size, id = given.folder, given.size, given.returns

    def timed(input: str, *arguments: Any, **options: Any) -> None:
        given.record(arguments[0], input, run(*arguments, **{"cwd": given.application} | options))

    typed = "".join(f"{line.text}\n" for line in turns(4 * size))
    timed(TALK, "say", "returns", id, TURNS[1].text, shows="4521")
    timed("4 messages", "chat", "returns", f"chat-{size}", typed=typed, shows="4525")
    timed(BOOK, "start", "itinerary", "--attach", folder / "book.txt", "--json", shows='"generated"')

    timed(TALK, "open", "payouts", given.payouts, "--set", "amount=5", shows="manager")
    timed(TALK, "deny", given.payouts, shows="director")
    timed(TALK, "approve", given.payouts, approval_of(given.payouts), shows="invoice")
    timed(TALK, "event", given.payouts, "invoice", "--data", '"A1"', "--json", shows='"handoff"')
    timed(TALK, "settle", given.payouts, "--done")

    timed(TALK, "show", id, shows="4526")
    timed(TALK, "export", id, shows="extract")
    timed(TALK, "make-test", id, "--out", folder / "test_made.py", shows="Wrote")
    timed(CROWD, "list", "--limit", 1000, shows=id)
    timed(CROWD, "costs", shows="extract")
    timed(CROWD, "report", "--rebuild", shows="outside_window")
    timed(CROWD, "audit", shows="pay_out")
    timed(CROWD, "whatif")
    timed(CROWD, "migrate", shows="Asked")
    timed("5 calls", "experiment", "extract", "--limit", 5 * size)
    data = folder / "data/returns.jsonl"
    timed("10 dialogues", "eval", "returns", data, model=False, shows=f"of {10 * size}")

    timed(RULES, "check", cwd=folder)
    timed(RULES, "graph", "claims", "--svg", cwd=folder, shows="<svg")
    timed(RULES, "reword", "pt", cwd=folder, shows="Wrote")

    timed(TALK, "lift", id)
    run("say", "returns", id, PERSON.text, cwd=given.application)
    timed(TALK, "reply", id, "Hello, this is a colleague.")
    timed(TALK, "hand-back", id)
    timed(TALK, "erase", id)

    if size == 1:
        timed(NOTHING, "init", folder / "new")
        timed(NOTHING, "key")
        timed(NOTHING, "token", "operator")
