"""What a provider charges for a call's attempts."""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import genai_prices

from onlyif.flow.calls import DEAREST_PRICE, Attempt, Usage
from onlyif.flow.prompt import AnyPrompt
from onlyif.model.providers import CLAUDE, Request, claude_id, split
from onlyif.settings import Settings

_CLOUDS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google"}


def cost_of(settings: Settings, model: str, attempts: Sequence[Attempt]) -> float | None:
    """Dollars for the attempts whose usage is known. None when the model's price is not."""
    # A refusal with no output reports its input tokens. If they are charged, it is a "billed_refusal".
    charged = [a.usage for a in attempts if a.usage and (a.outcome != "refusal" or a.usage.output_tokens)]
    try:
        # One by one, since a price's tier depends on the size of the request.
        return round(sum(_price(settings, model, usage) for usage in charged or [Usage()]), 10)
    except (LookupError, ValueError):
        return None


def estimate(
    prompt: AnyPrompt, input_tokens: int, output_tokens: int, settings: Settings | None = None
) -> float:
    """The dollars that one call of this size would count against a spending limit."""
    settings = settings or Settings.load()
    return _charge(settings, prompt.model_under(settings), input_tokens, output_tokens)


def most_for(settings: Settings, request: Request) -> float:
    """About the most that a request can cost."""
    return _charge(settings, request.model, request.most_input_tokens, request.max_tokens)


def _charge(settings: Settings, model: str, input_tokens: int, output_tokens: int) -> float:
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    cost = cost_of(settings, model, [Attempt(outcome="end_turn", usage=usage)])
    return input_tokens * DEAREST_PRICE[0] + output_tokens * DEAREST_PRICE[1] if cost is None else cost


def _price(settings: Settings, model: str, usage: Usage) -> float:
    prefix, name = split(model)
    if price := settings.prices.get(model) or settings.prices.get(name):
        fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        return (
            fresh * price["input"]
            + usage.output_tokens * price["output"]
            + usage.cache_read_tokens * price.get("cache_read", price["input"] * 0.1)
            + usage.cache_write_tokens * price.get("cache_write", price["input"] * 1.25)
        ) / 1e6
    if prefix == CLAUDE:
        prefix, name = _CLOUDS[settings.provider], claude_id(settings, name)
    return _listed_price(prefix, name, int(time.time() // 60), **usage.model_dump())


@lru_cache(maxsize=1024)
def _listed_price(provider: str, name: str, minute: int, **tokens: Any) -> float:
    """An attempt is priced for its result and again for telemetry. Some prices change with the hour."""
    return float(
        genai_prices.calc_price(genai_prices.Usage(**tokens), name, provider_id=provider).total_price
    )
