"""One plugin that adds an application's flows and prompts to a Temporal client and its workers."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from threading import Lock
from typing import Any

from cachetools import LRUCache
from temporalio.client import Client, ClientConfig
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from onlyif.analysis import require_sound
from onlyif.engine.app import App
from onlyif.engine.searching import index_of
from onlyif.engine.turn import Deployment
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.calls import CallFailed
from onlyif.flow.dependencies import Opened, opened
from onlyif.flow.extension import worker_parts
from onlyif.model.check import check_prompt
from onlyif.runtime import codec, erasing, observe, rules, search
from onlyif.runtime.keys import KeyGuard
from onlyif.runtime.worker.activities import HEARTBEAT_SECONDS, Activities
from onlyif.runtime.worker.calls import perform_outside
from onlyif.runtime.worker.setup import WorkerSetup
from onlyif.runtime.worker.workflow import ClaimWorkflow, FlowWorkflow
from onlyif.settings import Settings
from onlyif.store.cipher import Cipher
from onlyif.telemetry.logs import logger

context.outside = perform_outside
REGISTER_SECONDS = 30


class _Phrases(LRUCache[str, str]):
    """Checked rewordings. Workflows run on several threads."""

    _lock = Lock()

    def get(self, key: str, default: Any = None) -> Any:
        with self._lock:
            return super().get(key, default)

    def __setitem__(self, key: str, value: str) -> None:
        with self._lock:
            super().__setitem__(key, value)


def _share_onlyif(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("onlyif"))
    return runner


class OnlyifPlugin(SimplePlugin):
    """`Client.connect(address, plugins=[OnlyifPlugin(app)])`. With no app, it loads this folder's.

    It refuses an application whose flows fail `check` or whose prompts cannot be sent.
    `provide` gives, by opener, values to use in place of those dependencies.
    """

    def __init__(
        self, app: App | None = None, settings: Settings | None = None, *, provide: Opened | None = None
    ) -> None:
        self.app, self.settings = app, settings = app or App.load(), settings or Settings.load()
        require_sound(app.flows.values())
        for prompt in app.prompts.values():
            check_prompt(prompt)
        for flow in app.flows.values():
            # Read now, so that a missing file stops the worker and not a conversation.
            _ = flow.rewordings, index_of(flow)
        # Only on a team's own client; `connect` installs its own.
        self._guard: KeyGuard | None = None
        self._rates = {f"{settings.task_queue}:{model}": rate for model, rate in settings.model_rates.items()}
        queues = {p.name: f"{settings.task_queue}:{p.model_under(settings)}" for p in app.prompts.values()}
        deployment = Deployment(
            app,
            settings.has_model,
            settings.spending_limit,
            _Phrases(10_000) if settings.phrase_cache else None,
        )
        limited = {name: queue for name, queue in queues.items() if queue in self._rates}
        self._setup = WorkerSetup(deployment, settings, Cipher(settings.encryption_keys), limited)
        for flow in app.flows.values():
            # Now, while the files are still those that were loaded.
            rules.version_of(flow)
        self._activities = Activities(self._setup)
        self._activities.dependencies = provide or {}
        self._openers = [opener for action in app.actions.values() for opener in action.dependencies.values()]
        if unused := [opener for opener in provide or {} if opener not in self._openers]:
            name = getattr(unused[0], "__name__", repr(unused[0]))
            raise DefinitionError(
                f"No lookup or effect has a parameter that is `provided({name})`. Check `provide`."
            )
        added = worker_parts(app.extensions, settings)
        super().__init__(
            "onlyif",
            data_converter=lambda base: codec.converter(settings, base),
            interceptors=[self._setup, *observe.interceptors(settings, app)],
            activities=[*self._activities.all(), *added.activities],
            workflows=[FlowWorkflow, ClaimWorkflow, *added.workflows],
            workflow_runner=_share_onlyif,
            workflow_failure_exception_types=[CallFailed],
        )

    def configure_client(self, config: ClientConfig) -> ClientConfig:
        self._guard = KeyGuard(self.settings)
        return self._guard.configure_client(super().configure_client(config))

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        # Heartbeats must not be held back until just before their timeout.
        config["max_heartbeat_throttle_interval"] = timedelta(seconds=HEARTBEAT_SECONDS)
        config = super().configure_worker(config)
        if config["task_queue"] in self._rates:
            config["workflows"], config["activities"] = [], self._activities.prompts()
        return config

    @asynccontextmanager
    async def open_dependencies(self) -> AsyncIterator[None]:
        """On the application's event loop, where its `async` lookups and effects will then run."""
        activities, given = self._activities, self._activities.dependencies
        async with opened(self._openers, given) as activities.dependencies:
            activities.loop = asyncio.get_running_loop()
            try:
                yield
            finally:
                activities.dependencies, activities.loop = given, None

    async def _wait_for_attributes(self, client: Client) -> None:
        """A cluster takes seconds to learn of new ones, and an administrator may have to add them."""
        advice = search.INSTRUCTION
        while not self._setup.searchable:
            await asyncio.sleep(REGISTER_SECONDS)
            self._setup.searchable = await search.register(client)
            if advice and not self._setup.searchable:
                logger.warning(advice)
                advice = ""

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        if worker.task_queue in self._rates:
            return await next(worker)
        for why in dict.fromkeys(why for flow in self.app.flows.values() for why in flow.pages.left_out):
            logger.warning(why)
        async with AsyncExitStack() as stack:
            if self._activities.loop is None:
                await stack.enter_async_context(self.open_dependencies())
            self._setup.searchable = await search.register(worker.client)
            stack.callback(asyncio.create_task(self._wait_for_attributes(worker.client)).cancel)
            if self.settings.erase_after_days:
                sweeping = erasing.sweep_regularly(worker.client, self._activities.store, self.settings)
                stack.callback(asyncio.create_task(sweeping).cancel)
            if self.settings.has_model:
                model = await asyncio.to_thread(lambda: self._activities.model)
                stack.push_async_callback(model.aclose)
            config = worker.config()
            # The server enforces a task queue's rate across all workers, so each limited model has a queue.
            for queue, rate in self._rates.items():
                limited = Worker(
                    worker.client,
                    task_queue=queue,
                    plugins=[self] if self in config["plugins"] else [],
                    max_task_queue_activities_per_second=rate,
                    graceful_shutdown_timeout=config["graceful_shutdown_timeout"],
                )
                await stack.enter_async_context(limited)
            await (self._guard.run_worker(worker, next) if self._guard else next(worker))
