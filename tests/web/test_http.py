"""The HTTP API, on a real port and a real Temporal server."""

import asyncio
import base64
import logging
import re
from urllib.parse import quote

import pytest

from onlyif import Settings, customer_token
from onlyif.runtime import admission
from onlyif.store.cipher import new_key
from onlyif.testing import Error, extracted, photo_file
from onlyif.web import chat

sharing = pytest.mark.asyncio(loop_scope="session")


async def say(customer, text="", **more):
    return await customer.post("/api/chat/messages", json={"text": text, **more})


async def upload(caller, path="/api/chat/files", file=None):
    name, data = file or photo_file()
    return await caller.post(path, params={"name": name}, content=data)


async def heard(customer, **query):
    found = (await customer.get("/api/chat/messages", params=query)).json()
    return [(message["sender"], message["text"]) for message in found["messages"]]


@sharing
async def test_every_route_refuses_whoever_it_is_not_for(site):
    customer = await site.customer("returns", "mine")
    await say(customer, "4522", files=[(await upload(customer)).json()["id"]])
    [file] = (await site.operator.get("/api/conversations/mine/ledger")).json()["files"]
    codec = (await site.operator.post("/api/codec-link")).json()["path"]
    settings, elsewhere = Settings(token=site.token), Settings(token="another-installations-token")
    unwelcome = [
        None,
        site.token[:-1],
        customer_token("returns", "mine", seconds=1e-6, settings=settings),
        customer_token("returns", "mine", settings=elsewhere),
        file["url"].rpartition("/")[2],
        codec.rpartition("/")[2],
    ]
    strangers = [site.holding(token) for token in unwelcome]
    own_token = customer.headers["Authorization"].split()[1]
    paths = (await site.stranger.get("/openapi.json")).json()["paths"]
    # Visitors have no token yet, and a channel checks its own service's signature.
    paths = {path: paths[path] for path in paths if not path.startswith(("/api/chat/visitors", "/channels"))}
    assert len(paths) > 15

    for pattern, methods in paths.items():
        path = pattern.format(id="mine", name="returns", direction="decode", token=own_token)
        for method in methods:
            for stranger in strangers:
                unread = await stranger.request(
                    method, path, content="{", headers={"Content-Type": "application/json"}
                )
                assert unread.status_code == 401, path
            other = site.operator if path.startswith("/api/chat") else customer
            refusal = 401 if "{token}" in pattern else 403
            assert (await other.request(method, path, json={})).status_code == refusal, path
    assert len(await heard(customer)) == 2


@sharing
async def test_a_customer_returns_headphones_and_sending_twice_is_safe(site):
    token = customer_token(
        " Returns", "twice", trusted={"customer": "c1"}, settings=Settings(token=site.token)
    )
    customer = site.holding(token)
    assert await heard(customer) == []
    asked = (await say(customer, "order 4522", message_id="1")).json()
    assert asked["question"] == {"kind": "ask", "name": "defect_photo", "choices": []}

    photo = (await upload(customer)).json()["id"]
    first, again = await asyncio.gather(*(say(customer, files=[photo], message_id="2") for _ in range(2)))

    assert "return label" in first.json()["text"] and again.json() == first.json()
    assert [sender for sender, _ in await heard(customer)] == ["customer", "bot"] * 2
    assert await heard(customer, after=1) == [("customer", ""), ("bot", first.json()["text"])]
    # The back end's own message 2 is another message.
    assert (await site.client.say("returns", "twice", "thanks", message_id="2")).step.name == "closing"


@sharing
async def test_a_customer_cannot_reach_anothers_conversation_or_files(site):
    ann, bob = await site.customer("returns", "ann"), await site.customer("returns", "bob")
    await say(ann, "order 4522, says Ann")
    hers = (await upload(ann)).json()
    described = (await site.client.attach("ann", photo_file())).model_dump()
    await say(bob, "4522")

    assert (await say(bob, files=[hers["id"]])).status_code == 400
    assert (await say(bob, picks={"defect_photo": described})).status_code == 400
    for attempt in (
        {"files": [described]},
        {"files": ["../files"]},
        {"attachments": [described]},
        {"id": "ann"},
    ):
        assert (await say(bob, **attempt)).status_code == 422
    assert [text for sender, text in await heard(bob, id="ann") if sender == "customer"] == ["4522"]
    assert (await site.operator.get("/api/conversations/bob/ledger")).json()["files"] == []

    misnamed = await site.customer("paint", "ann")
    assert (await misnamed.get("/api/chat/messages")).status_code == 403
    assert (await say(misnamed, "hello")).status_code == 400


@sharing
async def test_a_customer_neither_writes_nor_reads_trusted_fields_or_problems(site):
    customer = await site.customer("paint", "private", member="member-77")
    token = customer.headers["Authorization"].split()[1]
    assert b"member-77" not in base64.urlsafe_b64decode(token)

    asked = await say(customer, "hello")
    assert asked.json()["question"]["choices"][1] == {"value": "b2", "label": "Sea blue"}
    refused = [
        await say(customer, picks={name: "boss"}) for name in ("member", " MEMBER ", "member.x", "what")
    ]
    assert {(answer.status_code, answer.text) for answer in refused} == {(400, refused[0].text)}
    assert (await say(customer, set={"member": "boss"})).status_code == 422
    failed = await say(customer, picks={"colour": "b2"})

    assert failed.json()["text"].startswith("Sorry")
    seen = asked.text + refused[0].text + failed.text + (await customer.get("/api/chat/messages")).text
    assert not re.search("member|hunter2|price_of|state|problem", seen)
    last = (await site.operator.get("/api/conversations/private/ledger?after=-1")).json()["turns"]
    assert [turn["reply"]["state"]["member"] for turn in last] == ["member-77"]
    assert "price_of" in last[0]["reply"]["problem"]


@sharing
async def test_a_token_that_could_not_work_is_refused_with_the_reason(site):
    for order, reason in [
        ({"flow": "nothing"}, "no flow named"),
        ({"flow": "poster"}, "not open to strangers"),
        ({"flow": "returns"}, "anonymous=True"),
        ({"trusted": {"colour": "r1"}}, "not a Trusted field"),
        ({"trusted": {"member": ["x"]}}, "not valid"),
        ({"trusted": {"member": None}}, "is empty"),
        ({"trusted": {"member": "x" * 3000}}, "the limit is"),
        ({"seconds": 0}, "cannot last"),
        ({"id": " "}, "is empty"),
    ]:
        refusal = await site.operator.post("/api/tokens", json={"flow": "paint", "id": "refused"} | order)
        assert refusal.is_client_error and reason in refusal.json()["detail"]
    for_a_job = site.holding(customer_token("poster", "refused", settings=Settings(token=site.token)))
    assert (await say(for_a_job, "hello")).status_code == 403


@sharing
async def test_a_waiting_customer_hears_a_reminder_and_then_an_operator(site):
    customer = await site.customer("nagging", "waiting")
    await say(customer, "hello")
    assert await heard(customer, after=1, wait=25) == [("bot", "Are you still there?\nWhich colour?")]

    waiting = asyncio.create_task(heard(customer, after=2, wait=25))
    await site.operator.post("/api/conversations/waiting/reply", json={"text": "Take your time."})
    assert await waiting == [("operator", "Take your time.")]
    assert await heard(customer, after=3, wait=0.05) == []


@sharing
async def test_a_yes_confirms_only_the_question_that_it_names(site):
    customer = await site.customer("paint", "yes", member="ann")
    await site.client.open("paint", "yes", set={"member": "ann"})
    [opener] = (await customer.get("/api/chat/messages")).json()["messages"]
    await say(customer, picks={"colour": "r1"}, answers=opener["question_id"])

    for earlier in (opener["question_id"], "none"):
        asked = (await say(customer, "yes", answers=earlier)).json()
        assert asked["question"]["kind"] == "confirm"

    assert (await say(customer, "yes", answers=asked["question_id"])).json()["text"] == "Sold."


async def test_a_long_conversation_gives_its_last_turns_and_says_so(serve, monkeypatch):
    monkeypatch.setattr(chat, "TURNS", 3)
    customer = await (await serve(turns_per_run=2)).customer("returns", "c")
    for number in range(1, 6):
        await say(customer, "4521", message_id=str(number))

    for after, ids, skipped in [(0, "345", 2), (2, "345", 0), (3, "45", 0), (4, "5", 0), (5, "", 0)]:
        found = (await customer.get("/api/chat/messages", params={"after": after})).json()
        assert "".join(message["message_id"] or "" for message in found["messages"]) == ids
        assert (found["after"], found["skipped"]) == (5, skipped)


@sharing
async def test_large_bodies_and_floods_are_refused(site, monkeypatch):
    customer = await site.customer("returns", "large")

    async def undeclared():
        for _ in range(50):
            yield b" " * 10_000

    for body in (b" " * 500_000, undeclared()):
        refusal = await customer.post("/api/chat/messages", content=body)
        assert refusal.status_code == 413 and "400,000 bytes" in refusal.json()["detail"]
    assert "32,000,000 bytes" in (await upload(customer, file=("big.txt", b"a" * 32_000_001))).text
    assert "20,000" in (await say(customer, "a" * 20_001)).text
    assert "is a form" in (await customer.post("/api/chat/files?name=a", files={"file": b"a"})).text
    assert (await customer.post("/api/chat/messages", content="text=hello")).status_code == 422

    monkeypatch.setattr(chat, "UPLOADS", 1)
    assert (await upload(customer, file=("large.txt", b"a" * 1_000_000))).status_code == 200
    full = await upload(customer)
    assert full.status_code == 429 and "which is the limit" in full.text
    assert "File-Name" in (await customer.post("/api/chat/files", content="a")).text

    monkeypatch.setitem(admission.RATES, "messages", 2)
    flood = [await say(await site.customer("returns", "d"), "hello") for _ in range(3)]
    assert [answer.status_code for answer in flood] == [200, 200, 429]
    assert flood[2].headers["Retry-After"] == "60"
    assert (await say(await site.customer("returns", "e"), "hello")).status_code == 200


@sharing
async def test_an_operator_runs_a_job_under_an_awkward_id_and_no_log_holds_it(site, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "onlyif.web")
    id, operator = "+1 555/secret/ledger?é", site.operator
    one = f"/api/conversations/{quote(id, safe='')}"
    body = (await upload(operator, f"{one}/files", ('secret "a".html', b"<script>1</script>"))).json()
    paused = await operator.post(f"{one}/start", json={"flow": "poster", "files": [body["id"]], "wait": True})
    assert (paused.json()["id"], paused.json()["step"]["name"]) == (id, "title")
    await operator.post(f"{one}/say", json={"flow": "poster", "set": {"title": "Sale"}})

    sent, made = [
        await site.stranger.get(file["url"]) for file in (await operator.get(f"{one}/ledger")).json()["files"]
    ]
    assert sent.headers["Content-Type"] == "application/octet-stream"
    assert sent.headers["Content-Disposition"] == "attachment; filename*=UTF-8''secret%20%22a%22.html"
    assert made.text == "<h1>Sale</h1><script>1</script>"
    assert made.headers["Content-Security-Policy"].startswith("sandbox ")
    assert "secret" not in (await operator.get(f"{one}/export")).text
    assert "secret" in (await operator.get(f"{one}/export?full=true")).text
    assert (await operator.get(f"{one}/nothing")).is_client_error
    monkeypatch.setattr(site.client, "link", int)
    assert (await operator.get(f"{one}/ledger")).status_code == 500

    logged = "\n".join(caplog.handler.format(r) for r in caplog.records if not r.name.startswith("httpx"))
    assert "GET /api/conversations/{id}/export 200" in logged and "raised ValueError" in logged
    assert not re.search(f"secret|gAAAA|{site.token}", logged)


@sharing
async def test_erasing_takes_the_files_and_their_links(site):
    customer = await site.customer("returns", "erased")
    await say(customer, "4522", files=[photo := (await upload(customer)).json()["id"]])
    [file] = (await site.operator.get("/api/conversations/erased/ledger")).json()["files"]

    assert (await site.operator.delete("/api/conversations/erased")).json() == {"runs": 1}

    assert (await site.operator.get("/api/conversations/erased/ledger")).status_code == 404
    assert (await site.stranger.get(file["url"])).status_code == 404
    assert (await say(await site.customer("returns", "erased"), files=[photo])).status_code == 400


@pytest.mark.usefixtures("no_later_calls")
async def test_an_operator_lifts_a_limit_and_reads_the_costs(serve, model):
    model.script("extract", extracted(order_id="4521"), Error(400))
    site = await serve(spending_limit=1e-9)
    customer = await site.customer("returns", "c")
    await say(customer, "it is 4521, I think")
    assert "colleague" in (await say(customer, "or is it?")).json()["text"]

    assert (await site.operator.post("/api/conversations/c/lift", json={"limit": 1})).is_success

    assert (await site.operator.get("/api/conversations/c/ledger")).json()["status"] != "spending_limit"
    while not (costs := (await site.operator.get("/api/costs?by=prompt")).json())["conversations"]:
        await asyncio.sleep(0.05)
    assert costs["total"]["input_tokens"] == model.input_tokens > 0


async def test_only_operators_get_the_report_and_the_audit(serve):
    site = await serve()
    customer = await site.customer("returns", "c")
    await say(customer, "order 4523")
    while not (report := (await site.operator.get("/api/report?since=7d&flow=returns")).json())["requests"]:
        await asyncio.sleep(0.05)

    assert [(row["outcome"], row["count"]) for row in report["requests"]] == [("label_created", 1)]
    audit = (await site.operator.get("/api/audit")).json()
    assert (audit["passed"], audit["effects"][0]["guards"]) == (True, ["within_window", "defect_shown"])
    sheet = await site.operator.get("/api/audit?format=csv&full=true")
    assert sheet.headers["content-type"].startswith("text/csv")
    assert "4523" in sheet.text
    for path in ("/api/report", "/api/audit"):
        assert (await site.operator.get(f"{path}?since=soon")).status_code == 400
        assert (await customer.get(path)).status_code in (401, 403)
        assert (await site.stranger.get(path)).status_code == 401


async def test_the_codec_opens_payloads_for_operators(serve):
    site = await serve(encryption_keys=new_key())
    plain = {"payloads": [{"metadata": {}, "data": base64.b64encode(b"marker").decode()}]}
    sealed = (await site.operator.post("/codec/encode", json=plain)).json()
    assert b"marker" not in base64.b64decode(sealed["payloads"][0]["data"])

    path = (await site.operator.post("/api/codec-link")).json()["path"]
    for caller, codec in ((site.operator, "/codec"), (site.stranger, path)):
        opened = (await caller.post(f"{codec}/decode", json=sealed)).json()
        assert base64.b64decode(opened["payloads"][0]["data"]) == b"marker"
    assert (await site.operator.post("/codec/decode", content="nonsense")).status_code == 400
