"""Trying each yes before a run: without it, would the flow ask that very question now?"""

from contextlib import suppress
from dataclasses import dataclass, replace

from onlyif.engine.dialogue import questions
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.gate import Terms, TrialGate
from onlyif.engine.execute.halts import NeedsPerson, NotInTrial
from onlyif.engine.execute.run import FlowRun, Occasion
from onlyif.engine.records import Notice, Question, Request
from onlyif.engine.respond.lines import line_of
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Asked:
    step: Step
    question: Question


async def asked_without(
    yes: Question, requests: Requests, request: Request, occasion: Occasion, terms: Terms
) -> Asked | None:
    """A trial's lookups are shared with the real run."""
    alike = questions.alike(request, yes)
    others = [question for question in request.questions if question not in alike]
    copy = request.model_copy(update={"questions": others}).model_copy(deep=True)
    run = FlowRun(requests, copy, occasion, terms, TrialGate)
    run.awaiting.on_trial = yes
    with suppress(NotInTrial, NeedsPerson):
        if (step := await run.to_step()).kind in ("ask", "confirm", "approval"):
            return Asked(
                step, questions.described(step, line_of(step, run.flow, requests.turn.entry, run.state))
            )
    return None


async def try_yeses(
    requests: Requests, request: Request, occasion: Occasion, terms: Terms
) -> tuple[Terms, list[Notice]]:
    dropped, now = [], requests.turn.now
    # The customer's go first, since an approval rests on what they had agreed to.
    for yes in sorted(questions.unspent(request), key=lambda yes: yes.kind == "approval"):
        asked = await asked_without(yes, requests, request, occasion, terms)
        if yes.kind == "approval" and asked and asked.question.kind != "approval":
            terms = replace(terms, untried=(*terms.untried, yes))
        elif cause := questions.review(request, yes, asked.question if asked else None, now):
            dropped.append(Notice(kind="yes_dropped", detail=f"the yes to {yes.name} was dropped: {cause}"))
    for yes in questions.spent_earlier(request, requests.turn.number):
        # The code before the question need not expect what its own effect has done.
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            asked = await asked_without(yes, requests, request, occasion, terms)
            if asked and (why := questions.outdated(yes, asked.question)):
                return replace(terms, outdated=why), dropped
    return terms, dropped
