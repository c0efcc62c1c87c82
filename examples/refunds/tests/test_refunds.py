from datetime import timedelta

import pytest

from onlyif import InputError
from onlyif.flow.calls import Result


def rows(db, query):
    return db.execute(f"SELECT {query}").fetchall()


async def agree(chat, order):
    await chat.say(f"refund order {order}")
    return await chat.say("yes")


async def test_a_parcel_that_is_never_scanned_has_its_pickup_cancelled(chat, db):
    await chat.say("refund order 1001")
    await chat.say("yes")
    assert await chat.advance(days=13) == []
    [told] = await chat.advance(days=2)
    assert told.step.name == "expired"
    assert db.execute("SELECT cancelled FROM pickups").fetchall() == [(1,)]


async def test_an_opener_at_night_waits_for_the_morning(chat):
    await chat.advance(hours=13)  # 23:00
    assert (await chat.open("refunds", set={"order_id": "1001"})).step.name == "held"
    [asked] = await chat.advance(hours=9)
    assert asked.text == "Shall I have order 1001 collected, and refund $80.00?"
    assert (await chat.say("yes")).step.name == "scan"


async def test_a_large_refund_needs_a_manager_and_a_scan_and_the_customer_hears_of_each(chat, db):
    assert (await agree(chat, 1002)).step.kind == "approval"
    await chat.say("yes")
    assert rows(db, "* FROM pickups") == []
    await chat.advance(days=10)
    await chat.approve()
    assert rows(db, "* FROM payments") == []
    await chat.event("scan", "1002", {"at": chat.at})
    assert rows(db, "order_id, dollars FROM payments") == [("1002", "900.00")]
    [(collecting,), (paid,)] = rows(db, "text FROM outbox ORDER BY rowid")
    assert "by January 28" in collecting.replace("Thursday, ", "") and "refunded $900.00" in paid


async def test_an_early_scan_is_kept_and_a_repeated_one_pays_nothing_more(chat):
    await agree(chat, 1002)
    assert (await chat.event("scan", "1002", {"at": chat.at})).text == ""
    assert (await chat.approve()).step.name == "paid"
    assert "has come before" in (await chat.event("scan", "1002", {"at": chat.at})).text
    await chat.say("refund order 1001")
    assert (await chat.say("sorry, order 1002")).step.name == "already_refunded"
    assert len(chat.called("pay")) == 1


async def test_a_scan_that_is_late_malformed_or_of_another_parcel_pays_nothing(chat):
    await agree(chat, 1001)
    await chat.event("scan", "1002", {"at": chat.at})
    with pytest.raises(InputError, match="not valid"):
        await chat.event("scan", "1001", {"at": "soon"})
    assert (await chat.event("scan", "1001", {"at": chat.at + timedelta(days=15)})).step.name == "expired"
    assert not chat.called("pay")


async def test_a_denial_ends_it(chat):
    await agree(chat, 1002)
    assert (await chat.deny()).step.name == "refused"
    assert not chat.called("book_pickup")


async def test_a_total_that_changes_after_the_approval_is_not_paid(chat, db):
    await agree(chat, 1002)
    await chat.approve()
    db.execute("UPDATE orders SET dollars = '9000.00'")
    assert "refund $9,000.00?" in (await chat.event("scan", "1002", {"at": chat.at})).text
    assert (await chat.say("yes")).step.kind == "approval"
    assert not chat.called("pay")


async def test_withdrawing_cancels_the_pickup_and_the_deadline(chat, db):
    await agree(chat, 1001)
    assert "cancelled the pick-up" in (await chat.say("never mind")).text
    assert rows(db, "cancelled FROM pickups") == [(1,)]
    assert await chat.advance(days=30) == []


async def test_a_pickup_that_cannot_be_cancelled_goes_to_a_person(chat):
    await agree(chat, 1001)
    chat.fakes["cancel_pickup"] = Result(outcome="failed", cause="the courier is down")
    assert (await chat.say("never mind")).step.kind == "handoff"


async def test_only_the_customers_own_orders_are_found(chat):
    assert (await chat.say("hello")).step.name == "order_id"
    assert "can't find that order" in (await chat.say("2001")).text
