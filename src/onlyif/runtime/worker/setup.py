"""What a worker gives its workflows. It differs between workers, so it acts only through decisions."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from temporalio import worker, workflow

from onlyif.engine.turn import Deployment
from onlyif.settings import Settings
from onlyif.store.cipher import Cipher

# While it is set, an activity goes through the task queue, and not straight to the worker that asked for it.
any_worker = ContextVar("onlyif_any_worker", default=False)


@dataclass
class WorkerSetup(worker.Interceptor):
    deployment: Deployment
    settings: Settings
    cipher: Cipher
    # By prompt: the task queue that limits the rate of its model.
    queues: Mapping[str, str]
    # Whether the namespace has the search attributes. Setting one that it lacks would stop the workflow.
    searchable: bool = False
    # By lookup that proved too slow or large for a local activity: when to try again, by `time.monotonic`.
    not_local_until: dict[str, float] = field(default_factory=dict)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        input.unsafe_extern_functions["onlyif"] = lambda: self
        return _Inbound


def worker_setup() -> WorkerSetup:
    setup: WorkerSetup = workflow.extern_functions()["onlyif"]()
    return setup


class _Inbound(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))


class _Outbound(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> Any:
        input.disable_eager_execution |= any_worker.get()
        return super().start_activity(input)
