"""The one workflow behind every conversation and job. Its type is the flow's name.

It holds only JSON and acts only on recorded decisions, so it replays the same under any rule. That is
also why it needs no sandbox, which would import the application again for every conversation.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NoReturn

from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy

from onlyif import limits
from onlyif.engine.replay.loop import Json, TurnInput, charge, make_rewordings, take_turn
from onlyif.flow.calls import digest
from onlyif.runtime import names, search
from onlyif.runtime.crossing import Crossings
from onlyif.runtime.standing import details
from onlyif.runtime.worker.calls import HEARTBEAT_TIMEOUT, attempts_left, execute, try_locally
from onlyif.runtime.worker.deciding import Decider, attributes, record_rewordings, recorded
from onlyif.runtime.worker.timers import Timers

# After this much silence a run's history moves to the content store. Changing it would break replay.
IDLE_SECONDS: float = 86_400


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
        self.decider, self.timers = Decider(carried.get("format", 1)), Timers(carried)
        # The previous run, unless it put its own history in the content store.
        self.unarchived = None if carried.get("archived") else info.continued_run_id
        self.archiving: asyncio.Task[bool] | None = None
        self.idle_at = workflow.time() + IDLE_SECONDS if self.unarchived else None
        self.active = workflow.now()
        self.must_migrate = False
        # Temporal answers a repeated id within a run. These are the previous run's; older ones are archived.
        self.earlier: list[str] = carried.get("answered", [])
        self.replies: dict[str, Json] = {}
        self.crossings = Crossings(carried.get("seen_before", {}))
        self.inbox: deque[Json] = deque()
        self.waiting = 0
        self.turns = 0
        self.turns_per_run: int | None = None
        self.claims: dict[str, workflow.ChildWorkflowHandle[Any, Any]] = {}
        # The rewordings being made beside the turns, by their lines; and their cost since the last turn.
        self.rewording: dict[str, asyncio.Task[None]] = {}
        self.uncharged = 0.0
        self.outcome: Json | None = None
        # It took no turn: its first message was refused, or its job had run before.
        self.void = False

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> Any:
        if self.unarchived:
            self.archiving = asyncio.create_task(self._archive(self.unarchived, self.number - 1))
        if self.number:
            workflow.set_current_details(details(self._status()))
        while not self.outcome:
            await self.timers.wait(lambda: bool(self.inbox) or self._should_renew(), self.idle_at)
            # A message that came at the same moment goes first, and may replace the timer.
            if not self.inbox and (message := self.timers.take_due_message()):
                self.inbox.append(message)
            if self.inbox:
                await self._take_turn()
            elif self.must_migrate:
                await self._migrate()
            elif self.timers.has_passed(self.idle_at):
                await self._shrink()
            elif self._should_renew():
                self._renew()
        await workflow.wait_condition(lambda: workflow.all_handlers_finished() and self._archived())
        if self.void:
            # Failing keeps it out of lists, and leaves the id as it was.
            raise exceptions.ApplicationError("The first message was refused.", type="Rejected")
        return self.outcome

    @workflow.update(name=names.SAY)
    async def say(self, message: Any) -> Any:
        if digest(message["id"]) in self.earlier:
            return {"answered_in": workflow.info().continued_run_id}
        self.waiting += 1
        seen = self.crossings.seen_by(message, self.turn.conversation.get("turns", 0))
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
        if self._has_run_for(lengths=2) or self.void:
            raise exceptions.ApplicationError("The run is ending.", type=names.RENEWING)

    @workflow.signal(name=names.MIGRATE)
    def migrate(self, last_turn: Any) -> None:
        self.must_migrate = True
        if last_turn and not self.turns:
            self.active = datetime.fromisoformat(last_turn["active"])
            if self._status() == {"status": "running"}:
                workflow.upsert_memo({names.MEMO: last_turn["status"]})

    def _status(self) -> Json:
        status: Json = workflow.memo_value(names.MEMO, {"status": "running"})
        return status

    async def _take_turn(self) -> None:
        self._charge()
        read, decision = await take_turn(self.turn, self.inbox, self.decider.record, self._execute)
        while self.claims:
            _, claim = self.claims.popitem()
            with suppress(exceptions.FailureError):
                await claim.signal("release")
                await claim
        reply, refused = decision["reply"], decision["reply"]["step"]["kind"] == "rejected"
        self.timers.follow(decision)
        if status := decision.get("status"):
            if status != self._status():
                workflow.upsert_memo({names.MEMO: status})
            workflow.set_current_details(details(status, decision.get("summary", ""), read[-1]))
        search.set_attributes(decision.get("attributes"))
        if decision.get("archive"):
            await self._archive_job(reply | {"effects": []})
        self.turns += len(read)
        self.turns_per_run = decision.get("turns_per_run")
        self.active, self.idle_at = workflow.now(), workflow.time() + IDLE_SECONDS
        self.replies.update({message["id"]: reply for message in read})
        for message in read:
            self.crossings.note_reply(message["id"], decision["turn"])
        if wanted := decision.get("rewordings"):
            # A decision of an earlier format asks for none, so its history replays as it was.
            name = digest(wanted | {"budget": 0})
            if name not in self.rewording:
                self.rewording[name] = asyncio.create_task(self._reword(name, decision))
        if decision.get("ends") and not (refused and self.inbox):
            self.outcome, self.void = reply | {"effects": []}, refused or "repeat" in decision

    async def _reword(self, name: str, decision: Json) -> None:
        try:
            cost = await make_rewordings(partial(record_rewordings, self.turn.flow, decision), execute)
            self.uncharged += cost
        finally:
            del self.rewording[name]

    def _charge(self) -> None:
        charge(self.turn, self.uncharged)
        self.uncharged = 0

    async def _execute(self, call: Json) -> Json:
        if call["kind"] == "claim":
            return await self._claim(f"{names.CLAIM}:{digest(call['args']['key'], length=32)}")
        if call.get("local"):
            tried = await try_locally(call)
            self.decider.ran_locally(call, tried)
            if not (attempts := attempts_left(call, tried)):
                return dict(tried["result"])
            call = call | {"attempts": attempts}
        return await execute(call)

    async def _claim(self, id: str) -> Json:
        pause = 0.25
        while id not in self.claims:
            try:
                self.claims[id] = await workflow.start_child_workflow(names.CLAIM, id=id)
            except exceptions.WorkflowAlreadyStartedError:
                await workflow.sleep(pause, summary="wait for another run's claim")
                pause = min(pause * 1.5, 10)
        return {}

    def _archived(self) -> bool:
        return self.archiving is None or self.archiving.done()

    def _has_run_for(self, lengths: int) -> bool:
        long = self.turns_per_run is not None and self.turns >= lengths * self.turns_per_run
        return (
            long or (self.turns > 0 and workflow.info().is_continue_as_new_suggested())
        ) and self._archived()

    def _should_renew(self) -> bool:
        wanted = self._has_run_for(lengths=1) or self.must_migrate or self.timers.has_passed(self.idle_at)
        return wanted and self._archived() and not self.rewording and workflow.all_handlers_finished()

    def _renew(self, **more: Any) -> NoReturn:
        self._charge()
        carried = {"conversation": self.turn.conversation, "timer": self.timers.next, **more}
        answered = [digest(id) for id in self.replies]
        carried["seen_before"] = self.crossings.latest()
        workflow.continue_as_new(
            {"format": names.FORMAT, "run": self.number + 1, "answered": answered, **carried},
            # Or the next run would have the memo that this one began with.
            memo={names.MEMO: self._status()},
        )

    async def _migrate(self) -> None:
        """Set the search attributes anew, and go on in the present format."""
        active = workflow.info().typed_search_attributes.get(search.ACTIVE) or self.active
        found = await recorded(lambda: {"attributes": attributes(self._status(), active)}, {})
        search.set_attributes(found.get("attributes"))
        await self._shrink()

    async def _shrink(self) -> None:
        """Go on in a run that holds only the state, unless a message comes meanwhile."""
        self.must_migrate = False
        await workflow.wait_condition(lambda: (self._archived() and not self.rewording) or bool(self.inbox))
        archived = not self.inbox and await self._archive(workflow.info().run_id, self.number, attempts=1)
        await workflow.wait_condition(lambda: workflow.all_handlers_finished() or bool(self.inbox))
        if not self.inbox:
            self._renew(archived=archived)

    async def _archive_job(self, outcome: Json) -> None:
        """Before its reply if it can be, since a command's own worker stops once it has that."""
        run_id = workflow.info().run_id
        await workflow.wait_condition(self._archived)
        if not await self._archive(run_id, self.number, attempts=1, outcome=outcome):
            self.archiving = asyncio.create_task(self._archive(run_id, self.number, outcome=outcome))

    async def _archive(self, run_id: str, number: int, attempts: int = 0, **more: Any) -> bool:
        """Temporal deletes closed runs on a timer, so the ledger reads them from the content store."""
        with suppress(exceptions.ActivityError):
            await workflow.execute_activity(
                names.ARCHIVE,
                {"run_id": run_id, "name": names.archived_run(self.turn.origin, number), **more},
                start_to_close_timeout=timedelta(minutes=2),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=attempts),
                summary="keep the history in the content store",
            )
            return True
        return False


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
