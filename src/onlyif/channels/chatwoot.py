"""Chatwoot, as the agent bot of an inbox. The bot has the conversations that are pending there."""

import hmac
import json
import mimetypes
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from onlyif import limits
from onlyif.channels.channel import Channel
from onlyif.channels.opting import FAREWELL, kind_of
from onlyif.channels.seam import File, Holder, Incoming, NotSent, Recipient, Webhook
from onlyif.engine.records import Outgoing
from onlyif.errors import InputError, Unavailable
from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow

Json = dict[str, Any]

SIGNATURE_SECONDS = 300
NOTE_CHARS = 100_000
# Any other status, such as open or snoozed, is an agent's.
HOLDERS: dict[str, Literal["bot", "agent", "nobody"]] = {"pending": "bot", "resolved": "nobody"}
STATUS_EVENTS = ("conversation_status_changed", "conversation_opened", "conversation_resolved")
WEBSITE = "Channel::WebWidget"
PHONES = ("Channel::Whatsapp", "Channel::TwilioSms", "Channel::Sms")
# Chatwoot fills in {{ }} and {% %} from its records, and shows [a](b) as a link, an image or a mention.
MARKUP = re.compile(r"(?<=\{)(?=[{%])|(?<=\])(?=[(:])")
WORD_JOINER = "\u2060"


class Chatwoot(Channel):
    """`Chatwoot(returns, trusted=customer_by_identifier)`.

    An address is a conversation's number in Chatwoot, then a slash and whoever is known to be writing: 42/c1.
    `trusted` gets only the part after the slash. `yes_no` labels a confirmation's buttons.
    """

    needs = ("url", "account_id", "bot_token", "webhook_secret")
    # After a 503, Chatwoot gives up at once.
    retry_status = 500
    farewell = FAREWELL
    has_agents = True

    def __init__(
        self,
        flow: Flow,
        *,
        yes_no: tuple[str, str] = ("Yes", "No"),
        refusal: str | None = "A colleague will reply here.",
        **options: Any,
    ) -> None:
        super().__init__(flow, refusal=refusal, **options)
        self.yes_no = yes_no

    @property
    def _host(self) -> str:
        return self.required("url").rstrip("/")

    def verify(self, webhook: Webhook) -> bool:
        secret, stamp = self.required("webhook_secret"), webhook.headers.get("X-Chatwoot-Timestamp", "")
        if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > SIGNATURE_SECONDS:
            return False
        expected = hmac.digest(secret.encode(), f"{stamp}.".encode() + webhook.body, "sha256").hex()
        given = webhook.headers.get("X-Chatwoot-Signature", "")
        return hmac.compare_digest(given.encode(), f"sha256={expected}".encode())

    def read(self, webhook: Webhook) -> Iterator[Incoming]:
        body = json.loads(webhook.body)
        # Each account numbers its conversations from 1, so the reply would go to somebody else.
        if "account" in body and str(body["account"]["id"]) != self.required("account_id"):
            raise Unavailable("It is from another Chatwoot account than the one that the channel is set to.")
        if body["event"] in STATUS_EVENTS:
            moved = f"{body['status']} {_holder(body).at}"
            yield Incoming(id=moved, kind="moved", **_whose(body))
        elif body["event"] in ("message_created", "message_updated") and not body.get("private"):
            attributes = body.get("content_attributes") or {}
            if body["message_type"] == "incoming":
                yield from _written(body, attributes)
            elif (body.get("sender") or {}).get("type") == "agent_bot":
                yield from _news_of_ours(body, attributes)
            elif body["event"] == "message_created" and body["message_type"] == "outgoing":
                written, whose = _seconds(body["created_at"]), _whose(body["conversation"])
                yield Incoming(id=str(body["id"]), kind="agent_wrote", written=written, **whose)

    def media_sources(self) -> Mapping[str, Mapping[str, str]]:
        return {prefix: {} for prefix in (f"{self._host}/rails/active_storage", *self.listed("files_url"))}

    def clean(self, address: str) -> str:
        if not (found := re.fullmatch(r"#?([1-9][0-9]*)\s*(?:/\s*(.*))?", address.strip())):
            raise InputError(
                "The address is not a Chatwoot conversation. Write its number and the contact's verified "
                "identifier or phone number, as 42/c1, or only 42 for a visitor."
            )
        return f"{found[1]}/{found[2] or ''}"

    async def identify(self, sender: str) -> dict[str, Any]:
        known_as = sender.partition("/")[2]
        return await super().identify(known_as) if known_as else {}

    async def send(self, to: Recipient, message: Outgoing) -> None:
        fields: Json = {"content": _as_text(message.text), "message_type": "outgoing"}
        # Other inboxes do not tell which message's button was pressed, so an old yes could pass for new.
        if to.via == WEBSITE and (buttons := self._buttons(message)):
            listed = "".join(f"\n{number}. {one.label}" for number, one in enumerate(message.choices, 1))
            fields["content"] = _as_text(message.text.removesuffix(listed))
            fields |= {"content_type": "input_select", "content_attributes": {"items": buttons}}
        await self._post(to, "messages", json=fields)

    def _buttons(self, message: Outgoing) -> list[Json]:
        """A button's value holds the parts of the message that pressing it sends."""
        meanings: list[tuple[str, Json]] = [
            (one.label, {"picks": {message.name: one.value}}) for one in message.choices
        ]
        if message.kind == "confirm":
            meanings = [(self.yes_no[0], {"text": "yes"}), (self.yes_no[1], {"text": "no"})]
        return [
            {"title": label, "value": json.dumps({"answers": message.question, **meaning})}
            for label, meaning in meanings
        ]

    async def send_file(self, to: Recipient, name: str, data: bytes, link: str) -> None:
        file = (name, data, mimetypes.guess_type(name)[0] or "application/octet-stream")
        await self._post(to, "messages", data={"message_type": "outgoing"}, files={"attachments[]": file})

    async def pass_to_agents(self, to: Recipient, note: str) -> None:
        # First, because it can safely be repeated if the note has to be tried again.
        if not (to.holder and to.holder.who == "agent"):
            await self._post(to, "toggle_status", may_repeat=True, json={"status": "open"})
        fields = {"content": _as_text(note[:NOTE_CHARS]), "message_type": "outgoing", "private": True}
        await self._post(to, "messages", json=fields)

    async def _post(self, to: Recipient, action: str, *, may_repeat: bool = False, **body: Any) -> None:
        import httpx2

        account, conversation = self.required("account_id"), int(to.address.partition("/")[0])
        url = f"{self._host}/api/v1/accounts/{account}/conversations/{conversation}/{action}"
        headers = {"api_access_token": self.required("bot_token")}
        try:
            async with httpx2.AsyncClient(timeout=limits.CHANNEL_SECONDS) as http:
                response = await http.post(url, headers=headers, **body)
        except httpx2.TransportError as error:
            if may_repeat or isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise NotSent("Chatwoot cannot be reached", retry=True) from None
            raise NotSent.unanswered("Chatwoot") from None
        if not response.is_success:
            cause = f"Chatwoot refused the request, with the status {response.status_code}"
            raise NotSent.by_status(cause, response.status_code, response.headers)


def _written(message: Json, attributes: Json) -> Iterator[Incoming]:
    """What a contact wrote. An edit is a new message, and any other update repeats the old one."""
    if attributes.get("deleted") or (attributes.get("email") or {}).get("auto_reply"):
        return
    text, conversation = message.get("content") or "", message["conversation"]
    urls = [attached.get("data_url") or "" for attached in message.get("attachments", ())]
    yield Incoming(
        id=f"{message['id']} {digest(text)}",
        kind=kind_of(text, by_phone=conversation.get("channel") in PHONES),
        text=text,
        files=[File(name=_file_name(url), url=url) for url in urls],
        written=_seconds(message["created_at"]),
        **_whose(conversation),
    )


def _news_of_ours(message: Json, attributes: Json) -> Iterator[Incoming]:
    """A press of a button, and a failure to deliver, both come as updates of the bot's own message."""
    whose = _whose(message["conversation"])
    if error := attributes.get("external_error"):
        cause = f"Chatwoot could not deliver a text: {str(error)[:200]}"
        yield Incoming(id=f"{message['id']} failed", kind="undelivered", text=cause, **whose)
    # The visitor's browser writes `submitted_values`, so only a value that we offered counts.
    submitted = attributes.get("submitted_values")
    pressed = [one.get("value") for one in submitted if isinstance(one, dict)] if submitted else []
    for button in attributes.get("items") or ():
        if button["value"] in pressed[:1]:
            yield Incoming(
                id=f"{message['id']} {digest(button['value'])}",
                written=_seconds(message["created_at"]),
                **json.loads(button["value"]),
                **whose,
            )


def _whose(conversation: Json) -> Json:
    sender = f"{int(conversation['id'])}/{_known_as(conversation)}"
    return {"sender": sender, "via": conversation.get("channel") or "", "holder": _holder(conversation)}


def _known_as(conversation: Json) -> str:
    """Only what the contact cannot choose: a visitor can type any name, address or number."""
    if conversation.get("channel") in PHONES:
        source = str(conversation["contact_inbox"]["source_id"]).removeprefix("whatsapp:")
        return f"+{source}" if source.isdecimal() else source
    meta = conversation["meta"]
    return str(meta["sender"].get("identifier") or "") if meta.get("hmac_verified") is True else ""


def _holder(conversation: Json) -> Holder:
    return Holder(who=HOLDERS.get(conversation["status"], "agent"), at=_seconds(conversation["updated_at"]))


def _seconds(moment: str | float) -> float:
    return datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment


def _file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2]) or "attachment"


def _as_text(text: str) -> str:
    """A character that does not show keeps a customer's or a model's words from being read as markup."""
    return MARKUP.sub(WORD_JOINER, text)
