"""How the local Messages server counts a request's tokens, and which of them its prompt cache holds."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

LIFETIMES = {"5m": 300, "1h": 3600}
# How many blocks, ending at a marked one, are tried for a prefix that an earlier request wrote.
LOOK_BACK = 20


def tokens(text: str) -> int:
    return (len(text) + 3) // 4


def texts(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, dict):
        yield from texts(part.get("text", part.get("content")))
    elif isinstance(part, list):
        for item in part:
            yield from texts(item)


def shortest_cached(model: str) -> int:
    """A shorter prefix is billed in full, marked or not."""
    return 4_096 if "haiku-4-5" in model else 512 if "haiku-5" in model else 1_024


def messages_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    """The system prompt and the messages, under the Messages API's names or Gemini's."""
    turns = [body.get("systemInstruction") or {}, *body.get("contents", [])]
    gemini = [{"role": turn.get("role"), "content": turn.get("parts")} for turn in turns]
    return [{"role": "system", "content": body.get("system")}, *body.get("messages", []), *gemini]


def _blocks(body: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for message in messages_of(body):
        content = message.get("content") or []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], block


class PromptCache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._expiries: dict[bytes, float] = {}

    def bill(self, body: dict[str, Any]) -> tuple[int, int, int]:
        """A request's input tokens: all of them, those read from the cache, and those written to it."""
        model = body.get("model", "")
        schemas = "".join(json.dumps(body[key]) for key in ("tools", "output_config") if key in body)
        digest, size = hashlib.sha256(f"{model}{schemas}".encode()), len(schemas) - 1
        prefixes, marks = [], {}
        for number, (role, block) in enumerate(_blocks(body)):
            digest.update(json.dumps([role, block | {"cache_control": None}], sort_keys=True).encode())
            size += sum(len(text) + 1 for text in texts(block))
            prefixes.append((digest.digest(), (size + 3) // 4))
            if mark := block.get("cache_control"):
                marks[number] = mark
        if mark := body.get("cache_control"):
            marks[len(prefixes) - 1] = mark

        now = self.clock()
        marks = {n: mark for n, mark in marks.items() if prefixes[n][1] >= shortest_cached(model)}
        tried = [prefix for n in marks for prefix in prefixes[max(0, n + 1 - LOOK_BACK) : n + 1]]
        read = max((length for key, length in tried if self._expiries.get(key, now) > now), default=0)
        for number, mark in marks.items():
            self._expiries[prefixes[number][0]] = now + LIFETIMES[mark.get("ttl", "5m")]
        cached = prefixes[max(marks)][1] if marks else 0
        return prefixes[-1][1] if prefixes else 0, read, cached - read
