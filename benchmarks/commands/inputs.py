"""What the commands and endpoints are given. Size 10 has ten times as much of everything as size 1."""

import asyncio
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from benchmarks.dialogues import turns
from benchmarks.driver import Driver
from benchmarks.journeys import book
from benchmarks.rig import ROOT
from onlyif import Client

# What each row's input is at size 1.
TALK, CROWD, BOOK, PHOTO = "20 turns", "10 conversations", "100 kB book", "0.3 MB photo"
RULES, TEXT, MESSAGE, NOTHING = "8 rules and lines", "2 kB of text", "150 characters", "none"
CLAIMS = """from onlyif import State, Step, ask, conversation, finish


class Claim(State):
    amount: int | None = None


@conversation(wording={wording!r})
async def claims(state: Claim) -> Step:
    \"""Pay a claim.\"""
    if state.amount is None:
        return ask("amount")
{rules}    return finish("band_0")
"""


@dataclass
class Pass:
    """One pass over the commands or the endpoints."""

    size: int
    # Takes a row's name, its input at size 1, and the seconds.
    record: Callable[[str, str, float], None]
    # The samples, with the payouts flow.
    application: Path
    # The files, in an application whose one flow has 8 rules for each unit of size.
    folder: Path
    # A conversation in each of these flows, with 20 turns for each unit of size.
    returns: str
    payouts: str


def write_application(folder: Path) -> None:
    for part in ("workflows", "activities", "rules", "prompts", "knowledge", "evals"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    for script in ("starter.py", "worker.py"):
        shutil.copy(ROOT / script, folder)
    shutil.copy(Path(__file__).with_name("payouts.py"), folder / "workflows")


def write_files(folder: Path, size: int) -> None:
    (folder / "workflows").mkdir(parents=True)
    (folder / "workflows/__init__.py").touch()
    shutil.copy(ROOT / "starter.py", folder)
    wording = {"amount": "How much?"} | {f"band_{n}": f"Paid in band {n}." for n in range(8 * size)}
    rules = (f'    if state.amount < {n}00:\n        return finish("band_{n}")\n' for n in range(1, 8 * size))
    (folder / "workflows/claims.py").write_text(CLAIMS.format(wording=wording, rules="".join(rules)))
    (folder / "book.txt").write_bytes(book(f"A journey in {folder.name}", 100 * size))
    # Noise, which does not compress.
    Image.frombytes("RGB", (400, 250 * size), os.urandom(300_000 * size)).save(folder / "photo.png")
    shutil.copytree(ROOT / "evals", folder / "data")
    dialogues = [json.loads(line) for line in (ROOT / "evals/returns.jsonl").read_text().splitlines()]
    many = [dialogues[n % len(dialogues)] | {"id": str(n)} for n in range(10 * size)]
    (folder / "data/returns.jsonl").write_text("\n".join(map(json.dumps, many)))


async def talk(client: Client, driver: Driver, size: int) -> tuple[str, str]:
    """The ids of a new long conversation in `returns`, and of one in `payouts`."""

    async def take_notes(id: str) -> str:
        for note in range(20 * size):
            await client.say("payouts", id, set={"note": note})
        return id

    played, payouts = await asyncio.gather(driver.play([turns(20 * size)]), take_notes(next(driver.ids)))
    [returns] = played.turns
    return returns, payouts
