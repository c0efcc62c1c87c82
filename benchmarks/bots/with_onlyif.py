"""The reference application as it is, with default settings and a content store of its own."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from unittest import mock

from benchmarks.bots import Bot
from benchmarks.dialogues import WrongReply
from benchmarks.rig import ROOT
from onlyif import App, Settings, connect
from onlyif.runtime.worker import plugin
from onlyif.store.places import Folder


@asynccontextmanager
async def start(name: str) -> AsyncIterator[Bot]:
    settings = Settings.load(task_queue=name)
    # The bots share a home, for its server. In its store they would find each other's rewordings.
    (own := settings.home / name).mkdir()
    mock.patch("onlyif.store.Folder", return_value=Folder(own)).start()
    async with await connect(settings, app=App.load(ROOT), worker=False) as client:
        # The worker's usual cache, made here so that it can be emptied.
        phrases = plugin._Phrases(10_000)
        with mock.patch.object(plugin, "_Phrases", return_value=phrases):
            client.start_worker()

        async def say(id: str, text: str, photo: bytes | None) -> tuple[str, str]:
            reply = await client.say("returns", id, text, attach=[("photo.png", photo)] if photo else [])
            if reply.problem:
                raise WrongReply(f"{id} got {reply.step.name}: {reply.problem}")
            return reply.step.name, reply.text

        def forget() -> None:
            phrases.clear()
            shutil.rmtree(own / "store/rewordings", ignore_errors=True)

        yield Bot(say, forget)
