"""Slack, through its Events API."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.parse import urljoin

from onlyif import limits
from onlyif.channels.channel import Channel
from onlyif.channels.emoji import with_emoji
from onlyif.channels.opting import FAREWELL, kind_of
from onlyif.channels.seam import File, Incoming, NotSent, Recipient, Webhook
from onlyif.engine.records import Outgoing
from onlyif.errors import InputError

# The others are deletions, joins and the like.
WRITTEN = (None, "file_share", "thread_broadcast")
# Slack gives these with the status 200.
PASSING = ("ratelimited", "rate_limited", "service_unavailable")
# On Enterprise Grid, the first redirects to the second, which needs the token too.
FILE_HOSTS = ["https://files.slack.com", "https://files-origin.slack.com"]
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


class Slack(Channel):
    """`Slack(returns, trusted=customer_by_user_id)`. An address is a user's id.

    It reads direct messages and mentions. Replies are always direct, since they hold the customer's records.
    """

    needs = ("signing_secret", "bot_token")
    sdk = ("slack_sdk", "slack")
    farewell = FAREWELL

    def verify(self, webhook: Webhook) -> bool:
        secret = self.required("signing_secret")
        self.require_sdk()
        from slack_sdk.signature import SignatureVerifier

        return SignatureVerifier(secret).is_valid_request(webhook.body, webhook.headers)

    def read(self, webhook: Webhook) -> Iterator[Incoming]:
        body = json.loads(webhook.body)
        event = body.get("event", {})
        direct = event.get("type") == "message" and event.get("channel_type") == "im"
        is_edit = direct and event.get("subtype") == "message_changed"
        message = _edited(event) if is_edit else event
        by_person = "user" in message and not message.get("bot_id") and message.get("subtype") in WRITTEN
        if by_person and (direct or event.get("type") == "app_mention") and "edited" not in event:
            text = message.get("text", "")
            for installed in body.get("authorizations", ()):
                text = text.replace(f"<@{installed['user_id']}>", "")
            text = _as_typed(text)
            yield Incoming(
                # One message can come as two events, each with an id of its own.
                id=f"{event['channel']} {event['ts']}",
                sender=message["user"],
                kind=kind_of(text),
                text=text,
                files=[
                    File(name=file.get("name") or "attachment", url=file.get("url_private_download", ""))
                    for file in event.get("files", ())
                ],
                # An edit has the time of its original, so that it answers no question asked since.
                written=message["ts"],
            )

    def acknowledge(self, webhook: Webhook) -> tuple[str, str]:
        return str(json.loads(webhook.body).get("challenge", "")), "text/plain"

    def media_sources(self) -> Mapping[str, Mapping[str, str]]:
        api = self.setting("api_url")
        hosts = self.listed("files_url") or ([urljoin(api, "/")] if api else FILE_HOSTS)
        return {host: {"Authorization": f"Bearer {self.required('bot_token')}"} for host in hosts}

    def clean(self, address: str) -> str:
        if not re.fullmatch(r"[UW][A-Z0-9]+", typed := address.strip().upper()):
            raise InputError("The address is not a Slack user's id. Write it as U0123ABCD.")
        return typed

    async def send(self, to: Recipient, message: Outgoing) -> None:
        # Escaped and unformatted, so that a text can neither mention anyone nor disguise a link.
        text = message.text.translate(str.maketrans(ESCAPES))
        plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        await asyncio.to_thread(self._call, "chat_postMessage", channel=to.address, text=text, **plain)

    async def send_file(self, to: Recipient, name: str, data: bytes, link: str) -> None:
        opened = await asyncio.to_thread(self._call, "conversations_open", users=to.address)
        direct = opened["channel"]["id"]
        await asyncio.to_thread(self._call, "files_upload_v2", channel=direct, filename=name, file=data)

    def _call(self, method: str, **fields: Any) -> Any:
        self.require_sdk()
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError

        api = self.setting("api_url") or WebClient.BASE_URL
        # The SDK's own retry after a lost connection could repeat a text.
        client = WebClient(self.required("bot_token"), api, timeout=limits.CHANNEL_SECONDS, retry_handlers=[])
        try:
            return getattr(client, method)(**fields)
        except SlackApiError as error:
            response = error.response
            code = str(response.get("error"))[:80]
            status = 429 if code in PASSING else response.status_code
            raise NotSent.by_status(f"Slack refused the text: {code}", status, response.headers) from None
        except URLError:
            raise NotSent("Slack cannot be reached", retry=True) from None
        except (OSError, HTTPException):
            raise NotSent.unanswered("Slack") from None


def _edited(event: dict[str, Any]) -> dict[str, Any]:
    """The message as it now reads, or nothing if its text is the same: a link's preview is a change too."""
    new, old = event.get("message", {}), event.get("previous_message", {})
    return dict(new) if new.get("text") != old.get("text") else {}


def _as_typed(text: str) -> str:
    """Slack wraps addresses as <mailto:a@b.c|a@b.c>, names emoji, and escapes three characters."""
    text = re.sub(r"<([^<>|]*)(?:\|([^<>]*))?>", lambda link: link[2] or link[1], text)
    for character, escaped in reversed(ESCAPES.items()):
        text = text.replace(escaped, character)
    return with_emoji(text).strip()
