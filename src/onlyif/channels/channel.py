"""A channel as an application uses it: a service, with its inbox and its way of speaking first."""

from abc import ABC
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from onlyif.channels.seam import Service
from onlyif.engine.records import Reply
from onlyif.flow.extension import Extension, WorkerParts
from onlyif.settings import Settings

if TYPE_CHECKING:
    from onlyif.runtime.client import Client


class Channel(Service, ABC):
    """Declare one in the `workflows` package, and it is served at /channels/NAME.

    `trusted` is a function, plain or async, from a sender to their Trusted values. A sender with none is told
    `refusal`, at most once a day, unless the flow is anonymous.
    """

    # These import Temporal's SDK, which is slow, and which declaring a channel does not need.

    async def conversation_id(self, client: "Client", address: str) -> str:
        """The id of the conversation with this customer, as `show` and `erase` need it."""
        from onlyif.channels.receiving import conversation_of

        return await conversation_of(client, self, self.clean(address))

    async def open(
        self,
        client: "Client",
        address: str,
        *,
        flow: str | None = None,
        set: Mapping[str, Any] | None = None,
        message_id: str | None = None,
    ) -> Reply:
        """Speak first, with the channel's flow or one that it offers."""
        from onlyif.channels.receiving import speak_first

        return await speak_first(client, self, self.clean(address), flow, set or {}, message_id)

    @staticmethod
    def worker_parts(extensions: Mapping[str, Extension], settings: Settings) -> WorkerParts:
        from onlyif.channels.activities import Activities
        from onlyif.channels.inbox import Inbox

        made = Activities(extensions, settings)
        return WorkerParts([Inbox], [made.receive, made.send, made.look_in_inbox])
