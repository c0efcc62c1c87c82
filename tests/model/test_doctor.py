"""`onlyif doctor`, against a real Temporal server and the local model server."""

import asyncio
import json
import re

import pytest
from typer.testing import CliRunner

from onlyif import App, Settings, cli
from onlyif.runtime import search
from onlyif.runtime.connection import connect_unguarded
from onlyif.runtime.keys import KeyRecord
from onlyif.testing import Error, Truncated


@pytest.fixture
def doctor(api, onlyif_env, request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    for name in App.load().prompts:
        api.script(name, {})

    async def run(*options):
        ran = await asyncio.to_thread(
            CliRunner().invoke, cli.build(), ["doctor", *options], catch_exceptions=False
        )
        failed = [line for line in ran.stdout.splitlines() if line.startswith("FAIL")]
        return ran, failed

    return run


async def test_a_healthy_deployment_shows_the_cost_and_then_tries_every_schema(doctor, api, onlyif_env):
    api.script("phrase", Truncated())
    ran, failed = await doctor()
    assert (ran.exit_code, failed) == (0, [])
    assert sorted(request.prompt for request in api.requests) == sorted(App.load().prompts)
    assert all(request.body["output_config"]["format"]["schema"] for request in api.requests)
    assert ran.stdout.startswith(f"note  cost: {len(api.requests)} model calls follow, for about $0.")
    assert all(f" {part}: " in ran.stdout for part in ("model", "Temporal", "workers", "keys", "store"))
    assert not [file for file in onlyif_env.rglob("*") if file.is_file()]


async def test_each_fault_gets_one_line_that_says_what_to_do(doctor, api, monkeypatch, tmp_path):
    api.script("extract", Error(400, message="Schema is too complex for compilation."))
    api.script("phrase", Error(401))
    api.script("pick", Error(401))
    api.script("answer", "Happy to help!")
    client, _ = await connect_unguarded(Settings.load())
    await KeyRecord(client, Settings.load()).mark("0badc0de", used=True)
    (tmp_path / "file").touch()
    monkeypatch.setenv("ONLYIF_HOME", str(tmp_path / "file/home"))

    ran, failed = await doctor()
    expected = [
        ("schema", "Prompts: extract."),
        ("ANTHROPIC_API_KEY", "phrase", "pick"),
        ("keys", "0badc0de"),
        ("store",),
    ]
    assert (ran.exit_code, len(failed)) == (1, len(expected))
    assert all(any(all(word in line for word in words) for line in failed) for words in expected)
    assert "ignores schemas" in ran.stdout


async def test_free_makes_no_call_and_a_missing_namespace_is_named(doctor, api, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "defualt")
    ran, _ = await doctor("--free", "--json")
    report = json.loads(ran.stdout)
    (failed,) = [finding for finding in report["findings"] if finding["status"] == "FAIL"]
    assert (report["ok"], api.requests, failed["part"]) == (False, [], "Temporal") and "defualt" in failed[
        "text"
    ]


async def test_missing_search_attributes_come_with_the_instruction(doctor):
    assert search.INSTRUCTION in (await doctor("--free"))[0].stdout
    client, _ = await connect_unguarded(Settings.load())
    assert await search.register(client)
    assert "ok    search attributes" in (await doctor("--free"))[0].stdout


async def test_in_the_wrong_folder_nothing_is_started(doctor, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    ran, failed = await doctor()
    assert ran.stdout.splitlines() == failed and "no workflows folder" in ran.stdout


async def test_a_model_that_never_gives_json_fails_and_one_that_fences_it_passes(doctor, api, monkeypatch):
    monkeypatch.setenv("ONLYIF_MODEL", "openai:small")
    for text, failures in (("Happy to help!", 1), ("```json\n{}\n```", 0)):
        for name in App.load().prompts:
            api.script(name, text)
        ran, failed = await doctor()
        assert ran.exit_code == len(failed) == ran.stdout.count("never in JSON") == failures
        assert "openai:NAME" not in ran.stdout and "repairs" not in ran.stdout


async def test_a_price_or_a_rate_for_no_model_in_use_is_named(doctor, monkeypatch):
    price = {"input": 1, "output": 1}
    monkeypatch.setenv("ONLYIF_MODEL", "openai:small")
    monkeypatch.setenv("ONLYIF_PRICES", json.dumps({"small": price, "smal": price}))
    monkeypatch.setenv("ONLYIF_MODEL_RATES", json.dumps({"openai:small": 1, "small": 1}))
    ran, _ = await doctor("--free")
    unused = re.findall(r"'(.*)' in (\w+) matches no model", ran.stdout)
    assert unused == [("smal", "ONLYIF_PRICES"), ("small", "ONLYIF_MODEL_RATES")]


async def test_a_model_named_without_its_provider_is_explained(doctor, monkeypatch):
    monkeypatch.setattr(Settings, "has_claude", False)
    monkeypatch.setenv("ONLYIF_MODEL", "gpt-4o")
    (failed,) = (await doctor())[1]
    assert "no such prefix is taken for a Claude model" in failed
