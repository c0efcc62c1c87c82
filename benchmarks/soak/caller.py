"""A caller that keeps its own records, and sends as an unreliable network makes callers send."""

import asyncio
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from random import Random
from typing import Any, TypeVar

from temporalio.api.enums.v1 import EventType
from temporalio.service import RPCError

from benchmarks.soak.provider import Provider
from onlyif import Busy, Client, Reply, Unavailable

LOST, REPEATED, UNGUARDED, STUCK = "lost", "repeated", "guard skipped", "stuck"
WRONG = "wrong reply"
# Seconds that one message may go unanswered, through any number of kills.
PATIENCE = 150
DUPLICATES = 0.15
# The bot has kept the message, and asks the customer to write again.
KEPT = ("unavailable", "unconfirmed")
NUDGES = 6

# A back end's table and whom a row of it is for, such as ("labels", "100017").
Subject = tuple[str, str]
T = TypeVar("T")


class Violation(Exception):
    def __init__(self, kind: str, text: str) -> None:
        super().__init__(text)
        self.kind = kind


def expect(holds: object, kind: str, text: str) -> None:
    if not holds:
        raise Violation(kind, text)


@dataclass
class Records:
    """What the callers know, without asking onlyif."""

    counts: Counter[str] = field(default_factory=Counter)
    # The rows that replies promised, by the code or reference that they gave.
    told: dict[Subject, set[str]] = field(default_factory=lambda: defaultdict(set))
    # Those who gave all that the guards ask for, and those whose conversation ended with no word on a row.
    entitled: set[Subject] = field(default_factory=set)
    unsure: set[Subject] = field(default_factory=set)
    # By conversation: how often its caller was passed to a person.
    hand_overs: Counter[str] = field(default_factory=Counter)
    # From the first moment that the new rule could apply, to the last that the old one could.
    change_began: float = math.inf
    change_ended: float = math.inf
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    in_flight: int = 0
    slowest: float = 0


class Caller:
    def __init__(self, flow: str, number: int, seed: int, client: Client, model: Provider, records: Records):
        self.flow, self.number, self.id, self.seed = flow, number, f"{flow}-{number}", seed
        self.client, self.model, self.records = client, model, records
        self.luck, self._numbers = Random(f"{seed} {number}"), count()
        # The values that the bot has acknowledged, and must still hold at the end.
        self.given: dict[str, Any] = {}
        self.subjects: set[Subject] = {("tickets", self.id)}
        self.transcript: list[str] = []
        self.with_person = False
        self._first: tuple[Callable[[], Awaitable[Reply]], Reply] | None = None

    def mark(self) -> str:
        return f"ref{self.number}x{next(self._numbers)}"

    def chance(self, share: float) -> bool:
        return self.luck.random() < share

    def note_hand_over(self) -> None:
        self.records.hand_overs[self.id] += not self.with_person
        self.with_person = True

    async def away(self) -> None:
        """Some customers come back only after the rule has changed."""
        if self.chance(0.1):
            await self.records.changed.wait()

    async def tell(self, text: str, **reading: Any) -> Reply:
        """A free text, and what the model is to read in it."""
        self.model.will_read(mark := self.mark(), **reading)
        return await self.say(f"{text} ({mark})")

    async def together(self, *sending: Awaitable[Reply]) -> list[Reply]:
        self.records.counts["overlapping messages"] += len(sending)
        return await asyncio.gather(*sending)

    async def say(self, text: str = "", **more: Any) -> Reply:
        said = []
        for _ in range(NUDGES):
            reply = await self.send(text, **more)
            said.append(reply.text)
            if reply.step.name not in KEPT:
                return reply.model_copy(update={"text": "\n".join(said)})
            self.records.counts["messages kept for later"] += 1
            text, more = "hello", {}
        raise Violation(STUCK, f"it still says {reply.step.name}: {reply.problem}")

    async def send(self, text: str = "", **more: Any) -> Reply:
        message_id = self.mark()

        def once() -> Awaitable[Reply]:
            return self.insist(
                lambda: self.client.say(self.flow, self.id, text, message_id=message_id, **more)
            )

        self.transcript.append(f"> {text or list(more)}")
        copies = 2 if Random(f"{self.seed} {message_id}").random() < DUPLICATES else 1
        self.records.counts.update({"messages": 1, "duplicates": copies - 1})
        reply, *others = await asyncio.gather(*(once() for _ in range(copies)))
        self.transcript.append(f"< {reply.step.name}: {reply.text} {reply.problem or ''}")
        expect(all(other == reply for other in others), REPEATED, f"a duplicate got another reply: {others}")
        if reply.step.name == "handoff":
            self.note_hand_over()
        self._first = self._first or (once, reply)
        return reply

    async def insist(self, call: Callable[[], Awaitable[T]]) -> T:
        """As the client's errors advise: send it again, under the same id."""
        self.records.in_flight += 1
        began, cause = time.monotonic(), "no error"
        try:
            async with asyncio.timeout(PATIENCE):
                while True:
                    try:
                        return await call()
                    except (Unavailable, Busy) as error:
                        cause = re.sub(r"\d+", "N", str(error).replace(self.id, "it")).partition(". ")[0]
                        self.records.counts[f"resends after: {cause}"] += 1
                        await asyncio.sleep(0.5)
        except TimeoutError:
            self.transcript += await self._last_events()
            raise Violation(STUCK, f"no reply in {PATIENCE} seconds ({cause})") from None
        finally:
            self.records.in_flight -= 1
            self.records.slowest = max(self.records.slowest, time.monotonic() - began)

    async def _last_events(self) -> list[str]:
        """For whoever has to find the cause. No verdict rests on it."""
        with suppress(RPCError):
            handle = self.client.temporal.get_workflow_handle(self.id)
            events = (await handle.fetch_history(rpc_timeout=timedelta(seconds=10))).events
            return [f"{e.event_time.ToJsonString()} {EventType.Name(e.event_type)}" for e in events[-12:]]
        return []

    async def come_back(self) -> None:
        """At the end, the first message still has its one reply, and the bot knows what it was told."""
        if self._first:
            once, first = self._first
            expect(await once() == first, REPEATED, "its first message, sent again, got another reply")
        if self.given:
            state = (await self.say("thanks")).state
            if "facts" in state:
                state = {fact["text"]: True for fact in state["facts"]}
            missing = {name: value for name, value in self.given.items() if state.get(name) != value}
            expect(not missing, LOST, f"it no longer holds {missing}, but {state}")
