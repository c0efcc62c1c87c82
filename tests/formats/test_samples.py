"""What earlier releases stored still replays, reads and goes on."""

import json
import tarfile
import zlib
from datetime import datetime
from pathlib import Path

import pytest
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import onlyif
from activities.itinerary.publishing import find_route
from onlyif import ledger
from onlyif.runtime import server
from onlyif.testing import photo_file
from rules.itinerary.policy import POLICY
from rules.itinerary.records import Route
from tests.formats import guided, waits

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(file.name for file in HERE.glob("format-*.tar.xz")))
def sample(request, onlyif_home):
    with tarfile.open(HERE / request.param) as archive:
        archive.extractall(onlyif_home, filter="data")
    yield json.loads((onlyif_home / "sample.json").read_text())
    server.stop(onlyif.Settings.load())


async def test_a_stored_home_replays_and_each_waiting_conversation_goes_on(sample, until):
    async with await onlyif.connect() as client:
        client.clock = lambda: datetime.fromisoformat(sample["at"])
        replayer = Replayer(workflows=[], plugins=[onlyif.OnlyifPlugin()])
        for id, replies in sample["replies"].items():
            await replayer.replay_workflow(await client.temporal.get_workflow_handle(id).fetch_history())
            assert [turn.reply.text for turn in (await ledger.read(client, id)).turns] == replies
        archived = await client.store.names("labelled", "runs/")
        assert archived
        for name in archived:
            history = History.FromString(zlib.decompress(await client.store.get("labelled", name)))
            await replayer.replay_workflow(WorkflowHistory("labelled", history.events))

        label = sample["replies"]["labelled"][0]
        assert (await client.say("returns", "labelled", "anything", message_id="first")).text == label
        assert (await client.say("returns", "another", "order 4523")).text == label
        assert (await client.say("returns", "labelled", attach=[photo_file()])).effects == ["create_label"]

        back = await client.hand_back("with-person")
        assert await client.store.read("with-person", onlyif.Photo(**back.state["defect_photo"]))
        if "guided" in sample:
            # From format 3 on, what was written to an operator gives only its files.
            assert back.step.name == "order_id"
            back = await client.say("returns", "with-person", "4524")
        assert back.step.name == "label_created"

        # Format 1 holds a confirmation with a request behind it; later ones, one that a request interrupted.
        first, second = [await client.say("appointments", "confirming", "yes") for _ in range(2)]
        if "waits" in sample:
            assert (first.effects, second.effects) == (["release"], ["book"])
        else:
            assert first.effects == ["book"] and len(first.step.choices) == 2
        assert "keep bees" in (await client.say("assistant", "remembering", "remember my hive")).text

        resumed = await client.say("itinerary", "paused", "1")
        assert resumed.state["work"]["title"] == "Cleopatra"
        route = Route.model_validate((await client.start("itinerary", "published")).state["route"])
        assert await find_route.fn(route.key) == route and len(route.stops) >= 3
        again = await client.start("itinerary", "again", attach=[HERE.parent / "itinerary/lantern.txt"])
        assert again.state["decision"] == ("cached" if route.policy == POLICY else "published")

    locked = onlyif.Settings.load(encryption_keys=sample["key"], task_queue="locked")
    async with await onlyif.connect(locked) as client:
        client.clock = lambda: datetime.fromisoformat(sample["at"])
        assert (await client.say("returns", "encrypted", attach=[photo_file()])).step.name == "label_created"
    if "waits" in sample:
        await each_kind_of_wait_goes_on(sample["waits"])
    if "guided" in sample:
        await guided_steps_go_on(sample["guided"], until)


async def each_kind_of_wait_goes_on(statuses):
    settings, app = onlyif.Settings.load(task_queue="waits"), onlyif.App(waits.claiming, waits.collecting)
    async with await onlyif.connect(settings, app=app) as client:
        replayer = Replayer(workflows=[], plugins=[onlyif.OnlyifPlugin(app)])
        for id, status in statuses.items():
            await replayer.replay_workflow(await client.temporal.get_workflow_handle(id).fetch_history())
            assert (await ledger.read(client, id)).status == status

        client.clock = lambda: waits.NIGHT.replace(hour=9)
        await client.wake("opener")
        assert (await client.say("claiming", "opener", "5")).text == "Claim 5?"
        assert (await client.approve("approval")).text == "Paid on H1."
        assert (await client.event("event", "receipt", "H2")).text == "Paid on H2."
        assert (await client.say("claiming", "withdrawn", "never mind")).effects == ["release"]
        await client.settle("unsettled", done=True, result="H13")
        assert (await client.hand_back("unsettled")).step.kind == "wait"
        assert (await client.event("job", "payment")).step.name == "collected"
        client.clock = lambda: waits.DEADLINE
        assert (await client.wake("deadline")).effects == ["release"]


async def guided_steps_go_on(ids, until):
    settings, app = onlyif.Settings.load(task_queue="guided"), onlyif.App(guided.door)
    guided.HELP_DESK.update(is_up=True, tickets=[])
    async with await onlyif.connect(settings, app=app) as client:
        replayer = Replayer(workflows=[], plugins=[onlyif.OnlyifPlugin(app)])
        for id in ids:
            await replayer.replay_workflow(await client.temporal.get_workflow_handle(id).fetch_history())
            assert "7391" not in [turn.messages[0].text for turn in (await ledger.read(client, id)).turns]

        reply = await client.say("door", "instructed", "open")
        assert (reply.step.name, reply.effects) == ("done", [])
        await until(lambda: guided.HELP_DESK["tickets"])
        assert [ticket.id for ticket in guided.HELP_DESK["tickets"]] == ["untold"]
