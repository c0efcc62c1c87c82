"""One very long conversation, one that no worker remembers, very many that wait, and a burst."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mean, median

import psutil

from benchmarks.bots import Bot
from benchmarks.dialogues import TURNS, Line, turns
from benchmarks.driver import Driver
from benchmarks.peers import AT_ONCE, Figures, history_bytes
from benchmarks.rig import Broken, scripted_model, worker
from onlyif import Client, Settings, connect

GREETING = Line("Hello", "order_id")
# Temporal's default: how many conversations a worker keeps in memory.
CACHED = 1000


@contextmanager
def caller() -> Iterator[tuple[asyncio.Runner, Client, Driver]]:
    """A caller in this process. The worker is `python worker.py`, as in production."""
    with scripted_model(), asyncio.Runner() as loop:
        client = loop.run(connect(worker=False))
        yield loop, client, _driver(client)


def _driver(client: Client) -> Driver:
    async def say(id: str, text: str, photo: bytes | None) -> tuple[str, str]:
        reply = await client.say("returns", id, text)
        return reply.step.name, reply.text

    return Driver("c", Bot(say))


def long(quick: bool) -> Figures:
    """The first run's turns, around turn 10, against the last run's, around turn 2,000."""
    per_run = Settings.model_fields["turns_per_run"].default
    # The last run holds the same messages as the first.
    cycle = math.lcm(per_run, len(TURNS))
    count = per_run + cycle * (2 if quick else math.ceil(2000 / cycle))
    with caller() as (loop, client, driver), worker():
        loop.run(driver.play([turns(2 * per_run + 1)]))
        seconds, sizes = [], []
        for number, line in enumerate(turns(count), 1):
            # A turn's bytes are what it adds to its run. These two are the same message in mid-run.
            weigh = number in (per_run // 2, count - per_run + per_run // 2)
            before = loop.run(_run_bytes(client, "long")) if weigh else 0
            seconds.append(loop.run(driver.turn("long", line)))
            sizes += [loop.run(_run_bytes(client, "long")) - before] if weigh else []
        total = loop.run(history_bytes(["long"]))
    return {
        "long_turns": count,
        "early_turn_ms": 1000 * median(seconds[:per_run]),
        "late_turn_ms": 1000 * median(seconds[-per_run:]),
        "early_turn_bytes": sizes[0],
        "late_turn_bytes": sizes[1],
        # These two include the cost of continuing as new.
        "long_mean_turn_ms": 1000 * mean(seconds),
        "long_mean_turn_bytes": total / count,
        "long_slowest_turn_ms": 1000 * max(seconds),
    }


async def _run_bytes(client: Client, id: str) -> int:
    history = await client.temporal.get_workflow_handle(id).fetch_history()
    return sum(event.ByteSize() for event in history.events)


def cold(quick: bool) -> Figures:
    """The last turn of a full run, answered by a worker that has to replay it.

    After an orderly stop, as in a deploy, and after `kill -9`, when Temporal first waits for the dead worker.
    """
    *earlier, last = turns(Settings.model_fields["turns_per_run"].default)
    ms = {}
    with caller() as (loop, _, driver):
        for how in ("terminate", "kill"):
            with worker() as (process, _):
                ids = list(loop.run(driver.play([earlier] * (1 if quick else 5))).turns)
                getattr(process, how)()
                process.wait()
            with worker():
                loop.run(driver.play([TURNS]))
                ms[how] = [1000 * loop.run(driver.turn(id, last)) for id in ids]
    return {
        "cold_history_turns": len(earlier),
        "cold_reply_ms": median(ms["terminate"]),
        "cold_reply_after_kill_ms": median(ms["kill"]),
    }


def waiting(quick: bool) -> Figures:
    """Most say only hello, to save time. The last thousand stay in memory, and take two full turns."""
    count, full = (60, 20) if quick else (10_000, CACHED)
    with caller() as (loop, client, driver), worker() as (process, _):
        began, memory, peak = time.monotonic(), psutil.Process(process.pid).memory_info, 0
        scripts = iter(enumerate([[GREETING]] * (count - full) + [[TURNS[1], TURNS[0]]] * full))

        async def open_some() -> None:
            nonlocal peak
            for number, lines in scripts:
                for line in lines:
                    await driver.turn(f"waiting-{number}", line)
                peak = max(peak, memory().rss)

        async def open_all() -> None:
            await asyncio.gather(*(open_some() for _ in range(AT_ONCE)))

        loop.run(open_all())
        opened = time.monotonic() - began
        oldest = loop.run(driver.turn("waiting-0", TURNS[0]))
        loop.run(_all_running(client, count))
    return {
        "waiting_conversations": count,
        "worker_peak_mb": peak / 1e6,
        "waiting_opened_per_second": count / opened,
        "oldest_waiting_reply_ms": 1000 * oldest,
    }


async def _all_running(client: Client, count: int) -> None:
    # The server's lists lag behind its workflows.
    for _ in range(300):
        if (found := (await client.temporal.count_workflows("ExecutionStatus='Running'")).count) == count:
            return
        await asyncio.sleep(0.2)
    raise Broken(f"{found} conversations are waiting, not {count}.")


def burst(quick: bool) -> Figures:
    """Far more customers write at one moment than a worker can serve. No message should be read twice."""
    count, lines = 100 if quick else 1000, TURNS[:2]
    with scripted_model() as model, asyncio.Runner() as loop, worker():
        driver = _driver(loop.run(connect(worker=False)))
        played = loop.run(driver.play([lines] * count))
        readings = model.call("used")["extractions"]
    return {
        "burst_conversations": count,
        "burst_turns_per_second": count * len(lines) / played.seconds,
        "burst_slowest_reply_seconds": max(max(turns) for turns in played.turns.values()),
        "burst_readings_per_message": readings / (count * len(lines)),
    }


PARTS = {part.__name__: part for part in (long, cold, waiting, burst)}
