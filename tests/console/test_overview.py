"""The Overview, on conversations whose endings are known."""

import csv
import re
from urllib.parse import unquote

import pytest
from playwright.async_api import expect

from onlyif import ledger
from onlyif.testing import MessagesServer, extracted
from tests.console.helpers import SCRIPT, press
from tests.ledger import week
from tests.ledger.shop import FLOWS

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture(scope="module")
def model():
    with MessagesServer() as server:
        yield server


@pytest.fixture(
    scope="module", params=[12, pytest.param(300, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def size(request):
    return request.param


@pytest.fixture(scope="module")
def flows(size):
    """By depending on the size, it gives each a server of its own."""
    return FLOWS


async def ids_behind(page, link):
    """Follows a figure's link through all its pages, and comes back."""
    address, ids = page.url, []
    await link.click()
    heading = page.get_by_role("heading", name=re.compile(r"^\d+ conversations?$"))
    total = int((await heading.inner_text()).split()[0])
    while len(ids := ids + await page.locator("td a").all_inner_texts()) < total:
        await press(page, "link", "Next page")
        await expect(page.locator("td a").last).not_to_have_text(ids[-1])
    await page.goto(address)
    assert len(ids) == total
    return set(ids)


async def test_each_figure_is_exact_and_leads_to_its_conversations(site, console, model, size):
    page = await console()
    await expect(page.get_by_text("Nothing happened in this period.")).to_be_visible()
    known = await week.play(site.client, model, size)
    await page.reload()
    report = await ledger.report(site.client)

    def ended(*outcomes):
        return known.ids(lambda story, _: story.outcome in outcomes)

    finished = ended("refunded", "cancelled", "too_much")
    others = [ended(outcome) for outcome in ("handed_over", "abandoned", "withdrawn", "open")]
    figures = [size, len(finished), *map(len, others), size]
    cost = f"${report.cost_usd:.{2 if report.cost_usd >= 1 else 4}f}"
    await expect(page.locator(".tile strong")).to_have_text([*map(str, figures), cost])
    await expect(page.locator(".tile", has_text="Conversations")).to_contain_text(f"{known.turns} turns")
    table = await page.locator(".outcomes tbody tr").all_inner_texts()
    shown = {(flow, outcome): int(count) for flow, outcome, count, *_ in (row.split("\t") for row in table)}
    assert shown == known.count(lambda story, _: (story.flow, story.outcome.replace("_", " ")))
    ranks = [" ".join(text.split()) for text in await page.locator(".rank").all_inner_texts()]
    ranked = known.count(lambda story, _: (story.left_at or story.reason or story.unanswered, story.flow))
    assert sorted(ranks) == sorted(
        f"{text} in {flow} {number}" for (text, flow), number in ranked.items() if text
    )
    by_day = page.get_by_role("region", name="Requests by day")
    per_day = known.count(lambda _, day: day)
    await expect(by_day.locator(".bar small")).to_have_text([str(per_day[day]) for day in sorted(per_day)])
    drawn = unquote(await page.locator("img.diagram").get_attribute("src"))
    assert re.search(rf">\W*(&#160;)?{len(ended('refunded'))}\W*<", drawn)

    assert await ids_behind(page, page.locator(".tile.finished")) == finished
    for text, chosen in [
        ("amount", lambda story, _: story.left_at == "amount"),
        ("fraud", lambda story, _: "fraud" in (story.reason or "")),
        ("hats", lambda story, _: "hats" in (story.unanswered or "")),
    ]:
        assert await ids_behind(page, page.locator(".rank", has_text=text)) == known.ids(chosen)
    first_day = min(day for story, day in known.played.values() if story.outcome == "abandoned")
    left = known.ids(lambda story, day: (story.outcome, day) == ("abandoned", first_day))
    assert await ids_behind(page, by_day.locator("a.abandoned").first) == left
    edge = page.locator(".traffic tr", has=page.get_by_text(re.compile("^Finish: too_much")))
    assert await ids_behind(page, edge.get_by_role("link")) == ended("too_much")

    await page.get_by_label("Flow", exact=True).select_option("cancel")
    await press(page, "button", re.compile("^Show$"))
    cancellations = known.ids(lambda story, _: story.flow == "cancel")
    await expect(page.locator(".tile strong").first).to_have_text(str(len(cancellations)))
    async with page.expect_download() as download:
        await press(page, "button", "Audit as CSV")
    rows = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert {row["conversation"] for row in rows} == ended("cancelled")

    await page.goto(site.address("conversations", flow="cancel", limit=2))
    await expect(page.locator(".total")).to_have_text(str(len(cancellations)))
    await expect(page.locator("td:nth-child(2)")).to_have_text(
        [re.compile("(cancelled|abandoned) cancel")] * 2
    )


async def test_a_customers_question_stays_text_and_the_page_fits_a_phone(site, console, model):
    model.script("extract", extracted(kind="question", asks=[SCRIPT]))
    await site.client.say("refund", "sly", "a question")
    await site.listed(1, id_start="sly", status="waiting")
    page = await console(phone=(320, 568))
    await expect(page.locator(".rank", has_text=SCRIPT)).to_be_visible()
    await page.locator("img.diagram").wait_for()
    assert await page.evaluate("document.documentElement.scrollWidth") == 320
    await page.locator(".rank", has_text=SCRIPT).tap()
    await expect(page.locator("td a")).to_have_text(["sly"])
    assert await page.evaluate("window.hacked") is None
