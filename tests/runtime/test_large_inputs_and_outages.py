"""Large inputs, very long conversations, and faults that someone has to mend."""

import errno
import io
import os
import random
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import onlyif
from onlyif import Attachment, State, Step, TurnFailed, Unavailable, conversation, lookup, reply, simulate
from onlyif.flow.calls import size_of
from onlyif.runtime import server
from onlyif.testing import photo_file
from tests.sizes import sizes
from workflows.returns import returns


async def history_bytes(client, id):
    return (await client.temporal.get_workflow_handle(id).describe()).raw_info.history_size_bytes


async def test_a_4_mb_photo_travels_by_reference_and_one_past_the_limit_can_be_replaced(bot):
    Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(4_320_000)).save(
        data := io.BytesIO(), "PNG"
    )
    await bot.say("returns", "c", "order 4522")
    with pytest.raises(onlyif.InputError, match=r"huge\.png.*32,000,000"):
        await bot.say("returns", "c", attach=[("huge.png", data.getvalue() * 8)])
    done = await bot.say("returns", "c", attach=[("noise.png", data.getvalue())])
    assert done.step.name == "label_created" and done.state["defect_photo"]["size"] > 4_000_000
    assert await history_bytes(bot, "c") < 50_000


@sizes("turns", 400, 2000)
async def test_what_is_carried_at_a_late_turn_is_no_larger_than_at_turn_20(turns):
    def order(order_id, customer):
        return {"id": order_id, "item": "rug", "electronics": False, "delivered_on": "2999-01-01"}

    chat, carried = simulate(returns, {"find_order": order, "create_label": {"code": "L"}}), []
    for n in range(turns):
        await chat.say("thanks" if n % 2 else f"order {10_000 + n}")
        carried.append(size_of(chat.input.conversation))
    assert len(chat.called("create_label")) == turns // 2 and max(carried) <= carried[19] + 10


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_2000_turns_on_a_real_server_keep_every_run_short(bot, clock):
    await bot.say("returns", "c", "order 4522")
    for n in range(2000):
        clock.advance(days=9 if n == 1000 else 0)
        assert (await bot.say("returns", "c", "is shipping free?")).step.name == "defect_photo"
        assert n % 100 != 18 or await history_bytes(bot, "c") < 200_000
    assert (await bot.say("returns", "c", attach=[photo_file()])).step.name == "label_created"


async def test_a_full_disk_refuses_the_photo_and_the_conversation_goes_on_once_there_is_room(
    bot, monkeypatch
):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    await bot.say("returns", "c", "order 4522")
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        with pytest.raises(Unavailable, match="No space left"):
            await bot.say("returns", "c", attach=[photo_file()])
    assert (await bot.say("returns", "c", attach=[photo_file()])).step.name == "label_created"


async def test_a_missing_file_is_named_and_the_conversation_goes_on_once_it_is_restored(run_app, onlyif_home):
    class Notes(State):
        file: Attachment | None = None

    @lookup
    async def text_of(file: Attachment) -> str:
        return (await onlyif.read(file)).decode()

    @conversation()
    async def reading(state: Notes) -> Step:
        text = await text_of(state.file)
        return reply(text=text)

    client = await run_app(reading)
    await client.say("reading", "c", attach=[("notes.txt", b"some notes")])
    (onlyif_home / "store").rename(onlyif_home / "elsewhere")
    with pytest.raises(TurnFailed, match=r"notes\.txt"):
        await client.say("reading", "c")
    (onlyif_home / "elsewhere").rename(onlyif_home / "store")
    assert (await client.say("reading", "c")).text == "some notes"


@pytest.mark.slow
async def test_an_unreachable_server_is_named_and_the_conversation_goes_on_once_it_is_back(
    onlyif_home, monkeypatch
):
    settings = onlyif.Settings.load(shutdown_grace=0)
    try:
        async with await onlyif.connect(settings, app=onlyif.App(returns), worker=False) as client:
            client.start_worker()
            await client.say("returns", "c", "order 4522")
            os.kill(server.running(settings).pid, signal.SIGKILL)
            with monkeypatch.context() as patience:
                patience.setattr("onlyif.runtime.client.OUTAGE_SECONDS", 0)
                patience.setattr("onlyif.runtime.client.WATCH_SECONDS", 0.1)
                with pytest.raises(Unavailable, match="server cannot be reached"):
                    await client.say("returns", "c", attach=[photo_file()], message_id="m")
                patience.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
                with pytest.raises(Unavailable, match=r"disk that holds .* is full"):
                    await client.say("returns", "c", attach=[photo_file()], message_id="m")
            await server.ensure(settings)
            again = await client.say("returns", "c", attach=[photo_file()], message_id="m")
            assert again.step.name == "label_created"
    finally:
        server.stop(settings)


async def test_a_5_mb_book_travels_by_reference(bot):
    story = (Path(__file__).parent.parent / "itinerary/lantern.txt").read_bytes()
    middle = story.index(b"\n\n", len(story) // 2)
    book = story[:middle] + b"\n\nThe road went on, and so did we." * 150_000 + story[middle:]
    done = await bot.start("itinerary", "j", attach=[("long.txt", book)])
    assert done.step.name == "generated" and done.state["book"]["size"] > 5_000_000
    assert await history_bytes(bot, "j") < 200_000
