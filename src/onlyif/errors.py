"""Errors that a person can act on. Each message names the thing, the cause and the next move."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class OnlyifError(Exception):
    """The command line prints these without a traceback."""


class DefinitionError(OnlyifError):
    """A flow, prompt, lookup or effect is written in a way that cannot run."""


class InputError(OnlyifError):
    """What the caller sent was refused, and nothing changed."""


class Rejected(InputError):
    """The engine cannot take a message, and its turn changes nothing."""


class OtherCustomer(Rejected):
    """A token or sender does not have the trusted values of the conversation's own customer."""

    def __init__(self, text: str = "The conversation belongs to another customer. Use another id.") -> None:
        super().__init__(text)


class NotFound(InputError):
    """There is no such conversation, flow, prompt or file."""


class Busy(InputError):
    """A limit on rate or waiting messages was reached. The same call can succeed later."""


class Unavailable(OnlyifError):
    """The server, a worker or the content store did not answer."""


class TurnFailed(OnlyifError):
    """The author's flow raised. The conversation is still usable."""


def faults_of(error: "ValidationError") -> list[str]:
    """One line for each thing that pydantic found wrong."""
    return [
        ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
        for e in error.errors(include_url=False)
    ]
