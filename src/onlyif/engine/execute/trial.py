"""Trying each yes before a run: without it, would the flow ask that very question now?"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.gate import NeedsPerson, NotInTrial
from onlyif.engine.execute.run import FlowRun
from onlyif.engine.records import Consent, Line, Request
from onlyif.engine.respond.lines import saying
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Tried:
    # Why each yes was dropped.
    dropped: list[str]
    # The digests of values that have changed since a spent yes showed them.
    unseen: set[str]


async def try_yeses(requests: Requests, request: Request, text: str, now: datetime) -> Tried:
    """A trial's lookups are shared with the real run."""

    async def question_without(yes: Consent) -> tuple[Step, Line] | None:
        run = FlowRun(requests, consent.without(request, yes), text, now, trial=True)
        with suppress(NotInTrial, NeedsPerson):
            if (step := await run.to_step()).kind in ("confirm", "approval"):
                return step, saying(step, run.flow, requests.turn.entry, run.state).line
        return None

    tried = Tried([], set())
    for yes in consent.unspent(request):
        if cause := consent.review(request, yes, await question_without(yes), requests.turn.now):
            tried.dropped.append(f"the yes to {yes.name} was dropped: {cause}")
    for yes in consent.spent_earlier(request, requests.turn.number):
        # The code before the question need not expect what its own effect has done.
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            if asked := await question_without(yes):
                tried.unseen.update(consent.unseen_values(yes, asked, request.state))
    return tried
