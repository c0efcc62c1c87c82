"""How people and machines write, through each channel: in bursts, in emoji, to opt out, and for ever."""

import asyncio
import time

import pytest

from onlyif import InputError, NotFound, State, Step, ask, conversation, finish, ledger, message, reply
from onlyif.channels import Channel
from onlyif.testing import extracted
from tests.channels.conftest import PAID, bill

each_service = pytest.mark.parametrize("name", ["whatsapp", "slack", "chatwoot"])
AWAY = "Auto-reply: I am on the road and will see this later."


class Ticket(State):
    number: int | None = None


@conversation(wording={"number": "Which ticket?", "found": "Ticket {number} is open."}, anonymous=True)
async def ticket(state: Ticket) -> Step:
    """Look up a ticket."""
    return ask("number") if state.number is None else finish("found", number=state.number)


@conversation(wording={"heard": "That was {length} characters."}, anonymous=True)
async def counter(state: State) -> Step:
    """Answer anything."""
    return reply("heard", length=len(message()))


@pytest.mark.slow
@each_service
@pytest.mark.parametrize("is_known", [True, False])
async def test_a_burst_gets_one_reply(line, model, name, is_known):
    chat = await line(name, bill if is_known else ticket, lull=Channel.lull)
    value = {"amount": 4523} if is_known else {"number": 4523}

    def reading(request):
        return extracted(**value) if "the one I mean is 4523" in request.text else extracted(kind="request")

    model.script("extract", reading)
    for text in ("hi there, quick one", "I have something to sort out", "the one I mean is 4523"):
        await chat.post(chat.service.message(text))
        await asyncio.sleep(0.5)
    await chat.settled()
    [answer] = chat.service.texts
    assert "4523" in answer.replace(",", "")


@each_service
async def test_an_opt_out_in_words_holds_until_start(line, name):
    chat = await line(name, bill)
    await chat.say("hello")
    assert await chat.say("Please stop texting me") == list(filter(None, [chat.channel.farewell]))
    with pytest.raises(InputError, match="opted out"):
        await chat.channel.open(chat.client, chat.service.customer, set={"amount": 40})
    await chat.say("START")
    assert (await chat.say("hello"))[0].endswith("How much?")


@each_service
async def test_a_thumb_down_is_no_yes_and_no_amount(line, name):
    chat = await line(name, bill)
    thumb = ":-1:" if name == "slack" else "👎"
    await chat.say("hello")
    assert "Pay" not in (await chat.say(thumb))[0]
    await chat.say("40")
    assert "fee" not in (await chat.say(thumb))[0]
    assert (await chat.said())[-1] == "👎"
    assert PAID == []


@pytest.mark.parametrize("name", ["slack", "chatwoot"])
async def test_an_edit_is_read_as_a_new_message(line, name):
    chat = await line(name)
    await chat.say("hello")
    if name == "slack":
        old = {"user": chat.service.customer, "ts": f"{time.time():.6f}", "text": "4532"}
        await chat.say("4532", ts=old["ts"])
        edit = {"subtype": "message_changed", "message": old | {"text": "4523"}, "previous_message": old}
    else:
        old = {"id": 900, "created_at": time.time()}
        await chat.say("4532", **old)
        edit = old | {"event": "message_updated", "content": "4523"}
    [label] = await chat.say(**edit)
    assert "label for order 4523" in label


@pytest.mark.parametrize(
    ("name", "flow", "text"),
    [("sms", bill, AWAY), ("slack", counter, AWAY), ("chatwoot", counter, AWAY), ("whatsapp", bill, "")],
)
async def test_an_auto_responder_is_not_answered_for_ever(line, name, flow, text):
    chat = await line(name, flow)
    for _ in range(8):
        answers = await chat.say(text)
    assert answers == []
    assert chat.service.refused == []
    assert 0 < len(chat.service.sent) <= 5
    assert not text or (await chat.ledger()).conversation.handed_over


async def test_a_whatsapp_customer_with_no_number_can_be_found_and_erased(line):
    chat, sender = await line("whatsapp", ticket), "whatsapp:US.1349Ab"
    await chat.say("hello", sender=sender, To="whatsapp:+15555550100")
    assert [text.to for text in chat.service.sent] == [sender]
    await ledger.erase(chat.client, await chat.id(sender))
    with pytest.raises(NotFound):
        await ledger.read(chat.client, await chat.id(sender))


async def test_an_answer_to_an_operator_in_two_texts_confirms_nothing(line):
    chat = await line("sms", bill)
    await chat.say("hello")
    assert await chat.say("40") == ["Pay 40?"]
    await chat.client.reply(await chat.id(), "Are you Ann?")
    chat.channel.lull = 0.3

    await chat.post(chat.service.message("yes"))
    await asyncio.sleep(2 * chat.channel.lull)
    await chat.say("yes please")

    assert chat.service.texts[-1].endswith("Pay 40?")
    assert await chat.say("yes") == ["With a fee?"]
