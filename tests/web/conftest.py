from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Annotated

import httpx2
import pytest
import pytest_asyncio

from onlyif import (
    App,
    Artifact,
    Attachment,
    State,
    Step,
    Trusted,
    ask,
    confirm,
    confirmed,
    conversation,
    finish,
    job,
    lookup,
    read,
    remember,
    save,
)
from tests.web.serving import TOKEN, serving, shared_client
from workflows.returns import returns


class Paint(State):
    member: Annotated[str | None, Trusted] = None
    colour: str | None = None


@lookup(attempts=1)
async def price_of(colour: str) -> int:
    if colour == "b2":
        raise RuntimeError("the password of the price list is hunter2")
    return 5


@conversation(wording={"colour": "Which colour?", "sale": "Pay {price}?", "sold": "Sold."}, anonymous=True)
async def paint(state: Paint) -> Step:
    """Buy paint."""
    if state.colour is None:
        return ask("colour", choices={"r1": "Brick red", "b2": "Sea blue"})
    price = await price_of(state.colour)
    if not confirmed("sale", price):
        return confirm("sale", price=price)
    return finish("sold")


@conversation(wording={"colour": "Which colour?"}, remind_after=[timedelta(seconds=0.1)], anonymous=True)
async def nagging(state: Paint) -> Step:
    return ask("colour")


class Poster(State):
    caller: Annotated[str | None, Trusted] = None
    title: str | None = None
    body: Attachment | None = None
    page: Annotated[Artifact | None, Trusted] = None


@lookup
async def typeset(title: str, body: Attachment) -> Artifact:
    return await save("poster.html", f"<h1>{title}</h1>".encode() + await read(body), "text/html")


@job(wording={"title": "It needs a title.", "body": "It needs a body.", "made": "It is made."})
async def poster(state: Poster) -> Step:
    """Make a web page, carelessly."""
    if state.title is None:
        return ask("title")
    if state.body is None:
        return ask("body")
    page = await typeset(state.title, state.body)
    await remember(page=page)
    return finish("made", page=page)


FLOWS = returns, paint, nagging, poster


class Site:
    """A running `serve`, and HTTP clients for it."""

    token = TOKEN

    def __init__(self, url, client, stack):
        self.url, self.client, self._stack = url, client, stack
        self.operator, self.stranger = self.holding(TOKEN), self.holding(None)

    def holding(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        http = httpx2.AsyncClient(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False
        )
        self._stack.push_async_callback(http.aclose)
        return http

    async def customer(self, flow, id, **trusted):
        trusted = {"customer": "c1"} | trusted if flow == "returns" else trusted
        minted = await self.operator.post("/api/tokens", json={"flow": flow, "id": id, "trusted": trusted})
        return self.holding(minted.json()["token"])


@pytest.fixture
async def serve(run_app):
    async def start(**settings):
        client = await run_app(*FLOWS, **settings)
        return Site(await stack.enter_async_context(serving(client, App(*FLOWS))), client, stack)

    async with AsyncExitStack() as stack:
        yield start


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site(tmp_path_factory, temporal_server):
    """Shared by a file's tests, so each uses ids of its own. `serve` gives a test a server to itself."""
    app = App(*FLOWS)
    async with (
        shared_client(app, tmp_path_factory.mktemp("site"), temporal_server) as client,
        serving(client, app) as url,
        AsyncExitStack() as stack,
    ):
        yield Site(url, client, stack)
