"""Temporal's codec protocol, with which its UI and command line show encrypted payloads to operators."""

import time
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from onlyif.runtime.codec import transcode
from onlyif.web.access import Acting, Here, router_for
from onlyif.web.tokens import CodecPass

LINK_SECONDS = 12 * 3600
# Temporal's largest message is 4 MiB, and JSON holds it as base64.
BODY_BYTES = 8_000_000

Direction = Literal["encode", "decode"]

router, links = router_for("operators"), APIRouter(tags=["links"])


@router.post("/codec/{direction}", max_body_size=BODY_BYTES)
async def codec(site: Here, direction: Direction, request: Request) -> Response:
    """Takes and gives `{"payloads": [...]}`."""
    body = await transcode(site.client.settings, direction, await request.body())
    return Response(body, media_type="application/json")


@router.post("/api/codec-link")
async def codec_link(site: Here, operator: Acting) -> dict[str, str]:
    """A path for the Temporal UI's codec setting. For twelve hours it opens the codec, and nothing else."""
    claims = CodecPass(expires=time.time() + LINK_SECONDS, grants=operator.grants)
    return {"path": f"/codec/{site.tokens.seal(claims)}"}


@links.post("/codec/{token}/{direction}", max_body_size=BODY_BYTES)
async def codec_by_link(site: Here, token: str, direction: Direction, request: Request) -> Response:
    if not await site.open(token, CodecPass):
        raise HTTPException(401, "The codec's address is wrong or has expired. The console gives a new one.")
    site.count("operators' requests")
    return await codec(site, direction, request)
