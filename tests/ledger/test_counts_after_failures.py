"""What must be counted or listed, even when something has failed."""

import json

import pytest
from pydantic import BaseModel

from onlyif import (
    Prompt,
    State,
    Step,
    TurnFailed,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    reply,
    simulate,
)
from onlyif.engine import turn
from onlyif.flow.calls import Result
from onlyif.ledger import budget


class Text(BaseModel):
    text: str


@effect(only_if=[confirmed("sure")])
async def sign() -> None: ...


@conversation(wording={"sure": "Sign it?", "signed": "Signed."})
async def signing(state: State) -> Step:
    if not confirmed("sure"):
        return confirm("sure")
    await sign()
    return finish("signed")


async def test_the_default_export_lists_a_confirmation_among_an_effects_guards(run_app, command):
    bot = await run_app(signing)
    await bot.say("signing", "c", "hello")
    await bot.say("signing", "c", "yes")
    [*_, last] = json.loads((await command("export", "c")).stdout)["turns"]
    assert [call["guards"] for call in last["calls"]] == [["confirmed(sure)"]]


draft = Prompt("draft", Text, Text)


@conversation(wording={"said": "{text}"}, extract=False)
async def drafting(state: State) -> Step:
    return reply("said", text=(await draft(Text(text="a"))).text)


async def test_the_calls_of_a_turn_that_fails_count_toward_the_spending_limit(monkeypatch):
    async def fails(*_):
        raise RuntimeError("no reply can be made")

    chat = simulate(drafting, {"draft": Result(value={"text": "b"}, cost_usd=4)})
    monkeypatch.setattr(turn, "reply", fails)
    for _ in range(8):
        with pytest.raises(TurnFailed):
            await chat.say("hello")
    assert len(chat.called("draft")) == 3 and chat.conversation.spent == 12


async def test_strangers_are_refused_while_the_store_cannot_count_their_calls(run_app, monkeypatch):
    async def full(*_):
        raise OSError("No space left on device")

    bot = await run_app(signing)
    await budget.check(bot)
    monkeypatch.setattr(bot.store, "put", full)
    with pytest.raises(OSError, match="No space"):
        await budget.check(bot)
