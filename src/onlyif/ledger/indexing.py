"""Bringing the index up to date from history, and from the records that erasing leaves."""

import time
from asyncio import to_thread
from collections.abc import Set
from contextlib import suppress
from datetime import UTC, datetime

from temporalio import client as temporal_client
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.service import RPCError

from onlyif.errors import NotFound, Unavailable
from onlyif.ledger.history import DEADLINE, read, read_each
from onlyif.ledger.index import SUMMARY, Index, Indexed, Progress, forget, key_of
from onlyif.ledger.periods import Period
from onlyif.ledger.records import Ledger
from onlyif.ledger.scanning import archived_since, earliest_activity, listed_since
from onlyif.ledger.summaries import Summary, summary_of, wordless
from onlyif.runtime.client import Client
from onlyif.settings import Settings
from onlyif.store.cipher import KeyMissing
from onlyif.telemetry.logs import logger

# Each update looks back this far before the last, since Temporal's lists lag and its clock may differ.
OVERLAP_SECONDS = 300
# Temporal keeps a closed workflow for at least this long.
SHORTEST_RETENTION_SECONDS = 3600
# So many summaries are written at once. An interrupted update keeps what it has written.
BATCH = 256
LONG_READ = 2000


async def index_of(client: Client, period: Period) -> Index:
    """The index, with every conversation that has a turn in the period. It reads only what has changed."""
    index, now = await _index(client), time.time()
    wanted, progress = earliest_activity(period).timestamp(), await to_thread(index.progress)
    is_update = progress is not None and progress.covers_from <= wanted
    if progress and is_update:
        covers_from, start = progress.covers_from, progress.read_at - OVERLAP_SECONDS
    else:
        covers_from = start = min(wanted, progress.read_at - OVERLAP_SECONDS) if progress else wanted
    since = datetime.fromtimestamp(start, UTC)
    versions = await to_thread(index.expired, now)
    if now - start > SHORTEST_RETENTION_SECONDS:
        versions |= dict.fromkeys(await archived_since(client, since), "archived")
    await _update(client, index, versions | await listed_since(client, since, is_update=is_update))
    await _take_in_erasures(client, index)
    await to_thread(index.note_progress, Progress(covers_from, now))
    return index


async def summaries_of(client: Client, versions: dict[str, str | None]) -> list[Summary]:
    """Those of a few listed conversations, whatever else the index has or lacks."""
    index = await _index(client)
    await _update(client, index, versions)
    await _take_in_erasures(client, index)
    return await to_thread(index.named, versions)


async def delete_index(client: Client) -> None:
    await to_thread((await _index(client)).delete)


async def keep_counts(temporal: temporal_client.Client, settings: Settings, id: str) -> None:
    """Before a conversation is erased. One that cannot be read leaves no record, and can still be erased."""
    client = Client(temporal, settings)
    with suppress(NotFound, KeyMissing, ValueError):
        ledger = await read(client, id)
        record, key = wordless(summary_of(ledger), client.clock()), key_of(ledger.origin)
        await client.store.keep_counts(
            ledger.task_queue, key, SUMMARY.dump_json(record, exclude_defaults=True)
        )
        return await to_thread(forget, settings, key)
    # A damaged index must not stop the erasing.
    with suppress(Unavailable):
        await to_thread((await _index(client)).replace, [id], [])


async def erased_records(client: Client, known: Set[str] = frozenset()) -> list[Indexed]:
    records = await client.store.counts(client.settings.task_queue, known)
    return [Indexed(key, SUMMARY.validate_json(record)) for key, record in records.items()]


async def _index(client: Client) -> Index:
    """A namespace that was made anew under the same name has another id, and so another index."""
    namespace = client.temporal.namespace
    with suppress(RPCError):
        request = DescribeNamespaceRequest(namespace=namespace)
        found = await client.temporal.workflow_service.describe_namespace(request, timeout=DEADLINE)
        namespace = found.namespace_info.id
    return Index(client.settings, namespace)


async def _update(client: Client, index: Index, versions: dict[str, str | None]) -> None:
    ids = await to_thread(index.outdated, versions, time.time())
    if len(ids) >= LONG_READ:
        logger.warning("Reading %d conversations and jobs into the index. Next time is quicker.", len(ids))
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        entries = [_indexed(ledger, versions[ledger.id]) async for ledger in read_each(client, batch)]
        await to_thread(index.replace, batch, entries)


def _indexed(ledger: Ledger, version: str | None) -> Indexed:
    expires: float | None = None
    if version is None or ledger.missing or ledger.status in ("running", "retry_scheduled"):
        # It can change with no sign of that in Temporal's list.
        expires = 0
    elif ledger.status in ("canceled", "terminated", "timed_out"):
        # Nothing keeps its history once Temporal's retention has passed.
        expires = time.time() + SHORTEST_RETENTION_SECONDS
    return Indexed(key_of(ledger.origin), summary_of(ledger), version, expires)


async def _take_in_erasures(client: Client, index: Index) -> None:
    """After any update, which may have written a conversation that was being erased meanwhile."""
    if records := await erased_records(client, await to_thread(index.erased_keys)):
        await to_thread(index.replace, [], records)
