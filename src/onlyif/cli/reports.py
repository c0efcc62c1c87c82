"""Commands that sum up a period. Neither needs a worker."""

import json
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onlyif.cli.common import AsJson, connected, note, plain, print_json
from onlyif.cli.ledger import Since, Until, print_table
from onlyif.errors import InputError

if TYPE_CHECKING:
    from onlyif.ledger import Audit, Report
    from onlyif.ledger.reporting import Spending

commands = typer.Typer()

RequestsOf = Annotated[str | None, typer.Option("--flow", help="Only this flow's requests.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV, and nothing else.")]


@commands.command()
def report(
    since: Since = None,
    until: Until = None,
    flow: RequestsOf = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Read all of it from history again.")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Count how requests ended, where customers left, and what it cost."""
    from onlyif import ledger

    _check_one_format(as_json, as_csv)
    found = connected(
        lambda client: ledger.report(client, since=since, until=until, flow=flow, rebuild=rebuild)
    )
    if flow and not found.conversations:
        _check_flow(flow)
    _note_incomplete(found)
    _print_data(found, as_csv) if as_json or as_csv else _print_report(found)


@commands.command()
def audit(
    since: Since = None,
    until: Until = None,
    flow: RequestsOf = None,
    full: Annotated[bool, typer.Option("--full", help="With customers' words and values.")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """List every effect with its guards and yeses. Exits with 1 if evidence is missing."""
    from onlyif import ledger

    _check_one_format(as_json, as_csv)
    found = connected(lambda client: ledger.audit(client, since=since, until=until, flow=flow, full=full))
    if flow and not (found.effects or found.erased):
        _check_flow(flow)
    _note_incomplete(found)
    _print_data(found, as_csv) if as_json or as_csv else _print_audit(found, full)
    if found.erased:
        note(f"Erased conversations had {found.erased:,} more, of which only that count is left.")
    for effect in found.effects:
        if effect.evidence == "missing":
            note(f"{effect.name} in {effect.conversation}, turn {effect.turn}: {'; '.join(effect.gaps)}.")
    if not found.passed:
        raise typer.Exit(1)


def _check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")


def _check_flow(name: str) -> None:
    """A misspelt name finds nothing, which must not pass for a quiet week or a clean audit."""
    from onlyif.engine.app import App

    if not Path("workflows").is_dir():
        return note(
            f"Nothing was found for {name!r}. The name can be checked only in the application's folder."
        )
    App.load().flow(name)


def _note_incomplete(found: "Report | Audit") -> None:
    for id in found.incomplete:
        note(f"Some turns of {id} can no longer be read, and are left out. `show` says which.")


def _print_data(found: "Report | Audit", as_csv: bool) -> None:
    print(plain(found.csv()), end="") if as_csv else print_json(found.model_dump(mode="json"))


def _print_report(found: "Report") -> None:
    from onlyif.ledger.story import counted

    _print_section(
        ["FLOW", "OUTCOME", "REQUESTS", "TURNS", "MEDIAN TIME", "COST"],
        [
            [one.flow, one.outcome, f"{one.count:,}", f"{one.turns:,}", _time(one.median_seconds), _cost(one)]
            for one in found.requests
        ],
    )
    left = [[one.flow, one.question or "(no question)", one.count] for one in found.left_at]
    _print_section(["FLOW", "LEFT AT", "REQUESTS"], left)
    reasons = [[one.flow, one.count, one.reason] for one in found.hand_overs]
    _print_section(["FLOW", "TIMES", "HANDED OVER BECAUSE"], reasons)
    questions = [[one.flow, one.count, one.question] for one in found.unanswered]
    _print_section(["FLOW", "TIMES", "UNANSWERED"], questions)
    print(
        f"{counted(sum(one.count for one in found.requests), 'request')} began{_period(found)}. "
        f"{counted(found.turns, 'turn')} in {counted(found.conversations, 'conversation')} "
        f"({found.conversations_handed_over:,} handed over), cost {_cost(found)}."
    )
    if found.conversations_erased:
        print(f"That includes {counted(found.conversations_erased, 'erased conversation')}.")
    if found.unknown_turns:
        turns = counted(found.unknown_turns, "turn")
        print(f"For {turns} of an earlier format, it is unknown whether a question went unanswered.")


def _print_audit(found: "Audit", full: bool) -> None:
    from onlyif.ledger.auditing import signatures
    from onlyif.ledger.story import counted

    head = ["AT (UTC)", "CONVERSATION", "FLOW", "EFFECT", "OUTCOME", "EVIDENCE", "RULES", "GUARDS", "YESES"]
    rows = []
    for effect in found.effects:
        settled = effect.settled and f", settled as {'done' if effect.settled.done else 'not done'}"
        row = [
            f"{effect.at.astimezone(UTC):%Y-%m-%d %H:%M:%S}",
            effect.conversation,
            effect.flow,
            effect.name,
            effect.outcome + (settled or ""),
            effect.evidence,
            effect.rules or "unknown",
            ", ".join(effect.guards) or "none",
            signatures(effect.yeses),
        ]
        rows.append([*row, json.dumps(effect.arguments, ensure_ascii=False)] if full else row)
    _print_section([*head, "ARGUMENTS"] if full else head, rows)
    evidence = [effect.evidence for effect in found.effects]
    print(
        f"{counted(len(evidence), 'effect')}{_period(found)}. Evidence: {evidence.count('complete'):,} "
        f"complete, {evidence.count('unknown'):,} unknown, {evidence.count('missing'):,} missing."
    )


def _print_section(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(head, rows)
        print()


def _period(found: "Report | Audit") -> str:
    ends = {"from": found.since, "before": found.until}
    said = " and ".join(f"{word} {moment:%Y-%m-%d %H:%M}" for word, moment in ends.items() if moment)
    return f" {said} UTC" if said else ""


def _cost(spending: "Spending") -> str:
    from onlyif.ledger import Total
    from onlyif.ledger.story import dollars

    return dollars(Total(**spending.model_dump(include={"cost_usd", "unknown_cost", "unknown_usage"})))


def _time(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"
