"""What a flow or guard can learn about the turn that it runs in."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, Protocol

from onlyif.errors import DefinitionError
from onlyif.flow.calls import Call, Result

if TYPE_CHECKING:
    from onlyif.flow.actions import Effect, Lookup
    from onlyif.flow.steps import Step


class Run(Protocol):
    """One run of a flow from its top. The engine provides it."""

    message: str
    recent: list[tuple[str, str]]
    has_model: bool
    correlation_id: str
    conversation_id: str
    spending_left: float

    @property
    def now(self) -> datetime: ...
    async def perform(self, call: Call) -> Result: ...
    async def perform_effect(
        self, effect: "Effect[..., Any]", arguments: dict[str, Any], is_attempt: bool = False
    ) -> Any: ...
    def require_guards(self, lookup: "Lookup[..., Any]", call: Call) -> None: ...
    def await_step(self, step: "Step", function: str) -> Any: ...
    async def together(self, branches: list[Awaitable[Any]]) -> list[Any]: ...
    def remember(self, values: dict[str, Any]) -> None: ...
    def confirmed(self, yes: "Confirmed") -> bool: ...
    def declined(self, name: str, values: tuple[Any, ...]) -> bool: ...
    def event(self, name: str, key: str) -> Any: ...
    def note_branch(self, function: str, condition: str, verdict: bool) -> None: ...


current: ContextVar[Run | None] = ContextVar("onlyif_run", default=None)
# How a hand-written Temporal workflow performs a call. The worker plugin sets it.
outside: Callable[[Call], Awaitable[Result]] | None = None


def running(what: str) -> Run:
    if (run := current.get()) is None:
        raise DefinitionError(f"{what} works only inside a flow. In a test, run the flow with `simulate`.")
    return run


async def perform(call: Call) -> Result:
    if current.get() is None and outside:
        return await outside(call)
    return await running(f"Awaiting {call.name}").perform(call)


def note_branch(function: str, condition: str, verdict: object) -> bool:
    """Note which way a branch went. `instrument` wraps each condition of a flow in this."""
    taken = bool(verdict)
    if run := current.get():
        run.note_branch(function, condition, taken)
    return taken


def now() -> datetime:
    """When the message arrived, in the flow's zone. Above a performed effect, it stands still."""
    return running("now()").now


def today() -> date:
    return running("today()").now.date()


def message() -> str:
    """The text of the message being answered."""
    return running("message()").message


def recent() -> list[tuple[str, str]]:
    """The last few (message, reply) pairs, oldest first."""
    return running("recent()").recent


def has_model() -> bool:
    return running("has_model()").has_model


def correlation_id() -> str:
    """The id that the caller gave this message for tracing; else the conversation's or job's own id."""
    return running("correlation_id()").correlation_id


def conversation_id() -> str:
    """The id that the caller chose for this conversation or job."""
    return running("conversation_id()").conversation_id


async def remember(**values: Any) -> None:
    """Write fields of the state, trusted ones too. The rest of the flow sees the new values."""
    running("remember()").remember(values)


async def claim(key: str) -> None:
    """Wait until no other job or conversation holds `key`, then hold it until this turn ends."""
    await perform(Call(kind="claim", name="claim", args={"key": key}, timeout=0, attempts=1))


def spending_left() -> float:
    """The dollars that this conversation or job could still spend on model calls when this turn began."""
    return running("spending_left()").spending_left


def event(name: str, key: object = "") -> Any:
    """The data of the event with this name and key: `{}` if it came with none, and None until it has come."""
    return running("event()").event(name, str(key))


@dataclass(frozen=True)
class Confirmed:
    """A yes from the customer to a confirmation, or from an approver to an approval."""

    name: str
    values: tuple[Any, ...]
    kind: Literal["confirm", "approval"] = "confirm"

    @property
    def function(self) -> str:
        return "confirmed" if self.kind == "confirm" else "approved"

    def __bool__(self) -> bool:
        return running(f"{self.function}()").confirmed(self)


def confirmed(name: str, *values: Any) -> Confirmed:
    """True once the customer said yes to `confirm(name, ...)` showing these values, in this order.

    In `only_if`, name the effect's parameters instead: `confirmed("booking", "slot")`.
    """
    return Confirmed(name, values)


def approved(name: str, *values: Any) -> Confirmed:
    """The same for `approval(name, ...)`, which an operator answers."""
    return Confirmed(name, values, "approval")


def declined(name: str, *values: Any) -> bool:
    """True once the answer was no to that confirmation or approval; given values, to one that showed them."""
    return running("declined()").declined(name, values)
