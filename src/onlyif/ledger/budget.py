"""What all anonymous conversations together may spend on models in a day."""

from contextlib import suppress
from datetime import UTC, datetime

from onlyif.errors import Busy, NotFound
from onlyif.flow.calls import digest
from onlyif.ledger.history import read
from onlyif.runtime.client import Client

MILLIONTHS = 1_000_000
_ROOM = "\0anonymous"


async def spent_today(client: Client) -> float:
    # Each charge is an empty file named CONVERSATION_BEFORE_AFTER, so one listing gives the total.
    charges = [name.split("_") for name in await client.store.names(_today())]
    return sum(int(after) - int(before) for _, before, after in charges) / MILLIONTHS


async def check(client: Client) -> None:
    if await spent_today(client) >= client.settings.anonymous_budget:
        raise Busy("This chat has reached its limit for today. Try again after 00:00 UTC.")
    # A store that is full could not count what this message costs, so it is refused here.
    await client.store.put(_ROOM, "probe", b"room")


async def charge(client: Client, id: str) -> None:
    """Count what this conversation has spent since it was last charged."""
    with suppress(NotFound):
        found = await read(client, id, -1)
        before, after = 0, round(found.conversation.spent * MILLIONTHS)
        with suppress(NotFound):
            before = int(await client.store.get(id, "charged"))
        if after > before:
            await client.store.put(_today(), f"{digest(found.origin)}_{before}_{after}", b"")
            await client.store.put(id, "charged", str(after).encode())


def _today() -> str:
    # In place of a conversation's id, which cannot hold a control character.
    return f"\0anonymous {datetime.now(UTC).date()}"
