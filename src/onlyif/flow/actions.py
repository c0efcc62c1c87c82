"""Lookups read, effects write, and a delivery sends what the bot or an operator starts."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from types import SimpleNamespace
from typing import (
    Any,
    Generic,
    Never,
    NewType,
    ParamSpec,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_type_hints,
    overload,
)

from pydantic import TypeAdapter, ValidationError

from onlyif.errors import DefinitionError, faults_of
from onlyif.flow import context
from onlyif.flow.calls import Call, CallFailed, CallKind, Result, jsonable
from onlyif.flow.dependencies import Dependency, available, opened
from onlyif.flow.handoff import Handoff
from onlyif.flow.prompt import Failed
from onlyif.flow.trip import is_json, refuse_secrets, sent

P = ParamSpec("P")
R = TypeVar("R")

IdempotencyKey = NewType("IdempotencyKey", str)


@dataclass(frozen=True)
class Refused:
    """An effect's answer that the back end said no. It is not retried or remembered."""

    reason: str


@dataclass(frozen=True)
class Guard:
    """A condition on an effect or a lookup, over its parameters of the same names. The gate judges it."""

    name: str
    # For `confirmed` and `approved`, these may be paths into parameters, such as `order.id`.
    parameters: tuple[str, ...]
    check: Callable[..., object] | context.Confirmed

    def values_in(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {path: _at_path(arguments, path) for path in self.parameters}


def _at_path(arguments: dict[str, Any], path: str) -> Any:
    return attrgetter(path)(SimpleNamespace(**arguments))


class Action(Generic[P, R]):
    """A function that runs as a Temporal activity.

    `body` is the author's function. `fn` is the same, or if it has dependencies, a coroutine that fills them.
    """

    kind: CallKind
    guards: tuple[Guard, ...] = ()

    def __init__(self, fn: Callable[..., Any], name: str | None, timeout: float, attempts: int) -> None:
        self.__name__, self.__doc__ = fn.__name__, fn.__doc__
        self.body, self.name, self.timeout, self.attempts = fn, name or fn.__name__, timeout, attempts
        if attempts < 1 or timeout <= 0:
            raise DefinitionError(f"{self.name} needs a positive timeout and attempts.")
        self.hints = get_type_hints(fn, include_extras=True)
        signature = inspect.signature(fn)
        if untyped := {*signature.parameters, "return"} - set(self.hints):
            raise DefinitionError(f"{self.name} has no type for {min(untyped)!r}. Annotate it.")
        parameters = signature.parameters.values()
        if any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters):
            raise DefinitionError(f"{self.name} takes *args, **kwargs or `/`. Give each parameter a name.")
        self.dependencies = {
            p.name: p.default.opener for p in parameters if isinstance(p.default, Dependency)
        }
        self.hints = {name: hint for name, hint in self.hints.items() if name not in self.dependencies}
        for part, hint in self.hints.items():
            refuse_secrets(hint, f"{self.name}.{part}")
        self.key_parameter = next((n for n, hint in self.hints.items() if hint is IdempotencyKey), None)
        # As a flow calls it: the engine supplies the key, and the worker the dependencies.
        self.signature = signature.replace(
            parameters=[p for p in parameters if p.name in self.hints and p.name != self.key_parameter]
        )

        async def with_dependencies(*args: Any, **kwargs: Any) -> Any:
            return await self.run(dict(signature.bind(*args, **kwargs).arguments))

        with_dependencies.__name__ = fn.__name__
        self.fn: Callable[..., Any] = with_dependencies if self.dependencies else fn
        # So that the proof can tell an effect's bare function from a sub-flow, under whatever name.
        vars(fn)["onlyif_action"] = vars(self.fn)["onlyif_action"] = self

    async def run(self, arguments: dict[str, Any]) -> Any:
        """Run the function, a plain one in a thread. A dependency not yet open lasts for this call."""
        lacking = {name: opener for name, opener in self.dependencies.items() if name not in arguments}
        async with opened(lacking.values(), available.get({})) as values:
            arguments = arguments | {name: values[opener] for name, opener in lacking.items()}
            if inspect.iscoroutinefunction(self.body):
                return await self.body(**arguments)
            value = await asyncio.to_thread(self.body, **arguments)
            return await value if inspect.isawaitable(value) else value

    @property
    def can_refuse(self) -> bool:
        return Refused in (self.hints["return"], *get_args(self.hints["return"]))

    @cached_property
    def adapters(self) -> dict[str, TypeAdapter[Any]]:
        hints = dict(self.hints)
        if self.can_refuse:
            others = tuple(option for option in get_args(hints["return"]) if option is not Refused)
            hints["return"] = Union[others or (None,)]  # noqa: UP007
        return {name: TypeAdapter(hint) for name, hint in hints.items()}

    def guard(self, check: Callable[..., object] | context.Confirmed) -> Guard:
        if isinstance(check, context.Confirmed):
            guard = Guard(f"{check.function}({check.name})", check.values, check)
        elif (
            inspect.isfunction(check)
            and check.__name__.isidentifier()
            and not inspect.iscoroutinefunction(check)
        ):
            guard = Guard(check.__name__, tuple(inspect.signature(check).parameters), check)
        else:
            raise DefinitionError(
                f"A guard of {self.name} is not a plain named function. Write it with `def`."
            )
        for name in guard.parameters:
            if str(name).partition(".")[0] not in self.signature.parameters:
                raise DefinitionError(
                    f"The guard {guard.name} reads {name!r}, but {self.name} has no such parameter. "
                    "Guards are bound by name: use the same name in both."
                )
        return guard

    def bind(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    def call(self, arguments: dict[str, Any]) -> Call:
        return Call(
            kind=self.kind,
            name=self.name,
            args={
                name: sent(value, self.adapters[name], f"The argument {name} of {self.name}")
                for name, value in arguments.items()
            },
            timeout=self.timeout,
            attempts=self.attempts,
        )

    def load_arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        """A call's recorded arguments as the types that the function takes."""
        return {
            name: self.adapters[name].validate_python(value, by_name=True)
            for name, value in args.items()
            if name in self.adapters
        }

    def load_value(self, result: Result) -> Any:
        if result.outcome == "refused":
            return Refused(result.value)
        if result.outcome == "invalid":
            raise DefinitionError(result.cause)
        if result.outcome != "ok":
            raise CallFailed(self.name, result)
        return self.adapters["return"].validate_python(result.value, by_name=True)

    def result_of(self, value: object) -> Result:
        """What the function returned, as history stores it. It is "invalid" if JSON would change it."""
        if isinstance(value, Refused):
            return Result(outcome="refused", value=value.reason, at_first_attempt=True)
        adapter, what = self.adapters["return"], f"The result of {self.name}"
        try:
            if not is_json(value):
                return Result(value=sent(value, adapter, what))
            # JSON may stand for the declared type, as a row does for a model. `load_value` reports a misfit.
            with suppress(ValidationError):
                sent(adapter.validate_python(value, by_name=True), adapter, what)
            return Result(value=value)
        except DefinitionError as error:
            return Result(outcome="invalid", error="changed_by_json", cause=str(error))


class Lookup(Action[P, R]):
    kind = "lookup"
    fresh = False
    pinned = False
    public = False

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        call = self.call(self.bind(*args, **kwargs))
        if self.guards:
            context.running(f"The guarded lookup {self.name}").require_guards(self, call)
        value: R
        try:
            value = self.load_value(await context.perform(call))
        except ValidationError:
            # The recorded answer may come from before a release that changed its type.
            try:
                value = self.load_value(await context.perform(call))
            except ValidationError as error:
                faults = "; ".join(faults_of(error))
                raise DefinitionError(
                    f"{self.name} returned a value that is not of its type: {faults}"
                ) from None
        return value

    async def attempt(self, *args: P.args, **kwargs: P.kwargs) -> R | Failed:
        """The same call, for a flow that has a way to go on when the lookup stays unavailable."""
        try:
            return await self(*args, **kwargs)
        except CallFailed as error:
            return Failed(error.result.outcome, str(error))


class Effect(Action[P, R]):
    kind = "effect"
    stands = False
    once_per: str | None = None
    undo: "Effect[..., Any] | None" = None

    async def __call__(self, *args: Any, **kwargs: Any) -> R:
        run = context.running(f"The effect {self.name}")
        value: R = await run.perform_effect(self, self.bind(*args, **kwargs))
        return value

    async def attempt(self, *args: Any, **kwargs: Any) -> R | Refused:
        """The same call, but a guard that is false gives `Refused`, with the guard's name as its reason."""
        run = context.running(f"The effect {self.name}")
        value: R | Refused = await run.perform_effect(self, self.bind(*args, **kwargs), is_attempt=True)
        return value

    def identity(self, arguments: dict[str, Any]) -> str:
        """The id that `once_per` names."""
        value = jsonable(_at_path(arguments, self.once_per or ""))
        if not isinstance(value, str | int):
            raise DefinitionError(
                f"once_per={self.once_per!r} of {self.name} must name a string or an integer."
            )
        return str(value)

    def undone_by(self, undo: object) -> None:
        if not isinstance(undo, Effect) or undo.undo:
            raise DefinitionError(f"The undo of {self.name} must be an @effect with no undo of its own.")
        if self.once_per or undo.once_per:
            raise DefinitionError(
                f"{self.name} cannot have both undo and once_per: once it was undone, the same key "
                "would stop it from being done again. Remove one of them."
            )
        for name, parameter in undo.signature.parameters.items():
            if name not in (*self.signature.parameters, "result") and parameter.default is parameter.empty:
                raise DefinitionError(
                    f"{undo.name} takes {name!r}, but {self.name} has no such parameter. An undo gets "
                    "its effect's arguments by name, and what it returned as `result`."
                )
        self.undo = undo


class Delivery(Action[..., None]):
    kind = "delivery"

    @property
    def takes_handoff(self) -> bool:
        return list(self.signature.parameters) == ["handoff"] and self.hints["handoff"] is Handoff

    def call_with_key(self, key: str, **arguments: Any) -> Call:
        """The function gets the key only if it takes one."""
        return self.call(arguments | ({self.key_parameter: key} if self.key_parameter else {}))


class _DeclaresLookup(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Awaitable[R]], /) -> Lookup[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Lookup[P, R]: ...


class _DeclaresEffect(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Awaitable[R]], /) -> Effect[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Effect[P, R]: ...


@overload
def lookup(fn: Callable[P, Awaitable[R]], /) -> Lookup[P, R]: ...
@overload
def lookup(fn: Callable[P, R], /) -> Lookup[P, R]: ...
@overload
def lookup(
    *,
    only_if: Iterable[Callable[..., object] | context.Confirmed] = ...,
    fresh: bool = ...,
    pinned: bool = ...,
    public: bool = ...,
    name: str | None = ...,
    timeout: float = ...,
    attempts: int = ...,
) -> _DeclaresLookup: ...
def lookup(
    fn: Any = None,
    /,
    *,
    only_if: Iterable[Callable[..., object] | context.Confirmed] = (),
    fresh: bool = False,
    pinned: bool = False,
    public: bool = False,
    name: str | None = None,
    timeout: float = 30,
    attempts: int = 5,
) -> Any:
    """A read. A conversation makes it on every turn; a job resumed from an `ask` reuses it unless `fresh`.

    Above a performed effect it hides what the request's own effects changed. `fresh` hides nothing, and
    `pinned` keeps the value from before the effect, whoever has changed it.
    `public` says that anyone may see its results, so that `may_read` can offer it before sign-in.
    `only_if` lists guards, which are proved and judged as an effect's are.
    """
    if fresh and pinned:
        raise DefinitionError("A lookup cannot be both fresh and pinned. Choose one.")

    def declare(fn: Callable[..., Any]) -> Lookup[..., Any]:
        action = Lookup[..., Any](fn, name, timeout, attempts)
        action.fresh, action.pinned, action.public = fresh, pinned, public
        action.guards = tuple(map(action.guard, only_if))
        return action

    return declare(fn) if fn else declare


def effect(
    *bare: Never,
    only_if: Iterable[Callable[..., object] | context.Confirmed] = (),
    once_per: str | None = None,
    undo: Effect[..., Any] | None = None,
    stands: bool = False,
    name: str | None = None,
    timeout: float = 30,
    attempts: int = 5,
) -> _DeclaresEffect:
    """A write, which runs only if every guard returns True.

    A parameter of type `IdempotencyKey` gets the same key on every attempt, for the back end to enforce.
    Without one the effect is tried once, and an unknown outcome goes to a person. `once_per="order.id"`
    makes the key the same across requests and conversations. Set `name` to keep keys when renaming.
    `undo` is the effect that takes this one back if its request is withdrawn. One that `stands` needs
    no undo: a withdrawal leaves it, and says so.
    """
    if bare:
        raise DefinitionError("Write @effect(only_if=[...]), or @effect() for one that needs no guard.")
    if stands and undo:
        raise DefinitionError("An effect cannot both stand and have an undo. Choose one.")

    def declare(fn: Callable[..., Any], /) -> Any:
        action = Effect[..., Any](fn, name, timeout, attempts)
        action.guards, action.once_per = tuple(map(action.guard, only_if)), once_per
        action.stands = stands
        if once_per and not (
            action.key_parameter and once_per.partition(".")[0] in action.signature.parameters
        ):
            raise DefinitionError(
                f"once_per={once_per!r} of {action.name} must start with one of its parameters, "
                "and it must take an `IdempotencyKey`."
            )
        if undo is not None:
            action.undone_by(undo)
        if not action.key_parameter:
            action.attempts = 1
        return action

    return declare


def delivery(fn: Callable[..., Awaitable[None] | None]) -> Delivery:
    """Takes something out of a conversation, and gets the same key on every attempt.

    For `deliver=`: `send(id: str, text: str, key: IdempotencyKey)`.
    For `on_handoff=`: `ticket(handoff: Handoff, key: IdempotencyKey)`.
    """
    action = Delivery(fn, None, timeout=30, attempts=8)
    if list(action.signature.parameters) != ["id", "text"] and not action.takes_handoff:
        raise DefinitionError(
            f"{action.name} must take `id: str, text: str`, or else `handoff: Handoff`. "
            "It may also take an `IdempotencyKey`."
        )
    return action
