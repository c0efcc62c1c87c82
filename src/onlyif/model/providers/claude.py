"""Claude, from Anthropic, Bedrock or Vertex, through the anthropic SDK."""

import base64
import json
import re
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import anthropic
import httpx2
from pydantic import BaseModel, NonNegativeInt

from onlyif.flow.calls import Usage
from onlyif.model import failures
from onlyif.model.failures import ProviderError, failing_as
from onlyif.model.providers import (
    Message,
    Picture,
    Provider,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
    claude_id,
)
from onlyif.model.providers.schemas import with_typed_choices
from onlyif.settings import Settings

_CACHED = {"cache_control": {"type": "ephemeral"}}
_CLOUDS = {
    "anthropic": ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "bedrock": ("aws.bedrock", "your AWS credentials", "AWS_REGION"),
    "vertex": ("gcp.vertex_ai", "your Google credentials", "CLOUD_ML_REGION"),
}
# Older models refuse some efforts with a 400. They get the nearest that they take, or none.
_OLDER_EFFORTS: dict[str, dict[str, str | None]] = {
    r"claude-(3|haiku-4|sonnet-4(?!-6)|opus-4(?!-[5-8]))": dict.fromkeys(
        ["low", "medium", "high", "xhigh", "max"]
    ),
    r"claude-opus-4-5": {"xhigh": "high", "max": "high"},
    r"claude-(opus|sonnet)-4-6": {"xhigh": "high"},
}
# A refusal before any output is free, but for these.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


class _Tokens(BaseModel):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None

    def usage(self) -> Usage:
        read, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        return Usage(
            input_tokens=self.input_tokens + read + written,
            output_tokens=self.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )


class _Response(BaseModel):
    """What we use of a response. The SDK's own class takes any body without checking it."""

    content: list[dict[str, Any]]
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None
    usage: _Tokens | None = None

    def reply(self, structured: bool) -> Reply:
        texts = [
            str(block["text"]) for block in self.content if block.get("type") == "text" and block.get("text")
        ]
        about = self.stop_details or {}
        unanswered = self.stop_reason == "refusal" and self.usage is not None and not self.usage.output_tokens
        return Reply(
            # A model may write a few words before it thinks, and its JSON after.
            text="\n".join(texts[-1:] if structured else texts),
            usage=self.usage.usage() if self.usage else None,
            stop=self.stop_reason,
            detail=": ".join(str(about[key]) for key in ("category", "explanation") if about.get(key)),
            free=unanswered and about.get("category") not in _BILLED_REFUSALS,
            calls=[
                ToolCall(b["id"], b["name"], b["input"]) for b in self.content if b.get("type") == "tool_use"
            ],
            original=self.content,
        )


class Claude(Provider):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.name, self.key_setting, self.address_setting = _CLOUDS[settings.provider]

    @cached_property
    def client(
        self,
    ) -> anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex:
        options: dict[str, Any] = {"max_retries": 0, "open_telemetry": False}
        if self.settings.provider == "bedrock":
            return anthropic.AsyncAnthropicBedrock(**options)
        if self.settings.provider == "vertex":
            return anthropic.AsyncAnthropicVertex(**options)
        key, url = self.settings.api_key or None, self.settings.base_url or None
        return anthropic.AsyncAnthropic(api_key=key, base_url=url, **options)

    async def aclose(self) -> None:
        if client := vars(self).pop("client", None):
            await client.close()

    async def send(self, request: Request) -> Reply:
        if not self.settings.has_claude:
            raise ProviderError(failures.NO_CLAUDE)
        try:
            response = await self.client.messages.with_raw_response.create(
                model=claude_id(self.settings, request.model),
                max_tokens=request.max_tokens,
                messages=[_message(message, first=not n) for n, message in enumerate(request.messages)],
                extra_headers=request.headers,
                # The SDK refuses a high token limit unless it is given a timeout.
                timeout=httpx2.Timeout(None, connect=min(5, request.timeout / 2)),
                **_options(request),
            )
            body = await response.http_response.aread()
        except (anthropic.APIError, httpx2.HTTPError) as error:
            raise _failure_of(error) from None
        try:
            return _Response.model_validate(json.loads(body)).reply(structured=request.schema is not None)
        except (ValueError, KeyError, RecursionError):
            raise ProviderError(replace(failures.NOT_A_MESSAGE, status=response.status_code)) from None


@lru_cache(maxsize=1024)
def _transformed(schema: str) -> dict[str, Any]:
    return with_typed_choices(anthropic.transform_schema(json.loads(schema)))


@lru_cache(maxsize=1024)
def _nearest_effort(model: str, effort: str) -> str | None:
    older = next((efforts for name, efforts in _OLDER_EFFORTS.items() if re.search(name, model)), {})
    return older.get(effort, effort)


def _options(request: Request) -> dict[str, Any]:
    output: dict[str, Any] = {}
    if request.schema:
        with failing_as(failures.BAD_SCHEMA):
            output["format"] = {"type": "json_schema", "schema": _transformed(json.dumps(request.schema))}
    if effort := request.effort and _nearest_effort(request.model, request.effort):
        output["effort"] = effort
    tools = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in request.tools]
    options = {"output_config": output, "system": request.system, "tools": tools}
    # A request with a system prompt is one turn of a dialogue, and all of it will be sent again.
    return {name: value for name, value in options.items() if value} | (_CACHED if request.system else {})


def _message(message: Message | Reply, first: bool) -> Any:
    if isinstance(message, Reply):
        return {"role": "assistant", "content": message.original}
    if not first and len(message.parts) == 1 and isinstance(only := message.parts[0], Text):
        return {"role": message.role, "content": only.text}
    return {"role": message.role, "content": [_block(part) for part in message.parts]}


def _block(part: Text | Picture | ToolResult) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text} | (_CACHED if part.cached else {})
    if isinstance(part, Picture):
        data = base64.b64encode(part.data).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": data}}
    return {"type": "tool_result", "tool_use_id": part.call.id, "content": part.text, "is_error": part.failed}


def _failure_of(error: Exception) -> ProviderError:
    if isinstance(error, anthropic.APIStatusError):
        return failures.of_status(
            error.status_code, error.body, error.response.headers, error.error_code or ""
        )
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol):
        return ProviderError(failures.UNREACHABLE.saying(error.__cause__))
    return ProviderError(
        failures.TIMEOUT if isinstance(error, anthropic.APITimeoutError) else failures.DISCONNECTED
    )
