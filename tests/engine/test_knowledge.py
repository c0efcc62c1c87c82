"""How a page of knowledge is split into sections."""

import pytest

from onlyif import State, Step, conversation, reply
from onlyif.engine.respond.knowledge import by_heading


async def desk(state: State) -> Step:
    return reply("hello")


@pytest.mark.parametrize("space", [" ", "\t", "\u00a0", "\u202f"])
def test_any_kind_of_space_makes_a_heading(tmp_path, space):
    page = "## Carry over, unused\n\nFive days.\n\n## Sick\n\nThey are free.\n"
    (tmp_path / "leave.md").write_text(page.replace(" ", space), encoding="utf-8")
    flow = conversation(wording={"hello": "Hello."}, knowledge=str(tmp_path))(desk)

    assert by_heading(flow, "Do days carry over?") == "Five days."
