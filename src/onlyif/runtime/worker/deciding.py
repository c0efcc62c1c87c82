"""Makes each decision and records it. What depends on this worker or its clock is settled here."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from temporalio import workflow

from onlyif import limits
from onlyif.engine.records import Decision, Reply, StepView
from onlyif.engine.replay.background import decide_rewordings
from onlyif.engine.replay.decide import decide, failed
from onlyif.engine.replay.loop import Json, TurnInput
from onlyif.engine.searching import SEARCH
from onlyif.flow.calls import dump
from onlyif.runtime import names, rules, search
from onlyif.runtime.worker.setup import WorkerSetup, worker_setup
from onlyif.runtime.worker.stalls import Stalled, Watched

# How long the workflow waits for a flow's code before it shows Temporal that it is not stuck.
YIELD_SECONDS = 0.5
# A workflow task must end within ten seconds and 4 MB, so it starts no local activity past these.
TASK_SECONDS, TASK_BYTES = 2, 1_500_000
# Lookups this quick hide no more than any workflow task does.
BRIEF_SECONDS = 0.025
# How long a worker that is told to stop waits for each call of a rewording that it has begun.
REWORDING_SECONDS = 10
# By run and turn, for the rewordings in progress in this process: until when to wait, by `time.monotonic`.
_rewording_until: dict[tuple[str, int], float] = {}
_SHORT_CALL = {"args": {}, "timeout": 30, "attempts": 5}


@dataclass
class _Task:
    """What the present workflow task has done. It is not exact on replay, and need not be."""

    history_length: int
    began: float = field(default_factory=time.monotonic)
    local_bytes: int = 0
    # A message sent since the task began is not seen until it ends.
    has_looked_up: bool = False
    lookup_seconds: float = 0

    def must_end_before(self, decision: Decision) -> bool:
        """An unseen message may be a correction; or a "yes" or a "2" that would pass for the next answer."""
        if step := decision.reply and decision.reply.step:
            return self.lookup_seconds > BRIEF_SECONDS and (step.kind == "confirm" or bool(step.choices))
        return self.has_looked_up and any(call.kind == "effect" for call in decision.calls)


async def recorded(make: Callable[[], Json], if_replaying: Json) -> Json:
    """The activity returns its argument. On replay, what history recorded comes back instead."""
    value = if_replaying if workflow.unsafe.is_replaying() else make()
    found: Json = await workflow.execute_local_activity(
        names.DECIDE, value, start_to_close_timeout=timedelta(seconds=10), summary=value.get("summary")
    )
    return found


def attributes(status: Json, active: datetime) -> Json | None:
    """The search attributes for a status, by name, if they can be set."""
    setup, present = worker_setup(), workflow.info().typed_search_attributes
    if not setup.searchable and present.get(search.ACTIVE) is None:
        return None
    needed = status["status"] in search.NEEDS_OPERATOR or "since" in status
    before = present.get(search.SINCE) or active
    return {
        search.STATUS.name: search.stored(setup.cipher, status["status"]),
        search.QUESTION.name: status.get("question") and search.stored(setup.cipher, status["question"]),
        search.ACTIVE.name: active.isoformat(),
        search.SINCE.name: status.get("since", before.isoformat()) if needed else None,
    }


async def record_rewordings(flow: str, decision: Json, answers: dict[str, Json]) -> Json:
    """The next calls for what this turn's reply left to be reworded."""

    def make() -> Json:
        setup = worker_setup()
        calls, cost = decide_rewordings(setup.deployment, flow, decision, answers)
        for call in calls:
            call.queue = setup.queues.get(call.name)
        _note_rewording((workflow.info().run_id, decision["turn"]), goes_on=bool(calls))
        summary = f"reword after turn {decision['turn']}"
        return {"after": decision["turn"], "summary": summary, "calls": list(map(dump, calls)), "cost": cost}

    return await recorded(make, {})


def _note_rewording(name: tuple[str, int], goes_on: bool) -> None:
    now = time.monotonic()
    _rewording_until[name] = now + REWORDING_SECONDS if goes_on else now
    # Another worker may have finished one that began here.
    for other, until in _rewording_until.copy().items():
        if until <= now:
            _rewording_until.pop(other, None)


async def rewordings_finished() -> None:
    """Before a worker stops, as a command's own does straight after the reply.

    Temporal fails an activity that arrives during a shutdown, and its cost would then be unknown.
    """
    begun = list(_rewording_until.copy())
    while any(_rewording_until.get(name, 0) > time.monotonic() for name in begun):
        await asyncio.sleep(0.02)


class Decider:
    def __init__(self, format: int) -> None:
        self._format, self._last_task = format, _Task(0)
        self._running: Watched[Decision] | None = None

    @property
    def _task(self) -> _Task:
        if (length := workflow.info().get_current_history_length()) != self._last_task.history_length:
            self._last_task = _Task(length)
        return self._last_task

    def ran_locally(self, call: Json, tried: Json) -> None:
        self._task.local_bytes += tried.get("size", 0)
        if call["kind"] == "lookup":
            self._task.has_looked_up = True
            self._task.lookup_seconds += tried.get("seconds", 0)

    async def record(self, turn: TurnInput) -> Json:
        """The next decision. Replay runs no flow, since it has the decision."""
        named = {"turn": turn.conversation.get("turns", 0) + 1, "message": turn.message["id"]}
        undecided = named | {"undecided": True}
        try:
            while True:
                decision = await recorded(lambda: self._next(turn, named) or undecided, undecided)
                if "undecided" not in decision:
                    return decision
        finally:
            if self._running:
                self._running.close()
            self._running = None

    def _next(self, turn: TurnInput, named: Json) -> Json | None:
        setup = worker_setup()
        flow = setup.deployment.app.flows.get(turn.flow)
        is_job = bool(flow and flow.kind == "job")
        if is_job and not turn.conversation and (earlier := _earlier_outcome(turn)):
            return named | earlier
        self._running = self._running or Watched(lambda: decide(setup.deployment, replace(turn)))
        try:
            decision = self._running.wait(YIELD_SECONDS)
        except Stalled as stall:
            decision = failed(setup.deployment, turn, str(stall))
        if decision is None:
            return None
        if self._task.must_end_before(decision):
            summary = "read any message sent during the lookups"
            pause = {
                "kind": "pause",
                "name": names.PAUSE,
                "key": f"pause:{turn.decisions}",
                "summary": summary,
            }
            return named | {"calls": [_SHORT_CALL | pause]}
        for call in decision.calls:
            call.queue = setup.queues.get(call.name)
        made = dump(decision)
        for recorded_call in made.get("calls", ()):
            if flow and recorded_call["kind"] == "effect":
                recorded_call["rules"] = rules.version_of(flow)
        # Nobody waits on a job's every step, and its progress is read from its activities.
        if decision.calls and not is_job and self._may_be_local(setup, decision):
            made["calls"] = [call | {"local": True} for call in made["calls"]]
        if decision.reply:
            # A run of an older format is renewed at once, in the present one.
            made["turns_per_run"] = setup.settings.turns_per_run if self._format == names.FORMAT else 1
            if decision.reply.step.kind != "rejected":
                status = made.get("status") or workflow.memo_value(names.MEMO, {"status": "running"})
                made["attributes"] = attributes(status, workflow.now())
                made |= {"archive": True} if decision.ends else {}
        return made

    def _may_be_local(self, setup: WorkerSetup, decision: Decision) -> bool:
        now, most = time.monotonic(), self._task.local_bytes + len(decision.calls) * limits.LOCAL_BYTES
        return (
            setup.settings.local_lookups
            and now - self._task.began < TASK_SECONDS
            and most <= TASK_BYTES
            and all(call.kind in ("lookup", "cache") for call in decision.calls)
            # A search that outlasted a local attempt would be made twice.
            and all(call.name != SEARCH for call in decision.calls)
            and all(setup.not_local_until.get(call.name, 0) <= now for call in decision.calls)
        )


def _earlier_outcome(turn: TurnInput) -> Json | None:
    """Temporal forgets a job after its retention. The content store does not, so it is asked first."""
    if (answer := turn.answers.get(names.RECALL)) is None:
        recall = {"kind": "cache", "name": names.RECALL, "key": names.RECALL, "local": True}
        return {"calls": [_SHORT_CALL | recall]}
    if "outcome" in answer:
        refusal = f"The content store did not say whether {turn.id} has run before: {answer.get('cause')}"
    elif not (ended := answer.get("value")):
        return None
    elif ended["flow"] != turn.flow:
        refusal = f"{turn.id} belongs to the flow {ended['flow']}, not {turn.flow}. Use another id."
    else:
        reply = Reply.model_validate(ended["outcome"]).repeated()
        return {"summary": "this job has run before", "reply": dump(reply), "ends": True, "repeat": True}
    reply = Reply(id=turn.id, step=StepView(kind="rejected", name="rejected"), text=refusal)
    return {"summary": "refused", "reply": dump(reply), "ends": True}
