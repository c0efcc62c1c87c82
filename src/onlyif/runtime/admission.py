"""What is asked of a customer's token or a channel's sender, before their message is sent."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from cachetools import TTLCache

from onlyif.engine.values import accept
from onlyif.errors import Busy, InputError
from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow
from onlyif.runtime.client import Client

# A minute. Customers' are counted by conversation, so that a second token buys no more.
RATES = {"messages": 30, "uploads": 15, "downloads": 600, "requests": 180, "new chats": 5}
RATES["operators' requests"] = 12_000
# A stranger can get any number of conversations, so these multiples of a rate hold as well.
FROM_ONE_ADDRESS, FROM_ALL_STRANGERS = 4, 20
COUNTED_CALLERS = 100_000


class Rates:
    """Counts in this process, a minute at a time."""

    def __init__(self) -> None:
        self._counts: TTLCache[tuple[str, str, int], list[int]] = TTLCache(COUNTED_CALLERS, 60)

    def count(self, what: str, id: str = "", times: int = 1) -> None:
        # Changed in place, since storing it again would start its minute again.
        count = self._counts.setdefault((what, id, times), [0])
        count[0] += 1
        if count[0] > (limit := RATES[what] * times):
            raise Busy(f"The limit is {limit:,} {what} a minute. Wait, then try again.")

    def count_stranger(self, what: str, address: str) -> None:
        self.count(what, address, FROM_ONE_ADDRESS)
        self.count(what, "", FROM_ALL_STRANGERS)


def closed_to_strangers(entry: Flow) -> Flow | None:
    """The flow that keeps them out. Offering one that has trusted fields does not open it."""
    guarded = [flow for flow in entry.offers if any(spec.trusted for spec in flow.fields.values())]
    return next((flow for flow in (entry, *guarded) if not flow.anonymous), None)


def check_trusted(flow: Flow, trusted: Mapping[str, Any]) -> None:
    """InputError unless these values say who the customer is, or the flow need not know."""
    if not trusted and (closed := closed_to_strangers(flow)):
        opening = "" if closed.kind == "job" else ", or declare it with `anonymous=True`"
        raise InputError(
            f"{closed.name} is not open to strangers. Give a Trusted field that says who this is{opening}."
        )
    owners = flow.trusted
    for name, value in trusted.items():
        if name not in owners:
            raise InputError(f"{name!r} is not a Trusted field of {flow.name}. Mark it, or leave it out.")
        try:
            checked = accept(owners[name], {}, name, value, datetime.now(flow.zone))
        except ValueError as error:
            raise InputError(f"The trusted value of {name} is not valid: {error}.") from None
        if checked.get(name) in (None, "", [], {}):
            raise InputError(f"The trusted field {name} is empty. Give it a value, or leave it out.")


async def admit(client: Client, flow: Flow, id: str, trusted: Mapping[str, Any]) -> None:
    """Check the trusted values, and count a job against the day's quota of whoever they name."""
    check_trusted(flow, trusted)
    if flow.kind != "job" or await client.store.names(id, "admitted"):
        return
    quota, store = client.settings.customer_jobs, client.store
    # No conversation's id can hold a control character.
    tally = f"\0jobs {datetime.now(UTC).date()} {digest(flow.name, trusted, length=32)}"
    refusal = Busy(f"The limit is {quota} of these jobs a day. Try again after 00:00 UTC.")
    counted = await store.names(tally)
    if digest(id) not in counted and len(counted) >= quota:
        raise refusal
    # Counted again once written, so that jobs which start together cannot all take the last place.
    await store.put(tally, digest(id), b"")
    if len(await store.names(tally)) > quota:
        raise refusal
    await store.put(id, "admitted", b"")
