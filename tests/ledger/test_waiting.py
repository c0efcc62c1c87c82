"""Approvals, events and deadlines on a real server, as the commands and the Temporal UI show them."""

import asyncio
import getpass
import json
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.worker import Replayer

from onlyif import (
    App,
    InputError,
    OnlyifPlugin,
    State,
    Step,
    approval,
    approved,
    ask,
    connect,
    conversation,
    declined,
    delivery,
    effect,
    event,
    finish,
    ledger,
    now,
    wait,
)

DUE = datetime(2031, 3, 17, 12, tzinfo=UTC)
PARCEL = """
from onlyif import State, Step, conversation, event, finish, wait


@conversation(wording={"arrived": "It has arrived."})
async def parcel(state: State) -> Step:
    if event("scanned", "p1") is None:
        return wait("scanned", "p1")
    return finish("arrived")
"""


class Claim(State):
    amount: int | None = None


def refunds(paid, sent, **options):
    @delivery
    async def send(id: str, text: str) -> None:
        sent.append(text)

    @effect(only_if=[approved("payout", "amount")])
    async def pay(amount: int) -> None:
        paid.append(amount)
        if amount == 13:
            raise ConnectionResetError

    wording = {"amount": "How much?", "no": "Refused.", "late": "Too late.", "paid": "Paid."}

    @conversation(wording=wording, deliver=send, **options)
    async def refund(state: Claim) -> Step:
        if state.amount is None:
            return ask("amount")
        if event("parcel", "p1") is None:
            if now() >= DUE:
                return finish("late")
            return wait("parcel", "p1", until=DUE)
        if declined("payout"):
            return finish("no")
        if not approved("payout", state.amount):
            return approval("payout", amount=state.amount)
        await pay(state.amount)
        return finish("paid")

    return refund


async def in_the_ui(client, id):
    handle = client.temporal.get_workflow_handle(id)
    return (await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)).current_details


async def test_an_operator_sees_what_waits_and_the_ledger_says_who_decided(
    run_app, clock, command, eventually
):
    clock.set("2031-03-10T12:00Z")
    client = await run_app(refunds(paid := [], sent := []))
    await client.say("refund", "c", set={"amount": 900})
    await eventually(lambda: ledger.listing(client, status="wait"))
    for text in (
        (await command("show", "c")).stdout,
        (await command("list")).stdout,
        await in_the_ui(client, "c"),
    ):
        assert "event parcel p1, until 2031-03-17 12:00 UTC" in text

    scanned = await command("event", "c", "parcel", "p1", "--data", '{"kg": 2}', "--json")
    assert json.loads(scanned.stdout)["step"]["kind"] == "approval"
    [row] = await eventually(lambda: ledger.listing(client, queue=True))
    assert (row.status, row.waits[0].values) == ("approval", {"amount": "900"})
    for text in ((await command("show", "c")).stdout, (await command("list", "--queue")).stdout):
        assert f"approval payout(amount=900), id {row.waits[0].key}" in text

    await command("approve", "c", row.waits[0].key, "--reason", "a *good* customer")
    assert paid == [900] and sent[-1].endswith("Paid.")
    story = (await command("show", "c")).stdout
    assert f"operator    {getpass.getuser()} approved {row.waits[0].key}: a *good* customer" in story
    assert 'event       parcel p1 {"kg": 2}' in story and story.count("  customer  ") == 1
    assert f"\n    approve by {getpass.getuser()} at " in await in_the_ui(client, "c")
    await eventually(lambda: ledger.listing(client, queue=True), [].__eq__)


async def test_an_unknown_outcome_shows_until_it_is_settled(run_app, clock, command):
    clock.set("2031-03-10T12:00Z")
    client = await run_app(refunds(paid := [], []))
    await client.say("refund", "c", set={"amount": 13})
    await client.event("c", "parcel", "p1")
    await client.approve("c", by="ana")
    assert "unsettled   pay, key " in (await command("show", "c")).stdout
    with pytest.raises(InputError):
        await client.hand_back("c")
    assert "not JSON" in str((await command("settle", "c", "--done", "--result", "{")).exception)

    assert (await command("settle", "c", "--done", "--reason", "it is on the statement")).exit_code == 0
    story = (await command("show", "c")).stdout
    assert "settled as done: it is on the statement" in story and "unsettled  " not in story
    assert paid == [13]


async def test_the_test_clock_runs_reminders_and_deadlines_in_order(run_app, clock):
    clock.set("2031-03-10T12:00Z")
    client = await run_app(refunds([], sent := [], remind_after=[timedelta(hours=2)] * 2), turns_per_run=2)
    await client.say("refund", "silent")
    await client.say("refund", "waiting", set={"amount": 5})

    await clock.advance(hours=1)
    assert sent == []
    await clock.advance(days=30)

    assert [text.splitlines()[-1] for text in sent] == ["How much?", "How much?", "Too late."]
    last = (await ledger.read(client, "waiting")).turns[-1]
    assert (last.messages[0].kind, last.messages[0].at, last.seen_by_customer) == ("deadline", DUE, True)


async def test_a_deadline_fires_by_itself_on_the_messages_clock_though_other_turns_came_between(
    run_app, clock, until
):
    clock.set(DUE - timedelta(days=3))
    client = await run_app(refunds([], sent := []))
    await client.say("refund", "c", set={"amount": 5})
    clock.set(DUE - timedelta(seconds=0.2))
    await client.event("c", "parcel", "another")
    await until(lambda: sent)
    assert sent == ["Too late."]
    [fired] = (await ledger.read(client, "c")).turns[-1].messages
    assert (fired.kind, fired.at) == ("deadline", DUE)
    replayer = Replayer(workflows=[], plugins=[OnlyifPlugin(App(refunds([], [])))])
    await replayer.replay_workflow(await client.temporal.get_workflow_handle("c").fetch_history())


async def test_the_business_speaks_first_and_the_answer_counts(run_app, clock, command):
    clock.set("2031-03-10T12:00Z")
    client = await run_app(refunds([], sent := []))
    opened = json.loads((await command("open", "refund", "c", "--json")).stdout)
    assert sent == ["How much?"]
    answered = await command("say", "refund", "c", "40", "--answers", opened["question"], "--json")
    assert json.loads(answered.stdout)["state"]["amount"] == 40
    assert [turn.messages[0].kind for turn in (await ledger.read(client, "c")).turns] == ["open", "say"]


async def test_chat_says_what_it_waits_for_and_shows_what_arrives_unasked(project, onlyif_env):
    (project.folder / "workflows/returns.py").write_text(PARCEL)
    chat = project.spawn("starter.py", "chat", "parcel", "c")

    async def until_printed(stream, text):
        assert await asyncio.to_thread(lambda: any(text in line for line in stream))

    print("hello", file=chat.stdin, flush=True)
    await until_printed(chat.stderr, "(waits for event scanned p1")
    await (await connect(worker=False)).event("c", "scanned", "p1", {"by": "the depot"})
    await until_printed(chat.stdout, "bot> It has arrived.")
    chat.communicate("")

    resumed = await asyncio.to_thread(project.run, "chat", "parcel", "c")
    assert [line for line in resumed.stdout.splitlines() if line.startswith("you>")] == ["you> hello"]
