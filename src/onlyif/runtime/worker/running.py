"""Running a worker: until it is told to stop, or for the length of one command."""

import asyncio
import gc
import importlib
import logging
import signal
import sys
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from onlyif.engine.app import App
from onlyif.errors import OnlyifError
from onlyif.runtime.connection import connect_temporal
from onlyif.runtime.pollers import identity, models_in_use
from onlyif.runtime.worker.plugin import OnlyifPlugin
from onlyif.settings import NO_MODEL, Settings


def build_worker(temporal: TemporalClient, plugin: OnlyifPlugin, *, temporary: bool = False) -> Worker:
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
        max_concurrent_workflow_tasks=16,
        max_concurrent_activities=500,
    )


def settle(settings: Settings) -> None:
    """In a process that is ours and long-lived: load what stays, and spare the collector from walking it.

    A full collection over the imported SDKs stops every turn in progress for a fifth of a second.
    """
    if settings.has_model:
        importlib.import_module("onlyif.model.call")
    gc.freeze()


async def _work(app: App | None) -> None:
    settings = Settings.load()
    plugin = OnlyifPlugin(app, settings)
    temporal, ui_url = await connect_temporal(settings)
    worker, stopping = build_worker(temporal, plugin), asyncio.Event()
    settle(settings)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    print(models_in_use(settings) if settings.has_model else NO_MODEL)
    print(f"Temporal UI: {ui_url}" if ui_url else f"Temporal: {temporal.service_client.config.target_host}")
    print(f"Worker ready: {', '.join(plugin.app.flows)}. Stop it with Ctrl+C.", flush=True)
    async with worker:
        await stopping.wait()
        print("Stopping once the calls in progress have finished.", flush=True)


def run_worker(app: App | None = None) -> None:
    """Serve an application, by default this folder's, until SIGINT or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_work(app))
    except OnlyifError as error:
        sys.exit(f"Error: {error}")
