"""Taking a ledger out of the system, and removing it."""

from typing import Any

from onlyif import limits
from onlyif.ledger.history import asking, read, unknown
from onlyif.runtime import erasing
from onlyif.runtime.client import Client
from onlyif.telemetry import allowed, pseudonym


async def export(client: Client, id: str, *, full: bool = False) -> dict[str, Any]:
    """The ledger as JSON: only what the allow-list names, or with `full`, everything."""
    ledger = await read(client, id)
    record = ledger.model_dump(mode="json")
    if full:
        return record
    return allowed(record | {"id": pseudonym(client.settings, ledger.id), "missing": len(ledger.missing)})


async def erase(client: Client, id: str) -> int:
    """End the conversation and delete every run and stored file. Gives the number of runs.

    It returns once Temporal has deleted them. If it is interrupted, calling it again finishes the work.
    """
    id = limits.clean_id("The conversation's id", id)
    with asking():
        if (deleted := await erasing.erase(client.temporal, client.store, client.settings, id)) is None:
            raise unknown(id)
    return deleted
