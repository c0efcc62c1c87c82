"""Checking a message, and sending it as a Temporal update until it is answered."""

import asyncio
import re
import secrets
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any

from temporalio import client as temporal_client
from temporalio.api.enums.v1 import UpdateWorkflowExecutionLifecycleStage as Stage
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.engine.records import Message, MessageKind, Reply
from onlyif.errors import Busy, InputError, NotFound, Unavailable
from onlyif.flow.calls import dump, jsonable, size_of
from onlyif.runtime import names
from onlyif.runtime.archive import kept_value
from onlyif.store import Store

# Seconds between two tries of a message.
LONGEST_PAUSE = 1
_PASSING = {
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.ABORTED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    # While a workflow task that failed waits for its next attempt.
    RPCStatusCode.FAILED_PRECONDITION,
}


def new_job_id(flow: str) -> str:
    return f"{flow.strip().lower()}-{secrets.token_hex(6)}"


def _flow_name(flow: str) -> str:
    return limits.clean_id("The flow's name", flow).lower()


def compose(
    kind: MessageKind,
    at: datetime,
    *,
    flow: str | None = None,
    text: str = "",
    by: str | None = None,
    answers: str | None = None,
    message_id: str | None = None,
    correlation_id: str | None = None,
    **parts: Any,
) -> Message:
    limits.within(
        "The message", len(text), limits.MESSAGE_CHARS, "characters", "Shorten it, or attach it as a file."
    )
    # A lone surrogate, as from a terminal in the wrong encoding, is not text that can be stored.
    text = unicodedata.normalize("NFC", re.sub(r"[\ud800-\udfff]", "\ufffd", text))
    text = re.sub(r"\r\n?", "\n", re.sub("[\0\ufeff\u200b]", "", text)).strip()
    try:
        values = jsonable({name: value for name, value in parts.items() if value is not None})
        size = size_of(values)
    except ValueError as error:
        raise InputError(f"The values given cannot be sent as JSON: {error}.") from None
    limits.within("The values given", size, limits.FIELDS_BYTES, "bytes", "Attach large data as a file.")
    return Message(
        id=f"{names.AUTOMATIC_ID}{secrets.token_hex(8)}"
        if message_id is None
        else limits.clean_id("The message's id", message_id),
        at=at,
        kind=kind,
        flow=None if flow is None else _flow_name(flow),
        by=limits.clean_id("The operator's name", by) if by else None,
        answers=limits.clean_id("The id of what it answers", answers) if answers else None,
        text=text,
        trace={"correlation_id": limits.clean_id("The correlation id", correlation_id)}
        if correlation_id
        else {},
        **values,
    )


async def deliver(
    temporal: Client,
    store: Store | None,
    task_queue: str,
    id: str,
    message: Message,
    entry: str | None,
    wait: bool,
    has_begun: bool = False,
) -> Any:
    """Send until Temporal has answered. The message's id makes that safe.

    Without `wait` it gives None if the message is stored and not yet answered.
    `store` holds the replies of earlier runs. A message whose id was only just made needs none.
    `has_begun` says that the conversation probably exists, so a plain update, which is quicker, goes first.
    """
    pause = 0.025
    while True:
        try:
            if store and (kept := await kept_value(temporal, store, id, names.archived_reply(message.id))):
                return kept
            to_start = _flow_name(entry) if entry and not has_begun else None
            return await _update(temporal, task_queue, id, message, to_start, wait)
        except temporal_client.WorkflowUpdateFailedError as error:
            refusal = error.cause.type if isinstance(error.cause, ApplicationError) else None
            if refusal == names.BUSY:
                raise Busy(
                    f"{id} has {limits.WAITING_MESSAGES} messages waiting, which is the limit. "
                    "Send this one again after their replies."
                ) from None
            if refusal != names.RENEWING:
                raise InputError(f"{id} did not take the message: {error.cause}") from None
        except temporal_client.WorkflowUpdateRPCTimeoutOrCancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
        except RPCError as error:
            lacks_namespace = any(
                one.Is(NamespaceNotFoundFailure.DESCRIPTOR) for one in error.grpc_status.details
            )
            lacks_conversation = error.status == RPCStatusCode.NOT_FOUND and not lacks_namespace
            if lacks_conversation and not entry:
                raise NotFound(f"There is no open conversation {id!r}. `list` shows them.") from None
            if lacks_conversation and has_begun:
                has_begun = False
                continue
            # An overloaded server can lose sight of a namespace for a moment.
            if error.status not in _PASSING and not (lacks_namespace and pause < LONGEST_PAUSE):
                raise Unavailable(f"Temporal refused the message: {error}") from None
        await asyncio.sleep(pause := min(pause * 2, LONGEST_PAUSE))


async def _update(
    temporal: Client, task_queue: str, id: str, message: Message, entry: str | None, wait: bool
) -> Any:
    stage = temporal_client.WorkflowUpdateStage
    options: dict[str, Any] = {
        "id": message.id,
        "wait_for_stage": stage.COMPLETED if wait else stage.ACCEPTED,
    }
    handle = temporal.get_workflow_handle(id)
    if entry is None:
        update = await handle.start_update(names.SAY, dump(message), **options)
    else:
        start: Any = temporal_client.WithStartWorkflowOperation(
            entry,
            {"format": names.FORMAT, "run": 0},
            id=id,
            task_queue=task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            memo={names.MEMO: {"status": "running"}},
        )
        try:
            update = await temporal.start_update_with_start_workflow(
                names.SAY, dump(message), start_workflow_operation=start, **options
            )
        except WorkflowAlreadyStartedError:
            # The job has ended, and its outcome answers every later message.
            if (owner := (await handle.describe()).workflow_type) != entry:
                raise InputError(f"{id} belongs to the flow {owner}, not {entry}. Use another id.") from None
            return dump(Reply.model_validate(await handle.result()).repeated())
        finally:
            # The SDK leaves a copy of any error in the operation, and asyncio reports one that nobody took.
            with suppress(BaseException):
                async with asyncio.timeout(0):
                    await start.workflow_handle()
    if not wait and await _in_progress(temporal, update):
        return None
    answer = await update.result()
    if run_id := answer.get("answered_in"):
        return await temporal.get_workflow_handle(id, run_id=run_id).get_update_handle(message.id).result()
    return answer


async def _in_progress(temporal: Client, update: temporal_client.WorkflowUpdateHandle[Any]) -> bool:
    """False once it has been answered, and if it was refused, which leaves no trace on the server."""
    request = PollWorkflowExecutionUpdateRequest(namespace=temporal.namespace)
    request.update_ref.update_id = update.id
    request.update_ref.workflow_execution.workflow_id = update.workflow_id
    request.update_ref.workflow_execution.run_id = update.workflow_run_id or ""
    request.wait_policy.lifecycle_stage = Stage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ACCEPTED
    try:
        found = await temporal.workflow_service.poll_workflow_execution_update(request, retry=True)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return not found.HasField("outcome")
