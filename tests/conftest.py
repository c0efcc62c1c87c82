import asyncio
import gc
import os
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import httpcore2
import pytest

from onlyif.testing import fixtures

ROOT = Path(__file__).parent.parent
# A test that uses one of these, even through another fixture, needs another process.
PROCESS_FIXTURES = {"temporal_server", "browser", "project"}
PROGRAMS = re.compile(r"python[\d.]*|pytest|onlyif|bash|sh|temporal.*|docker-compose")
# Parts of the ids of tests that try hundreds of cases, or load the gazetteer.
LONG = (
    "/test_explor",
    "/test_against_execution",
    "tests/itinerary/",
    "::test_the_explorer_finds",
    "::test_no_story_breaks",
    "::test_most_stories",
)
# These run first, in this order, so that no process is left alone with a long test at the end.
LONGEST_FIRST = (
    "tests/console/",
    "tests/soak/",
    "tests/engine/test_explorer.py",
    "tests/itinerary/",
    "tests/test_",
    "tests/runtime/",
    "tests/model/",
)
# One process runs all of such a folder, so that only it loads the browser, the gazetteer or the models' SDKs.
KEPT_TOGETHER = ("tests/console/", "tests/itinerary/", "tests/model/")


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="Leave out long tests, and those that need another process."
    )


def is_quick(item):
    is_generated = getattr(item.function, "is_hypothesis_test", False)
    is_long = item.get_closest_marker("sized") or any(part in item.nodeid for part in LONG)
    return not (is_generated or is_long or PROCESS_FIXTURES.intersection(item.fixturenames))


def place_in_the_run(item):
    return next(
        (place for place, part in enumerate(LONGEST_FIRST) if part in item.nodeid), len(LONGEST_FIRST)
    )


def pytest_configure(config):
    # Temporal's server is written in Go, and with this it collects its garbage less often.
    os.environ.setdefault("GOGC", "400")
    paths = [str(ROOT / "tests/children"), os.getenv("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    config.addinivalue_line("markers", "sized: tries many cases, and more with -m slow")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Many tests wait for a server, so two processes more than there are cores keep them all busy."""
    return None if config.getoption("quick") else (os.cpu_count() or 1) + 2


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class ByFileOrFolder(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return next(filter(nodeid.startswith, KEPT_TOGETHER), super()._split_scope(nodeid))

    return ByFileOrFolder(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_collection_modifyitems(config, items):
    items.sort(key=place_in_the_run)
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports the SDKs, which stay. The garbage collector need never walk them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def survivors_are_walked_once():
    """What outlives a file's tests is a cache or a late import, and stays to the end."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def certificates_are_read_once():
    """Each new HTTP client would read all of the machine's certificates, which takes longer than a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssl, "create_default_context", cache(ssl.create_default_context))
        patch.setattr(httpcore2, "default_ssl_context", cache(httpcore2.default_ssl_context))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_programs_when_quick(pytestconfig):
    """A test may start a program or a server without any fixture. It is skipped when it tries."""
    start = subprocess.Popen.__init__

    def start_or_skip(self, args, *rest, **options):
        program = Path(args if isinstance(args, str) else args[0]).name
        # Libraries run `uname` and the like, which is no reason to skip.
        if PROGRAMS.fullmatch(program):
            pytest.skip(f"--quick does not start {program}")
        start(self, args, *rest, **options)

    async def skip_the_server(home):
        pytest.skip("--quick does not fetch or start Temporal")

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(subprocess.Popen, "__init__", start_or_skip)
            patch.setattr("onlyif.runtime.server.binary.for_home", skip_the_server)
        yield


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    """The library's fixture, except that the server does not wait for the disk. No test kills this one."""
    from onlyif.runtime import server

    options = [option.replace("synchronous=FULL", "synchronous=OFF") for option in server.OPTIONS]
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(server, "OPTIONS", options)
            started = contextmanager(fixtures.temporal_server.__wrapped__)(tmp_path_factory)
            running = stack.enter_context(started)
        yield running


@pytest.fixture
def no_later_calls(onlyif_home, monkeypatch):
    """For a test that counts model calls. With no cache, no line is reworded after its reply."""
    monkeypatch.setenv("ONLYIF_PHRASE_CACHE", "false")


@pytest.fixture
def until():
    async def wait(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    return wait


class Project:
    """A copy of the application, whose files a test may edit and whose commands it runs as a user would."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def spawn(self, *args):
        # An edit within the same second, to the same length, would not refresh cached bytecode.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.processes.append(
            subprocess.Popen([sys.executable, *args], cwd=self.folder, env=env, text=True, **pipes)
        )
        return self.processes[-1]

    def run(self, *args, input=""):
        process = self.spawn("starter.py", *args)
        printed = process.communicate(input, timeout=100)
        return subprocess.CompletedProcess(args, process.returncode, *printed)

    def worker(self):
        process = self.spawn("worker.py")
        assert any("Worker ready" in line for line in process.stdout), process.stderr.read()
        return process


@pytest.fixture
def project(tmp_path):
    """The returns bot alone, which starts quickest."""
    for name in ("activities", "rules", "knowledge"):
        shutil.copytree(ROOT / name, tmp_path / "app" / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "app/workflows").mkdir()
    for name in ("starter.py", "worker.py", "workflows/__init__.py", "workflows/returns.py"):
        shutil.copy(ROOT / name, tmp_path / "app" / name)
    yield (made := Project(tmp_path / "app"))
    for process in made.processes:
        process.kill()
        process.wait()
