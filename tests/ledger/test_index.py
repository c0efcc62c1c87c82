"""The index gives what history gives: when it is new, after changes, after erasing, and rebuilt."""

import json
import shutil
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module, invalidate_caches

import pytest

from onlyif import Unavailable, ledger
from onlyif.ledger import figures, indexing, scanning
from onlyif.runtime.rules import version_of
from onlyif.store.cipher import new_key
from onlyif.testing import extracted
from tests.ledger import week
from tests.ledger.shop import FLOWS, LARGE, refund

WORDS = "zebra7731"


@pytest.mark.parametrize("size", [12, pytest.param(300, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
@pytest.mark.usefixtures("no_later_calls")
async def test_every_figure_of_known_endings_is_exact(run_app, model, command, size):
    client = await run_app(*FLOWS)
    known = await week.play(client, model, size)

    report = json.loads((await command("report", "--since", "7d", "--json")).stdout)

    def counts(section, *names):
        return {tuple(row[name] for name in names): row["count"] for row in report[section]}

    assert counts("requests", "flow", "outcome") == known.count(lambda s, _: (s.flow, s.outcome))
    assert counts("left_at", "flow", "question") == known.count(
        lambda s, _: s.left_at and (s.flow, s.left_at)
    )
    assert counts("hand_overs", "reason") == known.count(lambda s, _: s.reason and (s.reason,))
    assert counts("unanswered", "question") == known.count(lambda s, _: s.unanswered and (s.unanswered,))
    by_day = {(day["day"], name): n for day in report["days"] for name, n in day["outcomes"].items()}
    assert by_day == known.count(lambda story, day: (day, story.outcome))
    assert (report["conversations"], report["turns"]) == (size, known.turns)
    calls = [call async for one in ledger.ledgers(client) for call in one.calls]
    assert sum(call.input_tokens for call in calls) == model.input_tokens
    assert report["model_calls"] == len(calls)
    assert report["cost_usd"] == pytest.approx(sum(call.cost_usd for call in calls), abs=1e-9)
    costs = await ledger.costs(client, by=["prompt"])
    assert (costs.total.input_tokens, costs.total.calls) == (model.input_tokens, len(calls))
    rebuilt = json.loads((await command("report", "--since", "7d", "--json", "--rebuild")).stdout)
    assert rebuilt | {"since": None} == report | {"since": None}

    audit = await ledger.audit(client, since="7d")
    paid = known.ids(lambda story, _: story.outcome == "refunded")
    assert {one.conversation for one in audit.effects if one.name == "pay"} == paid
    assert {one.evidence for one in audit.effects} == {"complete"}
    edges = (await figures.traffic(client, refund)).edges
    [asking] = [edge for edge in edges if edge.end == "Ask: amount"]
    assert asking.count == len(known.ids(lambda story, _: story.left_at == "amount"))
    [paying] = [number for number, edge in enumerate(edges) if edge.end == "Effect: pay"]
    behind = await figures.conversations_behind(
        client, figures.Figure(flow="refund", edge=paying), refund, limit=size
    )
    assert {row.id for row in behind.rows} == paid
    assert behind.count == edges[paying].count == len(paid)


async def test_only_what_has_changed_is_read_again_and_time_alone_abandons(
    run_app, clock, eventually, monkeypatch
):
    client, read = await run_app(*FLOWS, turns_per_run=2), []
    summary_of = indexing.summary_of
    monkeypatch.setattr(indexing, "summary_of", lambda one: read.append(one.id) or summary_of(one))

    async def outcomes():
        return {row.outcome: row.count for row in (await ledger.report(client, since="7d")).requests}

    for id in ("still", "moving", "stopped"):
        await client.say("refund", id, set={"amount": 5})
    await eventually(lambda: ledger.listing(client, status="waiting"), lambda rows: len(rows) == 3)
    assert await outcomes() == {"open": 3}
    read.clear()

    await client.say("refund", "moving", "yes")
    await client.temporal.get_workflow_handle("stopped").terminate()
    await eventually(outcomes, {"open": 1, "refunded": 1, "abandoned": 1}.__eq__)
    clock.advance(days=1)
    assert await outcomes() == {"refunded": 1, "abandoned": 2}
    assert set(read) == {"moving", "stopped"}
    # Or each update would list every open conversation.
    assert await scanning.listed_since(client, datetime.now(UTC) + timedelta(minutes=1)) == {}


@pytest.mark.parametrize("keyed", [False, True], ids=["plain", "with a key"])
async def test_erasing_keeps_the_figures_and_no_word(run_app, model, clock, eventually, monkeypatch, keyed):
    monkeypatch.setattr("onlyif.runtime.keys.FRESH", 0.05)
    client = await run_app(*FLOWS, encryption_keys=new_key() if keyed else None)
    id, home = f"+1555{WORDS}", client.settings.home

    def holders():
        return [file for file in home.rglob("*") if file.is_file() and WORDS.encode() in file.read_bytes()]

    model.script(
        "extract", extracted(kind="question", asks=[f"Is {WORDS} in stock?"]), extracted(confirm="yes")
    )
    await client.say("refund", id, set={"amount": 5})
    await client.say("refund", id, f"got any {WORDS}?")
    await client.say("refund", id, "yes")
    before = await eventually(lambda: ledger.report(client), lambda report: report.turns == 3)
    costs = await ledger.costs(client)
    assert WORDS in before.unanswered[0].question
    assert bool(holders()) is not keyed

    await ledger.erase(client, id)

    assert holders() == []
    assert len([file for file in (home / "store/counts").rglob("*") if file.is_file()]) == 1
    changed = {"unanswered", "conversations_erased"}
    for rebuild in (False, True):
        after = await ledger.report(client, rebuild=rebuild)
        assert after.model_dump(exclude=changed) == before.model_dump(exclude=changed)
        assert (after.conversations_erased, after.unanswered[0].question) == (1, "(erased)")
    assert await ledger.costs(client) == costs
    audit = await ledger.audit(client)
    assert (audit.effects, audit.erased, audit.passed) == ([], 1, True)
    behind = await figures.conversations_behind(client, figures.Figure(outcome="refunded"))
    assert (behind.rows, behind.count, behind.erased) == ([], 1, 1)

    # The id begins anew, and counts beside what it left. An erased request waits for nobody.
    await client.say("refund", id, set={"amount": LARGE})
    await client.say("refund", id, "yes")
    await eventually(lambda: ledger.report(client), lambda report: report.turns == 5)
    await ledger.erase(client, id)
    client.clock = lambda: clock() + timedelta(days=2)
    assert {row.outcome for row in (await ledger.report(client)).requests} == {"refunded", "abandoned"}


async def test_a_damaged_index_says_how_to_mend_it_and_stops_no_erase(run_app, eventually):
    client = await run_app(*FLOWS)
    for id in ("kept", "erased"):
        await client.say("refund", id)
    await eventually(lambda: ledger.report(client), lambda report: report.turns == 2)
    [file] = (client.settings.home / "index").iterdir()

    file.write_bytes(b"not a database" * 100)
    with pytest.raises(Unavailable, match="report --rebuild"):
        await ledger.report(client)
    assert len((await ledger.page(client, outcomes=True)).rows) == 2
    assert (await ledger.report(client, rebuild=True)).turns == 2

    file.write_bytes(b"not a database" * 100)
    await ledger.erase(client, "erased")
    assert (await ledger.report(client)).turns == 2

    # A home in which its folder cannot be made.
    shutil.rmtree(file.parent)
    file.parent.touch()
    assert (await ledger.report(client)).turns == 2


def test_the_version_of_the_rules_follows_what_a_flow_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "windowed.py").write_text(
        "from onlyif import State, Step, finish, job\nfrom window_rule import DAYS\n\n"
        "@job()\nasync def windowed(state: State) -> Step:\n    return finish('done', days=DAYS)\n"
    )

    def version(file, text):
        (tmp_path / file).write_text(text)
        invalidate_caches()
        try:
            return version_of(import_module("windowed").windowed)
        finally:
            del sys.modules["windowed"], sys.modules["window_rule"]

    first = version("window_rule.py", "DAYS = 30\n")
    assert version("unrelated.py", "DAYS = 1\n") == first
    assert version("window_rule.py", "DAYS = 7\n") != first
