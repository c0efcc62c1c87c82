"""Commands as whole processes and endpoints as whole requests, on a small input and on ten times as much."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import httpx2
import typer
from PIL import Image

from benchmarks.dialogues import PERSON, REWORDED, TURNS, turns
from benchmarks.journeys import book
from benchmarks.peers import Figures
from benchmarks.rig import ROOT, Broken, Child, empty_home, running, use_model, worker
from benchmarks.scale import caller
from onlyif import cli

# What each row's input is at size 1. Size 10 has ten times as much.
TALK, CROWD, BOOK, PHOTO = "20 turns", "10 conversations", "100 kB book", "0.3 MB photo"
RULES, TEXT, NOTHING = "8 rules", "2 kB of text", "none"
FLOW = '''from onlyif import State, Step, ask, conversation, finish


class Claim(State):
    amount: int | None = None


@conversation(wording={"amount": "How much?", "paid": "Paid in band {band}."})
async def claims(state: Claim) -> Step:
    """Pay a claim."""
    if state.amount is None:
        return ask("amount")
'''

Record = Callable[[str, str, float], None]


def run(*arguments: Any, shows: str = "", typed: str = "", cwd: Path = ROOT, model: bool = True) -> float:
    """Seconds from starting the process to its exit. It must succeed, and print `shows`."""
    env = {name: value for name, value in os.environ.items() if model or not name.startswith("ANTHROPIC_")}
    command = [sys.executable, *map(str, [ROOT / "starter.py", *arguments])]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, input=typed, capture_output=True, text=True, timeout=300)
    seconds = time.perf_counter() - began
    if done.returncode or shows not in done.stdout:
        raise Broken(f"`{arguments[0]}` did not print {shows!r}: {done.stdout[-500:]}{done.stderr[-1000:]}")
    return seconds


def startup(quick: bool) -> Figures:
    """A first reply starts the server and a worker too. The server's program is already on disk."""
    times, text = 1 if quick else 5, TURNS[0].text

    def first_reply(url: str | None) -> float:
        with empty_home():
            if url:
                use_model(url)
            return run("say", "returns", "first", text, shows=REWORDED if url else "photo")

    with Child("benchmarks.model:serve") as model:
        url = model.call("url")
        figures = {
            "help_seconds": median(run("--help", shows="say") for _ in range(2 * times + 1)),
            "first_reply_seconds": median(first_reply(url) for _ in range(min(times, 3))),
            "first_reply_no_model_seconds": median(first_reply(None) for _ in range(min(times, 3))),
        }
    with caller() as (loop, _, driver), worker():
        loop.run(driver.play([TURNS]))
        figures["say_seconds"] = median(
            run("say", "returns", f"s{n}", text, shows=REWORDED) for n in range(times)
        )
    return figures


def _inputs(folder: Path, size: int) -> None:
    (folder / "workflows").mkdir(parents=True)
    (folder / "workflows/__init__.py").touch()
    bands = (
        f'    if state.amount < {n}00:\n        return finish("paid", band={n})\n' for n in range(1, 8 * size)
    )
    (folder / "workflows/claims.py").write_text(FLOW + "".join(bands) + '    return finish("paid", band=0)\n')
    for name in ("command", "request"):
        (folder / f"{name}.txt").write_bytes(book(f"A {name} in {folder.name}", 100 * size))
    # Noise, which does not compress.
    Image.frombytes("RGB", (400, 250 * size), os.urandom(300_000 * size)).save(folder / "photo.png")
    shutil.copytree(ROOT / "evals", folder / "data")
    dialogues = [json.loads(line) for line in (ROOT / "evals/returns.jsonl").read_text().splitlines()]
    many = [dialogues[n % len(dialogues)] | {"id": str(n)} for n in range(10 * size)]
    (folder / "data/returns.jsonl").write_text("\n".join(map(json.dumps, many)))


def _commands(record: Record, folder: Path, size: int, id: str) -> None:
    def timed(input: str, *arguments: Any, **options: Any) -> None:
        record(arguments[0], input, run(*arguments, **options))

    typed = "".join(f"{line.text}\n" for line in turns(4 * size))
    timed(TALK, "say", "returns", id, TURNS[1].text, shows="4521")
    timed("4 messages", "chat", "returns", f"chat-{size}", typed=typed, shows="4525")
    timed(BOOK, "start", "itinerary", "--attach", folder / "command.txt", "--json", shows='"generated"')
    timed(TALK, "show", id, shows="4526")
    timed(TALK, "export", id, shows="extract")
    timed(TALK, "make-test", id, "--out", folder / "test_made.py", shows="Wrote")
    timed(CROWD, "list", "--limit", 1000, shows=id)
    timed(CROWD, "costs", shows="extract")
    timed(CROWD, "whatif")
    timed("5 calls", "experiment", "extract", "--limit", 5 * size)
    data = folder / "data/returns.jsonl"
    timed("10 dialogues", "eval", "returns", data, model=False, shows=f"of {10 * size}")
    timed(RULES, "check", cwd=folder)
    timed(RULES, "graph", "claims", "--svg", cwd=folder, shows="<svg")
    timed(TALK, "lift", id)
    run("say", "returns", id, PERSON.text)
    timed(TALK, "reply", id, "Hello, this is a colleague.")
    timed(TALK, "hand-back", id)
    timed(TALK, "erase", id)
    timed(NOTHING, "init", folder / "new")
    timed(NOTHING, "key")


def _endpoints(record: Record, http: httpx2.Client, folder: Path, size: int, id: str) -> None:
    def timed(input: str, route: str, fill: dict[str, str] | None = None, **options: Any) -> Any:
        method, path = route.format_map({"id": id, **(fill or {})}).split()
        began = time.perf_counter()
        response = http.request(method, path, **options)
        record(route, input, time.perf_counter() - began)
        if not response.is_success:
            raise Broken(f"{route} answered {response.status_code}: {response.text[:500]}")
        return response.json() if "json" in response.headers["content-type"] else response.content

    one = "/api/conversations/{id}"
    photo: Any = {"params": {"name": "photo.png"}, "content": (folder / "photo.png").read_bytes()}
    for route in ("GET /", "GET /openapi.json", "GET /api/application", "GET /api/prompts"):
        timed(NOTHING, route)
    timed(NOTHING, "POST /api/flows/{name}/diagram", {"name": "returns"}, json={})
    signed_in = {"flow": "returns", "id": id, "trusted": {"customer": "c1"}}
    token = timed(NOTHING, "POST /api/tokens", json=signed_in)["token"]
    customer = {"Authorization": f"Bearer {token}"}
    timed(PHOTO, "POST /api/chat/files", headers=customer, **photo)
    sent = {"text": TURNS[1].text, "files": [timed(PHOTO, f"POST {one}/files", **photo)["id"]]}
    timed(TALK, "POST /api/chat/messages", headers=customer, json=sent)
    timed(TALK, "GET /api/chat/messages", headers=customer)
    [file] = timed(TALK, f"GET {one}/ledger")["files"]
    timed(PHOTO, "GET /files/{token}", {"token": file["url"].rpartition("/")[2]})
    timed(TALK, f"GET {one}/export")
    timed(CROWD, "GET /api/conversations", params={"limit": 1000})
    timed(CROWD, "GET /api/costs")
    timed("5 calls", "POST /api/prompts/{name}/experiment", {"name": "extract"}, json={"limit": 5 * size})
    timed(TALK, f"POST {one}/lift")
    timed(TALK, f"POST {one}/say", json={"flow": "returns", "text": PERSON.text})
    timed(TALK, f"POST {one}/reply", json={"text": "Hello, this is a colleague."})
    timed(TALK, f"POST {one}/hand-back")
    timed(TALK, f"DELETE {one}")

    text = (folder / "request.txt").read_bytes()
    upload = http.post(f"/api/conversations/job-{id}/files", params={"name": "book.txt"}, content=text).json()
    job = {"flow": "itinerary", "files": [upload["id"]], "wait": True}
    if (done := timed(BOOK, f"POST {one}/start", {"id": f"job-{id}"}, json=job))["step"][
        "name"
    ] != "generated":
        raise Broken(f"The job did not publish: {done['text']}")

    payloads = {"payloads": [{"data": base64.b64encode(b"x" * 2000 * size).decode()}]}
    token = timed(NOTHING, "POST /api/codec-link")["path"].rpartition("/")[2]
    timed(TEXT, "POST /codec/{direction}", {"direction": "decode"}, json=payloads)
    timed(TEXT, "POST /codec/{token}/{direction}", {"token": token, "direction": "decode"}, json=payloads)


def commands(quick: bool) -> Figures:
    """One timing each, with a worker running. `--quick` leaves out the larger input."""
    rows: dict[str, dict[str, Any]] = {}

    def into(column: str) -> Record:
        return lambda name, input, seconds: rows.setdefault(name, {"input": input}).update(
            {column: 1000 * seconds}
        )

    with caller() as (loop, _, driver):
        os.environ["ONLYIF_TOKEN"] = secrets.token_hex(32)
        operator = {"Authorization": f"Bearer {os.environ['ONLYIF_TOKEN']}"}
        with worker():
            began = time.perf_counter()
            with running(
                "starter.py", "serve", "--port=0", ready="openapi.json", stderr=subprocess.DEVNULL
            ) as (_, line):
                url = re.findall(r"http://[\d.:]+", line)[0]
                with httpx2.Client(base_url=url, headers=operator, timeout=300, trust_env=False) as http:
                    paths = http.get("/openapi.json").json()["paths"]
                    into("ms")("serve", NOTHING, time.perf_counter() - began)
                    # The first pass pays for lazy imports and the gazetteer, and is not kept.
                    passes = [(1, 0, "first"), (1, 10, "ms"), (10, 90, "ms at 10x")]
                    for size, more, column in passes[: 2 if quick else 3]:
                        folder = Path(os.environ["ONLYIF_HOME"]).with_name(column)
                        _inputs(folder, size)
                        loop.run(driver.play([TURNS] * more, apart=0.03))
                        ids = loop.run(driver.play([turns(20 * size)] * (1 + bool(more)))).turns
                        _endpoints(into(column), http, folder, size, min(ids))
                        if more:
                            _commands(into(column), folder, size, max(ids))
        into("ms")("stop", NOTHING, run("stop"))

    for row in rows.values():
        row.pop("first", None)
        if row["input"] == NOTHING:
            row.pop("ms at 10x", None)
        elif not quick:
            row["growth"] = row["ms at 10x"] / row["ms"]
    everything = {*typer.main.get_group(cli.build()).commands}
    everything |= {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    return {"commands": rows, "not_timed": ", ".join(sorted(everything - set(rows))) or "nothing"}


PARTS = {part.__name__: part for part in (startup, commands)}
