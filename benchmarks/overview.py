"""Time a week's `report` and the console's Overview, with 20,000 conversations in that week.

    python -m benchmarks.overview [--conversations 20000] [--real 300] [--repeats 5] [--home FOLDER]

Only --real of the conversations are real: three turns with the returns bot and a scripted model. The first
report, which reads their histories, is timed on those alone. Each of the rest is a copy of a real one's
summary, put in the index under another id and time, with an idle workflow so that Temporal's list is as
long as it would be. With --real 20000 nothing is copied. Every count is checked. It needs Chromium on PATH.
"""

import argparse
import asyncio
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

import psutil
from playwright.async_api import async_playwright
from temporalio.common import SearchAttributePair, TypedSearchAttributes

from benchmarks.ledger import AT_ONCE, converse, read_order
from benchmarks.rig import ROOT, Broken, empty_home, note, use_model
from onlyif import App, Client, Settings, connect, ledger
from onlyif.ledger.index import Indexed
from onlyif.ledger.indexing import index_of
from onlyif.ledger.periods import Period
from onlyif.ledger.summaries import Summary
from onlyif.runtime import search, server
from onlyif.testing import MessagesServer
from onlyif.web.server import http_server, listen

TOKEN = "a-token-for-this-benchmark-only"
TURNS = 3
SPREAD = timedelta(days=5)
TARGETS = {"report --since 7d": 2, "Overview, figures": 1}


def _copied(summary: Summary, id: str, earlier: timedelta) -> Indexed:
    copy, seconds = deepcopy(summary), earlier.total_seconds()
    copy.id = id
    for request in copy.requests:
        request.began -= seconds
        for turn in request.turns:
            turn.began -= seconds
    return Indexed(id, copy)


async def add_copies(client: Client, count: int) -> None:
    index, slots = await index_of(client, Period()), asyncio.Semaphore(AT_ONCE)
    real = cycle(list(index.summaries(Period(), with_calls=True)))
    index.replace([], [_copied(next(real), f"copy-{n}", SPREAD * n / count) for n in range(count)])

    async def start_idle(number: int) -> None:
        active = datetime.now(UTC) - timedelta(hours=1) - SPREAD * number / count
        async with slots:
            await client.temporal.start_workflow(
                "idle",
                id=f"copy-{number}",
                task_queue=client.settings.task_queue,
                start_delay=timedelta(days=1),
                search_attributes=TypedSearchAttributes([SearchAttributePair(search.ACTIVE, active)]),
            )

    await asyncio.gather(*map(start_idle, range(count)))
    while (await client.temporal.count_workflows("WorkflowType = 'idle'")).count < count:
        await asyncio.sleep(1)


async def timed(work: Callable[[], Awaitable[object]], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        await work()
        times.append(time.perf_counter() - began)
    return times


async def run_report(expected: int) -> None:
    command = [sys.executable, "starter.py", "report", "--since", "7d", "--json"]
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=asyncio.subprocess.PIPE)
    report = json.loads((await process.communicate())[0] or "{}")
    if (counts := (report.get("conversations"), report.get("turns"))) != (expected, TURNS * expected):
        raise Broken(f"`report` counted {counts} conversations and turns.")


async def time_page(client: Client, app: App, expected: int, repeats: int) -> dict[str, list[float]]:
    """From asking for the page, in a browser that is signed in."""
    listener, web = listen("127.0.0.1", 0), http_server(client, app, TOKEN)
    serving = asyncio.create_task(web.serve([listener]))
    figures, diagram = list[float](), list[float]()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(locale="en-US")
        await page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/#token={TOKEN}")
        await page.wait_for_selector("img.diagram")
        for _ in range(repeats):
            await page.reload(wait_until="commit")
            for selector, times in ((".tile", figures), ("img.diagram", diagram)):
                shown = f"document.querySelector('{selector}') && performance.now() / 1000"
                times.append(await (await page.wait_for_function(f"() => {shown}")).json_value())
            if (count := await page.locator(".tile strong").first.inner_text()) != f"{expected:,}":
                raise Broken(f"The Overview counted {count} requests.")
    web.should_exit = True
    await serving
    return {"Overview, figures": figures, "Overview, with its diagram": diagram}


async def build(client: Client, conversations: int, real: int) -> list[float]:
    """Gives the time of the first report."""
    with MessagesServer() as model:
        use_model(model.url)
        model.script("extract", read_order)
        note(f"Holding {real:,} conversations.")
        async with await connect(Settings.load(shutdown_grace=5), app=App.load(ROOT), worker=True) as talking:
            await converse(talking, real)
    while len(await ledger.listing(client, status="finished", limit=None)) < real:
        await asyncio.sleep(0.5)
    first = await timed(lambda: run_report(real), 1)
    note(f"Adding {conversations - real:,} copies.")
    await add_copies(client, conversations - real)
    return first


async def measure(conversations: int, real: int, repeats: int) -> dict[str, list[float]]:
    app, times = App.load(ROOT), {}
    async with await connect(app=app, worker=False) as client:
        if not (built := client.settings.home / f"built-{conversations}-{real}").exists():
            times[f"first report, of {real:,}"] = await build(client, conversations, real)
            built.touch()
        times["report --since 7d"] = await timed(lambda: run_report(conversations), repeats)
        times["ledger.report"] = await timed(lambda: ledger.report(client, since="7d"), repeats)
        return times | await time_page(client, app, conversations, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--conversations", type=int, default=20_000)
    parser.add_argument("--real", type=int, default=300, help="how many of them go through a worker")
    parser.add_argument("--repeats", type=int, choices=range(1, 20), default=5)
    parser.add_argument("--home", type=Path, help="keep the input here, to reuse within a day")
    options = parser.parse_args()
    if not 0 < options.real <= options.conversations:
        parser.error("--real must be from 1 to --conversations.")
    busy = psutil.cpu_percent(1)
    with empty_home() as scratch:
        os.environ["ONLYIF_HOME"] = str((options.home or scratch).resolve())
        try:
            found = asyncio.run(measure(options.conversations, options.real, options.repeats))
        except Broken as error:
            sys.exit(f"Error: the run is not valid. {error}")
        finally:
            server.stop(Settings.load())
    print(f"{os.cpu_count()} cores, {busy:.0f}% busy beforehand; {options.conversations:,} conversations")
    for name, times in found.items():
        median, target = statistics.median(times), TARGETS.get(name)
        verdict = f"   (target {target} s: {'met' if median <= target else 'MISSED'})" if target else ""
        print(f"{name:<28} median {median:5.2f} s   best {min(times):5.2f} s{verdict}")


if __name__ == "__main__":
    main()
