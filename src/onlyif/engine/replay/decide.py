"""`decide`: from all that a turn knows so far, to its next calls or its end. It is pure and total."""

from collections.abc import Callable
from contextlib import suppress

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import effects
from onlyif.engine.dialogue.named_values import Rejected
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import status_of
from onlyif.engine.dialogue.timers import next_timer
from onlyif.engine.records import Branch, Conversation, Decision, Message, Reply, Status, StepView, Timer
from onlyif.engine.replay.loop import Json, TurnInput
from onlyif.engine.replay.stepper import UNANSWERED, Stepper, step
from onlyif.engine.turn import Deployment, Ending, take
from onlyif.engine.values import load
from onlyif.errors import DefinitionError, InputError
from onlyif.flow import context
from onlyif.flow.calls import Call, Result, dump, size_of
from onlyif.flow.wording import BUILT_IN

# Called with a flow's name and the path that it took. Edge coverage listens here.
watchers: list[Callable[[str, list[Branch]], None]] = []


def decide(deployment: Deployment, given: TurnInput) -> Decision:
    """The next calls, or the end of the turn. An exception becomes a decision too."""
    try:
        return _decide(deployment, given)
    except (Exception, SystemExit) as error:
        if isinstance(error, Rejected) and not given.started:
            return _rejected(deployment, given, str(error))
        return failed(deployment, given, str(error) if isinstance(error, InputError) else describe(error))


def _begin(deployment: Deployment, given: TurnInput) -> tuple[Turn, Conversation]:
    conversation, message = (
        Conversation.model_validate(given.conversation),
        Message.model_validate(given.message),
    )
    flows = deployment.app.flows
    if (entry := flows.get(given.flow)) is None:
        raise Rejected(f"There is no flow named {given.flow!r}. The flows are: {', '.join(sorted(flows))}.")
    if message.flow not in (None, *(entry.family if message.kind == "open" else [given.flow])):
        raise Rejected(f"{given.id} belongs to the flow {given.flow}, not {message.flow}. Use another id.")
    answers = {key: Result.model_validate(answer) for key, answer in given.answers.items()}
    usual = entry.spending_limit or deployment.spending_limit
    if message.kind == "lift":
        conversation.limit = message.limit or conversation.spent + usual
    left = (conversation.limit or usual) - conversation.spent
    charged = sum(answer.charge for answer in answers.values())
    conversation.turns, conversation.spent = conversation.turns + 1, conversation.spent + charged
    turn = Turn(
        app=deployment.app,
        has_model=deployment.has_model,
        phrases=deployment.phrases,
        entry=entry,
        id=given.id,
        origin=given.origin,
        number=conversation.turns,
        message=message,
        stepper=Stepper(answers, left - charged, given.decisions, given.size),
        started=[Call.model_validate(call) for call in given.started],
        message_waiting=given.waiting,
        spending_left=left,
    )
    return turn, conversation


def _decide(deployment: Deployment, given: TurnInput) -> Decision:
    turn, conversation = _begin(deployment, given)
    decision = Decision(turn=turn.number, message=turn.message.id)
    if turn.message.kind == "start" and conversation.last:
        decision.summary, decision.reply = "started again: the same job", conversation.last.repeated()
        return decision

    async def run() -> Ending:
        context.current.set(turn)  # type: ignore[arg-type]
        return await take(turn, conversation)

    if (ending := step(run())) is UNANSWERED:
        decision.calls = turn.stepper.pending
        return decision
    decision = _conclude(turn, conversation, ending, given)
    for name, branches in ending.paths:
        for watcher in watchers:
            watcher(name, branches)
    return decision


def _conclude(turn: Turn, conversation: Conversation, ending: Ending, given: TurnInput) -> Decision:
    requests = Requests(turn, conversation)
    with suppress(KeyError):
        requests.share(requests.focus)
    path = [branch for _, branches in ending.paths for branch in branches][-limits.PATH_BRANCHES :]
    summary = f"turn {turn.number}: read the waiting message before any effect"
    decision = Decision(
        turn=turn.number, message=turn.message.id, summary=summary, path=path, notes=ending.notes
    )
    decision.no_model = not turn.has_model
    if view := ending.step:
        question = requests.focus.question
        offers = requests.focus.offers.get(question.name, []) if question and view.choices else []
        decision.reply = Reply(
            id=turn.id,
            step=view,
            text=ending.message.text,
            state=_state(requests),
            effects=conversation.unreported,
            question=question.id
            if question and not (conversation.handed_over or question.hidden_in)
            else None,
            files=ending.message.files,
            labels=[offer.label for offer in ending.message.choices or offers],
            problem=ending.problem and ending.problem[:2000],
        )
        conversation.unreported = []
        why = f", since {path[-1][1]}" if path and path[-1][2] else ""
        decision.summary = f"turn {turn.number}: {view.kind} {view.name}{why}"[:300]
        decision.status, decision.delivered = status_of(turn, conversation, view), ending.delivered
        decision.timer = next_timer(turn, conversation)
        if not turn.kind.has_customer:
            decision.ends = all(one.closed for one in conversation.requests) and not conversation.handed_over
            is_news = decision.reply.text and not ending.private
            conversation.last = None if decision.ends else decision.reply if is_news else conversation.last
    new, old = dump(conversation), given.conversation
    decision.changes = {name: new.get(name) for name in new | old if new.get(name) != old.get(name)}
    size = size_of([new, decision.reply])
    limits.within(
        "The conversation with its reply", size, limits.DECISION_BYTES, "bytes", "Keep less in its state."
    )
    return decision


def _state(requests: Requests) -> Json:
    try:
        return load(requests.flow, requests.focus.state).model_dump(mode="json")
    except (DefinitionError, KeyError):
        return requests.focus.state


def _bare(deployment: Deployment, given: TurnInput, step: StepView, text: str, problem: str) -> Decision:
    number = given.conversation.get("turns", 0) + 1
    return Decision(
        turn=number,
        message=given.message["id"],
        summary=f"turn {number}: {step.kind}",
        reply=Reply(id=given.id, step=step, text=text, problem=problem[:2000]),
        no_model=not deployment.has_model,
    )


def _rejected(deployment: Deployment, given: TurnInput, problem: str) -> Decision:
    decision = _bare(deployment, given, StepView(kind="rejected", name="rejected"), problem, problem)
    decision.ends = decision.turn == 1
    if given.message.get("kind") == "deadline":
        # Its flow is gone for now. The deadline is not.
        decision.timer = Timer(kind="deadline", at=Message.model_validate(given.message).at, seconds=3600)
    return decision


def failed(deployment: Deployment, given: TurnInput, problem: str) -> Decision:
    """For a turn whose code could not finish. Nothing of it is kept but its effects and its cost.

    A person takes over if there were effects, or if no caller can tell the customer to try again.
    """
    if given.started or given.message.get("kind") in ("deadline", "event") or "channel" in given.message:
        with suppress(Exception):
            turn, conversation = _begin(deployment, given)
            # Only that each was performed: their results may be what did not fit.
            for call in turn.started:
                turn.stepper.answers[call.key].value = None
            effects.record_lost(turn, conversation, turn.started)
            conversation.handed_over, conversation.reason = True, problem[: limits.REASON_CHARS]
            conversation.unread, conversation.interrupted, conversation.unsent = [], None, []
            ending = Ending([], [], StepView(kind="handoff", name="handoff"), problem=problem)
            ending.message.text = BUILT_IN["handoff"]
            return _conclude(turn, conversation, ending, given)
    step = StepView(kind="handoff", name="handoff") if given.started else StepView(kind="error", name="error")
    decision = _bare(deployment, given, step, BUILT_IN[step.name], problem)
    decision.changes = {"turns": decision.turn, **({"handed_over": True} if given.started else {})}
    decision.status = (
        Status(status="handed_over", reason=problem[: limits.REASON_CHARS]) if given.started else None
    )
    return decision
