"""Message ids, limits, long conversations and callers who must not hang."""

import asyncio
from datetime import timedelta

import pytest

import onlyif
from onlyif import (
    Busy,
    IdempotencyKey,
    InputError,
    NotFound,
    State,
    Step,
    TurnFailed,
    Unavailable,
    ask,
    claim,
    confirm,
    confirmed,
    conversation,
    delivery,
    effect,
    finish,
    job,
    ledger,
    limits,
    lookup,
    reply,
)
from onlyif.runtime.client.sending import deliver
from onlyif.testing import photo_file


class Tally(State):
    n: int | None = None


def counting(seen, gate=None):
    @lookup
    async def note(n: int | None) -> int:
        seen.append(n)
        if gate:
            await gate.wait()
        return len(seen)

    @conversation(wording={"count": "{count}"})
    async def tally(state: Tally) -> Step:
        count = await note(state.n)
        return reply("count", count=count)

    return tally


async def test_a_message_id_is_answered_once_however_many_runs_ago(run_app):
    client = await run_app(counting(seen := []), turns_per_run=2)
    for n in range(9):
        await client.say("tally", "c", set={"n": n}, message_id=f"m{n}")
    again = [await client.say("tally", "c", set={"n": 99}, message_id=f"m{n}") for n in range(9)]
    assert [reply.text for reply in again] == [str(n + 1) for n in range(9)]
    assert seen == list(range(9))


async def test_overlapping_messages_all_get_replies_while_runs_end_and_history_stays_bounded(run_app):
    client = await run_app(counting(seen := []), turns_per_run=3)

    async def sender(first):
        return [(await client.say("tally", "c", set={"n": n})).state["n"] for n in range(first, first + 10)]

    assert await asyncio.gather(*map(sender, (0, 10, 20))) == [list(range(n, n + 10)) for n in (0, 10, 20)]
    assert sorted(seen) == list(range(30))
    assert len(await client.store.names("c", "runs/")) >= 2


async def test_an_open_question_carries_over_runs_and_a_nine_day_silence(run_app, clock):
    client = await run_app(turns_per_run=1)
    await client.say("returns", "c", "order 4522")
    for _ in range(3):
        clock.advance(days=3)
        assert (await client.say("returns", "c", "is shipping free?")).step.name == "defect_photo"
    assert (await client.say("returns", "c", attach=[photo_file()])).step.name == "label_created"


async def test_the_ninth_waiting_message_is_refused_at_once_and_the_rest_keep_their_order(run_app):
    client = await run_app(counting(seen := [], gate := asyncio.Event()), local_lookups=False)
    sent = [asyncio.create_task(client.say("tally", "c", set={"n": n})) for n in range(9)]
    [refused], _ = await asyncio.wait(sent, return_when=asyncio.FIRST_COMPLETED)
    assert isinstance(refused.exception(), Busy) and "8 messages" in str(refused.exception())
    gate.set()
    replies = await asyncio.gather(*(task for task in sent if task is not refused))
    assert [reply.state["n"] for reply in sorted(replies, key=lambda reply: int(reply.text))] == seen


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ({"text": "x" * (limits.MESSAGE_CHARS + 1)}, "20,001 characters; the limit is 20,000"),
        ({"id": "x" * 201}, "id has 201 characters; the limit is 200"),
        ({"id": " "}, "id is empty"),
        ({"set": {"n": "9" * 70_000}}, "the limit is 64,000"),
        ({"attach": [photo_file()] * 11}, "11 attachments; the limit is 10"),
        ({"attach": [("a.exe", bytes(range(256)) * 9)]}, "a.exe"),
        ({"set": {"m": 1}}, "no field 'm'"),
        ({"flow": "talley"}, "The flows are: tally"),
    ],
)
async def test_bad_input_is_refused_with_its_cause_and_leaves_the_id_free(run_app, message, complaint):
    client = await run_app(counting([]))
    with pytest.raises(InputError, match=complaint):
        await client.say(**{"flow": "tally", "id": "c"} | message)
    assert (await client.say("tally", "c", "lone \udcff surrogate")).text == "1"


async def test_an_id_belongs_to_one_flow_and_operators_cannot_start_one(bot):
    await bot.say("returns", "c", "order 4522")
    with pytest.raises(InputError, match="belongs to the flow returns"):
        await bot.say("appointments", "c", "hello")
    with pytest.raises(NotFound):
        await bot.reply("nobody", "hello")
    assert (await bot.say("returns", " c ", "hello")).step.name == "defect_photo"


async def test_a_result_of_3_mb_fails_the_turn_at_once_naming_the_limit(run_app):
    calls = []

    @lookup
    async def dump(n: int | None) -> str:
        calls.append(n)
        return "x" * (n or 0)

    @conversation(wording={"size": "{size}"})
    async def dumping(state: Tally) -> Step:
        text = await dump(state.n)
        return reply("size", size=len(text))

    client = await run_app(dumping)
    with pytest.raises(TurnFailed, match=r"dump: .* 3,000,\d+ bytes; the limit is 500,000"):
        await client.say("dumping", "c", set={"n": 3_000_000})
    assert (await client.say("dumping", "c", set={"n": 3})).text == "3" and calls[-1] == 3


async def test_a_lost_response_is_retried_with_the_same_key(run_app):
    keys = []

    @effect()
    async def ship(key: IdempotencyKey) -> int:
        keys.append(key)
        if len(keys) == 1:
            raise ConnectionResetError
        return 7

    @conversation(wording={"done": "{code}"})
    async def shipping(state: Tally) -> Step:
        code = await ship()
        return finish("done", code=code)

    assert (await (await run_app(shipping)).say("shipping", "c")).text == "7"
    assert keys[0] == keys[1]


async def test_with_no_worker_a_caller_is_told_and_the_same_id_later_gets_the_reply(run_app, monkeypatch):
    monkeypatch.setattr("onlyif.runtime.client.OUTAGE_SECONDS", 0)
    monkeypatch.setattr("onlyif.runtime.client.WATCH_SECONDS", 0.1)
    with pytest.raises(Unavailable, match=r"No worker is running.*message id m1"):
        await (await onlyif.connect()).say("tally", "c", message_id="m1")
    monkeypatch.setattr("onlyif.runtime.client.OUTAGE_SECONDS", 60)
    client = await run_app(counting(seen := []))
    assert (await client.say("tally", "c", message_id="m1")).text == "1" and len(seen) == 1


async def test_reminders_come_on_timers_across_runs_until_the_customer_answers(run_app, until):
    sent = []

    @delivery
    async def send(id: str, text: str) -> None:
        sent.append((id, text))

    waits = [timedelta(seconds=0.1)] * 2

    @conversation(wording={"n": "How many?"}, remind_after=waits, deliver=send)
    async def asking(state: Tally) -> Step:
        return ask("n")

    client = await run_app(asking, turns_per_run=1)
    await client.say("asking", "c")
    await until(lambda: len(sent) == 2)
    await client.reply("c", "A person here.")
    assert sent == [("c", "Are you still there?\nHow many?")] * 2 + [("c", "A person here.")]


async def test_jobs_that_claim_one_key_take_turns_and_a_repeated_start_is_the_same_job(run_app):
    inside, most = [], []

    @lookup
    async def work() -> None:
        inside.append(1)
        await asyncio.sleep(0.2)
        most.append(len(inside))
        inside.pop()

    @job()
    async def claiming(state: Tally) -> Step:
        await claim("the key")
        await work()
        return finish("done")

    client = await run_app(claiming)
    await asyncio.gather(*(client.start("claiming", id) for id in "aab"))
    assert (await client.start("claiming", "a")).step.name == "done"
    assert most == [1, 1]


async def test_a_yes_sent_while_a_reply_was_awaited_does_not_answer_that_reply(run_app, monkeypatch):
    @conversation(wording={"first": "Sure?", "second": "Really?", "done": "Done."})
    async def twice(state: Tally) -> Step:
        if not confirmed("first"):
            return confirm("first")
        if not confirmed("second"):
            return confirm("second")
        return finish("done")

    client = await run_app(twice)
    await client.say("twice", "c")
    first = asyncio.create_task(client.say("twice", "c", "yes"))
    await asyncio.sleep(0)

    async def after_the_first_reply(*arguments):
        await first
        return await deliver(*arguments)

    # A slow network: the second yes leaves before the first has its reply, and arrives after.
    monkeypatch.setattr(
        "onlyif.runtime.client.deliver",
        lambda *arguments: (after_the_first_reply if arguments[4].sent_before_reply_to else deliver)(
            *arguments
        ),
    )
    assert (await client.say("twice", "c", "yes")).step.name == "second"
    assert (await client.say("twice", "c", "yes")).step.name == "done"


async def test_an_id_that_the_client_made_is_answered_once_runs_later_too(run_app):
    client = await run_app(counting(seen := []), turns_per_run=1)
    for _ in range(4):
        await client.say("tally", "c")
    made = (await ledger.read(client, "c")).turns[0].messages[0].id
    assert (await client.say("tally", "c", message_id=made)).text == "1" and len(seen) == 4


async def test_without_waiting_a_message_is_stored_and_answered_later_or_else_refused(run_app):
    client = await run_app(counting(seen := [], gate := asyncio.Event()), local_lookups=False)
    for n in range(limits.WAITING_MESSAGES):
        taken = await client.say("tally", "c", set={"n": n}, message_id=f"m{n}", wait=False)
        assert (taken.step.name, taken.text) == ("accepted", "")
    with pytest.raises(Busy):
        await client.say("tally", "c", wait=False)
    with pytest.raises(InputError, match="no field 'm'"):
        await client.say("tally", "other", set={"m": 1}, wait=False)
    gate.set()
    assert (await client.say("tally", "c", message_id="m7")).state["n"] == 7
    assert seen == list(range(8))
