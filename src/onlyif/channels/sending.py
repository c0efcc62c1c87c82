"""Sending one reply, in as many parts as it needs. Each part that the service took is recorded."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from pydantic import BaseModel

from onlyif.channels.seam import NotSent, Recipient, Service
from onlyif.channels.senders import Delivered, Sender
from onlyif.engine.records import Outgoing
from onlyif.errors import NotFound
from onlyif.flow.calls import digest
from onlyif.flow.state import Artifact
from onlyif.store import Store

# An attempt starts no part after this long, so that none is under way when Temporal starts the next attempt.
ATTEMPT_SECONDS = 12
LULLS_BEFORE_ASKING_AGAIN = 5
LINK_SECONDS = 7 * 86_400
OPTED_OUT = "The customer has opted out of messages on this channel"


class Link(BaseModel):
    file: Artifact
    expires: float


def split(text: str, chars: int) -> list[str]:
    """Parts of at most `chars` UTF-16 units, cut between paragraphs, lines, sentences or words."""
    parts, rest = [], text.strip()
    while rest:
        part = rest[:chars].encode("utf-16-le")[: 2 * chars].decode("utf-16-le", errors="ignore")
        if len(part) < len(rest):
            cuts = (
                rest.rfind(gap, 0, len(part) + 1) + len(gap.rstrip()) for gap in ("\n\n", "\n", ". ", " ")
            )
            part = part[: next((cut for cut in cuts if cut > len(part) // 2), None)]
        parts.append(part.rstrip())
        rest = rest[len(part) :].lstrip()
    return parts


async def send_reply(channel: Service, sender: Sender, id: str, message: Outgoing, key: str) -> None:
    """The service's agents, if it has any, get a hand-over, and also a customer whom we cannot answer."""
    summary = message.handoff.summary() if message.handoff else ""
    try:
        if message.text.strip() or message.files:
            await _send_to_customer(channel, sender, id, message.model_copy(update={"handoff": None}), key)
    except NotSent as error:
        if not error.retry:
            await pass_on_once(channel, sender, id, f"Not delivered: {error}.\n{summary}".strip(), key)
        raise
    if summary:
        await pass_on_once(channel, sender, id, summary, key)


async def pass_on_once(channel: Service, sender: Sender, id: str, note: str, key: str) -> None:
    progress = f"sent/{digest(key, 'note', length=32)}"
    try:
        await sender.store.get(id, progress)
    except NotFound:
        await channel.pass_to_agents(await sender.recipient(), note)
        await sender.store.put(id, progress, b"1")


async def _send_to_customer(channel: Service, sender: Sender, id: str, message: Outgoing, key: str) -> None:
    if not sender.owns(id, channel.flow, await channel.identify(sender.address)):
        raise NotSent("The address now belongs to another customer, or to none")
    await sender.note("conversation", id)
    await sender.belongs_to(id)
    seen, missed = await sender.last_question(), await sender.recall("missed")
    confirmation = [id, message.question] if message.kind == "confirm" else None
    if confirmation and not seen and confirmation == await sender.recall("confirmation"):
        agent_wrote = await sender.recall("agent_wrote")
        await _let_them_finish(channel, sender)
        if agent_wrote != await sender.recall("agent_wrote"):
            # They are still talking with the agent. Their next message brings the question again.
            return
    began = await send_once(channel, sender, id, message, key)
    if confirmation:
        await sender.note("confirmation", confirmation)
    if message.question and not (seen and (seen.conversation, seen.question) == (id, message.question)):
        asked = Delivered(conversation=id, question=message.question, at=began, missed=missed)
        await sender.note("asked", asked.model_dump())
    elif seen and not message.question:
        await sender.note("asked", None)


async def _let_them_finish(channel: Service, sender: Sender) -> None:
    """Before a confirmation is put again, after something else was said to them.

    They may be answering a person in several texts, and the last "yes" would pass for an answer to the bot.
    """
    quiet, began = LULLS_BEFORE_ASKING_AGAIN * channel.lull, time.monotonic()
    has_just_written = time.time() < ((await sender.recipient()).heard or 0) + quiet
    while has_just_written and time.monotonic() - began < ATTEMPT_SECONDS:
        newest = await sender.recall("newest")
        await asyncio.sleep(min(quiet, ATTEMPT_SECONDS))
        if newest == await sender.recall("newest"):
            return


async def send_once(channel: Service, sender: Sender, id: str, message: Outgoing, key: str) -> float:
    """Send the parts that no earlier attempt with this key did. Gives the time just before the last one."""
    to, store, progress = await sender.recipient(), sender.store, f"sent/{digest(key, length=32)}"
    texts = split(message.text, channel.chars)
    # Only the last part has the question and its choices.
    messages = [Outgoing(text=text) for text in texts[:-1]]
    messages += [message.model_copy(update={"text": text, "files": []}) for text in texts[-1:]]
    parts: list[Callable[[], Awaitable[None]]] = [
        *(partial(channel.send, to, one) for one in messages),
        *(partial(_send_file, channel, to, store, id, file) for file in message.files),
    ]
    done, began, deadline = 0, time.time(), time.monotonic() + ATTEMPT_SECONDS
    with suppress(NotFound):
        done = int(await store.get(id, progress))
    for number, send in enumerate(parts[done:], done + 1):
        if await sender.has_opted_out():
            raise NotSent(OPTED_OUT)
        if time.monotonic() > deadline:
            raise NotSent(f"Only {number - 1} of {len(parts)} parts were sent in time", retry=True, after=0.1)
        began = time.time()
        await send()
        await store.put(id, progress, str(number).encode())
    return began


async def _send_file(channel: Service, to: Recipient, store: Store, id: str, file: Artifact) -> None:
    token, link = secrets.token_hex(16), Link(file=file, expires=time.time() + LINK_SECONDS)
    await store.put(id, f"links/{token}", link.model_dump_json().encode())
    await channel.send_file(to, file.name, await store.read(id, file), f"files/{id}/{token}")
