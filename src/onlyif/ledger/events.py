"""One run's events, turned into turns."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.converter import DataConverter

from onlyif.engine.records import Message, Notice, Reply, Status, Timer
from onlyif.engine.replay.loop import Json, applied
from onlyif.flow.calls import Result
from onlyif.ledger.records import Entry, Turn
from onlyif.runtime import names
from onlyif.runtime.client.progress import retry_scheduled
from onlyif.runtime.crossing import Crossings
from onlyif.runtime.worker.calls import attempts_left, attempts_of, failed_result


def _time(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)


class Run:
    """Feed it a run's events in order, all at once or as they come."""

    def __init__(self, converter: DataConverter) -> None:
        self._converter = converter
        # None until the first event, and for a workflow that is not a flow's.
        self.number: int | None = None
        self.flow = self.task_queue = self.origin = self.previous = self.next = ""
        self.conversation: Json = {}
        self.turns_before = 0
        self.status: Status | None = None
        self.timer: Timer | None = None
        self.turns: list[Turn] = []
        self.current: Turn | None = None
        self.inbox: dict[str, Message] = {}
        # The type of the event that closed it.
        self.closed_by: int | None = None
        self._crossings = Crossings({})
        self._calls: dict[str, tuple[Entry, Json]] = {}
        self._scheduled: dict[int, str] = {}
        self._task: HistoryEvent | None = None

    async def feed(self, events: Iterable[HistoryEvent]) -> None:
        for event in events:
            match event.event_type:
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
                    await self._start(event)
                case _ if self.number is None:
                    return
                case EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED:
                    self._task = event
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
                    request = event.workflow_execution_update_accepted_event_attributes.accepted_request
                    self._receive(await self._value(request.input.args), event)
                case EventType.EVENT_TYPE_MARKER_RECORDED:
                    details = event.marker_recorded_event_attributes.details
                    value = await self._value(details["result"]) if "result" in details else {}
                    if "key" in value:
                        self._tried_locally(value)
                    elif "after" in value:
                        self._reword(value, event)
                    elif "turn" in value and "undecided" not in value:
                        self._decide(value, event)
                case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                    if (key := event.activity_task_scheduled_event_attributes.activity_id) in self._calls:
                        self._scheduled[event.event_id] = key
                case EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                    started = event.activity_task_started_event_attributes
                    if key := self._scheduled.get(started.scheduled_event_id, ""):
                        entry, call = self._calls[key]
                        entry.attempts = call.get("tried", 0) + started.attempt
                case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                    await self._end(event, event.activity_task_completed_event_attributes)
                case EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED:
                    await self._end(event, event.activity_task_failed_event_attributes)
                case EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
                    await self._end(event, event.activity_task_timed_out_event_attributes)
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
                    self.next = (
                        event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
                    )
                case (
                    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED
                    | EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED
                    | EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED
                    | EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED
                    | EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT
                ):
                    self.closed_by = event.event_type
                    for entry, _ in self._calls.values():
                        if not entry.ended:
                            entry.outcome, entry.unknown_usage = "abandoned", int(entry.kind == "prompt")

    async def add_pending(self, pending: Iterable[PendingActivityInfo]) -> None:
        """History has nothing of a call's attempts until it ends, so these come from `describe`."""
        for activity in pending:
            if activity.activity_id in self._calls:
                entry, call = self._calls[activity.activity_id]
                log = await self._value(activity.heartbeat_details) or []
                entry.note(Result(attempts=attempts_of(log, activity.attempt - 1)))
                entry.error = activity.last_failure.application_failure_info.type or None
                waits = retry_scheduled(activity)
                entry.outcome = "retry_scheduled" if waits else "running"
                entry.attempts, entry.cost_usd = call.get("tried", 0) + activity.attempt - waits, None

    async def _value(self, payloads: Any) -> Any:
        return (await self._converter.decode(payloads.payloads))[0] if payloads.payloads else None

    async def _start(self, event: HistoryEvent) -> None:
        start = event.workflow_execution_started_event_attributes
        if names.MEMO in start.memo.fields:
            carried = await self._value(start.input)
            self.number, self.conversation = carried["run"], carried.get("conversation", {})
            self._crossings = Crossings(carried.get("seen_before", {}))
            self.timer = Timer(seconds=0, **carried["timer"]) if carried.get("timer") else None
            self.flow, self.origin = start.workflow_type.name, start.first_execution_run_id
            self.task_queue = start.task_queue.name
            self.previous, self.turns_before = (
                start.continued_execution_run_id,
                self.conversation.get("turns", 0),
            )
            [status] = await self._converter.decode([start.memo.fields[names.MEMO]])
            self.status = Status.model_validate(status)

    def _receive(self, sent: Json, event: HistoryEvent) -> None:
        try:
            seen = self._crossings.seen_by(sent, self.conversation.get("turns", 0))
            message = Message.model_validate(sent | {"seen": seen})
        except ValueError:  # Sent without onlyif's client.
            message = Message(id=sent["id"], at=_time(event))
        self.inbox[message.id] = message

    def _decide(self, decision: Json, event: HistoryEvent) -> None:
        turn = self.current = self.current or Turn(number=0, messages=[], before=self.conversation)
        turn.number, turn.summary, at = decision["turn"], decision.get("summary", ""), _time(event)
        if all(message.id != decision["message"] for message in turn.messages):
            # No event holds the message that a timer sends.
            id, now = decision["message"], _time(self._task or event)
            due, kind = (max(now, self.timer.at), self.timer.kind) if self.timer else (now, "remind")
            if id not in self.inbox:
                self.inbox[id], self.timer = Message(id=id, at=due, kind=kind), None
            turn.messages.append(self.inbox.pop(id))
        if "timer" in decision or "status" in decision:
            self.timer = Timer.model_validate(decision["timer"]) if "timer" in decision else None
        for call in decision.get("calls", ()):
            if call["kind"] in ("prompt", "lookup", "effect", "delivery"):
                turn.calls.append(entry := _entry(call, turn.number, at))
                self._calls[entry.key] = entry, call
        if decision.get("calls"):
            return
        if "turns" not in decision.get("changes", ()):
            # A refused message, or a job started again, changes nothing and takes no number.
            turn.messages.pop()
            self.current = turn if turn.messages else None
            return
        self.conversation = applied(self.conversation, decision)
        turn.path = [tuple(branch) for branch in decision.get("path", ())]
        turn.notes += decision.get("notes", ())
        turn.no_model = decision.get("no_model", False)
        if status := decision.get("status"):
            self.status = Status.model_validate(status)
        if "reply" in decision:
            turn.reply, turn.ended = Reply.model_validate(decision["reply"]), at
            turn.delivered, self.current = decision.get("delivered", False), None
            turn.status, turn.after = self.status, self.conversation
            if "notices" in decision:
                turn.notices = [Notice.model_validate(notice) for notice in decision["notices"]]
            for message in turn.messages:
                self._crossings.note_reply(message.id, turn.number)
            self.turns.append(turn)

    def _reword(self, decision: Json, event: HistoryEvent) -> None:
        """Calls that were made after a reply count with its turn."""
        turn = next((turn for turn in reversed(self.turns) if turn.number == decision["after"]), None)
        for call in decision["calls"]:
            if turn and call["kind"] == "prompt":
                turn.calls.append(entry := _entry(call, turn.number, _time(event)))
                self._calls[entry.key] = entry, call

    def _tried_locally(self, tried: Json) -> None:
        if "result" in tried and tried["key"] in self._calls:
            entry, call = self._calls[tried["key"]]
            call["tried"] = entry.attempts = 1
            if not attempts_left(call, tried):
                del self._calls[entry.key]
                entry.seconds = tried["seconds"]
                entry.note(Result.model_validate(tried["result"]))

    async def _end(self, event: HistoryEvent, ended: Any) -> None:
        if key := self._scheduled.pop(ended.scheduled_event_id, None):
            # It stays known, since a call that a worker did not know is scheduled again.
            entry, call = self._calls[key]
            entry.seconds = round((_time(event) - entry.started).total_seconds(), 3)
            if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                entry.note(Result.model_validate(await self._value(ended.result)))
            else:
                cause = await self._converter.decode_failure(ended.failure)
                entry.note(failed_result(call | {"attempts": entry.attempts}, cause))


def _entry(call: Json, turn: int, at: datetime) -> Entry:
    args = call["args"] if call["kind"] == "prompt" else {"input": call["args"]}
    return Entry(
        turn=turn,
        kind=call["kind"],
        name=call["name"],
        key=call["key"],
        input=args["input"],
        guards=call.get("guards", []),
        rules=call.get("rules"),
        record=call.get("record"),
        repairs=args.get("repair", {}).get("number", 0),
        max_tokens=args.get("max_tokens"),
        started=at,
    )
