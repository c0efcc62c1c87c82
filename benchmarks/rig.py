"""What the measurements share: a clean environment, the embedded server, and child processes."""

import asyncio
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

from onlyif import Settings
from onlyif.runtime import loops, server

ROOT = Path(__file__).resolve().parent.parent
# Any of these could point a measurement at a real model, cluster, database, channel or tracing service.
FOREIGN: tuple[str, ...] = (
    "ONLYIF_",
    "ANTHROPIC_",
    "TEMPORAL_",
    "OTEL_",
    "SAMPLE_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "LOGFIRE_",
)
FOREIGN += ("OPENAI_", "GOOGLE_", "OLLAMA_", "TWILIO_", "SLACK_", "CHATWOOT_")

Started = tuple[subprocess.Popen[str], str]


class Broken(Exception):
    """The run did not do what it was meant to measure, so it has no figure."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def empty_home() -> Iterator[Path]:
    """This process and its children use a new ONLYIF_HOME, whose server is stopped at the end."""
    with tempfile.TemporaryDirectory(prefix="onlyif-bench-") as folder:
        home = Path(folder).resolve() / "home"
        clean = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        clean |= {"ONLYIF_HOME": str(home), "TEMPORAL_CONFIG_FILE": f"{folder}/none.toml"}
        with mock.patch.dict(os.environ, clean, clear=True):
            try:
                yield home
            finally:
                server.stop(Settings(home=home))


def use_model(url: str) -> None:
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="scripted")


@contextmanager
def scripted_model(*options: Any) -> Iterator["Child"]:
    """An empty home with its server running, and the scripted model in a process of its own."""
    with empty_home(), Child("benchmarks.model:serve", *options) as model:
        asyncio.run(server.ensure(Settings.load()))
        use_model(model.call("url"))
        yield model


@contextmanager
def running(*arguments: str, ready: str, cwd: Path = ROOT, stderr: int | None = None) -> Iterator[Started]:
    """A Python program, and the line in which it said `ready`. It is killed at the end."""
    command = [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            if not (line := next((line for line in process.stdout or () if ready in line), None)):
                raise Broken(f"`python {' '.join(arguments)}` ended before it was ready. Run it to see why.")
            yield process, line
        finally:
            process.kill()


def worker(cwd: Path = ROOT) -> AbstractContextManager[Started]:
    return running("worker.py", ready="Worker ready", cwd=cwd)


class Child:
    """An object in a process of its own. `target` names an async context manager, as "module:function".

    Every child runs on the event loop that onlyif's own processes use, so the peers have it too.
    """

    def __init__(self, target: str, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._target, (self._pipe, theirs) = target, context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, target, arguments), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self._pipe.send((method, arguments))
            failed, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise Broken(f"The process of {self._target} has ended. Its error is above.") from None
        if failed:
            raise Broken(result)
        return result

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, target: str, arguments: tuple[Any, ...]) -> None:
    async def answer() -> None:
        module, _, name = target.partition(":")
        async with getattr(importlib.import_module(module), name)(*arguments) as served:
            while True:
                method, given = await asyncio.to_thread(pipe.recv)
                try:
                    pipe.send((False, await getattr(served, method)(*given)))
                except Exception:
                    pipe.send((True, traceback.format_exc()))

    with suppress(EOFError, KeyboardInterrupt):
        loops.run(answer())
