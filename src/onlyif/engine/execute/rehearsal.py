"""Before a run of a request that has effects: will the flow still agree with what it has done?"""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from onlyif.engine.app import effects_of
from onlyif.engine.dialogue import events
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.gate import RehearsalGate, Terms
from onlyif.engine.execute.halts import NeedsPerson, NotInTrial, passed_by
from onlyif.engine.execute.run import FlowRun, Occasion
from onlyif.engine.records import Question, Request
from onlyif.engine.values import renamed, value_at
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Rehearsal:
    run: FlowRun
    # None if it stopped at a new effect, or raised. The real run will report that.
    step: Step | None

    @property
    def reached(self) -> set[str]:
        return self.run.replaying.reached

    @property
    def meets_new_effect(self) -> bool:
        return isinstance(self.run.gate, RehearsalGate) and self.run.gate.has_met_new_effect

    @property
    def goes_on_for_good(self) -> bool:
        """Whether it performs something new, or finishes with its effects standing."""
        finishes = self.step is not None and self.step.kind == "finish" and not self.step.undo
        return finishes or self.meets_new_effect

    @property
    def counts_on_its_own_effect(self) -> bool:
        """As in get-or-create: its step directly follows an effect, and has already had its answer."""
        step, run = self.step, self.run
        if step is None or run.path_at_effect != len(run.path):
            return False
        if step.kind in ("confirm", "approval"):
            return any(one.name == step.name and one.yes is not None for one in run.request.questions)
        if step.kind == "wait":
            awaited = events.identity(step.name, step.key)
            return any((event.name, event.key) == awaited for event in run.requests.conversation.events)
        return step.kind == "reply" or (
            step.kind == "ask" and value_at(run.request.state, step.name) is not None
        )


async def rehearse(
    requests: Requests, request: Request, occasion: Occasion, binding: Set[str], **changes: Any
) -> Rehearsal:
    """`changes` replace fields of the request, in a copy."""
    copy = request.model_copy(update=changes).model_copy(deep=True)
    run = FlowRun(requests, copy, occasion, Terms(binding), RehearsalGate)
    with suppress(Exception, NotInTrial, NeedsPerson):
        return Rehearsal(run, await run.to_step())
    return Rehearsal(run, None)


async def terms_for(requests: Requests, request: Request, occasion: Occasion) -> Terms | None:
    """None if a correction has come too late. NeedsPerson if the flow would deny a performed effect."""
    marks = request.journal.mark_keys
    if not (marks or request.standing):
        return Terms()
    seen = await rehearse(requests, request, occasion, marks)
    missed = set(request.standing) - seen.reached
    if missed and request.before_correction and not request.unsettled:
        before = await rehearse(requests, request, occasion, marks, state=request.before_correction.state)
        # Without a journal, the effect's own doing may keep even the old values from reaching it.
        if missed & before.reached or missed - marks:
            return None
    if seen.counts_on_its_own_effect:
        return Terms(will_reach=seen.reached)
    if seen.goes_on_for_good and missed & marks:
        await _require_explanation(requests, request, occasion, seen, missed & marks)
    return Terms(marks & seen.reached if seen.step or seen.goes_on_for_good else marks, seen.reached)


async def _require_explanation(
    requests: Requests, request: Request, occasion: Occasion, seen: Rehearsal, missed: set[str]
) -> None:
    """An answer, an event or a fresh lookup may lead past an effect. A changed fact or rule may not."""
    found_state = request.journal.found_state
    if found_state is None or seen.run.replaying.saw_fresh_change:
        return
    conversation = requests.conversation
    used = [event for event in conversation.events if request.number in event.used_by]
    as_committed = await rehearse(
        replace(requests, conversation=conversation.model_copy(update={"events": used})),
        request,
        occasion,
        request.journal.mark_keys,
        state=renamed(seen.run.flow, found_state),
        questions=[one for one in request.questions if one.spent_on or _came_before(one, request)],
    )
    if unexplained := missed - as_committed.reached:
        effect = request.effects[min(unexplained)]
        is_gone = effect.name not in effects_of(seen.run.flow)
        raise passed_by(effect, sorted(seen.run.replaying.moved), is_gone)


def _came_before(answer: Question, request: Request) -> bool:
    """Whether it is a no that the request had when it last committed."""
    return answer.yes is False and answer.id in request.journal.noes
