"""One run of a flow from its top."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from onlyif import limits
from onlyif.engine.dialogue import effects, events, journal, questions
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.awaiting import Awaiting
from onlyif.engine.execute.gate import Gate, Relied, Terms
from onlyif.engine.execute.halts import Reached
from onlyif.engine.execute.replaying import Replaying, without_its_bill
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Branch, Question, Request
from onlyif.engine.stepper import Halt
from onlyif.engine.values import load
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.actions import Effect, Lookup
from onlyif.flow.calls import Call, Result, size_of
from onlyif.flow.steps import WAITING_KINDS, Step, awaited_label
from onlyif.flow.trip import is_json, require_same


@dataclass(frozen=True)
class Occasion:
    """What a flow runs for: the text of the message being answered, and when that came."""

    text: str
    now: datetime


class FlowRun:
    """What `now()`, `confirmed()`, a lookup and an effect talk to while the flow runs."""

    def __init__(
        self, requests: Requests, request: Request, occasion: Occasion, terms: Terms, gate: type[Gate] = Gate
    ) -> None:
        turn = requests.turn
        self.requests, self.request, self.turn, self.flow = requests, request, turn, turn.flow_of(request)
        self.message, self.recent = occasion.text, list(requests.conversation.memory.recent)
        self.has_model, self.spending_left = turn.has_model, turn.spending_left
        self.correlation_id = turn.message.trace.get("correlation_id") or turn.id
        self.conversation_id = turn.id
        self.replaying = Replaying(turn, request, terms.binding, occasion.now)
        self.gate = gate(requests, request, self.replaying, terms)
        self.state = load(self.flow, request.state)
        self.awaiting = Awaiting(self)
        self.path: list[Branch] = []
        # How long the path was when the run last came to an effect.
        self.path_at_effect: int | None = None
        # The noes that the flow has seen through `declined`, and the times that `now()` has given it.
        self.noes_seen: list[Question] = []
        self.times_seen: set[datetime] = set()
        self.missing_events: list[tuple[str, str]] = []
        self._results: list[tuple[Call, Result]] = []
        self._branches = 0

    @contextmanager
    def _running(self) -> Iterator[None]:
        self.turn.stepper.restart(self.request.number, self.request.results)
        outer = context.current.set(self)
        try:
            yield
        finally:
            context.current.reset(outer)
            self.gate.close()

    async def to_step(self) -> Step:
        """This is all that a trial does."""
        with self._running():
            try:
                step = await self.flow.fn(self.state)
            except Reached as reached:
                step = reached.step
        if not isinstance(step, Step):
            raise DefinitionError(
                f"{self.flow.name} returned no step. Return ask, confirm, finish or another."
            )
        self.gate.check_agreement()
        return step

    async def for_real(self) -> Step:
        """Run to the step, and leave the request what its later runs need."""
        request = self.request
        try:
            step = await self.to_step()
        except (Exception, Halt):
            journal.keep_results(request, request.results | self._worth_keeping(None))
            await self.replaying.read_what_effects_left()
            raise
        journal.keep_results(request, self._worth_keeping(step))
        events.note_read(self.gate.events_read, request)
        if kind_of(self.flow).reads_text and step.kind in ("reply", "ask"):
            # This message's work is done, and the next one's is new.
            journal.clear(request)
            questions.forget_answers(request)
            effects.end_message(
                request, self.replaying.reached if step.kind == "reply" else set(request.order)
            )
        elif step.kind != "finish":
            await self.replaying.read_what_effects_left()
        return step

    async def undo(self) -> None:
        with self._running():
            await self.gate.undo_all()

    def _worth_keeping(self, step: Step | None) -> dict[str, Result]:
        """The results that later runs get again, as far as they fit.

        A prompt that led to a question for consent, or to an effect, must not answer otherwise the next time.
        A job also keeps the others, and its lookups, but nobody is asked or kept waiting on stale facts.
        """
        request, is_job = self.request, not self.turn.kind.has_customer
        settled = questions.seeks_consent(request) or (step and step.kind in ("confirm", *WAITING_KINDS))
        kept, room = {}, limits.STATE_BYTES
        for call, result in self._results if settled or request.effects or is_job else ():
            action = self.turn.app.actions.get(call.name)
            stale_is_fine = (
                is_job
                and not (settled or request.waiting)
                and isinstance(action, Lookup)
                and not action.fresh
            )
            if result.outcome != "failed" and (call.kind == "prompt" or stale_is_fine):
                bare = without_its_bill(result)
                if (room := room - size_of(bare)) > 0:
                    kept[call.key] = bare
        return kept

    @property
    def now(self) -> datetime:
        if self.gate.is_judging:
            return self.turn.now
        self.times_seen.add(now := self.replaying.now)
        return now

    async def perform(self, call: Call) -> Result:
        self._results.append((call, result := await self.replaying.perform(call)))
        return result

    async def together(self, branches: list[Awaitable[Any]]) -> list[Any]:
        self._branches += 1
        try:
            return await self.turn.stepper.together(branches)
        finally:
            self._branches -= 1

    def _alone(self, what: str) -> None:
        if self._branches:
            raise DefinitionError(
                f"{what} is awaited inside parallel or refine. Await it in the flow itself."
            )

    async def perform_effect(
        self, effect: Effect[..., Any], arguments: dict[str, Any], is_attempt: bool = False
    ) -> Any:
        self._alone(effect.name)
        self.path_at_effect = len(self.path)
        return await self.gate.perform(effect, arguments, is_attempt)

    def require_guards(self, lookup: Lookup[..., Any], call: Call) -> None:
        self.gate.require_guards(lookup, call)

    def await_step(self, step: Step, function: str) -> Any:
        self._alone(f"The step {step.instruction or step.name}")
        if not step.can_be_answered:
            raise Reached(step)
        label = awaited_label("instruct" if step.instruction else step.kind, step.instruction or step.name)
        try:
            answer = self.awaiting.answer_to(step)
        except Reached:
            self.note_branch(function, label, False)
            raise
        self.note_branch(function, label, True)
        return answer

    def remember(self, values: dict[str, Any]) -> None:
        self._alone("remember")
        merge = self.requests.merge(self.request)
        for name, value in values.items():
            if name not in self.flow.fields:
                raise DefinitionError(f"remember({name}=...) names no field of {self.flow.state.__name__}.")
            size = size_of([self.request.state, value])
            limits.within(
                f"The state with {name}", size, limits.STATE_BYTES, "bytes", "Save it as an Attachment."
            )
            try:
                merge.put(name, value, set(values))
            except ValueError as error:
                raise DefinitionError(
                    f"remember({name}=...) got a value that is not valid: {error}."
                ) from None
        state = load(self.flow, self.request.state)
        for name, value in values.items():
            if not is_json(value):
                require_same(value, getattr(state, name), f"remember({name}=...)")
        vars(self.state).update(vars(state))

    def confirmed(self, yes: context.Confirmed) -> bool:
        return self.gate.is_agreed(yes)

    def declined(self, name: str, values: tuple[Any, ...]) -> bool:
        # A flow that looks for a no to this question may put it again with other values.
        self.noes_seen += questions.noes(self.request, name)
        noes = questions.noes(self.request, name, values)
        return any(not questions.is_for_later_item(self.request, no, self.replaying.reached) for no in noes)

    def event(self, name: str, key: str) -> Any:
        name, key = events.identity(name, key)
        found = events.find(
            self.requests.conversation, name, key, self.request.number, self.replaying.reached
        )
        if found is None:
            self.note_missing(name, key)
            return None
        self.gate.relied_on.append(Relied(event=found))
        return events.typed(self.turn.entry, name, found.model_copy(deep=True).data)

    def note_missing(self, name: str, key: str) -> None:
        if (name, key) not in self.missing_events:
            self.missing_events.append((name, key))

    def note_branch(self, function: str, condition: str, verdict: bool) -> None:
        self.path.append((function, condition, verdict))
