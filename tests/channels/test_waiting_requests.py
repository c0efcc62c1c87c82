"""What happens on a channel while a request waits, and its customer is not writing."""

from datetime import datetime, timedelta
from typing import Annotated

from onlyif import State, Step, Trusted, conversation, event, finish, ledger, now, remember, wait
from onlyif.channels.senders import Sender
from onlyif.store.cipher import new_key
from onlyif.testing import extracted
from tests.channels.conftest import PAID, bill, pay


class Renewal(State):
    customer: Annotated[str | None, Trusted] = None
    due: Annotated[datetime | None, Trusted] = None


@conversation(wording={"go": "It renews in two days.", "renewed": "Renewed. Your code is 7731."})
async def renewal(state: Renewal) -> Step:
    """Renew a subscription."""
    due = state.due or now() + timedelta(days=2)
    await remember(due=due)
    if event("go", "") is None and now() < due:
        return wait("go", "", until=due)
    await pay(9)
    return finish("renewed")


async def waiting(line, name="sms", **options):
    chat = await line(name, renewal, **options)
    await chat.channel.open(chat.client, chat.service.customer)
    assert chat.service.texts == ["It renews in two days."]
    return chat


async def test_a_withdrawal_in_the_inbox_is_read_before_an_effect_that_falls_due(line, model):
    model.script("extract", extracted("cancel"))
    directory_is_down = []

    def directory(address):
        if directory_is_down:
            raise ConnectionError
        return {"customer": "c1"}

    chat = await waiting(line, "slack", trusted=directory)
    id = await chat.id()
    # The message is acknowledged, and cannot leave the inbox.
    directory_is_down.append(True)
    await chat.post(chat.service.message("never mind"))
    await chat.client.event(id, "go", "")
    assert PAID == []
    directory_is_down.clear()
    await chat.settled()
    assert PAID == [] and (await chat.ledger()).conversation.open_requests == []


async def test_news_is_not_sent_to_whoever_has_the_number_now(line):
    directory = {"customer": "c1"}
    chat = await waiting(line, trusted=lambda address: dict(directory))
    id = await chat.id()
    directory["customer"] = "c2"
    await chat.client.event(id, "go", "")
    assert not any("7731" in text for text in chat.service.texts)
    assert (await ledger.read(chat.client, id)).conversation.desk.undelivered


async def test_news_that_was_not_delivered_is_sent_when_the_customer_next_writes(line):
    chat = await waiting(line)
    chat.service.usual = 400
    await chat.client.event(await chat.id(), "go", "")
    assert (await chat.status())["status"] == "undelivered"
    chat.service.usual = None
    assert "7731" in " ".join(await chat.say("hello"))
    assert PAID == [9] and (await chat.status())["status"] != "undelivered"


async def test_cancel_by_sms_during_a_wait_stops_the_request_for_an_operator(line):
    chat = await waiting(line)
    await chat.say("Cancel")
    await chat.client.event(await chat.id(), "go", "")
    assert PAID == [] and (await chat.status())["status"] == "handed_over"


async def test_erase_also_erases_a_message_that_waits_for_a_worker(line):
    chat = await line("sms", bill)
    await chat.say("40")
    id = await chat.id()
    await chat.client.stop_worker()
    await chat.post(chat.service.message("my secret is 31337"))
    await ledger.erase(chat.client, id)
    chat.client.start_worker()
    await chat.say("12")
    assert await chat.said() == ["12"]


async def test_an_opt_out_outlasts_a_key_that_is_rotated_away(line, run_app):
    old, new = new_key(), new_key()
    chat = await line("sms", bill, encryption_keys=old)
    await chat.say("STOP")

    def store_with(keys):
        return type(chat.client.store)(chat.client.settings.model_copy(update={"encryption_keys": keys}))

    assert await store_with(f"{new},{old}").encrypt_again() > 0
    sender = await Sender.find(store_with(new), chat.channel.name, chat.service.customer)
    assert await sender.recall("opted_out")
