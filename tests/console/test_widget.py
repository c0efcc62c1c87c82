"""The chat widget in Chromium, on a website with another origin."""

import asyncio
import json
import re
from html import escape

import pytest
import pytest_asyncio
import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.async_api import expect

from onlyif import Settings, customer_token, ledger
from onlyif.testing import photo_file
from onlyif.web import chat as chat_routes
from onlyif.web.server import listen
from onlyif.web.tokens import Customer, Tokens

pytestmark = pytest.mark.asyncio(loop_scope="session")

PHONE = {"viewport": {"width": 320, "height": 568}, "is_mobile": True, "has_touch": True}
GREETING = "Assistant: Hello! How can I help?"
SCRIPT = "<img src=x onerror=window.hacked=1>"
LOUD = "html { font-size: 40px } * { color: lime !important; letter-spacing: 9px !important }"


class Website:
    """A team's site. Its policy allows nothing of ours but the script and its requests."""

    def __init__(self, site, browser):
        self.site, self.browser, self.faults, self.signed_in = site, browser, [], None
        self.app, self.listener = FastAPI(), listen("127.0.0.1", 0)
        policy = f"default-src 'self' {site.url}; style-src 'nonce-x'; require-trusted-types-for 'script'"
        self.app.get("/")(lambda: HTMLResponse(self.html, headers={"Content-Security-Policy": policy}))
        self.app.get("/token")(lambda: {"token": self.signed_in})

    def token(self, flow, id, **trusted):
        return customer_token(flow, id, trusted=trusted, settings=Settings(token=self.site.token))

    def embed(self, direction="ltr", **options):
        data = " ".join(f'data-{name.replace("_", "-")}="{escape(value)}"' for name, value in options.items())
        self.html = (
            f'<!doctype html><html dir={direction}><meta name=viewport content="width=device-width">'
            f'<style nonce=x>{LOUD}</style><script src="{self.site.url}/widget.js" {data}></script>'
            "<header><button>Buy</button></header>"
        )

    async def visit(self, device=None, *, beside=None, **options):
        """In a new browser profile, or in another tab of the one that has the page `beside`."""
        self.embed(**options)
        profile = beside.context if beside else await self.browser.new_context(**device or {})
        page = await profile.new_page()
        page.on("pageerror", self.faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and self.faults.append(line.text))
        await page.goto(f"http://127.0.0.1:{self.listener.getsockname()[1]}")
        return page


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def running_website(site, chromium):
    website = Website(site, chromium)
    server = uvicorn.Server(uvicorn.Config(website.app, log_config=None, ws="none"))
    running = asyncio.create_task(server.serve([website.listener]))
    yield website
    server.should_exit = True
    await running


@pytest_asyncio.fixture(loop_scope="session")
async def website(running_website, chromium):
    running_website.faults.clear()
    yield running_website
    for profile in chromium.contexts:
        await profile.close()
    assert running_website.faults == []


async def write(page, text):
    await page.get_by_role("textbox").fill(text)
    await page.get_by_role("textbox").press("Enter")


async def attach(page, name, data):
    file = {"name": name, "mimeType": "image/png", "buffer": data}
    await page.locator("input[type=file]").set_input_files(file)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def received(site, id):
    return [
        m for turn in (await ledger.read(site.client, id)).turns for m in turn.messages if m.kind == "say"
    ]


async def test_the_script_is_small(site):
    script = await site.http.get("/widget.js", headers={"Accept-Encoding": "gzip"})
    assert script.num_bytes_downloaded < 15_000 < len(script.text)


async def test_a_return_with_a_photo_by_keyboard_through_a_bad_connection_and_a_reload(site, website):
    page = await website.visit(token=website.token("returns", "c", customer="c1"))
    log = page.get_by_role("log")
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_role("textbox", name="Write a message")).to_be_focused()

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/api/chat/messages", lose_the_answer, times=1)
    await write(page, "4522")
    await expect(log).to_contain_text("Please attach a photo")

    await attach(page, "empty.png", b"")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("Not sent. The file 'empty.png' is empty")
    await button(page, "Remove").press("Enter")

    await page.route("**/api/chat/files", lambda route: route.abort())
    await attach(page, *photo_file(f"{SCRIPT}.png"))
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No connection")).to_be_visible()
    await page.get_by_role("textbox").fill("half a thought")
    website.embed(token=website.token("returns", "c", customer="c1"))
    await page.reload()
    await expect(page.get_by_text("No connection")).to_be_visible()
    await page.unroute_all()
    await page.evaluate("dispatchEvent(new Event('online'))")

    await expect(log).to_contain_text("Your return label for order 4522 is ready")
    await expect(page.get_by_role("textbox")).to_have_value("half a thought")
    await expect(page.locator(".said")).to_have_count(5)
    sent = [(m.text, [file.name for file in m.attachments]) for m in await received(site, "c")]
    assert sent == [("4522", []), ("", [f"{SCRIPT}.png"])]

    await page.get_by_role("textbox").press("Escape")
    await expect(button(page, "Open the chat")).to_be_focused()
    await site.client.reply("c", f"{SCRIPT} See https://shop.example/help.")
    await page.reload()
    await button(page, "Open the chat. New messages").click()
    await expect(log).to_contain_text(f"Support team: {SCRIPT}")
    await expect(log.get_by_role("link")).to_have_attribute("href", "https://shop.example/help")
    await site.client.reply("c", "Anything else?")
    await expect(log).to_contain_text("Anything else?")


async def test_a_visitor_on_a_phone_right_to_left_cannot_double_tap_into_a_yes(site, website):
    words = json.dumps({"yes": "نعم", "open": "افتح"})
    page = await website.visit(PHONE, direction="rtl", flow="paint", color="gold", words=words)
    assert (await button(page, "افتح").bounding_box())["x"] < 30
    await button(page, "افتح").tap()
    assert await page.get_by_role("dialog").bounding_box() == {"x": 0, "y": 0, "width": 320, "height": 568}
    await expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    await expect(button(page, "Send")).to_have_css("background-color", "rgb(255, 215, 0)")
    for name, value in {"color": "rgb(24, 26, 34)", "font-size": "15px", "letter-spacing": "normal"}.items():
        await expect(page.locator(".bubble")).to_have_css(name, value)
    await expect(page.locator("body > header")).to_have_css("display", "block")

    await write(page, "hello")
    await expect(button(page, "Brick red")).to_be_enabled()
    # With the page's clock stopped, the second tap comes at once however busy the machine is.
    await page.clock.install(time=0)
    await page.clock.pause_at(3600)
    await button(page, "Brick red").tap()
    await button(page, "نعم").tap(force=True)
    await page.clock.resume()
    await expect(button(page, "نعم")).to_be_enabled()
    await expect(page.locator(".customer")).to_have_text(["You: hello", "You: Brick red"])

    await page.reload()
    await button(page, "نعم").tap()
    await expect(page.get_by_role("log")).to_contain_text("Sold.")
    await expect(page.locator(".customer")).to_have_text(["You: hello", "You: Brick red", "You: نعم"])

    token = await page.evaluate("Object.entries(localStorage).find(([key]) => key.endsWith('token'))[1]")
    id = Tokens(site.token).open(json.loads(token), Customer).id
    turns = (await ledger.read(site.client, id)).turns
    assert id.startswith("visitor-")
    assert [turn.messages[0].answers for turn in turns[1:]] == [turn.reply.question for turn in turns[:2]]


@pytest.mark.slow
async def test_it_shows_typing_until_a_late_refusal_says_why(site, website):
    page = await website.visit(token=website.token("paint", "late", member="ann"))
    await page.wait_for_load_state("networkidle")
    await page.route("**/api/chat/messages?*", lambda route: None)
    await site.client.say("returns", "late", "This id is another flow's.")
    await button(page, "Open the chat").click()
    # As when it is stored behind another message, and refused only when its turn comes.
    await page.route("**/api/chat/messages", lambda route: route.fulfill(json={"text": ""}), times=1)
    await write(page, "hello")

    await expect(page.get_by_role("status").filter(has_text="Writing a reply")).to_be_visible()
    await expect(page.get_by_role("alert")).to_contain_text("Not sent.")
    await expect(page.get_by_text("Writing a reply")).to_have_count(0)


async def test_what_a_closed_tab_left_unsent_goes_to_its_own_conversation_and_no_other(site, website):
    first = await website.visit(token=website.token("paint", "ann", member="ann"), open="")
    await expect(first.get_by_role("textbox")).to_be_editable()
    await first.context.set_offline(True)
    for text in ("Ann's secret", "and another"):
        await write(first, text)
    await expect(first.get_by_text("No connection")).to_be_visible()
    await first.close()
    await first.context.set_offline(False)

    page = await website.visit(beside=first, token=website.token("paint", "bob", member="bob"), open="")
    await write(page, "hello")
    await expect(page.locator(".said")).to_have_text([GREETING, "You: hello", re.compile("Which colour")])
    assert [message.text for message in await received(site, "bob")] == ["hello"]

    website.embed(token=website.token("paint", "ann", member="ann"))
    await page.reload()
    await expect(page.get_by_role("log")).to_contain_text("and another")
    assert [message.text for message in await received(site, "ann")] == ["Ann's secret", "and another"]
    assert "secret" not in await page.evaluate("JSON.stringify(localStorage)")

    await ledger.erase(site.client, "ann")
    await expect(page.get_by_text("no longer available")).to_be_visible()
    await expect(page.get_by_role("log")).not_to_contain_text("secret")


async def test_a_renewed_token_is_used_only_for_the_same_conversation(site, website):
    async def expire(page):
        """The next message finds that its token has expired."""
        await page.route("**/api/chat/messages", lambda route: route.fulfill(status=401, json={}), times=1)

    await site.client.say("paint", "dan", "Dan's own", picks={"colour": "b2"}, set={"member": "dan"})
    website.signed_in = website.token("paint", "cat", member="cat")
    page = await website.visit(token_url="/token", open="")
    await expire(page)
    await write(page, "Cat's own")
    await expect(page.get_by_role("log")).to_contain_text("Which colour?")

    website.signed_in = website.token("paint", "dan", member="dan")
    await expire(page)
    await write(page, "yes")
    await expect(page.locator(".customer")).to_have_text([re.compile("Dan's own")])
    await write(page, "hello")
    await expect(page.get_by_role("log")).to_contain_text("You: hello")
    assert [message.text for message in await received(site, "dan")] == ["Dan's own", "hello"]

    await page.get_by_role("textbox").fill("Dan's draft")
    await ledger.erase(site.client, "dan")
    website.signed_in = website.token("paint", "dan", member="dan")
    await page.evaluate("dispatchEvent(new Event('online'))")
    await expect(page.locator(".said")).to_have_text([GREETING])
    await expect(page.get_by_role("textbox")).to_have_value("")
    await write(page, "afresh")
    await expect(page.get_by_role("log")).to_contain_text(re.compile("afresh.*Which colour?"))


async def test_the_transcript_draft_and_photo_go_with_the_token_attribute(site, website):
    await site.client.say("paint", "eve", "Eve's own", set={"member": "eve"})
    page = await website.visit(token=website.token("paint", "eve", member="eve"), open="")
    box, photo = page.get_by_role("textbox"), button(page, "Remove eve.png")

    async def sign_in(name):
        token = website.token("paint", name, member=name)
        await page.locator("onlyif-chat").evaluate("(chat, it) => chat.setAttribute('token', it)", token)
        await expect(box).to_be_editable()

    await box.fill("Eve's draft")
    await attach(page, *photo_file("eve.png"))
    await sign_in("eve")
    await expect(box).to_have_value("Eve's draft")
    await expect(photo).to_be_visible()

    await sign_in("fay")
    await expect(page.locator(".said")).to_have_text([GREETING])
    await expect(box).to_have_value("")
    await write(page, "hello")
    await expect(page.get_by_role("log")).to_contain_text("Which colour?")
    assert [(m.text, m.attachments) for m in await received(site, "fay")] == [("hello", [])]

    await page.locator("onlyif-chat").evaluate("chat => chat.removeAttribute('token')")
    await expect(page.locator(".customer")).to_have_count(0)
    await expect(page.get_by_role("button")).to_have_text(["Buy"])
    await sign_in("eve")
    await expect(page.locator(".customer")).to_have_text(["You: Eve's own"])


async def test_a_visitors_tabs_begin_and_leave_one_conversation_together(website):
    first = await website.visit(flow="paint", open="")
    second = await website.visit(beside=first, flow="paint", open="")
    # With its clock stopped, the second tab cannot catch up by polling.
    await second.clock.install(time=0)
    await second.clock.pause_at(3600)
    await second.reload()
    await write(first, "hello")
    await expect(second.get_by_role("log")).to_contain_text("Which colour?")

    await second.get_by_role("textbox").fill("a draft")
    first.on("dialog", lambda question: question.accept())
    await button(first, "Start a new chat").click()
    await expect(second.locator(".said")).to_have_text([GREETING])
    await expect(second.get_by_role("textbox")).to_have_value("")
    await write(second, "hi")
    await expect(first.get_by_role("log").locator(".customer")).to_have_text(["You: hi"])


@pytest.mark.slow
async def test_the_sample_page_signs_a_newcomer_in_or_lets_them_visit(site, website):
    page = await website.browser.new_page(viewport={"width": 1200, "height": 800})
    await page.goto(f"{site.url}/sample")
    await expect(page.get_by_role("alert")).to_contain_text("Open the link that serve printed")

    await page.goto("about:blank")
    await page.goto(f"{site.url}/sample#token={site.token}")
    for flow, text, reply in (("returns", "4521", "return window"), ("paint", "hello", "Which colour?")):
        await page.get_by_label("Flow").select_option(flow)
        chat = page.get_by_role("dialog", name=flow)
        await write(chat, text)
        await expect(chat.get_by_role("log")).to_contain_text(reply)
    assert site.token not in page.url + await page.evaluate("JSON.stringify(localStorage)")

    page.on("dialog", lambda question: question.accept())
    await button(chat, "Start a new chat").click()
    await write(chat, "hi")
    await expect(page.locator(".customer")).to_have_text(["You: hi"])
    await expect(button(page, "Sea blue")).to_be_visible()


async def test_it_stays_in_the_window_when_the_sites_body_has_a_transform(website):
    page = await website.visit(flow="paint")
    await page.evaluate("document.body.style.cssText = 'transform: translateZ(0); height: 5000px'")
    await expect(button(page, "Open the chat")).to_be_in_viewport(ratio=1)
    await button(page, "Open the chat").click()
    await page.evaluate("scrollTo(0, 2000)")
    await expect(page.get_by_role("dialog")).to_be_in_viewport(ratio=1)
    await button(page, "Buy").click()


async def go_down(page):
    await page.route("**/api/chat/**", lambda route: route.abort())


async def come_back(page):
    await page.unroute_all()
    await page.evaluate("dispatchEvent(new Event('online'))")


async def test_a_reload_while_the_server_is_down_shows_what_is_unsent_and_takes_more(site, website):
    page = await website.visit(token=website.token("paint", "gil", member="gil"), open="")
    await expect(page.get_by_role("textbox")).to_be_editable()
    await go_down(page)
    await write(page, "before")

    website.embed(token=website.token("paint", "hal", member="hal"))
    await page.reload()
    await expect(page.get_by_text("No connection")).to_be_visible()
    await expect(page.locator(".customer")).to_have_count(0)

    website.embed(token=website.token("paint", "gil", member="gil"))
    await page.reload()
    await expect(page.locator(".customer")).to_contain_text(["before"])
    await write(page, "between")
    await page.reload()
    await expect(page.locator(".customer")).to_contain_text(["before", "between"])
    await attach(page, *photo_file("wall.png"))
    await write(page, "after")
    await come_back(page)
    await expect(page.get_by_role("log")).to_contain_text("after")
    sent = [(m.text, [file.name for file in m.attachments]) for m in await received(site, "gil")]
    assert sent == [("before", []), ("between", []), ("after", ["wall.png"])]


async def test_what_was_unsent_when_a_conversation_was_erased_does_not_reach_its_successor(site, website):
    await site.client.say("paint", "ida", "hello", set={"member": "ida"})
    page = await website.visit(token=website.token("paint", "ida", member="ida"), open="")
    await expect(page.get_by_role("log")).to_contain_text("Which colour?")
    await go_down(page)
    await write(page, "too late")
    await ledger.erase(site.client, "ida")
    website.embed(token=website.token("paint", "ida", member="ida"))
    await page.reload()
    await write(page, "afresh")
    await come_back(page)
    await expect(page.get_by_role("log")).to_contain_text("afresh")
    assert [message.text for message in await received(site, "ida")] == ["afresh"]


async def test_with_no_token_yet_a_message_can_be_written_and_waits_in_the_box(website):
    website.signed_in = website.token("paint", "jo", member="jo")
    page = await website.visit(token_url="/token", open="")
    await page.route("**/token", lambda route: route.abort())
    await page.reload()
    await write(page, "hello")
    await expect(page.get_by_text("You can write now")).to_be_visible()
    await come_back(page)
    await button(page, "Send").click()
    await expect(page.get_by_role("log")).to_contain_text("You: hello")


async def test_a_message_goes_without_its_damaged_photo_and_the_good_one_outlasts_a_reload(site, website):
    page = await website.visit(token=website.token("paint", "kit", member="kit"), open="")
    await page.get_by_role("textbox").fill("my wall")
    await attach(page, *photo_file("good.png"))
    await attach(page, "bad.png", photo_file("bad.png")[1][:40])
    await page.keyboard.press("Enter")
    await button(page, "Send without bad.png").click()
    await expect(page.get_by_role("log")).to_contain_text("Which colour?")
    sent = [(m.text, [file.name for file in m.attachments]) for m in await received(site, "kit")]
    assert sent == [("my wall", ["good.png"])]

    await page.reload()
    await expect(page.get_by_role("log").locator("canvas")).to_be_visible()


async def test_it_says_when_the_start_of_a_long_chat_is_left_out(site, website, monkeypatch):
    monkeypatch.setattr(chat_routes, "TURNS", 1)
    for text in ("first", "second"):
        await site.client.say("paint", "lee", text, set={"member": "lee"})
    page = await website.visit(token=website.token("paint", "lee", member="lee"), open="")
    await expect(page.get_by_role("log")).to_have_text(
        re.compile("^Earlier messages are not shown.You: second")
    )


async def test_white_buttons_have_an_outline(website):
    page = await website.visit(flow="paint", color="white", open="")
    await write(page, "hello")
    for name in ("Brick red", "Send"):
        await expect(button(page, name)).to_have_css("border-top-color", re.compile(r"oklch\(0\.62 "))
        await expect(button(page, name)).to_have_css("border-top-width", "1px")


async def test_a_reply_keeps_its_lines_and_one_with_no_text_leaves_no_bubble(site, website):
    await site.client.say("paint", "max", "a lake of it", picks={"litres": 500}, set={"member": "max"})
    await site.client.reply("max", "Two things:\n- a brush\n- a roller")
    page = await website.visit(token=website.token("paint", "max", member="max"), open="")
    assert await page.locator(".operator .bubble").inner_text() == "Two things:\n- a brush\n- a roller"
    for text in ("thanks", "and a tray", "and tape"):
        await write(page, text)
        await expect(page.get_by_role("log")).to_contain_text(text)
    await expect(page.get_by_text("Writing a reply")).to_have_count(0)
    assert all(await page.locator(".bubble").all_inner_texts())
