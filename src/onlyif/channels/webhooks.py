"""The routes under /channels. A webhook is verified, stored and acknowledged, and nothing more."""

import logging
import time
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Path, Request, Response
from temporalio.service import RPCError

from onlyif.channels.inbox import accept
from onlyif.channels.seam import Service, Webhook, channel_named
from onlyif.channels.sending import Link
from onlyif.engine.app import App
from onlyif.errors import InputError, NotFound, Unavailable
from onlyif.runtime.client import Client

log = logging.getLogger("onlyif.channels")


def router(client: Client, app: App) -> APIRouter:
    routes = APIRouter(prefix="/channels", tags=["channels"])
    # A service is not told why its webhook failed, so the cause must show even if nobody set up logging.
    if not (log.handlers or logging.getLogger().handlers):
        log.addHandler(logging.StreamHandler())

    @routes.post("/{name}", response_class=Response)
    async def channel_webhook(name: str, request: Request) -> Response:
        """For a messaging service, which signs its requests."""
        channel = channel_named(app.extensions, name)
        webhook = Webhook(await request.body(), request.headers, request.url.query)
        try:
            return await _take(client, channel, webhook)
        except (Unavailable, RPCError) as error:
            cause = error if isinstance(error, Unavailable) else "Temporal did not take it."
            log.error("A webhook of the channel %s failed. %s", channel.name, cause)
            detail = "The service is not available just now, and its log says why. Send it again."
            raise HTTPException(channel.retry_status, detail) from None

    @routes.get("/{name}/files/{id}/{token}", response_class=Response)
    async def channel_file(
        name: str, id: str, token: Annotated[str, Path(pattern="^[0-9a-f]{32}$")]
    ) -> Response:
        """A file whose link was sent to a customer."""
        with suppress(NotFound):
            link = Link.model_validate_json(await client.store.get(id, f"links/{token}"))
            if time.time() < link.expires:
                # Always a download, so that a page cannot run on this origin.
                saved_as = f"attachment; filename*=UTF-8''{quote(link.file.name, safe='')}"
                return Response(
                    await client.store.read(id, link.file),
                    media_type="application/octet-stream",
                    headers={"Content-Disposition": saved_as},
                )
        raise NotFound("The link is wrong or has expired. Ask for the file again.")

    return routes


async def _take(client: Client, channel: Service, webhook: Webhook) -> Response:
    if channel.verify(webhook) is not True:
        raise HTTPException(403, "The signature is wrong. Check the channel's secret, URL and clock.")
    try:
        told, (body, media_type) = list(channel.read(webhook)), channel.acknowledge(webhook)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"The body is not one that the channel {channel.name} can read.") from None
    for incoming in told:
        await accept(client, channel, incoming)
    return Response(body, media_type=media_type)
