"""SMS and WhatsApp, through Twilio."""

import asyncio
import base64
import json
import mimetypes
import re
import time
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, Literal
from urllib.parse import parse_qsl

from onlyif import limits
from onlyif.channels.channel import Channel
from onlyif.channels.opting import kind_of
from onlyif.channels.seam import File, Incoming, NotSent, Recipient, Webhook
from onlyif.engine.records import Outgoing
from onlyif.errors import InputError

WHATSAPP = "whatsapp:"
# WhatsApp takes free text for a day after the customer's last message. The margin is for time in transit.
WINDOW_SECONDS = 24 * 3600 - 300
# Without this on a URL, Twilio does not try a webhook again after an error. It neither sends nor signs it.
RETRIES = "#rc=3&rp=all"
# One who has hidden their number behind a username has an id such as US.1349, in which case matters.
WHATSAPP_ID = re.compile(r"whatsapp:\s*([a-z]{2}(?:\.ent)?\.)([a-z0-9]{1,128})", re.IGNORECASE)
CDN = (
    "https://mms.twiliocdn.com",
    "https://media.twiliocdn.com",
    "https://s3-external-1.amazonaws.com/media.twiliocdn.com",
)


class Twilio(Channel):
    """`Twilio(returns, trusted=customer_by_phone)`. An address is +15555550101 or whatsapp:+15555550101."""

    needs = ("account_sid", "auth_token", "number", "webhook_url")
    sdk = ("twilio", "twilio")

    def setup_hint(self) -> str:
        return f"At Twilio, its webhook must be {self.url}{RETRIES}"

    @property
    def chars(self) -> int:  # type: ignore[override]
        # A template holds 1,024 characters, its own words included.
        return 800 if self.setting("whatsapp_template") else 1600

    @property
    def _api(self) -> str:
        return self.setting("api_url").rstrip("/") or "https://api.twilio.com"

    def verify(self, webhook: Webhook) -> bool:
        token, url = self.setting("signing_key") or self.required("auth_token"), self.url.partition("?")[0]
        self.require_sdk()
        from twilio import request_validator as sdk

        algorithm = sdk.get_signature_algorithm(webhook.headers.get(sdk.SIGNATURE_SETTINGS_HEADER))
        # Twilio signs the URL that it was given, which a proxy may have changed on the way here.
        signed = f"{url}?{webhook.query}" if webhook.query else url
        signature = webhook.headers.get(sdk.SIGNATURE_HEADER, "")
        return bool(sdk.RequestValidator(token).validate(signed, _form(webhook), signature, algorithm))

    def read(self, webhook: Webhook) -> Iterator[Incoming]:
        form = _form(webhook)
        id, status = form["MessageSid"], form.get("MessageStatus", "received")
        if status in ("failed", "undelivered"):
            cause = f"Twilio could not deliver a text: {_explained(form.get('ErrorCode'))}"
            yield Incoming(id=f"{id} failed", sender=form["To"], kind="undelivered", text=cause)
        # Twilio has answered a HELP that it marks.
        elif status == "received" and form.get("OptOutType") != "HELP":
            files = [
                File(name=_file_name(n, form.get(f"MediaContentType{n}", "")), url=form[f"MediaUrl{n}"])
                for n in range(int(form.get("NumMedia", 0)))
            ]
            text = form.get("Body", "")
            yield Incoming(
                id=id, sender=form["From"], via=form["To"], kind=_kind(form), text=text, files=files
            )

    def acknowledge(self, webhook: Webhook) -> tuple[str, str]:
        return "<Response/>", "text/xml"

    def media_sources(self) -> Mapping[str, Mapping[str, str]]:
        account = self.required("account_sid")
        basic = base64.b64encode(f"{account}:{self.required('auth_token')}".encode()).decode()
        own = f"{self._api}/2010-04-01/Accounts/{account}/Messages"
        return {own: {"Authorization": f"Basic {basic}"}} | {prefix: {} for prefix in (self._api, *CDN)}

    def clean(self, address: str) -> str:
        if hidden := WHATSAPP_ID.fullmatch(address.strip()):
            return WHATSAPP + hidden[1].upper() + hidden[2]
        typed = re.sub(r"[^\w+:]", "", unicodedata.normalize("NFKC", address).lower())
        if not re.fullmatch(rf"({WHATSAPP})?\+[1-9][0-9]{{6,14}}", typed):
            raise InputError(
                "The address is not a phone number with its country's code. "
                "Write it as +15555550101 or whatsapp:+15555550101, and a WhatsApp id as whatsapp:US.1349."
            )
        return typed

    async def identify(self, sender: str) -> dict[str, Any]:
        return await super().identify(sender.removeprefix(WHATSAPP))

    async def send(self, to: Recipient, message: Outgoing) -> None:
        content, ours = {"body": message.text}, to.via
        if to.address.startswith(WHATSAPP):
            ours = ours or WHATSAPP + (self.setting("whatsapp_number") or self.required("number"))
            if to.heard is None or time.time() - to.heard > WINDOW_SECONDS:
                content = self._as_template(message.text)
        addresses = {"to": to.address, "from_": ours or self.required("number")}
        await asyncio.to_thread(self._create, **addresses, **content, status_callback=self.url + RETRIES)

    def _as_template(self, text: str) -> dict[str, str]:
        if not (template := self.setting("whatsapp_template")):
            raise NotSent(
                "WhatsApp takes only an approved template once the customer has been silent for 24 hours, "
                "and the channel has none"
            )
        # A variable cannot hold a line break.
        return {"content_sid": template, "content_variables": json.dumps({"1": " ".join(text.split())})}

    def _create(self, **fields: str) -> None:
        self.require_sdk()
        import requests
        from twilio.base.exceptions import TwilioRestException, TwilioServiceException
        from twilio.http.http_client import TwilioHttpClient
        from twilio.rest import Client
        from urllib3.exceptions import MaxRetryError

        # The SDK's errors leave out the response's headers, and so Retry-After.
        headers: dict[str, str] = {}
        hooks = {"response": lambda response, **_: headers.update(response.headers)}
        http = TwilioHttpClient(pool_connections=False, request_hooks=hooks, timeout=limits.CHANNEL_SECONDS)
        client = Client(self.required("account_sid"), self.required("auth_token"), http_client=http)
        client.api.base_url = self._api
        try:
            client.messages.create(**fields)
        except (TwilioRestException, TwilioServiceException) as error:
            cause = f"Twilio refused the text: {_explained(error.code)}"
            raise NotSent.by_status(cause, error.status, headers) from None
        except requests.RequestException as error:
            # That is what requests gives when no connection was made.
            if error.args and isinstance(error.args[0], MaxRetryError):
                raise NotSent("Twilio cannot be reached", retry=True) from None
            raise NotSent.unanswered("Twilio") from None


def _form(webhook: Webhook) -> dict[str, str]:
    return dict(parse_qsl(webhook.body.decode(errors="replace"), keep_blank_values=True))


def _kind(form: dict[str, str]) -> Literal["message", "stop", "start"]:
    if (marked := form.get("OptOutType")) in ("STOP", "START"):
        return "stop" if marked == "STOP" else "start"
    return kind_of(form.get("Body", ""), by_phone=True, by_sms=not form["From"].startswith(WHATSAPP))


def _file_name(number: int, media_type: str) -> str:
    return f"attachment-{number + 1}{mimetypes.guess_extension(media_type) or ''}"


def _explained(code: object) -> str:
    known = {
        "21610": "the customer has opted out",
        "63016": "WhatsApp takes only an approved template after 24 hours of silence",
    }
    meaning = known.get(str(code), f"see https://www.twilio.com/docs/errors/{code}")
    return f"error {code}, {meaning}" if code else "it gave no reason"
