"""Which workers are alive. Temporal lists a worker for five minutes after it has died."""

import os
import re
import socket
import time
from contextlib import suppress
from datetime import timedelta

import psutil
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from onlyif.settings import Settings

TEMPORARY = "(temporary)"
WITHOUT_MODEL = "(no model)"
# A live worker polls again at least once a minute.
POLL_SECONDS = 75


def identity(settings: Settings, temporary: bool) -> str:
    """Short, since history repeats it a dozen times in a turn."""
    marks = [WITHOUT_MODEL] * (not settings.has_model) + [TEMPORARY] * temporary
    return " ".join([f"{os.getpid()}@{socket.gethostname()}", *marks])


def models_in_use(settings: Settings) -> str:
    other = f", and {settings.engine_model} for the engine's prompts"
    return f"Model: {settings.model}{other * (settings.engine_model != settings.model)}"


async def live_workers(temporal: Client, task_queue: str) -> list[str]:
    """Their identities."""
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    found = await temporal.workflow_service.describe_task_queue(request, timeout=timedelta(seconds=5))
    return [
        poller.identity
        for poller in found.pollers
        if time.time() - poller.last_access_time.seconds < POLL_SECONDS and not _dead(poller.identity)
    ]


def _dead(identity: str) -> bool:
    local = re.match(rf"(\d+)@{re.escape(socket.gethostname())}(?: |$)", identity)
    with suppress(psutil.NoSuchProcess):
        return bool(local and psutil.Process(int(local[1])).status() == psutil.STATUS_ZOMBIE)
    return True
