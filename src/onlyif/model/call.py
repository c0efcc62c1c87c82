"""One attempt at a prompt: one request to its model. Retries are Temporal's, and repairs the workflow's."""

import asyncio
import random
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from onlyif import telemetry
from onlyif.flow.calls import Attempt, PromptArgs, Result, Usage
from onlyif.flow.prompt import AnyPrompt, version_of
from onlyif.model import failures
from onlyif.model.failures import Failure, ProviderError, failing_as
from onlyif.model.output import read_reply, storable
from onlyif.model.prices import cost_of, most_for
from onlyif.model.providers import PROVIDERS, Provider, Reply, Request, split
from onlyif.model.request import Read, messages_for, request_for
from onlyif.settings import Settings

DETAIL_BYTES = 500
# Seconds before a third or later attempt. The second comes at once, for a blip; these outlast an outage.
OUTAGE_WAIT = (12, 15)


@dataclass(frozen=True)
class Tried:
    result: Result
    # Whether the same request may yet succeed, and the seconds to wait first, if not the usual.
    retry: bool = False
    retry_after: float | None = None
    reply: Reply | None = None


class Model:
    """Every provider in use. They keep their connections, so make one of these for each event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._providers: dict[str, Provider] = {}
        self._making = threading.Lock()
        # So that no customer waits for an import. If it fails, each call says why.
        for model in (settings.model, settings.engine_model):
            with suppress(ProviderError):
                self._provider(split(model)[0])

    def _provider(self, prefix: str) -> Provider:
        with self._making, failing_as(failures.NOT_CONFIGURED):
            if prefix not in self._providers:
                self._providers[prefix] = PROVIDERS[prefix](self.settings)
            return self._providers[prefix]

    async def aclose(self) -> None:
        for provider in self._providers.values():
            await provider.aclose()

    async def call(self, prompt: AnyPrompt, args: PromptArgs, **options: Any) -> Result:
        """All of a prompt's attempts, for a caller outside Temporal. The options are `attempt`'s."""
        return (await retrying(partial(self.attempt, prompt, args, **options), prompt.attempts)).result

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
        model, version = model or prompt.model_under(self.settings), None
        timeout, started = prompt.timeout_under(self.settings, args), time.monotonic()
        try:
            with failing_as(failures.BAD_TEMPLATE):
                source, version = (
                    (prompt.source, prompt.version) if source is None else (source, version_of(source))
                )
            with failing_as(failures.NO_FILE):
                async with asyncio.timeout(timeout):
                    messages = await messages_for(prompt, args, source, read)
            left = timeout - (time.monotonic() - started)
            request = request_for(prompt, model, messages, args.max_tokens or prompt.max_tokens, left)
        except ProviderError as error:
            tried = self._ended(model, None, error.failure, earlier, started)
        else:
            tried = await self.send(request, earlier)
        if tried.reply and tried.result.outcome == "ok":
            found = read_reply(tried.reply.text, prompt.output)
            for name in found.model_fields_set:
                setattr(tried.result, name, getattr(found, name))
        tried.result.version = version
        if (record := telemetry.stage.get()) is not None:
            record |= self._measured(model, tried.result.attempts[-1])
            record |= {"version": version, "max_tokens": args.max_tokens or prompt.max_tokens}
        return tried

    async def send(self, request: Request, earlier: Sequence[Attempt] = ()) -> Tried:
        """One attempt at any request, whose model is named with its prefix."""
        (prefix, name), started = split(request.model), time.monotonic()
        answer: Reply | Failure
        try:
            provider = self._providers.get(prefix) or await asyncio.to_thread(self._provider, prefix)
            async with asyncio.timeout(request.timeout):
                answer = await provider.send(replace(request, model=name))
        except ProviderError as error:
            answer = error.failure
        except TimeoutError:
            answer = failures.TIMEOUT
        except Exception as error:
            answer = failures.NOT_CONFIGURED.saying(f"{type(error).__name__}: {error}")
        return self._ended(request.model, request, answer, earlier, started)

    def _ended(
        self,
        model: str,
        request: Request | None,
        answer: Reply | Failure,
        earlier: Sequence[Attempt],
        started: float,
    ) -> Tried:
        failure: Failure | None
        if isinstance(answer, Reply):
            reply, failure = answer, _stopped(answer, bool(request and request.tools), earlier)
            code = failure.code if failure else str(reply.stop)
            billed = code == "refusal" and not reply.free and not (reply.usage and reply.usage.output_tokens)
            this = Attempt(outcome="billed_refusal" if billed else code, status=200, usage=reply.usage)
        else:
            reply, failure = None, answer
            this = Attempt(
                outcome=failure.code, status=failure.status, usage=Usage() if failure.free else None
            )
        this.seconds = round(time.monotonic() - started, 4)
        attempts = [*earlier, this]
        result = Result(model=model, attempts=attempts, cost_usd=cost_of(self.settings, model, attempts))
        if request and (unknown := sum(attempt.usage is None for attempt in attempts)):
            result.unbilled_usd = unknown * most_for(self.settings, request)
        if not failure:
            return Tried(result, reply=reply)

        provider = self._providers.get(split(model)[0], Provider)
        cause = failure.cause.format(
            model=model,
            key=provider.key_setting,
            address=provider.address_setting,
            setting=self._setting_that_names(model),
        )
        result.cause = cause + (f" ({storable(failure.detail, DETAIL_BYTES)})" if failure.detail else "")
        result.outcome, result.error, result.permanent = failure.outcome, failure.code, failure.permanent
        wait = random.uniform(*OUTAGE_WAIT) if failure.outage and earlier else None
        return Tried(result, failure.retry, failure.retry_after or wait, reply)

    def _setting_that_names(self, model: str) -> str:
        names = {self.settings.engine_model: "ONLYIF_ENGINE_MODEL", self.settings.model: "ONLYIF_MODEL"}
        return names.get(model, "the prompt's `model`")

    def _measured(self, model: str, attempt: Attempt) -> dict[str, Any]:
        prefix = split(model)[0]
        return (vars(attempt.usage) if attempt.usage else {"unknown_usage": 1}) | {
            "operation": "chat",
            "provider": self._providers.get(prefix, Provider).name or prefix,
            "model": model,
            "status": attempt.status,
            "stop_reasons": [attempt.outcome] if attempt.status == 200 else None,
            "seconds": attempt.seconds,
            "cost_usd": attempt.usage and cost_of(self.settings, model, [attempt]),
        }


async def retrying(attempt: Callable[[Sequence[Attempt]], Awaitable[Tried]], attempts: int) -> Tried:
    """What Temporal does for a prompt, for a caller outside it."""
    tried = await attempt([])
    while tried.retry and (made := len(tried.result.attempts)) < attempts:
        await asyncio.sleep(tried.retry_after or 0.25 * 2**made)
        tried = await attempt(tried.result.attempts)
    return tried


def _stopped(reply: Reply, has_tools: bool, earlier: Sequence[Attempt]) -> Failure | None:
    if reply.stop == "end_turn" or (reply.stop == "tool_use" and has_tools):
        return None
    failure = failures.STOPS.get(reply.stop) or failures.OTHER_STOP.saying(reply.stop)
    # Once may be chance. Twice means that template and schema disagree, and each try is billed.
    again = failure.code == "schema_enforcement_failed" and any(a.outcome == failure.code for a in earlier)
    return replace(failure, retry=failure.retry and not again, detail=reply.detail or failure.detail)
