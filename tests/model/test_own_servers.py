"""Ollama and OpenAI-compatible servers: small windows, thinking, photos and ways to ask for JSON."""

import io
import json

import pytest
from PIL import Image

from onlyif.engine import prompts
from onlyif.testing import Raw, Truncated

OLLAMA, COMPATIBLE = "ollama:qwen3:8b", "openai:my-own"
GOOD = {"stars": 4}
# 6,700 tokens, as the local server counts them.
LONG = {"text": "abc " * 6_700}


def ollama(request):
    """Like the real one: it cuts a long prompt unless it is told not to."""
    window = request.body["options"].get("num_ctx", 4_096)
    if len(request.text) // 4 > window and request.body.get("truncate") is False:
        return Raw(400, {"error": "the input length exceeds the context length"})
    return GOOD if len(request.text) // 4 <= window else {"stars": 0}


def with_8192_tokens(request):
    """Like vLLM, which counts the reply's limit against its window."""
    wanted = len(request.text) // 4 + request.body["max_completion_tokens"]
    message = f"This model's maximum context length is 8192 tokens. However, you requested {wanted} tokens."
    return GOOD if wanted <= 8_192 else Raw(400, {"error": {"message": message, "code": 400}})


def assert_is_for_the_operator(tried, setting):
    assert (tried.result.error, tried.retry, tried.result.permanent) == ("setup", False, False)
    assert setting in tried.result.cause
    assert "account" not in tried.result.cause


async def test_a_prompt_beyond_ollamas_own_default_window_fits(grade, api):
    assert (await grade(ollama, model=OLLAMA, input=LONG)).result.value == GOOD
    assert api.requests[0].body["shift"] is False


async def test_a_prompt_beyond_the_window_is_never_cut(grade, monkeypatch):
    monkeypatch.setenv("ONLYIF_CONTEXT_WINDOW", "4096")
    assert_is_for_the_operator(await grade(ollama, model=OLLAMA, input=LONG), "Raise ONLYIF_CONTEXT_WINDOW")


async def test_a_reply_that_fills_ollamas_window_is_not_asked_for_with_a_higher_limit(grade):
    body = {"message": {"content": "{"}, "done_reason": "length", "prompt_eval_count": 90, "eval_count": 7}
    tried = await grade(Raw(200, body), model=OLLAMA)
    assert_is_for_the_operator(tried, "Raise ONLYIF_CONTEXT_WINDOW")
    assert (tried.result.outcome, tried.result.usage.output_tokens) == ("failed", 7)


@pytest.mark.parametrize(
    ("model", "effort", "think"),
    [(OLLAMA, "low", False), (OLLAMA, "high", None), (OLLAMA, None, None), ("ollama:gpt-oss", "low", "low")],
)
async def test_low_effort_turns_thinking_off(grade, api, model, effort, think):
    await grade(GOOD, model=model, options={"effort": effort})
    assert api.requests[0].body.get("think") == think


async def test_a_model_that_cannot_see_is_not_asked_about_a_photo(grade, api):
    async def read(photo):
        Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    api.sees_photos = False
    photo = {"ref": "a", "name": "a", "media_type": "image/png", "size": 1}
    tried = await grade(GOOD, model=OLLAMA, input={"photos": [photo]}, read=read)
    assert_is_for_the_operator(tried, "cannot see photos")
    assert api.requests == []


async def test_a_small_window_is_named_with_its_setting(grade):
    assert_is_for_the_operator(
        await grade(with_8192_tokens, model=COMPATIBLE, input=LONG), "ONLYIF_CONTEXT_WINDOW"
    )


@pytest.mark.parametrize("input", [LONG, {"text": "abc " * 500}], ids=["long", "short"])
async def test_with_the_window_set_the_replys_limit_fits_it(grade, monkeypatch, input):
    monkeypatch.setenv("ONLYIF_CONTEXT_WINDOW", "8192")
    assert (await grade(with_8192_tokens, model=COMPATIBLE, input=input)).result.value == GOOD


async def test_a_limit_is_raised_only_while_the_window_has_room(grade, monkeypatch):
    monkeypatch.setenv("ONLYIF_CONTEXT_WINDOW", "8192")
    with_room = await grade(Truncated(), model=COMPATIBLE, options={"max_tokens": 1_000})
    assert with_room.result.error == "max_tokens"
    assert_is_for_the_operator(await grade(Truncated(), model=COMPATIBLE, input=LONG), "larger window")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This response_format type is unavailable now"),
        (400, "This model does not support response format `json_schema`"),
        (400, "'response_format.type' must be 'text' or 'json_object'"),
        (422, "Failed to deserialize the JSON body: response_format: unknown variant `json_schema`"),
    ],
)
async def test_a_server_without_json_schema_is_named_with_its_setting(grade, status, message):
    refusal = Raw(status, {"error": {"message": message, "type": "invalid_request_error"}})
    assert_is_for_the_operator(await grade(refusal, model=COMPATIBLE), "ONLYIF_JSON_MODE")


async def test_a_schema_that_is_itself_at_fault_is_not_blamed_on_the_server(grade):
    message = "Invalid schema for response_format 'reply': 'additionalProperties' must be false."
    tried = await grade(Raw(400, {"error": {"message": message}}), model=COMPATIBLE)
    assert tried.result.error == "bad_schema"


@pytest.mark.parametrize(
    ("mode", "asked"), [("schema", "json_schema"), ("object", "json_object"), ("text", None)]
)
async def test_in_every_json_mode_the_model_is_shown_the_schema(grade, api, monkeypatch, mode, asked):
    monkeypatch.setenv("ONLYIF_JSON_MODE", mode)
    assert (await grade(f"```json\n{json.dumps(GOOD)}\n```", model=COMPATIBLE)).result.value == GOOD
    assert api.requests[0].body.get("response_format", {}).get("type") == asked
    assert '"stars"' in api.requests[0].text


def test_the_engines_prompts_leave_room_for_a_long_input_in_a_small_window():
    assert all(prompt.max_tokens + 6_700 <= 8_192 for prompt in prompts.ALL)
