"""The request that a prompt and its arguments come to, for any provider."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from onlyif.flow.calls import PromptArgs
from onlyif.flow.prompt import AnyPrompt
from onlyif.flow.state import Attachment, Photo
from onlyif.model import failures
from onlyif.model.failures import failing_as
from onlyif.model.images import picture_of
from onlyif.model.output import schema_of, storable
from onlyif.model.providers import Message, Picture, Request, Text
from onlyif.model.template import reads_files, render_blocks

Read = Callable[[Attachment], Awaitable[bytes]]


def headers_for(prompt: str) -> dict[str, str]:
    return {"x-onlyif-prompt": quote(prompt, safe="/*")}


def request_for(
    prompt: AnyPrompt, model: str, messages: list[Message], max_tokens: int, timeout: float
) -> Request:
    with failing_as(failures.BAD_SCHEMA):
        output: type[BaseModel] = prompt.output
        schema = schema_of(output)
    return Request(model, messages, max_tokens, timeout, headers_for(prompt.name), prompt.effort, schema)


async def messages_for(prompt: AnyPrompt, args: PromptArgs, source: str, read: Read | None) -> list[Message]:
    with failing_as(failures.BAD_INPUT):
        input = prompt.input.model_validate(args.input, by_name=True, strict=False)
    attachments, texts = dict.fromkeys(_attachments_in(input)), {}
    with failing_as(failures.BAD_TEMPLATE):
        wanted = attachments if attachments and reads_files(source) else ()
    for file in wanted:
        if file.media_type.startswith("text/"):
            texts[file.ref] = await _read(file, read)
    with failing_as(failures.BAD_TEMPLATE):
        *fixed, rest = map(storable, render_blocks(source, input, texts))

    # Photos follow the fixed part, since only a prefix is cached.
    parts: list[Text | Picture] = [Text(block, cached=True) for block in fixed]
    for photo in attachments:
        if isinstance(photo, Photo):
            data = await _read(photo, read)
            with failing_as(failures.BAD_IMAGE):
                parts.append(await asyncio.to_thread(picture_of, data))
    if rest.strip() or not parts:
        parts.append(Text(rest))
    if not args.repair:
        return [Message("user", parts)]
    faults = "".join(f"- {fault}\n" for fault in args.repair.faults)
    return [
        Message("user", parts),
        Message("assistant", [Text(args.repair.reply.strip() or "(nothing)")]),
        Message("user", [Text(f"That reply is not valid:\n{faults}Send it again, whole and corrected.")]),
    ]


async def _read(file: Attachment, read: Read | None) -> bytes:
    with failing_as(failures.NO_FILE):
        if read is None:
            raise LookupError("no content store was given")
        return await read(file)


def _attachments_in(value: Any) -> Iterator[Attachment]:
    if isinstance(value, Attachment):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from _attachments_in(list((value if isinstance(value, dict) else vars(value)).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _attachments_in(item)
