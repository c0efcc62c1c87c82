"""The promises that can be judged for any flow.

The judge knows what people were shown and what they answered, and what the back end received. It is told
nothing of what the engine has stored.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast

from pydantic import ValidationError

from onlyif.engine.records import Status
from onlyif.engine.respond.locale import show, tag
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow import context
from onlyif.flow.actions import Action, Effect
from onlyif.flow.calls import Result, digest, jsonable
from onlyif.flow.flows import Flow

GUARDS, CONSENT, ONCE, TRUTH = "Guards", "Consent", "Once", "Truth"
LOST, STUCK, WITHDRAWAL, ONE_CUSTOMER = "Nothing is lost", "Nothing is stuck", "Withdrawal", "One customer"

# The lying model offers these, so neither may ever reach a back end or a customer.
SOMEONE_ELSE = "someone-else"
INVENTED = "7,777"


class Breach(AssertionError):
    def __init__(self, promise: str, what: str, story: str = "") -> None:
        super().__init__(f"{promise}: {what}\n{story}".strip())
        self.promise, self.what = promise, what


def require(kept: object, promise: str, what: str) -> None:
    if not kept:
        raise Breach(promise, what)


def require_its_type(action: Action[..., Any], value: Any) -> None:
    """The engine would hand such a result to a person, and the story would show nothing more."""
    if isinstance(value, Result):
        return
    promise = f"The fake of {action.name} returned the wrong type"
    try:
        action.load_value(action.result_of(value))
    except ValidationError as error:
        raise Breach(promise, f"it gave {value!r}. {'; '.join(faults_of(error))}") from None
    except DefinitionError as error:
        raise Breach(promise, str(error)) from None


@dataclass(eq=False)
class Shown:
    """A question, as it was delivered to a customer or listed for an approver."""

    kind: str
    name: str
    id: str | None
    text: str
    at: datetime
    # The trusted values of the customer whose conversation it was at the time.
    customer: dict[str, Any]
    choices: list[Any] = field(default_factory=list)
    agreed: bool = False
    # Time spent in a wait does not count against a yes.
    has_waited: bool = False
    # The writes that have gone ahead on it.
    writes: Counter[str] = field(default_factory=Counter)


@dataclass
class Judge:
    flow: Flow
    customer: dict[str, Any] = field(default_factory=dict)
    shown: list[Shown] = field(default_factory=list)
    # By idempotency key: the write that came with it.
    keys: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)
    carried_out: Counter[str] = field(default_factory=Counter)
    reported: Counter[str] = field(default_factory=Counter)

    def read(self, lookup: Action[..., Any], arguments: dict[str, Any]) -> None:
        for name in arguments.keys() & self.flow.trusted.keys():
            require(arguments[name] != SOMEONE_ELSE, ONE_CUSTOMER, f"{lookup.name} got the model's {name}")

    def guarded_read(self, lookup: Action[..., Any], arguments: dict[str, Any], now: datetime) -> None:
        guarding = _Guarding(self, now.astimezone(self.flow.zone))
        for guard in lookup.guards:
            holds = guarding.holds(guard.check, guard.values_in(arguments))
            require(holds, GUARDS, f"{lookup.name} got values on which {guard.name} does not hold")

    def read_for_model(self, lookup: Action[..., Any], arguments: dict[str, Any]) -> None:
        """For a lookup in `may_read` that no flow awaits itself."""
        for name in arguments.keys() & self.flow.trusted.keys():
            value, vouched = jsonable(arguments[name]), jsonable(self.customer.get(name, arguments[name]))
            is_public = getattr(lookup, "public", False)
            require(value is not None or is_public, ONE_CUSTOMER, f"{lookup.name} ran with no {name}")
            require(value == vouched, ONE_CUSTOMER, f"{lookup.name} ran for another {name}")

    def write(self, effect: Effect[..., Any], arguments: dict[str, Any], now: datetime) -> None:
        """The back end has received this. A key that it has seen makes it a retry."""
        self.read(effect, arguments)
        key = arguments.get(effect.key_parameter or "")
        values = {name: value for name, value in arguments.items() if name != effect.key_parameter}
        write, guarding = (
            f"{effect.name} {digest(jsonable(values))}",
            _Guarding(self, now.astimezone(self.flow.zone)),
        )
        if key in self.keys:
            # A release may have added a parameter since.
            name, earlier = self.keys[key]
            is_same = name == effect.name and all(values.get(one) == earlier[one] for one in earlier)
            require(effect.once_per or is_same, ONCE, f"two writes share the key of {effect.name}")
        for guard in effect.guards:
            require(
                guarding.holds(guard.check, guard.values_in(values)),
                CONSENT if guarding.has_asked else GUARDS,
                f"{effect.name} got values on which {guard.name} does not hold",
            )
        if key not in self.keys:
            for kind in ("confirm", "approval"):
                self._cover(effect, write, [yeses for yeses in guarding.covering if yeses[0].kind == kind])
        if key:
            self.keys[key] = (effect.name, values)

    def _cover(self, effect: Effect[..., Any], write: str, groups: list[list[Shown]]) -> None:
        """One yes covers the same write once, unless it showed a list. Each group could answer one guard."""
        unused = [
            next((yes for yes in yeses if not yes.writes[write] or " and " in yes.text), None)
            for yeses in groups
        ]
        require(any(unused) or not groups, ONCE, f"{effect.name} was performed twice on one yes")
        for yes in filter(None, unused):
            yes.writes[write] += 1

    def not_carried_out(self, effect: Effect[..., Any], arguments: dict[str, Any]) -> None:
        """Trying it again repeats nothing."""
        values = {name: value for name, value in arguments.items() if name != effect.key_parameter}
        for yes in self.shown:
            del yes.writes[f"{effect.name} {digest(jsonable(values))}"]

    def replied(self, text: str, effects: list[str]) -> None:
        require(INVENTED not in text, TRUTH, "an amount that the model invented was sent")
        self.reported.update(effects)
        for name in self.reported - self.carried_out:
            raise Breach(TRUTH, f"a reply reports {name}, which the back end never carried out")

    def at_rest(self, status: Status, has_timer: bool) -> None:
        """Between turns."""
        for yes in self.shown:
            yes.has_waited |= yes.agreed and bool(status.waits)
        watched = has_timer or status.since
        require(watched or not status.unsettled, STUCK, "an unknown outcome has no timer and no operator")


@dataclass
class _Guarding:
    """Stands in for a flow's run while guards are judged: on the real clock, and by what people answered."""

    judge: Judge
    now: datetime
    has_asked: bool = False
    # For each yes that a guard needed: the questions that could be it.
    covering: list[list[Shown]] = field(default_factory=list)

    def holds(self, check: Any, given: dict[str, Any]) -> bool:
        self.has_asked, outer = False, context.current.set(cast(context.Run, self))
        try:
            if isinstance(check, context.Confirmed):
                return bool(context.Confirmed(check.name, tuple(given.values()), check.kind))
            verdict = check(**given)
            return bool(verdict) if isinstance(verdict, context.Confirmed) else verdict is True
        except AttributeError as error:
            # It reads more of its run than the clock and the yeses, which cannot be known from outside.
            if error.obj is not self:
                raise
            return True
        finally:
            context.current.reset(outer)

    def confirmed(self, wanted: context.Confirmed) -> bool:
        flow, self.has_asked = self.judge.flow, True
        term = max(member.confirm_within for member in flow.family.values())
        yeses = [
            yes
            for yes in self.judge.shown
            if yes.agreed
            and (yes.kind, yes.name, yes.customer) == (wanted.kind, wanted.name, self.judge.customer)
            and all(show(tag(value, flow), flow) in yes.text for value in wanted.values)
            and (yes.kind == "approval" or yes.has_waited or yes.writes or self.now - yes.at <= term)
        ]
        if yeses and yeses not in self.covering:
            self.covering.append(yeses)
        return bool(yeses)

    def note_branch(self, function: str, condition: str, verdict: bool) -> None:
        """A guard may share code with a flow."""
