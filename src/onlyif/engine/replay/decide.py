"""`decide`, which is pure and total, and the loop around it that the workflow and `simulate` share."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.engine.given import Rejected
from onlyif.engine.records import Branch, Conversation, Decision, Message, Reply, Status, StepView
from onlyif.engine.replay.stepper import UNANSWERED, Stepper, step
from onlyif.engine.turn import Deployment, Turn
from onlyif.engine.values import load
from onlyif.errors import DefinitionError, InputError
from onlyif.flow import context
from onlyif.flow.actions import Lookup
from onlyif.flow.calls import Result, dump, size_of
from onlyif.flow.wording import BUILT_IN

Json = dict[str, Any]

# Called with a flow's name and the path that it took. Edge coverage listens here.
watchers: list[Callable[[str, list[Branch]], None]] = []


@dataclass
class TurnInput:
    """All that a decision depends on, apart from the code. It is JSON, as history recorded it."""

    flow: str
    id: str
    # Tells this conversation from an erased one of the same id.
    origin: str
    conversation: Json
    message: Json = field(default_factory=dict)
    answers: dict[str, Json] = field(default_factory=dict)
    # The keys of the effect calls among the answers.
    started: list[str] = field(default_factory=list)
    waiting: bool = False
    decisions: int = 0


async def take_turn(
    scene: TurnInput,
    inbox: deque[Json],
    record: Callable[[TurnInput], Awaitable[Json]],
    execute: Callable[[Json], Awaitable[Json]],
) -> tuple[list[Json], Json]:
    """Answer the inbox's first message, and any that it gives way to. Returns them, and the last decision.

    This loop acts only on recorded decisions and results, so no change to a flow can break its replay.
    """
    read: list[Json] = []
    while True:
        # A turn gives way to the customer, even if an operator's message waits in between.
        read.append(next(filter(_from_customer, inbox)) if read else inbox[0])
        inbox.remove(read[-1])
        scene.message, scene.answers, scene.started, scene.decisions = read[-1], {}, [], 0
        while True:
            scene.waiting = any(map(_from_customer, inbox))
            decision = await record(scene)
            scene.decisions += 1
            if not (calls := decision.get("calls")):
                break
            scene.started += [call["key"] for call in calls if call["kind"] == "effect"]
            results = await asyncio.gather(*map(execute, calls)) if calls[1:] else [await execute(calls[0])]
            scene.answers.update(zip([call["key"] for call in calls], results, strict=True))
        scene.conversation = applied(scene.conversation, decision)
        if "reply" not in decision:
            continue
        if decision["reply"]["step"]["kind"] == "rejected":
            # Those that gave way to it have been read, and still need their own reply.
            inbox.extendleft({"id": message["id"], "at": message["at"]} for message in reversed(read[:-1]))
            return read[-1:], decision
        return read, decision


def _from_customer(message: Json) -> bool:
    return bool(message.get("kind", "say") == "say")


def applied(conversation: Json, decision: Json) -> Json:
    return {
        name: value
        for name, value in (conversation | decision.get("changes", {})).items()
        if value is not None
    }


def decide(world: Deployment, scene: TurnInput) -> Decision:
    """The next calls, or the end of the turn. An exception becomes a decision too."""
    try:
        return _decide(world, scene)
    except (Exception, SystemExit) as error:
        number = scene.conversation.get("turns", 0) + 1
        rejected = isinstance(error, Rejected) and not scene.started
        problem = str(error) if isinstance(error, InputError) else describe(error)
        kind: Any = "rejected" if rejected else "handoff" if scene.started else "error"
        changes: Json = {} if rejected else {"turns": number}
        if scene.started:
            changes["handed_over"] = True
        text = problem if rejected else BUILT_IN[kind]
        return Decision(
            turn=number,
            message=scene.message["id"],
            summary=f"turn {number}: {kind}",
            changes=changes,
            reply=Reply(id=scene.id, step=StepView(kind=kind, name=kind), text=text, problem=problem[:2000]),
            status=Status(status="handed_over") if scene.started else None,
            ends=rejected and number == 1,
            no_model=not world.has_model,
        )


def _decide(world: Deployment, scene: TurnInput) -> Decision:
    conversation = Conversation.model_validate(scene.conversation)
    message = Message.model_validate(scene.message)
    number = conversation.turns + 1
    if (flow := world.app.flows.get(scene.flow)) is None:
        raise Rejected(
            f"There is no flow named {scene.flow!r}. The flows are: {', '.join(sorted(world.app.flows))}."
        )
    if message.flow not in (None, scene.flow):
        raise Rejected(f"{scene.id} belongs to the flow {scene.flow}, not {message.flow}. Use another id.")
    if message.kind == "start" and conversation.last:
        again = conversation.last.repeated()
        return Decision(turn=number, message=message.id, summary="started again: the same job", reply=again)

    answers = {key: Result.model_validate(answer) for key, answer in scene.answers.items()}
    charged = sum(answer.charge for answer in answers.values())
    usual = flow.spending_limit or world.spending_limit
    if message.kind == "lift":
        conversation.limit = message.limit or conversation.spent + usual
    limit = conversation.limit or usual
    stepper = Stepper(
        conversation.memo | answers, limit - conversation.spent - charged, scene.decisions >= limits.DECISIONS
    )
    turn = Turn(
        world, flow, conversation, message, stepper, (scene.id, scene.origin), scene.started, scene.waiting
    )

    async def take() -> None:
        context.current.set(turn)  # type: ignore[arg-type]
        await turn.take()

    if step(take()) is UNANSWERED:
        return Decision(turn=number, message=message.id, calls=stepper.pending)
    conversation.turns, conversation.spent = number, conversation.spent + charged
    return _conclude(turn, scene)


def _conclude(turn: Turn, scene: TurnInput) -> Decision:
    conversation, request = turn.conversation, turn.requests.current
    turn.requests.keep()
    path = [branch for _, branches in turn.serving.paths for branch in branches]
    summary = f"turn {conversation.turns}: read the waiting message before any effect"
    decision = Decision(
        turn=conversation.turns, message=turn.message.id, summary=summary, path=path, notes=turn.notes
    )
    decision.no_model = not turn.world.has_model
    if view := turn.outbox.step:
        asked = request.question if view.kind in ("ask", "confirm") else None
        decision.reply = Reply(
            id=scene.id,
            step=view,
            text=turn.text,
            state=_state(turn),
            effects=conversation.unreported,
            labels=[offer.label for offer in request.offers[asked.name]] if asked and view.choices else [],
            problem=turn.problem and turn.problem[:2000],
        )
        conversation.unreported = []
        why = f", since {path[-1][1]}" if path and path[-1][2] else ""
        decision.summary = f"turn {conversation.turns}: {view.kind} {view.name}{why}"[:300]
        decision.status, decision.delivered = _status(turn, view), turn.delivered
        waits = turn.entry.remind_after[conversation.reminders :]
        if waits and request.question and decision.status.status == "waiting":
            decision.remind_in = waits[0].total_seconds()
        if turn.is_job:
            decision.ends = request.closed is not None and not conversation.handed_over
            conversation.memo, conversation.last = (
                ({}, None) if decision.ends else (_memo(turn), decision.reply)
            )
    new, old = dump(conversation), scene.conversation
    decision.changes = {name: new.get(name) for name in new | old if new.get(name) != old.get(name)}
    size = size_of([new, decision.reply])
    limits.within(
        "The conversation with its reply", size, limits.DECISION_BYTES, "bytes", "Keep less in its state."
    )
    for name, branches in turn.serving.paths:
        for watcher in watchers:
            watcher(name, branches)
    return decision


def _state(turn: Turn) -> Json:
    stored = turn.requests.current.state
    try:
        return load(turn.requests.flow, stored).model_dump(mode="json")
    except DefinitionError:
        return stored


def _status(turn: Turn, view: StepView) -> Status:
    conversation, request = turn.conversation, turn.requests.current
    question = request.question.name if request.question else None
    if conversation.handed_over or conversation.limited:
        return Status(status="handed_over" if conversation.handed_over else "spending_limit")
    if turn.is_job:
        return Status(status=view.name, question=question)
    return Status(status="finished" if request.closed else "waiting", question=question)


def _memo(turn: Turn) -> dict[str, Result]:
    """What a paused job need not ask again. It only saves work, so what does not fit is left out."""
    memo, room = {}, limits.STATE_BYTES
    for key, call in turn.stepper.used.items():
        action, result = turn.world.app.actions.get(call.name), turn.stepper.answers[key]
        reusable = call.kind == "prompt" or (isinstance(action, Lookup) and not action.fresh)
        if reusable and result.outcome != "failed" and (room := room - size_of(result)) > 0:
            memo[key] = result
    return memo
