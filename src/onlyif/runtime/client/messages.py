"""Each kind of message that a conversation or job takes, as a method of the client."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from onlyif import limits
from onlyif.engine.records import Channel, MessageKind, Reply, Timer
from onlyif.errors import InputError
from onlyif.flow.state import Attachment
from onlyif.runtime.client.sending import new_job_id

# A path, a (name, bytes) pair, or a file that is already in this conversation's store.
File = str | Path | tuple[str, bytes] | Attachment


class Messages(ABC):
    """A message sent again with the same `message_id` gets its first reply, and nothing happens twice.

    With `wait=False` a method returns once Temporal has stored the message. `by` names the operator.
    """

    @abstractmethod
    async def _send(
        self,
        kind: MessageKind,
        id: str,
        *,
        entry: str | None = None,
        files: Iterable[File] = (),
        wait: bool = True,
        **parts: Any,
    ) -> Reply:
        """`entry` is the flow to start if the conversation is new. With none, it must exist."""

    async def say(
        self,
        flow: str,
        id: str,
        text: str = "",
        *,
        attach: Iterable[File] = (),
        set: Mapping[str, Any] | None = None,
        picks: Mapping[str, Any] | None = None,
        answers: str | None = None,
        identifies: bool = False,
        read: int = 0,
        channel: Channel | None = None,
        message_id: str | None = None,
        correlation_id: str | None = None,
        wait: bool = True,
    ) -> Reply:
        """Send a customer's message, starting the conversation if it is new.

        `set` gives values in the caller's name, trusted fields too; `picks` gives the customer's own.
        `answers` is the `question` of the reply that the customer was looking at, and `read` the number of
        turns that they have been shown. With `identifies`, `set` says who is writing, as a token does.
        """
        parts: dict[str, Any] = {"text": text, "fields": set, "picks": picks, "answers": answers}
        parts |= {"channel": channel, "message_id": message_id, "correlation_id": correlation_id}
        parts |= {"identifies": identifies, "read": read}
        return await self._send("say", id, entry=flow, flow=flow, files=attach, wait=wait, **parts)

    async def start(
        self,
        flow: str,
        id: str | None = None,
        *,
        attach: Iterable[File] = (),
        set: Mapping[str, Any] | None = None,
        correlation_id: str | None = None,
        wait: bool = True,
    ) -> Reply:
        """Start a job, and wait until it ends or pauses. The same id again is the same job."""
        id = new_job_id(flow) if id is None else id
        parts: dict[str, Any] = {"flow": flow, "fields": set, "correlation_id": correlation_id}
        return await self._send("start", id, entry=flow, files=attach, wait=wait, **parts)

    async def open(
        self,
        flow: str,
        id: str,
        *,
        set: Mapping[str, Any] | None = None,
        channel: Channel | None = None,
        entry: str | None = None,
        message_id: str | None = None,
    ) -> Reply:
        """Speak first: deliver the flow's first question, in a new or an existing conversation.

        A new conversation belongs to `entry`, a flow that offers this one, or else to the flow itself.
        """
        return await self._send(
            "open", id, entry=entry or flow, flow=flow, fields=set, channel=channel, message_id=message_id
        )

    async def event(
        self,
        id: str,
        name: str,
        key: str = "",
        data: Any = None,
        *,
        replace: bool = False,
        by: str | None = None,
        message_id: str | None = None,
    ) -> Reply:
        """Tell a conversation or job of something that happened. A repeat of a name and key acts once.

        With `replace` it takes the place of an earlier one that nothing has used.
        """
        name = limits.clean_id("The event's name", name)
        key = str(key).strip() and limits.clean_id("The event's key", str(key))
        return await self._send(
            "event", id, name=name, key=key, data=data, replace=replace, by=by, message_id=message_id
        )

    async def wake(self, id: str, timer: Timer | None = None) -> Reply:
        """Run whatever has fallen due by this client's clock; or fire its ledger's `timer`, at its time."""
        return await (self._send(timer.kind, id, at=timer.at) if timer else self._send("deadline", id))

    async def undelivered(
        self,
        id: str,
        cause: str,
        *,
        opted_out: bool = False,
        message_id: str | None = None,
        wait: bool = True,
    ) -> Reply:
        """As a channel, report an opt-out, or that a message that the service took did not arrive."""
        kind: MessageKind = "opted_out" if opted_out else "undelivered"
        return await self._send(kind, id, text=cause, message_id=message_id, wait=wait)

    async def reply(
        self, id: str, text: str, *, by: str | None = None, message_id: str | None = None
    ) -> Reply:
        """As an operator, write to the customer."""
        if not text.strip():
            raise InputError("The reply is empty. Write what the customer should read.")
        return await self._send("operator", id, text=text, by=by, message_id=message_id)

    async def take_over(
        self, id: str, reason: str, *, by: str | None = None, message_id: str | None = None
    ) -> Reply:
        """As an operator, take the conversation from its flow, which says nothing until `hand_back`."""
        return await self._send("take_over", id, text=reason, by=by, message_id=message_id)

    async def hand_back(
        self, id: str, *, set: Mapping[str, Any] | None = None, by: str | None = None, done: bool = False
    ) -> Reply:
        """As an operator, give the conversation back to its flow. With `done`, it asks nothing now."""
        return await self._send("hand_back", id, fields=set, by=by, done=done or None)

    async def lift(self, id: str, limit: float | None = None, *, by: str | None = None) -> Reply:
        """As an operator, set a new spending limit in dollars; by default, allow the usual amount again."""
        if limit is not None and not 0 < limit < float("inf"):
            raise InputError(f"The limit {limit} is not an amount of dollars. Give a positive number.")
        return await self._send("lift", id, limit=limit, by=by)

    async def approve(
        self, id: str, approval: str | None = None, reason: str = "", by: str | None = None
    ) -> Reply:
        """As an operator, approve. `approval` is its id, needed if another has waited in the past day."""
        return await self._send("approve", id, answers=approval, text=reason, by=by)

    async def deny(
        self, id: str, approval: str | None = None, reason: str = "", by: str | None = None
    ) -> Reply:
        """As an operator, refuse an approval."""
        return await self._send("deny", id, answers=approval, text=reason, by=by)

    async def settle(
        self,
        id: str,
        *,
        done: bool,
        result: Any = None,
        key: str | None = None,
        reason: str = "",
        by: str | None = None,
    ) -> Reply:
        """As an operator, say whether an effect with an unknown outcome was done, and what it gave."""
        return await self._send("settle", id, done=done, data=result, answers=key, text=reason, by=by)
