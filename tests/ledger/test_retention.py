"""What is kept as time passes: idle conversations, jobs past retention, and what is erased."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.history.v1 import History

import onlyif
from onlyif import IdempotencyKey, NotFound, State, Step, effect, finish, job, ledger
from onlyif.runtime import erasing, server
from onlyif.testing import photo_file
from workflows.returns import returns

WORDS = "zebra-marmalade"


class Amount(State):
    n: int = 0


def paying(paid):
    @effect()
    async def pay(n: int, key: IdempotencyKey) -> int:
        paid.append(n)
        return n

    @job(wording={"paid": "Paid {n}."})
    async def payout(state: Amount) -> Step:
        n = await pay(state.n)
        return finish("paid", n=n)

    return payout


async def forget(client, id):
    """As Temporal does when a run's retention has passed."""
    assert await erasing._delete_runs(client.temporal, id)


async def test_a_job_past_retention_keeps_its_ledger_and_its_id_gives_the_first_outcome(run_app):
    client = await run_app(paying(paid := []), returns)
    await client.start("payout", "j", set={"n": 5})
    before = await ledger.read(client, "j")
    await forget(client, "j")

    assert (await ledger.read(client, "j")).public() == before.public()
    again = await client.start("payout", "j", set={"n": 9})
    assert (again.text, again.effects, paid) == ("Paid 5.", [], [5]) and "not used" in again.problem
    assert (await client.say("payout", "j", set={"n": 9})).text == "Paid 5."
    after = await ledger.read(client, "j")
    assert after.public() == before.public() and not after.open
    assert [turn async for turn in ledger.follow(client, "j")] == before.turns
    await ledger.erase(client, "j")
    assert (await client.start("payout", "j", set={"n": 9})).text == "Paid 9."


async def test_an_idle_conversation_holds_little_but_its_state_and_resumes_whole(
    run_app, monkeypatch, eventually, clock
):
    monkeypatch.setattr("onlyif.runtime.worker.workflow.IDLE_SECONDS", 0.5)
    client = await run_app(returns)
    for number, text in enumerate(["hello", "is shipping free?", "order 4522"]):
        asked = await client.say("returns", "c", text, message_id=f"m{number}")

    async def history():
        return History(events=(await client.temporal.get_workflow_handle("c").fetch_history()).events)

    def is_at_rest(found):
        start = found.events[0].workflow_execution_started_event_attributes
        return b"4522" in start.input.payloads[0].data and len(found.events) >= 4

    idle, found = await eventually(history, is_at_rest), await ledger.read(client, "c")
    start = idle.events[0].workflow_execution_started_event_attributes
    state = json.dumps(json.loads(start.input.payloads[0].data)["conversation"], separators=(",", ":"))
    assert idle.ByteSize() - len(state) < 2000
    assert [turn.messages[0].text for turn in found.turns] == ["hello", "is shipping free?", "order 4522"]
    await eventually(lambda: ledger.listing(client, status="waiting", question="defect_photo"))
    assert (found.status, found.question) == ("waiting", "defect_photo")

    clock.advance(days=365)
    assert await client.say("returns", "c", "again", message_id="m2") == asked
    assert (await client.say("returns", "c", attach=[photo_file()])).state["order_id"] == "4522"
    assert len((await ledger.read(client, "c")).turns) == 4


async def test_what_has_been_idle_for_the_set_days_is_erased_and_the_rest_is_kept(run_app, eventually):
    client = await run_app(paying([]), returns, erase_after_days=30)
    for id in ("silent", "came back"):
        await client.say("returns", id, "hello", attach=[photo_file()])
    for id in ("job", "forgotten job"):
        await client.start("payout", id, set={"n": 1})
    await forget(client, "forgotten job")
    await asyncio.sleep(1)  # The store knows a job's end to the second.
    thirty_days_on = datetime.now(UTC) + timedelta(days=30)
    await client.say("returns", "came back", "order 4522")
    await eventually(lambda: ledger.listing(client), lambda rows: len(rows) == 3)

    await erasing.sweep(client.temporal, client.store, client.settings, thirty_days_on)

    assert len((await ledger.read(client, "came back")).turns) == 2
    report = await ledger.report(client)
    assert (report.conversations, report.conversations_erased, report.turns) == (4, 3, 5)
    for id in ("silent", "job", "forgotten job"):
        assert await client.store.names(id) == []
        with pytest.raises(NotFound):
            await ledger.read(client, id)


async def test_erased_words_are_in_no_file_of_the_embedded_server_or_the_store(onlyif_home, eventually):
    def holders():
        files = [file for file in onlyif_home.rglob("*") if file.is_file()]
        return [file.name for file in files if WORDS.encode() in file.read_bytes()]

    settings = onlyif.Settings.load(turns_per_run=2, shutdown_grace=0)
    try:
        async with await onlyif.connect(settings, app=onlyif.App(returns)) as client:
            for text in ("order 4522", "it crackles", "I want to talk to a person", "anyone?", "hello?"):
                await client.say("returns", "c", f"{text}. {WORDS}", attach=[("a.txt", WORDS.encode())])
            await client.say("returns", "neighbour", "order 4522")
            assert any(name.startswith("temporal.db") for name in holders())
            await eventually(lambda: ledger.report(client), lambda report: report.hand_overs)
            await ledger.erase(client, "c")
            assert holders() == []
            assert (await client.say("returns", "neighbour", "hm")).step.name == "defect_photo"
    finally:
        server.stop(settings)
