"""One Chromium for all tests of the console and the widget, and one server for each file of them.

The tests share that server, so each uses ids of its own. Each has its own browser profile.
"""

import asyncio
from typing import Annotated
from urllib.parse import urlencode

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
    handoff,
    job,
    ledger,
    lookup,
    read,
    remember,
    save,
)
from tests.web.serving import TOKEN, browsing, serving, shared_client
from workflows.returns import returns


class Paint(State):
    member: Annotated[str | None, Trusted] = None
    colour: str | None = None
    litres: int = 1


@conversation(wording={"colour": "Which colour?", "sale": "Pay {price}?", "sold": "Sold."}, anonymous=True)
async def paint(state: Paint) -> Step:
    """Buy paint."""
    if state.litres > 100:
        return handoff()
    if state.colour is None:
        return ask("colour", choices={"r1": "Brick red", "b2": "Sea blue"})
    price = 5 * state.litres
    if not confirmed("sale", price):
        return confirm("sale", price=price)
    return finish("sold")


class Poster(State):
    title: str | None = None
    body: Attachment | None = None
    printer: Annotated[str | None, Trusted] = None
    page: Annotated[Artifact | None, Trusted] = None
    verdict: Annotated[str | None, Trusted] = None


@lookup
async def typeset(title: str, body: Attachment) -> Artifact:
    return await save("poster.html", f"<h1>{title}</h1>".encode() + await read(body), "text/html")


@job(wording={"title": "It needs a title.", "body": "It needs a body.", "made": "{title} is made."})
async def poster(state: Poster) -> Step:
    """Make a web page, carelessly."""
    if state.title is None:
        return ask("title")
    if state.body is None:
        return ask("body")
    page = await typeset(state.title, state.body)
    await remember(page=page, verdict="fine")
    return finish("made")


FLOWS = returns, paint, poster


class Site:
    """A running server, with a client of Temporal and an operator's HTTP client."""

    token = TOKEN

    def __init__(self, url, client, http):
        self.url, self.client, self.http = url, client, http

    def address(self, page, **values):
        return f"{self.url}/#/{page}?{urlencode(values)}"

    async def listed(self, count, **filters):
        """Temporal's lists lag a moment behind its workflows."""
        async with asyncio.timeout(30):
            while len(await ledger.listing(self.client, **filters)) != count:
                await asyncio.sleep(0.05)


@pytest.fixture(scope="module")
def model():
    """None, unless a file of tests brings one."""


@pytest.fixture(scope="module")
def flows():
    return FLOWS


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site(tmp_path_factory, temporal_server, model, flows):
    app, headers = App(*flows), {"Authorization": f"Bearer {TOKEN}"}
    async with (
        shared_client(app, tmp_path_factory.mktemp("site"), temporal_server, model) as client,
        serving(client, app) as url,
        httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
    ):
        yield Site(url, client, http)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def chromium():
    async with browsing() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def console(chromium, site):
    """`await console("queue")` opens that page, signed in.

    Afterwards: nothing raised, was blocked, or came from another host.
    """
    faults, profiles = [], []

    async def open(name="", /, *, phone=None, signed_in=True, **values):
        options = {"viewport": {"width": phone[0], "height": phone[1]}, "has_touch": True} if phone else {}
        profiles.append(profile := await chromium.new_context(**options))
        if signed_in:
            session = (await site.http.post("/api/session")).json()["token"]
            await profile.add_init_script(
                f"try {{ localStorage['onlyif session /'] = '{session}' }} catch {{}}"
            )
        profile.on("weberror", lambda fault: faults.append(fault.error))
        profile.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        profile.on(
            "request", lambda sent: sent.url.startswith((site.url, "data:")) or faults.append(sent.url)
        )
        page = await profile.new_page()
        await page.goto(site.address(name, **values))
        return page

    yield open
    for profile in profiles:
        await profile.close()
    assert faults == []
