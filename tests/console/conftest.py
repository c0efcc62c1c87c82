"""One Chromium for all tests of the console and the widget, and one server for each file of them.

The tests share that server, so each uses ids of its own. Each has its own browser profile.
"""

import asyncio
import os
import shutil
from typing import Annotated
from urllib.parse import urlencode

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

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
    connect,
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
from onlyif.testing import fixtures
from onlyif.web.server import http_server, listen
from workflows.returns import returns

TOKEN = "the-operators-own-token"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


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
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield patch, fixtures.onlyif_home.__wrapped__(tmp_path_factory.mktemp("console"), patch)


@pytest.fixture(scope="module")
def model():
    """None, unless a file of tests brings one."""


@pytest.fixture(scope="module")
def flows():
    return FLOWS


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def site(environment, temporal_server, model, flows):
    patch, home = environment
    await fixtures.onlyif_env.__wrapped__(home, temporal_server, patch)
    app, listener = App(*flows), listen("127.0.0.1", 0)
    url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}", {"Authorization": f"Bearer {TOKEN}"}
    async with (
        await connect(app=app, worker=False) as client,
        httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
    ):
        client.start_worker()
        server = http_server(client, app, TOKEN)
        server.config.timeout_graceful_shutdown = 0
        running = asyncio.create_task(server.serve([listener]))
        yield Site(url, client, http)
        server.should_exit = True
        await running


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        (pytest.fail if os.getenv("CI") else pytest.skip)("The browser tests need Chromium on PATH.")
    expect.set_options(timeout=12_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=OFFLINE)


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
