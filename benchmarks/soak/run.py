"""The soak itself: a wave of callers, then a kill, and so on; then everyone comes back; then the audit."""

import asyncio
import os
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.rig import empty_home, note, use_model
from benchmarks.soak.audit import audit, audit_tickets, written
from benchmarks.soak.caller import LOST, PATIENCE, STUCK, WRONG, Caller, Records, Violation
from benchmarks.soak.customers import CUSTOMERS
from benchmarks.soak.help_desk import tickets
from benchmarks.soak.machines import WORKERS, Machines
from benchmarks.soak.provider import Provider
from onlyif import OnlyifError, connect
from onlyif.testing import MessagesServer

IN_FLIGHT = 40


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    conversations: int = 1000
    # The rule change takes two of them, and is left out if there are fewer.
    kills: int = 50
    # What is broken on purpose, to show that the soak can fail: "idempotency" or "waiting".
    broken: tuple[str, ...] = ()
    # Whatever is unfinished after this long is stuck.
    seconds: float = 900


class Soak:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.records, self.began = plan, Records(), time.monotonic()
        self.machines = Machines(folder, [str(plan.seed), *plan.broken], self.records.counts)
        self.violations: list[dict[str, Any]] = []
        self.callers: list[Caller] = []
        self.tasks: dict[asyncio.Task[None], Caller] = {}

    async def run(self, server: MessagesServer) -> None:
        plan, records = self.plan, self.records
        client, model = await connect(worker=False), Provider(server, plan.seed, records.counts)
        flows = [CUSTOMERS[number % len(CUSTOMERS)].__name__ for number in range(plan.conversations)]
        self.callers = [Caller(flow, n, plan.seed, client, model, records) for n, flow in enumerate(flows)]
        try:
            async with asyncio.timeout(plan.seconds):
                await self.machines.fill()
                await self._waves()
                await asyncio.gather(*map(asyncio.shield, self.tasks))
                self._note("everyone comes back")
                faulted = {violation["id"] for violation in self.violations}
                for caller in self.callers:
                    if caller.id not in faulted:
                        await self._launch(caller, caller.come_back())
                await asyncio.gather(*map(asyncio.shield, self.tasks))
                await self._wait_for_tickets()
                self.machines.check_alive()
        except TimeoutError:
            self._report(STUCK, f"the soak was not over after {plan.seconds:g} seconds")
            for task, caller in self.tasks.items():
                if not task.done():
                    self._report(STUCK, "it was unfinished at the end", caller)
        finally:
            for task in self.tasks:
                task.cancel()
            await self.machines.stop()
        # One caller in five starts a job, and our faults exhaust about one job in forty.
        if (failed := records.counts["jobs ending failed"]) > 2 + plan.conversations / 50:
            self._report(WRONG, f"{failed} jobs failed, which is more than the faults explain")
        rows = await written()
        records.counts.update(f"rows in {table}" for (table, _), held in rows.items() for _ in held)
        opened = await tickets()
        records.counts.update(
            {"hand-overs": records.hand_overs.total(), "tickets": sum(map(len, opened.values()))}
        )
        for kind, story in [*audit(records, rows), *audit_tickets(records, opened)]:
            self._report(kind, story)

    async def _wait_for_tickets(self) -> None:
        """One that the help desk refused is brought by a timer."""
        give_up = time.monotonic() + PATIENCE
        while LOST in dict(audit_tickets(self.records, await tickets())) and time.monotonic() < give_up:
            await asyncio.sleep(0.5)

    async def _waves(self) -> None:
        machines, luck = self.machines, Random(self.plan.seed)
        changes = self.plan.kills >= WORKERS
        kinds = [machines.kill_after_write, machines.kill_server, machines.kill_worker]
        faults = [kinds[n % len(kinds)] for n in range(self.plan.kills - WORKERS * changes)]
        luck.shuffle(faults)
        if changes:
            faults.insert(len(faults) // 2, self._change_rule)
        waves = len(faults) or 1
        for wave in range(waves):
            for caller in self.callers[
                len(self.callers) * wave // waves : len(self.callers) * (wave + 1) // waves
            ]:
                await self._launch(caller, CUSTOMERS[caller.number % len(CUSTOMERS)](caller))
            if faults:
                await asyncio.sleep(luck.uniform(0.1, 1.5))
                machines.check_alive()
                self._note(
                    f"{faults[wave].__name__.strip('_')}, with {self.records.in_flight} messages in flight"
                )
                await faults[wave]()
        self.records.changed.set()

    async def _change_rule(self) -> None:
        self.records.change_began = time.monotonic()
        await self.machines.change_rule()
        self.records.change_ended = time.monotonic()
        self.records.changed.set()

    async def _launch(self, caller: Caller, work: Awaitable[None]) -> None:
        async def judged() -> None:
            try:
                await work
            except Violation as violation:
                self._report(violation.kind, str(violation), caller)
            except OnlyifError as error:
                self._report(WRONG, f"{type(error).__name__}: {error}", caller)

        self.tasks[asyncio.create_task(judged())] = caller
        await asyncio.sleep(0.005)
        while self.records.in_flight >= IN_FLIGHT:
            await asyncio.sleep(0.02)

    def _report(self, kind: str, story: str, caller: Caller | None = None) -> None:
        # Its own story ends here, so the audit cannot expect it to have heard of its rows.
        self.records.unsure |= caller.subjects if caller else set()
        id, transcript = (caller.id, caller.transcript) if caller else (None, [])
        self.violations.append({"kind": kind, "id": id, "story": story, "transcript": list(transcript)})
        self._note(f"{kind}, {id or 'in the audit'}: {story}")

    def _note(self, text: str) -> None:
        note(f"{time.monotonic() - self.began:4.0f} s  {len(self.violations)} violations  {text}")


def soak(plan: Plan) -> dict[str, Any]:
    with empty_home() as home, MessagesServer() as server:
        use_model(server.url)
        # Short runs, so that kills and duplicates also meet conversations that are continuing as new.
        os.environ["ONLYIF_TURNS_PER_RUN"] = "3"
        run = Soak(plan, home.parent / "application")
        asyncio.run(run.run(server))
    return {
        "seed": plan.seed,
        "conversations": plan.conversations,
        "seconds": round(time.monotonic() - run.began),
        "slowest_reply_seconds": round(run.records.slowest),
        "counts": dict(sorted(run.records.counts.items())) | {"model calls": len(server.requests)},
        "violations": run.violations,
    }
