"""Operators' own tokens, sessions, and what a customer's token must carry."""

import asyncio
from typing import Annotated

import pytest
from typer.testing import CliRunner

from onlyif import Busy, InputError, Settings, State, Step, Trusted, conversation, customer_token, finish, job
from onlyif.cli import build
from onlyif.runtime.admission import admit, check_trusted


async def command(*words):
    done = await asyncio.to_thread(CliRunner().invoke, build(), ["token", *words])
    return str(done.exception) if done.exception else done.output.strip()


async def test_revoking_an_operator_ends_all_that_their_token_made(site, monkeypatch):
    assert "Set ONLYIF_TOKEN" in await command("Ann")
    monkeypatch.setenv("ONLYIF_TOKEN", site.token)
    ann, bob = site.holding(await command(" Ann  Lée ")), site.holding(await command("bob"))
    assert await command() == "Ann Lée\nbob"
    assert "has a token already" in await command("BOB")
    assert "Choose another" in await command("Admin")
    assert "No operator named" in await command("eve", "--revoke")

    browser = site.holding((await ann.post("/api/session")).json()["token"])
    assert (await browser.get("/api/session")).json() == {"name": "Ann Lée"}
    customer = site.holding(
        (await ann.post("/api/tokens", json={"flow": "paint", "id": "c"})).json()["token"]
    )
    codec = (await browser.post("/api/codec-link")).json()["path"]

    async def statuses():
        tried = [caller.get("/api/session") for caller in (ann, browser)]
        tried += [
            customer.get("/api/chat/messages"),
            site.stranger.post(f"{codec}/decode", json={"payloads": []}),
        ]
        return {answer.status_code for answer in await asyncio.gather(*tried)}

    assert await statuses() == {200}
    await command("ann lée", "--revoke")
    assert await statuses() == {401}
    assert await command() == "bob" and (await bob.get("/api/session")).is_success

    assert (await site.holding(await command("Ann Lée")).get("/api/session")).is_success
    assert await statuses() == {401}


async def test_signing_out_ends_that_session_only(site):
    desk, phone = [site.holding((await site.operator.post("/api/session")).json()["token"]) for _ in range(2)]
    renewed = site.holding((await desk.post("/api/session")).json()["token"])

    assert (await desk.delete("/api/session")).json() == {"name": "admin"}

    assert [(await one.get("/api/session")).status_code for one in (desk, renewed, phone)] == [401, 401, 200]
    assert (await site.operator.delete("/api/session")).status_code == 400


async def test_a_token_that_names_nobody_reaches_no_order(site):
    nobody = site.holding(customer_token("returns", "c", settings=Settings(token=site.token)))
    assert (await nobody.post("/api/chat/messages", json={"text": "4521"})).status_code == 403

    other = await site.customer("returns", "c", customer="c2")
    assert "can't find" in (await other.post("/api/chat/messages", json={"text": "4521"})).json()["text"]


class Account(State):
    owners: Annotated[list[str], Trusted] = []


@conversation()
async def statement(state: Account) -> Step:
    return finish("closing")


@job()
async def report(state: Account) -> Step:
    return finish("closing")


def test_offering_a_flow_does_not_open_it_to_strangers():
    @conversation(anonymous=True, offers=[statement])
    async def reception(state: State) -> Step:
        return finish("closing")

    with pytest.raises(InputError, match="statement is not open to strangers"):
        check_trusted(reception, {})
    with pytest.raises(InputError, match="is empty"):
        check_trusted(reception, {"owners": []})
    check_trusted(reception, {"owners": ["ann"]})


async def test_customers_jobs_count_against_a_quota_even_when_started_together(run_app):
    client, ann = await run_app(report, customer_jobs=2), {"owners": ["ann"]}
    with pytest.raises(InputError, match="not open to strangers"):
        await admit(client, report, "a", {})
    for id in "aaba":
        await admit(client, report, id, ann)
    with pytest.raises(Busy, match="2 of these jobs a day"):
        await admit(client, report, "c", ann)

    rush = [admit(client, report, id, {"owners": ["bob"]}) for id in "vwxyz"]
    assert (await asyncio.gather(*rush, return_exceptions=True)).count(None) <= 2
