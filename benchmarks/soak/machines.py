"""A copy of the application, its workers and its server; and how each is killed and brought back."""

import asyncio
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.rig import ROOT, Broken
from benchmarks.soak.refunds import EXAMPLE, SCAN_SECONDS, create_tables
from benchmarks.soak.worker import DOOM, FAULTS
from onlyif import Settings
from onlyif.runtime import server

WORKERS = 2
WRITE_SECONDS = 10
# A shorter window, and a new question before the lookup, which shifts every later call.
# And a manager for smaller refunds.
CHANGE = [
    ("rules/refunds.py", "MANAGER_ABOVE = 500", "MANAGER_ABOVE = 200"),
    ("rules/returns.py", "WINDOW_DAYS = 30", "WINDOW_DAYS = 14"),
    ("workflows/returns.py", "WORDING = {", 'WORDING = {\n    "symptom": "What is wrong with it?",'),
    (
        "workflows/returns.py",
        "    order = await find_order(",
        '    if state.symptom is None:\n        return ask("symptom")\n    order = await find_order(',
    ),
]


class Machines:
    def __init__(self, folder: Path, arguments: list[str], counts: Counter[str]) -> None:
        self.folder, self.arguments, self.counts = folder, arguments, counts
        self.workers: list[asyncio.subprocess.Process] = []
        self.log = folder / "workers.log"
        for part in ("workflows", "activities", "rules", "prompts", "knowledge"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        for path in EXAMPLE.glob("*/refunds.*"):
            shutil.copy(path, folder / path.relative_to(EXAMPLE))
        self._edit("rules/refunds.py", "days=14", f"seconds={SCAN_SECONDS}")
        for name in ("returns", "appointments", "refunds"):
            self._tell_help_desk(folder / f"workflows/{name}.py")
        create_tables()
        (folder / FAULTS).touch()

    def _edit(self, name: str, old: str, new: str) -> None:
        source = (self.folder / name).read_text()
        if source.count(old) != 1:
            raise Broken(f"{name} no longer has {old!r}. Update {__file__}.")
        (self.folder / name).write_text(source.replace(old, new))

    def _tell_help_desk(self, file: Path) -> None:
        source = file.read_text().replace("@conversation(", "@conversation(on_handoff=ticket, ")
        file.write_text(f"from benchmarks.soak.help_desk import ticket\n{source}")

    async def fill(self) -> None:
        """Start workers until there are enough."""
        self.workers = [worker for worker in self.workers if worker.returncode is None]
        await asyncio.gather(*(self._start() for _ in range(WORKERS - len(self.workers))))

    async def _start(self) -> None:
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with self.log.open("ab") as log:
            worker = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "benchmarks.soak.worker", *self.arguments),
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": path},
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        self.workers.append(worker)
        assert worker.stdout
        async for line in worker.stdout:
            if b"Worker ready" in line:
                return
        raise Broken(f"A worker did not start: {self.log.read_text()[-2000:]}")

    def check_alive(self) -> None:
        if any(worker.returncode is not None for worker in self.workers):
            raise Broken(f"A worker died by itself: {self.log.read_text()[-2000:]}")

    async def kill_worker(self) -> None:
        """The oldest, so that each has done some work."""
        self.workers[0].kill()
        await self.workers[0].wait()
        self.counts["kills of a worker"] += 1
        await self.fill()

    async def kill_after_write(self) -> None:
        """The next effect to be written takes its worker with it, before Temporal hears of it."""
        (doom := self.folder / DOOM).touch()
        deaths = [asyncio.ensure_future(worker.wait()) for worker in self.workers]
        await asyncio.wait(deaths, timeout=WRITE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        try:
            doom.unlink()
        except FileNotFoundError:
            await asyncio.wait(deaths, return_when=asyncio.FIRST_COMPLETED)
            self.counts["kills just after a write"] += 1
            await self.fill()
        else:
            await self.kill_worker()

    async def kill_server(self) -> None:
        settings = Settings.load()
        if not (running := server.running(settings)):
            raise Broken("The server died by itself.")
        process = psutil.Process(running.pid)
        process.kill()
        await asyncio.to_thread(process.wait)
        self.counts["kills of the server"] += 1
        await server.ensure(settings)

    async def change_rule(self) -> None:
        """A rolling release: for a while, one worker has the old rule and one the new."""
        for edit in CHANGE:
            self._edit(*edit)
        for _ in range(WORKERS):
            await self.kill_worker()

    async def stop(self) -> None:
        for worker in self.workers:
            if worker.returncode is None:
                worker.kill()
                await worker.wait()
        self.counts["lost responses"] = len((self.folder / FAULTS).read_text().splitlines())
