"""Lets a busy worker take calls from Temporal only as fast as it begins them.

A call's heartbeat is due from the moment that it is taken, and the SDK begins every local activity first.
So in a burst, calls that had been taken would time out unbegun, and then be made and billed twice.
Those that are left on the server can wait for any length of time.
"""

import asyncio
import threading
from contextlib import suppress

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)


class CallSlots(CustomSlotSupplier):
    """Made on the worker's event loop. The SDK calls it from threads of its own."""

    def __init__(self, at_once: int, not_begun: int) -> None:
        self._most_at_once, self._most_not_begun = at_once, not_begun
        self._taken = self._begun = 0
        self._counting, self._has_room = threading.Lock(), asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.try_reserve_slot(ctx)):
            self._has_room.clear()
            await self._has_room.wait()
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        with self._counting:
            if self._is_full():
                return None
            self._taken += 1
            return SlotPermit()

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        self._count(taken=0, begun=1)

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._count(taken=-1, begun=-1 if ctx.slot_info else 0)

    def _is_full(self) -> bool:
        return self._taken >= self._most_at_once or self._taken - self._begun >= self._most_not_begun

    def _count(self, taken: int, begun: int) -> None:
        with self._counting:
            was_full = self._is_full()
            self._taken += taken
            self._begun += begun
        if was_full:
            # The last slots are released after the loop has closed.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._has_room.set)
