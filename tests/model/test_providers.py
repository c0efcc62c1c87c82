"""Every provider, through its real SDK to the local server. The errors are those that each documents."""

import io
import json
import socket
import subprocess
import sys

import pytest
from PIL import Image

from onlyif import Settings
from onlyif.flow.calls import Repair, Usage
from onlyif.model import Provider, Reply, add_provider, of_status, providers
from onlyif.model.call import Model
from onlyif.model.providers import Message, Request, Text, Tool, ToolResult
from onlyif.testing import Disconnect, Html, Raw, Refusal, Stall, ToolUse, Truncated

OPENAI, GEMINI, OLLAMA = OTHERS = "openai:gpt-6-luna", "google:gemini-3.8-flash", "ollama:qwen3:8b"
ALL = ("claude-haiku-5-5", *OTHERS)
GOOD = {"stars": 4}


@pytest.mark.parametrize(
    ("model", "path", "priced"),
    [
        (OPENAI, "/v1/chat/completions", True),
        (" OpenAI : gpt-6-luna", "/v1/chat/completions", True),
        ("openai:my-own", "/v1/chat/completions", False),
        (GEMINI, "/v1beta/models/gemini-3.8-flash:generateContent", True),
        (OLLAMA, "/api/chat", False),
        ("anthropic:claude-haiku-5-5", "/v1/messages", True),
        ("qwen3:8b", "/v1/messages", False),
    ],
)
async def test_a_reply_comes_back_typed_with_its_tokens_and_cost(grade, api, model, path, priced):
    result = (await grade(GOOD, model=model, options={"effort": "low", "max_tokens": 777})).result
    (request,) = api.requests
    assert (result.value, request.path, request.prompt) == (GOOD, path, "grade")
    assert '"stars"' in (sent := json.dumps(request.body)) and ": 777" in sent
    assert result.usage == Usage(input_tokens=api.input_tokens, output_tokens=api.output_tokens)
    assert result.cost_usd > 0 if priced else result.cost_usd is None
    assert result.charge > 0


@pytest.mark.parametrize("model", ALL)
@pytest.mark.parametrize(
    ("reply", "outcome", "error", "retry"),
    [
        (Truncated(GOOD), "truncated", "max_tokens", False),
        (Truncated(""), "truncated", "max_tokens", False),
        (Refusal(), "refused", "refusal", False),
        ({"stars": "many"}, "invalid", "invalid_reply", False),
        ("", "invalid", "invalid_reply", False),
        (Disconnect(), "failed", "disconnected", True),
        (Html(), "failed", "not_a_message", True),
    ],
)
async def test_every_provider_has_the_same_outcomes(grade, api, model, reply, outcome, error, retry):
    tried = await grade(reply, model=model)
    assert (tried.result.outcome, tried.result.error, tried.retry) == (outcome, error, retry)
    assert len(api.requests) == 1
    assert (tried.result.attempts[0].usage is None) == retry


@pytest.mark.parametrize("model", OTHERS)
async def test_a_stalled_provider_times_out(grade, model):
    tried = await grade(Stall(600), model=model, options={"timeout": 0.2})
    assert (tried.result.error, tried.retry, tried.result.attempts[0].usage) == ("timeout", True, None)


@pytest.mark.parametrize(
    ("model", "setting"),
    [(OPENAI, "OPENAI_BASE_URL"), (GEMINI, "GOOGLE_GEMINI_BASE_URL"), (OLLAMA, "OLLAMA_BASE_URL")],
)
async def test_a_provider_that_is_down_names_its_own_setting(grade, monkeypatch, model, setting):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(setting, f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = (await grade(GOOD, model=model)).result
    assert (result.error, result.charge) == ("unreachable", 0) and setting in result.cause


def openai(status, message, type="invalid_request_error", code=None, headers=None):
    return OPENAI, Raw(status, {"error": {"message": message, "type": type, "code": code}}, headers or {})


def gemini(status, name, message, **detail):
    details = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **about} for kind, about in detail.items()]
    return GEMINI, Raw(
        status, {"error": {"code": status, "message": message, "status": name, "details": details}}
    )


def ollama(status, message):
    return OLLAMA, Raw(status, {"error": message})


DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
ERRORS = [
    (*openai(400, "Invalid service_tier argument"), "setup", ""),
    (*openai(400, "Too many tokens.", code="context_length_exceeded"), "bad_request", "permanent"),
    (*openai(400, "Invalid schema for response_format 'reply'"), "bad_schema", ""),
    (
        *openai(400, "You uploaded an unsupported image.", code="invalid_image_format"),
        "bad_request",
        "permanent",
    ),
    (*openai(401, "Incorrect API key provided", code="invalid_api_key"), "bad_key", ""),
    (*openai(401, "IP not authorized"), "bad_key", ""),
    (*openai(403, "Country, region, or territory not supported"), "permission_denied", ""),
    (*openai(404, "The model does not exist", code="model_not_found"), "unknown_model", ""),
    (
        *openai(429, "Rate limit reached for requests", "requests", "rate_limit_exceeded"),
        "rate_limited",
        "retry",
    ),
    (*openai(429, "Slow down", "rate_limit_error", "slow_down"), "rate_limited", "retry"),
    (
        *openai(429, "You exceeded your current quota", "insufficient_quota", "insufficient_quota"),
        "spend_cap",
        "",
    ),
    (*openai(429, "No credits left", "insufficient_quota", "credit_balance_exhausted"), "spend_cap", ""),
    (*openai(429, "Limit reached", "insufficient_quota", "project_spend_limit_exceeded"), "spend_cap", ""),
    (*openai(500, "The server had an error", "server_error"), "server_error", "retry"),
    (
        *openai(503, "Overloaded", "service_unavailable_error", "server_is_overloaded"),
        "server_error",
        "retry",
    ),
    # llama-server
    (
        *openai(
            400,
            "request (9000 tokens) exceeds the available context size (8192 tokens)",
            "exceed_context_size_error",
            400,
        ),
        "setup",
        "",
    ),
    (*openai(503, "Loading model", "unavailable_error", 503), "server_error", "retry"),
    (*gemini(400, "INVALID_ARGUMENT", "Request contains an invalid argument."), "setup", ""),
    (
        *gemini(400, "INVALID_ARGUMENT", "API key not valid.", ErrorInfo={"reason": "API_KEY_INVALID"}),
        "bad_key",
        "",
    ),
    (
        *gemini(
            400,
            "INVALID_ARGUMENT",
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        ),
        "bad_request",
        "permanent",
    ),
    (*gemini(400, "FAILED_PRECONDITION", "User location is not supported for the API use."), "setup", ""),
    (*gemini(403, "PERMISSION_DENIED", "The key lacks the permissions."), "permission_denied", ""),
    (*gemini(404, "NOT_FOUND", "models/x is not found"), "unknown_model", ""),
    (*gemini(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted"), "rate_limited", "retry"),
    (
        *gemini(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", QuotaFailure=DAILY),
        "spend_cap",
        "",
    ),
    (*gemini(500, "INTERNAL", "An internal error has occurred."), "server_error", "retry"),
    (*gemini(503, "UNAVAILABLE", "The model is overloaded."), "server_error", "retry"),
    (*gemini(504, "DEADLINE_EXCEEDED", "Deadline expired."), "timeout", "retry"),
    (*ollama(400, "qwen3 does not support chat"), "setup", ""),
    (*ollama(401, "unauthorized"), "bad_key", ""),
    (*ollama(404, "model 'qwen3' not found"), "unknown_model", ""),
    (*ollama(429, "too many requests"), "rate_limited", "retry"),
    (*ollama(500, "the model failed to generate a response"), "server_error", "retry"),
    (*ollama(502, "the cloud model cannot be reached"), "server_error", "retry"),
]


@pytest.mark.parametrize(("model", "reply", "error", "traits"), ERRORS)
async def test_each_documented_error_is_one_request_and_is_quoted(grade, api, model, reply, error, traits):
    tried = await grade(reply, model=model)
    assert (tried.result.error, len(api.requests)) == (error, 1)
    assert (tried.retry, tried.result.permanent) == (traits == "retry", traits == "permanent")
    said = reply.body["error"]
    assert (said if isinstance(said, str) else said["message"]) in tried.result.cause
    assert "ANTHROPIC" not in tried.result.cause


async def test_the_wait_that_each_provider_asks_for_is_passed_on(grade):
    for model, reply in [
        openai(429, "Wait", headers={"retry-after": 7}),
        gemini(429, "RESOURCE_EXHAUSTED", "Wait", RetryInfo={"retryDelay": "7s"}),
    ]:
        assert (await grade(reply, model=model)).retry_after == 7


def completion(message, **rest):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return Raw(200, {"id": "1", "object": "chat.completion", "model": "m", "choices": [choice], **rest})


async def test_a_refusal_in_a_providers_own_form_is_billed(grade):
    used = {"prompt_tokens": 50, "completion_tokens": 0, "total_tokens": 50}
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 50}}
    for model, reply in [
        (OPENAI, completion({"refusal": "I cannot."}, usage=used)),
        (GEMINI, Raw(200, blocked)),
    ]:
        result = (await grade(reply, model=model)).result
        assert (result.outcome, result.usage.input_tokens) == ("refused", 50) and result.cost_usd > 0


async def test_cached_tokens_cost_less_and_missing_ones_are_unknown(grade):
    async def result(**usage):
        return (await grade(completion({"content": '{"stars": 4}'}, **usage), model=OPENAI)).result

    used = {"prompt_tokens": 2000, "completion_tokens": 5, "total_tokens": 2005}
    cold, warm = (
        await result(usage=used),
        await result(usage=used | {"prompt_tokens_details": {"cached_tokens": 1024}}),
    )
    assert (warm.usage.input_tokens, warm.usage.cache_read_tokens) == (2000, 1024)
    assert 0 < warm.cost_usd < cold.cost_usd
    unsaid = await result()
    assert (unsaid.value, unsaid.attempts[0].usage) == (GOOD, None)


@pytest.mark.parametrize("model", OTHERS)
async def test_a_photo_a_repair_and_the_text_around_a_cache_break_all_arrive(grade, api, model):
    async def read(photo):
        Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    source = "Rules.\n{{ cache_break }}\nGrade it."
    await grade(GOOD, model=model, source=source, repair=Repair(number=1, reply="{oops", faults=["not JSON"]))
    assert "Rules.\nGrade it.\n{oops\nThat reply is not valid:\n- not JSON" in api.requests[0].text
    photo = {"ref": "a", "name": "a", "media_type": "image/png", "size": 1}
    await grade(GOOD, model=model, source=source, input={"photos": [photo]}, read=read)
    assert "iVBORw0KGgo" in (sent := json.dumps(api.requests[1].body)) and "cache_control" not in sent


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("claude-haiku-5-5", "low", "low"),
        ("claude-haiku-4-5-20251001", "low", None),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "low", None),
        ("claude-sonnet-4-6", "xhigh", "high"),
        ("anthropic.claude-opus-4-5-v1:0", "max", "high"),
        ("claude-opus-4-8", "xhigh", "xhigh"),
        (OPENAI, "low", "low"),
        ("openai:gpt-4.1", "low", None),
        ("openai:my-own", "low", None),
    ],
)
async def test_effort_goes_only_where_the_model_takes_it(grade, api, model, effort, sent):
    await grade(GOOD, model=model, options={"effort": effort})
    body = api.requests[0].body
    assert body.get("output_config", {}).get("effort", body.get("reasoning_effort")) == sent


@pytest.mark.parametrize("name", ["claude-haiku-5-5", "openai:my-own", GEMINI, OLLAMA])
async def test_the_baselines_tools_work_with_every_provider(api, name):
    api.script("*", ToolUse("find", {"id": "4522"}), "Found it.")
    model, history = Model(Settings.load()), [Message("user", [Text("Find 4522")])]
    tool = Tool("find", "Finds.", {"type": "object", "properties": {"id": {"type": "string"}}})
    request = Request(name, history, 100, 60, {}, system="Be brief.", tools=[tool])
    first = (await model.send(request)).reply
    (call,) = first.calls
    history += [first, Message("user", [ToolResult(call, "a sweater")])]
    second = await model.send(request)
    await model.aclose()
    assert (call.name, call.arguments, second.reply.text) == ("find", {"id": "4522"}, "Found it.")
    sent = json.dumps(api.requests[1].body)
    assert (sent.count("Be brief."), sent.count("a sweater"), second.result.outcome) == (1, 1, "ok")


async def test_openais_newer_models_get_tools_through_the_responses_api(api):
    used = {"type": "function_call", "id": "f", "call_id": "c", "name": "find", "arguments": '{"id": "4522"}'}
    about = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    api.script("*", Raw(200, about | {"output": [used], "usage": {"input_tokens": 9, "output_tokens": 2}}))
    model, tool = Model(Settings.load()), Tool("find", "Finds.", {"type": "object", "properties": {}})
    tried = await model.send(
        Request(OPENAI, [Message("user", [Text("Find")])], 100, 60, {}, "low", tools=[tool])
    )
    await model.aclose()
    assert (api.requests[0].path, api.requests[0].body["store"]) == ("/v1/responses", False)
    assert (tried.reply.calls[0].arguments, tried.result.usage.input_tokens) == ({"id": "4522"}, 9)


async def test_an_author_can_add_a_provider(grade, monkeypatch):
    class Counter(Provider):
        key_setting = "COUNTER_KEY"

        async def send(self, request):
            if request.model == "locked":
                raise of_status(401, "Who are you?")
            return Reply(
                json.dumps({"stars": len(request.messages[0].parts[0].text)}), Usage(input_tokens=10**6)
            )

    monkeypatch.setitem(providers.PROVIDERS, "counter", None)
    monkeypatch.setenv("ONLYIF_PRICES", '{"counter:one": {"input": 3, "output": 0}}')
    add_provider("counter", lambda settings: Counter())
    result = (await grade(None, model="counter:one")).result
    assert (result.value, result.cost_usd) == ({"stars": len("Grade this")}, 3)
    assert (
        "Check COUNTER_KEY. (HTTP 401: Who are you?)"
        in (await grade(None, model="counter:locked")).result.cause
    )


@pytest.mark.parametrize(
    ("model", "unset", "named"),
    [
        (GEMINI, ["GOOGLE_API_KEY", "GEMINI_API_KEY"], "GOOGLE_API_KEY"),
        ("opnai:gpt-5", ["ANTHROPIC_API_KEY"], "ONLYIF_MODEL with openai:"),
    ],
)
async def test_a_missing_key_or_a_mistyped_prefix_is_named(
    grade, api, monkeypatch, tmp_path, model, unset, named
):
    for name in unset:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("ONLYIF_MODEL", model)
    tried = await grade(GOOD)
    assert Settings.load().has_model and not tried.retry and not api.requests
    assert tried.result.error == "not_configured" and named in tried.result.cause


async def test_without_the_extra_the_error_says_what_to_install(grade, monkeypatch):
    monkeypatch.delitem(sys.modules, "onlyif.model.providers.others", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    assert "onlyif[models]" in (await grade(GOOD, model=OPENAI)).result.cause


def test_no_sdk_is_imported_until_its_provider_is_used():
    code = "import sys, onlyif.model.call; print({'anthropic', 'pydantic_ai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
