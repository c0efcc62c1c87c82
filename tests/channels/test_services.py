"""Each service's own rules, which need no Temporal."""

import hashlib
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.datastructures import Headers

from onlyif import DefinitionError, InputError, Settings, State, Step, Unavailable, finish, job, limits
from onlyif.channels import File, NotSent, Recipient, Slack, Twilio, Webhook
from onlyif.channels.senders import Sender
from onlyif.channels.sending import send_reply, split
from onlyif.engine.records import Outgoing
from onlyif.store import Store
from tests.channels.conftest import PHOTO, ROOT
from workflows.channels import chatwoot, slack, twilio
from workflows.returns import returns

each_sdk = pytest.mark.parametrize(
    ("name", "channel"), [("sms", twilio), ("slack", slack), ("chatwoot", chatwoot)]
)


def webhook(hook):
    return Webhook(hook.body, Headers(hook.headers))


@settings(derandomize=True, deadline=None)
@given(st.text(st.sampled_from("ab .\né😀"), max_size=200), st.integers(2, 40))
def test_a_split_text_loses_only_white_space_and_every_part_fits(text, chars):
    parts = split(text, chars)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(0 < len(part.encode("utf-16-le")) <= 2 * chars for part in parts)


def test_a_text_is_cut_between_sentences_rather_than_words():
    assert split("One two three. Four five six", 22) == ["One two three.", "Four five six"]
    assert split("One two three four", 13) == ["One two three", "four"]


@pytest.mark.parametrize(
    ("text", "by_sms", "on_whatsapp"),
    [
        (" stop\n", "stop", "stop"),
        ("Unsubscribe!", "stop", "stop"),
        ("CANCEL", "stop", "message"),
        ("cancel my order", "message", "message"),
        ("Wrong number. Don’t text me again!", "stop", "stop"),
        ("please opt me out", "stop", "stop"),
        ("No more messages", "stop", "stop"),
        ("don't stop texting me", "message", "message"),
        ("Can I opt out of the insurance?", "message", "message"),
        ("don't text me before nine", "message", "message"),
        ("Start", "start", "start"),
        ("yes", "start", "message"),
    ],
)
def test_twilios_keywords(stand_in, text, by_sms, on_whatsapp):
    service = stand_in("sms")
    hooks = [service.message(text, sender=f"{prefix}+15555550101") for prefix in ("", "whatsapp:")]
    assert [told.kind for hook in hooks for told in twilio.read(webhook(hook))] == [by_sms, on_whatsapp]


def test_keywords_that_a_team_has_set_at_twilio_count_too(stand_in):
    service = stand_in("sms")
    assert [told.kind for told in twilio.read(webhook(service.message("ARRET", OptOutType="STOP")))] == [
        "stop"
    ]
    assert list(twilio.read(webhook(service.message("AIDE", OptOutType="HELP")))) == []


def test_twilios_signature_covers_any_text_and_may_use_a_shared_key(stand_in, monkeypatch):
    service = stand_in("sms")
    assert twilio.verify(webhook(service.message("50% + más & 😀\r\n=")))
    monkeypatch.setenv("TWILIO_SIGNING_KEY", "shared")
    hook = service.message("hello", secret="shared", algorithm=hashlib.sha256)
    assert not twilio.verify(webhook(hook))
    hook.headers["X-Twilio-Webhooks-Signature-Settings"] = "key=webhooks_sharedkey_1,algorithm=HMAC_SHA256"
    assert twilio.verify(webhook(hook))


@pytest.mark.parametrize("query", ["", "shop=1"])
def test_the_fragment_that_makes_twilio_retry_is_not_part_of_what_it_signs(stand_in, monkeypatch, query):
    service = stand_in("sms")
    service.webhook_url += f"?{query}" if query else ""
    monkeypatch.setenv("TWILIO_WEBHOOK_URL", f"{service.webhook_url}#rc=3&rp=all")
    hook = service.message("hello")
    assert twilio.verify(Webhook(hook.body, Headers(hook.headers), query))
    assert twilio.readiness()[1].endswith(f"{service.webhook_url}#rc=3&rp=all")


def test_a_whatsapp_id_keeps_its_case():
    assert twilio.clean(" WhatsApp:us.1349Ab ") == "whatsapp:US.1349Ab"
    assert twilio.clean("whatsapp:US.ENT.1181") == "whatsapp:US.ENT.1181"


async def test_a_file_on_enterprise_grid_is_fetched_from_the_second_host_with_the_token(
    stand_in, monkeypatch
):
    origin, service = stand_in("slack"), stand_in("slack")
    monkeypatch.setenv("SLACK_FILES_URL", f"{service.url}, {origin.url}")
    assert await slack.download(File(name="photo.png", url=service.keep(at=origin.keep(PHOTO)))) == PHOTO
    for variable in ("SLACK_FILES_URL", "SLACK_API_URL"):
        monkeypatch.delenv(variable)
    assert list(slack.media_sources()) == ["https://files.slack.com", "https://files-origin.slack.com"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("stop", "message"),
        ("Please unsubscribe me", "message"),
        ("revoke", "message"),
        ("unsubscribe me from these messages", "stop"),
        ("stop all messages", "stop"),
    ],
)
def test_in_a_chat_only_words_about_messages_opt_out(stand_in, text, kind):
    assert [told.kind for told in slack.read(webhook(stand_in("slack").message(text)))] == [kind]


def test_a_channel_says_which_variable_or_extra_it_lacks(stand_in, monkeypatch):
    assert slack.readiness() == ("off", "slack is off. Set SLACK_SIGNING_SECRET, SLACK_BOT_TOKEN.")
    stand_in("slack")
    assert slack.readiness() == ("ready", "slack is at /channels/slack.")
    monkeypatch.delenv("SLACK_BOT_TOKEN")
    monkeypatch.setattr(slack, "sdk", ("a_module_that_is_not_installed", "slack"))
    advice = "Set SLACK_BOT_TOKEN. Run `pip install 'onlyif[slack]'`."
    assert slack.readiness() == ("broken", f"slack cannot work. {advice}")


async def test_whatsapps_day_runs_from_the_customers_last_message(stand_in):
    service = stand_in("whatsapp")
    recent, silent = (Recipient(address=service.customer, heard=time.time() - h * 3600) for h in (23, 24))
    await twilio.send(recent, Outgoing(text="In time"))
    with pytest.raises(NotSent, match="template"):
        await twilio.send(silent, Outgoing(text="Too late"))
    assert service.texts == ["In time"]


def test_slack_refuses_a_signature_that_is_over_five_minutes_old(stand_in):
    service = stand_in("slack")
    assert [slack.verify(webhook(service.message("hi", age=age))) for age in (0, 301)] == [True, False]


def test_slack_reads_what_a_person_typed_once_and_nothing_else(stand_in):
    service = stand_in("slack")
    text = f"<@{service.bot}> R&amp;D &amp;lt; &lt;b&gt; <mailto:a@b.example|a@b.example> <https://b.example>"
    events = [service.message(text, ts="1.5", type=type) for type in ("message", "app_mention")]
    first, second = (told for hook in events for told in slack.read(webhook(hook)))
    assert first == second and first.text == "R&D &lt; <b> a@b.example https://b.example"
    for other in ({"bot_id": "B1"}, {"subtype": "message_changed"}, {"channel_type": "channel"}):
        assert list(slack.read(webhook(service.message("yes", **other)))) == []


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (":-1::skin-tone-3:", "👎"),
        ("4522:+1: :no_entry:", "4522👍 ⛔"),
        ("10:100:5 :our_logo:", "10:100:5 :our_logo:"),
    ],
)
def test_slacks_names_for_emoji_are_read_as_the_emoji(stand_in, sent, read):
    assert [told.text for told in slack.read(webhook(stand_in("slack").message(sent)))] == [read]


def test_an_edit_on_slack_is_a_new_message_with_the_time_of_the_original(stand_in):
    service = stand_in("slack")
    old = {"user": service.customer, "ts": "1.5", "text": "4512"}

    def read(**changes):
        hook = service.message(
            subtype="message_changed", ts="9.5", message=old | changes, previous_message=old
        )
        return [(told.id, told.text, told.written) for told in slack.read(webhook(hook))]

    assert read(text="4521", edited={"ts": "9.5"}) == [("D0000001 9.5", "4521", 1.5)]
    assert read(attachments=[{"title": "A preview"}]) == []
    assert read(text="4521", bot_id="B1") == []


async def test_a_text_to_slack_cannot_mention_anyone_or_disguise_a_link(stand_in):
    service = stand_in("slack")
    await slack.send(Recipient(address="U1"), Outgoing(text="<!channel> & <https://a.example|b.example>"))
    assert service.texts == ["&lt;!channel&gt; &amp; &lt;https://a.example|b.example&gt;"]


@each_sdk
async def test_a_service_that_is_down_is_tried_again(stand_in, name, channel):
    service = stand_in(name)
    service.usual = 503
    for _ in ("answering 503", "not listening"):
        with pytest.raises(NotSent) as refusal:
            await channel.send(Recipient(address=service.customer), Outgoing(text="hello"))
        assert refusal.value.retry
        service.close()


@each_sdk
async def test_files_come_only_from_the_services_own_hosts(stand_in, name, channel):
    service, foreign = stand_in(name), stand_in()
    foreign.files["/photo.png"] = 200, {}, PHOTO
    elsewhere = f"{foreign.url}/photo.png"
    # The last is on the foreign host too: all before its @ is a user's name and password.
    for url in (elsewhere, service.keep(at=elsewhere), elsewhere.replace("http://", f"{service.url}@"), ""):
        with pytest.raises(InputError, match="not kept by the messaging service"):
            await channel.download(File(name="photo.png", url=url))
    assert foreign.requests == []
    assert await channel.download(File(name="photo.png", url=service.keep(PHOTO))) == PHOTO


async def test_a_file_that_is_too_large_late_or_a_sign_in_page_is_not_taken(stand_in, monkeypatch):
    service = stand_in("slack")
    photo = File(name="photo.png", url=service.keep(PHOTO))
    with pytest.raises(Unavailable):
        await slack.download(File(name="photo.png", url=f"{service.url}/not-there-yet"))
    monkeypatch.setattr(limits, "ATTACHMENT_BYTES", len(PHOTO) - 1)
    with pytest.raises(InputError, match="larger than"):
        await slack.download(photo)
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-revoked")
    with pytest.raises(InputError, match="did not let me read"):
        await slack.download(photo)


async def test_an_id_is_the_same_in_every_process_and_cannot_be_made_without_the_stores_secret(tmp_path):
    stores = [Store(Settings(home=tmp_path / home)) for home in ("ours", "ours", "theirs")]
    ids = [(await Sender.find(store, "twilio", "+15555550101")).conversation(returns, {}) for store in stores]
    assert ids[0] == ids[1] != ids[2]


async def test_a_question_of_an_erased_conversation_cannot_be_answered_in_its_successor(stand_in, tmp_path):
    service = stand_in("sms")
    sender = await Sender.find(Store(Settings(home=tmp_path)), "twilio", service.customer)
    await send_reply(twilio, sender, "chat", Outgoing(text="Pay?", question="q1"), "key")
    assert (await sender.last_question()).question == "q1"
    await sender.store.mark_erased("chat")
    assert await sender.last_question() is None


def test_a_channel_that_cannot_work_is_refused_when_declared():
    @job()
    async def report(state: State) -> Step:
        return finish("done")

    with pytest.raises(DefinitionError, match="needs a conversation"):
        Slack(report, trusted=dict)
    with pytest.raises(DefinitionError, match="would refuse everyone"):
        Twilio(returns)
    with pytest.raises(InputError, match="country's code"):
        twilio.clean("555 0101")


def test_the_sample_template_has_its_variable_inside_and_room_for_a_whole_part(monkeypatch):
    body = json.loads((ROOT / "deploy/whatsapp-template.json").read_text())["types"]["twilio/text"]["body"]
    before, after = body.split("{{1}}")
    monkeypatch.setenv("TWILIO_WHATSAPP_TEMPLATE", "HX1")
    assert before.strip()
    assert after.strip()
    assert len(before) + twilio.chars + len(after) <= 1024
