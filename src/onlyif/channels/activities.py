"""The two activities that a worker runs for channels: one for each direction."""

import asyncio
import copy
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Any

from temporalio import activity

from onlyif.channels import inbox
from onlyif.channels.receiving import Receiving
from onlyif.channels.seam import NotSent, channel_named
from onlyif.channels.senders import Sender
from onlyif.channels.sending import send_reply
from onlyif.engine import records
from onlyif.errors import DefinitionError
from onlyif.flow.calls import Result, dump
from onlyif.flow.extension import Extension
from onlyif.runtime.admission import Rates
from onlyif.runtime.client import Client
from onlyif.runtime.worker.activities import beating, failure_of
from onlyif.settings import Settings

# After this many attempts, a message goes on without a file that cannot be fetched.
PATIENT_ATTEMPTS = 5
# The conversation waits as long as its reply does.
LONGEST_PAUSE = 300

log = logging.getLogger("onlyif.channels")


class Activities:
    def __init__(self, channels: Mapping[str, Extension], settings: Settings) -> None:
        self.channels, self.settings, self.rates = channels, settings, Rates()

    @cached_property
    def client(self) -> Client:
        return Client(activity.client(), self.settings)

    @activity.defn(name=inbox.RECEIVE)
    async def receive(self, name: str) -> None:
        info, client = activity.info(), copy.copy(self.client)
        with beating(), _reported(may_give_up=False):
            if item := await inbox.waiting(client.store, info.workflow_id or "", name):
                # A rule about dates judges when the message came, however long it has waited here.
                client.clock = lambda: item.arrived
                sender = await Sender.find(client.store, item.channel, item.incoming.sender)
                channel, patient = channel_named(self.channels, item.channel), info.attempt < PATIENT_ATTEMPTS
                await Receiving(client, channel, sender, item, self.rates, patient).run()
                await inbox.mark_done(client.store, info.workflow_id or "", name)

    @activity.defn(name="send_to_channel")
    async def send(self, args: Any) -> Any:
        with beating(), _reported(may_give_up=True):
            route = records.Channel.model_validate(args["channel"])
            channel, message = (
                channel_named(self.channels, route.name),
                records.Outgoing.model_validate(args["message"]),
            )
            if "to" not in route.address:
                raise NotSent("The channel's address has no `to`. Speak first with the channel's own `open`")
            sender = await Sender.find(self.client.store, channel.name, route.address["to"])
            await send_reply(channel, sender, args["id"], message, args["key"])
        return dump(Result())

    @activity.defn(name="look_in_inbox")
    async def look_in_inbox(self, args: Any) -> Any:
        """Whether the customer has written something that their conversation has yet to get.

        With `lull_after`, the time of their last message, it only gives them a moment to write more.
        """
        with beating(), _reported(may_give_up=True):
            route = records.Channel.model_validate(args["channel"])
            if "lull_after" in args:
                lull = channel_named(self.channels, route.name).lull
                await asyncio.sleep(min(lull, args["lull_after"] + lull - time.time()))
                return dump(Result())
            sender = await Sender.find(self.client.store, route.name, route.address.get("to", ""))
            return dump(Result(value=await inbox.holds_message(self.client, sender)))


@contextmanager
def _reported(*, may_give_up: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DefinitionError):
            log.error("%s", error)
        pause = error.after if isinstance(error, NotSent) else None
        raise failure_of(
            activity.info().activity_type,
            error,
            final=may_give_up and isinstance(error, NotSent) and not error.retry,
            delay=timedelta(seconds=min(pause, LONGEST_PAUSE)) if pause else None,
        ) from None
