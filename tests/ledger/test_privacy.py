"""What an export lets out, and what an erase leaves."""

import asyncio
import json

import pytest
from temporalio.service import RPCError

from onlyif import NotFound, State, Step, claim, finish, job, ledger, lookup, save
from onlyif.testing import Error, extracted, photo_file
from workflows.returns import returns

MARKER = "zebra7731"


class Nothing(State):
    pass


@job()
async def claiming(state: Nothing) -> Step:
    await claim("the printer")
    return finish("printed")


@lookup
async def scribble() -> None:
    while True:
        await save("notes.txt", MARKER.encode())
        await asyncio.sleep(0.05)


@job()
async def scribbling(state: Nothing) -> Step:
    await scribble()
    return finish("written")


async def held_by_temporal(client):
    """Every event of every workflow in the namespace."""
    runs = [run async for run in client.temporal.list_workflows()]
    handles = [client.temporal.get_workflow_handle(run.id, run_id=run.run_id) for run in runs]
    return str([run.id for run in runs] + [(await handle.fetch_history()).events for handle in handles])


@pytest.mark.usefixtures("no_later_calls")
async def test_the_sanitised_export_has_the_story_and_none_of_the_words(run_app, model, command):
    bot, id = await run_app(returns), f"+1555-{MARKER}"
    model.script(
        "extract",
        f"Not JSON, {MARKER}",
        extracted(order_id="4522", symptom=f"{MARKER}-said"),
        Error(413, message=f"{MARKER}-error"),
    )
    await bot.say("returns", id, f"4522 {MARKER}-typed", message_id=MARKER, set={"customer": "c1"})
    await bot.say("returns", id, "hm")
    await bot.say("returns", id, attach=[photo_file(f"{MARKER}.png")])

    sanitised, full = [(await command("export", id, *more)).stdout for more in ([], ["--full"])]

    assert not any(private in sanitised for private in (MARKER, '"4522"', '"c1"', "headphones", "RL-"))
    record = json.loads(sanitised)
    assert record["id"].startswith("anon-")
    assert [turn["reply"]["step"]["name"] for turn in record["turns"]] == [
        "defect_photo",
        "unreadable",
        "label_created",
    ]
    calls = [call for turn in record["turns"] for call in turn["calls"]]
    assert sum(call["input_tokens"] for call in calls) == model.input_tokens
    assert "too_large" in [call["error"] for call in calls]
    assert all(f"{MARKER}{where}" in full for where in ("-typed", "-said", "-error", ".png"))


async def test_after_erase_no_run_or_file_has_the_marker_and_the_id_starts_afresh(
    run_app, eventually, command
):
    bot, id = await run_app(returns, turns_per_run=2), 'o\'brien "the\\first"'
    await bot.say("returns", "o'neill", "order 4522", attach=[("notes.txt", b"a neighbour's")])
    with pytest.raises(Exception, match="no field"):
        await bot.say("returns", id, MARKER, set={"colour": "red"})
    for turn in range(3):
        files = [("notes.txt", MARKER.encode())]
        await bot.say("returns", id, f"order 4522 {MARKER}", attach=files, message_id=f"m{turn}")
    await eventually(lambda: bot.store.names(id, "replies/"), lambda replies: len(replies) == 2)
    await eventually(lambda: held_by_temporal(bot), lambda held: MARKER in held)
    origin = (await ledger.read(bot, id)).origin

    assert "3 runs" in (await command("erase", id)).stdout

    assert MARKER not in await held_by_temporal(bot)
    for run_id in (None, origin):
        with pytest.raises(RPCError, match=r"(?i)not found"):
            await bot.temporal.get_workflow_handle(id, run_id=run_id).fetch_history()
    [neighbours] = [file for file in (bot.settings.home / "store/conversations").rglob("*") if file.is_file()]
    assert neighbours.read_bytes() == b"a neighbour's"
    assert [row.id for row in await ledger.listing(bot)] == ["o'neill"]
    with pytest.raises(NotFound):
        await ledger.erase(bot, id)
    assert (await bot.say("returns", id, "hello", message_id="m0")).step.name == "order_id"


async def test_erase_takes_a_jobs_claims_and_refuses_a_workflow_that_is_not_ours(run_app, eventually):
    bot = await run_app(claiming)
    await bot.start("claiming", MARKER)
    other = await bot.temporal.start_workflow("payroll", id="payroll", task_queue="payroll")
    await eventually(lambda: held_by_temporal(bot), lambda held: "onlyif-claim:" in held)

    assert await ledger.erase(bot, MARKER) == 1

    assert MARKER not in await held_by_temporal(bot)
    for refused in (ledger.erase, ledger.read):
        with pytest.raises(NotFound):
            await refused(bot, "payroll")
    assert (await other.describe()).close_time is None


@pytest.mark.slow
async def test_a_call_that_is_running_during_an_erase_leaves_no_file_behind(run_app, eventually):
    bot = await run_app(scribbling)
    await bot.start("scribbling", "j", wait=False)
    await eventually(lambda: bot.store.names("j"))

    await ledger.erase(bot, "j")

    await asyncio.sleep(0.5)
    assert await bot.store.names("j") == []
