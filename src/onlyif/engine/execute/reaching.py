"""Taking one request to its next step: the trials, the run, and what stands in for the flow's own step."""

from dataclasses import dataclass, field

from onlyif.engine.consulting import Consultation
from onlyif.engine.dialogue import effects, lifecycle, questions, schedule
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of
from onlyif.engine.execute import steps
from onlyif.engine.execute.choosing import choose
from onlyif.engine.execute.gate import Terms
from onlyif.engine.execute.halts import NeedsAnotherYes, NeedsPerson, NeedsReview
from onlyif.engine.execute.rehearsal import rehearse, terms_for
from onlyif.engine.execute.run import FlowRun, Occasion
from onlyif.engine.execute.trial import asked_without, try_yeses
from onlyif.engine.records import Branch, Notice, Question, Request
from onlyif.engine.respond.lines import line_of
from onlyif.flow.calls import digest
from onlyif.flow.step_wording import EngineStep
from onlyif.flow.steps import WAITING_KINDS, Step


@dataclass
class Report:
    """What the runs of a turn have come to. It is kept even if one of them fails."""

    notices: list[Notice] = field(default_factory=list)
    # By flow, for each run: the conditions that it evaluated.
    paths: list[tuple[str, list[Branch]]] = field(default_factory=list)


@dataclass(frozen=True)
class Reaching:
    requests: Requests
    request: Request
    occasion: Occasion
    consultation: Consultation
    # The customer is waiting for a reply about it.
    prompted: bool
    report: Report

    async def reach_step(self) -> None:
        request, now = self.request, self.requests.turn.now
        questions.extend(request, schedule.time_waited(request, now))
        deadline = request.schedule.deadline
        must_run = request.status == "withdrawing" or (deadline is not None and deadline.at <= now)
        # Only a run can tell whether a correction has come too late, or what follows from a denial.
        is_denied = any(no.kind == "approval" for no in questions.noes(request))
        has_news = request.before_correction or (is_denied and request.maybe_withdrawn == "hold")
        if request.maybe_withdrawn and not (must_run or has_news):
            self._ask_if_withdrawn()
            if request.maybe_withdrawn == "hold":
                schedule.stay_at_step(request)
            return
        if questions.is_kept(request) and not must_run:
            schedule.stay_at_step(request)
            return self.report.notices.extend(filter(None, [question_of(request, "asked")]))
        found = digest(request.state, request.mentions)
        while not await self._run():
            pass
        if digest(request.state, request.mentions) != found:
            questions.keep_until_put(request)

    def _new_run(self, terms: Terms) -> FlowRun:
        return FlowRun(self.requests, self.request, self.occasion, terms)

    def _ask_if_withdrawn(self) -> None:
        request = self.request
        if request.unsettled:
            raise NeedsPerson(
                f"the outcome of {min(request.unsettled.values())} is unknown, and it may be withdrawn"
            )
        self.report.notices += steps.ask(self._new_run(Terms()), steps.own_question(self.requests, request))

    async def _run(self) -> bool:
        """False if the flow has to run again before it has a step."""
        requests, request, notices = self.requests, self.request, self.report.notices
        if request.status == "withdrawing" or effects.any_undone(request):
            # An undone effect is never resumed from.
            await (run := self._new_run(Terms())).undo()
            notices += steps.take(run, self._how_it_was_dropped())
            return True
        if (terms := await terms_for(requests, request, self.occasion)) is None:
            await self._refuse_correction()
            return False
        terms, dropped = await try_yeses(requests, request, self.occasion, terms)
        notices += dropped
        run = self._new_run(terms)
        try:
            step = await self._step_of(run)
        finally:
            self.report.paths.append((run.flow.name, run.path))
            notices += [Notice(kind="note", detail=f"hidden: {name}") for name in run.replaying.hidden]
            if request.effects:
                lifecycle.want(request)
        requests.merge(request).accept_correction()
        if (instead := await self._settled(run, step)) is None:
            return False
        self._take(run, instead)
        return True

    def _take(self, run: FlowRun, step: Step) -> None:
        """A drop question outlasts a move to another wait, unless the customer has passed over it."""
        request, question = self.request, self.request.question
        is_unanswered = bool(question and question.asks_whether_to_drop and not self.prompted)
        news = steps.take(run, step, keeps_question=is_unanswered)
        self.report.notices += news
        if step.kind in WAITING_KINDS and is_unanswered and news:
            questions.doubt_withdrawal(request, "ask")
        if step.kind in WAITING_KINDS and request.maybe_withdrawn:
            self._ask_if_withdrawn()

    async def _refuse_correction(self) -> None:
        """It came too late. The customer hears that before any more is done with the old values."""
        requests, request = self.requests, self.request
        requests.merge(request).take_back_correction()
        self.report.notices.append(requests.remark("already_done"))
        if requests.can_be_interrupted(request):
            seen = await rehearse(requests, request, self.occasion, request.journal.mark_keys)
            if seen.meets_new_effect:
                questions.doubt_withdrawal(request, "hold")

    def _how_it_was_dropped(self) -> Step:
        request = self.request
        if effects.meant_to_stand(request, self.requests.turn.app):
            return EngineStep(
                "finish", "stands", because="partly_undone" if effects.any_undone(request) else None
            )
        return EngineStep("finish", "undone" if request.effects else "cancelled")

    async def _step_of(self, run: FlowRun) -> Step:
        requests, request = self.requests, self.request
        try:
            step = await run.for_real()
        except NeedsReview:
            return self._own_question_in_place_of(None)
        except NeedsAnotherYes as halt:
            asked = await asked_without(halt.yes, requests, request, self.occasion, run.gate.terms)
            if asked is None or asked.step.name != halt.yes.name:
                raise NeedsPerson(f"an effect would be repeated on one yes to {halt.yes.name}") from None
            return asked.step
        ends = step.kind in ("finish", "handoff") or (step.kind == "approval" and self._no_to(run, step))
        deadline = request.schedule.deadline
        # Waiting on past a deadline, as after a reminder, does nothing that the customer could object to.
        waits_on = step.kind == "wait" and deadline is not None and deadline.at <= requests.turn.now
        is_held = request.maybe_withdrawn and not (ends or waits_on)
        if is_held or (step.kind == "approval" and request.needs_review and not request.waiting):
            return self._own_question_in_place_of(step)
        return step

    def _own_question_in_place_of(self, step: Step | None) -> Step:
        """None stands for an effect. The request goes on waiting only if the flow is still at that wait."""
        waiting = self.request.waiting
        if waiting and not (step and (step.kind, step.name) == (waiting.kind, waiting.name)):
            self.requests.stop_waiting(self.request)
        return steps.own_question(self.requests, self.request)

    async def _settled(self, run: FlowRun, step: Step) -> Step | None:
        """The step, or what stands in for it. None if the flow has to run again."""
        request = self.request
        if step.kind == "ask":
            was_described = step.name in request.mentions
            choosing = await choose(self.requests, request, step, self.consultation)
            self.report.notices.extend(choosing.notices)
            if choosing.taken and was_described and self.consultation.wanted:
                # What the model has settled from records is shown before any effect.
                questions.doubt_reading(request, True)
            return None if choosing.taken else choosing.narrowed or step
        if step.kind in ("confirm", "approval"):
            return self._after_no(run, step)
        if step.undo:
            await run.undo()
        return step

    def _no_to(self, run: FlowRun, step: Step) -> Question | None:
        asked = questions.described(step, line_of(step, run.flow, self.requests.turn.entry, run.state))
        return questions.forbidding(self.request, asked, run.noes_seen)

    def _after_no(self, run: FlowRun, step: Step) -> Step | None:
        """A question that has had its no is not put again. None if the request is withdrawn."""
        requests, request = self.requests, self.request
        if (no := self._no_to(run, step)) is None:
            return step
        if step.kind == "approval":
            self.report.notices.append(requests.remark("denied"))
        elif no.after_no is None:
            questions.follow_up(no)
            return EngineStep("reply", "what_to_change")
        elif no.after_no == "asked_what_to_change":
            self.report.notices.append(Notice(kind="no_change_named"))
            return EngineStep("reply", "what_to_change", text=None if self.prompted else "")
        elif request.effects and not effects.has_undo(request, requests.turn.app):
            return EngineStep("finish", "stands")
        lifecycle.move(request, "withdrawing")
        return None
