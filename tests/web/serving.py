"""A server and a browser, for the tests of the API, the console and the widget."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

import pytest

from onlyif import connect
from onlyif.testing import fixtures
from onlyif.web.server import http_server, listen

TOKEN = "the-operators-own-token"
# Chromium would load its address bar's pages for each profile, which more than doubles the cost of a page.
UNSEEN = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton"
PRELOADING = "SpareRendererForSitePerProcess,PreloadTopChromeWebUI"
# This list takes the place of Playwright's own, so it repeats those that reach for the network.
ONLINE = "MediaRouter,OptimizationHints,Translate,AutofillServerCommunication,HttpsUpgrades"
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    f"--disable-features={UNSEEN},{PRELOADING},{ONLINE},PaintHolding",
]


@asynccontextmanager
async def browsing():
    from playwright.async_api import async_playwright, expect

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        (pytest.fail if os.getenv("CI") else pytest.skip)("The browser tests need Chromium on PATH.")
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=FLAGS)


@asynccontextmanager
async def serving(client, app):
    """Gives the server's address."""
    listener, server = listen("127.0.0.1", 0), http_server(client, app, TOKEN)
    server.config.timeout_graceful_shutdown = 0
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await running


@asynccontextmanager
async def shared_client(app, folder, temporal_server, model=None):
    """What `run_app` gives, for a whole file of tests."""
    with pytest.MonkeyPatch.context() as patch:
        home = fixtures.onlyif_home.__wrapped__(folder, patch)
        await fixtures.onlyif_env.__wrapped__(home, temporal_server, patch)
        for name, value in model.variables.items() if model else ():
            patch.setenv(name, value)
        async with await connect(app=app, worker=False) as client:
            client.start_worker()
            yield client
