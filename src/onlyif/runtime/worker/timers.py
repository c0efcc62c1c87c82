"""A workflow's reminder or deadline, and the one Temporal timer that wakes it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio import workflow

from onlyif.engine.replay.loop import Json
from onlyif.runtime import names


class Timers:
    def __init__(self, carried: Json) -> None:
        self._format: int = carried.get("format", 1)
        # The kind and time of the message that it will send itself, and when that is due by Temporal's clock.
        self.next: Json | None = carried.get("timer") or _reminder_of_format_1(carried.get("remind_at"))
        self._sleep: asyncio.Task[None] | None = None
        self._wakes_at = self._reached = 0.0

    def follow(self, decision: Json) -> None:
        if timer := decision.get("timer"):
            self.next = {"kind": timer["kind"], "at": timer["at"], "due": workflow.time() + timer["seconds"]}
        elif "remind_in" in decision:
            self.next = _reminder_of_format_1(workflow.time() + decision["remind_in"])
        elif "status" in decision:
            self.next = None

    def has_passed(self, moment: float | None) -> bool:
        return moment is not None and moment <= self._reached

    def take_due_message(self) -> Json | None:
        if not (timer := self.next) or not self.has_passed(timer["due"]):
            return None
        self.next, late = None, timedelta(seconds=max(workflow.time() - timer["due"], 0))
        id, at = f"{names.AUTOMATIC_ID}{workflow.uuid4().hex[:12]}", datetime.fromisoformat(timer["at"])
        return {"id": id, "kind": timer["kind"], "at": (at + late).isoformat()}

    async def wait(self, ready: Callable[[], bool], idle_at: float | None) -> None:
        """Until `ready`, the next timer or `idle_at`; or it may be sooner."""
        if self._format == 1:
            return await self._wait_as_format_1(ready)
        moments = [(idle_at, "shrink the history if it stays idle")] if idle_at else []
        moments += [(self.next["due"], f"{self.next['kind']} at {self.next['at']}")] if self.next else []
        # A timer is billed, so one that will fire too early is left to run, and is not replaced each turn.
        if moments and not ready() and (self._sleep is None or min(moments)[0] < self._wakes_at):
            if self._sleep:
                self._sleep.cancel()
            self._wakes_at, why = min(moments)
            seconds = max(self._wakes_at - workflow.time(), 0.001)
            self._sleep = asyncio.create_task(workflow.sleep(seconds, summary=why))
        await workflow.wait_condition(lambda: ready() or bool(self._sleep and self._sleep.done()))
        if self._sleep and self._sleep.done():
            self._sleep, self._reached = None, max(self._wakes_at, workflow.time())

    async def _wait_as_format_1(self, ready: Callable[[], bool]) -> None:
        due = self.next["due"] if self.next else None
        with suppress(TimeoutError):
            return await workflow.wait_condition(ready, timeout=due and max(due - workflow.time(), 0.001))
        self._reached, self.next = due or 0, None if ready() else self.next


def _reminder_of_format_1(due: float | None) -> Json | None:
    return {"kind": "remind", "at": datetime.fromtimestamp(due, UTC).isoformat(), "due": due} if due else None
