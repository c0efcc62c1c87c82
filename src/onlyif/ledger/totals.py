"""Cost and failures, added up."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from onlyif.errors import InputError
from onlyif.ledger.periods import Period, When, period_of
from onlyif.ledger.records import Entry
from onlyif.ledger.rows import ledgers
from onlyif.ledger.scanning import ledgers_in
from onlyif.runtime.client import Client

GROUPS = ("flow", "prompt", "version", "model")
_SUMMED = "attempts input_tokens output_tokens cache_read_tokens cache_write_tokens unknown_usage".split()  # noqa: SIM905


class Total(BaseModel):
    # What these calls have in common, such as {"prompt": "extract"}.
    group: dict[str, str | None] = {}
    calls: int = 0
    attempts: int = 0
    repairs: int = 0
    # How many calls ended in each way other than "ok".
    failures: dict[str, int] = {}
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # None when no call's cost is known. The next two count what it leaves out: calls, and attempts.
    cost_usd: float | None = None
    unknown_cost: int = 0
    unknown_usage: int = 0

    def add(self, call: Entry) -> None:
        self.calls += 1
        self.repairs += bool(call.repairs)
        for name in _SUMMED:
            vars(self)[name] += getattr(call, name)
        if call.ended and call.outcome != "ok":
            self.failures[call.outcome] = self.failures.get(call.outcome, 0) + 1
        if call.cost_usd is None:
            self.unknown_cost += 1
        else:
            self.cost_usd = round((self.cost_usd or 0) + call.cost_usd, 10)


class Costs(BaseModel):
    conversations: int = 0
    # Those among them with turns that can no longer be read.
    incomplete: int = 0
    total: Total = Total()
    groups: list[Total] = []


def total_of(calls: Iterable[Entry]) -> Total:
    total = Total()
    for call in calls:
        total.add(call)
    return total


async def costs(
    client: Client,
    *,
    by: Sequence[str] = GROUPS[:3],
    flow: str | None = None,
    since: When = None,
    until: When = None,
    limit: int | None = None,
) -> Costs:
    """The model calls of the newest `limit` conversations and jobs, by default all, dearest group first.

    With a period, only those of the turns that began in it.
    """
    by = [name.strip().lower() for name in by]
    if unknown := set(by) - set(GROUPS):
        raise InputError(f"Costs cannot be grouped by {min(unknown)!r}. Use any of: {', '.join(GROUPS)}.")
    found, groups = Costs(), dict[tuple[str | None, ...], Total]()
    period, flow = period_of(since, until, client.clock()), (flow or "").strip().lower()
    is_all_time = period == Period()
    chosen = (
        ledgers(client, flow=flow, limit=limit)
        if is_all_time or limit is not None
        else ledgers_in(client, period)
    )
    async for ledger in chosen:
        turns = [turn for turn in ledger.turns if turn.began in period]
        if flow not in ("", ledger.flow) or not (is_all_time or turns or ledger.missing):
            continue
        found.conversations += 1
        found.incomplete += bool(ledger.missing)
        for call in (call for turn in turns for call in turn.calls if call.kind == "prompt"):
            key = tuple(ledger.flow if name == "flow" else getattr(call, name) for name in by)
            if key not in groups:
                groups[key] = Total(group=dict(zip(by, key, strict=True)))
            groups[key].add(call)
            found.total.add(call)
    found.groups = sorted(groups.values(), key=lambda total: (-(total.cost_usd or 0), -total.calls))
    return found
