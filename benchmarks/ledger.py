"""Time `show` at 200 and 2,000 turns, and `whatif` at 100 and 1,000 conversations.

    python -m benchmarks.ledger [--home FOLDER] [--repeats 3]

The inputs are real conversations of the returns bot with a scripted model, and take minutes to build.
With --home they are kept there for the next run. Each time is a whole command's, start-up included, with
no worker running. Every answer is checked.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.rig import ROOT, Broken, empty_home, note, use_model
from onlyif import App, Client, Settings, connect
from onlyif.runtime import server
from onlyif.testing import MessagesServer, Request, extracted, photo_file

TURNS, CONVERSATIONS = (200, 2_000), (100, 1_000)
TARGETS = {"show": 3, "show --json": 3, "whatif": 30}
# One conversation in four is for 4524, which a 14-day window refuses.
ORDERS = ["4521", "4522", "4523", "4524"]
AT_ONCE = 20


def read_order(request: Request) -> dict[str, Any]:
    found = re.search(r"my order (\d+)", request.text)
    return extracted(order_id=found[1]) if found else extracted("other")


async def _long(client: Client, turns: int) -> None:
    """Every turn has an extraction and a lookup."""
    for turn in range(turns):
        await client.say(
            "returns", f"long-{turns}", f"it is my order {ORDERS[turn % 2]}", message_id=f"m{turn}"
        )


async def converse(client: Client, count: int) -> None:
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(number: int) -> None:
        id, order = f"{count}-{number}", ORDERS[number % len(ORDERS)]
        async with slots:
            await client.say("returns", id, "I have something to send back", message_id="1")
            reply = await client.say("returns", id, f"it is my order {order}", message_id="2")
            if reply.step.kind == "ask":
                await client.say("returns", id, attach=[photo_file()], message_id="3")
            else:
                await client.say("returns", id, "thank you", message_id="3")

    await asyncio.gather(*map(one, range(count)))


async def build(home: Path) -> None:
    """Each size has a task queue of its own. Message ids let an interrupted build go on."""
    with MessagesServer() as model:
        use_model(model.url)
        model.script("extract", read_order)
        for size in (*TURNS, *CONVERSATIONS):
            if not (done := home / f"built-{size}").exists():
                note(f"Building the input of size {size:,}.")
                settings = Settings.load(task_queue=f"size-{size}", spending_limit=1000, shutdown_grace=5)
                async with await connect(settings, app=App.load(ROOT), worker=True) as client:
                    await (_long if size in TURNS else converse)(client, size)
                done.touch()


def timed(folder: Path, size: int, repeats: int, *command: str) -> tuple[float, str]:
    env, times = os.environ | {"ONLYIF_TASK_QUEUE": f"size-{size}"}, []
    for _ in range(repeats):
        began = time.perf_counter()
        ran = subprocess.run(
            [sys.executable, "starter.py", *command], cwd=folder, env=env, capture_output=True, text=True
        )
        times.append(time.perf_counter() - began)
        if ran.returncode:
            raise Broken(f"`{' '.join(command)}` failed: {ran.stderr}")
    return statistics.median(times), ran.stdout


def measure(folder: Path, repeats: int) -> dict[str, dict[int, float]]:
    seconds: dict[str, dict[int, float]] = {name: {} for name in TARGETS}
    for size in TURNS:
        seconds["show"][size], story = timed(folder, size, repeats, "show", f"long-{size}")
        seconds["show --json"][size], shown = timed(folder, size, repeats, "show", f"long-{size}", "--json")
        if (
            not story.count("\nTurn ")
            == story.count("find_order(")
            == len(json.loads(shown)["turns"])
            == size
        ):
            raise Broken(f"`show` did not give {size:,} turns, each with its lookup.")
    for size in CONVERSATIONS:
        seconds["whatif"][size], printed = timed(folder, size, repeats, "whatif", "--json")
        counts = [json.loads(printed)[name] for name in ("conversations", "turns", "changed", "unjudged")]
        if counts != [size, 3 * size, size // 4, 0]:
            raise Broken(f"`whatif` counted {counts} conversations, turns, changed and unjudged.")
    return seconds


def with_14_day_window(folder: Path) -> Path:
    for name in ("workflows", "activities", "rules", "prompts", "knowledge"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "starter.py", folder)
    rules = folder / "rules/returns.py"
    rules.write_text(rules.read_text().replace("WINDOW_DAYS = 30", "WINDOW_DAYS = 14"))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--home", type=Path, help="keep the inputs here, and reuse those that are there")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=3, help="the median is given")
    options = parser.parse_args()
    with empty_home() as scratch:
        home = (options.home or scratch).resolve()
        os.environ["ONLYIF_HOME"] = str(home)
        try:
            asyncio.run(build(home))
            asyncio.run(server.ensure(Settings.load()))
            busy = psutil.cpu_percent(1)
            seconds = measure(with_14_day_window(scratch.parent / "app"), options.repeats)
        except Broken as error:
            sys.exit(f"Error: the run is not valid. {error}")
        finally:
            server.stop(Settings.load())
    print(f"{os.cpu_count()} cores, {busy:.0f}% busy beforehand")
    for name, by_size in seconds.items():
        (few, short), (many, long) = by_size.items()
        verdict = "met" if long <= TARGETS[name] else "MISSED"
        print(
            f"{name:<12} {few:>4,}: {short:5.2f} s   {many:,}: {long:5.2f} s   "
            f"{long / short:.1f} times as long   (target {TARGETS[name]} s: {verdict})"
        )


if __name__ == "__main__":
    main()
