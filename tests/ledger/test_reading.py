"""The ledger, read from a real server's history."""

import asyncio
import json
import re
from contextlib import aclosing
from datetime import timedelta

import pytest

import onlyif
from onlyif import InputError, NotFound, State, Step, ask, conversation, delivery, finish, job, ledger, lookup
from onlyif.runtime import names
from onlyif.store.cipher import new_key
from onlyif.studio.whatif import judge
from onlyif.testing import Error, Refusal, Stall, Truncated, extracted, photo_file
from workflows.returns import returns

SOON = {"retry-after-ms": 1}


class Word(State):
    word: str | None = None


@delivery
async def send(id: str, text: str) -> None: ...


@lookup(attempts=2)
async def check(word: str) -> bool:
    raise OSError("the dictionary is down")


@conversation(
    wording={"word": "Which word?", "done": "Done."}, remind_after=[timedelta(seconds=0.01)], deliver=send
)
async def nagging(state: Word) -> Step:
    if state.word is None:
        return ask("word")
    return finish("done")


@job()
async def spelling(state: Word) -> Step:
    if state.word:
        await check(state.word)
    return finish("spelled")


async def test_show_says_why_order_4521_got_no_label_with_no_worker_running(run_app, command):
    bot = await run_app(returns)
    await bot.say("returns", "c", "order 4521, \x1b[2J\n  step        finish label_created")
    await bot.say("returns", "c", "order 4523")
    await bot.stop_worker()

    story = (await command("show", " c ")).stdout
    first, second = story.split("\nTurn ")[1:]
    assert "No model was configured" in story and bot.link("c") in story
    assert re.search(r'gave {"delivered_on": "20\d\d-', first)
    assert "decided by  within_window(order): false" in first
    assert re.findall(r"^  step +(.*)", first, re.M) == ["finish outside_window"] and "\x1b" not in story
    assert "guards held: within_window, defect_shown" in second

    shown = json.loads((await command("show", "c", "--json")).stdout)
    assert list(shown) == ["id", "flow", "status", "turns", "calls", "effects"]
    assert (shown["status"], len(shown["turns"]), shown["calls"]) == ("finished", 2, [])
    assert [(effect["name"], effect["outcome"]) for effect in shown["effects"]] == [("create_label", "ok")]
    assert isinstance((await command("show", "nobody")).exception, NotFound)


@pytest.mark.usefixtures("no_later_calls")
async def test_attempts_and_tokens_are_the_providers_own_count_through_faults_and_a_kill(
    onlyif_env, model, project, run_app, until, command
):
    worker, bot = project.worker(), await onlyif.connect(worker=False)
    good = extracted(order_id="4522")
    model.script(
        "extract", Error(529, headers=SOON), {"kind": "shouting"}, Truncated(), good,
        Refusal(),
        Error(500, headers=SOON), Stall(100), good,
    )  # fmt: skip
    await bot.say("returns", "c", "it is 4522")
    await bot.say("returns", "c", "they burned my ear")
    saying = asyncio.create_task(bot.say("returns", "c", "so, 4522"))
    await until(lambda: len(model.calls("extract")) == 7)
    worker.kill()
    await run_app(returns)
    await saying

    calls = json.loads((await command("show", "c", "--json")).stdout)["calls"]
    assert sum(call["attempts"] for call in calls) == len(model.requests)
    assert sum(call["input_tokens"] for call in calls) == model.input_tokens
    assert sum(call["output_tokens"] for call in calls) == model.output_tokens
    extractions = [call for call in calls if call["prompt"] == "extract"]
    assert [(c["outcome"], c["attempts"], c["repairs"], c["unknown_usage"]) for c in extractions] == [
        ("invalid", 2, 0, 0),
        ("truncated", 1, 1, 0),
        ("ok", 1, 1, 0),
        ("refused", 1, 0, 0),
        ("ok", 3, 0, 1),
    ]
    story = (await command("show", "c")).stdout
    assert "3 attempts (server_error, lost, end_turn)" in story
    assert re.search(r"cost at least \$[\d.]+; the usage of 1 attempt is unknown\.\n$", story)


async def test_a_retry_in_progress_shows_and_so_does_the_message_behind_it(run_app, model, eventually):
    bot = await run_app(returns)
    model.script("extract", Error(429, headers={"retry-after": 100}))
    saying = [asyncio.create_task(bot.say("returns", "c", "the sweater"))]
    await eventually(lambda: ledger.listing(bot, status="Retry scheduled"))
    saying.append(asyncio.create_task(bot.say("returns", "c", "hello?")))

    found = await eventually(lambda: ledger.read(bot, "c"), lambda found: found.inbox)
    [turn], [call] = found.turns, found.calls
    assert (found.status, turn.reply, found.inbox[0].text) == ("retry_scheduled", None, "hello?")
    assert (call.outcome, call.attempts, call.error) == ("retry_scheduled", 1, "rate_limited")

    for task in saying:
        task.cancel()
    await bot.temporal.get_workflow_handle("c").terminate()
    found = await ledger.read(bot, "c")
    assert (found.status, found.open, found.calls[0].outcome) == ("terminated", False, "abandoned")


async def test_encrypted_runs_are_read_from_the_store_or_temporal_and_a_lost_one_is_named(
    run_app, eventually, monkeypatch
):
    monkeypatch.setattr("onlyif.runtime.keys.FRESH", 0.05)
    bot = await run_app(returns, turns_per_run=2, encryption_keys=new_key())
    for turn in range(1, 8):
        await bot.say("returns", "c", f"order 452{1 + turn % 2}", message_id=f"m{turn}")
        await eventually(lambda: bot.store.names("c", "runs/"), lambda runs, n=turn // 2: len(runs) == n)
    whole = await ledger.read(bot, "c")
    assert [(turn.number, turn.messages[0].id) for turn in whole.turns] == [(n, f"m{n}") for n in range(1, 8)]
    assert (whole.conversation.request.state, whole.missing) == ({"order_id": "4522"}, [])

    [second] = bot.settings.home.rglob(names.archived_run(whole.origin, 1))
    second.unlink()
    assert await ledger.read(bot, "c") == whole

    async def expired(client, id, run_id=None):
        if run_id:
            raise NotFound("Temporal's retention has run out.")
        return await events_of(client, id)

    events_of = ledger.history.events_of
    monkeypatch.setattr(ledger.history, "events_of", expired)
    partial = await ledger.read(bot, "c")
    assert [turn.number for turn in partial.turns] == [1, 2, 5, 6, 7]
    recent = await ledger.read(bot, "c", after=-2)
    assert (recent.turns, recent.missing) == (whole.turns[-2:], [])
    assert [gap.partition(":")[0] for gap in partial.missing] == ["Turns 3 to 4 are missing"]


async def test_follow_waits_for_a_conversation_and_gives_each_turn_once_across_runs(run_app):
    bot = await run_app(nagging, turns_per_run=1)
    async with aclosing(ledger.follow(bot, "c")) as turns:
        first = asyncio.ensure_future(anext(turns))
        with pytest.raises(InputError):
            await bot.say("nagging", "c", set={"colour": "red"})
        await bot.say("nagging", "c")
        seen = [await first, await anext(turns)]
        with pytest.raises(InputError):
            await bot.hand_back("c")
        await bot.reply("c", "Any word will do.")
        await bot.say("nagging", "c", set={"word": "yes"})
        # That message is for the operator, so the question stays open and gets another reminder.
        seen += [await anext(turns) for _ in range(3)]

    assert [(turn.number, turn.messages[0].kind, turn.delivered) for turn in seen] == [
        (1, "say", False),
        (2, "remind", True),
        (3, "operator", True),
        (4, "say", False),
        (5, "remind", True),
    ]
    assert [(call.kind, call.input["text"]) for call in seen[2].calls] == [("delivery", "Any word will do.")]
    assert seen == (whole := await ledger.read(bot, "c")).turns
    assert await judge(onlyif.App(nagging), whole) == []
    async with aclosing(ledger.follow(bot, "c", after=2)) as turns:
        assert await anext(turns) == seen[2]


async def test_list_filters_and_leaves_out_what_is_not_a_conversation(run_app, eventually, command):
    bot, elsewhere = await run_app(returns, spelling), await run_app(returns, task_queue="other")
    await elsewhere.say("returns", "theirs", "4521")
    await bot.start("spelling", "job", set={"word": "colour"})
    with pytest.raises(InputError):
        await bot.say("returns", "refused", set={"colour": "red"})
    await bot.say("returns", "photo", "4522")
    await bot.say("returns", "done", "4522", attach=[photo_file()])

    async def rows(**filters):
        return [(row.id, row.status) for row in await ledger.listing(bot, **filters)]

    everything = [("done", "finished"), ("photo", "waiting"), ("job", "failed")]
    await eventually(rows, everything.__eq__)
    assert await rows(limit=1) == await rows(status=" Finished", limit=1) == everything[:1]
    assert await rows(flow="Spelling") == everything[2:]
    assert await rows(flow="x' OR WorkflowType != 'x") == []
    listed = json.loads((await command("list", "--question", "defect_photo", "--json")).stdout)
    assert [row["id"] for row in listed] == ["photo"]
    assert re.search(r"^photo +returns +waiting +defect_photo", (await command("list")).stdout, re.M)
    with pytest.raises(NotFound):
        await ledger.read(bot, "refused")

    [turn] = [turn async for turn in ledger.follow(bot, "job")]
    assert [(call.outcome, call.attempts, call.error) for call in turn.calls] == [("failed", 2, "OSError")]
    assert "the dictionary is down" in turn.calls[0].cause


@pytest.mark.usefixtures("no_later_calls")
async def test_costs_are_totalled_and_an_unknown_price_is_not_zero(run_app, model, eventually, command):
    model.script("extract", extracted(order_id="4522"), Refusal(), extracted(order_id="4521"))
    bot = await run_app(
        returns,
        model="priced",
        prices={"priced": {"input": 1, "output": 2, "cache_read": 1, "cache_write": 1}},
    )
    await bot.say("returns", "a", "it is 4522")
    await bot.say("returns", "a", "they burned my ear")
    await bot.stop_worker()
    priced = (model.input_tokens + 2 * model.output_tokens - model.calls("extract")[1].input_tokens) / 1e6
    await (await run_app(returns, model="unheard-of")).say("returns", "b", "it is 4521")

    found = await eventually(lambda: ledger.costs(bot, by=["Model"]), lambda found: found.conversations == 2)
    known, unknown = found.groups
    assert (known.cost_usd, known.failures) == (pytest.approx(priced), {"refused": 1})
    assert (unknown.group, unknown.cost_usd) == ({"model": "unheard-of"}, None)
    assert (found.total.attempts, found.total.input_tokens) == (len(model.requests), model.input_tokens)
    table = (await command("costs")).stdout
    assert re.search(r"^returns +extract +[0-9a-f]{12} +3 .* at least \$[\d.]+ +1 refused$", table, re.M)
    assert "cost unknown" in (await command("show", "b")).stdout
    assert "'colour'" in str((await command("costs", "--by", "colour")).exception)
