"""Writes a sample of what this release stores: `python -m tests.formats.record`.

Run it once for each new format, and never replace an earlier format's sample.
"""

import asyncio
import json
import os
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import onlyif
from onlyif import ledger
from onlyif.runtime import names, server
from onlyif.store.cipher import new_key
from onlyif.testing import MessagesServer, extracted, photo_file
from tests.formats import guided, waits

HERE = Path(__file__).parent
BOOK = HERE.parent / "itinerary/lantern.txt"


async def converse(home):
    ledgers, key = {}, new_key()
    async with await onlyif.connect(onlyif.Settings.load(turns_per_run=2)) as client:
        await client.say("returns", "labelled", "order 4523", message_id="first")
        for text in ("thanks", "is shipping free?", "thanks", "order 4522"):
            await client.say("returns", "labelled", text)
        await client.say("returns", "with-person", "get me a person")
        await client.say("returns", "with-person", "order 4524", attach=[photo_file()])
        known = {"patient": "Sample Patient", "insurance": "Evergreen"}
        for text in ("", "1", "yes", "book another", "1", "cancel my appointment"):
            await client.say("appointments", "confirming", text, set=known)
        await client.say("assistant", "remembering", "remember that I keep bees")
        await client.start("itinerary", "published", attach=[BOOK])
        await client.start("itinerary", "paused", set={"title": "cleopatra"})
        for id in ("labelled", "with-person", "confirming", "remembering", "published", "paused"):
            ledgers[id] = [turn.reply.text for turn in (await ledger.read(client, id)).turns]
    with MessagesServer() as model:
        model.script("extract", {"kind": "not one"}, extracted(order_id="4522", language="pt"))
        locked = onlyif.Settings.load(
            api_key="x", base_url=model.url, encryption_keys=key, task_queue="locked"
        )
        async with await onlyif.connect(locked) as client:
            await client.say("returns", "encrypted", "o pedido 4522")
    return {
        "at": datetime.now(UTC).isoformat(),
        "key": key,
        "replies": ledgers,
        "waits": await stop_in_each_wait(),
        "guided": await stop_in_guided_steps(),
    }


async def stop_in_each_wait():
    """Gives each conversation's status."""
    settings, app = onlyif.Settings.load(task_queue="waits"), onlyif.App(waits.claiming, waits.collecting)
    async with await onlyif.connect(settings, app=app) as client:
        client.clock = lambda: waits.NIGHT
        await client.open("claiming", "opener")
        await client.start("collecting", "job")
        amounts = {"approval": 1, "event": 2, "deadline": 3, "withdrawn": 4, "unsettled": waits.LOST}
        for id, amount in amounts.items():
            await client.say("claiming", id, set={"amount": amount})
            await client.say("claiming", id, "yes")
            if id != "approval":
                await client.approve(id, by="manager")
        await client.event("approval", "receipt", "H1")
        return {id: (await ledger.read(client, id)).status for id in ("opener", "job", *amounts)}


async def stop_in_guided_steps():
    """One stands at an instruction below an effect. The team has yet to hear of the other's hand-over."""
    settings, stories = onlyif.Settings.load(task_queue="guided"), {"instructed": "shut", "untold": "person"}
    async with await onlyif.connect(settings, app=onlyif.App(guided.door)) as client:
        for id, last in stories.items():
            for text in ("hello", "7391", last):
                await client.say("door", id, text)
    return list(stories)


def main():
    sys.tracebacklimit = 0  # A stored failure would name this machine's folders.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ONLYIF_HOME"], home = folder, Path(folder)
        try:
            facts = asyncio.run(converse(home))
        finally:
            server.stop(onlyif.Settings.load())
        (home / "sample.json").write_text(json.dumps(facts))
        for file in home.glob("*.db"):
            with closing(sqlite3.connect(file)) as database:
                database.execute("VACUUM")
        with tarfile.open(HERE / f"format-{names.FORMAT}.tar.xz", "x:xz") as sample:
            for path in sorted([*home.glob("*.db"), home / "store", home / "sample.json"]):
                sample.add(path, path.name)


if __name__ == "__main__":
    main()
