"""Fetching a customer's file, from the service's own hosts only."""

import asyncio
from collections.abc import Mapping

import httpx2

from onlyif import limits
from onlyif.errors import InputError, Unavailable

REDIRECTS = 4
FETCH_SECONDS = 60


async def fetch(url: str, sources: Mapping[str, Mapping[str, str]]) -> bytes:
    """InputError if the file cannot be had, and Unavailable if it may be later. Customers read both."""
    try:
        async with asyncio.timeout(FETCH_SECONDS), httpx2.AsyncClient(timeout=limits.CHANNEL_SECONDS) as http:
            address = httpx2.URL(url)
            for _ in range(1 + REDIRECTS):
                async with http.stream("GET", address, headers=_headers_for(address, sources)) as response:
                    if not response.has_redirect_location:
                        return await _body(response)
                    address = address.join(response.headers["location"])
    except (httpx2.HTTPError, TimeoutError):
        raise Unavailable("it could not be fetched") from None
    except httpx2.InvalidURL:
        pass
    raise InputError("it could not be fetched")


def _headers_for(address: httpx2.URL, sources: Mapping[str, Mapping[str, str]]) -> Mapping[str, str]:
    """Every hop is judged on its own, so credentials never follow a redirect."""
    for prefix in sorted(sources, key=len, reverse=True):
        # The slash keeps out a host whose name only begins like the service's.
        if str(address).startswith(f"{str(httpx2.URL(prefix)).rstrip('/')}/"):
            return sources[prefix]
    raise InputError("it is not kept by the messaging service")


async def _body(response: httpx2.Response) -> bytes:
    # A file can be announced a moment before it exists.
    if response.status_code in (404, 429) or response.is_server_error:
        raise Unavailable("it could not be fetched")
    # A page in place of a file asks us to sign in.
    if not response.is_success or response.headers.get("content-type", "").startswith("text/html"):
        raise InputError("the messaging service did not let me read it")
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limits.ATTACHMENT_BYTES:
            raise InputError(f"it is larger than {limits.ATTACHMENT_BYTES // 1_000_000} MB")
    return bytes(data)
