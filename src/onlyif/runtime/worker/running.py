"""Running a worker: until it is told to stop, or for the length of one command."""

import asyncio
import gc
import importlib
import logging
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client as TemporalClient
from temporalio.worker import FixedSizeSlotSupplier, Worker, WorkerTuner

from onlyif.engine.app import App
from onlyif.errors import OnlyifError
from onlyif.runtime import loops
from onlyif.runtime.connection import connect_temporal
from onlyif.runtime.pollers import identity, models_in_use
from onlyif.runtime.worker.deciding import rewordings_finished
from onlyif.runtime.worker.plugin import OnlyifPlugin
from onlyif.runtime.worker.slots import CallSlots
from onlyif.settings import NO_MODEL, Settings

WORKFLOW_TASKS_AT_ONCE = 50
CALLS_AT_ONCE = 500
# The SDK's five open polls count among these.
CALLS_NOT_BEGUN = 10


def _build(temporal: TemporalClient, plugin: OnlyifPlugin, temporary: bool) -> Worker:
    settings = plugin.settings
    return Worker(
        temporal,
        task_queue=settings.task_queue,
        plugins=[plugin],
        identity=identity(settings, temporary),
        # The default hashes every loaded module at start. No replay depends on which code ran.
        build_id="onlyif",
        graceful_shutdown_timeout=timedelta(seconds=settings.shutdown_grace),
        # How long a conversation waits for the worker that last held it, which may have died.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        # A task's timeout runs from when it is taken, so a backlog is better left on the server.
        tuner=WorkerTuner.create_composite(
            workflow_supplier=FixedSizeSlotSupplier(WORKFLOW_TASKS_AT_ONCE),
            activity_supplier=CallSlots(CALLS_AT_ONCE, CALLS_NOT_BEGUN),
            local_activity_supplier=FixedSizeSlotSupplier(CALLS_AT_ONCE),
            nexus_supplier=FixedSizeSlotSupplier(CALLS_AT_ONCE),
        ),
    )


async def work_until(
    stop: asyncio.Event,
    temporal: TemporalClient,
    plugin: OnlyifPlugin,
    *,
    temporary: bool = False,
    ready: Callable[[], None] = lambda: None,
) -> None:
    """Run a worker on a thread of its own, so that its heartbeats go on if the application's loop blocks."""
    stopping, ended = Future[None](), Future[None]()

    async def work() -> None:
        # Plain `def` lookups and effects run on these threads.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CALLS_AT_ONCE))
        try:
            worker = _build(temporal, plugin, temporary)
            running = asyncio.create_task(worker.run())
            await asyncio.wait([running, asyncio.wrap_future(stopping)], return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                await rewordings_finished()
            shutdown = asyncio.create_task(worker.shutdown())
            try:
                await running
            finally:
                shutdown.cancel()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    async with plugin.open_dependencies():
        threading.Thread(target=loops.run, args=[work()], name="onlyif-worker", daemon=True).start()
        ready()
        result: asyncio.Future[Any] = asyncio.wrap_future(ended)
        told = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([result, told], return_when=asyncio.FIRST_COMPLETED)
        finally:
            told.cancel()
            stopping.set_result(None)
            await asyncio.shield(result)


def settle(settings: Settings) -> None:
    """In a process that is ours and long-lived: load what stays, and spare the collector from walking it.

    A full collection over the imported SDKs stops every turn in progress for a fifth of a second.
    """
    if settings.has_model:
        importlib.import_module("onlyif.model.call").Model(settings)
    gc.freeze()
    # Python's own setting. The command line's is for a short life, and would let garbage pile up.
    gc.set_threshold(2000)


async def _work(app: App | None) -> None:
    settings = Settings.load()
    plugin = OnlyifPlugin(app, settings)
    temporal, ui_url = await connect_temporal(settings)
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    settle(settings)

    def stop() -> None:
        print("Stopping once the calls in progress have finished.", flush=True)
        stopping.set()

    def ready() -> None:
        print(f"Worker ready: {', '.join(plugin.app.flows)}. Stop it with Ctrl+C.", flush=True)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    print(models_in_use(settings) if settings.has_model else NO_MODEL)
    print(f"Temporal UI: {ui_url}" if ui_url else f"Temporal: {temporal.service_client.config.target_host}")
    await work_until(stopping, temporal, plugin, ready=ready)


def run_worker(app: App | None = None) -> None:
    """Serve an application, by default this folder's, until SIGINT or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        with suppress(KeyboardInterrupt):
            loops.run(_work(app))
    except OnlyifError as error:
        sys.exit(f"Error: {error}")
