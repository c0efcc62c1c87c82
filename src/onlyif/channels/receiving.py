"""Giving a conversation what waited in a sender's inbox: who they are, their words and their files."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from onlyif import ledger, limits
from onlyif.channels.inbox import Item, holds_message
from onlyif.channels.seam import File, Holder, NotSent, Service
from onlyif.channels.senders import Delivered, Sender
from onlyif.channels.sending import OPTED_OUT, pass_on_once, send_once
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

# One who sends the same message more often than this in a row is taken for a machine.
REPEATS = 5
# A text of up to so many characters, such as "yes please", can answer one question after another.
ANSWER_CHARS = 20
LOOK_SECONDS = 0.1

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
        holder = await self.sender.holder(incoming.holder) if incoming.holder else None
        is_with_agent = bool(holder and holder.who == "agent")
        if incoming.kind == "undelivered":
            await self._tell_operators(incoming.text)
            return await self._pass_on(f"Not delivered: {incoming.text}")
        if incoming.kind == "stop":
            await self._tell_operators(f"{OPTED_OUT}, with {incoming.text!r}")
            return None if is_with_agent else await self._say_farewell()
        try:
            trusted = await self.channel.identify(incoming.sender)
        except Exception as error:
            raise Unavailable(
                f"`trusted` of the channel {self.channel.name} raised {describe(error)}"
            ) from None
        id = self.sender.conversation(flow, trusted)
        if (self.item.stored_at or self.item.arrived.timestamp()) < await self.client.store.erased_at(id):
            return
        # What is written to an agent goes only to a conversation that has begun: it may withdraw a request.
        has_begun = await self._follow(id, holder) if holder else True
        if incoming.kind == "moved" or (is_with_agent and not has_begun):
            return
        # A message over a limit on rate waits in the inbox.
        self.rates.count("messages", id)
        is_machine = await self._count_repeats() > REPEATS
        if is_machine:
            await self._take_over(id, f"the same message came over {REPEATS} times, perhaps from a machine")
        quietly = is_with_agent or is_machine
        if not trusted:
            return await self._from_stranger(id, quietly)
        try:
            check_trusted(flow, trusted)
        except InputError:
            raise DefinitionError(
                f"`trusted` of the channel {self.channel.name} gave something other than valid values "
                f"of {flow.name}'s Trusted fields. The message waits until that is mended."
            ) from None
        await self._say(id, trusted, quietly)

    async def _follow(self, id: str, holder: Holder) -> bool:
        """Have the conversation served by whoever the service says. False if there is no conversation."""
        was_taken = await self.sender.recall("taken_over")
        if holder.who != "agent" and not was_taken and self.item.incoming.kind != "moved":
            # It may be older than a hand-over that is on its way to the service, so it hands nothing back.
            return True
        if (handed_over := await self._is_handed_over(id)) is None:
            await self.sender.note("taken_over", False)
            return False
        if holder.who == "agent" and not (handed_over and was_taken):
            await self.client.take_over(id, "an agent took the conversation", by=self.channel.name)
        elif holder.who != "agent" and handed_over:
            try:
                is_awaited = holder.who == "bot" and self.item.incoming.kind == "moved"
                await self.client.hand_back(id, by=self.channel.name, done=not is_awaited)
            except Busy:
                raise
            except (InputError, TurnFailed) as error:
                await self._pass_on(f"The bot cannot take this back. {error}")
        await self.sender.note("taken_over", holder.who == "agent")
        return True

    async def _is_handed_over(self, id: str) -> bool | None:
        with suppress(NotFound):
            return (await ledger.read(self.client, id, -1)).conversation.handed_over
        return None

    async def _count_repeats(self) -> int:
        incoming = self.item.incoming
        may_recur = bool(incoming.files or incoming.answers) or 0 < len(incoming.text) <= ANSWER_CHARS
        words = None if may_recur else self.sender.item(f"{self.item.arrived.date()} {incoming.text}")
        earlier, name, count = await self.sender.recall("repeats") or (None, None, 0)
        if name != self.name and (words or earlier):
            count = count + 1 if words == earlier else 1
            await self.sender.note("repeats", (words, self.name, count))
        return int(count)

    async def _take_over(self, id: str, reason: str) -> None:
        if await self._is_handed_over(id) is False:
            await self.client.take_over(id, reason, by=self.channel.name, message_id=f"{self.name} taken")

    async def _from_stranger(self, id: str, quietly: bool) -> None:
        self.rates.count_stranger("messages", self.sender.id)
        if closed_to_strangers(self.channel.flow):
            return await self._refuse("they have no trusted value", quietly)
        try:
            await budget.check(self.client)
        except Busy:
            return await self._refuse("strangers have spent today's budget", quietly)
        await self._say(id, {}, quietly)
        await budget.charge(self.client, id)

    async def _say(self, id: str, trusted: dict[str, Any], quietly: bool) -> None:
        """`quietly`, the sender is not told of a message or file that cannot be used."""
        incoming = self.item.incoming
        text, attached, faults = incoming.text, [], []
        if len(text) > limits.MESSAGE_CHARS:
            too_long = f"That message is too long. The limit is {limits.MESSAGE_CHARS:,} characters."
            return None if quietly else await self._notify(too_long)
        for number, file in enumerate(incoming.files):
            try:
                attached.append(await self._attach(id, number, file))
            except InputError as error:
                faults.append(self._line("wrong_file", file=base_name(file.name), reason=str(error)))
        is_empty = not (text.strip() or attached or incoming.picks)
        if (faults or is_empty) and not quietly:
            await self._notify("\n".join(faults) or self._line("unreadable"))
        if is_empty:
            return
        say = partial(
            self.client.say,
            self.channel.flow.name,
            id,
            text,
            attach=attached,
            set=trusted,
            picks=incoming.picks,
            identifies=True,
            answers=await self._question_answered(id),
            channel=_route(self.sender),
            message_id=self.name,
        )
        try:
            await say(wait=False)
            if not trusted:
                # What a stranger's turn cost is known only when it has ended. The id is the same, so this
                # only waits for the reply.
                await self._until_they_write_again(say())
        except Busy:
            raise
        except (InputError, TurnFailed) as error:
            # The same message would get the same answer, and hold up the sender's later ones for good.
            log.warning("A turn on the channel %s ended in %s.", self.channel.name, type(error).__name__)

    async def _question_answered(self, id: str) -> str:
        incoming, seen = self.item.incoming, self.item.seen
        if incoming.answers:
            # A conversation that starts again after `erase` uses the same ids for its questions.
            is_current = (incoming.written or 0) >= await self.client.store.erased_at(id)
            return incoming.answers if is_current else NO_QUESTION
        if not seen or seen.conversation != id:
            return NO_QUESTION
        return NO_QUESTION if await self._may_be_for_agent(seen) else seen.question

    async def _may_be_for_agent(self, seen: Delivered) -> bool:
        """Whether an agent wrote between a confirmation and this. Their webhook gets a moment to catch up."""
        if not self.channel.has_agents:
            return False
        if await self.sender.recall("confirmation") != [seen.conversation, seen.question]:
            return False
        stored_at, lull = self.item.stored_at or 0, self.channel.lull
        await asyncio.sleep(min(lull, stored_at + lull - time.time()))
        written = self.item.incoming.written or stored_at
        return any(seen.at <= at <= written for at in await self.sender.recall("agent_wrote") or ())

    async def _until_they_write_again(self, waiting: Coroutine[Any, Any, Reply]) -> None:
        """Their next message is not held up, so that it can share the reply."""
        task = asyncio.ensure_future(waiting)
        try:
            while await self.sender.recall("newest") in (self.name, None):
                if (await asyncio.wait([task], timeout=LOOK_SECONDS))[0]:
                    task.result()
                    return
        finally:
            task.cancel()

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

    async def _refuse(self, why: str, quietly: bool) -> None:
        log.warning("The channel %s refused a sender: %s.", self.channel.name, why)
        if quietly:
            return
        # Each text costs money, and the sender may be a machine that answers it.
        today = self.item.arrived.date().isoformat()
        if self.channel.refusal and await self.sender.recall("refused") != today:
            await self._notify(self.channel.refusal)
            await self.sender.note("refused", today)
        await self._pass_on(f"The bot does not serve this customer: {why}.")

    async def _say_farewell(self) -> None:
        today = self.item.arrived.date().isoformat()
        if self.channel.farewell and await self.sender.recall("farewell") != today:
            with self._trying():
                await self.channel.send(await self.sender.recipient(), Outgoing(text=self.channel.farewell))
            await self.sender.note("farewell", today)

    async def _pass_on(self, note: str) -> None:
        with self._trying():
            await pass_on_once(self.channel, self.sender, self.sender.id, note, self.name)

    async def _notify(self, text: str) -> None:
        """Write to the sender from outside the conversation."""
        with self._trying():
            await send_once(self.channel, self.sender, self.sender.id, Outgoing(text=text), self.name)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """A notice that fails does not hold up the sender's next messages for long."""
        try:
            yield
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
