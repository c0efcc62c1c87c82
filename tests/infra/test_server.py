import asyncio
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing
from datetime import date

import psutil
import pytest

from onlyif.errors import InputError, Unavailable
from onlyif.runtime import connection, server
from onlyif.runtime.connection import connect_temporal
from onlyif.runtime.server import binary


async def kill(pid):
    process = psutil.Process(pid)
    process.kill()
    await asyncio.to_thread(process.wait)


async def test_commands_that_start_at_once_share_one_private_server(project):
    settings = project("a folder? #1")
    code = (
        "import asyncio, sys; from onlyif.runtime import server; from onlyif.settings import Settings;"
        "print(asyncio.run(server.ensure(Settings(home=sys.argv[1]))).pid)"
    )
    commands = [
        subprocess.Popen([sys.executable, "-c", code, settings.home], stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    ours = await asyncio.gather(server.ensure(settings), server.ensure(settings))

    assert {int(command.communicate()[0]) for command in commands} == {ours[0].pid} == {ours[1].pid}
    assert settings.home.stat().st_mode & 0o777 == 0o700
    assert {c.laddr.ip for c in psutil.Process(ours[0].pid).net_connections()} == {"127.0.0.1"}
    with urllib.request.urlopen(ours[0].ui_url) as page:
        assert b"<html" in page.read()
    assert server.stop(settings)
    assert server.running(settings) is None and not server.stop(settings)


async def test_a_run_that_closes_in_the_first_moment_is_kept_for_ten_years(project):
    settings = project()
    client, _ = await connect_temporal(settings)
    await (await client.start_workflow("job", id="job", task_queue="nobody")).terminate()

    with closing(sqlite3.connect(settings.home / "temporal.db")) as database:
        ((deleted_at,),) = database.execute("SELECT max(visibility_timestamp) FROM timer_tasks")
    assert (date.fromisoformat(deleted_at[:10]) - date.today()).days > 3640


async def test_after_a_kill_an_old_client_finds_its_data_at_the_same_address(project):
    settings = project()
    client, _ = await connect_temporal(settings)
    waiting = await client.start_workflow("chat", id="chat", task_queue="nobody")
    first = server.running(settings)
    await kill(first.pid)
    assert server.running(settings) is None

    second = await server.ensure(settings)
    assert (second.address, second.ui_url) == (first.address, first.ui_url)
    assert (await waiting.describe()).status.name == "RUNNING"


async def test_a_reused_pid_and_a_taken_port_are_left_alone(project):
    settings = project()
    settings.home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        bystander = subprocess.Popen(["sleep", "60"], cwd=settings.home)
        record = {"pid": bystander.pid, "port": port, "ui_port": port, "ready": True}
        (settings.home / "server.json").write_text(json.dumps(record))
        try:
            assert not server.stop(settings)
            started = await server.ensure(settings)
            assert port not in (started.port, started.ui_port)
            assert bystander.poll() is None
        finally:
            bystander.kill()
            bystander.wait()


async def test_a_copied_project_gets_its_own_server_and_a_moved_one_keeps_it(project):
    original, copy, moved = project("original"), project("copy"), project("moved")
    first = await server.ensure(original)
    copy.home.mkdir()
    shutil.copy(original.home / "server.json", copy.home)

    assert (await server.ensure(copy)).address != first.address
    assert server.stop(copy)
    original.home.rename(moved.home)
    assert await server.ensure(moved) == first


async def test_a_server_left_by_an_interrupted_start_is_taken_over(project):
    settings = project()
    first = await server.ensure(settings)
    record = settings.home / "server.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"ready": False}))
    assert await server.ensure(settings) == first


async def test_a_damaged_database_is_reported_and_not_replaced(project):
    settings = project()
    settings.home.mkdir()
    (settings.home / "temporal.db").write_bytes(b"damaged" * 1000)
    with pytest.raises(Unavailable, match=r"did not start: .*not a database.*server\.log"):
        await server.ensure(settings)
    assert (settings.home / "temporal.db").read_bytes() == b"damaged" * 1000


async def test_a_profile_selects_a_cluster_and_a_mistyped_namespace_is_named(project, tmp_path, monkeypatch):
    cluster, settings = await server.ensure(project("cluster")), project(ui_url="https://ui.example/")
    (tmp_path / "temporal.toml").write_text(f'[profile.default]\naddress = "{cluster.address}"\n')

    client, ui_url = await connect_temporal(settings)
    assert (client.service_client.config.target_host, ui_url) == (cluster.address, "https://ui.example")
    assert not settings.home.exists()
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "defualt")
    with pytest.raises(Unavailable, match="defualt is not found"):
        await connect_temporal(settings)
    monkeypatch.setenv("TEMPORAL_PROFILE", "staging")
    with pytest.raises(InputError, match="staging"):
        await connect_temporal(settings)


@pytest.mark.parametrize("listens", [False, True])
async def test_a_cluster_that_is_down_or_silent_is_reported(project, monkeypatch, listens):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as cluster:
        cluster.bind(("127.0.0.1", 0))
        if listens:
            cluster.listen()
        address = f"127.0.0.1:{cluster.getsockname()[1]}"
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        with pytest.raises(Unavailable, match=f"Temporal at {address} cannot be used"):
            await connect_temporal(project())


async def test_an_interrupted_download_is_not_taken_for_the_program(tmp_path, monkeypatch):
    async def cut_short(scratch, version):
        (scratch / "temporal").write_bytes(b"half")
        raise ConnectionError("connection reset")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binary, "_from_conda_forge", cut_short)
    monkeypatch.setattr(binary, "_from_temporal", cut_short)
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"connection reset.*on PATH"):
            await binary.find()


def another_temporal(folder, says):
    folder.mkdir()
    (folder / "temporal").write_text(f'#!/bin/sh\necho "temporal version {says}"\n')
    (folder / "temporal").chmod(0o755)
    return folder / "temporal"


@pytest.mark.parametrize("recorded", [True, False])
async def test_a_home_keeps_its_server_when_another_appears_on_path(project, tmp_path, monkeypatch, recorded):
    settings = project()
    program = psutil.Process((await server.ensure(settings)).pid).exe()
    server.stop(settings)
    if not recorded:
        (settings.home / "server.version").unlink()
        banner = subprocess.check_output([program, "--version"], text=True)
        (settings.home / "server.log").write_text(banner.replace("temporal version", "Temporal CLI"))
    newer = another_temporal(tmp_path / "bin", "1.99.0 (Server 1.99.0, UI 9.0.0)")
    monkeypatch.setenv("PATH", str(newer.parent), prepend=os.pathsep)
    assert (await binary.for_home(settings.home)).samefile(program)
    assert await binary.for_home(tmp_path / "a new home") == newer


async def test_a_server_that_has_left_path_is_fetched_or_named(tmp_path, monkeypatch):
    async def download(scratch, version):
        (scratch / "temporal").write_text(version)
        return scratch / "temporal"

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(binary, "_from_conda_forge", download)
    monkeypatch.setattr(binary, "_from_temporal", download)
    for name, says in [
        ("known", "1.4.1 (Server 1.28.0, UI 2.39.0)"),
        ("unknown", "0.0.0-DEV (Server 1.29.2)"),
    ]:
        monkeypatch.setenv("PATH", str(another_temporal(tmp_path / f"bin-{name}", says).parent))
        await binary.for_home(tmp_path / name)
        (tmp_path / name / "temporal.db").touch()
    monkeypatch.setenv("PATH", str(another_temporal(tmp_path / "bin", "1.9.0 (Server 1.33.0)").parent))
    assert (await binary.for_home(tmp_path / "known")).read_text() == "1.4.1"
    with pytest.raises(Unavailable, match=r"Only Temporal server 1\.29 can read"):
        await binary.for_home(tmp_path / "unknown")


@pytest.mark.slow
async def test_with_nothing_on_path_the_program_is_fetched_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (found,) = set(await asyncio.gather(binary.find(), binary.find()))
    assert b"Server 1." in subprocess.check_output([found, "--version"])
    assert capsys.readouterr().err.count("Fetching") == 1
