"""The manual's examples run, and its reference is complete."""

import ast
import importlib
import os
import re
import subprocess
import sys
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pytest
import typer

import onlyif
from onlyif import analysis, cli
from onlyif.flow.wording import BUILT_IN
from onlyif.model import providers
from onlyif.testing import UNAVAILABLE, extracted

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text(), re.M | re.S)


def run_example(page, number=0, folder=ROOT, **names):
    """Gives the names that it defines. Its files, such as templates, are looked for in `folder`."""
    _, code = blocks(ROOT / "docs" / page, "python")[number]
    exec(compile(code, folder / "example.py", "exec"), names)
    return names


def write_named_file(code, folder):
    path = folder / code.partition("\n")[0].removeprefix("# ")
    path.parent.mkdir(exist_ok=True)
    path.write_text(code)


def shell(script, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)


# `.ci/install` runs the tests that `init` writes, so the default run leaves them out here.
@pytest.mark.parametrize(
    ("tests", "passed"),
    [("tests/test_leave.py", "1 passed"), pytest.param("tests", "5 passed", marks=pytest.mark.slow)],
)
def test_the_tutorial_works_as_written(onlyif_env, tmp_path, tests, passed):
    folder, printed = tmp_path, ""
    for language, code in blocks(ROOT / "docs/tutorial.md"):
        if language == "python":
            write_named_file(code, folder)
        else:
            ran = shell(code.replace("pytest tests/test_leave.py", f"pytest {tests}"), folder)
            assert ran.returncode == 0, ran.stdout + ran.stderr
            folder, printed = tmp_path / "myapp", printed + ran.stdout
    assert "a week's notice" in printed and "Booked. Enjoy it!" in printed and passed in printed

    flow = folder / "workflows/leave.py"
    flow.write_text(re.sub(r"    if not enough_notice.*\n.*\n", "", flow.read_text()))
    refused = shell("onlyif check", folder)
    assert refused.returncode == 1 and "enough_notice" in refused.stdout + refused.stderr
    assert "already exists" in shell("onlyif init .", folder).stderr


async def test_the_testing_pages_examples_pass(bot, model, clock):
    await run_example("testing.md", 0)["test_an_old_order_with_a_photo_gets_no_label"]()
    await run_example("testing.md", 1)["test_a_photo_that_comes_a_month_later_is_too_late"](bot, model, clock)
    run_example("testing.md", 2)["test_no_story_breaks_a_promise"]()


async def test_the_examples_that_use_a_client_run(bot, capsys):
    await run_example("reference.md")["main"]()
    assert capsys.readouterr().out.startswith("outside_window")
    assert (await run_example("telemetry.md")["ask"](bot, "c", "4522")).step.name == "defect_photo"


def imported(code, name, folder, monkeypatch):
    """A flow's source must be in a file."""
    (folder / f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(folder)
    return importlib.import_module(name)


async def test_the_knowledge_pages_flow_answers_from_the_customers_record(tmp_path, monkeypatch):
    _, code = blocks(ROOT / "docs/knowledge.md", "python")[2]
    page = imported(code, "knowledge_records", tmp_path, monkeypatch)
    fakes = {
        "points_of": page.points_of.fn,
        "extract": extracted("question", reads={"points_of": {}}),
        "answer": {"known": True, "text": "You have {r1} points."},
    }
    chat = onlyif.simulate(page.desk, fakes, state={"customer": "c1"})
    assert analysis.check(page.desk) == []
    assert "You have 120 points." in (await chat.say("How many points have I got?")).text


async def test_the_knowledge_pages_flow_answers_from_its_page(tmp_path, monkeypatch):
    (tmp_path / "knowledge").mkdir()
    (tmp_path / "knowledge/returns.md").write_text("## Refund, money back\n\nIt takes five days.\n")
    _, code = blocks(ROOT / "docs/knowledge.md", "python")[0]
    page = imported(code, "knowledge_file", tmp_path, monkeypatch)
    assert "It takes five days." in (await onlyif.simulate(page.desk).say("When is my refund?")).text


async def test_the_knowledge_pages_flow_answers_from_its_own_search(tmp_path, monkeypatch):
    _, code = blocks(ROOT / "docs/knowledge.md", "python")[1]
    page = imported(code, "knowledge_search", tmp_path, monkeypatch)
    fakes = {
        "help_centre": page.help_centre.fn,
        "extract": extracted("question", asks=["What does a berth cost?"], search=["mooring"]),
        "answer": {"known": True, "text": "It is $40 a night."},
    }
    assert "$40 a night" in (await onlyif.simulate(page.desk, fakes).say("What does a berth cost?")).text


PIN_FLOW = """
from typing import Annotated
from onlyif import Forgotten, State, Step, ask, conversation, finish

{}
@conversation(wording={{"pin": "Your PIN?", "done": "I have {{pin}}."}})
async def flow(state: Card) -> Step:
    await ask("pin")
    return finish("done")
"""


async def test_the_privacy_pages_pin_is_not_shown_again(tmp_path, monkeypatch):
    [(_, code)] = blocks(ROOT / "docs/privacy.md", "python")
    chat = onlyif.simulate(imported(PIN_FLOW.format(code), "privacy_page", tmp_path, monkeypatch).flow)
    await chat.say()
    assert (await chat.say("7391")).text == "I have ••••."


INVOICE_FLOW = """
from datetime import timedelta
from onlyif import State, Step, conversation, finish, now, wait

WORDING = {{"invoice": "Send it.", "invoice_overdue": "Still missing.", "lapsed": "Late.", "ok": "Ok."}}

@conversation(wording=WORDING)
async def flow(state: State) -> Step:
    claim = "7"
{}
    return finish("ok")
"""


async def test_the_rare_cases_wait_reminds_after_five_days_and_lapses_after_ten(tmp_path, monkeypatch):
    [(_, code)] = blocks(ROOT / "docs/rare-cases.md", "python")
    source = INVOICE_FLOW.format(textwrap.indent(code, "    "))
    chat = onlyif.simulate(imported(source, "rare_cases_page", tmp_path, monkeypatch).flow)
    assert (await chat.say()).text == "Send it."
    told = [[reply.text for reply in await chat.advance(days=days)] for days in (4, 2, 3, 2)]
    assert told == [[], ["Still missing."], [], ["Late."]]


async def test_the_language_pages_swap_reads_as_the_page_shows_it(tmp_path, monkeypatch):
    [(_, code)] = blocks(ROOT / "docs/language.md", "python")
    page = imported(code, "language_swap", tmp_path, monkeypatch)
    assert analysis.check(page.swap) == []
    said = await onlyif.simulate(page.swap).say()
    assert ("text", f"{said.text}\n") in blocks(ROOT / "docs/language.md", "text")


SHIPPING = """
from onlyif import State, Step, conversation, effect, finish

class Orders(State):
    orders: list[int] = []

def good(order: int) -> bool:
    return order > 0

async def vet(order):
    return None if good(order) else finish("no")

@effect(only_if=[good])
async def ship(order: int) -> None: ...

@conversation(wording={{"no": "No.", "done": "Done."}})
async def flow(state: Orders) -> Step:
    orders = state.orders
    order = orders[0]
{}
    return finish("done")
"""


def test_each_of_the_proof_pages_ways_to_test_a_guard_is_accepted(tmp_path, monkeypatch):
    [(_, code)] = blocks(ROOT / "docs/proof.md", "python")
    for n, way in enumerate([*map(ast.unparse, ast.parse(code).body), ""]):
        body = textwrap.indent(way if "ship" in way else f"{way}\nawait ship(order)", "    ")
        flow = imported(SHIPPING.format(body), f"proof_page_{n}", tmp_path, monkeypatch).flow
        assert (analysis.check(flow) == []) == bool(way), way


def test_the_prompts_pages_examples_run(tmp_path, monkeypatch):
    [(_, template)] = blocks(ROOT / "docs/prompts.md", "jinja")
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/assess.md").write_text(template)
    assert run_example("prompts.md", 0, tmp_path)["assess"].source == template
    monkeypatch.setattr(providers, "PROVIDERS", dict(providers.PROVIDERS))
    run_example("prompts.md", 1)
    assert isinstance(providers.PROVIDERS["responses"](onlyif.Settings()), providers.Provider)
    assert run_example("prompts.md", 2)["server"].calls("assess") == []


async def test_a_customer_of_the_http_pages_application_can_chat(onlyif_env, monkeypatch):
    monkeypatch.setenv("ONLYIF_TOKEN", "a-token-for-this-test")
    api, token = run_example("http.md", 0)["api"], run_example("http.md", 1, onlyif=onlyif)["token"]
    async with (
        api.router.lifespan_context(api),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(api)) as web,
    ):
        url, headers = "http://localhost/help/api/chat/messages", {"Authorization": f"Bearer {token}"}
        assert (
            "attach a photo" in (await web.post(url, json={"text": "4522"}, headers=headers)).json()["text"]
        )


def test_no_python_example_goes_unrun():
    """tests/channels, test_refunds and test_recipes run those in channels.md, waiting.md and handover.md."""
    counts = {page.stem: len(blocks(page, "python|py")) for page in PAGES if page.stem != "waiting"}
    several = {"tutorial": 4, "prompts": 3, "testing": 3, "http": 2, "concepts": 3}
    several |= {"knowledge": 3, "handover": 3}
    single = dict.fromkeys(
        ["README", "reference", "telemetry", "proof", "channels", "language", "privacy", "rare-cases"], 1
    )
    assert {page: count for page, count in counts.items() if count} == several | single


def test_the_readmes_first_chat_gets_a_label(onlyif_env):
    readme = (ROOT / "README.md").read_text()
    lines = re.search(r"then type: (.*?)\n.*Type `(.*?)`, then `(.*?)`", readme, re.S).groups()
    said = shell("onlyif chat returns <<END\n" + "\n".join(lines) + "\nEND", ROOT).stdout.splitlines()
    assert "past our 30-day return window" in said[0] and "Your return label" in said[-1]


async def test_the_sample_pages_transcript_is_what_the_bot_says(bot):
    [(_, transcript)] = blocks(ROOT / "docs/samples.md", "console")
    exchanges = re.findall(r'^\$ onlyif say (\w+) (\w+) "(.*)"\n(.*)', transcript, re.M)
    assert len(exchanges) == 3
    for *message, reply in exchanges:
        assert re.fullmatch(re.escape(reply).replace(re.escape("..."), ".+"), (await bot.say(*message)).text)


def test_the_readme_shows_the_real_returns_flow():
    source = (ROOT / "workflows/returns.py").read_text() + (ROOT / "activities/shop.py").read_text()
    [(_, code)] = blocks(ROOT / "README.md", "python")
    assert [line for line in code.splitlines() if line.removesuffix(" ...") not in source] == []


def test_the_concepts_page_quotes_the_examples():
    source = "".join(path.read_text() for path in ROOT.glob("examples/*/workflows/*.py"))
    assert [code for _, code in blocks(ROOT / "docs/concepts.md", "python")[1:] if code not in source] == []


READINGS = {
    "I need a room from March 12.": extracted(day="2027-03-12"),
    "Yes, but make it 3 nights.": extracted("correction", confirm="yes", nights=3),
    "Actually, make it 4 nights.": extracted("correction", nights=4),
    "Never mind.": extracted("cancel"),
    "Let me talk to a person.": extracted("person"),
}


@pytest.mark.parametrize("dialogue", [text for _, text in blocks(ROOT / "docs/concepts.md", "text")], ids=len)
async def test_the_concepts_pages_dialogues_are_what_its_bot_says(dialogue, tmp_path, monkeypatch):
    _, code = blocks(ROOT / "docs/concepts.md", "python")[0]
    page = imported(code, "concepts_page", tmp_path, monkeypatch)
    assert analysis.check(page.room) == []
    rate, words = 80, ""
    fakes = {
        "price_of": lambda nights: rate * nights,
        "book": UNAVAILABLE if "goes down" in dialogue else None,
        "extract": lambda _: READINGS.get(words, extracted("other")),
    }
    chat = onlyif.simulate(page.room, fakes, at=datetime(2027, 3, 1, 9, tzinfo=UTC))
    said = []
    if dialogue.startswith("Service:"):
        said.append(await chat.say(set={"day": "2027-03-12", "nights": 2}))
    for line in dialogue.splitlines():
        if line.startswith("Customer:"):
            words = line.removeprefix("Customer: ")
            said.append(await chat.say(words))
        elif "The price rises" in line:
            rate = 90
        elif "hands the conversation back" in line:
            said.append(await chat.hand_back())
        elif "Four hours pass" in line:
            said += await chat.advance(hours=4, minutes=30)
    assert [reply.text for reply in said if reply.text] == re.findall(r"^Service: +(.*)", dialogue, re.M)


def test_the_reference_names_every_command_setting_public_name_and_built_in_line():
    reference = (ROOT / "docs/reference.md").read_text()
    manual = "".join(page.read_text() for page in PAGES)
    settings = [
        f"ONLYIF_{name.upper()}" for name in onlyif.Settings.model_fields.keys() - {"api_key", "base_url"}
    ]
    commands = typer.main.get_command(cli.build()).commands
    assert [name for name in [*commands, *settings, *BUILT_IN] if f"`{name}" not in reference] == []
    assert [name for name in onlyif.__all__ if not re.search(rf"\b{name}\b", manual)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_retail_example_is_proved_and_its_tests_take_every_edge(onlyif_home):
    ran = shell("onlyif check && pytest -q --edges-fail -k 'not real_server'", ROOT / "examples/retail")
    assert ran.returncode == 0, ran.stdout + ran.stderr
