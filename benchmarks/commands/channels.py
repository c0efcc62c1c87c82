"""The channels' routes, against the tests' stand-ins for Twilio, Slack and Chatwoot, on loopback."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from benchmarks.commands.endpoints import Endpoints
from benchmarks.commands.inputs import MESSAGE, PHOTO
from benchmarks.dialogues import TURNS
from benchmarks.driver import PATIENCE
from benchmarks.rig import Broken
from onlyif import Artifact, Client
from onlyif.channels.sending import Link
from tests.channels.services import ChatwootService, SlackService, TwilioService


@contextmanager
def stand_ins() -> Iterator[list[Any]]:
    """Processes that start from now on use them."""
    with ExitStack() as stack:
        services = [
            stack.enter_context(closing(kind())) for kind in (TwilioService, SlackService, ChatwootService)
        ]
        for service in services:
            os.environ.update(service.variables)
        yield services


def time_webhooks(endpoints: Endpoints, services: list[Any]) -> None:
    """Until the webhook is acknowledged, and until the service has the reply."""
    for service in services:
        # Another order than in the pass before, so that the message moves the request.
        line = TURNS[1 + len(service.sent) % 3]
        text = ("So. " * 400 + line.text)[-150 * endpoints.given.size :]
        hook, before, began = service.message(text), len(service.sent), time.monotonic()
        route = f"POST /channels/{{name}} ({service.name})"
        endpoints.timed(MESSAGE, route, {"name": service.name}, content=hook.body, headers=hook.headers)
        while len(service.sent) == before and time.monotonic() < began + PATIENCE:
            time.sleep(0.01)
        if line.names not in "".join(service.texts[before:]):
            raise Broken(f"{service.name} got no reply about {line.names}, but {service.texts[before:]}.")
        endpoints.given.record(f"a reply through {service.name}", MESSAGE, service.sent[before].at - began)


async def time_file_link(endpoints: Endpoints, client: Client) -> None:
    """No sample sends a file on a channel, so the link is stored here as a delivery would store it."""
    id, token = endpoints.given.payouts, secrets.token_hex(16)
    photo = await client.store.attach(id, "photo.png", (endpoints.given.folder / "photo.png").read_bytes())
    link = Link(file=Artifact(**dict(photo)), expires=time.time() + PATIENCE)
    await client.store.put(id, f"links/{token}", link.model_dump_json().encode())
    fill = {"name": "twilio", "id": id, "token": token}
    endpoints.timed(PHOTO, "GET /channels/{name}/files/{id}/{token}", fill, "PNG")
