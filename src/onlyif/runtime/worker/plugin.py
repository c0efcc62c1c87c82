"""One plugin that adds an application's flows and prompts to a Temporal client and its workers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import timedelta
from threading import Lock
from typing import Any

from cachetools import LRUCache
from temporalio.client import ClientConfig
from temporalio.plugin import SimplePlugin
from temporalio.worker import Interceptor, Worker, WorkerConfig, WorkflowInterceptorClassInput, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from onlyif.analysis import require_sound
from onlyif.engine.app import App
from onlyif.engine.turn import Deployment
from onlyif.flow import context
from onlyif.flow.calls import CallFailed
from onlyif.flow.extension import worker_parts
from onlyif.model.check import check_prompt
from onlyif.runtime import codec, observe
from onlyif.runtime.keys import KeyGuard
from onlyif.runtime.worker.activities import HEARTBEAT_SECONDS, Activities
from onlyif.runtime.worker.workflow import ClaimWorkflow, FlowWorkflow, WorkerSetup, perform_outside
from onlyif.settings import Settings

context.outside = perform_outside


class _Phrases(LRUCache[str, str]):
    """Checked rewordings. Workflows run on several threads."""

    _lock = Lock()

    def get(self, key: str, default: Any = None) -> Any:
        with self._lock:
            return super().get(key, default)

    def __setitem__(self, key: str, value: str) -> None:
        with self._lock:
            super().__setitem__(key, value)


class _GiveSetup(Interceptor):
    """Makes the worker's setup known to its workflows, which cannot be given arguments of ours."""

    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions["onlyif"] = lambda: self.setup


def _share_onlyif(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("onlyif"))
    return runner


class OnlyifPlugin(SimplePlugin):
    """`Client.connect(address, plugins=[OnlyifPlugin(app)])`. With no app, it loads this folder's.

    It refuses an application whose flows fail `check` or whose prompts cannot be sent.
    """

    def __init__(self, app: App | None = None, settings: Settings | None = None) -> None:
        self.app, self.settings = app, settings = app or App.load(), settings or Settings.load()
        require_sound(app.flows.values())
        for prompt in app.prompts.values():
            check_prompt(prompt)
        for flow in app.flows.values():
            # Read now, so that a missing file stops the worker and not a conversation.
            _ = flow.knowledge
        # Only on a team's own client; `connect` installs its own.
        self._guard: KeyGuard | None = None
        self._activities = Activities(app, settings)
        self._rates = {f"{settings.task_queue}:{model}": rate for model, rate in settings.model_rates.items()}
        queues = {p.name: f"{settings.task_queue}:{p.model_under(settings)}" for p in app.prompts.values()}
        deployment = Deployment(
            app,
            settings.has_model,
            settings.spending_limit,
            _Phrases(10_000) if settings.phrase_cache else None,
        )
        setup = WorkerSetup(
            deployment, settings.turns_per_run, {name: q for name, q in queues.items() if q in self._rates}
        )
        added = worker_parts(app.extensions, settings)
        super().__init__(
            "onlyif",
            data_converter=lambda base: codec.converter(settings, base),
            interceptors=[_GiveSetup(setup), *observe.interceptors(settings, app)],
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

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        if worker.task_queue in self._rates:
            return await next(worker)
        async with AsyncExitStack() as stack:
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
