"""Pages and the operators' queue, on a real visibility store."""

import pytest

from onlyif import InputError, State, Step, ask, conversation, handoff, ledger
from onlyif.runtime import search
from onlyif.store.cipher import new_key


class Desk(State):
    person: bool = False
    colour: str | None = None


@conversation(wording={"colour": "Which colour?", "person": "One moment."})
async def desk(state: Desk) -> Step:
    if state.person:
        return handoff("person")
    return ask("colour")


async def paged(client, **filters):
    ids, after = [], None
    while True:
        page = await ledger.page(client, limit=2, after=after, **filters)
        ids += [row.id for row in page.rows]
        if not (after := page.next):
            return ids


@pytest.mark.parametrize("keyed", [False, True], ids=["plain", "with a key"])
async def test_pages_follow_last_activity_and_the_queue_the_longest_wait(
    run_app, eventually, monkeypatch, keyed
):
    monkeypatch.setattr("onlyif.runtime.keys.FRESH", 0.05)
    monkeypatch.setattr("onlyif.ledger.rows.REQUEST_ROWS", 3)
    client = await run_app(desk, encryption_keys=new_key() if keyed else None)
    for id in ("ann-1", "bob", "ann-2", "a_n", "cy", "ann-3", "di"):
        await client.say("desk", id)
    for id in ("cy", "ann-1", "ann-3", "bob"):
        await client.say("desk", id, set={"person": True})
    await client.say("desk", "ann-2")
    await client.say("desk", "cy", "anyone?")

    order = ["cy", "ann-2", "bob", "ann-3", "ann-1", "di", "a_n"]
    await eventually(lambda: paged(client), order.__eq__)
    assert await paged(client, queue=True) == ["cy", "ann-1", "ann-3", "bob"]
    assert await paged(client, queue=True, id_start="ann") == ["ann-1", "ann-3"]
    assert await paged(client, id_start="a_") == ["a_n"]
    assert await paged(client, status="Waiting", question="colour", id_start="a") == ["ann-2", "a_n"]
    held = (await client.temporal.get_workflow_handle("di").describe()).typed_search_attributes
    assert (held[search.STATUS] == "waiting", held[search.QUESTION] == "colour") == (not keyed, not keyed)
    with pytest.raises(InputError, match="not the start of a page"):
        await ledger.page(client, after="' OR 1=1")


async def test_without_search_attributes_lists_still_work_and_migrate_adds_them(
    run_app, eventually, monkeypatch
):
    async def forbidden(temporal):
        return False

    with monkeypatch.context() as patch:
        patch.setattr(search, "register", forbidden)
        client = await run_app(desk)
        await client.say("desk", "old", set={"person": True})
        await client.say("desk", "asked")
        await eventually(lambda: paged(client, queue=True), ["old"].__eq__)
        await eventually(lambda: paged(client, question="colour"), ["asked"].__eq__)
        assert not await search.usable(client.temporal)
        patch.setattr("onlyif.ledger.indexing.OVERLAP_SECONDS", 0)
        assert (await ledger.report(client, since="7d")).turns == 2
        await client.say("desk", "asked")
        assert (await ledger.report(client, since="7d")).turns == 3
        await client.stop_worker()

    client = await run_app(desk)
    await client.say("desk", "new", set={"person": True})
    await eventually(lambda: paged(client, queue=True), ["old", "new"].__eq__)
    assert await ledger.migrate(client) == (2, 0)

    async def indexed():
        query = "OnlyifSince IS NOT NULL AND ExecutionStatus = 'Running'"
        return (await client.temporal.count_workflows(query)).count

    await eventually(indexed, (2).__eq__)
    assert await paged(client, queue=True) == ["old", "new"]
    assert (await client.say("desk", "asked")).step.name == "colour"
