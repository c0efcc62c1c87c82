"""What one run is given of the past. Up to a performed effect, it gets the same clock and the same prompts.

Lookups there are read again, but hide what the request's own effects have changed: while one still gives
what it gave straight after them, the flow gets what it gave before.
"""

from collections import Counter
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from onlyif.engine.context import Turn
from onlyif.engine.dialogue import journal
from onlyif.engine.records import Mark, Read, Request
from onlyif.errors import DefinitionError
from onlyif.flow.actions import Lookup
from onlyif.flow.calls import Call, Result, digest


def without_its_bill(result: Result) -> Result:
    return result.model_copy(update={"attempts": [], "cost_usd": None, "unbilled_usd": 0})


@dataclass
class Replaying:
    turn: Turn
    request: Request
    # The keys of the marks that this run is expected to reach.
    binding: Set[str]
    real_now: datetime
    # The keys of the effects that it has come to.
    reached: set[str] = field(default_factory=set)
    # The names of the lookups whose value was hidden, and of those that somebody else has changed.
    hidden: list[str] = field(default_factory=list)
    moved: set[str] = field(default_factory=set)
    has_committed: bool = False
    # By name, arguments and occurrence.
    _reads: dict[str, Read] = field(default_factory=dict)
    _calls: dict[str, Call] = field(default_factory=dict)
    _seen: Counter[str] = field(default_factory=Counter)
    _refusals: dict[str, Result] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._found_state = self.request.state

    @property
    def _marks_ahead(self) -> list[Mark]:
        marks = self.request.journal.marks
        return [mark for mark in marks if mark.key in self.binding and mark.key not in self.reached]

    @property
    def next_mark(self) -> Mark | None:
        """The next that has committed what comes before it."""
        return next((mark for mark in self._marks_ahead if not mark.clock_only), None)

    @property
    def now(self) -> datetime:
        return self.turn.local(ahead[0].at) if (ahead := self._marks_ahead) else self.real_now

    @property
    def _is_above_open_instruction(self) -> bool:
        """What changes while the customer follows it counts as the request's own doing."""
        question = self.request.question
        return question is not None and any(mark.key == question.instruction for mark in self._marks_ahead)

    def fix_clock(self, key: str) -> None:
        if not any(mark.key == key for mark in self._marks_ahead):
            journal.fix_clock(self.request, key, self.now)
        self.binding = {*self.binding, key}
        self.reached.add(key)

    @property
    def saw_fresh_change(self) -> bool:
        return any(getattr(self.turn.app.actions.get(name), "fresh", False) for name in self.moved)

    async def perform(self, call: Call) -> Result:
        known = self.turn.stepper.identify(call)
        if call.kind not in ("lookup", "prompt"):
            return known or await self.turn.stepper.request(call)
        stem = f"{call.name}:{digest(call.args)}"
        self._seen[stem] += 1
        name = f"{stem}:{self._seen[stem]}"
        committed = self.request.journal.reads.get(name) if self.next_mark else None
        if committed and committed.result and not self._is_read_again(call, committed):
            self._reads[name] = committed
            return committed.result

        result = known or await self.turn.stepper.request(call)
        given = digest(result.value)
        if committed and result.outcome == "ok":
            is_own_doing = committed.result is not None and self._is_above_open_instruction
            if given not in (committed.before, committed.after) and not is_own_doing:
                self.moved.add(call.name)
            elif committed.result and committed.result.value != result.value:
                self.hidden.append(call.name)
                result = committed.result
        is_fresh = getattr(self.turn.app.actions.get(call.name), "fresh", False)
        self._reads[name] = Read(result=None if is_fresh else without_its_bill(result), before=given)
        self._calls[name] = call
        return result

    def _is_read_again(self, call: Call, read: Read) -> bool:
        """A lookup that was down stays down, for the effect that its failure chose."""
        lookup = self.turn.app.actions.get(call.name)
        succeeded = read.result is not None and read.result.outcome == "ok"
        return isinstance(lookup, Lookup) and not lookup.pinned and succeeded

    def committed_refusal(self, key: str) -> Result | None:
        refusal = self.request.journal.refusals.get(key) if self.next_mark else None
        if refusal:
            self._refusals[key] = refusal
        return refusal

    def note_refusal(self, key: str, refusal: Result) -> None:
        self._refusals[key] = refusal

    def commit(self, key: str) -> None:
        """All that this run has read so far is what later runs get, up to here."""
        reads, refusals, stored = dict(self._reads), dict(self._refusals), self.request.journal
        if self.next_mark:
            # It comes before an effect that was performed earlier, whose reads this run has yet to make.
            reads, refusals = stored.reads | reads, stored.refusals | refusals
        self.binding = {*self.binding, key}
        journal.commit(self.request, key, self.now, self.binding, reads, refusals, self._found_state)
        self.has_committed = True

    async def read_what_effects_left(self) -> None:
        """Straight after a run that committed, for a request that will run again."""
        stepper, request = self.turn.stepper, self.request
        # A job that reuses a lookup after an `ask` will not read it again.
        watched = {
            name: call
            for name, call in self._calls.items()
            if (read := request.journal.reads.get(name))
            and self._is_read_again(call, read)
            and call.key not in request.results
        }
        if not (self.has_committed and watched):
            return
        distinct: dict[Any, Call] = {
            digest(call.name, call.args): call.model_copy() for call in watched.values()
        }
        stepper.restart(f"{request.number} after {digest(sorted(self.reached), request.unsettled)}")
        # The turn may have used up its calls. Then the lookups hide nothing.
        with suppress(DefinitionError):
            results = await stepper.together([*map(stepper.perform, distinct.values())])
            left = {
                same: result for same, result in zip(distinct, results, strict=True) if result.outcome == "ok"
            }
            journal.note_what_effects_left(
                request,
                {
                    name: digest(left[same].value)
                    for name, call in watched.items()
                    if (same := digest(call.name, call.args)) in left
                },
            )
