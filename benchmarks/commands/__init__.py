"""Commands as whole processes and endpoints as whole requests, on a small input and on ten times as much."""

import os
import re
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import typer

from benchmarks.commands.channels import stand_ins, time_file_link, time_webhooks
from benchmarks.commands.command_line import time_commands
from benchmarks.commands.endpoints import Endpoints
from benchmarks.commands.inputs import NOTHING, Pass, talk, write_application, write_files
from benchmarks.commands.process import run
from benchmarks.commands.startup import startup
from benchmarks.dialogues import TURNS
from benchmarks.peers import Figures
from benchmarks.rig import note, running, use_model, worker
from benchmarks.scale import caller
from onlyif import Settings, cli
from onlyif.testing import MessagesServer

WARM_UP, SMALL, LARGE = "warm-up", "ms", "ms at 10x"
# Each pass: its column, its size, and how many short conversations it adds to those before.
# The first pays for lazy imports and the gazetteer, and is not kept.
PASSES = [(WARM_UP, 1, 0), (SMALL, 1, 10), (LARGE, 10, 90)]

Rows = dict[str, dict[str, Any]]


@contextmanager
def _served(application: Path) -> Iterator[httpx2.Client]:
    """An operator's client of `serve`."""
    operator = {"Authorization": f"Bearer {os.environ['ONLYIF_TOKEN']}"}
    command = "starter.py", "serve", "--port=0"
    with running(*command, ready="openapi.json", cwd=application, stderr=subprocess.DEVNULL) as (_, line):
        url = re.findall(r"http://[\d.:]+", line)[0]
        with httpx2.Client(base_url=url, headers=operator, timeout=300, trust_env=False) as http:
            yield http


def _doctor(application: Path, prompts: list[str]) -> float:
    """It asks each prompt a question of its own, so it gets a model of its own."""
    with MessagesServer() as model:
        use_model(model.url)
        for prompt in prompts:
            model.script(prompt, "{}")
        return run("doctor", cwd=application, shows="takes the schema")


def summary(rows: Rows, paths: dict[str, Any]) -> Figures:
    """`paths` are those of /openapi.json."""
    for row in rows.values():
        row.pop(WARM_UP, None)
        if row["input"] == NOTHING:
            row.pop(LARGE, None)
        elif LARGE in row:
            row["growth"] = row[LARGE] / row[SMALL]
    everything = {*typer.main.get_group(cli.build()).commands}
    everything |= {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    timed = {name.partition(" (")[0] for name in rows}
    figures = {"commands": rows, "not_timed": ", ".join(sorted(everything - timed)) or "nothing"}
    if growth := {name: row["growth"] for name, row in rows.items() if "growth" in row}:
        figures["grows_faster_than_input"] = (
            ", ".join(name for name in growth if growth[name] > 10) or "nothing"
        )
    return figures


def commands(quick: bool) -> Figures:
    """One timing each, with a worker running. `--quick` leaves out the larger input."""
    rows: Rows = {}

    def record(column: str, name: str, input: str, seconds: float) -> None:
        rows.setdefault(name, {"input": input})[column] = 1000 * seconds

    with caller() as (loop, client, driver), stand_ins() as services:
        os.environ["ONLYIF_TOKEN"] = secrets.token_hex(32)
        write_application(application := Settings.load().home.with_name("application"))

        def prepare(column: str, size: int, name: str) -> Pass:
            write_files(folder := application.with_name(f"{name} {column}"), size)
            return Pass(
                size, partial(record, column), application, folder, *loop.run(talk(client, driver, size))
            )

        with worker(application):
            began = time.perf_counter()
            with _served(application) as http:
                paths = http.get("/openapi.json").json()["paths"]
                record(SMALL, "serve", NOTHING, time.perf_counter() - began)
                for column, size, more in PASSES[: 2 if quick else 3]:
                    note(f"        {column}")
                    loop.run(driver.play([TURNS] * more, apart=0.03))
                    endpoints = Endpoints(http, prepare(column, size, "endpoints"))
                    endpoints.time_all()
                    time_webhooks(endpoints, services)
                    loop.run(time_file_link(endpoints, client))
                    if column != WARM_UP:
                        time_commands(prepare(column, size, "commands"), endpoints.approval_of)
                prompts = [prompt["name"] for prompt in http.get("/api/prompts").json()]
            record(SMALL, "doctor", NOTHING, _doctor(application, prompts))
        record(SMALL, "stop", NOTHING, run("stop"))
    return summary(rows, paths)


PARTS = {part.__name__: part for part in (startup, commands)}
