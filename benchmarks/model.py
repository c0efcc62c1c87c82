"""The scripted model that every system calls. It gives each the same reading of the same message."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import chain
from typing import Any

from benchmarks import journeys
from benchmarks.dialogues import ANSWER, MESSAGES, PERSON, REWORDED, TURNS, WARM_UP, Line
from onlyif.testing import MessagesServer, Request, Stall, extracted
from onlyif.testing.billing import tokens
from onlyif.testing.readings import as_text

LINES = [line for line in [*TURNS, *MESSAGES, *chain(*WARM_UP), PERSON] if line.text]


def _line(request: Request) -> Line:
    """Every prompt ends with the message, but may quote an order number before it."""
    text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), request.text)
    found = [line for line in LINES if line.text in text]
    return max(found, key=lambda line: (text.rfind(line.text) + len(line.text), len(line.text)))


def _reworded(request: Request) -> str:
    return REWORDED + request.text.rpartition("<wording>")[2].partition("</wording>")[0]


def _check(request: Request) -> Any:
    text = json.loads(request.text.strip().rpartition("\n")[2]).removeprefix(REWORDED).strip()
    numbers = {json.loads(line): int(n) for n, line in re.findall(r'^(\d+)\. (".*")$', request.text, re.M)}
    return {"number": numbers[text], "adds": False}


def _extract(request: Request) -> Any:
    line = _line(request)
    fields = {name: value for name in ("order_id", "symptom") if (value := getattr(line, name))}
    return extracted(line.kind, language=line.language, mood=line.mood, **fields)


def _peer(request: Request) -> Any:
    if "<wording>" in request.text:
        request.prompt = "phrase"
        return _reworded(request)
    if "<knowledge>" in request.text:
        request.prompt = "answer"
        return ANSWER
    # Not named "extract", whose replies the server completes with onlyif's own fields.
    line = _line(request)
    read = {name: getattr(line, name) for name in ("order_id", "symptom", "language", "mood")}
    return read | {"is_question": line.kind == "question"}


class Model:
    def __init__(self, server: MessagesServer) -> None:
        self.server, self.token_seconds = server, 0.0
        server.script("extract", self._paced(_extract))
        server.script("phrase", self._paced(lambda request: {"text": _reworded(request)}))
        server.script("check_phrase", self._paced(_check))
        server.script("answer", self._paced(lambda _: {"known": True, "text": ANSWER, "lookups": []}))
        server.script("read_part", journeys.reading)
        server.script("generate_route", journeys.route)
        server.script("*", self._paced(_peer))

    def _paced(self, script: Callable[[Request], Any]) -> Callable[[Request], Any]:
        def paced(request: Request) -> Any:
            reply = script(request)
            return Stall(self.token_seconds * tokens(as_text(reply)), reply) if self.token_seconds else reply

        return paced

    async def url(self) -> str:
        return self.server.url

    async def begin(self, latency: float, token_seconds: float = 0) -> None:
        """From now on a call takes `latency`, and `token_seconds` more for each token of its reply."""
        self.server.latency, self.token_seconds, self.server.requests = latency, token_seconds, []

    async def used(self) -> Counter[str]:
        """Calls and tokens since `begin`."""
        server = self.server
        return Counter(
            calls=len(server.requests),
            extractions=len(server.calls("extract") + server.calls("*")),
            input_tokens=server.input_tokens,
            output_tokens=server.output_tokens,
        )


@asynccontextmanager
async def serve() -> AsyncIterator[Model]:
    with MessagesServer() as server:
        yield Model(server)
