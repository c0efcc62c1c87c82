"""`check`, `graph` and `pytest --edges`, as they are run in an application's folder."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOOR = """\
from onlyif import State, Step, conversation, effect, finish


class Visit(State):
    age: int = 0


def adult(age: int) -> bool:
    return age >= 18


@effect(only_if=[adult])
async def admit(age: int) -> None: ...


@conversation(wording={"in": "Come in.", "out": "Sorry."})
async def door(state: Visit) -> Step:
    if not adult(state.age):
        return finish("out")
    await admit(state.age)
    return finish("in")
"""
TESTS = """\
import pytest

from onlyif import simulate
from workflows.door import door


@pytest.mark.parametrize(("age", "step"), [(30, "in"), (9, "out")])
async def test_door(age, step):
    assert (await simulate(door, {"admit": None}).say(set={"age": age})).step.name == step
"""


def onlyif(folder, *words):
    return python(folder, "-c", "from onlyif.cli import main; main()", *words)


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows" / "__init__.py").touch()
    (tmp_path / "workflows" / "door.py").write_text(DOOR)
    (tmp_path / "test_door.py").write_text(TESTS)
    (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_mode = auto\n")
    return tmp_path


def test_check_says_what_it_proved_of_the_reference_flows():
    done = onlyif(ROOT, "check")

    assert done.returncode == 0, done.stdout
    assert "proved: every path to create_label passes within_window, defect_shown" in done.stdout


def test_check_fails_with_the_path_once_a_guard_is_weakened(project):
    weakened = DOOR.replace("not adult(state.age)", "state.age < 16")
    (project / "workflows" / "door.py").write_text(weakened, encoding="utf-8-sig", newline="\r\n")
    done = onlyif(project, "check")

    assert done.returncode == 1
    assert "workflows/door.py:20: admit can be reached without adult." in done.stdout
    assert "workflows/door.py:18  if state.age < 16:  -> false" in done.stdout
    assert "proved" not in done.stdout


async def test_graph_marks_a_conversations_last_turn(run_app):
    from workflows.returns import returns

    bot = await run_app(returns)
    await bot.say("returns", "c", "I'd like to return something")
    await bot.say("returns", "c", "4521")
    done = await asyncio.to_thread(onlyif, ROOT, "graph", "returns", "c")

    assert '==>|"not within_window(order)<br>' in done.stdout
    assert '-->|"state.order_id is None"|' in done.stdout
    assert "turn 2, which ended with finish outside_window" in done.stderr


def test_edges_lists_the_way_that_no_test_took_and_can_fail_on_it(project):
    done = python(project, "-m", "pytest", "--edges-fail", "-k", "30")

    assert done.returncode == 1
    assert "workflows/door.py:18: in door, never true: not adult(state.age)" in done.stdout
    assert "Tests took 1 of 2 edges." in done.stdout


@pytest.mark.slow
def test_edges_taken_in_other_processes_count(project):
    done = python(project, "-m", "pytest", "--edges-fail", "-n", "2")

    assert done.returncode == 0, done.stdout
    assert "Tests took 2 of 2 edges." in done.stdout


def test_check_as_json_gives_each_problem_with_its_place_and_path(project):
    assert json.loads(onlyif(project, "check", "--json").stdout)["ok"] is True
    weakened = DOOR.replace("not adult(state.age)", "state.age < 16")
    (project / "workflows" / "door.py").write_text(weakened)
    done = onlyif(project, "check", "--json")

    assert done.returncode == 1
    [problem] = json.loads(done.stdout)["flows"][0]["problems"]
    assert (problem["file"], problem["line"]) == ("workflows/door.py", 20)
    assert (problem["path"][0]["code"], problem["path"][0]["verdict"]) == ("if state.age < 16:", False)


def test_check_as_json_says_why_an_application_cannot_be_loaded(project):
    (project / "workflows" / "door.py").write_text(DOOR.replace("age: int = 0", "age: int"))
    found = json.loads(onlyif(project, "check", "--json").stdout)

    assert found["ok"] is False
    assert "must have a default" in found["error"]


SHARED = """
async def let_in(state):
    await admit(state.age)

@conversation(wording={"in": "Come in."})
async def side(state: Visit) -> Step:
    await let_in(state)
    return finish("in")

@conversation(wording={"in": "Come in."})
async def back(state: Visit) -> Step:
    await let_in(state)
    return finish("in")
"""


def test_a_fault_in_a_shared_sub_flow_is_listed_once(project):
    (project / "workflows" / "door.py").write_text(DOOR + SHARED)
    done = onlyif(project, "check")

    assert done.stdout.count("FAILED") == 2
    assert done.stdout.count("can be reached without adult") == 1
    assert "found 1 problem," in done.stderr
