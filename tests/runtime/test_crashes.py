"""Real worker and server processes, killed with SIGKILL."""

import asyncio
import json
import os
import signal
import sqlite3

import pytest

import onlyif
from onlyif.runtime import server
from onlyif.testing import photo_file

# The carrier makes the label, and then its answer is held up.
HELD_ANSWER = """    label = await shop.write(create)
    with open("attempts", "a") as attempts:
        print(key, file=attempts)
    while __import__("os").path.exists("hold"):
        await __import__("asyncio").sleep(0.05)
    return label"""


@pytest.fixture
def embedded(onlyif_home):
    yield (settings := onlyif.Settings.load())
    server.stop(settings)


def labels(home):
    with sqlite3.connect(home / "shop.db") as shop:
        return shop.execute("SELECT order_id, code FROM labels").fetchall()


async def test_conversations_outlive_worker_and_server_and_go_on_under_an_edited_rule(
    project, embedded, until
):
    project.edit("activities/shop.py", "    return await shop.write(create)", HELD_ANSWER)
    slow_lookup = '    while order_id == "4524" and __import__("os").path.exists("hold"):\n'
    slow_lookup += '        open("looking", "w").close(), await __import__("asyncio").sleep(0.05)\n'
    project.edit("activities/shop.py", "    row = await shop.read", slow_lookup + "    row = await shop.read")
    (project.folder / "hold").touch()
    worker = project.worker()
    client = await onlyif.connect(worker=False)
    assert (await client.say("returns", "waiting", "order 4522")).step.name == "defect_photo"
    calls = [
        asyncio.create_task(client.say("returns", "in-lookup", "order 4524", message_id="m")),
        asyncio.create_task(client.say("returns", "in-effect", "order 4523", message_id="m")),
    ]
    await until(lambda: (project.folder / "attempts").exists() and (project.folder / "looking").exists())

    worker.kill()
    os.kill(server.running(embedded).pid, signal.SIGKILL)
    for call in calls:
        call.cancel()
    (project.folder / "hold").unlink()
    project.edit("rules/returns.py", "WINDOW_DAYS = 30", "WINDOW_DAYS = 14")
    project.edit(
        "rules/returns.py", "photo is not None or not", "(photo is not None and photo.size < 9) or not"
    )
    project.worker()

    client = await onlyif.connect(worker=False)
    waiting, in_lookup, in_effect = await asyncio.gather(
        client.say("returns", "waiting", attach=[photo_file()]),
        client.say("returns", "in-lookup", "order 4524", message_id="m"),
        client.say("returns", "in-effect", "order 4523", message_id="m"),
    )
    assert (waiting.step.name, waiting.state["order_id"]) == ("defect_photo", "4522")
    assert in_lookup.step.name == "outside_window" and "14-day" in in_lookup.text
    [(order, code)] = labels(embedded.home)
    assert order == "4523" and code in in_effect.text
    first, second = (project.folder / "attempts").read_text().split()
    assert first == second


def test_commands_at_once_on_an_empty_home_share_a_server_and_an_edit_applies_at_once(project, embedded):
    commands = [project.spawn("starter.py", "say", "returns", f"c{n}", "#4523", "--json") for n in range(3)]
    replies = [json.loads(command.communicate(timeout=100)[0]) for command in commands]
    assert list(replies[0]) == ["id", "step", "text", "state", "effects", "question", "files", "unanswered"]
    assert [reply["step"] for reply in replies] == [
        {"kind": "finish", "name": "label_created", "choices": []}
    ] * 3
    assert len(labels(embedded.home)) == 1

    assert "stopped" in project.run("stop").stdout
    project.edit("rules/returns.py", "WINDOW_DAYS = 30", "WINDOW_DAYS = 50")
    (project.folder / "my photo.png").write_bytes(photo_file()[1])
    chat = project.run(
        "chat", "Returns", "c0", input="order 4521\r\n/attach nope.png\n/attach 'my photo.png'\n"
    )
    assert (
        chat.returncode == 0
        and "No model is configured" in chat.stderr
        and "nope.png cannot be read" in chat.stderr
    )
    said = chat.stdout.splitlines()
    assert said[0] == "you> #4523" and "attach a photo" in said[2] and "4521 is ready" in said[3]


def test_the_wrong_folder_is_named_and_gets_no_server(project, embedded):
    (project.folder / "workflows").rename(project.folder / "elsewhere")
    refused = project.run("say", "returns", "c", "hello")
    assert refused.returncode == 1 and "no workflows folder" in refused.stderr and not embedded.home.exists()


def test_a_failed_job_exits_with_1_and_starting_it_again_says_that_nothing_was_used(project, onlyif_env):
    (project.folder / "workflows/broken.py").write_text(
        "from onlyif import State, Step, finish, job\n\n\n@job()\nasync def broken(state: State) -> Step:\n"
        '    return finish("done", share=1 / 0)\n'
    )
    first, again = (project.run("start", "broken", "j", "--json") for _ in range(2))
    assert first.returncode == again.returncode == 1 and first.stdout == again.stdout
    assert "ZeroDivisionError" in json.loads(first.stdout)["text"] and "was not used" in again.stderr


# The help desk opens the ticket, unless it has one of that key, and then its answer is held up.
HELD_TICKET = """
import asyncio
from pathlib import Path

from onlyif import Handoff, IdempotencyKey, State, Step, conversation, delivery, handoff


@delivery
async def ticket(handoff: Handoff, key: IdempotencyKey) -> None:
    Path(f"ticket-{key}").write_text(handoff.model_dump_json())
    while Path("hold").exists():
        await asyncio.sleep(0.05)
    with Path("answered").open("a") as answered:
        print(key, file=answered)


@conversation(on_handoff=ticket)
async def complaints(state: State) -> Step:
    return handoff("handoff")
"""


async def test_a_kill_while_the_team_is_told_of_a_hand_over_loses_and_repeats_nothing(
    project, onlyif_env, until
):
    (project.folder / "workflows/complaints.py").write_text(HELD_TICKET)
    (project.folder / "hold").touch()
    worker = project.worker()
    client = await onlyif.connect(worker=False)
    saying = asyncio.create_task(client.say("complaints", "c1", "it broke"))
    await until(lambda: any(project.folder.glob("ticket-*")))
    worker.kill()
    (project.folder / "hold").unlink()
    project.worker()

    assert (await saying).step.kind == "handoff"
    await client.say("complaints", "c1", "hello?")
    [ticket] = project.folder.glob("ticket-*")
    assert (project.folder / "answered").read_text().split() == [ticket.name.removeprefix("ticket-")]
    assert json.loads(ticket.read_text())["transcript"][0]["text"] == "it broke"
