"""Reading a model's calls in the console, and comparing templates on them."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from onlyif import ledger
from onlyif.testing import MessagesServer, Refusal, Stall, extracted, photo_file
from tests.console.helpers import SCRIPT, file, press, write

pytestmark = pytest.mark.asyncio(loop_scope="session")

# With no digit or dotted name, since an answer may hold no number or link of the model's own.
MODELS_MARKUP = SCRIPT.replace("window.hacked=1", "hacked=true")


@pytest.fixture(scope="module")
def model():
    with MessagesServer() as server:
        yield server


async def test_a_return_with_a_photo_and_scripts_everywhere(model, site, console):
    model.script("extract", extracted(kind="question", order_id="4522", symptom=SCRIPT), extracted())
    model.script("answer", {"known": True, "text": MODELS_MARKUP})
    page = await console("flows")
    await press(page.get_by_role("region", name="returns"), "link", "Chat")
    log = page.get_by_role("log")

    await write(page, f"order 4522 {SCRIPT}")
    await expect(log).to_contain_text("Please attach a photo")
    name = "<script><img src=x onerror=window.hacked=1>.png"
    await page.locator("input[type=file]").set_input_files(file(*photo_file(name)))
    await press(page, "button", "Send")

    for text in (
        "Your return label for order 4522",
        f"order 4522 {SCRIPT}",
        MODELS_MARKUP,
        name,
    ):
        await expect(log).to_contain_text(text)
    await expect(log.locator("img")).to_have_js_property("naturalWidth", 64)
    await expect(page.get_by_alt_text("with the path")).to_have_attribute("src", re.compile("create_label"))
    await expect(page.get_by_role("link", name="Temporal UI")).to_have_attribute(
        "href", re.compile("/workflows/returns-")
    )
    await press(page, "button", "Turn 1")
    await press(page, "button", "Calls")
    call = page.locator("details", has=page.get_by_text("extract", exact=True)).first
    await call.locator("summary").press("Enter")
    await expect(call).to_contain_text(f"{model.calls('extract')[0].input_tokens:,} in")
    await expect(call).to_contain_text("$0.0")
    await expect(call.locator("pre")).to_contain_text([SCRIPT, SCRIPT])
    assert await page.locator("main script, img[src=x]").count() == 0
    assert await page.evaluate("window.hacked") is None


async def test_the_newest_call_is_compared_and_the_edit_and_results_are_kept(model, site, console):
    model.script("extract", extracted())
    for id, text in [("early", "good morning"), ("later", "good day"), ("early", "the newest words")]:
        await site.client.say("paint", id, text)
    await site.listed(1, id_start="later")
    model.script("extract", extracted(litres="3"))
    page = await console("prompt", name="extract")
    template, results = page.get_by_label("Template"), page.get_by_role("status")
    await expect(page.get_by_text("save it as prompts/extract.md")).to_be_visible()
    await template.fill("Read this: {{ message }}")
    await page.get_by_label("How many").fill("1")
    await press(page, "button", "Compare")
    await expect(results).to_contain_text("1 of 1 outputs changed")
    assert "Read this: the newest words" in model.calls("extract")[-1].text

    await press(page, "link", "Open the conversation")
    await page.get_by_role("log").wait_for()
    await page.go_back()
    await expect(results).to_contain_text("1 of 1 outputs changed")

    async with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        await press(page, "button", "Reset")
    assert "Discard your edit" in (await asked.value).message
    async with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.accept())
        await page.reload()
    assert (await asked.value).type == "beforeunload"
    await expect(template).to_have_value("Read this: {{ message }}")


async def test_failed_calls_are_linked_and_a_comparison_that_fails_says_why(model, site, console):
    model.script("extract", Refusal(), extracted())
    await site.client.say("paint", "refused", "words that it refuses")
    await site.client.say("paint", "refused", "words that it reads")
    await site.listed(1, id_start="refused")
    page = await console("prompt", name="extract")
    template, results = page.get_by_label("Template"), page.get_by_role("status")

    model.script("extract", Refusal())
    await template.fill("Again: {{ message }}")
    await page.get_by_label("Calls to make again").select_option("The newest failed calls")
    await press(page, "button", "Compare")
    await expect(results.locator("> :first-child")).to_have_text("The calls failed")
    assert "Again: words that it refuses" in model.calls("extract")[-1].text
    await expect(results.locator("summary .badge")).to_have_text(["failed"])

    await template.fill("{{ nothing }}")
    await press(page, "button", "Compare")
    await expect(results.locator("> :first-child")).to_contain_text("nothing")
    # This one passes the check of its names, and fails only on a call's input.
    await template.fill("{{ message.missing.deeper }}")
    await press(page, "button", "Try this one")
    await expect(results.locator("> :first-child")).to_have_text("The calls failed")
    await expect(results.locator("> :nth-child(2)")).to_contain_text("missing")

    await press(page, "link", "refused, turn 1")
    await expect(page.get_by_role("button", name="Turn 1")).to_have_attribute("aria-pressed", "true")
    await expect(page.get_by_role("region", name="Turn").locator(".badge").first).to_have_text("refused")


async def test_old_results_and_an_outdated_draft_are_marked_and_a_comparison_can_be_cancelled(
    model, site, console
):
    model.script("extract", extracted())
    for text in ("first words", "second words"):
        await site.client.say("paint", "marks", text)
    await site.listed(1, id_start="marks")
    page = await console("prompt", name="extract")
    template, results = page.get_by_label("Template"), page.get_by_role("status")
    stale, outdated = page.get_by_text("from an earlier comparison"), page.get_by_text("file has changed")
    await template.fill("Read this: {{ message }}")
    await page.get_by_label("How many").fill("2")
    await press(page, "button", "Compare")
    await expect(results).to_contain_text("of 2 outputs changed")
    await expect(stale).to_be_hidden()

    await template.fill("{{ nothing }}")
    await press(page, "button", "Compare")
    await expect(results.get_by_role("alert")).to_contain_text("nothing")
    await expect(stale).to_be_visible()

    model.script("extract", extracted(), Stall(60))
    await template.fill("Slowly: {{ message }}")
    await press(page, "button", "Compare")
    await expect(results).to_contain_text("1 of 2 calls")
    await press(page, "button", "Cancel")
    await expect(results).to_contain_text(re.compile("was cancelled.*of 2 outputs"))
    await expect(stale).to_be_visible()
    # The server runs in this process, and stops its calls too.
    async with asyncio.timeout(30):
        while any(task.get_coro().__name__ in ("experiment", "trial") for task in asyncio.all_tasks()):
            await asyncio.sleep(0.05)

    async def with_a_newer_file(route):
        prompts = await (await route.fetch()).json()
        await route.fulfill(json=[one | {"version": "newer", "template": "{{ message }}"} for one in prompts])

    await expect(outdated).to_be_hidden()
    await page.route("**/api/prompts?", with_a_newer_file)
    await page.goto(site.address("prompt", name="extract", again=1))
    await expect(outdated).to_be_visible()
    await expect(template).to_have_value("Slowly: {{ message }}")


async def test_erasing_from_elsewhere_takes_the_words_out_of_a_comparison(model, site, console):
    model.script("extract", extracted())
    await site.client.say("paint", "forget-me", "my secret words")
    await site.listed(1, id_start="forget-me", status="waiting")
    page = await console("prompt", name="extract")
    await page.get_by_label("How many").fill("1")
    await press(page, "button", "Compare")
    await expect(page.get_by_role("status")).to_contain_text("my secret words")

    await ledger.erase(site.client, "forget-me")
    await page.evaluate("dispatchEvent(new Event('visibilitychange'))")

    await expect(page.get_by_role("status")).not_to_contain_text("forget-me")
    assert "my secret words" not in await page.content()
