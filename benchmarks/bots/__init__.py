"""The returns bot in each system. A module's `start(name)` yields its `Bot`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

# From a conversation's id, a text and perhaps a photo, to the next step's name and the reply.
Say = Callable[[str, str, bytes | None], Awaitable[tuple[str, str]]]


@dataclass
class Bot:
    say: Say
    # Empties its cache of rewordings, if it has one.
    forget: Callable[[], None] = lambda: None
