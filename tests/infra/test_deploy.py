"""The Compose cluster's parts, as far as they can be run without Docker."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from onlyif import NotFound, Settings, Unavailable
from onlyif.runtime.server import binary
from onlyif.store import Store

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")


def test_secrets_are_made_once_and_nothing_starts_without_them(tmp_path):
    def secrets(*options, **env):
        command = ["sh", DEPLOY / "secrets.sh", *options]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": os.defpath, **env}, capture_output=True)

    def written():
        return dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())

    (tmp_path / ".env").write_text("ONLYIF_TOKEN=mine")
    secrets()
    first = written()
    secrets()

    assert written() == first and first["ONLYIF_TOKEN"] == "mine" and len(set(first.values())) == 4
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert secrets("--check", **first).returncode == 0
    refused = secrets("--check", **first | {"S3_SECRET": ""})
    assert refused.returncode == 1 and b"S3_SECRET is not set" in refused.stderr


@needs("docker-compose")
def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    config = json.loads(subprocess.check_output(["docker-compose", "config", "--format=json"], cwd=ROOT))
    ports = [port for service in config["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.slow
async def test_the_namespace_is_made_with_ten_years_retention(onlyif_home, temporal_server, tmp_path):
    (tmp_path / "temporal").symlink_to(await binary.find())
    env = {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path)}
    env |= {"TEMPORAL_ADDRESS": temporal_server.address, "TEMPORAL_NAMESPACE": "deployed"}
    for _ in range(2):
        subprocess.run(["sh", DEPLOY / "namespace.sh"], env=env, check=True)

    service = (await Client.connect(temporal_server.address)).workflow_service
    described = await service.describe_namespace(DescribeNamespaceRequest(namespace="deployed"))
    assert described.config.workflow_execution_retention_ttl.ToTimedelta().days == 3650


@pytest.mark.slow
@needs("weed")
async def test_the_store_on_a_real_s3_server(tmp_path, monkeypatch):
    from benchmarks.cluster import s3

    with s3(tmp_path / "s3") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        store = Store(Settings(store_url="s3://content/team"))
        book = await store.attach("a/b", "book.txt", b"word " * 6_000_000)
        for id in ["a/b", "a"]:
            await store.put(id, "runs/1", b"run")

        assert len(await store.read("a/b", book)) == 30_000_000
        assert await store.names("a/b") == [f"files/{book.ref}", "runs/1"]
        await store.erase("a/b")
        assert (await store.names("a/b"), await store.names("a")) == ([], ["runs/1"])
        with pytest.raises(NotFound):
            await store.read("a/b", book)
        with pytest.raises(Unavailable, match="NoSuchBucket"):
            await Store(Settings(store_url="s3://mistyped")).get("a", "runs/1")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(Unavailable, match="SignatureDoesNotMatch"):
            await Store(Settings(store_url="s3://content/team")).get("a", "runs/1")
