"""A worker searches a flow's pages in an activity, outside the time that a flow's code may take."""

import asyncio

from onlyif import State, Step, conversation, reply
from onlyif.engine.searching import SEARCH
from onlyif.testing import extracted


async def desk(state: State) -> Step:
    return reply("hello")


async def test_each_of_several_questions_at_once_is_searched_once(run_app, model, tmp_path, caplog):
    (pages := tmp_path / "pages").mkdir()
    (pages / "berths.md").write_text("# Berths\nA mooring costs $40.")
    (pages / "notices.md").write_text("# Notice\nNothing of note.\n" * 1000)
    (pages / "prices.xlsx").write_bytes(b"")
    model.script("extract", extracted("question", search=["mooring"]))
    model.script("answer", {"known": True, "text": "It costs $40."})
    client = await run_app(conversation(wording={"hello": "Hello."}, knowledge=pages)(desk))

    replies = await asyncio.gather(*(client.say("desk", id, "How much to tie up?") for id in "abc"))

    assert all(one.text.startswith("It costs $40.") for one in replies)
    history = await client.temporal.get_workflow_handle("a").fetch_history()
    names = [event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events]
    assert names.count(SEARCH) == 1
    assert "prices.xlsx is left out of the knowledge" in caplog.text
