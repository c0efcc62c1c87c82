"""An evaluation's model calls, kept in a file so that the run can be repeated, and priced, with no key."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from onlyif.errors import InputError
from onlyif.flow.calls import Attempt, Result, Usage, digest
from onlyif.model.call import Model, Tried
from onlyif.model.providers import Message, Picture, Reply, Request, Text
from onlyif.settings import Settings
from onlyif.studio.evaluation_data import DATA_BYTES, bytes_of

# From a Messages request's body to its input tokens: all of them, those read from a cache, and those written.
Bill = Callable[[dict[str, Any]], tuple[int, int, int]]


class Heading(BaseModel):
    now: datetime
    model: str
    engine_model: str


class Entry(BaseModel):
    prompt: str
    request: str
    reply: Reply


def _digest(request: Request) -> str:
    def parts(message: Message | Reply) -> Any:
        if isinstance(message, Reply):
            return message.text, message.calls
        return [part.data.hex() if isinstance(part, Picture) else part for part in message.parts]

    return digest(request.system, [*map(parts, request.messages)], request.schema, request.tools, length=24)


class Recorded(Model):
    """Writes each reply as it comes, so an interrupted run keeps what it has paid for."""

    def __init__(self, settings: Settings, path: Path, now: datetime) -> None:
        super().__init__(settings)
        try:
            self._file = path.open("x", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path} cannot be made: {error.strerror}. Name a new file.") from None
        self._write(Heading(now=now, model=settings.model, engine_model=settings.engine_model))

    def _write(self, line: BaseModel) -> None:
        print(line.model_dump_json(exclude_defaults=True), file=self._file, flush=True)

    async def send(self, request: Request, earlier: Sequence[Attempt] = ()) -> Tried:
        tried = await super().send(request, earlier)
        if tried.reply:
            prompt, reply = request.headers["x-onlyif-prompt"], replace(tried.reply, original=None)
            self._write(Entry(prompt=prompt, request=_digest(request), reply=reply))
        return tried

    async def aclose(self) -> None:
        self._file.close()
        await super().aclose()


class Replayed(Model):
    """Reaches no provider. With `bill`, the share of each input that a cache would have held is cached."""

    def __init__(self, settings: Settings, path: Path, bill: Bill | None = None) -> None:
        first, *lines = bytes_of(path, DATA_BYTES).splitlines() or [b""]
        self._replies: dict[str, deque[Reply]] = defaultdict(deque)
        try:
            heading = Heading.model_validate_json(first)
            for entry in map(Entry.model_validate_json, filter(bytes.strip, lines)):
                self._replies[entry.request].append(entry.reply)
        except ValidationError:
            raise InputError(f"{path} is not a recording. Name a file that --record made.") from None
        self.settings = settings.model_copy(update=heading.model_dump(exclude={"now"}))
        self.now, self._bill, self._providers = heading.now, bill, {}

    async def send(self, request: Request, earlier: Sequence[Attempt] = ()) -> Tried:
        if not (replies := self._replies[_digest(request)]):
            cause = "The recording lacks this request: the data, a flow or a prompt has changed. Record anew."
            return Tried(Result(outcome="failed", cause=cause, cost_usd=0))
        reply = replies.popleft()
        # The baseline's calls stay as they were billed.
        if self._bill and reply.usage and request.schema:
            whole, read, written = self._bill(_body(request))
            scale = reply.usage.input_tokens / whole
            cached = {"cache_read_tokens": int(read * scale), "cache_write_tokens": int(written * scale)}
            reply = replace(reply, usage=Usage(**reply.usage.model_dump() | cached))
        return self._ended(request.model, request, reply, earlier, time.monotonic())


def _body(request: Request) -> dict[str, Any]:
    parts = [part for message in request.messages if isinstance(message, Message) for part in message.parts]
    blocks = [
        {"text": part.text, "cache_control": {"type": "ephemeral"} if part.cached else None}
        for part in parts
        if isinstance(part, Text)
    ]
    messages = [{"role": "user", "content": blocks}]
    return {"model": request.model, "output_config": request.schema, "messages": messages}
