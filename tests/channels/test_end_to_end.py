"""What every channel must do, with its real SDK against a stand-in, and a real Temporal."""

import asyncio
import re
import shutil

import httpx2
import pytest
from temporalio import activity

from onlyif import InputError, ledger
from onlyif.channels import NotSent, inbox
from tests.channels.conftest import PAID, PHOTO, ROOT, TERMS, bill, copy, terms
from tests.channels.services import HANG_UP

each_sdk = pytest.mark.parametrize("name", ["sms", "slack"])
each_service = pytest.mark.parametrize("name", ["sms", "slack", "chatwoot"])
LABEL = r"label for order 4522 .*RL-[0-9A-F]{8}"


async def returns_headphones(chat):
    [question] = await chat.say("I want to return order 4522")
    assert "photo" in question
    [label] = await chat.say(files=[chat.service.keep(PHOTO)])
    assert re.search(LABEL, label)
    assert {text.to for text in chat.service.sent} == {chat.service.customer}
    found = await chat.ledger()
    [photo] = [file for turn in found.turns for message in turn.messages for file in message.attachments]
    assert await chat.client.store.read(found.id, photo) == PHOTO


@pytest.mark.parametrize("name", ["sms", "whatsapp", "slack", "chatwoot"])
async def test_a_return_with_a_photo_goes_from_first_message_to_label(line, name):
    await returns_headphones(await line(name))


async def test_the_manuals_channel_of_fifty_lines_takes_a_return_too(line):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/channels.md").read_text(), re.S)
    assert len(code.splitlines()) <= 50
    exec(code, names := {})
    chat = await line("telegram", channel=names["telegram"])
    assert (await chat.post(chat.service.message("hello", secret="a guess"))).status_code == 403
    await returns_headphones(chat)


@pytest.mark.slow
async def test_no_fault_in_an_authors_function_loses_a_message(line):
    answers = [NotSent("a final refusal"), {"no_such_field": "c1"}]

    def customer_of(phone):
        if isinstance(answer := answers.pop(0) if answers else {"customer": "c1"}, Exception):
            raise answer
        return answer

    chat = await line("sms", trusted=customer_of)
    assert "photo" in (await chat.say("I want to return order 4522"))[0] and answers == []


async def test_operators_see_a_sender_who_is_held_up_until_the_fault_is_mended(line, monkeypatch):
    monkeypatch.setattr(inbox, "STUCK_ATTEMPT", 2)
    directory = {}
    chat = await line("sms", trusted=lambda phone: {"customer": directory["everyone"]})
    chat.http.headers["Authorization"] = "Bearer the-operators-own-token"
    await chat.post(chat.service.message("I want to return order 4522"))
    while not (stuck := (await chat.http.get("/api/inboxes")).json()):
        await asyncio.sleep(0.05)
    assert re.match("`trusted` of the channel twilio raised KeyError", stuck[0]["cause"])

    directory["everyone"] = "c1"
    await chat.settled()
    assert "photo" in chat.service.texts[0] and (await chat.http.get("/api/inboxes")).json() == []


async def test_three_messages_that_share_a_reply_get_it_once(line):
    chat = await line("sms")
    chat.service.usual = 503
    for text in ("hello", *["I want to return order 4523"] * 3):
        await chat.post(chat.service.message(text))
    await chat.inbox_emptied()
    chat.service.usual = None
    await chat.settled()
    assert 3 in [len(turn.messages) for turn in (await chat.ledger()).turns]
    _greeting, label = chat.service.texts
    assert "RL-" in label


@each_service
async def test_a_bad_signature_does_nothing_and_a_repeat_nothing_more(line, name):
    chat = await line(name, bill)
    forged, altered, unsigned = (
        chat.service.message("7", secret=secret) for secret in ("a guess", None, None)
    )
    altered.body = altered.body.replace(b"7", b"8")
    unsigned.headers = {}
    assert [(await chat.post(hook)).status_code for hook in (forged, altered, unsigned)] == [403] * 3
    assert [run async for run in chat.client.temporal.list_workflows()] == []

    hook = chat.service.message("hello")
    await chat.post(hook)
    await chat.tell(hook)
    assert await chat.tell(hook) == []
    assert (await chat.said(), len(chat.service.sent)) == (["hello"], 1)


@each_service
async def test_after_a_429_a_long_text_goes_on_from_the_part_that_was_refused(line, name):
    chat = await line(name, terms)
    chat.service.script += [None, 429]
    parts = await chat.say("hello")
    assert len(parts) > 2 and " ".join(parts).count(TERMS) == 1
    assert [text.text for text in chat.service.refused] == [parts[1]]
    assert chat.service.sent[1].at - chat.service.refused[0].at >= 1  # Retry-After


@each_sdk
async def test_a_text_that_is_refused_or_unanswered_is_not_sent_again_and_operators_see_why(line, name):
    chat = await line(name, bill)
    chat.service.script += [400, HANG_UP]
    assert await chat.say("hello") == [] and len(chat.service.refused) == 1
    assert re.search("21610|channel_not_found", (await chat.status())["reason"])
    assert len(await chat.say("hello")) == 1
    assert "may or may not have arrived" in (await chat.status())["reason"]
    assert [row.id for row in await ledger.listing(chat.client)] == [await chat.id()]
    assert (await chat.status())["status"] == "undelivered"


async def test_messages_are_acknowledged_with_no_worker_and_read_in_order_later(line):
    chat = await line("sms")
    await chat.client.stop_worker()
    photo = chat.service.keep(PHOTO)
    for hook in (chat.service.message("I want to return order 4522"), chat.service.message(files=[photo])):
        response = await chat.post(hook)
        assert (response.status_code, response.text) == (200, "<Response/>")
    assert chat.service.requests == []
    chat.client.start_worker()
    await chat.settled()
    assert await chat.said() == ["I want to return order 4522", ""]
    assert [bool(re.search(LABEL, text)) for text in chat.service.texts].count(True) == 1


@pytest.fixture
def shop(project):
    shutil.copy(ROOT / "workflows/channels.py", project.folder / "workflows")
    return project


@pytest.mark.slow
async def test_a_kill_after_the_acknowledgement_loses_and_repeats_nothing(onlyif_env, shop, stand_in, until):
    services = [stand_in("sms"), stand_in("slack")]
    server = shop.spawn("starter.py", "serve", "--port", "0")
    url = next(found[1] for text in server.stdout if (found := re.match(r"API: (.*)/openapi", text)))
    async with httpx2.AsyncClient(base_url=f"{url}/channels", timeout=60) as http:
        for service in services:
            service.usual, hook = 429, service.message("I want to return order 4523")
            assert (await http.post(hook.channel, content=hook.body, headers=hook.headers)).status_code == 200
    await until(lambda: all(service.refused for service in services))
    server.kill()
    server.wait()
    for service in services:
        service.usual = None
    shop.worker()
    await until(lambda: all(service.sent for service in services))
    assert [service.texts for service in services] == [[service.refused[0].text] for service in services]
    assert "4523" in services[0].texts[0]


@pytest.mark.slow
def test_the_open_command_reaches_a_customer_on_a_channel(onlyif_env, shop, stand_in):
    service = stand_in("sms")
    # Otherwise the question would wait, if this runs in the shop's night.
    shop.edit("workflows/returns.py", "timezone=ZONE", "timezone=ZONE, daytime=None")
    shop.worker()
    opened = shop.run("open", "returns", service.customer, "--channel", "Twilio", "--json")
    assert opened.returncode == 0 and service.sent, opened.stdout + opened.stderr
    [question] = service.sent
    assert question.to == service.customer and "order" in question.text
    refused = shop.run("open", "returns", service.stranger, "--channel", "twilio")
    assert refused.returncode and "would refuse" in refused.stderr and len(service.sent) == 1


async def test_a_second_yes_cannot_answer_a_question_that_came_after_it(line):
    passes = asyncio.Semaphore(1)

    async def slow_directory(phone):
        if not activity.in_activity() or activity.info().activity_type != "send_to_channel":
            await passes.acquire()
        return {"customer": "c1"}

    chat = await line("sms", bill, trusted=slow_directory)
    opened = await chat.channel.open(chat.client, "+1 (555) 555-0101", set={"amount": 40})
    assert "Pay 40?" in chat.service.texts[-1]
    for _ in range(2):
        await chat.post(chat.service.message("yes"))
    # The second yes reaches the conversation only when the first one's turn is over.
    passes.release()
    await chat.until(lambda: "With a fee?" in chat.service.texts[-1])
    await chat.client.wake(opened.id)
    for _ in range(10):
        passes.release()
    await chat.settled()
    assert PAID == [] and "With a fee?" in chat.service.texts[-1]
    assert "Paid." in (await chat.say("yes"))[0] and PAID == [40]


async def test_a_yes_that_slack_brings_late_does_not_answer_a_later_question(line):
    chat = await line("slack", bill)
    await chat.channel.open(chat.client, " u00000001 ", set={"amount": 40})
    first, second = chat.service.message("yes"), chat.service.message("yes")
    await chat.tell(first)
    await chat.tell(second)
    assert PAID == [] and "With a fee?" in chat.service.texts[-1]


async def test_twilios_later_report_of_a_failure_reaches_operators_and_voids_the_question(line):
    chat = await line("sms", bill)
    await chat.channel.open(chat.client, chat.service.customer, set={"amount": 40})
    await chat.say("yes")
    question = chat.service.sent[-1]
    assert question.fields["StatusCallback"] == f"{chat.service.webhook_url}#rc=3&rp=all"
    await chat.tell(chat.service.status(question, "sent"))
    assert (await chat.status())["status"] == "waiting"
    assert await chat.tell(chat.service.status(question, "undelivered", "30003")) == []
    status = await chat.status()
    assert status["status"] == "undelivered" and "30003" in status["reason"]
    assert "With a fee?" in (await chat.say("yes"))[0] and PAID == []
    await chat.say("yes")
    assert PAID == [40]


async def test_cancel_by_sms_opts_out_and_the_yes_that_opts_in_confirms_nothing(line):
    chat = await line("sms", bill)
    await chat.channel.open(chat.client, chat.service.customer, set={"amount": 40})
    await chat.say("yes")
    assert await chat.say(" Cancel ") == []
    assert "opted out" in (await chat.status())["reason"]
    await chat.client.reply(await chat.id(), "Are you sure?")
    with pytest.raises(InputError, match="opted out"):
        await chat.channel.open(chat.client, chat.service.customer)
    assert await chat.say("YES") == [] and len(chat.service.sent) == 2
    assert await chat.say("yes") and PAID == []


async def test_whatsapp_gets_a_template_after_a_day_of_silence_or_else_operators_are_told(line, monkeypatch):
    chat = await line("whatsapp", bill)
    await chat.channel.open(chat.client, chat.service.customer, set={"amount": 40})
    assert chat.service.requests == [] and "template" in (await chat.status())["reason"]

    monkeypatch.setenv("TWILIO_WHATSAPP_TEMPLATE", "HX1")
    await chat.client.reply(await chat.id(), "Your bill\nis due.")
    [template] = chat.service.sent
    assert (template.fields["ContentSid"], template.text) == ("HX1", "Your bill is due.")
    await chat.say("hello")
    assert "Body" in chat.service.sent[-1].fields


async def test_a_stranger_is_refused_once_and_a_numbers_next_owner_starts_afresh(line):
    owners = {"+15555550101": "c1"}

    async def customer_of(phone):
        return {"customer": owners.get(phone)}

    chat = await line("sms", trusted=customer_of)
    for expected in ([chat.channel.refusal], []):
        assert await chat.say("I want to return order 4523", sender=chat.service.stranger) == expected
    assert await ledger.listing(chat.client) == []

    await chat.say("I want to return order 4522")
    first, owners["+15555550101"] = await chat.id(), "c2"
    [answer] = await chat.say(files=[chat.service.keep(PHOTO)])
    assert "4522" not in answer and await chat.id() != first


@pytest.mark.slow
async def test_strangers_are_refused_once_they_have_spent_the_days_budget(line, model):
    chat = await line("slack", copy, anonymous_budget=0.000001)
    await chat.say("could I have a copy of those terms?", sender="U0000007")
    assert model.requests
    calls = len(model.requests)
    assert await chat.say("and I as well, please", sender="U0000008") == [chat.channel.refusal]
    assert len(model.requests) == calls


async def test_outside_the_conversation_nothing_keeps_the_number_or_the_words(line, onlyif_home):
    chat = await line("sms")
    await chat.say("I want to return order 4522, it crackles")
    await chat.client.store.erase(await chat.id())
    runs = [run async for run in chat.client.temporal.list_workflows()]
    kept = [run.id.encode() for run in runs]
    for run in runs:
        if run.id != await chat.id():
            history = await chat.client.temporal.get_workflow_handle(run.id).fetch_history()
            kept += [event.SerializeToString() for event in history.events]
    kept += [
        str(file).encode() + file.read_bytes()
        for file in (onlyif_home / "store").rglob("*")
        if file.is_file()
    ]
    assert len(runs) == 2 and not re.search(rb"5555550101|crackles", b" ".join(kept))


async def test_a_file_that_cannot_be_used_is_named_and_the_words_still_count(line):
    chat = await line("slack")
    notice, question = await chat.say("I want to return order 4522", files=[chat.service.keep(b"\0\1\2\3\4")])
    assert "photo.png" in notice and "not an image" in notice and "photo" in question
    assert "20,000" in (await chat.say("x" * 20_001))[0]


async def test_a_file_goes_to_slack_as_an_upload(line):
    chat = await line("slack", copy)
    await chat.say("hello")
    assert chat.service.shared == [("D00000001", "terms.html", b"<h1>Terms</h1>")]


async def test_a_file_goes_by_sms_as_a_link_that_ends_with_the_conversation(line):
    chat = await line("sms", copy)
    path = (await chat.say("hello"))[-1].removeprefix("terms.html: https://shop.example/support")
    response = await chat.http.get(path)
    assert response.content == b"<h1>Terms</h1>" and "attachment" in response.headers["content-disposition"]
    assert (await chat.http.get(path[:-32] + "0" * 32)).status_code == 404
    await chat.client.store.erase(await chat.id())
    assert (await chat.http.get(path)).status_code == 404


async def test_slacks_handshake_is_answered_and_what_cannot_be_served_is_refused(line, monkeypatch, caplog):
    chat = await line("slack")
    handshake = chat.service.hook({"type": "url_verification", "challenge": "abc"})
    assert (await chat.post(handshake)).text == "abc"
    assert (await chat.post(chat.service.hook([1]))).status_code == 400
    assert (await chat.http.post("/channels/pigeon")).status_code == 404
    monkeypatch.delenv("SLACK_SIGNING_SECRET")
    assert (await chat.post(handshake)).status_code == 503 and "SLACK_SIGNING_SECRET" in caplog.text


@pytest.mark.slow
def test_serve_and_doctor_name_the_variable_that_a_channel_lacks(onlyif_env, shop, stand_in, monkeypatch):
    service = stand_in("slack")
    monkeypatch.delenv("SLACK_SIGNING_SECRET")
    fault = "slack cannot work. Set SLACK_SIGNING_SECRET."
    assert fault in " ".join(shop.run("doctor").stdout.split())

    server = shop.spawn("starter.py", "serve", "--port", "0")
    assert fault in next(text for text in server.stdout if text.startswith("Channel: slack"))
    url = next(found[1] for text in server.stdout if (found := re.match(r"API: (.*)/openapi", text)))
    hook = service.message("hello")
    assert httpx2.post(f"{url}/channels/slack", content=hook.body, timeout=60).status_code == 503
    server.terminate()
    assert "is not set up. Set SLACK_SIGNING_SECRET" in "".join(filter(None, server.communicate()))
