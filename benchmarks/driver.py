"""Plays dialogues to a bot, inside that bot's process, and checks every reply."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

from benchmarks.bots import Bot
from benchmarks.dialogues import Line
from onlyif.testing import photo_file

PHOTO = photo_file()[1]
PATIENCE = 120


@dataclass
class Played:
    # By conversation: the seconds that each turn took.
    turns: dict[str, list[float]]
    seconds: float


class Driver:
    def __init__(self, name: str, bot: Bot) -> None:
        self.bot, self.ids = bot, (f"{name}-{n}" for n in count())

    async def forget(self) -> None:
        self.bot.forget()

    async def play(self, dialogues: list[list[Line]], apart: float = 0, reworded: bool = False) -> Played:
        """All at once, each in a new conversation that starts `apart` seconds after the one before."""

        async def one(id: str, lines: list[Line], delay: float) -> list[float]:
            await asyncio.sleep(delay)
            return [await self.turn(id, line, reworded) for line in lines]

        plays = {
            (id := next(self.ids)): asyncio.create_task(one(id, lines, n * apart))
            for n, lines in enumerate(dialogues)
        }
        began = time.perf_counter()
        turns = await asyncio.gather(*plays.values())
        return Played(dict(zip(plays, turns, strict=True)), time.perf_counter() - began)

    async def turn(self, id: str, line: Line, reworded: bool = False) -> float:
        began = time.perf_counter()
        async with asyncio.timeout(PATIENCE):
            reply = await self.bot.say(id, line.text, PHOTO if line.photo else None)
        seconds = time.perf_counter() - began
        line.check(*reply, reworded)
        return seconds


@asynccontextmanager
async def serve(name: str, system: str) -> AsyncIterator[Driver]:
    async with importlib.import_module(f"benchmarks.bots.with_{system}").start(name) as bot:
        yield Driver(name, bot)
