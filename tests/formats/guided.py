"""A flow of awaited steps, for samples from format 3 on. They stand in it, so never edit it."""

from typing import Annotated

from onlyif import (
    Forgotten,
    Handoff,
    IdempotencyKey,
    State,
    Step,
    ask,
    conversation,
    delivery,
    effect,
    finish,
    instruct,
)

# The help desk is down while the sample is recorded, until a test says that it is up.
HELP_DESK = {"is_up": False, "tickets": []}
OUTCOMES = ["open", "shut"]
WORDING = {"pin": "Your PIN?", "push": "Push the door.", "again": "I reset it. Push again.", "done": "Done."}


class Door(State):
    pin: Annotated[str | None, Forgotten] = None


@effect(stands=True)
async def reset_lock(pin: str, key: IdempotencyKey) -> None: ...


@delivery
async def ticket(handoff: Handoff, key: IdempotencyKey) -> None:
    if not HELP_DESK["is_up"]:
        raise ConnectionError
    HELP_DESK["tickets"].append(handoff)


@conversation(wording=WORDING, on_handoff=ticket)
async def door(state: Door) -> Step:
    """Open a door."""
    pin = await ask("pin")
    if await instruct("push", choices=OUTCOMES) == "shut":
        await reset_lock(pin)
        await instruct("again", choices=OUTCOMES)
    return finish("done")
