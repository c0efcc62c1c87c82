"""A sender's inbox. Accepting a message needs no worker, and messages leave in the order in which they came.

The message waits in the content store. Temporal holds only its name, so nothing here needs erasing.
"""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.service import RPCError, RPCStatusCode

from onlyif.channels.seam import Incoming, Service
from onlyif.channels.senders import Delivered, Sender
from onlyif.errors import NotFound
from onlyif.runtime.client import Client
from onlyif.runtime.names import INBOX as IN_STORE
from onlyif.runtime.names import INBOX_DONE
from onlyif.runtime.worker.calls import HEARTBEAT_TIMEOUT
from onlyif.store import Store

INBOX, RECEIVE = "onlyif-inbox", "receive_from_channel"
DEADLINE = timedelta(seconds=10)
# Operators are shown an inbox from this attempt on. Only so many inboxes are looked at, in one page.
STUCK_ATTEMPT, LOOKED_AT = 3, 20
# The times of so many of the agents' messages are kept.
AGENT_MESSAGES = 10


class Item(BaseModel):
    channel: str
    incoming: Incoming
    arrived: datetime
    # The same by the real clock, as `time.time()` gives it. None in format 2.
    stored_at: float | None = None
    # The question that the sender had been given when they wrote.
    seen: Delivered | None


async def accept(client: Client, channel: Service, incoming: Incoming) -> None:
    """When this returns, the message will reach its conversation whatever crashes."""
    sender = await Sender.find(client.store, channel.name, incoming.sender)
    name = sender.item(incoming.id)
    stored = await _stored(client.store, sender.id, name)
    if stored is None:
        arrived, seen = client.clock(), await sender.last_question()
        if seen and incoming.written is not None and incoming.written < seen.at:
            seen = None
        item = Item(
            channel=channel.name, incoming=incoming, arrived=arrived, stored_at=time.time(), seen=seen
        )
        if await _take_note(sender, name, incoming, arrived):
            stored = await client.store.put_once(sender.id, IN_STORE + name, item.model_dump_json().encode())
        else:
            await mark_done(client.store, sender.id, name)
    if stored not in (None, INBOX_DONE):
        await client.temporal.start_workflow(
            INBOX,
            [],
            id=sender.id,
            task_queue=client.settings.task_queue,
            start_signal="arrived",
            start_signal_args=[name],
            rpc_timeout=DEADLINE,
        )


async def _take_note(sender: Sender, name: str, incoming: Incoming, arrived: datetime) -> bool:
    """Record what must hold at once, with or without a worker. True if the conversation is to be told."""
    if incoming.kind == "agent_wrote" or (incoming.holder and incoming.holder.who != "bot"):
        # Their next "yes" may be meant for a person, so it does not answer the bot's last question.
        await sender.note("asked", None)
    if incoming.kind == "agent_wrote":
        earlier = await sender.recall("agent_wrote") or []
        await sender.note("agent_wrote", [*earlier, incoming.written or time.time()][-AGENT_MESSAGES:])
        return False
    if incoming.kind in ("stop", "undelivered"):
        await sender.note("missed", name)
    if incoming.holder and await sender.holder(incoming.holder) is incoming.holder:
        await sender.note("holder", incoming.holder.model_dump())
    if incoming.kind not in ("undelivered", "moved"):
        await sender.note("heard", {"via": incoming.via, "heard": incoming.written or arrived.timestamp()})
    if incoming.kind == "stop":
        await sender.note("opted_out", True)
    elif incoming.kind == "start" and await sender.has_opted_out():
        await sender.note("opted_out", False)
        return False
    await sender.note("newest", name)
    return True


async def _stored(store: Store, inbox: str, name: str) -> bytes | None:
    with suppress(NotFound):
        return await store.get(inbox, IN_STORE + name)
    return None


async def waiting(store: Store, inbox: str, name: str) -> Item | None:
    """None once it is done. NotFound if this worker has another store than the webhook had."""
    stored = await store.get(inbox, IN_STORE + name)
    return None if stored == INBOX_DONE else Item.model_validate_json(stored)


async def mark_done(store: Store, inbox: str, name: str) -> None:
    await store.put(inbox, IN_STORE + name, INBOX_DONE)


async def holds_message(client: Client, sender: Sender) -> bool:
    """An inbox runs only until it has given the conversation its last message."""
    try:
        described = await client.temporal.get_workflow_handle(sender.id).describe(rpc_timeout=DEADLINE)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return described.close_time is None


class Stuck(BaseModel):
    since: datetime
    cause: str
    temporal_ui: str | None


async def stuck(client: Client) -> list[Stuck]:
    """No conversation can report these, since the fault may be in finding out whose they are."""
    query, found = f"WorkflowType = '{INBOX}' AND ExecutionStatus = 'Running'", []
    async for run in client.temporal.list_workflows(query, limit=LOOKED_AT, rpc_timeout=DEADLINE):
        described = await client.temporal.get_workflow_handle(run.id).describe(rpc_timeout=DEADLINE)
        for pending in described.raw_description.pending_activities:
            if pending.attempt >= STUCK_ATTEMPT:
                error = await client.temporal.data_converter.decode_failure(pending.last_failure)
                cause = str(next(iter(getattr(error, "details", ())), error))
                found.append(Stuck(since=run.start_time, cause=cause, temporal_ui=client.link(run.id)))
    return found


@workflow.defn(name=INBOX, sandboxed=False)
class Inbox:
    @workflow.init
    def __init__(self, names: list[str]) -> None:
        self.names = names

    @workflow.signal
    def arrived(self, name: str) -> None:
        if name not in self.names:
            self.names.append(name)

    @workflow.run
    async def run(self, names: list[str]) -> None:
        while self.names:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(self.names)
            # Tried until it succeeds: the service was told that we have the message.
            await workflow.execute_activity(
                RECEIVE,
                self.names[0],
                start_to_close_timeout=timedelta(minutes=15),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(minutes=1)),
            )
            self.names.pop(0)
