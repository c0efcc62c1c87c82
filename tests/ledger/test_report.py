"""Reports and audits of conversations whose endings are known."""

import asyncio
import csv
import json
import tarfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

import onlyif
from onlyif import InputError, ledger
from onlyif.ledger.periods import Period, period_of
from onlyif.ledger.spreadsheet import as_csv
from onlyif.runtime import server
from onlyif.runtime.rules import version_of
from onlyif.testing import extracted
from tests.ledger.shop import FLOWS, LARGE, LOST, SUSPECT, TOO_LARGE, refund


def outcomes(report):
    return {(row.flow, row.outcome): row.count for row in report.requests}


async def listed(client, eventually, count):
    await eventually(lambda: ledger.listing(client), lambda rows: len(rows) == count)


async def talk(client, id, amount, *texts):
    await client.say("refund", id, set={} if amount is None else {"amount": amount})
    for text in texts:
        await client.say("refund", id, text)


async def test_each_ending_is_counted_once_across_runs(run_app, clock, eventually, command):
    client = await run_app(*FLOWS, turns_per_run=2)
    clock.set("2026-03-01T10:00Z")
    await asyncio.gather(
        talk(client, "solved", None, "5", "yes", "thanks"),
        talk(client, "refused", TOO_LARGE),
        talk(client, "withdrawn", 5, "never mind"),
        talk(client, "left-early", None),
        talk(client, "left-late", 5),
        talk(client, "suspect", SUSPECT),
        talk(client, "person", 5, "get me a person"),
        talk(client, "resumed", None, "get me a person"),
        talk(client, "approval", LARGE, "yes"),
        talk(client, "denied", LARGE, "yes"),
        client.start("payout", "paused", wait=True),
        client.start("payout", "done", set={"amount": 1}, wait=True),
    )
    await asyncio.gather(
        client.deny("denied", by="mo"), *map(client.hand_back, ["suspect", "person", "resumed"])
    )
    clock.set("2026-03-02T09:00Z")
    await client.say("refund", "resumed", str(TOO_LARGE))
    await talk(client, "recent", None)
    clock.set("2026-03-02T12:00Z")
    await listed(client, eventually, 13)

    report = await ledger.report(client)

    assert outcomes(report) == {
        ("payout", "open"): 1,
        ("payout", "paid"): 1,
        ("refund", "refunded"): 1,
        ("refund", "too_much"): 2,
        ("refund", "withdrawn"): 2,
        ("refund", "abandoned"): 2,
        ("refund", "handed_over"): 2,
        ("refund", "open"): 2,
    }
    assert {row.question: row.count for row in report.left_at} == {"amount": 1, "sure": 1}
    assert [(row.reason, row.count) for row in report.hand_overs] == [
        ("the customer asked for a person", 2),
        ("the flow handed over at fraud", 1),
    ]
    assert (report.conversations, report.conversations_handed_over, report.unknown_turns) == (13, 3, 0)
    assert report.turns == sum(row.turns for row in report.requests) == 26
    [refused] = [row for row in report.requests if row.outcome == "too_much"]
    assert refused.median_seconds == 23 * 3600 / 2

    second_day = await ledger.report(client, since="2026-03-02")
    assert (outcomes(second_day), second_day.turns) == ({("refund", "open"): 1}, 2)
    assert (await ledger.report(client, until="2026-03-01")).turns == 24

    def is_settled(rows):
        return {row.id: row.status for row in rows[:2]} == {"recent": "waiting", "resumed": "finished"}

    rows = await eventually(lambda: ledger.listing(client), is_settled)
    assert await ledger.listing(client, since=rows[1].at) == rows[:2]
    assert await ledger.listing(client, until=rows[1].at, limit=3) == rows[2:5]
    assert "No conversation or job matches" in (await command("list", "--until", "7d")).stderr

    table = await command("report", "--flow", " Payout")
    assert "2 requests began. 2 turns in 2 conversations (0 handed over)" in table.stdout
    rows = list(csv.DictReader((await command("report", "--csv")).stdout.splitlines()))
    assert sum(int(row["count"]) for row in rows if row["section"] == "requests") == 13


async def test_offered_flows_have_their_own_outcomes_costs_and_effects(run_app, model, eventually, command):
    client = await run_app(*FLOWS)

    async def say(id, text, **reading):
        model.script("extract", extracted(**reading))
        return await client.say("shop", id, text)

    await client.say("shop", "both")
    await say(
        "both", "several things", requests={"refund": {"amount": 5}, "cancel": {"orders": ["W1", "W2"]}}
    )
    for _ in range(3):
        await client.say("shop", "both", "yes")
    await say("curious", "=HYPERLINK(1) do you sell hats?", asks=["=HYPERLINK(1) do you sell hats?"])
    await listed(client, eventually, 2)

    report = await ledger.report(client, since="1h")

    assert outcomes(report) == {("refund", "refunded"): 1, ("cancel", "cancelled"): 1, ("shop", "open"): 1}
    assert report.cost_usd == (await ledger.costs(client)).total.cost_usd > 0
    assert report.cost_usd == pytest.approx(sum(row.cost_usd for row in report.requests))
    assert [row.question for row in report.unanswered] == ["=HYPERLINK(1) do you sell hats?"]
    assert '"\'=HYPERLINK(1) do you sell hats?"' in report.csv()
    printed = json.loads((await command("report", "--flow", "cancel", "--json")).stdout)
    assert [(row["flow"], row["outcome"], row["count"]) for row in printed["requests"]] == [
        ("cancel", "cancelled", 1)
    ]
    recent, old = [await ledger.costs(client, **{end: "1h"}) for end in ("since", "until")]
    assert (recent.conversations, recent.total.cost_usd) == (2, report.cost_usd)
    assert (old.conversations, old.total.calls) == (0, 0)
    assert "0 model calls" in (await command("costs", "--since", "1h", "--flow", "payout")).stdout
    assert [row.id for row in await ledger.listing(client, flow="cancel")] == ["both"]
    assert "refund: refunded, cancel: cancelled" in (await command("list", "--flow", "refund")).stdout
    assert (await command("list", "--count")).stdout == "2\n"
    of_refunds = await ledger.costs(client, flow="refund")
    assert of_refunds.total.cost_usd == (await ledger.report(client, flow="refund")).cost_usd
    drops = (await ledger.audit(client, flow="cancel", full=True)).effects
    assert [(one.arguments, one.yeses[0].values, one.evidence) for one in drops] == [
        ({"order": "W1"}, {"order": "W1"}, "complete"),
        ({"order": "W2"}, {"order": "W2"}, "complete"),
    ]


async def test_an_audit_says_who_agreed_and_fails_without_evidence(
    run_app, clock, eventually, command, monkeypatch
):
    client = await run_app(*FLOWS, turns_per_run=2)
    times = [datetime(2026, 3, 1, hour, tzinfo=UTC) for hour in (9, 10, 11)]
    clock.set(times[0])
    await talk(client, "large", 987)
    clock.set(times[1])
    await client.say("refund", "large", "yes please")
    clock.set(times[2])
    await client.approve("large", by="mo", reason="a regular")
    await talk(client, "lost", LOST, "yes")
    await client.settle("lost", done=False, by="al")
    await listed(client, eventually, 2)

    audit = await ledger.audit(client)

    large, lost = audit.effects
    assert (large.name, large.outcome, large.evidence) == ("pay_large", "ok", "complete")
    assert large.rules == lost.rules == version_of(refund)
    assert large.guards == ["confirmed(sure)", "approved(manager)"]
    assert [(yes.question, yes.asked_at, yes.answered_by, yes.answered_at) for yes in large.yeses] == [
        ("Refund {amount}?", times[0], "customer", times[1]),
        (None, times[1], "mo", times[2]),
    ]
    assert (lost.outcome, lost.settled.done, lost.settled.by) == ("failed", False, "al")
    wordless = audit.model_dump_json(exclude={"effects": {"__all__": {"at", "key"}}}) + audit.csv()
    assert not [text for text in ("Refund 987", '"987"', ":987", "please", "regular") if text in wordless]
    full = (await ledger.audit(client, full=True)).effects[0]
    assert [(yes.shown, yes.answer) for yes in full.yeses] == [
        ("Refund 987?", "yes please"),
        (None, "a regular"),
    ]
    assert (await ledger.audit(client, until=lost.at)).effects == [large]
    printed = await command("audit", "--since", "7d")
    assert printed.exit_code == 0
    assert "manager by mo at 2026-03-01 11:00:00" in printed.stdout

    # A history whose effect claims a yes that nobody gave.
    entry = ledger.events._entry
    with monkeypatch.context() as patched:
        patched.setattr(
            ledger.events, "_entry", lambda call, *at: entry(call | {"guards": ["approved(x)"]}, *at)
        )
        failed = await command("audit", "--json")
    assert failed.exit_code == 1
    assert [one["evidence"] for one in json.loads(failed.stdout)["effects"]] == ["missing", "missing"]
    assert "pay_large in large, turn 3: x: no yes was found." in failed.stderr


async def test_a_hand_back_that_ends_in_another_hand_over_counts_twice(run_app, eventually):
    client = await run_app(*FLOWS)
    await talk(client, "twice", SUSPECT)
    assert (await client.hand_back("twice", set={"amount": SUSPECT})).step.kind == "handoff"
    await listed(client, eventually, 1)
    assert [one.count for one in (await ledger.report(client)).hand_overs] == [2]


async def test_a_misspelt_flow_is_refused_and_does_not_pass_for_a_clean_audit(run_app, command):
    await run_app(*FLOWS)
    for name in ("audit", "report"):
        ran = await command(name, "--flow", "refnd")
        assert ran.exit_code != 0
        assert "no flow named 'refnd'" in ran.output + str(ran.exception)


async def test_missing_turns_fail_an_audit_and_an_unnamed_approver_does_not(run_app, eventually):
    client = await run_app(*FLOWS, turns_per_run=2)
    await talk(client, "c", LARGE, "yes")
    await client.approve("c")
    await listed(client, eventually, 1)
    audit = await ledger.audit(client)
    assert (audit.passed, audit.effects[0].gaps) == (True, ["manager: answered_by was not recorded"])

    start = (await client.temporal.get_workflow_handle("c").fetch_history()).events[0]
    first = start.workflow_execution_started_event_attributes.first_execution_run_id
    await client.store.erase("c")
    deleted = DeleteWorkflowExecutionRequest(
        namespace=client.temporal.namespace, workflow_execution={"workflow_id": "c", "run_id": first}
    )
    await client.temporal.workflow_service.delete_workflow_execution(deleted)

    audit = await eventually(lambda: ledger.audit(client), lambda found: found.incomplete)
    assert (audit.passed, audit.incomplete) == (False, ["c"])
    assert "some turns can no longer be read" in audit.csv()
    assert (await ledger.report(client)).incomplete == ["c"]


@pytest.mark.parametrize("format", [1, 2])
async def test_earlier_formats_are_counted_and_pass_an_audit(format, onlyif_home):
    with tarfile.open(Path(__file__).parents[1] / f"formats/format-{format}.tar.xz") as archive:
        archive.extractall(onlyif_home, filter="data")
    recorded = datetime.fromisoformat(json.loads((onlyif_home / "sample.json").read_text())["at"])
    try:
        async with await onlyif.connect(app=onlyif.App(*FLOWS), worker=False) as client:
            client.clock = lambda: recorded + timedelta(days=2)
            report, audit = await ledger.report(client, since="7d"), await ledger.audit(client)
    finally:
        server.stop(onlyif.Settings.load())

    assert outcomes(report) == {
        ("appointments", "booked"): 1,
        ("appointments", "abandoned"): 1,
        ("assistant", "abandoned"): 1,
        ("cancel", "abandoned"): 1,
        ("itinerary", "generated"): 1,
        ("itinerary", "open"): 1,
        ("returns", "label_created"): 1,
        ("returns", "handed_over"): 1,
        ("returns", "abandoned"): 1,
    }
    assert report.unknown_turns == report.turns
    assert report.hand_overs[0].reason == ("unknown" if format == 1 else "the customer asked for a person")
    assert audit.passed
    assert {(one.rules, one.evidence) for one in audit.effects} == {(None, "unknown")}
    assert [(one.flow, one.name, [yes.answered_by for yes in one.yeses]) for one in audit.effects] == [
        ("returns", "create_label", []),
        ("appointments", "book", ["customer"]),
        ("itinerary", "publish", []),
    ]


NOW = datetime(2027, 3, 10, 15, tzinfo=UTC)


def march(day, hour=0):
    return datetime(2027, 3, day, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("ways", "since", "until"),
    [
        (["2027-03-01", " 2027/3/1 ", "2027.03.01", date(2027, 3, 1)], march(1), march(2)),
        (["2027-02", "2027/2"], datetime(2027, 2, 1, tzinfo=UTC), march(1)),
        (["Yesterday"], march(9), march(10)),
        (["7d", "7D", "1w", "168h", "7 days ago", timedelta(days=7)], march(3, 15), march(3, 15)),
        (
            ["2027-03-01 9:00", "2027-03-01T09:00:00Z", "2027-03-01T10:00+01:00", "2027-03-01 09:00 UTC"],
            march(1, 9),
            march(1, 9),
        ),
    ],
)
def test_ways_to_write_one_time_are_read_alike(ways, since, until):
    assert {period_of(way, None, NOW) for way in ways} == {Period(since, None)}
    assert {period_of(None, way, NOW) for way in ways} == {Period(None, until)}


@pytest.mark.parametrize("text", ["01/03/2027", "7", "-7d", "1m", "2027-02-30", "9999-12-31", "9" * 20 + "d"])
def test_a_time_that_cannot_be_read_says_what_can(text):
    with pytest.raises(InputError, match=r"until cannot be .* year first"):
        period_of(None, text, NOW)


def test_a_period_cannot_end_before_it_begins():
    assert march(1, 23) in period_of("2027-03-01", "2027-03-01", NOW)
    with pytest.raises(InputError, match="empty"):
        period_of("2027-03-02", "2027-03-01", NOW)


def test_text_stays_text_in_csv():
    risky = ["=1+1", " @SUM(1)", "-2", "+15550100", "007", "1e5", "\tx", "'quoted"]
    safe = ['a "b",\nc', "4 hats", ""]
    _, row = csv.reader(as_csv(["head"], [[*risky, *safe, -2]]).splitlines(keepends=True))
    assert row == [*(f"'{text}" for text in risky), *safe, "-2"]
