"""Chatwoot against a stand-in: buttons, files, and who has the conversation."""

import json
from typing import Annotated

import pytest
from starlette.datastructures import Headers

from onlyif import InputError, State, Step, Trusted, ask, conversation, effect, finish, ledger
from onlyif.channels import Recipient, Webhook
from onlyif.engine.records import Outgoing
from tests.channels.conftest import PAID, bill, copy
from workflows.channels import chatwoot


class Seat(State):
    customer: Annotated[str | None, Trusted] = None
    row: int | None = None


@conversation(wording={"row": "Where?", "seated": "Row {row}."})
async def seat(state: Seat) -> Step:
    """Choose a seat."""
    if state.row is None:
        return ask("row", choices={1: "Front", 30: "Back"})
    return finish("seated", row=state.row)


@effect()
async def reserve() -> None:
    raise TimeoutError


@conversation(wording={"reserved": "Reserved."})
async def box_office(state: Seat) -> Step:
    """Reserve a seat, at a back end that does not answer."""
    await reserve()
    return finish("reserved")


def webhook(hook):
    return Webhook(hook.body, Headers(hook.headers))


def read(hook):
    return list(chatwoot.read(webhook(hook)))


async def asked_to_pay(line):
    chat = await line("chatwoot", bill)
    await chat.say("hello")
    assert await chat.say("40") == ["Pay 40?"]
    return chat


async def test_choices_are_buttons_and_only_an_offered_value_counts(line):
    chat = await line("chatwoot", seat)
    assert await chat.say("hello") == ["Where?"]
    [question] = chat.service.sent
    made_up = {"title": "Aisle", "value": json.dumps({"picks": {"row": 7}})}
    assert await chat.tell(chat.service.update(question, submitted_values=[made_up])) == []
    [seated] = await chat.tell(chat.service.press(question, "Back"))
    assert seated.startswith("Row 30.")
    assert await chat.tell(chat.service.press(question, "Back")) == []


async def test_an_old_yes_button_does_not_answer_a_later_question(line):
    chat = await asked_to_pay(line)
    old = chat.service.sent[-1]
    assert await chat.say("yes") == ["With a fee?"]
    await chat.tell(chat.service.press(old, "Yes"))
    assert PAID == []
    await chat.tell(chat.service.press(chat.service.sent[-1], "Yes"))
    assert PAID == [40]


async def test_a_button_of_an_erased_conversation_confirms_nothing_in_its_successor(line):
    chat = await asked_to_pay(line)
    old = chat.service.sent[-1]
    await ledger.erase(chat.client, await chat.id())
    await chat.say("hello")
    assert await chat.say("900") == ["Pay 900?"]
    assert "With a fee?" not in await chat.tell(chat.service.press(old, "Yes"))


async def test_on_whatsapp_the_number_says_who_writes_and_choices_are_a_list(line):
    chat = await line("chatwoot", seat)
    service = chat.service
    service.inbox, service.source_id, service.customer = "Channel::Whatsapp", "15555550101", "42/+15555550101"
    assert await chat.say("hello") == ["Where?\n1. Front\n2. Back"]
    assert "content_type" not in service.sent[0].fields
    await chat.tell(service.update(service.sent[0], external_error="131047: Re-engagement message"))
    assert (await chat.status())["status"] == "undelivered"
    assert service.status == "open"
    assert "131047" in service.notes[0]


async def test_a_file_goes_as_an_attachment(line):
    chat = await line("chatwoot", copy)
    await chat.say("hello")
    assert chat.service.shared == [("terms.html", b"<h1>Terms</h1>")]


async def test_a_hand_over_leaves_a_note_and_the_bot_is_silent_until_it_is_handed_back(line):
    chat = await asked_to_pay(line)
    sent_while_pending = chat.service.message("are you there")
    assert len(await chat.say("I want a person")) == 1
    assert chat.service.status == "open"
    [note] = chat.service.notes
    assert "Request: bill" in note
    assert "amount: 40" in note

    await chat.tell(chat.service.move("open"))
    assert await chat.tell(sent_while_pending) == []
    assert await chat.say("yes") == []
    assert await chat.say(files=[chat.service.keep(b"\0\1\2\3")]) == []
    assert (await chat.ledger()).conversation.handed_over

    await chat.tell(chat.service.move("pending"))
    assert not (await chat.ledger()).conversation.handed_over
    assert await chat.say("hello")
    assert (chat.service.status, chat.service.notes, PAID) == ("pending", [note], [])


async def test_an_agent_who_takes_a_conversation_gets_the_note_and_the_bot_goes_on_afterwards(line):
    chat = await asked_to_pay(line)
    # The webhook that told of this was lost.
    chat.service.status = "snoozed"
    assert await chat.say("yes") == []
    assert chat.service.status == "snoozed"
    assert "an agent took the conversation" in chat.service.notes[0]
    assert await chat.tell(chat.service.move("pending")) == ["Pay 40?"]


async def test_resolving_ends_a_hand_over_without_a_word_and_the_bot_takes_the_next_message(line):
    chat = await asked_to_pay(line)
    await chat.say("I want a person")
    late = chat.service.move("open")
    assert await chat.tell(chat.service.move("resolved")) == []
    await chat.tell(late)
    assert not (await chat.ledger()).conversation.handed_over
    chat.service.status = "pending"
    assert len(await chat.say("hello")) == 1
    assert len(chat.service.notes) == 1


async def test_what_the_bot_cannot_take_back_returns_to_the_agents_with_the_reason(line):
    chat = await line("chatwoot", box_office)
    await chat.say("hello")
    assert "Outcome unknown: reserve" in chat.service.notes[0]
    assert await chat.tell(chat.service.move("pending")) == []
    assert chat.service.status == "open"
    assert "Nobody knows whether reserve went through" in chat.service.notes[1]


async def test_a_conversation_that_agents_have_had_from_the_start_is_left_alone(line):
    chat = await line("chatwoot", bill)
    await chat.tell(chat.service.move("open"))
    await chat.say("hello")
    assert chat.service.requests == []
    assert await ledger.listing(chat.client) == []


async def test_a_hand_over_reaches_the_agents_once_even_if_its_text_is_refused(line):
    chat = await asked_to_pay(line)
    chat.service.script += [500, 422]
    assert await chat.say("I want a person") == []
    summary, failure = sorted(chat.service.notes)
    assert "amount: 40" in summary
    assert failure.startswith("Not delivered: Chatwoot refused")
    assert chat.service.status == "open"


async def test_a_visitor_who_only_claims_an_identifier_goes_to_the_agents(line):
    chat = await line("chatwoot")
    assert await chat.say("return order 4523", sender=chat.service.stranger) == [chat.channel.refusal]
    assert chat.service.status == "open"
    assert await ledger.listing(chat.client) == []


async def test_a_webhook_that_cannot_be_taken_gets_the_status_that_chatwoot_retries(
    line, monkeypatch, caplog
):
    chat = await line("chatwoot")
    assert (await chat.post(chat.service.message("hello", account={"id": 8}))).status_code == 500
    assert "another Chatwoot account" in caplog.text


def test_a_signature_lasts_five_minutes(stand_in):
    service = stand_in("chatwoot")
    assert [chatwoot.verify(webhook(service.message("hi", age=age))) for age in (0, 301)] == [True, False]


@pytest.mark.parametrize(
    "other",
    [
        {"message_type": "outgoing", "sender": {"type": "agent_bot"}},
        {"message_type": "template", "sender": None},
        {"private": True},
        {"event": "webwidget_triggered"},
        {"event": "message_updated", "content_attributes": {"deleted": True}},
        {"content_attributes": {"email": {"auto_reply": True}}},
    ],
)
def test_only_what_a_contact_wrote_is_read(stand_in, other):
    service = stand_in("chatwoot")
    assert read(service.hook(json.loads(service.message("yes").body) | other)) == []


def test_an_update_is_a_new_message_only_if_the_text_changed(stand_in):
    service = stand_in("chatwoot")
    hooks = [service.message(text, id=5, event="message_updated") for text in ("4512", "4512", "4521")]
    first, same, edited = (told.id for hook in hooks for told in read(hook))
    assert first == same != edited


async def test_a_text_cannot_read_chatwoots_records_mention_an_agent_or_disguise_a_link(stand_in):
    service = stand_in("chatwoot")
    text, to = (
        "{{contact.email}} {% if x %} [@Bo](mention://user/1/Bo) ![a](https://a.example)",
        service.customer,
    )
    await chatwoot.send(Recipient(address=to), Outgoing(text=text))
    await chatwoot.pass_to_agents(Recipient(address=to), text)
    for posted in (*service.texts, *service.notes):
        assert posted.replace("\u2060", "") == text
        assert not any(markup in posted for markup in ("{{", "{%", "]("))


def test_an_address_is_a_conversation_and_who_writes_in_it():
    assert [chatwoot.clean(typed) for typed in (" #42 / Ann/B ", "42")] == ["42/Ann/B", "42/"]
    with pytest.raises(InputError, match="as 42/c1"):
        chatwoot.clean("../contacts")


@pytest.mark.parametrize("agent", ["writes", "takes it and resolves it"])
async def test_a_yes_after_an_agent_has_stepped_in_confirms_nothing(line, agent):
    chat = await asked_to_pay(line)
    if agent == "writes":
        wrote = {"message_type": "outgoing", "sender": {"type": "user"}}
        await chat.tell(chat.service.hook(json.loads(chat.service.message("A voucher?").body) | wrote))
    else:
        await chat.tell(chat.service.move("open"))
        await chat.tell(chat.service.move("resolved"))
        chat.service.status = "pending"
    assert (await chat.say("yes"))[0].endswith("Pay 40?")
    assert await chat.say("yes") == ["With a fee?"]


async def test_a_yes_that_overtakes_the_agents_message_that_it_answers_confirms_nothing(line):
    chat = await asked_to_pay(line)
    wrote = {"message_type": "outgoing", "sender": {"type": "user"}}
    agents = chat.service.hook(json.loads(chat.service.message("Are you Ann?").body) | wrote)

    await chat.client.stop_worker()
    await chat.post(chat.service.message("yes"))
    await chat.post(agents)
    chat.client.start_worker()
    await chat.settled()

    assert chat.service.texts[-1].endswith("Pay 40?")


async def test_the_confirmation_is_not_put_again_while_an_agent_goes_on_asking(line, monkeypatch):
    chat = await asked_to_pay(line)

    async def agent_asks(*_):
        wrote = {"message_type": "outgoing", "sender": {"type": "user"}}
        await chat.post(chat.service.hook(json.loads(chat.service.message("And Lisbon?").body) | wrote))

    await agent_asks()
    with monkeypatch.context() as patch:
        patch.setattr("onlyif.channels.sending._let_them_finish", agent_asks)
        assert await chat.say("yes") == []
    assert (await chat.say("yes"))[0].endswith("Pay 40?")
