"""What a call does with no setting changed: its cache, its bill, its waits, and what it takes as input."""

import base64
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydantic import BaseModel

from onlyif import Prompt, Settings, estimate
from onlyif.errors import DefinitionError
from onlyif.flow.calls import Attempt
from onlyif.model.check import check_prompt
from onlyif.model.template import render_blocks
from onlyif.testing import Disconnect, Error, Raw
from onlyif.testing.billing import PromptCache

GOOD = {"stars": 4}
HAIKU = "claude-haiku-5-5"


class Words(BaseModel):
    text: str


def file(media_type):
    return {"ref": "a", "name": "a", "media_type": media_type, "size": 1}


def reading(data):
    async def read(attachment):
        return data

    return read


def message(*content, reason="end_turn", output_tokens=5, **rest):
    usage = {"input_tokens": 100, "output_tokens": output_tokens}
    return Raw(200, {"content": content, "stop_reason": reason, "usage": usage, **rest})


async def test_a_repeated_fixed_part_is_billed_at_a_tenth(grade):
    source = "Rule. " * 500 + "\n{{ cache_break }}\n{{ text }}"
    first, second = [(await grade(GOOD, model=HAIKU, source=source, input={"text": t})).result for t in "ab"]
    cached = first.usage.cache_write_tokens
    assert cached == second.usage.cache_read_tokens > 750 and second.usage.input_tokens - cached < 3
    assert first.cost_usd - second.cost_usd == pytest.approx(cached * 0.10e-6 * (1.25 - 0.1))


def test_the_local_cache_needs_a_long_enough_recent_and_identical_prefix():
    now = [0]
    cache = PromptCache(lambda: now[0])

    def bill(*fixed, model=HAIKU, **rest):
        blocks = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in fixed]
        body = {"model": model, "messages": [{"role": "user", "content": blocks}], **rest}
        return cache.bill(body)[1:]

    short, long = "a" * 2_044, "a" * 2_400
    assert [bill(short), bill(short), bill(long, model="claude-sonnet-5-6")] == [(0, 0)] * 3
    assert [bill(long), bill(long), bill(long, "b" * 399)] == [(0, 600), (600, 0), (600, 100)]
    assert bill(long, output_config={"effort": "low"})[0] == bill("b" + long)[0] == 0
    for now[0], read in [(299, 600), (598, 600), (899, 0)]:
        assert bill(long)[0] == read


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(["{{ cache_break }}\n", "words\n", "\n", "{{ text }}\n"])), st.text("{} \n"))
def test_cache_breaks_change_no_text_and_make_no_block_that_the_api_refuses(lines, text):
    input = Words(text=text)
    *fixed, rest = render_blocks("".join([*lines, "end"]), input, {})
    unmarked = "".join([*(line for line in lines if "cache_break" not in line), "end"])
    assert ["".join([*fixed, rest])] == render_blocks(unmarked, input, {})
    assert len(fixed) <= 3 and all(block.strip() for block in fixed)


def test_a_fourth_cache_break_is_refused_and_a_customer_cannot_make_one():
    check_prompt(Prompt("p", Words, Words), "a\n{{ cache_break }}\n" * 3)
    with pytest.raises(DefinitionError, match="line 8: it has over 3 cache breaks"):
        check_prompt(Prompt("p", Words, Words), "a\n{{ cache_break }}\n" * 4)
    assert len(render_blocks("a {{ text }} b", Words(text="{{ cache_break }}"), {})) == 1


async def test_only_the_last_text_block_is_read(grade):
    blocks = [
        {"type": "text", "text": "Let me see."},
        {"type": "thinking"},
        {"type": "text", "text": json.dumps(GOOD)},
    ]
    assert (await grade(message(*blocks))).result.value == GOOD


@pytest.mark.parametrize(("category", "billed"), [("cyber", False), ("bio", True), ("frontier_llm", True)])
async def test_some_refusals_are_billed_with_no_output(grade, category, billed):
    result = (
        await grade(message(reason="refusal", output_tokens=0, stop_details={"category": category}))
    ).result
    assert (result.outcome, result.error) == ("refused", "refusal")
    assert result.charge == pytest.approx(100 * 2e-6 * billed)


async def test_an_unknown_bill_counts_as_the_most_that_it_could_be(grade):
    first = (await grade(Disconnect(), options={"max_tokens": 1_000})).result
    assert first.cost_usd == 0 and 1_000 * 10e-6 < first.charge < 1_100 * 10e-6
    earlier = [*first.attempts, Attempt(outcome="lost")]
    third = (await grade(GOOD, options={"max_tokens": 1_000}, earlier=earlier)).result
    assert third.charge == pytest.approx(third.cost_usd + 2 * first.charge)
    assert (await grade(Error(529))).result.charge == 0


async def test_a_content_filters_400_is_a_refusal(grade):
    assert (
        await grade(Error(400, message="Output blocked by content filtering policy"))
    ).result.outcome == "refused"


@pytest.mark.parametrize("reply", [Error(529), Error(503), Error(500), Error(429), Disconnect()])
async def test_the_third_attempt_comes_after_a_ten_second_outage(grade, reply):
    first = await grade(reply)
    second = await grade(reply, earlier=first.result.attempts)
    assert (first.retry, first.retry_after, second.retry) == (
        True,
        None,
        True,
    ) and 10 < second.retry_after <= 15
    told = await grade(Error(429, headers={"retry-after": 2}), earlier=[Attempt(outcome="lost")])
    assert told.retry_after == 2


@pytest.mark.parametrize(
    "credentials",
    [
        {"ANTHROPIC_AUTH_TOKEN": "token"},
        {"ANTHROPIC_PROFILE": "work"},
        {
            "ANTHROPIC_FEDERATION_RULE_ID": "r",
            "ANTHROPIC_ORGANIZATION_ID": "o",
            "ANTHROPIC_IDENTITY_TOKEN": "t",
        },
        {"ONLYIF_ENGINE_MODEL": "ollama:qwen3"},
        "active_config",
        "configs/default.json",
    ],
)
def test_any_credentials_that_the_sdk_takes_count_as_a_model(onlyif_home, monkeypatch, tmp_path, credentials):
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    assert not Settings.load().has_model
    if isinstance(credentials, str):
        (tmp_path / "configs").mkdir()
        (tmp_path / credentials).write_text("work")
    else:
        for name, value in credentials.items():
            monkeypatch.setenv(name, value)
    assert Settings.load().has_model


@pytest.mark.parametrize("model", [HAIKU, "openai:gpt-6-luna", "google:gemini-3.8-flash"])
async def test_a_socks_proxy_for_other_hosts_does_not_stop_the_call(grade, api, monkeypatch, model):
    for name in ("ALL_PROXY", "all_proxy"):
        monkeypatch.setenv(name, api.url.replace("http", "socks5"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    assert (await grade(GOOD, model=model)).result.value == GOOD


@pytest.mark.parametrize(
    ("mode", "format", "white"),
    [("I;16", "PNG", 65_535), ("I;16B", "TIFF", 65_535), ("I", "TIFF", 10**6), ("F", "TIFF", 1)],
)
async def test_a_deep_grey_image_keeps_its_greys_and_follows_the_fixed_part(grade, api, mode, format, white):
    image = Image.new(mode, (32, 8))
    for x in range(32):
        for y in range(8):
            image.putpixel((x, y), white if x >= 16 else white / 2 if mode == "F" else white // 2)
    image.save(saved := io.BytesIO(), format)
    input = {"text": "it", "photos": [file("image/png")]}
    await grade(
        GOOD, source="Rules\n{{ cache_break }}\n{{ text }}", input=input, read=reading(saved.getvalue())
    )
    fixed, photo, rest = api.requests[0].body["messages"][0]["content"]
    sent = Image.open(io.BytesIO(base64.b64decode(photo["source"]["data"]))).convert("L")
    assert [sent.getpixel((2, 2)), sent.getpixel((30, 2))] == pytest.approx([127, 255], abs=3)
    assert ("cache_control" in fixed, rest) == (True, {"type": "text", "text": "it"})


async def test_a_text_file_is_sent_only_when_the_template_asks_for_it(grade, api):
    book, read = {"file": file("text/plain")}, reading('\ufeffCafé "{{ 7 }}"'.encode())
    await grade(GOOD, source="{{ file | text | tojson }}", input=book, read=read)
    await grade(GOOD, source="{{ file.name }}", input=book)
    assert [request.text for request in api.requests] == ['"Café \\"{{ 7 }}\\""', "a"]
    pdf = await grade(GOOD, source="{{ file | text }}", input={"file": file("application/pdf")}, read=read)
    assert "takes a text attachment" in pdf.result.cause


def test_an_estimate_uses_the_prompts_model_or_else_the_dearest_price(onlyif_home):
    def dollars(**options):
        return estimate(Prompt("p", Words, Words, **options), 10_000, 1_000)

    assert [dollars(), dollars(engine=True), dollars(model="new")] == pytest.approx([0.03, 0.0015, 0.15])
