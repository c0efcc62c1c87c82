"""What a channel is: it verifies a webhook, reads it, and sends a text."""

import asyncio
import inspect
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import BaseModel

from onlyif.engine.records import Outgoing
from onlyif.errors import DefinitionError, NotFound, OnlyifError, Unavailable
from onlyif.extras import how_to_install
from onlyif.flow.calls import jsonable
from onlyif.flow.extension import Extension
from onlyif.flow.flows import Flow

Values = Mapping[str, Any] | None


@dataclass(frozen=True)
class Webhook:
    body: bytes
    # Looked up without regard to case.
    headers: Mapping[str, str]
    query: str = ""


class File(BaseModel):
    """A file that the service holds. It is fetched after the webhook has been acknowledged."""

    name: str
    url: str


class Holder(BaseModel):
    """On a service where the team's agents work too: who had the conversation, and when by its clock."""

    # "nobody" once it has been resolved.
    who: Literal["bot", "agent", "nobody"]
    at: float


class Incoming(BaseModel):
    """One thing that a webhook tells."""

    # The same when the service repeats it.
    id: str
    sender: str
    # "undelivered": a text to `sender` did not arrive, and `text` says why. "stop" opts them out.
    # "start" opts them in again, and is an ordinary message from one who had not opted out.
    # "moved" tells only that the conversation has another `holder`.
    # "agent_wrote" tells that someone other than the bot has written to `sender`.
    kind: Literal["message", "undelivered", "stop", "start", "moved", "agent_wrote"] = "message"
    text: str = ""
    files: list[File] = []
    # When it was written, in seconds since 1970, if the service says.
    written: float | None = None
    # The address of ours that it was sent to, if there can be several.
    via: str = ""
    # For a button: the `question` of the message that showed it, and the value that it stands for, by field.
    answers: str | None = None
    picks: dict[str, Any] = {}
    holder: Holder | None = None


class Recipient(BaseModel):
    address: str
    # From their latest message, if there is one: the address of ours that it came to, and when.
    via: str = ""
    heard: float | None = None
    holder: Holder | None = None


class NotSent(OnlyifError):
    """The service did not take a text. Operators are shown the cause."""

    def __init__(self, cause: str, *, retry: bool = False, after: float | None = None) -> None:
        super().__init__(cause)
        self.retry, self.after = retry, after

    @classmethod
    def by_status(cls, cause: str, status: int, headers: Mapping[str, str]) -> "NotSent":
        after = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
        return cls(
            cause, retry=status == 429 or status >= 500, after=int(after) if after.isdecimal() else None
        )

    @classmethod
    def unanswered(cls, service: str) -> "NotSent":
        """Sending again could repeat the text, so a person decides."""
        return cls(f"{service} got the request and gave no answer, so the text may or may not have arrived")


class Service(Extension, ABC):
    """All that is particular to one messaging service. Subclass `Channel`, which adds the rest."""

    # The longest text that the service takes, in UTF-16 units.
    chars = 4000
    # The settings that it cannot work without, and the module and extra of its SDK, if it has one.
    needs: tuple[str, ...] = ()
    sdk: tuple[str, str] | None = None
    # The HTTP status after which the service sends a webhook again.
    retry_status = 503
    # Sent to one who has opted out, if the service does not tell them.
    farewell: str | None = None
    # A reply that only asks goes out no sooner than this many seconds after the message, as more may come.
    lull = 1.0
    # Whether the service has agents of its own, whose messages its webhooks may report late.
    has_agents = False

    def __init__(
        self,
        flow: Flow,
        *,
        trusted: Callable[[str], Values | Awaitable[Values]] | None = None,
        name: str | None = None,
        refusal: str | None = "Sorry, I can't help you here. Please contact us another way.",
    ) -> None:
        self.flow, self.name, self.refusal = flow, name or type(self).__name__.lower(), refusal
        self._trusted = trusted
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", self.name):
            raise DefinitionError(
                f"The channel's name {self.name!r} is part of a URL. Use a-z, 0-9, - and _."
            )
        if not isinstance(flow, Flow) or flow.kind != "conversation":
            raise DefinitionError(
                f"The channel {self.name} needs a conversation, and was given something else."
            )
        if not (trusted or flow.anonymous):
            raise DefinitionError(
                f"The channel {self.name} would refuse everyone. Give it `trusted=`, a function from a "
                f"sender to their Trusted values, or declare {flow.name} with `anonymous=True`."
            )

    @abstractmethod
    def verify(self, webhook: Webhook) -> bool:
        """Whether the service sent it. Nothing else sees a webhook that fails."""

    @abstractmethod
    def read(self, webhook: Webhook) -> Iterable[Incoming]: ...

    @abstractmethod
    async def send(self, to: Recipient, message: Outgoing) -> None:
        """Send a text of at most `chars`. Raise NotSent if it is refused; any other error is retried."""

    def acknowledge(self, webhook: Webhook) -> tuple[str, str]:
        """The response's body and media type."""
        return "", "text/plain"

    def media_sources(self) -> Mapping[str, Mapping[str, str]]:
        """The only URL prefixes that files are fetched from, each with the headers to send there."""
        return {}

    async def download(self, file: File) -> bytes:
        from onlyif.channels.media import fetch

        return await fetch(file.url, self.media_sources())

    async def send_file(self, to: Recipient, name: str, data: bytes, link: str) -> None:
        """By default a file goes as a link, which is a path under the channel's URL."""
        await self.send(to, Outgoing(text=f"{name}: {self.url.partition('?')[0].rstrip('/')}/{link}"))

    async def pass_to_agents(self, to: Recipient, note: str) -> None:
        """If the team's agents work in this service: put the conversation in their queue, with this note."""

    def clean(self, address: str) -> str:
        """An address as a person typed it, in the form that `read` gives. InputError if it is none."""
        return address.strip()

    async def identify(self, sender: str) -> dict[str, Any]:
        """The sender's trusted values, without those that are empty."""
        found = await asyncio.to_thread(self._trusted, sender) if self._trusted else None
        values = jsonable(dict((await found if inspect.isawaitable(found) else found) or {}))
        return {name: value for name, value in values.items() if value not in (None, "")}

    def setting(self, name: str) -> str:
        """For "token" on the channel "chat", the variable CHAT_TOKEN. It is read when it is needed."""
        return os.getenv(self._variable(name), "").strip()

    def listed(self, name: str) -> list[str]:
        """A setting that holds several values, between commas."""
        return self.setting(name).replace(",", " ").split()

    def required(self, name: str) -> str:
        if value := self.setting(name):
            return value
        raise Unavailable(f"The channel {self.name} is not set up. Set {self._variable(name)}.")

    def require_sdk(self) -> None:
        if advice := self._missing_sdk():
            raise Unavailable(f"The channel {self.name} needs its SDK. {advice}")

    def _missing_sdk(self) -> str | None:
        if self.sdk and not find_spec(self.sdk[0]):
            return f"{how_to_install(self.sdk[1])}."
        return None

    def setup_hint(self) -> str:
        """What must be set at the service, if that is easy to get wrong."""
        return ""

    def readiness(self) -> tuple[Literal["ready", "off", "broken"], str]:
        """For `serve` and `doctor`. A channel with none of its variables set is not wanted here."""
        unset = [self._variable(name) for name in self.needs if not self.setting(name)]
        advice = " ".join(filter(None, [f"Set {', '.join(unset)}." if unset else None, self._missing_sdk()]))
        if not advice:
            return "ready", f"{self.name} is at /channels/{self.name}. {self.setup_hint()}".rstrip()
        if unset and len(unset) == len(self.needs):
            return "off", f"{self.name} is off. {advice}"
        return "broken", f"{self.name} cannot work. {advice}"

    def _variable(self, name: str) -> str:
        return f"{self.name}_{name}".upper().replace("-", "_")

    @property
    def url(self) -> str:
        """The webhook's public URL, as the service calls it."""
        return self.required("webhook_url").partition("#")[0]


def channel_named(extensions: Mapping[str, Extension], name: str) -> Service:
    if not isinstance(found := extensions.get(name.strip().lower()), Service):
        raise NotFound(f"There is no channel named {name[:40]!r}. Declare it in the `workflows` package.")
    return found
