"""Running the requests that have fallen due, then the one in focus, then each next one, up to a question."""

from dataclasses import dataclass, field
from datetime import datetime

from onlyif.engine.consulting import Consultation
from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.applied import Applied
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute import steps
from onlyif.engine.execute.choosing import choose
from onlyif.engine.execute.failures import Failure, recover
from onlyif.engine.execute.gate import Diverged, MessageWaiting, NeedsReview
from onlyif.engine.execute.run import FlowRun
from onlyif.engine.execute.trial import try_yeses
from onlyif.engine.records import Branch, Request, Saying
from onlyif.engine.replay.stepper import Halt
from onlyif.engine.respond.lines import saying
from onlyif.engine.respond.locale import Words
from onlyif.flow.state import State
from onlyif.flow.steps import Step

QUESTIONS = ("ask", "confirm")


@dataclass
class Executed:
    said: list[Saying] = field(default_factory=list)
    # By flow, for each run: the conditions that it evaluated.
    paths: list[tuple[str, list[Branch]]] = field(default_factory=list)
    # Why yeses were dropped.
    dropped: list[str] = field(default_factory=list)
    failure: Failure | None = None
    # It ends on the question that was open, and the message brought that no nearer to an answer.
    stuck: bool = False
    # It stopped before an effect, so that a waiting message is read first.
    paused: bool = False


async def execute(
    requests: Requests, applied: Applied, consultation: Consultation, now: datetime
) -> Executed:
    server = _Server(requests, applied, consultation, now)
    try:
        await server.serve()
    except MessageWaiting:
        server.done.paused = True
    return server.done


@dataclass
class _Server:
    requests: Requests
    applied: Applied
    consultation: Consultation
    now: datetime
    done: Executed = field(default_factory=Executed)
    # The numbers of the requests that have run.
    served: set[int] = field(default_factory=set)

    async def serve(self) -> None:
        requests, prompted = self.requests, self.applied.run == "all"
        was_busy = requests.focus.question is not None
        for request in requests.due():
            if not (prompted and request is requests.focus) and not requests.conversation.handed_over:
                await self._unprompted(request, prompted)
        if prompted or ((was_busy or self.done.said) and not requests.focus.question):
            await self._converse(prompted)

    async def _unprompted(self, request: Request, customer_wrote: bool) -> None:
        """For an event, an approval, a deadline, an opener, or a withdrawal."""
        requests, focus = self.requests, self.requests.focus
        if request is not focus:
            requests.share(focus)
            self.done.said += requests.prepare(request)
        before = dict(request.state)
        outcome = await self._reach_step(request, prompted=False)
        if request is not requests.focus:
            requests.share(request, unless_as_in=before)
            requests.prepare(requests.focus)
        if outcome is None:
            return
        step, state = outcome
        if step.kind not in QUESTIONS:
            return self._conclude(request, step, state)
        # Only one question is open at a time. This one is put when its request is taken up.
        if request is focus or not (focus.question or customer_wrote):
            self.done.said += requests.bring_forward(request)
            asked = steps.ask(requests, request, step, state)
            self.done.said += [] if asked.unchanged else [asked.saying]

    async def _converse(self, prompted: bool) -> None:
        requests, conversation = self.requests, self.requests.conversation
        while not conversation.handed_over:
            request = requests.focus
            has_run = request.number in self.served or not prompted
            if request.closed or (request.waiting and has_run):
                if not self._take_up(self._ready(prompted)):
                    return
                continue
            if not request.effects and self._take_up(self._blockers(request, self._ready(prompted))):
                continue
            if (outcome := await self._reach_step(request, prompted)) is None:
                return
            step, state = outcome
            if step.kind not in (*QUESTIONS, "reply"):
                self._conclude(request, step, state)
            elif not self._take_up([other for other in conversation.others if other.at_once]):
                return self._put(request, step, state)

    def _ready(self, prompted: bool) -> list[Request]:
        """The other requests that wait for nothing but their turn."""
        others = self.requests.conversation.others
        return [
            one
            for one in others
            if one.at_once or not (one.waiting or one.withdrawn or (one.due and not prompted))
        ]

    def _blockers(self, request: Request, among: list[Request]) -> list[Request]:
        first = [flow.name for flow in self.requests.turn.flow_of(request).goes_after]
        return [other for other in among if other.flow in first]

    def _take_up(self, candidates: list[Request]) -> bool:
        """Give the focus to the first that need not go after another. False if there is none."""
        requests, others = self.requests, self.requests.conversation.others
        if not candidates:
            return False
        candidates = sorted(candidates, key=lambda one: not one.at_once)
        request = next(one for one in candidates if not self._blockers(one, candidates))
        interrupting = [other for other in others if other.at_once]
        begun = request.question or request.effects
        # What this very message asked for needs no introduction.
        line = None if request.at_once and self.applied.added else "resuming" if begun else "next_request"
        for other in interrupting:
            other.at_once = False
        problems = requests.bring_forward(request, behind=sum(other is not request for other in interrupting))
        title = Words(requests.flow.title)
        self.done.said += [*([requests.remark(line, request=title)] if line else []), *problems]
        self.served.discard(request.number)
        return True

    def _put(self, request: Request, step: Step, state: State) -> None:
        applied = self.applied
        if step.kind == "reply":
            return self._conclude(request, step, state)
        asked = steps.ask(self.requests, request, step, state)
        nearer = applied.added or (applied.changed and not asked.unchanged)
        missed = any(said.step.name in ("not_offered", "ambiguous") for said in self.done.said)
        self.done.stuck = asked.repeated and bool(step.because or missed or not nearer)
        self.done.stuck |= bool(self.done.dropped) and not applied.changed
        self.done.said.append(asked.saying)

    def _conclude(self, request: Request, step: Step, state: State) -> None:
        requests = self.requests
        if step.kind in ("approval", "wait"):
            self.done.said += steps.wait(requests, request, step, state)
        elif step.kind != "reply":
            self.done.said.append(steps.end(requests, request, step, state))
        else:
            request.question = None
            said = saying(step, requests.turn.flow_of(request), requests.turn.entry, state)
            self.done.said += [said] if said.line.text else []

    async def _reach_step(self, request: Request, prompted: bool) -> tuple[Step, State] | None:
        """None after a failure, which has been dealt with."""
        self.served.add(request.number)
        try:
            step, state = await self._run(request)
            # So that a fault in the step's wording is this request's failure too.
            saying(step, self.requests.turn.flow_of(request), self.requests.turn.entry, state)
        except MessageWaiting:
            raise
        except (Exception, Halt) as error:
            self.done.failure = recover(self.requests, request, error, prompted)
            self.done.said += self.done.failure.said
            return None
        request.due, request.failures = None, 0
        if step.kind not in ("approval", "wait"):
            self.requests.stop_waiting(request)
        return step, state

    async def _run(self, request: Request) -> tuple[Step, State]:
        requests, text = self.requests, "\n".join(self.applied.texts)
        if request.ran_at:
            consent.extend(request, requests.turn.now - request.ran_at)
            request.ran_at = requests.turn.now
        while not request.withdrawn:
            tried = await try_yeses(requests, request, text, self.now)
            self.done.dropped += tried.dropped
            run = FlowRun(requests, request, text, self.now, unseen=tried.unseen)
            try:
                step = await run.to_step()
            except NeedsReview:
                step = steps.review(requests, request)
            except Diverged:
                if not self._take_back_correction(request):
                    raise
                continue
            finally:
                self.done.paths.append((run.flow.name, run.path))
            request.before_correction = None
            if step.kind == "approval" and request.needs_review and not request.waiting:
                step = steps.review(requests, request)
            if step.kind == "ask":
                described = step.name in request.mentions
                choosing = await choose(requests, request, step, self.consultation)
                self.done.said += choosing.said
                if choosing.taken:
                    # What the model has settled from records is shown before any effect.
                    request.needs_review |= described and bool(self.consultation.wanted)
                    continue
            elif step.kind in ("confirm", "approval"):
                if (instead := self._after_no(request, step, run)) is None:
                    continue
                step = instead
            elif step.undo:
                await run.undo()
            return step, run.state
        run = FlowRun(requests, request, text, self.now)
        await run.undo()
        return Step("finish", "undone" if request.effects else "cancelled"), run.state

    def _after_no(self, request: Request, step: Step, run: FlowRun) -> Step | None:
        """The step, or what stands in for it after a no. None if the request is withdrawn."""
        line = saying(step, run.flow, self.requests.turn.entry, run.state).line
        if (no := consent.forbidding(request, step, line, run.noes_seen)) is None:
            return step
        if step.kind == "approval":
            self.done.said.append(self.requests.remark("denied"))
        elif consent.follow_up(no):
            return Step("reply", "what_to_change")
        elif self.applied.unclear or self.requests.conversation.inquiries or self.applied.run != "all":
            # They have not yet said whether they want something changed.
            return Step("reply", "what_to_change", text="")
        elif request.effects and not run.gate.has_undo():
            return Step("finish", "stands")
        request.withdrawn = True
        return None

    def _take_back_correction(self, request: Request) -> bool:
        """Undo a correction that came after an effect, and tell the customer. False if there was none."""
        before = request.before_correction
        if before is None or request.unsettled:
            return False
        request.state, request.offers, request.mentions = before.state, before.offers, before.mentions
        request.question, request.before_correction = before.question, None
        self.done.said.append(self.requests.remark("already_done"))
        return True
