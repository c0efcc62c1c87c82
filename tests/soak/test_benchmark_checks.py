"""The benchmark gives no figure for work that was not done."""

import pytest

from benchmarks.bots import Bot
from benchmarks.commands import LARGE, SMALL, summary
from benchmarks.dialogues import DIALOGUES, TURNS, WARM_UP, Line, WrongReply
from benchmarks.driver import Driver
from benchmarks.model import Model
from onlyif.testing import photo_file


@pytest.mark.parametrize("extract_tokens", [0, 80])
async def test_the_returns_bot_gives_every_reply_that_the_dialogues_expect(bot, model, extract_tokens):
    scripted = Model(model, extract_tokens)
    dialogues = [TURNS] if extract_tokens else [TURNS, *WARM_UP, *DIALOGUES]

    async def say(id, text, photo):
        reply = await bot.say("returns", id, text, attach=[photo_file()] if photo else [])
        return reply.step.name, reply.text

    played = await Driver(f"padded-to-{extract_tokens}", Bot(say)).play(dialogues)

    assert [len(turns) for turns in played.turns.values()] == [len(lines) for lines in dialogues]
    assert (await scripted.used())["unscripted"] == 0
    assert max(call.output_tokens for call in model.calls("extract")) >= extract_tokens


@pytest.mark.parametrize(
    ("reply", "language", "reworded"),
    [
        (("unavailable", "Well: 4521 is past our return window."), "en", False),
        (("outside_window", "Well: 4525 is past our return window."), "en", False),
        (("outside_window", "Well: 4521 is on its way."), "en", False),
        (("outside_window", "4521 is past our return window."), "en", True),
        (("outside_window", "Well: 4521 is past our return window."), "pt", False),
    ],
    ids=["another step", "another order", "another line", "not reworded", "not translated"],
)
async def test_a_quick_wrong_reply_ends_the_run(reply, language, reworded):
    async def say(id, text, photo):
        return reply

    line = Line("4521", "outside_window", "4521", language=language)
    line.check("outside_window", "Well: Bem: 4521 is past our return window.", reworded)
    with pytest.raises(WrongReply):
        await Driver("c", Bot(say)).play([[line]], reworded=reworded)


def test_the_summary_names_what_grew_faster_than_its_input_and_what_was_not_timed():
    rows = {
        "show": {"input": "20 turns", SMALL: 10, LARGE: 120},
        "POST /channels/{name} (slack)": {"input": "150 characters", SMALL: 10, LARGE: 90},
    }

    figures = summary(rows, {"/channels/{name}": ["post"], "/api/new": ["get"]})

    assert figures["grows_faster_than_input"] == "show"
    not_timed = set(figures["not_timed"].split(", "))
    assert {"GET /api/new", "erase"} <= not_timed
    assert not {"show", "POST /channels/{name}"} & not_timed
