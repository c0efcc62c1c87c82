"""The only door to an effect. It opens if every guard holds, the yeses still stand, and nothing repeats."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from onlyif.engine.app import effects_of
from onlyif.engine.dialogue import backlog, effects, events, questions
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.halts import (
    MessageOnItsWay,
    MessageWaiting,
    NeedsAnotherYes,
    NeedsPerson,
    NeedsReview,
    NotInTrial,
    OutcomeUnknown,
    Reached,
    passed_by,
)
from onlyif.engine.execute.keys import Keyed, Keys, has_arguments
from onlyif.engine.execute.replaying import Replaying
from onlyif.engine.records import Event, Performed, Question, Request
from onlyif.engine.values import root
from onlyif.errors import DefinitionError
from onlyif.flow.actions import Action, Effect, Guard
from onlyif.flow.calls import Call, Result, digest, dump
from onlyif.flow.context import Confirmed
from onlyif.flow.step_wording import EngineStep

AnyAction = Action[..., Any]
AnyEffect = Effect[..., Any]


@dataclass(frozen=True)
class Terms:
    """What the trials before a run have found."""

    # The keys of the marks that it reaches, and of all the performed effects that it does.
    binding: Set[str] = frozenset()
    will_reach: Set[str] = frozenset()
    # Approvals that could not be tried, since the flow asks the customer something first.
    untried: tuple[Question, ...] = ()
    # Why a spent yes covers no new effect.
    outdated: str | None = None


@dataclass(frozen=True)
class Relied:
    """The yeses that made one test true, or an event that was read."""

    yeses: list[Question] = field(default_factory=list)
    event: Event | None = None
    by_guard: bool = False


class Gate:
    """For one run of one request's flow."""

    def __init__(self, requests: Requests, request: Request, replaying: Replaying, terms: Terms) -> None:
        self.turn, self.conversation, self.request = requests.turn, requests.conversation, request
        self.requests = requests
        self.replaying, self.terms, self.keys = replaying, terms, Keys(requests.turn, request)
        # A guard is being judged, so the clock is the real one.
        self.is_judging = False
        self.relied_on: list[Relied] = []
        # By an effect's key: how much the run had relied on when it passed that effect.
        self._relied_by: dict[str, int] = {}
        # The key of each refused effect, and the yeses on which its guards held, if they were all judged.
        self._refused: list[tuple[str, AnyEffect, list[Question] | None]] = []

    @property
    def events_read(self) -> list[Event]:
        return [relied.event for relied in self.relied_on if relied.event]

    @property
    def approvals_read(self) -> list[Question]:
        return [yes for relied in self.relied_on for yes in relied.yeses if yes.kind == "approval"]

    def is_agreed(self, wanted: Confirmed, names: tuple[str, ...] = ()) -> bool:
        return self.rely_on(questions.covering(self.request, wanted, names))

    def rely_on(self, given: list[Question]) -> bool:
        """False if none of these yeses counts in this run."""
        yeses = [yes for yes in given if yes not in self.terms.untried]
        if yeses:
            self.relied_on.append(Relied(yeses, by_guard=self.is_judging))
        return bool(yeses)

    async def perform(self, effect: AnyEffect, arguments: dict[str, Any], is_attempt: bool = False) -> Any:
        call = effect.call(arguments)
        keyed = self.keys.next_for(effect, call, arguments)
        earlier = self.request.effects.get(keyed.key)
        if earlier and self._is_too_late(effect, call, earlier):
            raise Reached(EngineStep("reply", "already_done"))
        self.replaying.reached.add(keyed.key)
        if earlier and not earlier.unknown:
            result = earlier.result
        else:
            refusal = self.replaying.committed_refusal(keyed.key)
            # One whose outcome is unknown may have been done, so no guard can call it refused.
            if is_attempt and not (refusal or earlier):
                refusal = self._refusal_by_guard(effect, call, keyed.key)
            result = refusal or await self.start(effect, call, keyed)
        self._relied_by[keyed.key] = len(self.relied_on)
        return self._value(effect, result)

    def _refusal_by_guard(self, effect: AnyEffect, call: Call, key: str) -> Result | None:
        """For `attempt`. Like a refusal by the back end, it uses up a yes that `only_if` names."""
        functions = [guard for guard in effect.guards if not isinstance(guard.check, Confirmed)]
        false = next((guard for guard in functions if not self._holds(guard, effect, call)), None)
        if false is None:
            return None
        refusal = Result(outcome="refused", value=false.name)
        self.replaying.note_refusal(key, refusal)
        if len(functions) < len(effect.guards):
            questions.spend(self.request, key, self.turn.number, except_for=self.terms.untried)
            self._refused.append((key, effect, None))
        return refusal

    async def start(self, effect: AnyEffect, call: Call, keyed: Keyed) -> Result:
        request, key = self.request, keyed.key
        is_retry = key in request.effects
        if is_retry and not effect.key_parameter:
            raise NeedsPerson(f"the outcome of {effect.name} is unknown, and it has no key to try again with")
        relied_before = len(self.relied_on)
        if (result := self._admit(effect, call, key)) is None:
            await self._check_new(effect, call, keyed, is_retry)
            result = await self.turn.stepper.request(call)
        questions.spend(request, key, self.turn.number, except_for=self.terms.untried)
        if result.outcome == "refused":
            effects.note_refusal(request, key, result)
            self.replaying.note_refusal(key, result)
            judged = [yes for relied in self.relied_on[relied_before:] for yes in relied.yeses]
            self._refused.append((key, effect, judged))
            return result
        self._record(call, result, occurrence=keyed.occurrence, stem=keyed.stem)
        events.use(self.events_read, request, key)
        self.replaying.commit(key)
        if result.outcome == "failed":
            why = f"the outcome of {effect.name} is unknown: {result.cause}"
            raise OutcomeUnknown(why) if effect.key_parameter else NeedsPerson(why)
        return result

    def close(self) -> None:
        """However the run ended. Until now a refused effect's yes has held, for the other items of a loop."""
        for key, effect, judged in self._refused:
            # A refusal that a later effect has committed keeps its yes spent.
            is_committed = key in self.request.journal.refusals
            effects.not_done(self.conversation, self.request, key, effect, is_committed, judged)
            if is_committed:
                effects.keep_refused_key(self.request, key)

    async def undo_all(self) -> None:
        """Take back the request's effects, newest first. If any of them cannot be, none is touched."""
        request = self.request
        undone = {record.undoes for record in request.effects.values() if not record.unknown}
        left = {*undone, *effects.meant_to_stand(request, self.turn.app)}
        standing = [
            key for key in reversed(request.order) if not (request.effects[key].undoes or key in left)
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
                names = ", ".join(request.effects[one].name for one in standing[standing.index(key) :])
                why = result.cause or result.value
                raise NeedsPerson(f"still to be taken back: {names}. The undo {undo.name} failed: {why}")

    def check_agreement(self, next_effect: str | None = None) -> None:
        """An effect of this request that this run passes by must not be left unknown, or done again."""
        known = effects_of(self.turn.flow_of(self.request))
        for key in self.request.standing:
            earlier, is_ahead = self.request.effects[key], next_effect and key in self.terms.will_reach
            if key in self.replaying.reached or is_ahead:
                continue
            is_gone = bool(next_effect) and earlier.name not in known
            if is_gone or earlier.unknown or earlier.name == next_effect:
                raise passed_by(earlier, sorted(self.replaying.moved)[:1], is_gone)

    def _is_too_late(self, effect: AnyEffect, call: Call, earlier: Performed) -> bool:
        """A `once_per` effect keeps its key, whatever the customer now asks it to do."""
        asks_anew = earlier.past or self.request.before_correction
        differs = effect.once_per and earlier.args is not None and not has_arguments(earlier, effect, call)
        return bool(asks_anew and differs)

    def require_guards(self, action: AnyAction, call: Call) -> None:
        for guard in action.guards:
            if not self._holds(guard, action, call):
                raise self._refusal_for(guard, action)

    def _admit(self, effect: AnyEffect, call: Call, key: str) -> Result | None:
        """Judge the guards, and complete the call. Gives its result, if this turn has already made it."""
        self.require_guards(effect, call)
        call.guards, call.record = [guard.name for guard in effect.guards], (self.request.number, key)
        call.summary = f"guards held: {', '.join(call.guards)}" if call.guards else ""
        if effect.key_parameter:
            call.args[effect.key_parameter] = key
        return self.turn.stepper.identify(call)

    def _refusal_for(self, guard: Guard, effect: AnyAction) -> BaseException:
        if isinstance(guard.check, Confirmed) and questions.any_spent(self.request):
            # A spent yes is not tried again, so the flow could not tell that its values have changed.
            return NeedsPerson(f"{effect.name} was not started, since its values are not those of the yes")
        if any(mark.at != self.turn.now for mark in self.request.journal.marks):
            # The flow tested it on the clock of an earlier turn.
            return NeedsPerson(f"{effect.name} was not started, since {guard.name} no longer holds")
        return DefinitionError(
            f"{effect.name} was reached although {guard.name} is false. A guard passes only by "
            "returning True. Run `check`."
        )

    def _holds(self, guard: Guard, effect: AnyAction, call: Call) -> bool:
        """A guard gets the values as the effect's function will: read back from the call's JSON."""
        args = {name: call.args[name] for name in map(root, guard.parameters)}
        self.is_judging = True
        try:
            if isinstance(guard.check, Confirmed):
                parts = guard.values_in(effect.load_arguments(args))
                values = tuple(args.get(path, part) for path, part in parts.items())
                return self.is_agreed(Confirmed(guard.check.name, values, guard.check.kind), guard.parameters)
            verdict = guard.check(**effect.load_arguments(args))
            return bool(verdict) if isinstance(verdict, Confirmed) else verdict is True
        finally:
            self.is_judging = False

    async def _check_new(self, effect: AnyEffect, call: Call, keyed: Keyed, is_retry: bool) -> None:
        turn, request = self.turn, self.request
        self.check_agreement(effect.name)
        if request.maybe_withdrawn == "hold" or (request.needs_review and not is_retry):
            raise NeedsReview
        if not is_retry:
            if why := questions.objection(request, call.args, turn.number, turn.now) or self.terms.outdated:
                raise NeedsPerson(f"{effect.name} was not started, since {why}")
            self._check_repeat(keyed)
        # After the other checks, since a request that they stop may be followed by one that has an effect.
        if any(started.key not in turn.stepper.used for started in turn.started):
            raise NeedsPerson("the rule changed during this turn")
        if self.requests.can_be_interrupted(request):
            await self._let_customer_go_first()

    def _check_repeat(self, keyed: Keyed) -> None:
        """A yes, an approval or an event covers one occurrence, unless its question showed the list."""
        since_last = self.relied_on[self._relied_by[keyed.earlier[-1]] :] if keyed.earlier else []
        performed = [key for key in keyed.earlier if key in self.request.effects]
        covering = [one for one in since_last if questions.covers_another(one.yeses, performed)]
        for relied in since_last if performed else ():
            if (event := relied.event) and self.request.number in event.used_by:
                until = self.request.schedule.deadline and self.request.schedule.deadline.at
                raise Reached(EngineStep("wait", event.name, key=event.key, until=until or None))
            if relied.yeses and relied not in covering:
                # One that was given above the loop need not be given again, if another covers this item.
                kind = relied.yeses[0].kind
                if not (relied.by_guard and any(one.yeses[0].kind == kind for one in covering)):
                    raise NeedsAnotherYes(relied.yeses[-1])

    async def _let_customer_go_first(self) -> None:
        """A withdrawal that was accepted before the effect started wins."""
        turn, channel = self.turn, self.conversation.channel
        if channel and turn.message.kind != "say":
            call = Call(
                kind="delivery", name="look_in_inbox", args={"channel": dump(channel)}, timeout=10, attempts=3
            )
            looked = await turn.perform(call)
            if (looked.value or looked.outcome != "ok") and not turn.message_waiting:
                raise MessageOnItsWay("a message from the customer waits in their channel's inbox")
        if turn.message_waiting:
            raise MessageWaiting

    def _record(self, call: Call, result: Result, **more: Any) -> None:
        effects.record(self.request, call, result, self.turn.app, **more)
        if result.outcome != "failed":
            backlog.note_effect(self.conversation, call.name)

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


class TrialGate(Gate):
    """A trial performs nothing, and ends at the first effect that has no recorded result."""

    async def start(self, effect: AnyEffect, call: Call, keyed: Keyed) -> Result:
        raise NotInTrial

    def check_agreement(self, next_effect: str | None = None) -> None:
        """Whoever made the trial compares what it reached."""


class RehearsalGate(TrialGate):
    """It goes past new effects as if they were done, until it has reached every one that really was."""

    has_met_new_effect = False

    async def start(self, effect: AnyEffect, call: Call, keyed: Keyed) -> Result:
        self.has_met_new_effect = True
        if self.replaying.reached.issuperset(self.request.standing):
            raise NotInTrial
        # The real run must not get what lookups give here, before the effect.
        self.turn.stepper.restart(f"{self.request.number} past {keyed.key}")
        alike = [
            one.result for one in self.request.effects.values() if one.name == effect.name and not one.unknown
        ]
        try:
            effect.load_value(result := alike[0] if alike else Result())
        except ValidationError:
            raise NotInTrial from None
        return result
