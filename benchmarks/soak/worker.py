"""The application's worker, over back ends that lose responses. It runs in the application's copy."""

import os
import signal
import sys
import uuid
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import AsyncMock

from temporalio import activity

from benchmarks.soak.help_desk import ticket
from onlyif import App, run_worker
from onlyif.engine.dialogue import clock
from onlyif.engine.execute.gate import Gate
from onlyif.flow.actions import Action

# While this file exists, the next worker to write takes it away and dies.
DOOM = "doom"
FAULTS = "lost-responses.log"
LOST_RESPONSES = 0.25
# These effects lose the response to every attempt of a turn, so the next turn has to find out.
OUTAGES = 0.05


def make_unreliable(effect: Action[..., Any], seed: str, idempotent: bool) -> None:
    write, writes = effect.body, Counter[str]()

    async def unreliable(**arguments: Any) -> Any:
        if effect.key_parameter and not idempotent:
            arguments[effect.key_parameter] = uuid.uuid4().hex
        result = await write(**arguments)
        with suppress(FileNotFoundError):
            Path(DOOM).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        info = activity.info()
        writes[about := f"{seed} {info.workflow_id} {effect.name}"] += 1
        # A job is tried again only by a timer, a minute later.
        outage = info.workflow_type != "itinerary" and Random(about).random() < OUTAGES
        unlucky = Random(f"{about} {writes[about]}").random() < LOST_RESPONSES
        # Counted over all workers, or an outage would start again with each one that is killed.
        Path(FAULTS).touch()
        if unlucky or (outage and Path(FAULTS).read_text().splitlines().count(about) < effect.attempts):
            with Path(FAULTS).open("a") as log:
                log.write(f"{about}\n")
            raise ConnectionResetError("The write was made, and its response was lost.")
        return result

    effect.body = unreliable


def break_waiting() -> None:
    """Every approval counts as given, no deadline comes in time, and nothing is undone."""
    is_agreed = Gate.is_agreed
    Gate.is_agreed = lambda gate, wanted, *names: wanted.kind == "approval" or is_agreed(gate, wanted, *names)
    clock.due_for = lambda until, turn: turn.now + timedelta(days=365)
    Gate.undo_all = AsyncMock()


if __name__ == "__main__":
    app, (seed, *broken) = App.load(), sys.argv[1:]
    if "waiting" in broken:
        break_waiting()
    for action in app.actions.values():
        if action.kind == "effect" or action is ticket:
            make_unreliable(action, seed, idempotent="idempotency" not in broken)
    run_worker(app)
