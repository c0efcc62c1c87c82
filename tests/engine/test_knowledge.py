"""How a page of knowledge is split, searched and shown."""

import pytest

from onlyif import State, Step, conversation, reply
from onlyif.engine.respond.knowledge import by_heading, relevant
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.respond.passages import passages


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
    assert page in relevant(library(tmp_path, page), question)


def test_a_passage_has_the_headings_above_it_and_no_others(tmp_path):
    page = "# Boats\n## Canoe\n### Deposit\nLow.\n## Yacht\n### Deposit\nHigh.\n"
    shown = relevant(library(tmp_path, page), "yacht deposit")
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
