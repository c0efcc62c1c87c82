"""One run of a flow from its top, and the only door to an effect."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from onlyif import limits
from onlyif.engine.merge import Merge
from onlyif.engine.records import Branch, Performed, Request
from onlyif.engine.replay.stepper import Halt, Stepper
from onlyif.engine.values import load
from onlyif.errors import DefinitionError
from onlyif.flow import context
from onlyif.flow.actions import Effect
from onlyif.flow.calls import Call, Result, digest, size_of
from onlyif.flow.flows import Flow
from onlyif.flow.state import State
from onlyif.flow.steps import Step


class GiveWay(Halt):
    """An effect is next, and a message is waiting that may change it."""


class Diverged(Halt):
    """The flow no longer agrees with an effect that was, or may have been, performed."""


class Unconfirmed(Halt):
    """An effect failed. It has a key, so it can safely be tried again."""


@dataclass
class FlowRun:
    flow: Flow
    request: Request
    stepper: Stepper
    now: datetime
    message: str
    recent: list[tuple[str, str]]
    has_model: bool
    correlation_id: str
    # What makes effect keys this conversation's own.
    scope: tuple[str, str]
    # The call keys of the effects that were started in this turn.
    started: list[str]
    corrected: bool
    waiting: bool
    spending_left: float
    path: list[Branch] = field(default_factory=list)
    performed: list[str] = field(default_factory=list)
    held: set[str] = field(default_factory=set)
    _reached: set[str] = field(default_factory=set)
    _branches: int = 0
    state: State = field(init=False)

    async def to_step(self) -> Step:
        self.state = load(self.flow, self.request.state)
        self.stepper.restart(self.request.number)
        outer = context.current.set(self)
        try:
            step = await self.flow.fn(self.state)
        finally:
            context.current.reset(outer)
        if not isinstance(step, Step):
            raise DefinitionError(
                f"{self.flow.name} returned no step. Return ask, confirm, reply, finish or handoff."
            )
        self._agree_with_earlier(None)
        if not self.flow.extract and self.flow.kind == "conversation":
            # Such a request may never close. The back end still knows the keys that are dropped here.
            self.request.effects = {k: done for k, done in self.request.effects.items() if k in self._reached}
        return step

    async def perform(self, call: Call) -> Result:
        return await self.stepper.perform(call)

    async def together(self, branches: list[Awaitable[Any]]) -> list[Any]:
        self._branches += 1
        try:
            return await self.stepper.together(branches)
        finally:
            self._branches -= 1

    async def perform_effect(self, effect: Effect[..., Any], arguments: dict[str, Any]) -> Any:
        if self._branches:
            raise DefinitionError(
                f"{effect.name} is awaited inside parallel or refine. Await it in the flow itself."
            )
        call = effect.call(arguments)
        identity = (
            [effect.identity(arguments)] if effect.once_per else [self.scope, self.request.number, call.args]
        )
        key = digest(effect.name, *identity, length=32)
        self._reached.add(key)
        earlier = self.request.effects.get(key)
        if earlier and earlier.result.outcome == "ok":
            return self._value(effect, earlier.result)

        for guard in effect.guards:
            values = {name: arguments[name] for name in guard.parameters}
            check = guard.check
            if not (check(**values) if callable(check) else context.confirmed(check.name, *values.values())):
                raise DefinitionError(
                    f"{effect.name} was reached although {guard.name} is false. Run `check`."
                )
        call.guards = [guard.name for guard in effect.guards]
        call.summary = f"guards held: {', '.join(call.guards)}" if call.guards else ""
        if effect.key_parameter:
            call.args[effect.key_parameter] = key
        if (result := self.stepper.identify(call)) is None:
            self._agree_with_earlier(effect.name)
            if set(self.started) - set(self.stepper.used):
                raise Diverged("the rule changed during this turn")
            if self.waiting:
                raise GiveWay
            result = await self.stepper.request(call)

        if result.outcome == "refused":
            self.request.effects.pop(key, None)
            # A yes is used once: it does not cover another try.
            for guard in effect.guards:
                if isinstance(guard.check, context.Confirmed):
                    self.request.confirmations.pop(guard.check.name, None)
            return self._value(effect, result)
        self.request.effects[key] = Performed(name=effect.name, result=result)
        self.request.acted_on, self.request.question = sorted({*self.request.acted_on, *self.held}), None
        if result.outcome != "ok":
            why = f"the outcome of {effect.name} is unknown: {result.cause}"
            raise Unconfirmed(why) if effect.key_parameter else Diverged(why)
        self.performed.append(effect.name)
        return self._value(effect, result)

    def _value(self, effect: Effect[..., Any], result: Result) -> Any:
        try:
            return effect.load_value(result)
        except ValidationError:
            raise Diverged(f"the recorded result of {effect.name} is not of its type") from None

    def _agree_with_earlier(self, next_effect: str | None) -> None:
        """An effect of this request that this run passed by must not be undone in words, or done again."""
        for key, earlier in self.request.effects.items():
            repeats = earlier.name == next_effect and (self.flow.extract or self.flow.kind == "job")
            if key not in self._reached and (self.corrected or repeats or earlier.result.outcome != "ok"):
                done = "was performed" if earlier.result.outcome == "ok" else "may have been performed"
                raise Diverged(f"{earlier.name} {done} on values that the flow no longer reaches")

    def remember(self, values: dict[str, Any]) -> None:
        if self._branches:
            raise DefinitionError(
                "remember is awaited inside parallel or refine. Await it in the flow itself."
            )
        merge = Merge(self.flow, self.request, self.now)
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
        vars(self.state).update(vars(load(self.flow, self.request.state)))

    def declined(self, name: str, values: tuple[Any, ...]) -> bool:
        raise NotImplementedError

    def event(self, name: str, key: str) -> Any:
        raise NotImplementedError

    def confirmed(self, yes: context.Confirmed) -> bool:
        name, values = yes.name, yes.values
        if name not in self.request.confirmations:
            return False
        shown = iter(self.request.confirmations[name])
        if holds := all(digest(value) in shown for value in values):
            self.held.add(name)
        return holds

    def note_branch(self, function: str, condition: str, verdict: bool) -> None:
        self.path.append((function, condition, verdict))
