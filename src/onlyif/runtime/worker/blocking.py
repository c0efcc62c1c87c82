"""Runs an application's lookups and effects so that one which blocks its event loop fails no other."""

import asyncio
import inspect
import time
import types
from collections.abc import AsyncIterator, Coroutine, Generator
from contextlib import asynccontextmanager
from typing import Any

from onlyif.flow.actions import Action
from onlyif.telemetry.logs import logger

TICK_SECONDS = 0.25
BLOCKING_SECONDS = 1.0


class OutOfTime(Exception):
    """Our limit has passed. A TimeoutError could be the function's own."""


async def run_action(
    action: Action[..., Any],
    arguments: dict[str, Any],
    seconds: float,
    loop: asyncio.AbstractEventLoop | None,
) -> Any:
    """An `async` function runs on `loop`, the application's own, if the worker has another."""

    async def limited() -> Any:
        async with time_limit(seconds):
            return await _naming_blocks(action, action.run(arguments))

    if loop is None or not inspect.iscoroutinefunction(inspect.unwrap(action.body)):
        return await limited()
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(limited(), loop))


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Counts ticks of the event loop, so that the time for which other code blocks it is not counted."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: float) -> None:
        nonlocal timer
        if left > 0:
            timer = loop.call_later(min(left, TICK_SECONDS), tick, left - TICK_SECONDS)
        else:
            limit.reschedule(loop.time())

    try:
        async with asyncio.timeout(None) as limit:
            tick(seconds)
            try:
                yield
            finally:
                timer.cancel()
    except TimeoutError:
        if limit.expired():
            raise OutOfTime from None
        raise


@types.coroutine
def _naming_blocks(action: Action[..., Any], work: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Awaits `work`, and logs each long stretch between two of its own awaits."""
    thrown: BaseException | None = None
    while True:
        began = time.monotonic()
        try:
            awaited = work.throw(thrown) if thrown else work.send(None)
        except StopIteration as done:
            return done.value
        finally:
            if (held := time.monotonic() - began) > BLOCKING_SECONDS:
                advice = "Write it with plain `def`, so that it runs in a thread."
                logger.warning(
                    "The %s %s blocked the event loop for %.0f s. %s", action.kind, action.name, held, advice
                )
        try:
            thrown = None
            yield awaited
        except BaseException as error:
            thrown = error
