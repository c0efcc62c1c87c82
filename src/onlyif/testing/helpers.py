"""A clock for messages, and photos to attach."""

import io
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from onlyif.errors import NotFound
from onlyif.flow.calls import Result
from onlyif.flow.state import Photo

if TYPE_CHECKING:
    from onlyif.runtime.client import Client


class Clock:
    """The time at which messages arrive: the real time, until it is set or advanced."""

    def __init__(self) -> None:
        self._fixed: datetime | None = None
        self._ahead = timedelta()
        # By conversation: the client that last wrote to it.
        self._clients: dict[str, Client] = {}

    def drive(self, client: "Client") -> None:
        """Give this client's messages their time, and move the timers of the conversations that it uses."""
        client.clock, client.on_send = self, lambda id: self._clients.update({id: client})

    def __call__(self) -> datetime:
        return (self._fixed or datetime.now(UTC)) + self._ahead

    def set(self, moment: datetime | str) -> None:
        moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        if moment.tzinfo is None:
            raise ValueError(f"{moment} has no zone. Write it like 2027-03-09T18:30-08:00.")
        self._fixed, self._ahead = moment, timedelta()

    def advance(self, **duration: float) -> Awaitable[None]:
        """`clock.advance(days=3)` moves the time. Awaited, it also runs what has fallen due, in order."""
        self._ahead += timedelta(**duration)
        return _WhenAwaited(self._run_timers)

    async def _run_timers(self) -> None:
        from onlyif import ledger

        while True:
            due = []
            for id, client in list(self._clients.items()):
                with suppress(NotFound):
                    if (timer := (await ledger.read(client, id, -1)).timer) and timer.at <= self():
                        due.append((timer.at, id, timer))
            if not due:
                return
            _, id, timer = min(due, key=lambda found: found[:2])
            await self._clients[id].wake(id, timer)


@dataclass
class _WhenAwaited:
    """Unlike a coroutine, it does not warn if nobody awaits it."""

    work: Callable[[], Awaitable[None]]

    def __await__(self) -> Generator[Any, None, None]:
        return self.work().__await__()


# A fake for a call that fails every attempt. For an effect, the outcome is then unknown.
UNAVAILABLE = Result(outcome="failed", error="timeout", cause="it did not answer")


def photo(name: str = "photo.png") -> Photo:
    """A reference to attach in `simulate`, where there is no store."""
    return Photo(ref=name, name=name, media_type="image/png", size=1)


def photo_file(name: str = "photo.png", colour: str = "teal") -> tuple[str, bytes]:
    """A real image to attach through a client."""
    from PIL import Image

    Image.new("RGB", (64, 48), colour).save(data := io.BytesIO(), "PNG")
    return name, data.getvalue()
