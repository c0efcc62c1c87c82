import asyncio
import base64
import json
import subprocess
import sys

import pytest
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter, PayloadCodec

from onlyif import (
    App,
    Attachment,
    Client,
    InputError,
    OnlyifPlugin,
    Settings,
    State,
    Step,
    Unavailable,
    ask,
    connect,
    conversation,
    ledger,
    lookup,
    read,
)
from onlyif.runtime import codec, keys
from onlyif.runtime.keys import KeyRecord
from onlyif.store.cipher import MARK, Cipher, new_key

MARKER = "quokka7marker"
OLD, NEW = new_key(), new_key()


class Note(State):
    word: str | None = None
    file: Attachment | None = None
    more: str | None = None


@lookup(attempts=1)
async def contents(file: Attachment) -> str:
    text = (await read(file)).decode()
    if "broken" in text:
        raise ValueError(text)
    return text


@conversation(wording={"word": "Word?", "file": "File?", "more": "{word} and {text}. More?"})
async def notes(state: Note) -> Step:
    if state.word is None:
        return ask("word")
    if state.file is None:
        return ask("file")
    text = await contents(state.file)
    return ask("more", text=text)


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(keys, "FRESH", 0.05)


@pytest.mark.parametrize("key", [None, OLD], ids=["without a key", "with a key"])
async def test_a_marker_is_on_the_disk_only_without_a_key(onlyif_home, project, key):
    settings = project(encryption_keys=key, turns_per_run=2, local_lookups=False)
    async with await connect(settings, app=App(notes), worker=True) as client:
        await client.say("notes", "c", f"{MARKER} said", set={"word": f"{MARKER} set"}, message_id="first")
        await client.say("notes", "c", attach=[(f"{MARKER} name", f"broken {MARKER} file".encode())])
        reply = await client.say("notes", "c", attach=[("a.txt", b"whole")])
        while not await client.store.names("c", "replies/"):
            await asyncio.sleep(0.02)
        failed = (await ledger.read(client, "c")).turns[1].calls[0]

    assert reply.text == f"{MARKER} set and whole. More?" and failed.outcome == "failed"
    database = b"".join(file.read_bytes() for file in settings.home.glob("temporal.db*"))
    stored = [file.read_bytes() for file in (settings.home / "store").rglob("*") if file.is_file()]
    # A message, a value, a file's name, an error's text and its message, a summary and a memo.
    signs = [f"{MARKER} {kind}" for kind in ("said", "set", "name", "file")]
    signs += ["contents raised", "keep the history", '"question":"file"']
    assert [sign for sign in signs if sign.encode() in database] == ([] if key else signs)
    assert any(MARKER.encode() in content for content in stored) == (key is None)
    # The archived run is compressed, so a search alone would not find it.
    assert {content.startswith(MARK) for content in stored} == {key is not None}


async def test_a_conversation_goes_on_as_a_key_is_set_and_then_rotated(run_app):
    turns = [
        (None, {"set": {"word": "plain"}}),
        (OLD, {"attach": [("a.txt", b"sealed")]}),
        (f"{NEW},{OLD}", {"set": {"word": "rotated"}}),
    ]
    for held, message in turns:
        client = await run_app(notes, encryption_keys=held)
        reply = await client.say("notes", "c", **message)
        await client.stop_worker()

    assert reply.text == "rotated and sealed. More?"


@pytest.mark.parametrize("held", [None, NEW], ids=["no key", "a wrong key"])
async def test_a_process_without_the_key_is_refused_and_nothing_is_lost(run_app, held):
    client = await run_app(notes, encryption_keys=OLD)
    await client.say("notes", "c", set={"word": "kept"})

    with pytest.raises(Unavailable, match=f"{Cipher(OLD).ids[0]}.*ONLYIF_ENCRYPTION_KEYS"):
        await run_app(notes, encryption_keys=held)

    assert (await client.say("notes", "c", attach=[("a.txt", b"on")])).text == "kept and on. More?"
    assert await KeyRecord(client.temporal, client.settings).ids() == Cipher(OLD).ids


async def test_processes_that_were_running_before_the_key_was_set_write_nothing_more(run_app):
    stale = await run_app(notes)
    await stale.say("notes", "c", set={"word": "early"})
    keyed = await run_app(notes, encryption_keys=OLD)

    with pytest.raises(Unavailable, match="encrypted with the key"):
        await stale.say("notes", "other", MARKER, attach=[("a.txt", b"plain")])
    with pytest.raises(Unavailable, match="encrypted with the key"):
        await stale._worker[1]
    stale._worker = None

    assert await keyed.store.names("other") == []
    assert (await keyed.say("notes", "c", attach=[("a.txt", b"late")])).text == "early and late. More?"


@pytest.mark.parametrize("plugin", [True, False], ids=["with the plugin", "bare"])
async def test_a_teams_own_client_is_encrypted_and_guarded_too(run_app, temporal_server, plugin):
    served = await run_app(notes, encryption_keys=OLD)

    async def own(held):
        settings = Settings.load(encryption_keys=held)
        plugins = [OnlyifPlugin(App(notes), settings)] if plugin else []
        temporal = await TemporalClient.connect(
            temporal_server.address, namespace=served.temporal.namespace, plugins=plugins
        )
        return Client(temporal, settings)

    with pytest.raises(Unavailable, match="encrypted with the key"):
        await (await own(None)).say("notes", "c", set={"word": MARKER})
    reply = await (await own(OLD)).say("notes", "c", set={"word": MARKER})

    history = await served.temporal.get_workflow_handle("c").fetch_history()
    assert reply.state["word"] == MARKER
    assert not any(MARKER.encode() in event.SerializeToString() for event in history.events)


async def test_an_operator_lists_the_keys_and_forgets_a_lost_one(run_app):
    def key(*options):
        command = [sys.executable, "-c", "from onlyif.cli import main; main()", "key", *options]
        return subprocess.check_output(command, text=True)

    lost = key()
    await (await run_app(notes, encryption_keys=lost)).stop_worker()
    key_id, _, state = key("--used").partition("  ")

    assert (key_id, state) == (Cipher(lost).ids[0], "missing from ONLYIF_ENCRYPTION_KEYS\n")
    assert key("--forget", key_id) == "No key is in use.\n"
    assert (await (await run_app(notes)).say("notes", "new")).step.name == "word"


async def test_the_codec_protocol_turns_payloads_both_ways():
    settings = Settings(encryption_keys=OLD)
    data = base64.b64encode(json.dumps(MARKER).encode()).decode()
    plain = {"payloads": [{"metadata": {"encoding": "anNvbi9wbGFpbg=="}, "data": data}]}

    sealed = await codec.transcode(settings, "encode", json.dumps(plain).encode())
    opened = json.loads(await codec.transcode(settings, "decode", sealed))

    assert data.encode() not in sealed
    assert [(p["metadata"], p["data"]) for p in opened["payloads"]] == [
        ({"encoding": "anNvbi9wbGFpbg=="}, data)
    ]
    assert json.loads(await codec.transcode(settings, "decode", b'{"payloads": []}')) == {"payloads": []}
    with pytest.raises(Unavailable, match="encrypted with the key"):
        await codec.transcode(Settings(), "decode", sealed)
    for body in [b"", b"\xff", b"7", b"null", b'{"payloads": 7}', b'{"payloads": [{"data": 7}]}']:
        with pytest.raises(InputError, match="not a list of Temporal payloads"):
            await codec.transcode(settings, "decode", body)


async def test_a_teams_own_codec_runs_inside_ours_once():
    class Reversed(PayloadCodec):
        async def encode(self, payloads):
            return [type(p)(metadata=p.metadata, data=p.data[::-1]) for p in payloads]

        decode = encode

    settings = Settings(encryption_keys=OLD)
    ours = codec.converter(settings, codec.converter(settings, DataConverter(payload_codec=Reversed())))
    sealed = await ours.encode(["abc"])

    assert await ours.decode(sealed) == ["abc"]
    assert await codec.converter(settings).decode(sealed) == ["cba"]
