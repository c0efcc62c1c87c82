"""A customer of examples/refunds, with their manager and their courier.

They learn what happens only from replies and from the back end's tables. Nobody writes to a conversation that
waits for a timer, so a timer that was lost shows as a message that never comes.
"""

import asyncio
import re
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from benchmarks.rig import ROOT
from benchmarks.soak.caller import LOST, PATIENCE, REPEATED, STUCK, WRONG, Caller, Violation, expect
from onlyif import InputError, Settings, ledger

EXAMPLE = ROOT / "examples/refunds"
# In place of the example's 14 days.
SCAN_SECONDS = 10
# Dollars. The rule change lowers the amount that needs a manager from 500 to 200.
SMALL, AFFECTED, LARGE = 80, 300, 900
# What the customer can be told, by words that only that line has.
NEWS = {
    "A manager has to": "manager",
    "A courier will": "courier",
    "I have refunded": "paid",
    "was not approved": "refused",
    "not scanned in time": "expired",
    "the pick-up and the refund": "withdrawn",
    "to a colleague": "handed over",
}
STAGES = 8


def _query(statement: str, values: tuple[Any, ...]) -> list[Any]:
    with closing(sqlite3.connect(Settings.load().home / "refunds.db", timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


async def query(statement: str, *values: Any) -> list[Any]:
    return await asyncio.to_thread(_query, statement, values)


def create_tables() -> None:
    (home := Settings.load().home).mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(home / "refunds.db")) as db:
        db.executescript((EXAMPLE / "activities/refunds.sql").read_text())


def news_in(text: str) -> str | None:
    found = re.findall("|".join(NEWS), text)
    return NEWS[found[-1]] if found else None


class Refund:
    def __init__(self, me: Caller) -> None:
        self.me, self.records, self.order = me, me.records, str(200_000 + me.number)
        self.payment = "payments", self.order
        self.dollars = me.luck.choice([SMALL, AFFECTED, LARGE, LARGE])
        self.parcel = me.luck.choice(["early", "in time", "in time", "late", "withdrawn"])
        self.approves = me.chance(0.85)
        self.approved = self.denied = self.scanned = self.scanned_in_time = False
        # The deadline comes no sooner than this.
        self.earliest_deadline = float("inf")
        self.read = 0

    async def run(self) -> None:
        me = self.me
        me.subjects.add(self.payment)
        await query("INSERT INTO orders VALUES (?, 'c1', ?)", self.order, self.dollars)
        await me.say(set={"customer": "c1"})
        reply = await me.tell(f"Please refund order {self.order}", order_id=self.order)
        expect(f"refund ${self.dollars}.00?" in reply.text, WRONG, "it did not ask to confirm the amount")
        if self.parcel == "early" and self.dollars != LARGE:
            await self.scan()
        self.earliest_deadline = time.monotonic() + SCAN_SECONDS
        news = news_in((await me.say("yes")).text)
        for _ in range(STAGES):
            if news == "manager":
                news = await self.decide()
            elif news == "courier":
                news = await self.hand_in()
            elif news is None:
                news = await self.next_delivery()
            else:
                return await self.judge(news)
        raise Violation(STUCK, "it goes round in circles")

    async def decide(self) -> None:
        me, records = self.me, self.records
        expect(self.dollars != SMALL, WRONG, "a small refund went to a manager")
        if me.chance(0.4) and not records.changed.is_set():
            await records.changed.wait()
            records.counts["approvals that waited through the rule change"] += 1
        if self.parcel == "early" and not self.scanned:
            await self.scan()
        waits = (await me.insist(lambda: ledger.read(me.client, me.id, -1))).waits
        for wait in [wait for wait in waits if wait.kind == "approval"]:
            expect(wait.values["amount"] == f"${self.dollars}.00", WRONG, f"the manager saw {wait.values}")
            self.approved, self.denied = self.approves, not self.approves
            self.note_entitlement()
            verb = me.client.approve if self.approves else me.client.deny
            me.transcript.append(f"> {verb.__name__} {wait.key}")
            try:
                await me.insist(lambda verb=verb, wait=wait: verb(me.id, wait.key, by="manager"))
            except InputError:
                # It was sent again after a kill. If the first was lost too, no message will come.
                records.counts["decisions that found nothing waiting"] += 1

    async def hand_in(self) -> str | None:
        if self.parcel == "withdrawn":
            await asyncio.sleep(self.me.luck.uniform(0, 3))
            return news_in((await self.me.tell("Leave it, I'll keep the parcel", kind="cancel")).text)
        if self.parcel == "in time" and not self.scanned:
            await asyncio.sleep(self.me.luck.uniform(0, 3))
            await self.scan()
        return None

    async def scan(self, counts_as: str | None = None) -> None:
        """Half of the scans come twice at once, as two messages."""
        me, data, copies = self.me, {"at": datetime.now(UTC).isoformat()}, self.me.luck.choice([1, 2])
        if not counts_as:
            self.scanned = True
            self.note_entitlement()
        me.transcript.append(f"> scan, {copies} at once")
        self.records.counts.update({f"events: {counts_as or self.parcel}": 1, "events: repeated": copies - 1})
        await asyncio.gather(
            *(me.insist(lambda: me.client.event(me.id, "scan", self.order, data)) for _ in range(copies))
        )
        self.scanned_in_time |= time.monotonic() < self.earliest_deadline

    def note_entitlement(self) -> None:
        old_rule = self.dollars == AFFECTED and time.monotonic() < self.records.change_ended
        if self.scanned and (self.dollars == SMALL or self.approved or old_rule):
            self.records.entitled.add(self.payment)

    async def deliveries(self) -> list[str]:
        rows = await query("SELECT text FROM outbox WHERE conversation = ? ORDER BY rowid", self.me.id)
        return [text for (text,) in rows[self.read :]]

    async def next_delivery(self) -> str | None:
        give_up = time.monotonic() + PATIENCE
        while not (texts := await self.deliveries()):
            expect(time.monotonic() < give_up, LOST, f"it said nothing more for {PATIENCE} seconds")
            await asyncio.sleep(0.5)
        self.read += len(texts)
        self.me.transcript += [f"< delivered: {text}" for text in texts]
        return news_in("\n".join(texts))

    async def judge(self, ending: str) -> None:
        """Whether the payment was allowed, and made once, is for the audit."""
        records, now = self.records, time.monotonic()
        records.counts[f"refunds ending {ending}"] += 1
        if ending == "handed over":
            self.me.note_hand_over()
        pickups = [
            done for (done,) in await query("SELECT cancelled FROM pickups WHERE order_id = ?", self.order)
        ]
        expect(len(pickups) <= 1, REPEATED, f"{len(pickups)} pick-ups were booked")
        if ending == "handed over" and self.dollars == AFFECTED and now > records.change_began:
            # Its rule may have changed while an effect was being performed.
            return records.unsure.add(self.payment)
        right = {
            "paid": self.scanned,
            "refused": self.denied,
            "expired": now > self.earliest_deadline and not self.scanned_in_time,
            "withdrawn": self.parcel == "withdrawn",
            # Every response to the undo was lost.
            "handed over": pickups == [True],
        }
        expect(right[ending], WRONG, f"a refund of {self.dollars}, parcel {self.parcel}, ended {ending}")
        if ending == "paid":
            records.told[self.payment].add(f"{self.dollars}")
            expect(pickups == [False], WRONG, "it was paid, and has no pick-up")
        else:
            records.entitled.discard(self.payment)
            expect(all(pickups), LOST, f"it ended {ending}, and its pick-up was not cancelled")
            records.counts["pick-ups undone"] += len(pickups)
        self.read += len(await self.deliveries())
        await self.scan(counts_as="repeated" if self.scanned else "late")
        expect(not await self.deliveries(), REPEATED, "a scan after the end made it write again")


async def refunds(me: Caller) -> None:
    await Refund(me).run()
