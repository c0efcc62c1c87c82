"""Running a coroutine from its top against the answers known so far, with no event loop."""

from collections import Counter
from collections.abc import Awaitable, Generator, Mapping
from contextvars import copy_context
from typing import Any

from onlyif import limits
from onlyif.errors import DefinitionError
from onlyif.flow.calls import Call, Result, digest, size_of


class Halt(BaseException):
    """The engine stops a flow. It is no `Exception`, so an author's helper cannot swallow it."""


class OverLimit(Halt):
    """The next model call would pass the spending limit."""


class _Unanswered:
    def __await__(self) -> Generator["_Unanswered", None, None]:
        yield self


UNANSWERED = _Unanswered()


def step(branch: Awaitable[Any]) -> Any:
    """The branch's value, or UNANSWERED if it reached a call that has no result yet."""

    async def run() -> Any:
        return await branch

    coroutine, context = run(), copy_context()
    try:
        waiting_on = context.run(coroutine.send, None)
    except StopIteration as done:
        return done.value
    context.run(coroutine.close)
    if waiting_on is not UNANSWERED:
        raise DefinitionError(
            "A flow awaited something other than a prompt, lookup or effect. Move I/O into a @lookup."
        )
    return UNANSWERED


class Stepper:
    """Answers calls by name, arguments and occurrence, never by position, and collects the unanswered."""

    def __init__(self, answers: Mapping[str, Result], budget: float, rounds: int, size: int) -> None:
        """`rounds` and `size` are the decisions and the bytes of history that the turn has taken so far."""
        self.answers, self.budget = answers, budget
        self.exhausted = None
        if rounds >= limits.DECISIONS:
            self.exhausted = f"The turn took {limits.DECISIONS} rounds of calls, the limit, without a step."
        elif size >= limits.TURN_BYTES:
            self.exhausted = (
                f"The turn's calls passed {limits.TURN_BYTES:,} bytes, the limit. "
                "Return less from each, or `save` the data and pass the reference."
            )
        self.pending: list[Call] = []
        self.used: dict[str, Call] = {}
        self._room = limits.DECISION_BYTES
        self.restart(0)

    def restart(self, scope: int | str, known: Mapping[str, Result] | None = None) -> None:
        """Before a run from the top. The same scope gets the same answers; another reads afresh.

        `known` holds results from earlier turns, which stand in for calls.
        """
        self._scope, self._known = scope, known or {}
        self._seen: Counter[str] = Counter()

    def identify(self, call: Call) -> Result | None:
        """Give the call its key, and its result if there is one."""
        stem = f"{call.name}:{digest(self._scope, call.args)}"
        call.key = f"{stem}:{self._seen[stem]}"
        self._seen[stem] += 1
        if call.key in self.answers:
            self.used[call.key] = call
        return self.answers.get(call.key) or self._known.get(call.key)

    async def perform(self, call: Call) -> Result:
        return self.identify(call) or await self.request(call)

    async def request(self, call: Call) -> Result:
        if self.exhausted and call.kind != "delivery":
            raise DefinitionError(self.exhausted)
        if call.kind == "claim" and any(
            c.kind == "claim" and c.args != call.args for c in (*self.used.values(), *self.pending)
        ):
            raise DefinitionError("A turn may claim one key, since two could deadlock. Join them into one.")
        if call.kind == "prompt" and self.budget <= 0:
            raise OverLimit
        size = size_of(call.args)
        limits.within(
            f"The input of {call.name}", size, limits.CALL_BYTES, "bytes", "Pass an Attachment instead."
        )
        # What does not fit is asked for again by the next decision.
        if len(self.pending) < limits.CALLS_AT_ONCE and size <= self._room:
            self.pending.append(call)
            self._room -= size
        await UNANSWERED
        raise AssertionError("a stepped coroutine is never resumed")

    async def together(self, branches: list[Awaitable[Any]]) -> list[Any]:
        values, errors, before, room = [], [], len(self.pending), self._room
        for branch in branches:
            try:
                values.append(step(branch))
            except (Exception, Halt) as error:
                errors.append(error)
        if errors:
            self.pending, self._room = self.pending[:before], room
            raise errors[0]
        if any(value is UNANSWERED for value in values):
            await UNANSWERED
        return values
