"""The loop around `decide`, which the workflow and `simulate` share."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from onlyif.flow.calls import size_of

Json = dict[str, Any]


@dataclass
class TurnInput:
    """All that a decision depends on, apart from the code. It is JSON, as history recorded it."""

    flow: str
    id: str
    # Tells this conversation from an erased one of the same id.
    origin: str
    conversation: Json
    message: Json = field(default_factory=dict)
    answers: dict[str, Json] = field(default_factory=dict)
    # The effect calls among those that were answered.
    started: list[Json] = field(default_factory=list)
    # Another message from the customer has arrived.
    waiting: bool = False
    decisions: int = 0
    # The bytes that the turn's calls have added to history.
    size: int = 0


async def take_turn(
    given: TurnInput,
    inbox: deque[Json],
    record: Callable[[TurnInput], Awaitable[Json]],
    execute: Callable[[Json], Awaitable[Json]],
) -> tuple[list[Json], Json]:
    """Answer the inbox's first message, and any that it pauses for. Returns them, and the last decision.

    This loop acts only on recorded decisions and results, so no change to a flow can break its replay.
    """
    read: list[Json] = []
    while True:
        # A turn pauses for the customer, even if an operator's message waits in between.
        read.append(next(filter(_from_customer, inbox)) if read else inbox[0])
        inbox.remove(read[-1])
        given.message, given.answers, given.started = read[-1], {}, []
        given.decisions = given.size = 0
        while True:
            given.waiting = any(map(_from_customer, inbox))
            decision = await record(given)
            given.decisions += 1
            if not (calls := decision.get("calls")):
                break
            given.started += [call for call in calls if call["kind"] == "effect"]
            results = await asyncio.gather(*map(execute, calls)) if calls[1:] else [await execute(calls[0])]
            given.answers.update(zip([call["key"] for call in calls], results, strict=True))
            # History holds a call twice: in the decision, and as its activity's input.
            given.size += 2 * size_of(calls) + size_of(results)
        given.conversation = applied(given.conversation, decision)
        if "reply" not in decision:
            continue
        if decision["reply"]["step"]["kind"] == "rejected":
            # Those that paused for it have been read, and still need their own reply.
            inbox.extendleft(map(_already_read, reversed(read[:-1])))
            return read[-1:], decision
        return read, decision


async def make_rewordings(
    record: Callable[[dict[str, Json]], Awaitable[Json]], execute: Callable[[Json], Awaitable[Json]]
) -> float:
    """The same loop for what a reply left to be reworded. Gives its cost."""
    answers: dict[str, Json] = {}
    while calls := (decision := await record(answers)).get("calls"):
        results = await asyncio.gather(*map(execute, calls))
        answers.update(zip([call["key"] for call in calls], results, strict=True))
    return float(decision.get("cost", 0))


def charge(given: TurnInput, cost: float) -> None:
    """Count what was spent outside a turn against the limit. Call it only between turns."""
    if cost:
        given.conversation = given.conversation | {"spent": given.conversation.get("spent", 0) + cost}


def _already_read(message: Json) -> Json:
    """It runs the flows, and gives them nothing new."""
    return {"id": message["id"], "at": message["at"]} | (
        {} if _from_customer(message) else {"kind": "deadline"}
    )


def _from_customer(message: Json) -> bool:
    return bool(message.get("kind", "say") == "say")


def applied(conversation: Json, decision: Json) -> Json:
    return {
        name: value
        for name, value in (conversation | decision.get("changes", {})).items()
        if value is not None
    }
