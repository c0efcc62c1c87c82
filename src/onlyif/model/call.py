"""One attempt at a prompt: one HTTP request to Claude. Retries are Temporal's, and repairs the workflow's."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2
from pydantic import BaseModel, NonNegativeInt

from onlyif import telemetry
from onlyif.flow.calls import Attempt, PromptArgs, Result, Usage
from onlyif.flow.prompt import AnyPrompt, version_of
from onlyif.flow.state import Attachment
from onlyif.model import failures
from onlyif.model.failures import Failure
from onlyif.model.images import image_block, photos_in
from onlyif.model.output import read_reply, schema_of, storable
from onlyif.model.prices import cost_of, provider_id
from onlyif.model.template import render_blocks
from onlyif.settings import Settings

Read = Callable[[Attachment], Awaitable[bytes]]
DETAIL_BYTES = 500
# As OpenTelemetry's conventions name them.
PROVIDERS = {"anthropic": "anthropic", "bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}


@dataclass(frozen=True)
class Tried:
    result: Result
    # Whether the same request may yet succeed, and the seconds that the provider asked us to wait.
    retry: bool = False
    retry_after: float | None = None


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


class _Message(BaseModel):
    """What we use of a response. The SDK's own class takes any body without checking it."""

    content: list[dict[str, Any]]
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None
    usage: _Tokens | None = None


class _Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@contextmanager
def _failing_as(failure: Failure) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Failed(failure.saying(f"{type(error).__name__}: {error}")) from None


@cache
def _output_config(prompt: AnyPrompt) -> Any:
    output: type[BaseModel] = prompt.output
    format = {"type": "json_schema", "schema": anthropic.transform_schema(schema_of(output))}
    return {"format": format, "effort": prompt.effort} if prompt.effort else {"format": format}


class Model:
    """The configured provider. It keeps its connections, so make one for each event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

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

    async def call(self, prompt: AnyPrompt, args: PromptArgs, **options: Any) -> Result:
        """All of a prompt's attempts, for a caller outside Temporal. The options are `attempt`'s."""
        tried = await self.attempt(prompt, args, **options)
        while tried.retry and (made := len(tried.result.attempts)) < prompt.attempts:
            await asyncio.sleep(tried.retry_after or 0.25 * 2**made)
            tried = await self.attempt(prompt, args, tried.result.attempts, **options)
        return tried.result

    async def attempt(
        self,
        prompt: AnyPrompt,
        args: PromptArgs,
        earlier: Sequence[Attempt] = (),
        *,
        source: str | None = None,
        model: str | None = None,
        read: Read | None = None,
    ) -> Tried:
        """Whatever goes wrong is in the result. `source` and `model` stand in for the prompt's own."""
        started = time.monotonic()
        model = model or prompt.model_under(self.settings)
        version, failure = None, None
        try:
            with _failing_as(failures.BAD_TEMPLATE):
                version = prompt.version if source is None else version_of(source)
            message = await self._ask(prompt, args, prompt.source if source is None else source, model, read)
        except _Failed as failed:
            failure = failed.failure
            this = Attempt(
                outcome=failure.code, status=failure.status, usage=Usage() if failure.free else None
            )
        else:
            if message.stop_reason != "end_turn":
                failure = _stopped(message, earlier)
            usage = message.usage.usage() if message.usage else None
            this = Attempt(outcome=failure.code if failure else "end_turn", status=200, usage=usage)
        this.seconds = round(time.monotonic() - started, 4)

        if failure:
            cause = failure.cause.format(model=model)
            cause += f" ({storable(failure.detail, DETAIL_BYTES)})" if failure.detail else ""
            result = Result(
                outcome=failure.outcome, error=failure.code, cause=cause, permanent=failure.permanent
            )
        else:
            texts = [str(block.get("text") or "") for block in message.content if block.get("type") == "text"]
            result = read_reply("".join(texts), prompt.output)
        result.version, result.model, result.attempts = version, model, [*earlier, this]
        result.cost_usd = cost_of(self.settings, model, result.attempts)
        if (record := telemetry.stage.get()) is not None:
            record |= vars(this.usage) if this.usage else {"unknown_usage": 1}
            record |= {
                "operation": "chat",
                "provider": PROVIDERS[self.settings.provider],
                "model": model,
                "version": version,
                "max_tokens": args.max_tokens or prompt.max_tokens,
                "status": this.status,
                "stop_reasons": [this.outcome] if this.status == 200 else None,
                "seconds": this.seconds,
                "cost_usd": this.usage
                and (cost_of(self.settings, model, [this]) if earlier else result.cost_usd),
            }
        return Tried(result, failure.retry, failure.retry_after) if failure else Tried(result)

    async def _ask(
        self, prompt: AnyPrompt, args: PromptArgs, source: str, model: str, read: Read | None
    ) -> _Message:
        with _failing_as(failures.BAD_SCHEMA):
            config = _output_config(prompt)
        timeout = prompt.timeout_under(self.settings, args)
        try:
            async with asyncio.timeout(timeout):
                messages = await _messages(prompt, args, source, read)
                response = await self.client.messages.with_raw_response.create(
                    model=provider_id(self.settings, model),
                    max_tokens=args.max_tokens or prompt.max_tokens,
                    messages=messages,
                    output_config=config,
                    extra_headers={"x-onlyif-prompt": quote(prompt.name)},
                    # The SDK refuses a high token limit unless it is given a timeout.
                    timeout=httpx2.Timeout(None, connect=min(5, timeout / 2)),
                )
                body = await response.http_response.aread()
        except _Failed:
            raise
        except Exception as error:
            raise _Failed(_failure_of(error)) from None
        try:
            return _Message.model_validate(json.loads(body))
        except (ValueError, RecursionError):
            raise _Failed(replace(failures.NOT_A_MESSAGE, status=response.status_code)) from None


async def _messages(prompt: AnyPrompt, args: PromptArgs, source: str, read: Read | None) -> list[Any]:
    with _failing_as(failures.BAD_INPUT):
        input = prompt.input.model_validate(args.input, by_name=True, strict=False)
    with _failing_as(failures.BAD_TEMPLATE):
        *fixed, text = map(storable, render_blocks(source, input))
    # Photos follow the fixed part, since only a prefix is cached.
    content: list[dict[str, Any]] = [
        {"type": "text", "text": block, "cache_control": {"type": "ephemeral"}} for block in fixed
    ]
    for photo in dict.fromkeys(photos_in(input)):
        with _failing_as(failures.NO_IMAGE):
            if read is None:
                raise LookupError("no content store was given")
            data = await read(photo)
        with _failing_as(failures.BAD_IMAGE):
            content.append(await asyncio.to_thread(image_block, data))
    if text.strip() or not content:
        content.append({"type": "text", "text": text})
    messages = [{"role": "user", "content": content}]
    if args.repair:
        faults = "".join(f"- {fault}\n" for fault in args.repair.faults)
        messages += [
            {"role": "assistant", "content": args.repair.reply.strip() or "(nothing)"},
            {
                "role": "user",
                "content": f"That reply is not valid:\n{faults}Send it again, whole and corrected.",
            },
        ]
    return messages


def _stopped(message: _Message, earlier: Sequence[Attempt]) -> Failure:
    failure = failures.STOPS.get(message.stop_reason) or failures.OTHER_STOP.saying(message.stop_reason)
    if details := message.stop_details:
        failure = failure.saying(
            ": ".join(str(details[k]) for k in ("category", "explanation") if details.get(k))
        )
    # Once may be chance. Twice means that template and schema disagree, and each try is billed.
    if failure.code == "schema_enforcement_failed" and any(a.outcome == failure.code for a in earlier):
        return replace(failure, retry=False)
    return failure


def _failure_of(error: Exception) -> Failure:
    if isinstance(error, anthropic.APIStatusError):
        said = str(error.api_message or error.body or "no message")
        return failures.of_status(error.status_code, error.error_code or "", said, error.response.headers)
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol):
        return failures.UNREACHABLE.saying(error.__cause__)
    if isinstance(error, TimeoutError | anthropic.APITimeoutError):
        return failures.TIMEOUT
    if isinstance(error, anthropic.APIConnectionError | httpx2.HTTPError):
        return failures.DISCONNECTED
    return failures.NOT_CONFIGURED.saying(f"{type(error).__name__}: {error}")
