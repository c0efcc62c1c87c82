"""Operators' own tokens, sessions, and what a customer's token must carry."""

import asyncio
from typing import Annotated

import pytest
from typer.testing import CliRunner

from onlyif import (
    Busy,
    InputError,
    Settings,
    State,
    Step,
    Trusted,
    conversation,
    customer_token,
    finish,
    job,
    ledger,
)
from onlyif.cli import build
from onlyif.ledger import budget
from onlyif.runtime import admission
from onlyif.runtime.admission import admit, check_trusted
from onlyif.testing import extracted

sharing = pytest.mark.asyncio(loop_scope="session")


async def command(*words):
    done = await asyncio.to_thread(CliRunner().invoke, build(), ["token", *words])
    return str(done.exception) if done.exception else done.output.strip()


@sharing
async def test_an_operator_acts_by_name_and_revoking_ends_all_that_their_token_made(site, monkeypatch):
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
        (await ann.post("/api/tokens", json={"flow": "paint", "id": "named"})).json()["token"]
    )
    note = await customer.post("/api/chat/files", content="Red.", headers={"File-Name": "caf%C3%A9.txt"})
    await customer.post("/api/chat/messages", json={"text": "hello", "files": [note.json()["id"]]})
    [file] = (await browser.get("/api/conversations/named/ledger")).json()["files"]
    assert file["name"] == "café.txt"
    for operator in (browser, bob, site.operator):
        await operator.post("/api/conversations/named/reply", json={"text": "Hello."})
    turns = (await ledger.read(site.client, "named")).turns
    assert [turn.messages[0].by for turn in turns] == [None, "Ann Lée", "bob", "admin"]
    codec = (await browser.post("/api/codec-link")).json()["path"]

    async def statuses():
        tried = [caller.get("/api/session") for caller in (ann, browser)]
        tried += [
            customer.get("/api/chat/messages"),
            site.stranger.get(file["url"]),
            site.stranger.post(f"{codec}/decode", json={"payloads": []}),
        ]
        return {answer.status_code for answer in await asyncio.gather(*tried)}

    assert await statuses() == {200}
    await command("ann lée", "--revoke")
    assert await statuses() == {401}
    assert await command() == "bob" and (await bob.get("/api/session")).is_success

    assert (await site.holding(await command("Ann Lée")).get("/api/session")).is_success
    assert await statuses() == {401}


@sharing
async def test_signing_out_ends_that_session_only(site):
    desk, phone = [site.holding((await site.operator.post("/api/session")).json()["token"]) for _ in range(2)]
    renewed = site.holding((await desk.post("/api/session")).json()["token"])

    assert (await desk.delete("/api/session")).json() == {"name": "admin"}

    assert [(await one.get("/api/session")).status_code for one in (desk, renewed, phone)] == [401, 401, 200]
    assert (await site.operator.delete("/api/session")).status_code == 400


@sharing
async def test_a_token_that_names_nobody_reaches_no_order(site):
    nobody = site.holding(customer_token("returns", "nobody", settings=Settings(token=site.token)))
    assert (await nobody.post("/api/chat/messages", json={"text": "4521"})).status_code == 403

    other = await site.customer("returns", "nobody", customer="c2")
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


@sharing
async def test_an_erased_conversations_token_is_dead_even_in_a_read_that_was_waiting(site):
    first = await site.customer("paint", "reused", member="ann")
    await first.post("/api/chat/messages", json={"text": "hello"})
    before = (await first.get("/api/chat/messages")).json()["chat"]
    waiting = asyncio.create_task(first.get("/api/chat/messages?after=1&wait=25"))

    await site.operator.delete("/api/conversations/reused")
    second = await site.customer("paint", "reused", member="bob")
    await second.post("/api/chat/messages", json={"text": "Bob's secret"})

    assert "secret" not in (await waiting).text
    assert (await first.get("/api/chat/messages")).status_code == 401
    assert (await first.post("/api/chat/messages", json={"text": "hello"})).status_code == 401
    read = await second.get("/api/chat/messages")
    assert "secret" in read.text and read.json()["chat"] != before


async def test_a_customer_starts_a_job_within_the_quota_and_gets_its_file(serve):
    site = await serve(customer_jobs=1)
    first, second = [await site.customer("poster", id, caller="ann") for id in "ab"]
    body = (await first.post("/api/chat/files?name=body.txt", content="Half price")).json()["id"]

    made = await first.post("/api/chat/messages", json={"picks": {"title": "Sale"}, "files": [body]})

    [download] = made.json()["downloads"]
    assert (await site.stranger.get(download["url"])).text == "<h1>Sale</h1>Half price"
    assert (await second.post("/api/chat/messages", json={"picks": {"title": "Again"}})).status_code == 429
    assert (await site.operator.get("/api/conversations/b/ledger")).status_code == 404


async def visitor(site, flow="paint"):
    return site.holding((await site.stranger.post("/api/chat/visitors", json={"flow": flow})).json()["token"])


async def test_visitors_reach_only_anonymous_flows_under_ids_that_the_server_makes(serve, monkeypatch):
    site = await serve()
    for flow in ("returns", "poster", "nothing"):
        assert (await site.stranger.post("/api/chat/visitors", json={"flow": flow})).status_code == 403
    for wish in ({"id": "ann"}, {"trusted": {"member": "ann"}}):
        assert (
            await site.stranger.post("/api/chat/visitors", json={"flow": "paint"} | wish)
        ).status_code == 422

    monkeypatch.setitem(admission.RATES, "messages", 1)
    crowd = [await visitor(site, " Paint") for _ in range(5)]
    answers = [await one.post("/api/chat/messages", json={"text": "hello"}) for one in crowd]

    assert [answer.status_code for answer in answers] == [200, 200, 200, 200, 429]
    assert [len((await one.get("/api/chat/messages")).json()["messages"]) for one in crowd] == [2, 2, 2, 2, 0]
    monkeypatch.setitem(admission.RATES, "new chats", 2)
    assert (await site.stranger.post("/api/chat/visitors", json={"flow": "paint"})).status_code == 429


def test_strangers_at_many_addresses_share_one_rate():
    rates = admission.Rates()
    for address in range(admission.RATES["messages"] * admission.FROM_ALL_STRANGERS):
        rates.count_stranger("messages", str(address))
    with pytest.raises(Busy, match="600 messages"):
        rates.count_stranger("messages", "another")


@pytest.mark.parametrize("wait", [pytest.param(True, marks=pytest.mark.slow), False])
async def test_visitors_share_a_budget_that_signed_in_customers_do_not(serve, model, wait):
    model.script("extract", extracted(), extracted())
    site = await serve(anonymous_budget=1e-6)
    first, second = await visitor(site), await visitor(site)
    message = {"text": "something for my shed", "wait": wait}

    assert (await first.post("/api/chat/messages", json=message)).is_success
    while not (spent := await budget.spent_today(site.client)):
        await asyncio.sleep(0.02)

    assert "limit for today" in (await second.post("/api/chat/messages", json=message)).json()["detail"]
    assert (await site.stranger.post("/api/chat/visitors", json={"flow": "paint"})).status_code == 429
    member = await site.customer("paint", "c", member="ann")
    assert (await member.post("/api/chat/messages", json={"text": "for my fence"})).is_success
    assert await budget.spent_today(site.client) == spent
    await budget.charge(site.client, "c")
    await budget.charge(site.client, "c")
    added = (await ledger.read(site.client, "c")).conversation.spent
    assert await budget.spent_today(site.client) == pytest.approx(spent + added, abs=1e-6)
