"""A recorded answer can be replayed, whether or not the recording has its check."""

import pytest

from onlyif import State, Step, conversation, reply, simulate
from onlyif.studio.replay import Recorded, Recording
from onlyif.testing import extracted


async def desk(state: State) -> Step:
    return reply("hello")


@pytest.mark.parametrize(("checks", "is_sent"), [([], True), ([True], True), ([False, False], False)])
async def test_the_recorded_verdict_stands(tmp_path, checks, is_sent):
    (tmp_path / "pets.md").write_text("Dogs are welcome.")
    flow = conversation(wording={"hello": "Hello."}, knowledge=tmp_path)(desk)
    recording, about = Recording.of(flow), {"message": "And my dog?"}
    recording.holds(
        Recorded("extract", about, extracted("question")),
        Recorded("answer", about, {"known": True, "text": "Bring it."}),
        *(Recorded("check_answer", about, {"supported": verdict}) for verdict in checks),
    )
    said = await simulate(flow, model=True, otherwise=recording).say("And my dog?")
    assert ("Bring it." in said.text) == is_sent
