"""The scripted model that every system calls. It gives each the same reading of the same message."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import chain
from statistics import mean
from typing import Any

from benchmarks import journeys
from benchmarks.dialogues import ANSWER, MESSAGES, PERSON, REWORDED, TURNS, WARM_UP, Line
from onlyif.testing import MessagesServer, Request, Stall, extracted
from onlyif.testing.billing import tokens

# The mean length of a capable model's readings of the dialogues' messages, at four characters a token:
# under onlyif's `extract` prompt, and under the peers'. The scripted readings are padded to the same mean.
# Measure them again when a prompt changes.
EXTRACT_TOKENS, PEER_EXTRACT_TOKENS = 30, 10
# After this long without a call, the bots have nothing left to do in the background.
QUIET_SECONDS = 0.3
TOKEN = "    "
LINES = [line for line in [*TURNS, *MESSAGES, *chain(*WARM_UP), PERSON] if line.text]
SEARCH = ["return policy", "return window", "refund", "return shipping", "order number", "postage"]


def _line(request: Request) -> Line:
    """Every prompt ends with the message, but may quote an order number before it."""
    text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), request.text)
    found = [line for line in LINES if line.text in text]
    return max(found, key=lambda line: (text.rfind(line.text) + len(line.text), len(line.text)))


def _compact(reply: dict[str, Any]) -> str:
    """Without what is empty or usual, as the prompts ask."""
    usual: tuple[Any, ...] = (None, False, [], "none", "neutral")
    kept = {key: value for key, value in reply.items() if value not in usual}
    return json.dumps(kept, separators=(",", ":"), ensure_ascii=False)


def _acknowledgement(line: Line) -> str:
    if line.symptom:
        return "sympathy"
    if line.mood == "pleased":
        return "youre_welcome"
    return "greeting" if line.text.startswith(("Hi", "Hello", "Olá")) else "none"


def _extraction(line: Line) -> str:
    fields: dict[str, Any] = {
        name: value for name in ("order_id", "symptom") if (value := getattr(line, name))
    }
    if line.kind == "question":
        fields |= {"asks": line.text, "search": SEARCH}
    tone: dict[str, Any] = {
        "language": line.language,
        "mood": line.mood,
        "acknowledge": _acknowledgement(line),
    }
    return _compact(extracted(line.kind, **tone, **fields))


def _phrase(request: Request) -> dict[str, Any]:
    mark = REWORDED[re.findall(r'The language is "(\w+)', request.text)[-1]]
    wording = request.text.rpartition("<wording>")[2].partition("</wording>")[0]
    others = [mark + json.loads(line) for line in re.findall(r'^\d+\. (".*")$', request.text, re.M)]
    return {"text": mark + wording, "others": others}


def _check_phrase(request: Request) -> str:
    numbers = {json.loads(line): int(n) for n, line in re.findall(r'^(\d+)\. (".*")$', request.text, re.M)}
    texts = map(json.loads, re.findall(r'^(?:Further text \d+: )?(".*")$', request.text, re.M))
    first, *others = ({"number": numbers[text.partition(": ")[2]], "adds": False} for text in texts)
    return json.dumps(first | ({"others": others} if others else {}), separators=(",", ":"))


def _peer_extraction(line: Line) -> str:
    read = {name: getattr(line, name) for name in ("order_id", "symptom", "language", "mood")}
    return _compact(read | {"is_question": line.kind == "question"})


def _peer(request: Request) -> str:
    if "<wording>" in request.text:
        request.prompt = "phrase"
        return str(_phrase(request)["text"])
    if "<knowledge>" in request.text:
        request.prompt = "answer"
        return ANSWER
    request.prompt = "extract"
    shortest = round(mean(tokens(_peer_extraction(line)) for line in MESSAGES if line.text))
    return _peer_extraction(_line(request)) + TOKEN * (PEER_EXTRACT_TOKENS - shortest)


def _purpose(request: Request, reply: str) -> str:
    """Only a translation holds up a reply. Other rewordings are made after it, where there is a cache."""
    if request.prompt in ("phrase", "check_phrase"):
        return "translating" if REWORDED["pt"] in request.text + reply else "rewording"
    return "answering" if request.prompt in ("answer", "check_answer") else "reading"


class Model:
    def __init__(self, server: MessagesServer, extract_tokens: int = EXTRACT_TOKENS) -> None:
        self.server, self.token_seconds, self._busy_until = server, 0.0, 0.0
        self._seconds = Counter[str]()
        self._shortest = round(mean(tokens(_extraction(line)) for line in MESSAGES if not line.exact))
        self._padding = max(0, extract_tokens - self._shortest)
        self._scripts: dict[str, Callable[[Request], str]] = {
            "extract": lambda request: _extraction(_line(request)) + TOKEN * self._padding,
            "phrase": lambda request: _compact(_phrase(request)),
            "check_phrase": _check_phrase,
            "answer": lambda _: _compact({"known": True, "text": ANSWER}),
            "check_answer": lambda _: _compact({"supported": True}),
            "check_yes": lambda _: _compact({"yes": True}),
            "*": _peer,
        }
        for prompt, script in self._scripts.items():
            server.script(prompt, self._paced(script))
        server.script("read_part", journeys.reading)
        server.script("generate_route", journeys.route)

    def _paced(self, script: Callable[[Request], str]) -> Callable[[Request], Any]:
        def paced(request: Request) -> Any:
            reply = script(request)
            seconds = self.token_seconds * tokens(reply)
            self._busy_until = max(self._busy_until, time.monotonic() + seconds)
            self._seconds[_purpose(request, reply)] += self.server.latency + seconds
            return Stall(seconds, reply) if seconds else reply

        return paced

    async def url(self) -> str:
        return self.server.url

    async def extract_tokens(self) -> int:
        """The mean length of onlyif's readings of the dialogues."""
        return self._shortest + self._padding

    async def begin(self, latency: float, token_seconds: float = 0) -> None:
        """From now on a call takes `latency`, and `token_seconds` more for each token of its reply."""
        self.server.latency, self.token_seconds, self.server.requests = latency, token_seconds, []
        self._seconds.clear()

    async def used(self) -> Counter[str]:
        """Calls, tokens and seconds by purpose since `begin`, once the background's calls have ended."""
        server, seen = self.server, -1
        while len(server.requests) != seen or time.monotonic() < self._busy_until + QUIET_SECONDS:
            seen = len(server.requests)
            await asyncio.sleep(server.latency + QUIET_SECONDS)
        return self._seconds + Counter(
            calls=len(server.requests),
            extractions=len(server.calls("extract")),
            rewordings=len(server.calls("phrase")),
            # A call with no script, or whose script failed, ends sooner than a real model's.
            unscripted=sum(
                one.prompt not in self._scripts or not one.output_tokens for one in server.requests
            ),
            input_tokens=server.input_tokens,
            output_tokens=server.output_tokens,
        )


@asynccontextmanager
async def serve(extract_tokens: int = EXTRACT_TOKENS) -> AsyncIterator[Model]:
    with MessagesServer() as server:
        yield Model(server, extract_tokens)
