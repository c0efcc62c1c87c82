"""The steps that a flow returns or awaits. Keyword values fill the placeholders of the step's wording."""

import sys
from collections.abc import Coroutine, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, overload, runtime_checkable

from onlyif.flow import context
from onlyif.flow.state import REPORTED, starred

StepKind = Literal["ask", "confirm", "reply", "finish", "handoff", "approval", "wait"]
# At these, a request waits for something other than its customer. They have a built-in line.
WAITING_KINDS: tuple[StepKind, ...] = ("approval", "wait")


@dataclass(frozen=True)
class Choice:
    """A value to pick, and what is shown for it. With no label, that is the value.

    The model sees `details` too, so that it can tell which choice a description means.
    The `default` is taken without asking if the customer has named none, so show it in a confirmation.
    """

    value: Any
    label: Any = None
    details: Any = None
    default: bool = False

    @property
    def shown(self) -> Any:
        return self.value if self.label is None else self.label


@dataclass(frozen=True)
class Step:
    kind: StepKind
    name: str
    values: dict[str, Any] = field(default_factory=dict)
    because: str | None = None
    choices: tuple[Choice, ...] = ()
    text: str | None = None
    take_sole: bool = False
    undo: bool = False
    # For a wait: the key of its event. For a wait or an approval: when the flow runs again regardless.
    key: str = ""
    until: datetime | date | None = None
    # For an ask: it was given choices, even if there were none to give.
    has_choices: bool = False
    # For an ask that `instruct` made: the name of the instruction. `key` then says which time it is given.
    instruction: str = ""

    def __await__(self) -> Generator[Any, None, Any]:
        """Its answer. Until it has one, the run ends here."""
        yield from ()
        function = sys._getframe(1).f_code.co_name
        return context.running(f"Awaiting the step {self.name}").await_step(self, function)

    @property
    def can_be_answered(self) -> bool:
        return self.kind == "wait" or (self.kind not in ("reply", "finish", "handoff") and not self.because)

    @property
    def wording_key(self) -> str:
        """For a path into a list, `items.*.size` words the question for every item."""
        return self.because or self.instruction or starred(self.name)


if TYPE_CHECKING:

    class Ending(Step):
        """Tells mypy that nothing runs after this step is awaited."""

        def __await__(self) -> Generator[Any, None, NoReturn]: ...

else:
    Ending = Step


def awaited_label(kind: str, name: str) -> str:
    """In a turn's path, an awaited step is a condition: true if the flow got past it."""
    return f"past {kind} {starred(name)}"


_Choices = Iterable[Any] | Mapping[Any, Any]


@overload
def ask(
    field: str, /, *, because: str, choices: _Choices | None = ..., take_sole: bool = ..., **values: Any
) -> Ending: ...
@overload
def ask(
    field: str,
    /,
    *,
    because: str | None = ...,
    choices: _Choices | None = ...,
    take_sole: bool = ...,
    **values: Any,
) -> Step: ...
def ask(
    field: str,
    /,
    *,
    because: str | None = None,
    choices: _Choices | None = None,
    take_sole: bool = False,
    **values: Any,
) -> Step:
    """Ask for a field, or a path into one (`items.0.size`). Awaited, it gives the value.

    `because` names the wording that says why the last answer will not do, and clears that answer.
    `choices` are values, `Choice`s, or a mapping from value to label.
    With `take_sole`, a single choice is taken without asking.
    """
    if isinstance(choices, Mapping):
        choices = [Choice(value, label) for value, label in choices.items()]
    offered = tuple(
        choice if isinstance(choice, Choice) else Choice(choice)
        for choice in (() if choices is None else choices)
    )
    return Step("ask", field, values, because, offered, take_sole=take_sole, has_choices=choices is not None)


def instruct(name: str, /, *, choices: Iterable[str] | Mapping[str, Any], **values: Any) -> Step:
    """Tell the customer to do something. Await it, for the choice that they report afterwards."""
    return replace(ask(REPORTED, choices=choices), values=values, instruction=name)


def confirm(name: str, /, **values: Any) -> Step:
    """Show values and ask for a yes. After one, `confirmed(name, *those values)` holds."""
    return Step("confirm", name, values)


def approval(name: str, /, *, until: datetime | date | None = None, **values: Any) -> Step:
    """Wait for an operator to approve these values. After that, `approved(name, *those values)` holds."""
    return Step("approval", name, values, until=until)


def wait(
    name: str,
    key: object = "",
    /,
    *,
    until: datetime | date | None = None,
    because: str | None = None,
    **values: Any,
) -> Step:
    """Wait for the event with this name and key, or until a moment. Either runs the flow again.

    `because` names other wording, such as a reminder for a second wait for the same event.
    """
    return Step("wait", name, values, because, key=str(key), until=until)


def reply(name: str = "reply", /, *, text: str | None = None, **values: Any) -> Step:
    """Say something and keep the request open. `text` is sent as it is, in place of any wording."""
    return Step("reply", name, values, text=text)


def finish(name: str, /, *, text: str | None = None, undo: bool = False, **values: Any) -> Ending:
    """Close the request with this outcome. With `undo`, its effects are taken back first."""
    return Ending("finish", name, values, text=text, undo=undo)


def handoff(name: str = "handoff", /, **values: Any) -> Ending:
    """Hand the conversation to a person."""
    return Ending("handoff", name, values)


# The proof knows a step by its function, which is named like its kind. `instruct` makes an ask.
STEP_MAKERS = (ask, confirm, approval, wait, instruct, reply, finish, handoff)

# The rest is read only by Pyright, since mypy takes any name MYPY for true. Pyright believes that an `await`
# never returns only if it is of a coroutine. So to it, a step is anything that can be awaited.
MYPY = False
if TYPE_CHECKING and not MYPY:
    _Never = Coroutine[Any, Any, NoReturn]

    @runtime_checkable
    class Step(Protocol):
        def __await__(self) -> Generator[Any, Any, Any]: ...

    def finish(name: str, /, *, text: str | None = None, undo: bool = False, **values: Any) -> _Never:
        """Close the request with this outcome. With `undo`, its effects are taken back first."""

    def handoff(name: str = "handoff", /, **values: Any) -> _Never:
        """Hand the conversation to a person."""
