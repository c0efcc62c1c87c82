"""What becomes of a request at each kind of step, and what the customer is told."""

from dataclasses import dataclass

from onlyif import limits
from onlyif.engine.dialogue import consent, events, timers
from onlyif.engine.dialogue.merge import field_name
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of
from onlyif.engine.records import Question, Request, Saying, Waiting
from onlyif.engine.respond.lines import saying
from onlyif.engine.respond.locale import Words, show, tag
from onlyif.engine.values import load, writable
from onlyif.flow.calls import size_of
from onlyif.flow.state import State
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Asked:
    saying: Saying
    # The same field or confirmation was open already, and it was in these very words.
    repeated: bool
    unchanged: bool


def ask(requests: Requests, request: Request, step: Step, state: State) -> Asked:
    turn, flow, last = requests.turn, requests.turn.flow_of(request), request.question
    line = saying(step, flow, turn.entry, state).line
    repeated = last is not None and (last.kind, last.name) == (step.kind, step.name)
    unchanged = last is not None and repeated and last.line == line
    if step.kind == "confirm":
        unchanged &= consent.ask(request, step, line, flow, turn.now)
    elif step.because:
        requests.merge(request).clear(step.name)
    if step.kind == "ask" and not (writable(flow, request.state) or request.mentions):
        # Nothing of a doubtful message was taken.
        request.needs_review = False
    # Asked again as it stood, it is the question that a message already on its way was answering.
    first_asked = last.turn if last and unchanged and not last.hidden_in else None
    request.question = Question(
        kind="ask" if step.kind == "ask" else "confirm",
        name=step.name,
        turn=first_asked or turn.number,
        line=line,
        replaces=bool(step.because or (last and repeated and last.replaces)),
    )
    said = question_of(request)
    assert said
    if not turn.kind.has_customer:
        said.step.name = step.because or step.name
    elif first_asked and step.kind == "ask" and not step.because:
        said.line = saying(step, flow, turn.entry, state, again=True).line
    return Asked(said, repeated, unchanged)


def review(requests: Requests, request: Request) -> Step:
    """The engine's own confirmation of what it has read."""
    flow = requests.turn.flow_of(request)
    state, values = load(flow, request.state), []
    for name, stored in writable(flow, request.state).items():
        labels = [offer.label for offer in request.offers.get(name, []) if offer.value == stored]
        values.append(
            f"{field_name(name)}: {labels[0] if labels else show(tag(getattr(state, name), flow), flow)}"
        )
    shown = f" ({'; '.join(values)})" if values else ""
    return Step("confirm", "review", {"request": Words(flow.title), "values": shown}, because="check_reading")


def wait(requests: Requests, request: Request, step: Step, state: State) -> list[Saying]:
    """For an approval or an event. The customer is told only what is new."""
    turn, flow, old = requests.turn, requests.turn.flow_of(request), request.waiting
    said = saying(step, flow, turn.entry, state)
    until = timers.as_moment(step.until, turn) if step.until else None
    if step.kind == "approval":
        if not (same := consent.is_asked(request, step, said.line) and old is not None):
            requests.stop_waiting(request)
        consent.ask(request, step, said.line, flow, turn.now)
        values = {name: show(value, flow) for name, value in said.line.values.items()}
        key = old.key if old and same else f"a{turn.number}-{request.number}"
    else:
        event = events.identity(step.name, step.key)
        request.missing_events += [] if event in request.missing_events else [event]
        if not (same := old is not None and (old.kind, old.name, old.key) == ("wait", step.name, step.key)):
            requests.stop_waiting(request)
        values, key = {}, step.key
    news = said.line != request.waiting_line
    request.waiting = Waiting(
        kind="approval" if step.kind == "approval" else "wait",
        name=step.name,
        key=key,
        values={name: value[: limits.RECENT_CHARS] for name, value in values.items()},
        since=old.since if old and same else turn.now,
        until=until,
    )
    request.waiting_line, request.ran_at, request.question, request.wanted = said.line, turn.now, None, True
    request.due = timers.due_for(step.until, turn) if step.until else None
    return [said] if news else []


def end(requests: Requests, request: Request, step: Step, state: State) -> Saying:
    """For a finish or a hand-over."""
    turn, conversation = requests.turn, requests.conversation
    said = saying(step, turn.flow_of(request), turn.entry, state)
    if step.kind == "handoff":
        requests.bring_forward(request)
        requests.close(request, step.name, resumable=True)
        return requests.hand_over(f"the flow handed over at {step.name}", said)
    requests.close(request, step.name)
    if turn.has_model and turn.kind.name == "form" and size_of(said.line) <= limits.RECENT_CHARS:
        conversation.outcomes = [*conversation.outcomes, said.line][-limits.RECENT_TURNS :]
    return said
