"""How a page of knowledge is split, searched and shown."""

import random

import pytest

from onlyif import DefinitionError, State, Step, conversation, lookup, reply, simulate
from onlyif.engine.passages import passages
from onlyif.engine.respond.knowledge import by_heading
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.searching import FOUND_CHARS, SEARCH, search
from onlyif.testing import UNAVAILABLE, extracted


async def desk(state: State) -> Step:
    return reply("hello")


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u202f"])
def test_any_kind_of_space_makes_a_heading(tmp_path, space):
    page = "## Carry over, unused\n\nFive days.\n\n## Sick\n\nThey are free.\n"
    (tmp_path / "leave.md").write_text(page.replace(" ", space), encoding="utf-8")
    flow = conversation(wording={"hello": "Hello."}, knowledge=str(tmp_path))(desk)

    assert by_heading(flow, "Do days carry over?") == "Five days."


def library(folder, page):
    for n in range(30):
        (folder / f"{n}.md").write_text("# Notice\n" + "Nothing of note. " * 40)
    (folder / "page.md").write_text(page, encoding="utf-8")
    return conversation(wording={"hello": "Hello."}, knowledge=str(folder))(desk)


@pytest.mark.parametrize(
    ("page", "question"),
    [
        ("退货期限是三十天。", "请问退货要多久？"),
        ("駐車場は無料です。", "駐車場はありますか"),
        ("ที่จอดรถฟรีทุกวัน", "มีที่จอดรถไหม"),
        ("वापसी मुफ़्त है", "वापसी कैसे करें?"),
    ],
)
def test_a_passage_is_found_in_any_script(tmp_path, page, question):
    assert page in search(library(tmp_path, page), question, [])[0]


def test_a_passage_has_the_headings_above_it_and_no_others(tmp_path):
    page = "# Boats\n## Canoe\n### Deposit\nLow.\n## Yacht\n### Deposit\nHigh.\n"
    shown, *_ = search(library(tmp_path, page), "yacht deposit", [])
    assert shown.startswith("## page: Boats > Yacht > Deposit\nHigh.")


def test_a_long_table_is_cut_between_rows_and_each_part_has_the_header():
    header, rows = "| Berth | Fee |\n|---|--:|\n", [f"| B{n} | {n} |" for n in range(40)]
    before, after, *parts = passages("Fees:\n\n" + header + "\n".join(rows) + "\n\nPer night.", 100)
    assert (before, after) == ("Fees:", "Per night.")
    assert all(part.startswith(header) for part in parts)
    assert [row for part in parts for row in part.splitlines()[2:]] == rows


@pytest.mark.parametrize(
    ("markdown", "plain"),
    [
        ("### It is **free**, _really_ *free*: `A_1`", "It is free, really free: A_1"),
        (
            "[Book](https://a.example/_x_) or [a@b.example](mailto:a@b.example)",
            "Book (https://a.example/_x_) or a@b.example",
        ),
        ("* one\n* two", "- one\n- two"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a | b\n1 | 2"),
        ("{r1.*.name}, {r2.*} and 2 * 3 * 4", "{r1.*.name}, {r2.*} and 2 * 3 * 4"),
    ],
)
def test_markdown_becomes_plain_text(markdown, plain):
    assert as_plain_text(markdown) == plain


def test_a_section_is_sent_as_plain_text_with_its_list(tmp_path):
    flow = library(tmp_path, "## Pets\nWe **welcome**\nthese:\n\n* cats\n* dogs\n")
    assert by_heading(flow, "And pets?") == "We welcome these:\n- cats\n- dogs"


BERTHS = "# Berths\nA mooring costs $40."
ASKS = extracted("question", asks="Quanto custa atracar?", search=["mooring", "berth fee"], language="pt")


def answers(*texts):
    drafts = iter(texts)
    return lambda given: {"known": True, "text": next(drafts)}


async def test_a_turn_searches_once_and_by_the_terms_in_the_pages_language(tmp_path):
    fakes = {"extract": ASKS, "answer": answers("Custa $50.", "Custa $40.")}
    chat = simulate(library(tmp_path, BERTHS), fakes)
    assert (await chat.say("Quanto custa atracar?")).text.startswith("Custa $40.")
    assert len(chat.called(SEARCH)) == 1


async def test_a_few_pages_are_shown_whole_with_no_search(tmp_path):
    (tmp_path / "berths.md").write_text(BERTHS)
    flow = conversation(wording={"hello": "Hello."}, knowledge=tmp_path)(desk)
    chat = simulate(flow, {"extract": ASKS, "answer": answers("Custa $40.")})
    assert (await chat.say("Quanto custa atracar?")).text.startswith("Custa $40.")
    assert not chat.called(SEARCH)


def test_no_text_is_read_as_a_query_and_what_is_found_is_bounded(tmp_path):
    flow, chance = library(tmp_path, BERTHS), random.Random(1)
    pieces = ['"', "*", "(", "-", ":", "^", " ", "NEAR", " OR ", "\0", "\u0301", "料", "note", "heading"]
    for _ in range(200):
        question, *terms = ("".join(chance.choices(pieces, k=chance.randrange(8))) for _ in range(3))
        assert sum(map(len, search(flow, question, terms))) <= FOUND_CHARS


@lookup
def help_centre(question: str, terms: list[str]) -> list[str]: ...


searching_desk = conversation(wording={"hello": "Hello."}, knowledge=help_centre)(desk)


@pytest.mark.parametrize(
    ("found", "draft", "supported", "is_sent"),
    [
        ([BERTHS], "Custa $40.", True, True),
        ([BERTHS], "Custa $50.", True, False),
        ([BERTHS], "É grátis.", False, False),
        ([], "É grátis.", True, False),
        (UNAVAILABLE, "É grátis.", True, False),
    ],
)
async def test_an_answer_from_a_teams_own_search_is_checked_all_the_same(found, draft, supported, is_sent):
    model = {"extract": ASKS, "answer": answers(draft, draft), "check_answer": {"supported": supported}}
    chat = simulate(searching_desk, model | {"help_centre": found})
    said = await chat.say("Quanto custa atracar?")
    assert (draft in said.text, said.step.name) == (is_sent, "hello")
    assert chat.called("help_centre") == [
        {"question": "Quanto custa atracar?", "terms": ["mooring", "berth fee"]}
    ]


def is_short(question: str) -> bool:
    return len(question) < 9


def bare(question: str) -> str: ...
def private(question: str, customer: str) -> str: ...


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (bare, "neither a path nor"),
        (lookup(private), "must take `question: str`"),
        (lookup(only_if=[is_short])(bare), "has only_if"),
    ],
)
def test_what_cannot_serve_as_knowledge_is_refused(given, error):
    with pytest.raises(DefinitionError, match=error):
        conversation(knowledge=given)(desk)


@pytest.mark.parametrize(
    ("page", "term"),
    [
        ("子猫も可。", "猫"),
        ("可以带猫", "猫は"),
        ("배송비는 무료입니다", "배송비"),
        ("배송비는 무료입니다", "배송비가"),
        ("책은 무료입니다", "책"),
        ("Free can\u00adcellation", "cancellation"),
        ("Free cancellation¹", "cancellation"),
        ("Die Straße", "STRASSE"),
    ],
)
def test_a_word_is_found_whatever_touches_it(tmp_path, page, term):
    assert page in search(library(tmp_path, page), "", [term])[0]
