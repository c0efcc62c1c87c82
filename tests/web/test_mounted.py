"""`onlyif.asgi()` inside a team's own FastAPI application."""

import re

import httpx2
import pytest
from fastapi import FastAPI

from onlyif import App, InputError, Settings, Unavailable, asgi, customer_token, ledger
from onlyif.web import mounted
from workflows.returns import returns

TOKEN = "the-operators-own-token"


@pytest.fixture
async def shop(onlyif_env, monkeypatch):
    monkeypatch.setenv("ONLYIF_TOKEN", TOKEN)
    bot, host = asgi(App(returns)), FastAPI()
    host.get("/health")(lambda: "ours")
    host.mount("/help/desk", bot)
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(host), base_url="http://shop/help/desk"
    ) as http:
        http.headers["Authorization"] = f"Bearer {customer_token('returns', 'c', trusted={'customer': 'c1'})}"
        yield http
    async with bot.lifespan():
        pass


async def test_everything_is_served_under_the_path_with_no_start_up_event(shop):
    accepted = await shop.post("/api/chat/messages", json={"text": "4521", "wait": False})
    assert accepted.json()["text"] == ""
    assert "return window" in (await shop.get("/api/chat/messages?wait=25")).json()["messages"][1]["text"]

    for address in ("http://shop/help/desk", "http://shop/help/desk/sample"):
        page = await shop.get(address, follow_redirects=True)
        parts = [page.url.join(path) for path in re.findall('(?:src|href)="([^"#]+)"', page.text)]
        assert len(parts) > 2 and {(await shop.get(part)).status_code for part in parts} == {200}
    assert (await shop.get("/openapi.json")).json()["servers"] == [{"url": "/help/desk"}]
    assert (await shop.post("/api/chat/messages", content=b" " * 500_000)).status_code == 413
    assert (await shop.post("/api/chat/files?name=a.txt", content=b"a" * 500_000)).is_success

    ours = await shop.get("http://shop/health")
    assert ours.json() == "ours" and "Content-Security-Policy" not in ours.headers


async def test_an_outage_is_explained_to_operators_only_and_then_passes(shop, monkeypatch):
    async def down(*args, **options):
        raise Unavailable("Temporal at inside.example is down.")

    for owner, name in ((mounted, "connect"), (ledger, "read")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, down)
            refusal = await shop.get("/api/chat/messages")
            assert refusal.status_code == 503 and "inside.example" not in refusal.text
        assert (await shop.get("/api/chat/messages")).is_success
    monkeypatch.setattr(ledger, "read", down)
    told = await shop.get("/api/conversations/c/ledger", headers={"Authorization": f"Bearer {TOKEN}"})
    assert "inside.example" in told.text


def test_a_weak_token_stops_the_host_from_starting(onlyif_home):
    with pytest.raises(InputError, match="at least 16"):
        asgi(App(returns), settings=Settings(token="secret"))
