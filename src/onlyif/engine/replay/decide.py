"""`decide`: from all that a turn knows so far, to its next calls or its end. It is pure and total."""

from collections.abc import Callable
from contextlib import suppress

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import backlog, desk, telling
from onlyif.engine.dialogue.clock import next_timer
from onlyif.engine.dialogue.receive import take_event
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import choices_of, status_of
from onlyif.engine.execute.failures import record_lost
from onlyif.engine.forgetting import hidden, masked
from onlyif.engine.records import (
    Branch,
    Conversation,
    Decision,
    Message,
    Notice,
    Outgoing,
    Reply,
    Status,
    StepView,
    Timer,
    happened,
)
from onlyif.engine.replay.loop import Json, TurnInput
from onlyif.engine.replying import Spoken
from onlyif.engine.stepper import UNANSWERED, Stepper, step
from onlyif.engine.turn import Deployment, Ending, take
from onlyif.engine.values import load
from onlyif.errors import DefinitionError, InputError, OtherCustomer, Rejected
from onlyif.flow import context
from onlyif.flow.calls import Call, Result, dump, size_of
from onlyif.flow.wording import BUILT_IN

# The notices that a decision keeps, for whoever counts what became of requests.
_RECORDED = (
    "asked",
    "asked_again",
    "repeated",
    "waiting",
    "finished",
    "dropped",
    "handed_over",
    "unanswered",
)

# Called with a flow's name and the path that it took. Edge coverage listens here.
watchers: list[Callable[[str, list[Branch]], None]] = []


def decide(deployment: Deployment, given: TurnInput) -> Decision:
    """The next calls, or the end of the turn. An exception becomes a decision too."""
    try:
        return _decide(deployment, given)
    except (Exception, SystemExit) as error:
        if isinstance(error, Rejected) and not given.started:
            return _rejected(deployment, given, error)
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
    decision = Decision(turn=turn.number, message=turn.message.id, path=path, no_model=not turn.has_model)
    decision.notes = [notice.detail for notice in ending.notices if notice.kind == "note"]
    decision.summary = f"turn {turn.number}: read the waiting message first"
    if spoken := ending.spoken:
        view = spoken.step
        decision.notes += [notice.detail for notice in ending.notices if notice.kind == "yes_dropped"]
        decision.notices = [_bare_fact(notice) for notice in ending.notices if notice.kind in _RECORDED]
        decision.reply = _reply(requests, spoken)
        decision.reply.unanswered = [one for notice in ending.notices for one in notice.questions]
        why = f", since {path[-1][1]}" if path and path[-1][2] else ""
        decision.summary = f"turn {turn.number}: {view.kind} {view.name}{why}"[:300]
        decision.status, decision.delivered = status_of(turn, conversation, view), spoken.delivered
        decision.timer = next_timer(turn, conversation)
        decision.rewordings = spoken.rewordings
        if not turn.kind.has_customer:
            decision.ends = not (conversation.open_requests or conversation.handed_over)
            is_news = decision.reply.text and not happened(ending.notices, "for_sender")
            conversation.last = None if decision.ends else decision.reply if is_news else conversation.last
    new = dump(conversation)
    decision.changes = _changes(given.conversation, new)
    if conversation.spent:
        # It may have grown between turns, by rewordings, and the ledger knows only what decisions tell it.
        decision.changes["spent"] = conversation.spent
    size = size_of([new, decision.reply])
    limits.within(
        "The conversation with its reply", size, limits.DECISION_BYTES, "bytes", "Keep less in its state."
    )
    return decision


def _changes(old: Json, new: Json) -> Json:
    return {name: new.get(name) for name in new | old if new.get(name) != old.get(name)}


def _bare_fact(notice: Notice) -> Notice:
    step = notice.step and StepView(kind=notice.step.kind, name=notice.step.name)
    return notice.model_copy(
        update={"line": None, "step": step, "detail": notice.detail[: limits.REASON_CHARS]}
    )


def _reply(requests: Requests, spoken: Spoken) -> Reply:
    conversation = requests.conversation
    offers = choices_of(requests.focus) if spoken.step.choices else []
    return Reply(
        id=requests.turn.id,
        step=spoken.step,
        text=spoken.message.text,
        state=_state(requests),
        effects=backlog.take_unreported(conversation),
        question=None if conversation.handed_over else spoken.message.question,
        files=spoken.message.files,
        labels=[offer.label for offer in spoken.message.choices or offers],
        problem=spoken.problem and hidden(spoken.problem[:2000], conversation.forgotten),
    )


def _state(requests: Requests) -> Json:
    try:
        state = load(requests.flow, requests.focus.state).model_dump(mode="json")
    except (DefinitionError, KeyError):
        state = requests.focus.state
    return masked(requests.turn.entry.family.get(requests.focus.flow, requests.turn.entry), state)


def _bare(deployment: Deployment, given: TurnInput, step: StepView, text: str, problem: str) -> Decision:
    number = given.conversation.get("turns", 0) + 1
    return Decision(
        turn=number,
        message=given.message["id"],
        summary=f"turn {number}: {step.kind}",
        reply=Reply(id=given.id, step=step, text=text, problem=problem[:2000]),
        no_model=not deployment.has_model,
    )


def _rejected(deployment: Deployment, given: TurnInput, error: Rejected) -> Decision:
    step = StepView(
        kind="rejected", name="other_customer" if isinstance(error, OtherCustomer) else "rejected"
    )
    decision = _bare(deployment, given, step, str(error), str(error))
    decision.ends = decision.turn == 1
    if given.message.get("kind") == "deadline":
        # Its flow is gone for now. The deadline is not.
        decision.timer = Timer(kind="deadline", at=Message.model_validate(given.message).at, seconds=3600)
    return decision


def failed(deployment: Deployment, given: TurnInput, problem: str) -> Decision:
    """For a turn whose code could not finish. Nothing of it is kept but its effects, its event and its cost.

    A person takes over if there were effects, or if no caller can tell the customer to try again.
    """
    if given.started or given.message.get("kind") in ("deadline", "event") or "channel" in given.message:
        with suppress(Exception):
            return _handed_over_after_failure(deployment, given, problem)
    step = StepView(kind="handoff", name="handoff") if given.started else StepView(kind="error", name="error")
    decision = _bare(deployment, given, step, BUILT_IN[step.name], problem)
    cost = sum(Result.model_validate(answer).charge for answer in given.answers.values())
    decision.changes = {"turns": decision.turn, "spent": given.conversation.get("spent", 0) + cost}
    if given.started:
        conversation = Conversation.model_validate(given.conversation | decision.changes)
        desk.hand_over(conversation, problem)
        decision.changes = _changes(given.conversation, dump(conversation))
        decision.status = Status(status="handed_over", reason=conversation.desk.reason)
        # The turn that this brings tells `on_handoff` and the channel.
        decision.timer = Timer(kind="deadline", at=Message.model_validate(given.message).at, seconds=0)
    return decision


def _handed_over_after_failure(deployment: Deployment, given: TurnInput, problem: str) -> Decision:
    turn, conversation = _begin(deployment, given)
    requests = Requests(turn, conversation)
    # Only that each was performed: their results may be what did not fit.
    for call in turn.started:
        turn.stepper.answers[call.key].value = None
    if conversation.request is None:
        requests.start(turn.entry)
    if turn.message.kind == "event":
        take_event(requests, turn.message)
    record_lost(requests, turn.started)
    backlog.drop_messages(conversation)
    backlog.take_unsent(conversation)
    handed_over = requests.hand_over(problem)
    telling.leave_to_timer(turn, conversation)
    spoken = Spoken(StepView(kind="handoff", name="handoff"), Outgoing(text=BUILT_IN["handoff"]), problem)
    return _conclude(turn, conversation, Ending([handed_over], [], spoken), given)
