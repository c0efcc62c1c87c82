"""What becomes of a request at each kind of step, and what the customer is told."""

from typing import Any

from pydantic import BaseModel

from onlyif import limits
from onlyif.engine import memory
from onlyif.engine.dialogue import clock, desk, events, lifecycle, questions, schedule
from onlyif.engine.dialogue.merge import field_name
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of
from onlyif.engine.execute.halts import NeedsPerson
from onlyif.engine.execute.run import FlowRun
from onlyif.engine.records import (
    REVIEW,
    WITHDRAWAL,
    Deadline,
    Line,
    Notice,
    NoticeKind,
    Offer,
    Request,
    Waiting,
)
from onlyif.engine.respond.lines import line_of, notice_of
from onlyif.engine.respond.locale import Joined, show, tag
from onlyif.engine.values import load, schema_at, writable
from onlyif.flow.calls import size_of
from onlyif.flow.flows import Flow
from onlyif.flow.step_wording import EngineStep
from onlyif.flow.steps import WAITING_KINDS, Step
from onlyif.flow.wording import Words

MOST_BUTTONS = 12


def take(run: FlowRun, step: Step, keeps_question: bool = False) -> list[Notice]:
    """Make this the step at which the run's request stands. A new kind of step is added here."""
    requests, request = run.requests, run.request
    # Made first, so that a fault in the step's wording changes nothing.
    said = notice_of("replied", step, run.flow, run.turn.entry, run.state, request.number)
    keeps_deadline = _has_gone_back(run, step)
    if step.kind == "wait" and (awaited := events.identity(step.name, step.key)) not in run.missing_events:
        run.missing_events.append(awaited)
    schedule.reached_step(request, run.missing_events, keeps_deadline)
    if step.kind not in WAITING_KINDS and not _is_about_withdrawal(step):
        requests.stop_waiting(request)
    match step.kind:
        case "ask" | "confirm":
            return ask(run, step)
        case "approval" | "wait":
            if not keeps_question:
                questions.move_on(request)
            return _wait(run, step, said)
        case "finish":
            return [_finish(run, step, said)]
        case "handoff":
            requests.bring_forward(request)
            requests.close(request, step.name, with_person=True)
            return [requests.hand_over(f"the flow handed over at {step.name}", _as("handed_over", said))]
        case "reply":
            questions.move_on(request)
            return [said] if said.line and said.line.text else []


def _as(kind: NoticeKind, notice: Notice) -> Notice:
    return notice.model_copy(update={"kind": kind})


def _has_gone_back(run: FlowRun, step: Step) -> bool:
    """Whether it stands at a question above the wait whose deadline is set. That deadline still fires."""
    request, deadline = run.request, run.request.schedule.deadline
    if deadline is None or step.kind in ("wait", "finish", "handoff"):
        return False
    arrived = [(event.name, event.key) for event in run.gate.events_read]
    arrived += [events.identity(approval.name, "") for approval in run.gate.approvals_read]
    if deadline.event in arrived:
        return False
    asks_again = step.kind != "reply" and step.name in deadline.passed and not step.because
    is_above_effect = step.kind != "reply" and not run.replaying.reached.issuperset(request.standing)
    if not (asks_again or is_above_effect or isinstance(step, EngineStep)):
        return False
    if deadline.at <= run.turn.now and request.standing:
        raise NeedsPerson(f"a deadline has passed while the flow stands at {step.name}, above its wait")
    return deadline.at > run.turn.now


def ask(run: FlowRun, step: Step) -> list[Notice]:
    request, turn, flow, last = run.request, run.turn, run.flow, run.request.question
    options = _options_of_its_type(step, flow)
    offers = [Offer(value=one, label=show(tag(one, flow), flow)) for one in options]

    def worded(again: bool) -> Line:
        line = line_of(step, flow, turn.entry, run.state, again)
        as_buttons = {"choices": [tag(one, flow) for one in options], "lists_choices": False}
        return line.model_copy(update=as_buttons) if options else line

    new = questions.described(step, worded(again=False), offers)
    was_put = bool(
        last
        and last.put_at
        and (last.kind, last.name, last.instruction) == (new.kind, new.name, new.instruction)
    )
    is_on_screen = questions.ask(request, new, flow, turn.now) and bool(last and last.put_in)
    notices = []
    if step.kind == "ask" and step.because:
        run.requests.merge(request).clear(step.name)
        notices.append(Notice(kind="not_taken"))
    if step.kind == "ask" and not (writable(flow, request.state) or request.mentions):
        # Nothing of a doubtful message was taken.
        questions.doubt_reading(request, False)
    said = question_of(request, "repeated" if is_on_screen else "asked_again" if was_put else "asked")
    assert said
    assert said.step
    if not turn.kind.has_customer:
        said.step.name = step.because or step.instruction or step.name
    elif is_on_screen and step.kind == "ask" and not (step.because or step.instruction):
        said.line = worded(again=True)
    return [*notices, said]


def _options_of_its_type(step: Step, flow: Flow) -> list[Any]:
    """What a `Literal`, `Enum` or `bool` field can be, if the step has no choices and those are few."""
    if step.kind != "ask" or step.has_choices:
        return []
    schema = schema_at(flow, step.name)
    options = [True, False] if schema.get("type") == "boolean" else schema.get("enum", [])
    return [one for one in options if one is not None] if len(options) <= MOST_BUTTONS else []


def own_question(requests: Requests, request: Request) -> Step:
    """The engine asks whether the request was withdrawn, or else whether it was read rightly."""
    flow = requests.turn.flow_of(request)
    state, values = load(flow, request.state), list[Any]()
    for name, stored in writable(flow, request.state).items():
        if flow.fields[name].forgotten:
            continue
        labels = [offer.label for offer in request.offers.get(name, []) if offer.value == stored]
        values += [
            "; ",
            field_name(name),
            ": ",
            labels[0] if labels else _in_words(flow, getattr(state, name)),
        ]
    shown = {"request": Words(flow.title), "values": Joined(flow, " (", *values[1:], ")") if values else ""}
    if request.maybe_withdrawn:
        return EngineStep("confirm", WITHDRAWAL, shown, because="check_withdrawal")
    return EngineStep("confirm", REVIEW, shown, because="check_reading")


def _in_words(flow: Flow, value: Any) -> Any:
    """A model is shown by its parts that have a value, and never as Python writes it."""
    if isinstance(value, list):
        return [_in_words(flow, item) for item in value]
    if not isinstance(value, BaseModel) or tag(value, flow) != BaseModel.__str__(value):
        return value
    parts = [
        (" / ", field_name(name), " ", _in_words(flow, part)) for name, part in value if part is not None
    ]
    return Joined(flow, *[piece for part in parts for piece in part][1:])


def _is_about_withdrawal(step: Step) -> bool:
    """A request goes on waiting while the customer is asked that."""
    return isinstance(step, EngineStep) and step.name == WITHDRAWAL


def _wait(run: FlowRun, step: Step, said: Notice) -> list[Notice]:
    """For an approval or an event. The customer is told only what is new."""
    requests, request, turn, line = run.requests, run.request, run.turn, said.line
    assert line
    old, old_approval, values, key = request.waiting, request.approval, {}, step.key
    if step.kind == "approval":
        new_id = f"a{turn.number}-{request.number}"
        key = questions.ask_approval(request, questions.described(step, line), new_id).id or new_id
        values = {name: show(value, run.flow)[: limits.RECENT_CHARS] for name, value in line.values.items()}
    else:
        questions.leave_approval(request)
    if old_approval and old_approval.id != key:
        desk.note_ended(requests.conversation, old_approval, turn.now)
    is_same = old is not None and (old.kind, old.name, old.key) == (step.kind, step.name, key)
    is_news = not is_same or line != request.schedule.waiting_line
    waiting = Waiting(
        kind="approval" if step.kind == "approval" else "wait",
        name=step.name,
        key=key,
        values=values,
        since=old.since if old and is_same else turn.now,
        until=clock.as_moment(step.until, turn) if step.until else None,
    )
    _set_deadline(run, step)
    schedule.wait(request, waiting, line, turn.now)
    lifecycle.want(request)
    lifecycle.move(request, "waiting")
    return [_as("waiting", said)] if is_news else []


def _set_deadline(run: FlowRun, step: Step) -> None:
    request, turn = run.request, run.turn
    if step.until is None:
        return
    if (due := clock.due_for(step.until, turn)) is None:
        if run.times_seen and max(run.times_seen) < clock.just_past(step.until, turn):
            raise NeedsPerson(
                f"the deadline of {step.name} has passed, and the flow tests the clock only above an effect"
            )
        return
    passed = [*(yes.name for yes in questions.yeses(request)), *request.state]
    at = clock.deadline_for(step.until, turn)
    schedule.run_at(request, due)
    schedule.set_deadline(request, Deadline(at=at, event=events.identity(step.name, step.key), passed=passed))


def _finish(run: FlowRun, step: Step, said: Notice) -> Notice:
    requests, request, turn = run.requests, run.request, run.turn
    is_dropped = isinstance(step, EngineStep)
    if not is_dropped:
        events.use(run.gate.events_read, request)
    elif step.name != "stands":
        events.give_back(requests.conversation, request)
    requests.close(request, step.name)
    if (
        turn.has_model
        and turn.kind.name == "form"
        and said.line
        and size_of(said.line) <= limits.RECENT_CHARS
    ):
        memory.note_outcome(requests.conversation, said.line)
    return _as("dropped" if is_dropped else "finished", said)
