"""A local stand-in for the providers' APIs, scripted by prompt, that their real SDKs talk to."""

import asyncio
import inspect
import json
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

from onlyif.testing.billing import PromptCache, messages_of, texts, tokens
from onlyif.testing.dialects import ToolUse as ToolUse
from onlyif.testing.dialects import body_of
from onlyif.testing.readings import as_text, completed, unscripted

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass
class Error:
    """An HTTP error in the API's format. `code` is its `error_code`."""

    status: int
    type: str | None = None
    code: str | None = None
    message: str = "A scripted error."
    headers: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Stop:
    """A reply that ends for the given reason."""

    reason: str | None
    text: Any = ""


class Refusal(Stop):
    def __init__(self) -> None:
        super().__init__("refusal")


class Truncated(Stop):
    def __init__(self, text: Any = '{"') -> None:
        super().__init__("max_tokens", text)


@dataclass
class Raw:
    """Exactly this JSON, whatever was asked."""

    status: int
    body: Any
    headers: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Stall:
    """Wait, then give another reply. With none, give what an unscripted prompt gets."""

    seconds: float
    then: Any = None


class Disconnect:
    """Close the connection without answering."""


class Html:
    """A web page with status 200, as from a proxy or a wrong address."""


@dataclass
class Request:
    # The prompt's name, or "*" for the baseline and callers other than onlyif.
    prompt: str
    body: dict[str, Any]
    headers: dict[str, str]
    path: str
    # What it was billed: nothing for an error, or until it is answered. Input includes cached tokens.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def text(self) -> str:
        """All the text that was sent: the system prompt, every message, and tool results."""
        return "\n".join(texts(messages_of(self.body)))


def _unscripted(request: Request) -> Any:
    reply, name = unscripted(request.prompt, request.text), request.prompt
    missing = Error(400, message=f"No reply is scripted for {name}. Call script({name!r}, ...).")
    return missing if reply is None else reply


class MessagesServer:
    """`with MessagesServer() as server:` listens on loopback. `server.variables` point providers at it."""

    url: str

    def __init__(self, latency: float = 0) -> None:
        # Seconds before every answer.
        self.latency = latency
        # What an `ollama:` model says of itself.
        self.sees_photos = True
        self.requests: list[Request] = []
        self._scripts: dict[str, deque[Any]] = {}
        self.cache = PromptCache()

    def script(self, prompt: str, *replies: Any) -> None:
        """Replace the prompt's replies. They are given in order, and the last one repeats.

        A reply is a dict, a model, text, a fault, or a function from the `Request` to any of these.
        """
        self._scripts[prompt] = deque(replies)

    @property
    def variables(self) -> dict[str, str]:
        keys = dict.fromkeys(
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "OLLAMA_API_KEY"], "scripted"
        )
        addresses = dict.fromkeys(
            ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_BASE_URL"], self.url
        )
        return keys | addresses | {"OPENAI_BASE_URL": f"{self.url}/v1"}

    def calls(self, prompt: str) -> list[Request]:
        return [request for request in self.requests if request.prompt == prompt]

    @property
    def input_tokens(self) -> int:
        return sum(request.input_tokens for request in self.requests)

    @property
    def output_tokens(self) -> int:
        return sum(request.output_tokens for request in self.requests)

    def reset(self) -> None:
        self.latency, self.requests, self._scripts, self.cache = 0, [], {}, PromptCache()
        self.sees_photos = True

    def __enter__(self) -> Self:
        ready: Future[None] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._listen(ready)], daemon=True)
        self._thread.start()
        ready.result(timeout=30)
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _listen(self, ready: Future[None]) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        # Bare streams, which set TCP_NODELAY: a web framework would take CPU from what a benchmark measures.
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set_result(None)
        await self._closing.wait()
        server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                try:
                    name = unquote(headers.get("x-onlyif-prompt", "*"))
                    response = await self._answer(Request(name, json.loads(body), headers, first.split()[1]))
                except Exception as error:
                    response = _error(Error(400, message=f"The request or its script failed: {error!r}"))
                if response is None:
                    break
                writer.write(response)
                await writer.drain()
        writer.close()

    def _next(self, request: Request) -> Any:
        script = self._scripts.get(request.prompt)
        return _unscripted if not script else script.popleft() if len(script) > 1 else script[0]

    async def _answer(self, request: Request) -> bytes | None:
        if request.path == "/api/show":
            # Ollama is asked this before it is sent a photo. It is no model call.
            abilities = ["completion", "vision"] if self.sees_photos else ["completion"]
            return _response(200, as_text({"capabilities": abilities}), "application/json", {})
        reply = self._next(request)
        self.requests.append(request)
        if self.latency:
            await asyncio.sleep(self.latency)
        while isinstance(reply, Stall) or callable(reply) or inspect.isawaitable(reply):
            if isinstance(reply, Stall):
                await asyncio.sleep(reply.seconds)
                reply = _unscripted if reply.then is None else reply.then
            elif isinstance(reply, type):
                reply = reply()
            else:
                reply = reply(request) if callable(reply) else await reply
        match reply:
            case Disconnect():
                return None
            case Html():
                return _response(200, "<html><body>Sign in to continue</body></html>", "text/html", {})
            case Raw():
                return _response(reply.status, as_text(reply.body), "application/json", reply.headers)
            case Error():
                return _error(reply)
            case dict():
                reply = completed(request.prompt, reply)
        request.input_tokens, request.cache_read_tokens, request.cache_write_tokens = self.cache.bill(
            request.body
        )
        return _message(request, reply)


def _message(request: Request, reply: Any) -> bytes:
    if isinstance(reply, ToolUse):
        request.output_tokens = tokens(as_text(reply.input))
        body = body_of(request, "tool_use", reply)
    else:
        stop = reply if isinstance(reply, Stop) else Stop("end_turn", reply)
        request.output_tokens = tokens(text := as_text(stop.text))
        body = body_of(request, stop.reason, text)
    return _response(200, as_text(body), "application/json", {})


def _error(error: Error) -> bytes:
    about: dict[str, Any] = {
        "type": error.type or _ERROR_TYPES.get(error.status, "api_error"),
        "message": error.message,
    }
    if error.code:
        about["details"] = {"error_code": error.code}
    return _response(
        error.status, json.dumps({"type": "error", "error": about}), "application/json", error.headers
    )


def _response(status: int, text: str, media_type: str, headers: Mapping[str, Any]) -> bytes:
    body = text.encode()
    headers = {"content-type": media_type, "content-length": len(body), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Scripted\r\n{head}\r\n".encode() + body
