"""The one workflow behind every conversation and job. Its type is the flow's name.

It holds only JSON and acts only on recorded decisions, so it replays the same under any rule. That is
also why it needs no sandbox, which would import the application again for every conversation.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy

from onlyif import limits
from onlyif.engine.replay.decide import Json, TurnInput, decide, take_turn
from onlyif.engine.turn import Deployment
from onlyif.errors import DefinitionError
from onlyif.flow.calls import Attempt, Call, Result, digest, dump
from onlyif.runtime import names

# A call whose worker has died is tried again after this long.
HEARTBEAT_TIMEOUT = timedelta(seconds=6)


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker lends to its workflows."""

    deployment: Deployment
    turns_per_run: int
    # By prompt: the task queue that limits the rate of its model.
    queues: dict[str, str]


def _setup() -> WorkerSetup:
    setup: WorkerSetup = workflow.extern_functions()["onlyif"]()
    return setup


def _reminder_of_format_1(due: float | None) -> Json | None:
    return {"kind": "remind", "at": datetime.fromtimestamp(due, UTC).isoformat(), "due": due} if due else None


@workflow.defn(dynamic=True, sandboxed=False)
class FlowWorkflow:
    @workflow.init
    def __init__(self, args: Sequence[RawValue]) -> None:
        info = workflow.info()
        carried = workflow.payload_converter().from_payload(args[0].payload) if args else None
        if not isinstance(carried, dict) or "run" not in carried:
            # This fails the task and not the workflow, as any type that a worker does not know would.
            raise LookupError(f"The workflow type {info.workflow_type} is not registered on this worker.")
        if carried.get("format", 1) > names.FORMAT:
            raise LookupError(f"This run is in format {carried['format']}. Upgrade onlyif on this worker.")
        self.number: int = carried["run"]
        self.turn = TurnInput(
            info.workflow_type, info.workflow_id, info.first_execution_run_id, carried.get("conversation", {})
        )
        # The kind and time of the message that it will send itself, and when that is due by Temporal's clock.
        self.timer: Json | None = carried.get("timer") or _reminder_of_format_1(carried.get("remind_at"))
        # Temporal answers a repeated id within a run. These are the previous run's; older ones are archived.
        self.earlier: list[str] = carried.get("answered", [])
        self.replies: dict[str, Json] = {}
        # By message: how many turns had ended before its reply.
        self.seen_before: dict[str, int] = {}
        self.inbox: deque[Json] = deque()
        self.waiting = 0
        self.turns = 0
        self.turns_per_run: int | None = None
        self.archiving: asyncio.Task[None] | None = None
        self.claims: dict[str, workflow.ChildWorkflowHandle[Any, Any]] = {}
        self.outcome: Json | None = None

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Any:
        if previous := workflow.info().continued_run_id:
            self.archiving = asyncio.create_task(self._archive(previous))
        while not self.outcome:
            await self._wait()
            if self.inbox:
                await self._turn()
            elif self._due(1) and workflow.all_handlers_finished():
                carried = {"conversation": self.turn.conversation, "timer": self.timer}
                answered = [digest(id) for id in self.replies]
                workflow.continue_as_new(
                    {"format": names.FORMAT, "run": self.number + 1, "answered": answered, **carried}
                )
        await workflow.wait_condition(lambda: workflow.all_handlers_finished() and self._archived())
        if self.outcome["step"]["kind"] == "rejected":
            # Failing leaves the id free for a corrected message.
            raise exceptions.ApplicationError("The first message was refused.", type="Rejected")
        return self.outcome

    @workflow.update(name=names.SAY)
    async def say(self, message: Any) -> Any:
        if digest(message["id"]) in self.earlier:
            return {"answered_in": workflow.info().continued_run_id}
        self.waiting += 1
        seen = self.seen_before.get(
            message.get("sent_before_reply_to"), self.turn.conversation.get("turns", 0)
        )
        self.inbox.append(message | {"seen": seen})
        await workflow.wait_condition(lambda: message["id"] in self.replies or self.outcome is not None)
        self.waiting -= 1
        return self.replies.get(message["id"], self.outcome)

    @say.validator
    def admit(self, message: Any) -> None:
        if not isinstance(message, dict) or not isinstance(message.get("id"), str):
            raise exceptions.ApplicationError(
                "A message is an object with an id. Send it with onlyif's client."
            )
        if self.waiting >= limits.WAITING_MESSAGES:
            raise exceptions.ApplicationError("Too many messages are waiting.", type=names.BUSY)
        # A run normally ends between messages. If they never let up, their senders try again in the next one.
        if self._due(2) or (self.outcome and self.outcome["step"]["kind"] == "rejected"):
            raise exceptions.ApplicationError("The run is ending.", type=names.RENEWING)

    def _archived(self) -> bool:
        return self.archiving is None or self.archiving.done()

    def _due(self, lengths: int) -> bool:
        long = self.turns_per_run is not None and self.turns >= lengths * self.turns_per_run
        return (
            long or (self.turns > 0 and workflow.info().is_continue_as_new_suggested())
        ) and self._archived()

    async def _wait(self) -> None:
        timer = self.timer
        try:
            await workflow.wait_condition(
                lambda: bool(self.inbox) or (self._due(1) and workflow.all_handlers_finished()),
                timeout=max(timer["due"] - workflow.time(), 0.001) if timer else None,
                timeout_summary=f"{timer['kind']} at {timer['at']}" if timer else None,
            )
        except TimeoutError:
            # A message that came at the same moment goes first, and may replace the timer.
            if timer and not self.inbox:
                self.timer, late = None, timedelta(seconds=max(workflow.time() - timer["due"], 0))
                id, at = (
                    f"{names.AUTOMATIC_ID}{workflow.uuid4().hex[:12]}",
                    datetime.fromisoformat(timer["at"]),
                )
                self.inbox.append({"id": id, "kind": timer["kind"], "at": (at + late).isoformat()})

    async def _turn(self) -> None:
        read, decision = await take_turn(self.turn, self.inbox, self._record, self._execute)
        while self.claims:
            _, claim = self.claims.popitem()
            with suppress(exceptions.FailureError):
                await claim.signal("release")
                await claim
        self.turns += len(read)
        self.turns_per_run = decision.get("turns_per_run")
        reply = decision["reply"]
        self.replies.update({message["id"]: reply for message in read})
        self.seen_before.update({message["id"]: decision["turn"] - 1 for message in read})
        if timer := decision.get("timer"):
            self.timer = {"kind": timer["kind"], "at": timer["at"], "due": workflow.time() + timer["seconds"]}
        elif "remind_in" in decision:
            self.timer = _reminder_of_format_1(workflow.time() + decision["remind_in"])
        elif "status" in decision:
            self.timer = None
        if status := decision.get("status"):
            if status != workflow.memo_value(names.MEMO, None):
                workflow.upsert_memo({names.MEMO: status})
            waits = f" for `{status['question']}`" if "question" in status else ""
            workflow.set_current_details(f"**{status['status']}**{waits}, after {decision['summary']}")
        if decision.get("ends") and not (reply["step"]["kind"] == "rejected" and self.inbox):
            self.outcome = reply | {"effects": []}

    async def _record(self, turn: TurnInput) -> Json:
        setup = _setup()
        decision = decide(setup.deployment, turn)
        for call in decision.calls:
            call.queue = setup.queues.get(call.name)
        if decision.reply:
            decision.turns_per_run = setup.turns_per_run
        # The activity returns its argument. On replay, the decision that history recorded comes back instead.
        recorded: Json = await workflow.execute_local_activity(
            names.DECIDE,
            dump(decision),
            start_to_close_timeout=timedelta(seconds=10),
            summary=decision.summary,
        )
        return recorded

    async def _execute(self, call: Json) -> Json:
        if call["kind"] != "claim":
            return await execute(call)
        id, pause = (
            f"{names.CLAIM}:{digest(call['args']['key'], length=32)}",
            0.25,
        )
        while id not in self.claims:
            try:
                self.claims[id] = await workflow.start_child_workflow(names.CLAIM, id=id)
            except exceptions.WorkflowAlreadyStartedError:
                await workflow.sleep(pause, summary="wait for another run's claim")
                pause = min(pause * 1.5, 10)
        return {}

    async def _archive(self, run_id: str) -> None:
        """Temporal deletes closed runs on a timer, so the ledger reads them from the content store."""
        with suppress(exceptions.ActivityError):
            await workflow.execute_activity(
                names.ARCHIVE,
                {"run_id": run_id, "name": names.archived_run(self.turn.origin, self.number - 1)},
                start_to_close_timeout=timedelta(minutes=2),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
                summary="keep the previous run's history",
            )


@workflow.defn(name=names.CLAIM, sandboxed=False)
class ClaimWorkflow:
    """A lock: Temporal lets one workflow of an id run at a time, and ends this one if its holder ends."""

    released = False

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: self.released)

    @workflow.signal
    def release(self) -> None:
        self.released = True


async def execute(call: Json) -> Json:
    """Run a call as an activity under its own name. A failure comes back as a result."""
    try:
        result: Json = await workflow.execute_activity(
            call["name"],
            call["args"],
            activity_id=call.get("key"),
            task_queue=call.get("queue"),
            # Nobody polls a model's queue once its rate is taken out of the settings.
            schedule_to_start_timeout=timedelta(minutes=10) if "queue" in call else None,
            # The activity enforces the call's own timeout; this one is for a worker that cannot.
            start_to_close_timeout=timedelta(seconds=call["timeout"] + 10),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(
                initial_interval=timedelta(seconds=0.5), maximum_attempts=call["attempts"]
            ),
            summary=call.get("summary"),
        )
    except exceptions.ActivityError as error:
        if isinstance(error.cause, exceptions.CancelledError):
            raise
        return dump(failed_result(call, error.cause))
    return result


def failed_result(call: Json, cause: BaseException | None) -> Result:
    result = Result(outcome="failed", error="timeout", cause="its worker stopped, or it ran out of time")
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
    if (
        call.kind == "claim"
        or call.name not in _setup().deployment.app.prompts | _setup().deployment.app.actions
    ):
        raise exceptions.ApplicationError(
            f"{call.name} is not part of the App that OnlyifPlugin was given. Add it."
        )
    call.queue = _setup().queues.get(call.name)
    return Result.model_validate(await execute(dump(call)))
