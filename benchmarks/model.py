"""The scripted model that every system calls. It gives each the same reading of the same message."""

import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from benchmarks import journeys
from benchmarks.dialogues import ANSWER, MESSAGES, PERSON, REWORDED, TURNS, Line
from onlyif.testing import MessagesServer, Request, extracted

LINES = [line for line in [*TURNS, *MESSAGES, PERSON] if line.text]


def _line(request: Request) -> Line:
    """Every prompt ends with the message, but may quote an order number before it."""
    text = re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), request.text)
    found = [line for line in LINES if line.text in text]
    return max(found, key=lambda line: (text.rfind(line.text) + len(line.text), len(line.text)))


def _reworded(request: Request) -> str:
    return REWORDED + request.text.rpartition("<wording>")[2].partition("</wording>")[0]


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
        self.server = server
        server.script("extract", _extract)
        server.script("phrase", lambda request: {"text": _reworded(request)})
        server.script("answer", {"known": True, "text": ANSWER})
        server.script("read_part", journeys.reading)
        server.script("generate_route", journeys.route)
        server.script("*", _peer)

    async def url(self) -> str:
        return self.server.url

    async def begin(self, latency: float) -> None:
        self.server.latency, self.server.requests = latency, []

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
