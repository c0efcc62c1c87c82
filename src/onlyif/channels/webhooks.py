"""The routes under /channels. A webhook is verified, stored and acknowledged, and nothing more."""

import logging
import time
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Path, Request, Response
from temporalio.service import RPCError

from onlyif.channels.inbox import accept
from onlyif.channels.seam import Webhook, channel_named
from onlyif.channels.sending import Link
from onlyif.engine.app import App
from onlyif.errors import InputError, NotFound, Unavailable
from onlyif.runtime.client import Client

log = logging.getLogger("onlyif.channels")


def router(client: Client, app: App) -> APIRouter:
    routes = APIRouter(prefix="/channels", tags=["channels"])

    @routes.post("/{name}", response_class=Response)
    async def channel_webhook(name: str, request: Request) -> Response:
        """For a messaging service, which signs its requests."""
        channel = channel_named(app.extensions, name)
        webhook = Webhook(await request.body(), request.headers, request.url.query)
        try:
            genuine = channel.verify(webhook)
        except Unavailable as error:
            log.error("%s", error)
            raise
        if genuine is not True:
            raise HTTPException(403, "The signature is wrong. Check the channel's secret, URL and clock.")
        try:
            told, (body, media_type) = list(channel.read(webhook)), channel.acknowledge(webhook)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"The body is not one that the channel {name} can read.") from None
        try:
            for incoming in told:
                await accept(client, channel, incoming)
        except RPCError:
            raise Unavailable("Temporal did not take the message. Send it again.") from None
        return Response(body, media_type=media_type)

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
