"""What each provider is sent of an output's schema, and what is still checked of the reply."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from onlyif import Prompt, Settings
from onlyif.flow.calls import PromptArgs
from onlyif.model.call import Model
from onlyif.model.output import read_reply


class Shoe(BaseModel):
    size: Literal["8", "9", "9.5"]
    # Named like keywords of a schema.
    pattern: str = Field("plain", pattern=r"^\w+$")
    maxItems: int = 1


class Basket(BaseModel):
    shoes: list[Shoe] = Field(max_length=40)
    code: Literal["8", "none"] | int = 0


@pytest.fixture
def ask(api):
    async def attempt(name, reply):
        api.script("basket", reply)
        model, prompt = Model(Settings.load()), Prompt("basket", Basket, Basket, model=name)
        tried = await model.attempt(prompt, PromptArgs(input={"shoes": []}), source="Fill a basket.")
        await model.aclose()
        return tried.result, api.requests[-1].body

    return attempt


@pytest.mark.parametrize("name", ["google:gemini-3.8-flash", "ollama:qwen3"])
async def test_a_lists_bound_is_sent_in_words_and_still_holds(ask, name):
    result, body = await ask(name, {"shoes": [{"size": "8"}] * 41})
    schema = json.dumps(body.get("format") or body["generationConfig"])
    assert '"maxItems": 40' not in schema
    assert "(maxItems: 40)" in schema
    assert '"maxItems": {' in schema
    assert '"pattern": {' in schema
    assert result.outcome == "invalid"


async def test_claude_is_told_that_choices_of_digits_are_text(ask):
    _, body = await ask("claude-haiku-5-5", {"shoes": []})
    size = body["output_config"]["format"]["schema"]["$defs"]["Shoe"]["properties"]["size"]
    assert (size["type"], size["enum"]) == ("string", ["8", "9", "9.5"])


@pytest.mark.parametrize(("written", "read"), [(8, "8"), (9.5, "9.5"), (7, None), (True, None)])
def test_a_number_that_spells_a_choice_needs_no_repair(written, read):
    result = read_reply(json.dumps({"shoes": [{"size": written}]}), Basket)
    assert (result.value["shoes"][0]["size"] if result.outcome == "ok" else None) == read


def test_a_number_stays_one_where_the_type_allows_it():
    assert read_reply('{"shoes": [], "code": 8}', Basket).value["code"] == 8
