"""Trying each unspent yes before a run: without it, would the flow ask that very question now?"""

from contextlib import suppress
from datetime import datetime

from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.gate import NeedsPerson, NotInTrial
from onlyif.engine.execute.run import FlowRun
from onlyif.engine.records import Request
from onlyif.engine.respond.lines import saying


async def try_yeses(requests: Requests, request: Request, text: str, now: datetime) -> list[str]:
    """Gives the cause for each yes that was dropped. A trial's lookups are shared with the real run."""
    causes = []
    for yes in consent.unspent(request):
        run, asked = FlowRun(requests, consent.without(request, yes), text, now, trial=True), None
        with suppress(NotInTrial, NeedsPerson):
            if (step := await run.to_step()).kind in ("confirm", "approval"):
                asked = step, saying(step, run.flow, requests.turn.entry, run.state).line
        if cause := consent.review(request, yes, asked, requests.turn.now):
            causes.append(f"the yes to {yes.name} was dropped: {cause}")
    return causes
