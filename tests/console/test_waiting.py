"""Approvals, events, unknown outcomes and failed deliveries: over HTTP, and in the console."""

import asyncio
import re
import threading
from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import unquote

import pytest
from playwright.async_api import expect
from pydantic import BaseModel

from onlyif import (
    State,
    Step,
    Trusted,
    approval,
    approved,
    ask,
    conversation,
    declined,
    delivery,
    effect,
    event,
    finish,
    job,
    ledger,
    lookup,
    now,
    parallel_map,
    wait,
)
from onlyif.channels import inbox
from onlyif.ledger import story
from tests.console.helpers import SCRIPT, press, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

# What the back ends received.
paid, wired, delivered = [], [], []
# The ids to which nothing can be delivered for now.
unreachable = set()
last_shelf = threading.Event()


class Refund(State):
    member: Annotated[str | None, Trusted] = None
    order: str | None = None
    amount: int | None = None


class Scan(BaseModel):
    depot: str
    parcels: int | None = None


@effect()
async def pay(order: str, amount: int) -> None:
    paid.append((order, amount))


@delivery
async def by_post(id: str, text: str) -> None:
    if id in unreachable:
        raise ConnectionError("The post is on strike.")
    delivered.append((id, text))


WORDING = {
    "order": "Which order?",
    "amount": "How much?",
    "refused": "It was refused.",
    "paid": "It is paid.",
    "sent": "Its reference is {reference}.",
}


@conversation(wording=WORDING, events={"scan": Scan}, deliver=by_post, anonymous=True)
async def refund(state: Refund) -> Step:
    if state.order is None:
        return ask("order")
    if state.amount is None:
        return ask("amount")
    if declined("refund"):
        return finish("refused")
    if not approved("refund", state.order, state.amount):
        return approval("refund", order=state.order, amount=state.amount)
    if (scan := event("scan", state.order)) is None or scan.parcels == 0:
        return wait("scan", state.order, until=now() + timedelta(days=14))
    await pay(state.order, state.amount)
    return finish("paid")


@effect()
async def wire(order: str) -> str:
    wired.append(order)
    if wired.count(order) == 1:
        raise ConnectionError("The bank hung up.")
    return "second-try"


@conversation(wording=WORDING, deliver=by_post)
async def transfer(state: Refund) -> Step:
    if state.order is None:
        return ask("order")
    return finish("sent", reference=await wire(state.order))


@lookup
def count_shelf(number: int) -> int:
    if number == 3:
        last_shelf.wait(30)
    return number


@lookup(attempts=1)
async def count_delivery() -> int:
    raise ConnectionError("The warehouse is offline.")


@job()
async def stocktake(state: State) -> Step:
    await parallel_map(count_shelf, [1, 2, 3])
    if event("delivery") is None:
        return wait("delivery", until=now() + timedelta(days=1))
    await count_delivery()
    return finish("counted")


@pytest.fixture(scope="module")
def flows():
    return refund, transfer, stocktake


def told(id):
    return [text for whom, text in delivered if whom == id]


async def test_a_refund_is_approved_in_the_queue_and_paid_when_its_parcel_is_scanned(site, console):
    paid.clear()
    await site.client.say("refund", "big", picks={"order": SCRIPT, "amount": 900})
    await site.listed(1, queue=True, id_start="big")
    page = await console("queue", id_start="big")
    await expect(page.get_by_role("article").locator("dd")).to_contain_text([SCRIPT])
    await expect(page.get_by_role("article")).to_contain_text("900")
    await page.get_by_label("Reason").fill("A good customer")
    await press(page, "button", "Approve")
    await expect(page.get_by_text("Nobody is waiting.")).to_be_visible()

    await page.goto(site.address("conversation", id="big"))
    decision = page.locator(".happening", has_text="Approved by admin")
    await expect(decision).to_contain_text("A good customer")
    (waiting,) = (await ledger.read(site.client, "big")).waits
    await expect(page.locator(".duties summary")).to_contain_text([f"Waits for scan {SCRIPT} until"])
    await expect(page.locator(".duties summary")).to_contain_text([str(waiting.until.year)])

    await page.locator(".duties summary").press("Enter")
    await press(page, "button", "Send the event")
    await expect(page.locator("#alert")).to_contain_text("depot")
    assert paid == []
    await page.get_by_label("depot").fill("Leeds")
    await press(page, "button", "Send the event")
    await expect(page.get_by_role("log")).to_contain_text("It is paid.")
    await expect(page.locator(".happening", has_text="Event: scan")).to_contain_text("Leeds")
    await expect(page.locator(".bubble.customer")).to_have_count(1)
    assert paid == [(SCRIPT, 900)]
    assert told("big")[-1] == "It is paid."


async def test_a_wrong_event_is_shown_as_recorded_and_can_be_replaced(site, console):
    await site.client.say("refund", "rescan", picks={"order": "o-9", "amount": 7})
    await site.client.approve("rescan")
    await site.client.event("rescan", "scan", "o-9", {"depot": "York", "parcels": 0})
    page = await console("conversation", id="rescan")
    await expect(page.locator(".duties")).to_contain_text(re.compile("One was recorded.*York"))

    await page.get_by_label("depot").fill("Hull")
    await page.get_by_label("parcels").fill("1")
    await press(page, "button", "Replace the event")

    await expect(page.get_by_role("log")).to_contain_text(re.compile("Event: scan o-9 by admin.*It is paid."))
    sent = (await ledger.read(site.client, "rescan")).turns[-1].messages[0]
    assert sent.data == {"depot": "Hull", "parcels": 1}
    assert paid.count(("o-9", 7)) == 1


async def test_no_approval_slides_under_a_second_click_however_late(site, console):
    for id in ("twice-1", "twice-2"):
        await site.client.say("refund", id, picks={"order": id, "amount": 900})
    await site.listed(2, queue=True, id_start="twice-")
    page = await console("queue", id_start="twice-")
    first, second = (page.get_by_role("article", name=id) for id in ("twice-1", "twice-2"))
    await expect(second).to_contain_text("Approve refund for twice-2?")
    before = await second.bounding_box()
    await page.clock.install()

    await first.get_by_role("button", name="Approve").click()
    await expect(page.get_by_text("twice-1 no longer waits here.")).to_be_visible()
    await site.listed(1, queue=True, id_start="twice-")
    await page.clock.fast_forward(60_000)
    await site.client.say("refund", "twice-1", picks={"amount": 901})
    await site.listed(2, queue=True, id_start="twice-")
    await page.evaluate("dispatchEvent(new Event('online'))")
    await expect(first).to_contain_text("901")
    await expect(page.get_by_text("twice-1 still waits, on a new card. admin approved")).to_be_visible()
    assert await second.bounding_box() == before
    assert (await first.bounding_box())["y"] > before["y"]


async def test_an_operator_who_comes_second_is_told_who_decided_and_which_way(site, console):
    await site.client.say("refund", "late", picks={"order": "o-1", "amount": 900})
    await site.listed(1, queue=True, id_start="late")
    page = await console("queue", id_start="late")

    async def approve_first(route):
        await site.client.approve("late", by="mo")
        await site.listed(0, queue=True, id_start="late")
        await route.continue_()

    await page.route("**/deny", approve_first)
    await press(page, "button", "Deny")

    await expect(page.get_by_text("late no longer waits here. mo approved refund.")).to_be_visible()
    await expect(page.locator("#alert")).to_contain_text("already approved by mo")


async def test_what_an_operator_has_typed_outlasts_a_message_and_a_visit_elsewhere(site, console):
    for id in ("typing-1", "typing-2"):
        await site.client.say("refund", id, picks={"order": id, "amount": 900})
    await site.listed(2, queue=True, id_start="typing-")
    page = await console("queue", id_start="typing-")
    reason, buttons = page.get_by_label("Reason").first, page.get_by_role("button", name="Approve")
    await reason.fill("I checked with")
    before = [await buttons.nth(n).bounding_box() for n in (0, 1)]

    await site.client.say("refund", "typing-1", "hello, anyone there? " * 12)
    async with asyncio.timeout(30):
        while not await page.get_by_text("anyone there?").count():
            await page.evaluate("dispatchEvent(new Event('online'))")
            await asyncio.sleep(0.1)

    await expect(reason).to_have_value("I checked with")
    await expect(reason).to_be_focused()
    assert [await buttons.nth(n).bounding_box() for n in (0, 1)] == before

    await page.get_by_role("link", name="typing-1").press("Enter")
    await page.get_by_label("Message", exact=True).fill("We are looking")
    await page.go_back()
    await page.get_by_role("link", name="typing-1").press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("We are looking")


async def test_values_that_changed_unseen_are_not_approved_and_the_new_ones_can_be_denied(site, console):
    await site.client.say("refund", "sly", picks={"order": "o-2", "amount": 500})
    page = await console("conversation", id="sly")
    await expect(page.locator(".duties")).to_contain_text("500")

    async def change_first(route):
        await site.client.say("refund", "sly", picks={"amount": 9000})
        await route.continue_()

    await page.route("**/approve", change_first)
    await press(page, "button", "Approve")
    await expect(page.locator("#alert")).not_to_be_empty()
    await expect(page.locator(".duties")).to_contain_text(re.compile("9,?000"))
    await press(page, "button", "Deny")
    await expect(page.get_by_role("log")).to_contain_text(re.compile("Denied by admin.*It was refused."))
    assert "Approved" not in await page.get_by_role("log").inner_text()


@pytest.mark.parametrize(
    ("verdict", "reference", "tries"),
    [("Done", "W-1", 1), pytest.param("Not done", "second-try", 2, marks=pytest.mark.slow)],
)
async def test_an_unknown_outcome_is_settled(site, console, verdict, reference, tries):
    id = f"wire-{tries}"
    await site.client.say("transfer", id, picks={"order": id})
    page = await console("conversation", id=id)
    await expect(page.get_by_text("Did wire happen?")).to_be_visible()
    await expect(page.get_by_role("button", name="Hand back")).to_have_count(0)

    drawn = unquote(await page.locator("img.diagram").get_attribute("src"))
    marked = " ".join(re.findall(r'class="node">((?:(?!</g>).)*stroke-width.*?)</g>', drawn, re.S))
    assert "Effect: wire" in marked and "Finish: sent" not in marked and "Finish: sent" in drawn

    await page.get_by_label("What it returned").fill('"W-1"')
    await page.get_by_label("Reason").fill("I asked the bank")
    await press(page, "button", re.compile(f"^{verdict}"))
    settled = page.locator(".happening", has_text=f"Settled as {verdict.lower()} by admin")
    await expect(settled).to_contain_text("I asked the bank")
    await press(page, "button", "Hand back")
    await expect(page.get_by_role("log")).to_contain_text(f"Its reference is {reference}.")
    await expect(page.locator(".bubble.customer")).to_have_count(1)
    assert wired.count(id) == tries


async def test_the_business_speaks_first_and_a_failed_delivery_reaches_the_queue(site, console):
    page = await console("flow", name="refund")
    await page.get_by_label("id", exact=True).fill("first")
    await press(page, "button", "Let it speak first")
    await expect(page.get_by_role("log")).to_contain_text(re.compile("Opened refund.*Which order?"))
    assert told("first") == ["Which order?"]

    await site.client.undelivered("first", "The number is no longer in use.")
    await expect(page.locator(".duties")).to_contain_text("The number is no longer in use.")
    await expect(page.locator(".bubble.customer")).to_have_count(0)
    await site.listed(1, queue=True, id_start="first")
    await page.goto(site.address("queue"))
    await expect(page.get_by_role("article", name="first")).to_contain_text(
        re.compile("undelivered.*The number is no longer in use.")
    )

    await page.get_by_role("link", name="first").press("Enter")
    await page.locator(".duties").get_by_role("button", name="Dismiss").press("Enter")
    await expect(page.locator(".duties")).to_be_empty()
    await site.listed(0, queue=True, id_start="first")
    assert told("first") == ["Which order?"]


async def test_the_queue_shows_a_failed_reply_after_a_hand_over_and_a_stuck_inbox(site, console, monkeypatch):
    async def stuck(client):
        return [inbox.Stuck(since=datetime.now(UTC), cause="The directory is down.", temporal_ui=None)]

    monkeypatch.setattr(inbox, "stuck", stuck)
    await site.client.say("refund", "unheard", "I want to talk to a person")
    await site.client.undelivered("unheard", "The line is dead.")
    page = await console("queue", id_start="unheard")
    await expect(page.get_by_role("article")).to_contain_text(re.compile("a person. The line is dead."))
    await expect(page.get_by_text("held up since")).to_contain_text("The directory is down.")


async def test_a_back_end_does_the_same_over_http_and_a_customer_cannot(site):
    async def post(verb, status=200, **body):
        response = await site.http.post(f"/api/conversations/a/b/{verb}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    await post("event", 404, name="scan", key=77, data={"depot": "York"})
    await post("open", 404, flow="nothing")
    assert (await post("open", flow=" Refund ", set={"order": "77"}))["text"] == "How much?"
    await post("approve", 400)
    await post("settle", 400, done=True)
    for _ in range(2):
        await post("event", name="scan", key=77, data={"depot": "York"})
    await post("say", flow="refund", picks={"amount": 30})

    made = await site.http.post("/api/tokens", json={"flow": "refund", "id": "a/b"})
    token = {"Authorization": f"Bearer {made.json()['token']}"}
    for verb in ("approve", "deny", "settle", "event", "open"):
        refused = await site.http.post(f"/api/conversations/a/b/{verb}", json={}, headers=token)
        assert refused.status_code == 403

    await post("approve", 400, approval="another")
    assert (await site.http.post("/api/conversations/a/b/approve")).json()["text"] == "It is paid."
    assert paid.count(("77", 30)) == 1


async def test_a_page_of_the_queue_is_one_listing_and_links_to_the_next(site, monkeypatch):
    for number in range(3):
        await site.client.say("refund", f"page-{number}", picks={"order": "o", "amount": 1})
    await site.listed(3, queue=True, id_start="page-")
    page, asked = ledger.page, []
    monkeypatch.setattr(ledger, "page", lambda *args, **kw: asked.append(kw) or page(*args, **kw))

    first = await site.http.get("/api/conversations", params={"queue": True, "id_start": "page-", "limit": 2})
    elsewhere = await site.http.get("/api/session", headers={"Origin": "https://shop.example"})
    assert "Link" in elsewhere.headers["Access-Control-Expose-Headers"]
    second = await site.http.get(first.url.join(first.links["next"]["url"]))

    assert [row["id"] for row in first.json() + second.json()] == ["page-0", "page-1", "page-2"]
    assert first.json()[0]["waits"][0]["values"] == {"order": "o", "amount": "1"}
    assert (len(asked), second.links) == (2, {})


async def test_an_answer_to_an_operator_leaves_the_approval_and_the_card_names_its_customer(site, console):
    await site.client.say("refund", "box", picks={"order": "o-3", "amount": 900}, set={"member": "m-41"})
    page = await console("conversation", id="box")
    await write(page, "Was the box opened?")
    await expect(page.get_by_role("log")).to_contain_text("Was the box opened?")

    await site.client.say("refund", "box", "no")

    await expect(page.locator(".bubble.customer").last).to_have_text("no")
    await expect(page.locator(".duties")).to_contain_text("Approve refund for box?")
    async with asyncio.timeout(30):
        while [row.last_message for row in await ledger.listing(site.client, id_start="box")] != ["no"]:
            await asyncio.sleep(0.05)
    await page.goto(site.address("queue", id_start="box"))
    card = page.get_by_role("article", name="box")
    await expect(card).to_contain_text(re.compile("member m-41.*Approve refund.*no"))
    await expect(card).not_to_contain_text("admin has replied")
    await expect(page.locator(".total")).to_have_text("1")


async def test_a_reply_that_cannot_be_delivered_yet_shows_as_being_retried(site, console):
    await site.client.say("refund", "cut-off", "I want to talk to a person")
    unreachable.add("cut-off")
    page = await console("conversation", id="cut-off")
    await write(page, "We are on it.")

    retried = re.compile("We are on it.*being retried")
    await expect(page.locator(".bubble.operator")).to_have_text([retried])
    await page.reload()
    await expect(page.locator(".bubble.operator")).to_have_text([retried])
    unreachable.clear()

    await expect(page.locator(".bubble.operator")).to_have_text(["adminWe are on it."])
    await expect(page.get_by_label("Message", exact=True)).to_have_value("")
    assert told("cut-off") == ["We are on it."]


async def test_speaking_first_is_a_trial_and_asks_before_using_a_customers_conversation(site, console):
    page = await console("flow", name="refund")
    await page.get_by_label("id", exact=True).fill("opener")
    await press(page, "button", "Let it speak first")
    await expect(page.get_by_role("log")).to_contain_text("Which order?")
    await expect(page.get_by_label("Write as")).to_have_value("say")

    await site.client.say("refund", "real")
    await page.goto(site.address("flow", name="refund"))
    await page.get_by_label("id", exact=True).fill("real")
    async with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        await press(page, "button", "Let it speak first")
    assert "real already exists" in (await asked.value).message
    await expect(page.locator("form[aria-busy]")).to_have_count(0)
    assert len((await ledger.read(site.client, "real")).turns) == 1

    page.once("dialog", lambda dialog: dialog.accept())
    await press(page, "button", "Let it speak first")
    await expect(page.get_by_role("log")).to_contain_text("Opened refund")
    await expect(page.get_by_label("Write as")).to_have_value("reply")


async def test_a_job_counts_its_parts_and_a_retry_is_not_called_a_deadline(site, console):
    await site.client.start("stocktake", "stock", wait=False)
    page = await console("conversation", id="stock")
    await expect(page.locator(".step")).to_contain_text("count_shelf running (2 of 3 done)")
    last_shelf.set()
    await expect(page.locator(".step")).to_contain_text("wait delivery")

    await site.client.event("stock", "delivery")
    await site.client.wake("stock", (await ledger.read(site.client, "stock")).timer)

    await expect(page.locator(".happening strong").last).to_have_text("Tried again")
    assert next(story.told((await ledger.read(site.client, "stock")).turns[-1]))[1].endswith("tried again")
