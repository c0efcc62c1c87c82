"""OpenAI, servers like it and Gemini, through Pydantic AI's direct requests. No agent runs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import groupby
from typing import Any

from onlyif.extras import naming_the_extra

with naming_the_extra():
    from pydantic_ai import exceptions as errors
    from pydantic_ai import messages as ai
    from pydantic_ai.direct import model_request
    from pydantic_ai.models import Model, ModelRequestParameters
    from pydantic_ai.output import OutputObjectDefinition
    from pydantic_ai.profiles import ModelProfile
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition

from onlyif.flow.calls import Usage
from onlyif.model import failures
from onlyif.model.failures import Failure, ProviderError
from onlyif.model.providers import Message, Picture, Provider, Reply, Request, Text, ToolCall, ToolResult
from onlyif.model.providers.schemas import with_bounds_in_words
from onlyif.settings import Settings

_STOPS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "content_filter": "refusal",
    "tool_call": "tool_use",
    "error": None,
    # Some servers give no reason. The text must still fit the schema.
    None: "end_turn",
}
# What the library has found out from the body, where the status alone would mislead.
_KINDS = {
    errors.ModelQuotaExceededError: failures.SPEND_CAP,
    errors.ModelContextWindowExceededError: failures.BAD_REQUEST,
    errors.ModelSchemaTooComplexError: failures.BAD_SCHEMA,
}
# A local server holds the model to the schema but does not show it, so the model cannot tell what to write.
_SHOW_SCHEMA = ModelProfile(native_output_requires_schema_in_instructions=True)
_JSON_MODES = {
    "schema": ModelProfile(),
    "object": ModelProfile(supports_json_schema_output=False),
    "text": ModelProfile(supports_json_schema_output=False, supports_json_object_output=False),
}
# How OpenAI-compatible servers word the refusals that a setting can mend.
_MENDABLE = {
    r"maximum context length|exceeds the available context": failures.SMALL_WINDOW,
    r"^(?!.*invalid schema)(?=.*(response.format|json_schema))"
    r".*(unavailable|not support|unsupported|unknown variant|(must|should) be)": failures.NO_JSON_MODE,
}
# A reply's limit is lowered to fit the window, but not below this, since the input's size is an estimate.
_LEAST_REPLY_TOKENS = 1_000


class PydanticAI(Provider):
    """Any of Pydantic AI's providers, from a function of the model's name: `PydanticAI(GroqModel)`."""

    def __init__(self, make: Callable[[str], Model]) -> None:
        self._make = make
        self._models: dict[str, Model] = {}
        self._open = AsyncExitStack()

    async def aclose(self) -> None:
        self._models.clear()
        await self._open.aclose()

    async def _model(self, name: str) -> Model:
        if name not in self._models:
            self._models[name] = self._make(name)
            await self._open.enter_async_context(self._models[name])
        return self._models[name]

    async def send(self, request: Request) -> Reply:
        model = await self._model(request.model)
        settings = ModelSettings(max_tokens=request.max_tokens, max_retries=0, extra_headers=request.headers)
        # Our caller enforces the timeout. The SDKs' own, of ten minutes, must not come first.
        settings["timeout"] = max(request.timeout, 600)
        if request.effort:
            settings["thinking"] = request.effort
        try:
            response = await model_request(
                model,
                [_message(message, request.system) for message in request.messages],
                model_settings=settings,
                model_request_parameters=_parameters(request, model),
                instrument=False,
            )
        except errors.ModelHTTPError as error:
            raise _refused(error, self._explain(error)) from None
        except (errors.ModelAPIError, errors.UnexpectedModelBehavior) as error:
            raise ProviderError(_failure_of(error)) from None
        return _reply(response)

    def _explain(self, error: errors.ModelHTTPError) -> Failure | None:
        # Gemini answers a bad key with a 400.
        if isinstance(error, errors.ModelAuthenticationError) and error.status_code == 400:
            return failures.BAD_KEY
        return next((failure for kind, failure in _KINDS.items() if isinstance(error, kind)), None)


class OpenAI(PydanticAI):
    key_setting, address_setting = "OPENAI_API_KEY", "OPENAI_BASE_URL"

    def __init__(self, settings: Settings) -> None:
        from pydantic_ai.models.openai import (
            OpenAIChatModel,
            OpenAIResponsesModel,
            OpenAIResponsesModelSettings,
        )

        # Chat Completions, which every compatible server has.
        profile = _JSON_MODES[settings.json_mode].copy()
        if os.getenv(self.address_setting):
            profile.update(_SHOW_SCHEMA)
        super().__init__(lambda name: OpenAIChatModel(name, profile=profile))
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        self._responses = PydanticAI(lambda name: OpenAIResponsesModel(name, settings=unstored))
        self._open.push_async_callback(self._responses.aclose)
        self._window = settings.context_window

    async def send(self, request: Request) -> Reply:
        # OpenAI's newer models take the baseline's tools only through the Responses API.
        profile = (await self._model(request.model)).profile
        if request.tools and profile.get("openai_chat_function_tools_require_reasoning_off"):
            return await self._responses.send(request)
        limit = self._reply_limit(request)
        reply = await super().send(replace(request, max_tokens=limit))
        if reply.stop == "max_tokens" and limit < request.max_tokens:
            return replace(reply, stop="window_full")
        return reply

    def _reply_limit(self, request: Request) -> int:
        """Some servers refuse a request whose input and limit together exceed their window."""
        if self._window is None:
            return request.max_tokens
        return min(request.max_tokens, max(self._window - request.most_input_tokens, _LEAST_REPLY_TOKENS))

    def _explain(self, error: errors.ModelHTTPError) -> Failure | None:
        # With this code the window is OpenAI's own, which no operator can enlarge.
        if error.status_code in (400, 422) and error.provider_error_code != "context_length_exceeded":
            start = failures.message_in(error.body)[:200]
            for words, failure in _MENDABLE.items():
                if re.search(words, start, re.IGNORECASE):
                    return failure
        return super()._explain(error)


class Gemini(PydanticAI):
    name, key_setting, address_setting = "gcp.gemini", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"

    def __init__(self, settings: Settings) -> None:
        from pydantic_ai.models.google import GoogleModel

        super().__init__(GoogleModel)

    async def send(self, request: Request) -> Reply:
        # Gemini unrolls a bounded list, and refuses the schema if that makes it large.
        schema = request.schema and with_bounds_in_words(request.schema, "minItems", "maxItems")
        return await super().send(replace(request, schema=schema))


def _parameters(request: Request, model: Model) -> ModelRequestParameters:
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.schema)
        for tool in request.tools
    ]
    if request.schema is None:
        return ModelRequestParameters(function_tools=tools)
    return ModelRequestParameters(
        output_mode="native" if model.profile.get("supports_json_schema_output") else "prompted",
        output_object=OutputObjectDefinition(request.schema, name="reply", strict=True),
    )


def _message(message: Message | Reply, system: str) -> Any:
    if isinstance(message, Reply):
        return message.original
    content = list(_content(message.parts))
    if message.role == "assistant":
        return ai.ModelResponse([ai.TextPart(str(text)) for text in content])
    parts: list[ai.ModelRequestPart] = [
        ai.ToolReturnPart(
            part.call.name, part.text, part.call.id, outcome="failed" if part.failed else "success"
        )
        for part in message.parts
        if isinstance(part, ToolResult)
    ]
    if content:
        # Not every server takes a list where there is only text.
        only = content[0] if len(content) == 1 else None
        parts.append(ai.UserPromptPart(only if isinstance(only, str) else content))
    return ai.ModelRequest(parts, instructions=system or None)


def _content(parts: Sequence[Text | Picture | ToolResult]) -> Iterator[str | ai.BinaryContent]:
    """These providers find a repeated prefix by themselves, so the text is joined across its cache breaks."""
    for kind, run in groupby(parts, type):
        if kind is Text:
            yield "".join(part.text for part in run if isinstance(part, Text))
        else:
            yield from (
                ai.BinaryContent(p.data, media_type=p.media_type) for p in run if isinstance(p, Picture)
            )


def _reply(response: ai.ModelResponse) -> Reply:
    usage, about = Usage.model_validate(response.usage, from_attributes=True), response.provider_details or {}
    return Reply(
        text=response.text or "",
        usage=usage if usage.input_tokens else None,
        stop=_STOPS[response.finish_reason],
        detail=str(about.get("refusal") or about.get("block_reason") or ""),
        calls=[
            ToolCall(call.tool_call_id, call.tool_name, call.args_as_dict()) for call in response.tool_calls
        ],
        original=response,
    )


def _refused(error: errors.ModelHTTPError, known: Failure | None) -> ProviderError:
    # Gemini puts the time to wait in the body.
    headers = {"retry-after": str(error.retry_after or ""), **(error.headers or {})}
    return failures.of_status(error.status_code, error.body, headers, error.provider_error_code or "", known)


def _failure_of(error: Exception) -> Failure:
    if isinstance(error, errors.ContentFilterError):
        return failures.REFUSAL.saying(error.message)
    if isinstance(error, errors.ModelConnectionError):
        if error.phase in ("pool", "connect"):
            return failures.UNREACHABLE.saying(error.message)
        return failures.TIMEOUT if isinstance(error, errors.ModelTimeoutError) else failures.DISCONNECTED
    if isinstance(error, errors.ModelRequestRejectedError):
        return failures.SETUP.saying(error.message)
    return replace(failures.NOT_A_MESSAGE, status=200)
