"""What each kind of turn would be billed on Temporal Cloud, counted from its history."""

from onlyif.testing import extracted, photo_file
from tests.runtime.settling import rewordings_made
from workflows.returns import returns

BILLED = (
    "workflow_execution_started_event_attributes",
    "workflow_execution_update_accepted_event_attributes",
    "timer_started_event_attributes",
    "upsert_workflow_search_attributes_event_attributes",
)


def actions(events):
    """Each attempt of an activity is one, and so are all the local activities of one workflow task."""
    tasks = {event.marker_recorded_event_attributes.workflow_task_completed_event_id for event in events}
    attempts = sum(event.activity_task_started_event_attributes.attempt for event in events)
    return len(tasks - {0}) + attempts + sum(event.WhichOneof("attributes") in BILLED for event in events)


async def test_billed_actions_for_each_kind_of_turn(run_app, model, monkeypatch):
    monkeypatch.setattr("onlyif.limits.LOCAL_SECONDS", 20)
    monkeypatch.setattr("onlyif.runtime.worker.deciding.TASK_SECONDS", 20)
    client = await run_app(returns)
    model.script("extract", lambda request: extracted(order_id="4522"))
    counted = {}

    async def billed(id, *text, **more):
        await client.say("returns", id, *text, **more)
        await rewordings_made(client, id)
        before = counted.get(id, 0)
        counted[id] = actions((await client.temporal.get_workflow_handle(id).fetch_history()).events)
        return counted[id] - before

    async def dialogue(id):
        return [
            await billed(id),
            await billed(id, "it is the order 4522, I believe"),
            await billed(id, set={"order_id": "4522"}),
            await billed(id, attach=[photo_file()]),
        ]

    # A first turn, one that a model reads, one read without a model, and one with an effect.
    assert await dialogue("new wording") == [9, 9, 3, 11]
    assert await dialogue("cached wording") == [5, 5, 3, 7]
