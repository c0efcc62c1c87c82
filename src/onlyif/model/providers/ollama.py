"""Ollama, through its own API. Its OpenAI-compatible one silently cuts the start off a long prompt."""

import base64
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx2
from pydantic import BaseModel, NonNegativeInt

from onlyif.flow.calls import Usage
from onlyif.model import failures
from onlyif.model.failures import ProviderError
from onlyif.model.providers import Message, Picture, Provider, Reply, Request, Text, ToolCall, ToolResult
from onlyif.model.providers.schemas import with_bounds_in_words
from onlyif.settings import Settings

# The same for every request, since Ollama loads the model again whenever the size changes.
DEFAULT_WINDOW = 16_384
# Ollama makes a grammar from the schema, and fails on many patterns and on high bounds.
_NOT_IN_GRAMMAR = ("pattern", "minLength", "maxLength", "minItems", "maxItems")
_ERRORS = {
    "exceeds the context length": failures.SMALL_OLLAMA_WINDOW,
    "invalid JSON schema": failures.BAD_SCHEMA,
}


class _Function(BaseModel):
    name: str
    arguments: dict[str, Any] = {}


class _Call(BaseModel):
    id: str = ""
    function: _Function


class _Said(BaseModel):
    role: str = "assistant"
    content: str = ""
    thinking: str = ""
    tool_calls: list[_Call] = []


class _Response(BaseModel):
    message: _Said
    done_reason: str | None = None
    prompt_eval_count: NonNegativeInt = 0
    eval_count: NonNegativeInt = 0

    def reply(self, max_tokens: int) -> Reply:
        calls = [ToolCall(c.id, c.function.name, c.function.arguments) for c in self.message.tool_calls]
        stops: dict[str | None, str] = {
            "stop": "tool_use" if calls else "end_turn",
            "length": "max_tokens" if self.eval_count >= max_tokens else "ollama_window_full",
        }
        usage = Usage(input_tokens=self.prompt_eval_count, output_tokens=self.eval_count)
        return Reply(
            text=self.message.content,
            usage=usage if usage.input_tokens else None,
            stop=stops.get(self.done_reason, self.done_reason),
            calls=calls,
            original=self.message.model_dump(),
        )


class Ollama(Provider):
    key_setting, address_setting = "OLLAMA_API_KEY", "OLLAMA_BASE_URL"

    def __init__(self, settings: Settings) -> None:
        self._window = settings.context_window or DEFAULT_WINDOW
        address = (os.getenv(self.address_setting) or "http://localhost:11434").strip().rstrip("/")
        key = os.getenv(self.key_setting, "").strip()
        self._client = httpx2.AsyncClient(
            base_url=address.removesuffix("/v1"),
            headers={"authorization": f"Bearer {key}"} if key else {},
            # Our caller enforces the timeout of the whole request.
            timeout=httpx2.Timeout(None, connect=5),
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def send(self, request: Request) -> Reply:
        body = self._body(request)
        # Ollama drops the photos that a model cannot see, and lets it answer all the same.
        if any("images" in message for message in body["messages"]) and not await self._sees(request):
            raise ProviderError(failures.CANNOT_SEE)
        answer = await self._post("/api/chat", body, request)
        try:
            return _Response.model_validate(answer).reply(request.max_tokens)
        except ValueError:
            raise ProviderError(replace(failures.NOT_A_MESSAGE, status=200)) from None

    async def _sees(self, request: Request) -> bool:
        about = await self._post("/api/show", {"model": request.model}, request)
        # Older servers do not say.
        return "vision" in about.get("capabilities", ["vision"])

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": request.model,
            "messages": list(_messages(request)),
            "stream": False,
            # Fail, rather than forget the instructions before or during the reply.
            "truncate": False,
            "shift": False,
            "options": {"num_ctx": self._window, "num_predict": request.max_tokens},
        }
        if request.schema:
            body["format"] = with_bounds_in_words(request.schema, *_NOT_IN_GRAMMAR)
        # A model that can think does so unless told otherwise, and one that cannot refuses to be told to.
        if request.effort == "low":
            # gpt-oss cannot stop thinking, and takes only a level.
            body["think"] = "low" if "gpt-oss" in request.model else False
        if request.tools:
            functions = [
                {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in request.tools
            ]
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        return body

    async def _post(self, path: str, body: dict[str, Any], request: Request) -> dict[str, Any]:
        try:
            response = await self._client.post(path, json=body, headers=request.headers)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.UnsupportedProtocol) as error:
            raise ProviderError(failures.UNREACHABLE.saying(error)) from None
        except httpx2.HTTPError:
            raise ProviderError(failures.DISCONNECTED) from None
        try:
            answer = response.json()
        except (ValueError, RecursionError):
            answer = response.text
        if response.is_error:
            known = next((failure for words, failure in _ERRORS.items() if words in response.text), None)
            raise failures.of_status(response.status_code, answer, response.headers, known=known)
        if not isinstance(answer, dict):
            raise ProviderError(replace(failures.NOT_A_MESSAGE, status=response.status_code))
        return answer


def _messages(request: Request) -> Iterator[dict[str, Any]]:
    if request.system:
        yield {"role": "system", "content": request.system}
    if request.schema:
        # Ollama holds the model to the schema but does not show it, so the model cannot tell what to write.
        schema = json.dumps(request.schema, ensure_ascii=False, separators=(",", ":"))
        yield {"role": "system", "content": f"Reply with one JSON object that fits this schema:\n{schema}"}
    for message in request.messages:
        if isinstance(message, Reply):
            yield message.original
        else:
            yield from _parts(message)


def _parts(message: Message) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_name": part.call.name, "content": part.text}
    text = "".join(part.text for part in message.parts if isinstance(part, Text))
    images = [base64.b64encode(part.data).decode() for part in message.parts if isinstance(part, Picture)]
    if images:
        yield {"role": message.role, "content": text, "images": images}
    elif text:
        yield {"role": message.role, "content": text}
