"""The only door to an effect. It opens if every guard holds, the yeses still stand, and nothing repeats."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from onlyif.engine.app import effects_of
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import consent, effects
from onlyif.engine.records import Performed, Request
from onlyif.engine.replay.stepper import Halt
from onlyif.errors import DefinitionError
from onlyif.flow.actions import Effect, Guard
from onlyif.flow.calls import Call, Result, digest
from onlyif.flow.context import Confirmed

AnyEffect = Effect[..., Any]


class MessageWaiting(Halt):
    """An effect is next, and a message has arrived that may change it."""


class NeedsReview(Halt):
    """An effect is next, and the customer has yet to see the values that were read from their words."""


class NeedsPerson(Halt):
    """Going on could repeat an effect, or contradict one."""


class Diverged(NeedsPerson):
    """The flow no longer agrees with an effect that was, or may have been, performed."""


class OutcomeUnknown(Halt):
    """An effect failed. It has a key, so it can safely be tried again."""


class NotInTrial(Halt):
    """A trial has reached an effect with no recorded result."""


@dataclass
class Gate:
    """For one run of one request's flow."""

    turn: Turn
    request: Request
    # The names of the effects performed in this turn, which the gate adds to.
    performed: list[str]
    trial: bool = False
    # From the trials: values that no effect may get, since the customer agreed to others in their place.
    unseen: Set[str] = frozenset()
    reached: set[str] = field(default_factory=set)
    _refused: list[tuple[str, AnyEffect]] = field(default_factory=list)

    async def perform(self, effect: AnyEffect, arguments: dict[str, Any]) -> Any:
        call = effect.call(arguments)
        key = self._key(effect, call, arguments)
        self.reached.add(key)
        earlier = self.request.effects.get(key)
        if earlier and not earlier.unknown:
            return self._value(effect, earlier.result)
        if self.trial:
            raise NotInTrial
        if earlier and not effect.key_parameter:
            raise NeedsPerson(f"the outcome of {effect.name} is unknown, and it has no key to try again with")

        if (result := self._admit(effect, call, key)) is None:
            self._check_new(effect, call, retry=earlier is not None)
            result = await self.turn.stepper.request(call)
        consent.spend(self.request, key, self.turn.number)
        if result.outcome == "refused":
            self._refused.append((key, effect))
            return self._value(effect, result)
        self.request.question = None
        self._record(call, result)
        if result.outcome == "failed":
            why = f"the outcome of {effect.name} is unknown: {result.cause}"
            raise OutcomeUnknown(why) if effect.key_parameter else NeedsPerson(why)
        return self._value(effect, result)

    def close(self) -> None:
        """However the run ended. Until now a refused effect's yes has held, for the other items of a loop."""
        for key, effect in self._refused:
            if not (record := self.request.effects.get(key)) or record.unknown:
                effects.not_done(self.request, key, effect)

    async def undo_all(self) -> None:
        """Take back the request's effects, newest first. If any of them cannot be, none is touched."""
        request = self.request
        undone = {record.undoes for record in request.effects.values() if not record.unknown}
        standing = [
            key for key in reversed(request.order) if not (request.effects[key].undoes or key in undone)
        ]
        if request.unsettled:
            raise NeedsPerson(
                f"the outcome of {min(request.unsettled.values())} is unknown, so it cannot be undone"
            )
        for key, (undo, call) in [(key, self._undo_of(request.effects[key])) for key in standing]:
            result = self._admit(undo, call, digest(undo.name, "undo", key, length=32))
            result = result or await self.turn.stepper.request(call)
            if result.outcome != "refused":
                self._record(call, result, undoes=key)
            if result.outcome in ("refused", "failed"):
                left = ", ".join(request.effects[one].name for one in standing[standing.index(key) :])
                why = result.cause or result.value
                raise NeedsPerson(f"still to be taken back: {left}. The undo {undo.name} failed: {why}")

    def has_undo(self) -> bool:
        names = [record.name for record in self.request.effects.values()]
        return any((effect := effects.effect_named(self.turn.app, name)) and effect.undo for name in names)

    def check_agreement(self, next_effect: str | None = None) -> None:
        """An effect of this request that this run passed by must not be denied in words, or done again."""
        known = effects_of(self.turn.flow_of(self.request))
        for key, earlier in self.request.effects.items():
            if self.trial or key in self.reached or earlier.past or earlier.undoes:
                continue
            done = "may have been performed" if earlier.unknown else "was performed"
            if next_effect and earlier.name not in known:
                raise NeedsPerson(f"{earlier.name} {done}, and the flow no longer has it. Was it renamed?")
            if earlier.unknown or self.request.before_correction or earlier.name == next_effect:
                raise Diverged(f"{earlier.name} {done} on values that the flow no longer reaches")

    def _key(self, effect: AnyEffect, call: Call, arguments: dict[str, Any]) -> str:
        if effect.once_per:
            return digest(effect.name, effect.identity(arguments), length=32)
        key = digest(effect.name, (self.turn.id, self.turn.origin), self.request.number, call.args, length=32)
        # A release may have added a parameter or a field with a default since the effect was started.
        for old_key, earlier in self.request.effects.items() if key not in self.request.effects else ():
            if earlier.name == effect.name and earlier.args is not None and old_key not in self.reached:
                with suppress(ValidationError, TypeError, DefinitionError):
                    if effect.call(effect.bind(**effect.load_arguments(earlier.args))).args == call.args:
                        return old_key
        return key

    def _admit(self, effect: AnyEffect, call: Call, key: str) -> Result | None:
        """Judge the guards, and complete the call. Gives its result, if this turn has already made it."""
        for guard in effect.guards:
            if self._holds(guard, effect, call):
                continue
            if isinstance(guard.check, Confirmed) and consent.any_spent(self.request):
                # A spent yes is not tried again, so the flow could not tell that its values have changed.
                raise NeedsPerson(f"{effect.name} was not started, since its values are not those of the yes")
            raise DefinitionError(
                f"{effect.name} was reached although {guard.name} is false. A guard passes only by "
                "returning True. Run `check`."
            )
        call.guards, call.record = [guard.name for guard in effect.guards], (self.request.number, key)
        call.summary = f"guards held: {', '.join(call.guards)}" if call.guards else ""
        if effect.key_parameter:
            call.args[effect.key_parameter] = key
        return self.turn.stepper.identify(call)

    def _holds(self, guard: Guard, effect: AnyEffect, call: Call) -> bool:
        """A guard gets the values as the effect's function will: read back from the call's JSON."""
        args = {name: call.args[name] for name in guard.parameters}
        if isinstance(guard.check, Confirmed):
            values = tuple(call.args[name] for name in guard.parameters)
            return consent.holds(
                self.request, Confirmed(guard.check.name, values, guard.check.kind), guard.parameters
            )
        verdict = guard.check(**effect.load_arguments(args))
        return bool(verdict) if isinstance(verdict, Confirmed) else verdict is True

    def _check_new(self, effect: AnyEffect, call: Call, retry: bool) -> None:
        turn, request = self.turn, self.request
        self.check_agreement(effect.name)
        if request.needs_review and not retry:
            raise NeedsReview
        if any(started.key not in turn.stepper.used for started in turn.started):
            raise NeedsPerson("the rule changed during this turn")
        if not retry and (why := consent.objection(request, call.args, self.unseen, turn.number, turn.now)):
            raise NeedsPerson(f"{effect.name} was not started, since {why}")
        if turn.message_waiting and turn.message.kind == "say" and turn.kind.has_customer:
            raise MessageWaiting

    def _record(self, call: Call, result: Result, undoes: str | None = None) -> None:
        effects.record(self.request, call, result, self.turn.app, undoes)
        self.performed += [] if result.outcome == "failed" else [call.name]

    def _value(self, effect: AnyEffect, result: Result) -> Any:
        try:
            return effect.load_value(result)
        except (ValidationError, DefinitionError):
            why = result.cause or "it is not of the declared type"
            raise NeedsPerson(f"{effect.name} was performed, but its result cannot be used: {why}") from None

    def _undo_of(self, record: Performed) -> tuple[AnyEffect, Call]:
        effect = effects.effect_named(self.turn.app, record.name)
        if not (effect and effect.undo) or record.args is None:
            raise NeedsPerson(f"{record.name} was performed, and has no undo")
        known = effect.bind(**effect.load_arguments(record.args))
        wanted = effect.undo.signature.parameters
        if "result" in wanted:
            known["result"] = self._value(effect, record.result)
        arguments = effect.undo.bind(**{name: value for name, value in known.items() if name in wanted})
        return effect.undo, effect.undo.call(arguments)
