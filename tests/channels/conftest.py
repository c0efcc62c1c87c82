import os
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated

import httpx2
import pytest
from temporalio.service import RPCError

from onlyif import (
    App,
    Artifact,
    NotFound,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    ledger,
    lookup,
    save,
)
from onlyif.channels import Chatwoot, Slack, Twilio
from onlyif.channels.senders import Sender
from onlyif.web.app import create_app
from tests.channels.services import (
    ChatwootService,
    Host,
    SlackService,
    TelegramService,
    TwilioService,
    WhatsAppService,
)
from workflows.channels import customer_of
from workflows.returns import returns

ROOT = Path(__file__).parents[2]
PHOTO = (ROOT / "evals/photo.png").read_bytes()
SERVICES = {
    "sms": TwilioService,
    "whatsapp": WhatsAppService,
    "slack": SlackService,
    "chatwoot": ChatwootService,
    "telegram": TelegramService,
}
TERMS = " ".join(f"Clause {number} binds you." for number in range(450))
PAID = []


class Bill(State):
    customer: Annotated[str | None, Trusted] = None
    amount: int | None = None


@effect()
async def pay(amount: int) -> None:
    PAID.append(amount)


@conversation(wording={"amount": "How much?", "sum": "Pay {amount}?", "fee": "With a fee?", "paid": "Paid."})
async def bill(state: Bill) -> Step:
    """Pay a bill."""
    if state.amount is None:
        return ask("amount")
    if not confirmed("sum", state.amount):
        return confirm("sum", amount=state.amount)
    if not confirmed("fee"):
        return confirm("fee")
    await pay(state.amount)
    return finish("paid")


@lookup
async def print_terms() -> Artifact:
    return await save("terms.html", b"<h1>Terms</h1>", "text/html")


@conversation(wording={"terms": TERMS}, anonymous=True)
async def terms(state: State) -> Step:
    """Read the terms."""
    return finish("terms")


@conversation(wording={"copy": "Here is {file}."}, anonymous=True)
async def copy(state: State) -> Step:
    """Get a copy of the terms."""
    return finish("copy", file=await print_terms())


@pytest.fixture
def stand_in(onlyif_home, monkeypatch):
    """Starts a stand-in, and points its SDK at it. With no name, it is a host that belongs to no service."""
    for name in list(os.environ):
        if name.startswith(("TWILIO_", "SLACK_", "CHATWOOT_", "TELEGRAM_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    started = []

    def start(name=None):
        started.append(service := SERVICES.get(name, Host)())
        for variable, value in getattr(service, "variables", {}).items():
            monkeypatch.setenv(variable, value)
        return service

    yield start
    for service in started:
        service.close()


class Line:
    """A service's stand-in, joined to a running application."""

    def __init__(self, service, channel, client, http, until):
        self.service, self.channel, self.client, self.http, self.until = service, channel, client, http, until

    async def post(self, hook):
        return await self.http.post(f"/channels/{hook.channel}", content=hook.body, headers=hook.headers)

    async def id(self, sender=None):
        return await self.channel.conversation_id(self.client, sender or self.service.customer)

    async def inbox_emptied(self, sender=None):
        found = await Sender.find(self.client.store, self.channel.name, sender or self.service.customer)
        with suppress(RPCError):
            await self.client.temporal.get_workflow_handle(found.id).result()

    async def settled(self, sender=None):
        """Wait until all that this sender wrote has been dealt with."""
        await self.inbox_emptied(sender)
        with suppress(NotFound):
            await self.client.wake(await self.id(sender))

    async def tell(self, hook, sender=None):
        """Post a webhook, and give the texts that it led to."""
        before = len(self.service.sent)
        assert (await self.post(hook)).status_code == 200
        await self.settled(sender)
        return self.service.texts[before:]

    async def say(self, text="", **parts):
        return await self.tell(self.service.message(text, **parts), parts.get("sender"))

    async def ledger(self):
        return await ledger.read(self.client, await self.id())

    async def said(self):
        return [m.text for turn in (await self.ledger()).turns for m in turn.messages if m.kind == "say"]

    async def status(self):
        described = await self.client.temporal.get_workflow_handle(await self.id()).describe()
        return await described.memo_value("onlyif")


@pytest.fixture
async def line(run_app, stand_in, until):
    """`await line("sms", flow)`."""
    PAID.clear()

    async def join(name, flow=returns, *, channel=None, trusted=customer_of, lull=0, **settings):
        service = stand_in(name)
        channel = channel or {"slack": Slack, "chatwoot": Chatwoot}.get(name, Twilio)(
            flow, trusted=None if flow.anonymous else trusted
        )
        channel.lull = lull
        client = await run_app(channel, **settings)
        transport = httpx2.ASGITransport(create_app(client, App(channel), "the-operators-own-token"))
        http = await stack.enter_async_context(httpx2.AsyncClient(transport=transport, base_url="http://app"))
        return Line(service, channel, client, http, until)

    async with AsyncExitStack() as stack:
        yield join
