"""Stand-ins for the messaging services, on loopback, written from their documentation.

They sign webhooks by the documented recipes and not with the SDKs, so that each checks the other.
"""

import base64
import hashlib
import hmac
import itertools
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

FORM = "application/x-www-form-urlencoded"
# In place of a status: take the text, then close the connection without a word.
HANG_UP = "hang up"


@dataclass
class Hook:
    """A webhook, ready to be posted as often as a test likes."""

    channel: str
    body: bytes
    headers: dict


@dataclass
class Text:
    to: str
    text: str
    fields: dict = field(default_factory=dict)
    at: float = field(default_factory=time.monotonic)


class Host:
    """Serves `files`, and records every request."""

    def __init__(self):
        self.requests, self.files, self.numbers = [], {}, itertools.count(1)
        # What happens to the next texts: None for success, a status, or HANG_UP. Then `usual`.
        self.script, self.usual = deque(), None
        self.sent, self.refused = [], []
        host = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                host.requests.append((self.path, self.headers))
                if not (answer := host.answer(self.path, self.headers, body)):
                    return
                status, headers, content = answer
                if isinstance(content, dict):
                    headers, content = (
                        {"Content-Type": "application/json", **headers},
                        json.dumps(content).encode(),
                    )
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, headers, body):
        return self.files.get(path, (404, {}, b""))

    def take(self, text, accepted, refusal):
        outcome = self.script.popleft() if self.script else self.usual
        if outcome in (None, HANG_UP):
            self.sent.append(text)
            return None if outcome else accepted
        self.refused.append(text)
        return refusal(outcome)

    @property
    def texts(self):
        return [text.text for text in self.sent]


class TwilioService(Host):
    name, customer, stranger = "twilio", "+15555550101", "+15555550199"
    account, token, number = "AC" + "1" * 32, "the-auth-token", "+15555550100"
    # As Twilio knows it. The application is behind a proxy, and sees another.
    webhook_url = "https://shop.example/support/channels/twilio"

    @property
    def variables(self):
        names = ["ACCOUNT_SID", "AUTH_TOKEN", "NUMBER", "WEBHOOK_URL", "API_URL"]
        values = [self.account, self.token, self.number, self.webhook_url, self.url]
        return {f"TWILIO_{name}": value for name, value in zip(names, values, strict=True)}

    def hook(self, form, secret=None, algorithm=hashlib.sha1):
        form = {"AccountSid": self.account, "ApiVersion": "2010-04-01", **form}
        signed = self.webhook_url + "".join(name + form[name] for name in sorted(form))
        signature = base64.b64encode(hmac.digest((secret or self.token).encode(), signed.encode(), algorithm))
        headers = {"Content-Type": FORM, "X-Twilio-Signature": signature.decode()}
        return Hook(self.name, urlencode(form).encode(), headers)

    def message(self, text="", *, sender=None, files=(), secret=None, algorithm=hashlib.sha1, **more):
        sender = sender or self.customer
        form = {"MessageSid": f"SM{next(self.numbers):032x}", "SmsStatus": "received", "Body": text}
        form |= {"From": sender, "To": sender.partition("+")[0] + self.number, "NumMedia": str(len(files))}
        for number, url in enumerate(files):
            form |= {f"MediaUrl{number}": url, f"MediaContentType{number}": "image/png"}
        return self.hook(form | more, secret, algorithm)

    def status(self, text, status, code=None):
        form = {"MessageSid": text.fields["sid"], "MessageStatus": status, "SmsStatus": status}
        return self.hook(form | {"To": text.to, "From": self.number} | ({"ErrorCode": code} if code else {}))

    def keep(self, data=None, *, at=None):
        """A file's URL needs the account's credentials, and redirects to one that refuses them."""
        number = next(self.numbers)
        path = f"/2010-04-01/Accounts/{self.account}/Messages/MM{number:032x}/Media/ME{number:032x}"
        self.files[path] = 307, {"Location": at or f"{self.url}/cdn/{number}"}, b""
        self.files[f"/cdn/{number}"] = 200, {"Content-Type": "image/png"}, data
        return self.url + path

    def answer(self, path, headers, body):
        basic = "Basic " + base64.b64encode(f"{self.account}:{self.token}".encode()).decode()
        if headers.get("Authorization") != (None if path.startswith("/cdn/") else basic):
            return self._error(401, 20003)
        if path != f"/2010-04-01/Accounts/{self.account}/Messages.json":
            return super().answer(path, headers, body)
        form = dict(parse_qsl(body.decode())) | {"sid": f"SM{next(self.numbers):032x}"}
        if len(form.get("Body", "").encode("utf-16-le")) > 2 * 1600:
            return self._error(400, 21617)
        if not (form.get("Body") or form.get("ContentSid")):
            return self._error(400, 21602)
        if form["To"].startswith("whatsapp:") != form["From"].startswith("whatsapp:"):
            return self._error(400, 21910)
        text = Text(form["To"], form.get("Body") or json.loads(form["ContentVariables"])["1"], form)
        accepted = 201, {}, {"sid": form["sid"], "status": "queued"}
        return self.take(text, accepted, lambda status: self._error(status, {400: 21610}.get(status)))

    def _error(self, status, code=None):
        body = {"code": code or 20000 + status, "message": "It was refused.", "status": status}
        return status, {"Retry-After": 1} if status == 429 else {}, body


class WhatsAppService(TwilioService):
    customer, stranger = "whatsapp:+15555550101", "whatsapp:+15555550199"


class SlackService(Host):
    name, customer, stranger = "slack", "U00000001", "U00000099"
    secret, token, bot = "the-signing-secret", "xoxb-stand-in", "U0000BOT"

    def __init__(self):
        super().__init__()
        self.uploads, self.shared = {}, []

    @property
    def variables(self):
        api = f"{self.url}/api/"
        return {"SLACK_SIGNING_SECRET": self.secret, "SLACK_BOT_TOKEN": self.token, "SLACK_API_URL": api}

    def hook(self, payload, secret=None, age=0):
        body, now = json.dumps(payload).encode(), str(int(time.time() - age))
        signature = hmac.digest((secret or self.secret).encode(), f"v0:{now}:".encode() + body, "sha256")
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature.hex()}"}
        return Hook(self.name, body, headers | {"Content-Type": "application/json"})

    def message(self, text="", *, sender=None, files=(), secret=None, age=0, **more):
        event = {"type": "message", "channel": "D0000001", "channel_type": "im", "text": text}
        event |= {"user": sender or self.customer, "ts": f"{time.time():.6f}"}
        if files:
            shared = [{"id": "F1", "name": "photo.png", "url_private_download": url} for url in files]
            event |= {"subtype": "file_share", "files": shared}
        envelope = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self.numbers)}"}
        envelope |= {"authorizations": [{"user_id": self.bot, "is_bot": True}], "event": event | more}
        return self.hook(envelope, secret, age)

    def keep(self, data=None, *, at=None):
        path = f"/files-pri/T1-F{next(self.numbers)}/download/photo.png"
        self.files[path] = (302, {"Location": at}, b"") if at else (200, {"Content-Type": "image/png"}, data)
        return self.url + path

    def answer(self, path, headers, body):
        if path.startswith("/upload/"):
            self.uploads[path.rpartition("/")[2]] = body
            return 200, {}, b"OK"
        if headers.get("Authorization") != f"Bearer {self.token}":
            if path.startswith("/api/"):
                return 200, {}, {"ok": False, "error": "invalid_auth"}
            return 200, {"Content-Type": "text/html"}, b"<html>Sign in to your workspace</html>"
        is_json = headers.get("Content-Type", "").startswith("application/json")
        fields = json.loads(body) if is_json else dict(parse_qsl(body.decode()))
        match path:
            case "/api/chat.postMessage":
                accepted = 200, {}, {"ok": True, "channel": "D0000001", "ts": f"{time.time():.6f}"}
                return self.take(Text(fields["channel"], fields["text"], fields), accepted, self._error)
            case "/api/conversations.open":
                return 200, {}, {"ok": True, "channel": {"id": "D" + fields["users"][1:]}}
            case "/api/files.getUploadURLExternal":
                return 200, {}, {"ok": True, "file_id": "F9", "upload_url": f"{self.url}/upload/F9"}
            case "/api/files.completeUploadExternal":
                [file] = json.loads(fields["files"])
                self.shared.append((fields["channel_id"], file["title"], self.uploads[file["id"]]))
                return 200, {}, {"ok": True, "files": [file]}
        return super().answer(path, headers, body)

    def _error(self, status):
        if status == 429:
            return 429, {"Retry-After": 1}, {"ok": False, "error": "ratelimited"}
        return (200, {}, {"ok": False, "error": "channel_not_found"}) if status == 400 else (status, {}, b"")


class ChatwootService(Host):
    """One conversation in a website's inbox, whose visitor has signed in as c1."""

    name, customer, stranger = "chatwoot", "42/c1", "43/"
    secret, token, inbox, source_id = "the-webhook-secret", "the-bots-token", "Channel::WebWidget", "3f2a"

    def __init__(self):
        super().__init__()
        self.status, self.notes, self.shared = "pending", [], []

    @property
    def variables(self):
        names = ["URL", "ACCOUNT_ID", "BOT_TOKEN", "WEBHOOK_SECRET"]
        values = [f"{self.url}/", "7", self.token, self.secret]
        return {f"CHATWOOT_{name}": value for name, value in zip(names, values, strict=True)}

    def hook(self, payload, secret=None, age=0):
        body, now = json.dumps({"account": {"id": 7}} | payload).encode(), str(int(time.time() - age))
        signature = hmac.digest((secret or self.secret).encode(), f"{now}.".encode() + body, "sha256")
        headers = {"X-Chatwoot-Timestamp": now, "X-Chatwoot-Signature": f"sha256={signature.hex()}"}
        return Hook(self.name, body, headers | {"X-Chatwoot-Delivery": str(next(self.numbers))})

    def conversation(self, sender=None):
        """A visitor who has not signed in claims to be c1 all the same."""
        number, _, known_as = (sender or self.customer).partition("/")
        contact = {"identifier": known_as or "c1", "phone_number": "+15555550101", "type": "contact"}
        return {
            "id": int(number),
            "status": self.status,
            "channel": self.inbox,
            "updated_at": time.time(),
            "contact_inbox": {"source_id": self.source_id},
            "meta": {"sender": contact, "hmac_verified": bool(known_as)},
        }

    def _new_message(self):
        return {"id": next(self.numbers), "created_at": datetime.now(UTC).isoformat(), "private": False}

    def message(self, text="", *, sender=None, files=(), secret=None, age=0, **more):
        message = self._new_message() | {"event": "message_created", "message_type": "incoming"}
        message |= {
            "content": text or None,
            "content_attributes": {},
            "conversation": self.conversation(sender),
        }
        attached = (
            {"attachments": [{"file_type": "image", "data_url": url} for url in files]} if files else {}
        )
        return self.hook(message | attached | more, secret, age)

    def update(self, text, **attributes):
        """Of one of the bot's own messages."""
        attributes |= text.fields.get("content_attributes", {})
        message = text.fields | {"content_attributes": attributes, "sender": {"type": "agent_bot"}}
        return self.hook(message | {"event": "message_updated", "conversation": self.conversation()})

    def press(self, text, title):
        items = text.fields["content_attributes"]["items"]
        return self.update(text, submitted_values=[item for item in items if item["title"] == title])

    def move(self, status):
        self.status = status
        return self.hook(self.conversation() | {"event": "conversation_status_changed"})

    def keep(self, data=None, *, at=None):
        number = next(self.numbers)
        path = f"/rails/active_storage/blobs/redirect/{number}/photo.png"
        self.files[path] = 302, {"Location": at or f"{self.url}/rails/active_storage/disk/{number}"}, b""
        self.files[f"/rails/active_storage/disk/{number}"] = 200, {"Content-Type": "image/png"}, data
        return self.url + path

    def answer(self, path, headers, body):
        if not path.startswith("/api/v1/accounts/7/conversations/"):
            return super().answer(path, headers, body)
        if headers.get("api_access_token") != self.token:
            return 401, {}, {"error": "Invalid Access Token"}
        number, action = path.split("/")[-2:]
        if headers["Content-Type"].startswith("multipart/"):
            form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                if part.get_param("name", header="Content-Disposition") == "attachments[]":
                    self.shared.append((part.get_filename(), part.get_payload(decode=True)))
            return 200, {}, {}
        fields = json.loads(body)
        if action == "toggle_status":
            self.status = fields["status"]
        elif not fields["content"]:
            return 422, {}, {"error": "The message is empty"}
        elif fields.get("private"):
            self.notes.append(fields["content"])
        else:
            to = next(one for one in (self.customer, self.stranger) if one.startswith(f"{number}/"))
            text = Text(to, fields["content"], self._new_message() | fields)
            return self.take(text, (200, {}, {}), lambda status: (status, {"Retry-After": 1}, {}))
        return 200, {}, {}


class TelegramService(Host):
    name, customer = "telegram", "1001"

    @property
    def variables(self):
        return {"TELEGRAM_API_URL": self.url, "TELEGRAM_TOKEN": "12:ab", "TELEGRAM_SECRET": "the-secret"}

    def message(self, text="", *, files=(), secret="the-secret"):
        message = {"chat": {"id": int(self.customer), "type": "private"}}
        message |= {"photo": [{"file_id": "thumbnail"}, {"file_id": files[0]}]} if files else {"text": text}
        body = json.dumps({"update_id": next(self.numbers), "message": message}).encode()
        return Hook(self.name, body, {"X-Telegram-Bot-Api-Secret-Token": secret})

    def keep(self, data):
        self.files["/file/bot12:ab/photos/large.jpg"] = 200, {}, data
        return "large"

    def answer(self, path, headers, body):
        if path == "/bot12:ab/getFile":
            return 200, {}, {"ok": True, "result": {"file_path": f"photos/{json.loads(body)['file_id']}.jpg"}}
        if path == "/bot12:ab/sendMessage":
            fields = json.loads(body)
            text, accepted = Text(fields["chat_id"], fields["text"]), (200, {}, {"ok": True, "result": {}})
            return self.take(text, accepted, lambda status: (status, {}, {"ok": False}))
        return super().answer(path, headers, body)
