"""The console with the Temporal UI. Its other tests are in tests/console."""

import pytest
from playwright.async_api import expect

from onlyif.store.cipher import new_key
from tests.web.serving import browsing


@pytest.fixture
async def browser():
    async with browsing() as browser:
        yield browser


@pytest.mark.slow
async def test_the_temporal_ui_decodes_through_the_address_that_the_console_gives(serve, browser):
    site = await serve(encryption_keys=new_key())
    await site.client.say("returns", "c", "4522")
    page = await browser.new_page()
    await page.goto(f"{site.url}/#token={site.token}")
    await page.get_by_role("link", name="Temporal").click()
    await page.get_by_role("button", name="Make a codec address").click()
    address = await page.locator("pre").inner_text()

    ui = await browser.new_page()
    await ui.goto(site.client.link("c"))
    await expect(ui.get_by_text('"encoding"').first).to_be_visible()
    await ui.get_by_label("Configure Codec Server").first.click()
    await ui.get_by_text("Use my browser setting").first.click()
    await ui.locator("#data-encoder-endpoint-input").first.fill(address)
    await ui.get_by_role("button", name="Apply").click()
    await ui.reload()

    await expect(ui.get_by_text('"run": 0').first).to_be_visible()
