"""What is remembered of a sender, in the content store, under a name that does not reveal them.

Each note is written whole. Where two processes can write one at once, either value will do.
None holds the sender's address or words, and so all of them, an opt-out above all, outlast `erase`.
"""

import hmac
import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from onlyif.channels.seam import Holder, Recipient
from onlyif.errors import NotFound
from onlyif.flow.flows import Flow
from onlyif.runtime import names
from onlyif.store import Store
from onlyif.store.cipher import KeyMissing

# No conversation can have an id with a control character, so `erase` cannot reach the secret.
_SHARED = "\0channels"
_secrets: WeakKeyDictionary[Store, bytes] = WeakKeyDictionary()

Note = Literal[
    "heard",  # the `via` and time of their latest message
    "opted_out",
    "conversation",  # the id of the one that last wrote to them
    "asked",  # a Delivered, or None once a later message has covered it
    "confirmation",  # the conversation and the id of the last confirmation that was sent to them
    "agent_wrote",  # the last few times at which the service's agents wrote to them
    "missed",  # changes whenever a text may not have reached them
    "refused",  # the day on which they were last told so
    "farewell",  # the day on which their opt-out was last confirmed
    "newest",  # the name of the last item to enter their inbox
    "repeats",  # a hash of their last message, its item's name, and how many like it came in a row
    "holder",  # the latest Holder that the service told of
    "taken_over",  # their conversation has been told that an agent has it
]


class Delivered(BaseModel):
    """The latest question that the service took for a sender."""

    conversation: str
    question: str
    at: float
    # The note "missed", as it was just before. If that has changed since, they may not have seen this.
    missed: str | None


@dataclass(frozen=True)
class Sender:
    store: Store
    channel: str
    address: str
    _secret: bytes

    @classmethod
    async def find(cls, store: Store, channel: str, address: str) -> Self:
        if store not in _secrets:
            secret = await store.put_once(_SHARED, "secret", secrets.token_bytes(32))
            # Written again under the newest encryption key, so that an old one can be given up.
            await store.put(_SHARED, "secret", secret)
            _secrets[store] = secret
        return cls(store, channel, address, _secrets[store])

    def _hash(self, *parts: Any) -> str:
        text = json.dumps([self.channel, self.address, *parts], sort_keys=True)
        return hmac.digest(self._secret, text.encode(), "sha256").hex()[:24]

    @property
    def id(self) -> str:
        """Names both their inbox in Temporal and their folder in the store."""
        return f"onlyif-inbox:{self._hash()}"

    def conversation(self, flow: Flow, trusted: dict[str, Any]) -> str:
        """Other trusted values give another id, so a number's next owner does not inherit a conversation."""
        return f"{self.channel}-{self._hash(flow.name, trusted)}"

    def owns(self, conversation_id: str, flow: Flow, trusted: dict[str, Any]) -> bool:
        """False if the id was made for whoever had this address before. A caller's own id says nothing."""
        is_derived = re.fullmatch(rf"{self.channel}-[0-9a-f]{{24}}", conversation_id)
        return not is_derived or conversation_id == self.conversation(flow, trusted)

    def item(self, incoming_id: str) -> str:
        """A name for what a webhook told. A service's own ids may hold the address."""
        return self._hash("item", incoming_id)

    async def recall(self, note: Note) -> Any:
        with suppress(NotFound, KeyMissing):
            return json.loads(await self.store.get(self.id, note))
        return None

    async def has_opted_out(self) -> bool:
        """An opt-out that cannot be read counts as one."""
        try:
            return bool(json.loads(await self.store.get(self.id, "opted_out")))
        except (NotFound, KeyMissing) as error:
            return isinstance(error, KeyMissing)

    async def belongs_to(self, conversation_id: str) -> None:
        """So that erasing the conversation finds the messages that still wait in this sender's inbox."""
        try:
            await self.store.get(conversation_id, names.SENDER)
        except (NotFound, KeyMissing):
            await self.store.put(conversation_id, names.SENDER, self.id.encode())

    async def note(self, note: Note, value: Any) -> None:
        await self.store.put(self.id, note, json.dumps(value).encode())

    async def recipient(self) -> Recipient:
        heard = await self.recall("heard") or {}
        return Recipient(address=self.address, holder=await self.holder(), **heard)

    async def holder(self, told: Holder | None = None) -> Holder | None:
        """The later of the one noted and the one `told`, since webhooks can overtake each other."""
        noted = await self.recall("holder")
        known = [one for one in (told, noted and Holder.model_validate(noted)) if one]
        return max(known, key=lambda one: one.at, default=None)

    async def last_question(self) -> Delivered | None:
        """None if they were asked nothing, may have missed it, or it was erased."""
        noted = await self.recall("asked")
        asked = Delivered.model_validate(noted) if noted else None
        if not asked or asked.missed != await self.recall("missed"):
            return None
        # A conversation that starts again after `erase` uses the same ids for its questions.
        return asked if asked.at > await self.store.erased_at(asked.conversation) else None
