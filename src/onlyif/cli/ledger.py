"""Commands that read or remove what was recorded. None needs a worker."""

from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Annotated, Any

import typer

from onlyif.cli.common import AsJson, Id, connected, note, plain, print_json

if TYPE_CHECKING:
    from onlyif.ledger import Ledger, Row
    from onlyif.runtime.client import Client

commands = typer.Typer()

OneFlow = Annotated[str | None, typer.Option("--flow", help="Only this flow's.")]
Since = Annotated[str | None, typer.Option(help="From this day or time (UTC): 2027-03-01, today, 7d.")]
Until = Annotated[str | None, typer.Option(help="To the end of this day, or up to this time.")]
Newest = Annotated[int | None, typer.Option("--limit", help="Only this many conversations, newest first.")]

_COLOURS = {"decided by": "yellow", "step": "yellow", "effect": "green", "problem": "red", "unsettled": "red"}


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len, set_cell_size

    cells = [head, *([" ".join(plain(str(cell)).split()) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


@commands.command()
def show(
    id: Id,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many turns, the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Tell what happened in a conversation or job, and why."""
    from onlyif.ledger import read

    async def work(client: "Client") -> tuple["Ledger", str | None]:
        found = await read(client, id, -(last or 0))
        return found, client.link(found.id)

    ledger, link = connected(work)
    for gap in ledger.missing:
        note(gap)
    print_json(ledger.public()) if as_json else typer.echo("\n".join(_story(ledger, link)))


def _story(ledger: "Ledger", link: str | None) -> Iterable[str]:
    from onlyif.ledger import story, total_of
    from onlyif.runtime.standing import moment, standing

    waits = f", asking for {ledger.question}" if ledger.question else ""
    yield typer.style(plain(f"{ledger.id}: {ledger.flow}, {ledger.status}{waits}"), bold=True)
    yield from (_line(*line) for line in standing(ledger))
    if ledger.timer:
        yield _line("timer", f"{ledger.timer.kind} at {moment(ledger.timer.at)}")
    if link:
        yield f"Temporal UI: {link}"
    if without := sum(turn.no_model for turn in ledger.turns):
        every = all(turn.no_model for turn in ledger.turns if turn.reply)
        which = "" if every else f" for {story.counted(without, 'turn')}"
        yield f"No model was configured{which}, so messages were read by pattern and the wording is fixed."
    for turn in ledger.turns:
        when = f"{turn.messages[0].at:%Y-%m-%d %H:%M:%S %Z}" + ("" if turn.reply else ", not ended")
        yield f"\n{typer.style(f'Turn {turn.number}', bold=True)}  {when}"
        yield from (_line(*line) for line in story.told(turn))
    if ledger.inbox:
        yield "\nWaiting"
        yield from (_line(*story.sent(message)) for message in ledger.inbox)
    if not ledger.turns:
        yield "\nNo turn has begun. If this lasts, no worker is running: start `python worker.py`."
        return
    done = ", ".join(dict.fromkeys(call.name for call in ledger.effects if call.outcome == "ok"))
    yield f"\nEffects performed above: {done or 'none'}."
    if calls := ledger.calls:
        yield f"{story.counted(len(calls), 'model call')}: {story.spending(total_of(calls))}."


def _line(label: str, text: str) -> str:
    # Indented, so that a line of a customer's cannot pass for one of ours.
    line = f"  {label:<12}" + f"\n{'':<14}".join(plain(text).splitlines())
    if label in _COLOURS:
        return typer.style(line, fg=_COLOURS[label])
    return typer.style(line, dim=True) if label == "checked" else line


@commands.command("list")
def list_(
    flow: OneFlow = None,
    status: Annotated[str | None, typer.Option(help="Such as waiting, finished or handed_over.")] = None,
    question: Annotated[str | None, typer.Option(help="Only those that wait for this answer.")] = None,
    id_start: Annotated[str | None, typer.Option("--id", help="Only ids that start like this.")] = None,
    queue: Annotated[
        bool, typer.Option("--queue", help="What needs an operator, longest wait first.")
    ] = False,
    since: Since = None,
    until: Until = None,
    after: Annotated[str | None, typer.Option(help="Where the page before ended.")] = None,
    limit: Newest = 50,
    count: Annotated[bool, typer.Option("--count", help="Print only how many there are in all.")] = False,
    as_json: AsJson = False,
) -> None:
    """List conversations and jobs, the latest active first."""
    import shlex

    from onlyif.ledger import page

    filters: dict[str, Any] = {
        "flow": flow,
        "status": status,
        "question": question,
        "id_start": id_start,
        "after": after,
    }
    filters |= {"since": since, "until": until}
    most = None if count else limit
    found = connected(lambda client: page(client, queue=queue, limit=most, outcomes=not count, **filters))
    if count:
        return print(len(found.rows))
    if as_json:
        print_json([row.model_dump(mode="json") for row in found.rows])
    elif found.rows:
        print_table(
            ["ID", "FLOW", "STATUS", "WAITS FOR", "SINCE (UTC)", "OUTCOME"],
            (
                [
                    row.id,
                    row.flow,
                    row.status,
                    _waits_for(row),
                    f"{(row.since or row.at).astimezone(UTC):%Y-%m-%d %H:%M}",
                    _outcomes(row),
                ]
                for row in found.rows
            ),
        )
    else:
        filtered = queue or any(filters.values())
        note("No conversation or job matches." if filtered else "Nothing is recorded yet.")
    if found.next:
        note(f"There are more. For the next page, add {shlex.quote(f'--after={found.next}')}")


def _outcomes(row: "Row") -> str:
    """Those of its last three requests."""
    named = [one.outcome if one.flow == row.flow else f"{one.flow}: {one.outcome}" for one in row.requests]
    return ", ".join(["...", *named[-3:]] if len(named) > 3 else named)


def _waits_for(row: "Row") -> str:
    from onlyif.runtime.standing import awaited

    unsettled = [f"settling {name}" for name in row.unsettled.values()]
    reason = (row.reason or "")[:80] if row.status != "approval" else ""
    return "; ".join(filter(None, [row.question, *map(awaited, row.waits), *unsettled, reason]))


@commands.command()
def costs(
    by: Annotated[str, typer.Option(help="Any of flow, prompt, version, model.")] = "flow,prompt,version",
    flow: OneFlow = None,
    since: Since = None,
    until: Until = None,
    limit: Newest = None,
    as_json: AsJson = False,
) -> None:
    """Total the model calls' cost and failures."""
    from onlyif import ledger
    from onlyif.ledger.story import counted, dollars, spending

    groups = by.replace(",", " ").split()
    found = connected(
        lambda client: ledger.costs(client, by=groups, flow=flow, since=since, until=until, limit=limit)
    )
    if found.incomplete:
        note(f"Turns are missing from {counted(found.incomplete, 'conversation')}, and from these totals.")
    if as_json:
        return print_json(found.model_dump(mode="json"))
    if found.groups:
        numbers = ["calls", "attempts", "repairs", "input_tokens", "cache_read_tokens", "output_tokens"]
        head = [*found.groups[0].group, *numbers[:3], "in", "cached", "out", "cost", "failures"]
        rows = (
            [
                *(value or "unknown" for value in total.group.values()),
                *(f"{getattr(total, name):,}" for name in numbers),
                dollars(total),
                ", ".join(f"{count:,} {outcome}" for outcome, count in total.failures.items()),
            ]
            for total in found.groups
        )
        print_table([name.upper() for name in head], rows)
    calls = f"{counted(found.total.calls, 'model call')} in {counted(found.conversations, 'conversation')}"
    print(f"\n{calls}: {spending(found.total)}." if found.groups else f"{calls}.")
    if unknown := found.total.unknown_cost:
        print(f"The cost of {counted(unknown, 'call')} is unknown. ONLYIF_PRICES gives a model its price.")


@commands.command()
def export(
    id: Id,
    full: Annotated[bool, typer.Option("--full", help="Everything, the customer's words too.")] = False,
) -> None:
    """Print the ledger as JSON, by default with no text, value or id."""
    from onlyif import ledger

    record = connected(lambda client: ledger.export(client, id, full=full))
    if record.get("missing"):
        note("Some turns can no longer be read, and are not in this export. `show` says which.")
    print_json(record)


@commands.command()
def erase(id: Id) -> None:
    """Delete a conversation or job for good: every run, and its files."""
    from onlyif import ledger
    from onlyif.ledger.story import counted

    note("Waiting for Temporal to delete it.")
    runs = connected(lambda client: ledger.erase(client, id))
    print(plain(f"Erased {id.strip()}: {counted(runs, 'run')} and its content in the store."))


@commands.command()
def migrate() -> None:
    """After an upgrade or a new key: index conversations, keep finished jobs, and encrypt the store anew."""
    from onlyif import ledger
    from onlyif.ledger.story import counted

    asked, copied = connected(ledger.migrate)
    print(f"Asked {counted(asked, 'open conversation')} to update, which they do once a worker runs.")
    print(f"Copied {counted(copied, 'finished job')} to the content store.")
