"""How a workflow runs a recorded call: as an activity, or first as a local one."""

from datetime import timedelta

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from onlyif.engine.replay.loop import Json
from onlyif.errors import DefinitionError
from onlyif.flow.calls import Attempt, Call, Result, dump
from onlyif.runtime import names
from onlyif.runtime.worker.setup import any_worker, worker_setup

# A call whose worker has died is tried again after this long.
HEARTBEAT_TIMEOUT = timedelta(seconds=6)
# How long a call waits for a worker of the release that knows it.
EFFECT_PATIENCE, PATIENCE = timedelta(minutes=10), timedelta(seconds=30)


async def execute(call: Json) -> Json:
    """Run a call as an activity under its own name. A failure comes back as a result."""
    began, pause = workflow.now(), 0.25
    while True:
        try:
            return await _schedule(call)
        except exceptions.ActivityError as error:
            if isinstance(error.cause, exceptions.CancelledError):
                raise
            patience = EFFECT_PATIENCE if call["kind"] == "effect" else PATIENCE
            waits = unknown_to_worker(error.cause) and workflow.now() - began < patience
            if not (waits and workflow.patched("wait-for-a-worker-that-knows")):
                return dump(failed_result(call, error.cause))
        finally:
            any_worker.set(False)
        # Nothing ran, so this costs no attempt, even of an effect that has only one.
        await workflow.sleep(
            pause := min(pause * 2, 5), summary=f"wait for a worker that knows {call['name']}"
        )
        any_worker.set(True)


async def _schedule(call: Json) -> Json:
    result: Json = await workflow.execute_activity(
        call["name"],
        call["args"],
        activity_id=call.get("key"),
        task_queue=call.get("queue"),
        # Nobody polls a model's queue once its rate is taken out of the settings.
        schedule_to_start_timeout=timedelta(minutes=10) if "queue" in call else None,
        # The activity enforces the call's own timeout; this one is for a worker that cannot.
        start_to_close_timeout=timedelta(seconds=call["timeout"] + 60),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_attempts=call["attempts"]),
        summary=call.get("summary"),
    )
    return result


async def try_locally(call: Json) -> Json:
    """One attempt inside the workflow task. Gives {"result"} unless it was too slow or too large."""
    try:
        tried: Json = await workflow.execute_local_activity(
            names.LOCAL_LOOKUP if call["kind"] == "lookup" else call["name"],
            call["args"],
            activity_id=call["key"],
            # The activity enforces a far shorter limit, unless the application's event loop is blocked.
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(maximum_attempts=1),
            summary=call.get("summary") or call["name"],
        )
    except exceptions.FailureError as error:
        if isinstance(error.cause or error, exceptions.CancelledError):
            raise
        return {}
    return tried


def attempts_left(call: Json, tried: Json) -> int:
    """For a regular activity, after a local attempt. One that was cut short is not counted."""
    if "result" not in tried:
        return int(call["attempts"])
    return int(call["attempts"]) - 1 if tried.get("retryable") else 0


def unknown_to_worker(cause: BaseException | None) -> bool:
    """Whether the worker lacks the function, as the SDK reports it, or does not know its arguments."""
    return isinstance(cause, exceptions.ApplicationError) and (
        cause.type == names.UNKNOWN_CALL or (cause.type == "NotFoundError" and not cause.details)
    )


def failed_result(call: Json, cause: BaseException | None) -> Result:
    result = Result(outcome="failed", error="timeout", cause="its worker stopped, or it ran out of time")
    if unknown_to_worker(cause):
        why = "no worker runs a release that has this function with these arguments"
        return Result(outcome="failed", error=names.UNKNOWN_CALL, cause=why)
    log = []
    if isinstance(cause, exceptions.ApplicationError):
        result.error, result.permanent = cause.type, cause.non_retryable
        result.cause = str(cause.details[0]) if cause.details else cause.message
    elif isinstance(cause, exceptions.TimeoutError) and cause.last_heartbeat_details:
        log = cause.last_heartbeat_details[0]
    if call["kind"] == "prompt":
        result.attempts = attempts_of(log, call["attempts"])
    return result


def attempts_of(log: list[Json], made: int) -> list[Attempt]:
    """The attempts that a heartbeat carried, and one for each that died with its worker."""
    return [*map(Attempt.model_validate, log), *[Attempt(outcome="lost")] * (made - len(log))]


async def perform_outside(call: Call) -> Result:
    """How a hand-written workflow awaits a prompt or lookup."""
    if not workflow.in_workflow():
        raise DefinitionError(
            f"{call.name} can be awaited only in a flow or workflow. In a test, use `simulate`."
        )
    setup = worker_setup()
    if call.kind == "claim" or call.name not in setup.deployment.app.prompts | setup.deployment.app.actions:
        raise exceptions.ApplicationError(
            f"{call.name} is not part of the App that OnlyifPlugin was given. Add it."
        )
    call.queue = setup.queues.get(call.name)
    return Result.model_validate(await execute(dump(call)))
