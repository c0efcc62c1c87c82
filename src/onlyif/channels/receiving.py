"""Giving a conversation what waited in a sender's inbox: who they are, their words and their files."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onlyif import limits
from onlyif.channels.inbox import Item, holds_message
from onlyif.channels.seam import File, NotSent, Service
from onlyif.channels.senders import Sender
from onlyif.channels.sending import OPTED_OUT, send_once
from onlyif.engine import records
from onlyif.engine.app import describe
from onlyif.engine.records import NO_QUESTION, Outgoing, Reply
from onlyif.errors import Busy, DefinitionError, InputError, NotFound, TurnFailed, Unavailable
from onlyif.flow.state import Attachment
from onlyif.flow.step_wording import engine_line
from onlyif.flow.wording import PLACEHOLDER
from onlyif.ledger import budget
from onlyif.runtime.admission import Rates, check_trusted, closed_to_strangers
from onlyif.runtime.client import Client
from onlyif.store.attachments import base_name

log = logging.getLogger("onlyif.channels")


@dataclass(frozen=True)
class Receiving:
    """One item's way from the inbox to the conversation. Any step may be repeated."""

    client: Client
    channel: Service
    sender: Sender
    item: Item
    rates: Rates
    # Whether a file or a notice that fails just now is worth another attempt.
    patient: bool

    @property
    def name(self) -> str:
        return self.sender.item(self.item.incoming.id)

    async def run(self) -> None:
        incoming, flow = self.item.incoming, self.channel.flow
        if incoming.kind in ("stop", "undelivered"):
            cause = (
                incoming.text if incoming.kind == "undelivered" else f"{OPTED_OUT}, with {incoming.text!r}"
            )
            return await self._tell_operators(cause)
        try:
            trusted = await self.channel.identify(incoming.sender)
        except Exception as error:
            raise Unavailable(
                f"`trusted` of the channel {self.channel.name} raised {describe(error)}"
            ) from None
        id = self.sender.conversation(flow, trusted)
        if (self.item.stored_at or self.item.arrived.timestamp()) < await self.client.store.erased_at(id):
            return
        # A message over a limit on rate waits in the inbox.
        self.rates.count("messages", id)
        if not trusted:
            return await self._from_stranger(id)
        try:
            check_trusted(flow, trusted)
        except InputError:
            raise DefinitionError(
                f"`trusted` of the channel {self.channel.name} gave something other than valid values "
                f"of {flow.name}'s Trusted fields. The message waits until that is mended."
            ) from None
        await self._say(id, trusted, wait=False)

    async def _from_stranger(self, id: str) -> None:
        self.rates.count_stranger("messages", self.sender.id)
        if closed_to_strangers(self.channel.flow):
            return await self._refuse("they have no trusted value")
        try:
            await budget.check(self.client)
        except Busy:
            return await self._refuse("strangers have spent today's budget")
        # What a turn cost is known only when it has ended.
        await self._say(id, {}, wait=True)
        await budget.charge(self.client, id)

    async def _say(self, id: str, trusted: dict[str, Any], *, wait: bool) -> None:
        incoming, seen = self.item.incoming, self.item.seen
        text, attached, faults = incoming.text, [], []
        if len(text) > limits.MESSAGE_CHARS:
            return await self._notify(
                f"That message is too long. The limit is {limits.MESSAGE_CHARS:,} characters."
            )
        for number, file in enumerate(incoming.files):
            try:
                attached.append(await self._attach(id, number, file))
            except InputError as error:
                faults.append(self._line("wrong_file", file=base_name(file.name), reason=str(error)))
        if faults or not (text.strip() or attached):
            await self._notify("\n".join(faults) or self._line("unreadable"))
        if not (text.strip() or attached):
            return
        try:
            await self.client.say(
                self.channel.flow.name,
                id,
                text,
                attach=attached,
                set=trusted,
                identifies=True,
                answers=seen.question if seen and seen.conversation == id else NO_QUESTION,
                channel=_route(self.sender),
                message_id=self.name,
                wait=wait,
            )
        except Busy:
            raise
        except (InputError, TurnFailed) as error:
            # The same message would get the same answer, and hold up the sender's later ones for good.
            log.warning("A turn on the channel %s ended in %s.", self.channel.name, type(error).__name__)

    async def _attach(self, id: str, number: int, file: File) -> Attachment:
        if number >= limits.ATTACHMENTS:
            raise InputError(f"a message can have {limits.ATTACHMENTS} files")
        try:
            data = await self.channel.download(file)
        except InputError:
            raise
        except Exception:
            if self.patient:
                raise
            raise InputError("it could not be fetched") from None
        try:
            return await self.client.attach(id, (file.name, data))
        except InputError:
            raise InputError("it is damaged or too large, or is not an image, a PDF or plain text") from None

    async def _tell_operators(self, cause: str) -> None:
        if id := await self.sender.recall("conversation"):
            with suppress(NotFound):
                opted_out = self.item.incoming.kind == "stop"
                await self.client.undelivered(
                    id, cause, opted_out=opted_out, message_id=self.name, wait=False
                )

    async def _refuse(self, why: str) -> None:
        log.warning("The channel %s refused a sender: %s.", self.channel.name, why)
        # Each text costs money, and the sender may be a machine that answers it.
        today = self.item.arrived.date().isoformat()
        if self.channel.refusal and await self.sender.recall("refused") != today:
            await self._notify(self.channel.refusal)
            await self.sender.note("refused", today)

    async def _notify(self, text: str) -> None:
        """Write to the sender from outside the conversation. Their next messages are not held up for long."""
        try:
            await send_once(self.channel, self.sender, self.sender.id, Outgoing(text=text), self.name)
        except Exception as error:
            if self.patient and (not isinstance(error, NotSent) or error.retry):
                raise
            log.warning(
                "The channel %s could not send a notice: %s.", self.channel.name, type(error).__name__
            )

    def _line(self, key: str, **values: str) -> str:
        wording = engine_line(key, self.channel.flow, self.channel.flow)
        return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), wording)


async def conversation_of(client: Client, channel: Service, address: str) -> str:
    sender = await Sender.find(client.store, channel.name, address)
    id = sender.conversation(channel.flow, await channel.identify(address))
    if await holds_message(client, sender):
        # It may be their first, and the caller may be about to erase it.
        await sender.belongs_to(id)
    return id


async def speak_first(
    client: Client,
    channel: Service,
    address: str,
    flow: str | None,
    values: Mapping[str, Any],
    message_id: str | None,
) -> Reply:
    """Open the very conversation that the customer's answer will come to."""
    sender, trusted = await Sender.find(client.store, channel.name, address), await channel.identify(address)
    try:
        check_trusted(channel.flow, trusted)
    except InputError as error:
        raise InputError(f"The channel {channel.name} would refuse this customer's answer. {error}") from None
    if await sender.has_opted_out():
        raise InputError(f"{OPTED_OUT}. Reach them another way.")
    if clashing := [name for name in trusted if values.get(name, trusted[name]) != trusted[name]]:
        raise InputError(
            f"The channel {channel.name} has another {clashing[0]} for this address. Check both."
        )
    return await client.open(
        flow or channel.flow.name,
        sender.conversation(channel.flow, trusted),
        set={**values, **trusted},
        channel=_route(sender),
        entry=channel.flow.name,
        message_id=message_id,
    )


def _route(sender: Sender) -> records.Channel:
    return records.Channel(name=sender.channel, address={"to": sender.address})
