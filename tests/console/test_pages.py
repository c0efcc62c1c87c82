"""Everyday work in the console, with no model."""

import re

import pytest
from playwright.async_api import expect

from onlyif import ledger
from onlyif.web.grants import Grants
from onlyif.web.tokens import Operator, Tokens
from tests.console.helpers import file, press, write

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_every_tab_is_signed_in_until_one_signs_out(site, console):
    first = await console(signed_in=False)
    await first.goto(f"{site.url}/#token={site.token}")
    await expect(first.get_by_role("heading", name="Overview")).to_be_visible()
    assert site.token not in first.url
    second = await first.context.new_page()
    await second.goto(site.address("queue"))
    await expect(second.get_by_role("heading", name="Queue")).to_be_visible()
    (kept,) = await second.evaluate("Object.values(localStorage)")
    assert site.token not in kept

    await press(second, "link", "Sign out")
    await expect(first.get_by_role("heading", name="Sign in")).to_be_visible()
    refused = await site.http.get("/api/session", headers={"Authorization": f"Bearer {kept}"})
    assert refused.status_code == 401

    await first.get_by_label("token").fill("a wröng token")
    await first.keyboard.press("Enter")
    await expect(first.get_by_text("That is not an operator's token.")).to_be_visible()
    await first.get_by_label("token").fill(f" {site.token} ")
    await first.keyboard.press("Enter")
    await expect(second.get_by_role("heading", name="Overview")).to_be_visible()


async def test_a_search_matches_an_ids_start_within_its_filters_and_is_paged_and_fresh(site, console):
    for flow, id in [("paint", "ann-1"), ("paint", "ann-2"), ("returns", "ann-3"), ("paint", "joann")]:
        await site.client.say(flow, id, "hello")
    await site.listed(3, id_start="ann")
    page = await console("conversations")
    ids = page.locator("td a")
    await expect(page.locator("datalist option[value=made]")).to_have_count(1)

    await page.get_by_label("Flow").select_option("paint")
    await page.get_by_label("Id").fill(" ann ")
    await page.keyboard.press("Enter")
    await expect(ids).to_have_text(["ann-2", "ann-1"])
    await expect(page.get_by_label("Id")).to_be_focused()

    await site.client.say("paint", "ann-4", "hello")
    await site.listed(4, id_start="ann")
    await press(page, "button", "Find")
    await expect(ids).to_have_text(["ann-4", "ann-2", "ann-1"])

    await page.goto(f"{page.url}&limit=2")
    await press(page, "link", "Next page")
    await expect(ids).to_have_text(["ann-1"])
    await expect(page.get_by_role("link", name="Next page")).to_have_count(0)


async def test_a_double_tap_picks_once_and_each_answer_names_its_question(site, console):
    asked = await site.client.say("paint", "tap", "hello")
    page = await console("conversation", id="tap", flow="paint", phone=(360, 640))
    sent = []
    page.on("request", lambda request: request.url.endswith("/say") and sent.append(request.post_data_json))
    await page.clock.install(time=0)
    await page.get_by_role("button", name="Sea blue").tap(trial=True)
    # Time stands still, so the second tap comes at once however slow the reply is.
    await page.clock.pause_at(3600)

    await page.get_by_role("button", name="Sea blue").tap()
    yes = page.get_by_role("button", name="Yes")
    await expect(yes).to_be_enabled()
    await yes.tap(force=True)
    await page.clock.run_for(1000)
    await expect(yes).to_be_enabled()
    assert [(one["picks"], one["answers"]) for one in sent] == [({"colour": "b2"}, asked.question)]

    await yes.tap()
    await expect(page.locator(".bubble")).to_contain_text(["Sea blue", "Pay 5?", "Yes", "Sold."])
    assert len({None, *(one["answers"] for one in sent)}) == 3


async def test_the_queue_has_the_longest_wait_first_with_its_reason_and_who_replied(site, console):
    await site.client.say("paint", "q/older-chat", "hello")
    await site.client.say("paint", "q/longer-wait", "Too much?", picks={"litres": 500})
    await site.client.say("paint", "q/older-chat", "I want to talk to a person")
    await site.client.reply("q/longer-wait", "One moment.", by="maria")
    await site.listed(2, queue=True, id_start="q/")
    reason = (await ledger.read(site.client, "q/older-chat")).reason

    page = await console("queue", id_start="q/")
    rows = page.get_by_role("article")
    await expect(rows.get_by_role("link")).to_have_text(["q/longer-wait", "q/older-chat"])
    await expect(rows).to_contain_text(["maria has replied", "Nobody has replied"])
    await expect(rows).to_contain_text(["Too much?", "I want to talk to a person"])
    await expect(rows.last).to_contain_text(reason)


async def test_a_hand_over_is_handled_on_a_small_phone(site, console):
    await site.client.say("paint", "a/b", "Lots", picks={"litres": 500}, attach=[("note.txt", b"Red.")])
    page = await console("conversation", id="a/b", phone=(320, 568))
    await write(page, "Hello, this is the paint desk.")
    await expect(page.locator(".bubble.operator")).to_have_text("adminHello, this is the paint desk.")
    await expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)

    await page.get_by_text("Set fields first").press("Enter")
    await expect(page.get_by_label("litres")).to_have_value("500")
    await page.get_by_label("litres").fill("a few")
    await site.client.say("paint", "a/b", "Are you there?")
    await expect(page.get_by_text("Are you there?")).to_be_in_viewport(ratio=1)
    await expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)

    await press(page, "button", "Hand back")
    await expect(page.locator("#alert")).to_contain_text("litres is not valid")
    assert (await ledger.read(site.client, "a/b")).status == "handed_over"
    await page.get_by_label("litres").fill("2")
    await press(page, "button", "Hand back")
    await expect(page.get_by_role("log")).to_contain_text(re.compile("Handed back by admin.*Which colour?"))
    assert (await ledger.read(site.client, "a/b")).turns[-1].messages[0].fields == {"litres": "2"}
    assert await page.evaluate("document.documentElement.scrollWidth") == 320


async def test_a_job_takes_only_inputs_and_its_page_cannot_run_a_script(site, console):
    page = await console("flow", name="poster")
    await expect(page.locator("label.field")).to_have_text(["title", "body", "printer", "id"])
    await page.get_by_label("body").set_input_files(
        file("body.txt", b"<p>Half price</p><script>document.body.remove()</script>")
    )
    await press(page, "button", "Start")
    await expect(page.get_by_role("log")).to_contain_text("It needs a title.")
    await write(page, "Sale")

    await expect(page.frame_locator("iframe").get_by_text("Half price")).to_be_visible()
    await expect(page.get_by_label("Message", exact=True)).to_be_hidden()
    # Opened by itself, it has no frame to confine it.
    await page.goto(await page.locator("iframe").evaluate("frame => frame.src"))
    await expect(page.get_by_role("heading", name="Sale")).to_be_visible()
    assert await page.evaluate("window.origin") == "null"


async def test_a_used_id_starts_nothing_and_each_export_has_its_own_name(site, console):
    names = set()
    page = await console()
    for id in ("used-1", "used-2"):
        await site.client.start("poster", id, set={"title": "First"})
        await page.goto(site.address("conversation", id=id))
        await page.get_by_role("heading", name=id).wait_for()
        async with page.expect_download() as download:
            await press(page, "button", "Export")
        names.add((await download.value).suggested_filename)
    assert len(names) == 2
    assert not any("used" in name for name in names)

    await page.goto(site.address("flow", name="poster"))
    await page.get_by_label("title").fill("Second")
    await page.get_by_label("id", exact=True).fill("used-1")
    await press(page, "button", "Start")
    await expect(page.get_by_text("Nothing was started: the id used-1 is already used")).to_be_visible()
    await expect(page.get_by_label("title")).to_have_value("Second")


async def test_an_erased_job_is_gone_in_every_tab_and_browser(site, console):
    await site.client.start("poster", "secret", set={"title": "Surprise"}, attach=[("body.txt", b"Shh")])
    page, elsewhere = [await console("conversation", id="secret") for _ in range(2)]
    beside = await page.context.new_page()
    await beside.goto(page.url)
    for tab in (page, beside, elsewhere):
        await expect(tab.get_by_role("log")).to_contain_text("Surprise is made.")

    page.on("dialog", lambda dialog: dialog.accept())
    await press(page, "button", "Erase")
    await expect(page.get_by_text("it has been erased")).to_be_visible(timeout=90_000)
    # Another browser finds out when it next looks, as it does on being brought to the front.
    await elsewhere.evaluate("dispatchEvent(new Event('visibilitychange'))")
    await page.goto(site.address("conversation", id="secret", flow="poster"))
    for tab in (page, beside, elsewhere):
        await expect(tab.get_by_text("it has been erased")).to_be_visible()
        assert "Surprise" not in await tab.content()


async def test_the_diagram_opens_on_the_marked_path_and_says_what_decided(site, console):
    await site.client.say("returns", "late", "order 4521")
    page = await console("conversation", id="late", phone=(320, 568))
    await page.get_by_title("Full size").tap()
    await expect(page.locator(".why")).to_have_text(
        "finish: outside window, because “within window (order)” was false."
    )
    await expect(page.locator(".why")).to_be_in_viewport()

    why = """async ([source, verdict]) => (await import("./console/diagram.js"))
        .why({ path: [["f", source, verdict]], reply: { step: { kind: "ask", name: "x" } } }).textContent"""
    for source, verdict, said in [
        ("state.order_id is None", True, "“order id is missing” was true"),
        ("not await is_free(slot)", False, "“is free (slot)” was true"),
        ("not paid and order.total >= 5", False, "“not paid and order’s total is at least 5” was false"),
        ("state.plan != 'in a_b'", True, "“plan is not 'in a_b'” was true"),
    ]:
        assert await page.evaluate(why, [source, verdict]) == f"ask: x, because {said}."

    # Where the browser itself lays out that step's title, within the part of the drawing that shows.
    view = await page.locator(".drawing").evaluate(
        "v => [v.scrollLeft, v.scrollTop, v.clientWidth, v.clientHeight, v.querySelector('img').src]"
    )
    left, top, width, height, source = view
    drawing = await page.context.new_page()
    await drawing.goto(source)
    title = await drawing.get_by_text("Finish: outside_window").bounding_box()
    assert top > 0
    assert left <= title["x"] <= left + width - title["width"]
    assert top <= title["y"] <= top + height - title["height"]


async def test_a_trial_chat_reopens_as_its_customer_with_its_trusted_fields(site, console):
    page = await console("flow", name="paint")
    await page.get_by_label("member").fill("m-7")
    await page.get_by_label("id", exact=True).fill("trial")
    await press(page, "button", "Chat")
    await write(page, "hello")
    await expect(page.get_by_role("log")).to_contain_text("Which colour?")

    await page.goto(site.address("conversation", id="trial"))
    await page.reload()
    await press(page, "button", "Brick red")
    await expect(page.get_by_role("log")).to_contain_text("Pay 5?")
    assert (await ledger.read(site.client, "trial")).turns[-1].messages[0].fields == {"member": "m-7"}

    colleague = await console("conversation", id="trial")
    await expect(colleague.get_by_label("Write as")).to_have_value("reply")


async def test_a_network_error_goes_when_the_network_is_back(site, console):
    await site.client.say("paint", "tunnel", "hello")
    page = await console("conversation", id="tunnel")
    await page.get_by_role("log").wait_for()
    await page.context.set_offline(True)
    await write(page, "Still there?")
    await expect(page.locator("#alert")).to_contain_text("cannot be reached")
    await page.context.set_offline(False)
    await expect(page.locator("#alert")).to_be_empty()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("Still there?")

    await page.context.set_offline(True)
    await press(page, "link", "Queue")
    await expect(page.locator("main")).to_contain_text("cannot be reached")
    await page.context.set_offline(False)
    await expect(page.get_by_role("heading", name="Queue")).to_be_visible()


async def test_errors_give_no_advice_about_commands(site, console):
    page = await console("conversation", id="nobody")
    await expect(page.locator("main")).to_contain_text("There is no conversation or job")
    assert "`" not in await page.locator("main").inner_text()

    detail = (await site.http.post("/api/conversations/nobody/lift")).json()["detail"]
    plain = "async (text) => (await import('./console/dom.js')).plain(text)"
    assert "`list`" in detail
    assert await page.evaluate(plain, detail) == "There is no open conversation 'nobody'."
    template = "Line 2 has `{{ lists }}`. Write `{{ list }}`."
    assert await page.evaluate(plain, template) == template


async def test_going_back_returns_to_the_same_place_and_link(site, console):
    for number in range(5):
        await site.client.say("paint", f"place-{number}", "hello")
    await site.listed(5, id_start="place-")
    page = await console("conversations", id_start="place-", phone=(320, 400))
    link = page.get_by_role("link", name="place-0")
    await link.focus()
    assert (top := await page.evaluate("scrollY")) > 0

    await page.keyboard.press("Enter")
    await page.get_by_role("log").wait_for()
    assert await page.evaluate("scrollY") == 0
    await page.go_back()
    await expect(link).to_be_focused()
    assert await page.evaluate("scrollY") == top


async def test_a_reason_has_its_data_and_a_goodbye_has_none(site, console):
    await site.client.say("returns", "why", "order 4521")
    page = await console("conversation", id="why")
    await expect(page.locator(".reason")).to_contain_text(
        re.compile("within window.*find order.*delivered_on")
    )

    await site.client.say("returns", "bye", "hello")
    await page.goto(site.address("conversation", id="bye"))
    await expect(page.locator(".reason")).to_contain_text("“order id is missing” was true")
    await site.client.say("returns", "bye", "thanks, bye")
    await expect(page.get_by_role("region", name="Turn")).to_contain_text("Turn 2")
    await page.locator("img.diagram").wait_for()
    path = (await ledger.read(site.client, "bye")).turns[-1].path
    assert (await site.http.post("/api/flows/returns/reached", json={"path": path})).json() in (
        [],
        ["order_id"],
    )
    await expect(page.locator(".why")).to_have_count(0)


async def test_a_tab_says_when_another_has_signed_in_as_someone_else(site, console):
    grant = await Grants(site.client.store).add_operator("maria")
    marias = Tokens(site.token).seal(Operator(name="maria", grants=[grant]))
    first = await console(signed_in=False)
    await first.goto(f"{site.url}/#token={site.token}")
    await expect(first.get_by_role("link", name="Sign out admin")).to_be_visible()

    second = await first.context.new_page()
    await second.goto(f"{site.url}/#token={marias}")

    await expect(first.locator("#alert")).to_contain_text("Another tab signed in as maria")
    await expect(second.get_by_role("link", name="Sign out maria")).to_be_visible()
    await expect(second.locator("#alert")).to_be_empty()


async def test_on_a_phones_side_the_asked_field_is_first_and_in_view_with_hand_back(site, console):
    await site.client.say("paint", "sideways", "hello")
    await site.client.say("paint", "sideways", "I want to talk to a person")
    page = await console("conversation", id="sideways", phone=(667, 320))

    await page.get_by_text("Set fields first").tap()

    await expect(page.locator(".duties label").first).to_have_text("colour")
    await expect(page.get_by_label("colour")).to_be_in_viewport(ratio=1)
    await expect(page.get_by_role("button", name="Hand back")).to_be_in_viewport(ratio=1)


async def test_a_label_breaks_only_between_its_words(site, console):
    page = await console("flows", phone=(320, 568))
    await page.get_by_role("heading", name="Flows").wait_for()
    lines = await page.evaluate("""async () => {
        const { facts, h } = await import("./console/dom.js");
        const list = h("div", facts({ reimbursements: "x".repeat(200) }));
        document.querySelector("main").append(list);
        list.style.width = "12rem";
        const range = document.createRange();
        range.selectNodeContents(list.querySelector("dt"));
        return range.getClientRects().length;
    }""")
    assert lines == 1


async def test_an_emptied_page_and_a_damaged_address_are_explained_plainly(site, console):
    page = await console("queue", after="9999999999999:z")
    await expect(page.locator("main")).to_contain_text("Others may wait on the first.")
    await expect(page.get_by_role("link", name="First page")).to_be_visible()

    for name, values, said in [
        ("conversations", {"limit": "many"}, "The limit should be a valid integer"),
        ("conversations", {"after": "-99999999999999:x"}, "Begin again from the first page"),
        ("conversations", {"after": "99999999999999:x"}, "Conversations"),
        ("conversation", {}, "names no conversation"),
        ("conversation", {"id": "x", "flow": "paint", "set": "{"}, "This address is damaged"),
        ("figure", {"edge": 1}, "An edge belongs to a flow"),
        ("figure", {"day": "9999-12-31"}, "cannot be"),
        ("", {"since": "last week"}, "since cannot be"),
        ("", {"since": "0001-01-01", "until": "0001-01-02"}, "Nothing happened"),
    ]:
        await page.goto(site.address(name, **values))
        await expect(page.locator("main")).to_contain_text(said)
        await expect(page.locator("main")).not_to_contain_text(re.compile("openapi|query\\.|has a fault"))
