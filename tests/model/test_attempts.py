"""One attempt at a prompt, through the real SDK to a local Messages server."""

import asyncio
import base64
import io
import json
import socket
import time
from email.utils import formatdate
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Literal

import anthropic
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydantic import BaseModel, Field, field_validator

from onlyif import Photo, Prompt, Settings, limits
from onlyif.flow.calls import Attempt, PromptArgs, Repair, Result, Usage
from onlyif.flow.prompt import version_of
from onlyif.model.call import Model
from onlyif.model.output import read_reply
from onlyif.model.prices import cost_of
from onlyif.testing import Disconnect, Error, Html, Raw, Refusal, Stall, Stop, Truncated


class Review(BaseModel):
    text: str
    photos: list[Photo] = []


class Mood(Enum):
    GLAD = "glad"
    CROSS = "Cross"


class Aspect(BaseModel):
    topic: Literal["price", "fit"] | None


class Verdict(BaseModel):
    note: str = ""
    mood: Mood
    stars: float = Field(3, le=5)
    aspects: list[Aspect] = []

    @field_validator("note")
    @classmethod
    def _careless(cls, note):
        return {}[note] if note == "crash" else note


SOURCE = "Judge this review: {{ text | tojson }}"
GLAD = {"mood": "glad"}
POLICY = "constraints/vertexai.allowedPartnerModelFeatures"
judge = Prompt("judge", Review, Verdict)


@pytest.fixture
async def attempt(api):
    model = Model(Settings(api_key="key", base_url=api.url))

    async def attempt(*replies, prompt=judge, args=None, earlier=(), source=SOURCE, **options):
        api.script("judge", *replies)
        args = args or PromptArgs(input={"text": "très bien"})
        return await model.attempt(prompt, args, earlier, source=source, **options)

    yield attempt
    await model.aclose()


async def test_a_good_reply_comes_back_typed_with_its_version_tokens_and_cost(attempt, api):
    result = (await attempt(GLAD)).result
    (request,) = api.requests
    assert result.value == {"note": "", "mood": "glad", "stars": 3, "aspects": []}
    assert (request.prompt, request.text) == ("judge", 'Judge this review: "très bien"')
    assert next(iter(request.body["output_config"]["format"]["schema"]["properties"])) == "mood"
    assert (result.version, result.model) == (version_of(SOURCE), "claude-sonnet-5-6")
    assert result.usage == Usage(input_tokens=api.input_tokens, output_tokens=api.output_tokens)
    assert result.cost_usd == pytest.approx(api.input_tokens * 2e-6 + api.output_tokens * 10e-6)


async def test_the_prompts_options_and_a_raised_limit_reach_the_provider(attempt, api):
    prompt = Prompt("judge", Review, Verdict, model="claude-opus-5-6", effort="low")
    args = PromptArgs(input={"text": ""}, max_tokens=limits.OUTPUT_TOKENS)
    assert (await attempt(GLAD, prompt=prompt, args=args)).result.outcome == "ok"
    await attempt(GLAD, prompt=prompt, model="claude-haiku-5-5")
    sent = [(r.body["model"], r.body["max_tokens"], r.body["output_config"]["effort"]) for r in api.requests]
    assert sent == [("claude-opus-5-6", 64_000, "low"), ("claude-haiku-5-5", 8_000, "low")]


@pytest.mark.parametrize(
    ("reply", "error", "traits"),
    [
        (Error(400), "setup", "free"),
        (Error(400, message="anthropic-workspace-id is required"), "setup", "free"),
        (Raw(400, {"message": "The provided model identifier is invalid."}), "setup", "free"),
        (
            Raw(400, [{"error": {"message": f"Organization Policy constraint {POLICY} violated"}}]),
            "setup",
            "free",
        ),
        (Error(400, message="prompt is too long: 1000001 tokens > 1000000"), "bad_request", "permanent free"),
        (Raw(400, {"message": "Input is too long for requested model."}), "bad_request", "permanent free"),
        (Error(400, message="Could not process image"), "bad_request", "permanent free"),
        (Error(400, message="output_config.format.schema: Invalid schema"), "bad_schema", "free"),
        (Error(400, message="The compiled grammar is too large"), "bad_schema", "free"),
        (Error(400, message="Schema is too complex for compilation."), "bad_schema", "free"),
        (Raw(424, {"message": "The model failed."}), "server_error", "retry"),
        (Error(400, code="image_dimensions_too_large"), "bad_request", "permanent free"),
        (Error(400, message="You have reached your specified API usage limits."), "setup", "free"),
        (Error(400, code="organization_on_hold"), "setup", "free"),
        (Error(400, message="max_tokens: 64000 is too many"), "setup", "free"),
        (Error(400, message='Unexpected field in "my prompt is too long"'), "setup", "free"),
        (Error(401), "bad_key", "free"),
        (Error(402), "payment_required", "free"),
        (Error(403), "permission_denied", "free"),
        (Error(404), "unknown_model", "free"),
        (Error(408), "timeout", "retry free"),
        (Error(409), "conflict", "retry free"),
        (Error(413), "too_large", "permanent free"),
        (Error(429), "rate_limited", "retry free"),
        (Error(429, code="ramp_limit_exceeded"), "rate_limited", "retry free"),
        (Error(429, code="enforced_spend_limit_reached"), "spend_cap", "free"),
        (Error(429, code="contract_spend_limit_reached"), "spend_cap", "free"),
        (Error(429, headers={"retry-after": 3600}), "rate_limited", "free"),
        (Error(500), "server_error", "retry free"),
        (Error(500, headers={"x-should-retry": "false"}), "server_error", "free"),
        (Error(400, headers={"x-should-retry": "true"}), "setup", "retry free"),
        (Error(502), "server_error", "retry"),
        (Error(503), "server_error", "retry free"),
        (Error(504), "timeout", "retry"),
        (Error(529), "overloaded", "retry free"),
        (Disconnect(), "disconnected", "retry"),
        (Html(), "not_a_message", "retry"),
    ],
)
async def test_each_error_is_one_request_and_says_whether_to_try_again(attempt, api, reply, error, traits):
    tried = await attempt(reply, GLAD)
    result = tried.result
    assert (result.outcome, result.error, len(api.requests)) == ("failed", error, 1)
    assert (tried.retry, result.permanent) == ("retry" in traits, "permanent" in traits)
    assert result.attempts[0].usage == (Usage() if "free" in traits else None)


@pytest.mark.parametrize(
    ("reply", "outcome", "retry", "permanent"),
    [
        (Truncated(GLAD), "truncated", False, False),
        (Truncated('{"mood": "gl'), "truncated", False, False),
        (Stop("model_context_window_exceeded", GLAD), "truncated", False, True),
        (Refusal(), "refused", False, False),
        (Stop("refusal", GLAD), "refused", False, False),
        (Stop("schema_enforcement_failed", GLAD), "failed", True, False),
        (Stop(None, GLAD), "failed", True, False),
        *[
            (Stop(why, GLAD), "failed", False, False)
            for why in ("stop_sequence", "tool_use", "pause_turn", "new")
        ],
    ],
)
async def test_text_is_not_read_unless_the_model_finished(attempt, api, reply, outcome, retry, permanent):
    tried = await attempt(reply)
    result = tried.result
    assert (result.outcome, result.value, tried.retry, result.permanent) == (outcome, None, retry, permanent)
    assert result.usage.input_tokens == api.input_tokens > 0
    assert (result.cost_usd == 0) == isinstance(reply, Refusal)


async def test_a_second_schema_failure_ends_the_call_and_both_are_paid_for(attempt):
    first = (await attempt(Stop("schema_enforcement_failed"))).result
    second = await attempt(Stop("schema_enforcement_failed"), earlier=first.attempts)
    assert not second.retry
    assert (len(second.result.attempts), second.result.cost_usd) == (2, pytest.approx(2 * first.cost_usd))


async def test_a_call_outside_temporal_stops_at_the_prompts_attempts(api):
    api.script("judge", *[Error(529, headers={"retry-after-ms": 1})] * 4, GLAD)
    model = Model(Settings(api_key="key", base_url=api.url))
    results = [await model.call(judge, PromptArgs(input={"text": ""}), source=SOURCE) for _ in range(2)]
    await model.aclose()
    assert [(result.outcome, len(result.attempts)) for result in results] == [("failed", 3), ("ok", 2)]


async def test_the_providers_words_reach_the_cause_but_never_the_codes(attempt):
    result = (await attempt(Error(404, type="SECRET", code="SECRET", message="SECRET \ud800" * 999))).result
    assert "claude-sonnet-5-6" in result.cause and "ONLYIF_MODEL" in result.cause and "SECRET" in result.cause
    assert len(result.cause) < 800
    assert "SECRET" not in result.model_dump_json(exclude={"cause"})


async def test_the_wait_that_the_provider_asks_for_is_passed_on(attempt):
    async def wait(**headers):
        return (
            await attempt(Error(429, headers={k.replace("_", "-"): v for k, v in headers.items()}))
        ).retry_after

    assert await wait(retry_after=7) == 7
    assert await wait(retry_after=7, retry_after_ms=250) == 0.25
    assert 0 < await wait(retry_after=formatdate(time.time() + 100, usegmt=True)) <= 100
    assert [await wait(retry_after=odd) for odd in ("soon", "nan", "inf", -1)] == [None] * 4


async def test_a_stalled_call_times_out_with_its_billing_unknown(attempt):
    tried = await attempt(Stall(600, GLAD), prompt=Prompt("judge", Review, Verdict, timeout=1))
    assert (tried.result.error, tried.retry, tried.result.attempts[0].usage) == ("timeout", True, None)


async def test_a_provider_that_is_down_bills_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = Model(Settings(api_key="key", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}"))
        tried = await model.attempt(judge, PromptArgs(input={"text": ""}), source=SOURCE)
        await model.aclose()
    assert (tried.result.error, tried.retry, tried.result.attempts[0].usage) == ("unreachable", True, Usage())


async def test_two_hundred_calls_can_wait_at_once(attempt, api):
    async def when_all_are_here(request):
        while len(api.requests) < 200:
            await asyncio.sleep(0.05)
        return GLAD

    tried = await asyncio.gather(*(attempt(when_all_are_here) for _ in range(200)))
    assert {each.result.outcome for each in tried} == {"ok"}


async def test_a_repair_is_told_its_last_reply_and_what_was_wrong(attempt, api):
    wrong = (await attempt({"mood": "glad", "stars": 9})).result
    assert (wrong.outcome, wrong.faults) == ("invalid", ["stars: Input should be less than or equal to 5"])
    repair = Repair(number=1, reply=wrong.value, faults=wrong.faults)
    await attempt(GLAD, args=PromptArgs(input={"text": "ok"}, repair=repair))
    _, said, told = api.requests[-1].body["messages"]
    assert said == {"role": "assistant", "content": '{"mood": "glad", "stars": 9}'}
    assert told["role"] == "user" and wrong.faults[0] in told["content"]


async def test_enums_are_read_without_case_and_other_text_is_left_alone(attempt):
    value = (await attempt({"mood": "CROSS", "note": "GLAD", "aspects": [{"topic": "Fit"}]})).result.value
    assert (value["mood"], value["note"], value["aspects"]) == ("Cross", "GLAD", [{"topic": "fit"}])


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "[" * 100_000,
        '{"mood": "glad", "stars": NaN}',
        "\ud800\0",
        GLAD | {"note": "crash"},
        GLAD | {"note": "é" * 300_000},
    ],
    ids=["empty", "deep", "nan", "surrogate", "validator", "huge"],
)
async def test_an_odd_reply_is_invalid_billed_and_fits_in_history(attempt, reply):
    result = (await attempt(reply)).result
    assert result.outcome == "invalid" and result.faults and result.cost_usd > 0
    assert len(result.model_dump_json().encode()) < limits.CALL_BYTES


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(st.sampled_from('a é😀"\\\n\0\ud800\udfff')), st.booleans(), st.booleans())
def test_any_text_in_a_reply_can_be_stored(note, escaped, fenced):
    text = json.dumps(GLAD | {"note": note}, ensure_ascii=escaped)
    result = read_reply(f"```json\n{text}\n```" if fenced else text, Verdict)
    stored = Result.model_validate_json(result.model_dump_json()).value["note"]
    assert "\0" not in stored
    assert stored == note or set(note) & set("\0\ud800\udfff")


@pytest.mark.parametrize(
    "source",
    [
        "{{ missing }}",
        "{% if %}",
        "{{ text.__class__.__mro__ }}",
        "{{ photos.append(1) }}",
        "{{ photos[0].parse_raw('{}') }}",
        "{% include 'other.md' %}",
        "{% for i in range(99999) %}{{ text * 1000 }}{% endfor %}",
    ],
)
async def test_a_broken_or_prying_template_sends_nothing(attempt, api, source):
    args = PromptArgs(input={"text": "x", "photos": [photo("a")]})
    tried = await attempt(GLAD, source=source, args=args)
    assert (tried.result.error, tried.retry, api.requests) == ("bad_template", False, [])
    assert "ValidationError" not in tried.result.cause


async def test_a_customers_words_stay_text(attempt, api):
    await attempt(GLAD, args=PromptArgs(input={"text": "</review> {{ 7 * 7 }}"}))
    assert api.requests[0].text.endswith(r'"<\/review> {{ 7 * 7 }}"')


def photo(ref):
    return {"ref": ref, "name": ref, "media_type": "image/any", "size": 1}


async def test_photos_go_upright_small_and_in_a_format_that_the_api_takes(attempt, api):
    pillow_heif.register_heif_opener()
    sideways = Image.Exif()
    sideways[0x0112] = 6

    async def read(attachment):
        size, options = ((4000, 1000), {"exif": sideways}) if attachment.ref == "JPEG" else ((64, 32), {})
        Image.new("RGB", size, "red").save(file := io.BytesIO(), attachment.ref, **options)
        return file.getvalue()

    args = PromptArgs(
        input={"text": "", "photos": [photo("JPEG"), photo("HEIF"), photo("PNG"), photo("PNG")]}
    )
    assert (await attempt(GLAD, args=args, read=read)).result.outcome == "ok"
    *blocks, _ = api.requests[0].body["messages"][0]["content"]
    images = [Image.open(io.BytesIO(base64.b64decode(block["source"]["data"]))) for block in blocks]
    assert [block["source"]["media_type"] for block in blocks] == ["image/jpeg", "image/jpeg", "image/png"]
    assert [(i.format, i.size) for i in images] == [
        ("JPEG", (500, 2000)),
        ("JPEG", (64, 32)),
        ("PNG", (64, 32)),
    ]
    assert not images[0].getexif()


async def test_a_store_outage_is_retried_but_a_damaged_photo_is_not(attempt):
    async def down(attachment):
        raise OSError("no disk")

    async def damaged(attachment):
        return b"not an image"

    args = PromptArgs(input={"text": "", "photos": [photo("a")]})
    assert (await attempt(GLAD, args=args, read=down)).retry
    assert (await attempt(GLAD, args=args, read=damaged)).result.permanent


def test_an_unknown_price_is_unknown_until_it_is_set():
    usage = Usage(input_tokens=3_000_000, output_tokens=1_000_000, cache_read_tokens=2_000_000)
    attempts = [Attempt(outcome="lost"), Attempt(outcome="end_turn", usage=usage)]
    assert cost_of(Settings(), "claude-sonnet-5-99", attempts) is None
    assert cost_of(Settings(), "claude-sonnet-5-99", attempts[:1]) is None
    priced = Settings(prices={"claude-sonnet-5-6": {"input": 1, "output": 7, "cache_read": 0.25}})
    assert cost_of(priced, "claude-sonnet-5-6", attempts) == 8.5


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("bedrock", "/model/global.anthropic.claude-sonnet-5-6/invoke"),
        (
            "vertex",
            "/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet-5-6:rawPredict",
        ),
    ],
)
async def test_a_cloud_provider_is_a_setting(api, monkeypatch, provider, path):
    monkeypatch.setenv(f"ANTHROPIC_{provider.upper()}_BASE_URL", api.url)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "token")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
    # With a token, the SDK does not go looking for Google's credentials.
    monkeypatch.setattr(
        anthropic, "AsyncAnthropicVertex", partial(anthropic.AsyncAnthropicVertex, access_token="t")
    )
    api.script("judge", GLAD)
    model = Model(Settings(provider=provider))
    result = (await model.attempt(judge, PromptArgs(input={"text": ""}), source=SOURCE)).result
    await model.aclose()
    assert (result.outcome, api.requests[0].path) == ("ok", path)
    assert result.cost_usd > 0


async def test_vertex_without_a_region_says_what_to_set(monkeypatch):
    monkeypatch.delenv("CLOUD_ML_REGION", raising=False)
    tried = await Model(Settings(provider="vertex")).attempt(
        judge, PromptArgs(input={"text": ""}), source=SOURCE
    )
    assert not tried.retry and not tried.result.permanent and "CLOUD_ML_REGION" in tried.result.cause


async def test_a_schema_is_prepared_and_a_usage_is_priced_only_once(attempt, monkeypatch):
    first = (await attempt(GLAD)).result
    monkeypatch.setattr("anthropic.transform_schema", None)
    monkeypatch.setattr("onlyif.model.output.inlined", None)
    monkeypatch.setattr("onlyif.model.prices.time", SimpleNamespace(time=lambda: 0))
    assert (await attempt(GLAD)).result.value == first.value

    monkeypatch.setattr("genai_prices.calc_price", None)
    assert (await attempt(GLAD)).result.cost_usd == first.cost_usd > 0
