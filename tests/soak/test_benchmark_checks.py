"""The benchmark gives no figure for work that was not done."""

import pytest

from benchmarks.dialogues import DIALOGUES, TURNS, WARM_UP, WrongReply
from benchmarks.driver import Driver
from benchmarks.model import Model
from onlyif.testing import photo_file


async def test_the_returns_bot_gives_every_reply_that_the_dialogues_expect(bot, model):
    Model(model)
    dialogues = [TURNS, *WARM_UP, *DIALOGUES]

    async def say(id, text, photo):
        reply = await bot.say("returns", id, text, attach=[photo_file()] if photo else [])
        return reply.step.name, reply.text

    played = await Driver("c", say).play(dialogues)

    assert [len(turns) for turns in played.turns.values()] == [len(lines) for lines in dialogues]


@pytest.mark.parametrize(
    "reply",
    [
        ("unavailable", "Well: order 4521 is too old."),
        ("outside_window", "Order 4521 is too old."),
        ("outside_window", "Well: order 4525 is too old."),
    ],
    ids=["another step", "not reworded", "another order"],
)
async def test_a_quick_wrong_reply_ends_the_run(reply):
    async def say(id, text, photo):
        return reply

    with pytest.raises(WrongReply):
        await Driver("c", say).play([[TURNS[1]]])
