"""Tries each thing that a deployment depends on. One that fails does not stop the others from being tried."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Literal

from temporalio.service import RPCError

from onlyif.engine.app import App
from onlyif.errors import NotFound, OnlyifError
from onlyif.flow.calls import PromptArgs
from onlyif.flow.prompt import AnyPrompt
from onlyif.model.call import Model, Tried
from onlyif.model.output import unfenced
from onlyif.model.prices import cost_of, most_for
from onlyif.model.providers import PROVIDERS, Message, Request, Text, split
from onlyif.model.request import request_for
from onlyif.runtime import search
from onlyif.runtime.connection import connect_unguarded, uses_cluster
from onlyif.runtime.keys import KeyRecord
from onlyif.runtime.pollers import live_workers
from onlyif.runtime.worker.plugin import OnlyifPlugin
from onlyif.settings import NO_MODEL, Settings
from onlyif.store import Store
from onlyif.store.cipher import Cipher, KeyMissing

ASK = Message("user", [Text("This call only tests the schema. Reply with the shortest JSON that fits it.")])
MAX_TOKENS = 300
# A schema that the provider has not seen can take minutes to compile.
TIMEOUT = 300
AT_ONCE = 4

Status = Literal["ok", "note", "FAIL"]
CHANNEL_STATUS: dict[str, Status] = {"ready": "ok", "off": "note", "broken": "FAIL"}


@dataclass(frozen=True)
class Finding:
    status: Status
    part: str
    text: str


async def examine(settings: Settings, call_models: bool = True) -> AsyncIterator[Finding]:
    prompts: list[AnyPrompt] = []
    channels = []
    try:
        app = App.load()
        # This raises whatever would stop a worker from starting.
        OnlyifPlugin(app, settings)
    except OnlyifError as error:
        yield Finding("FAIL", "application", str(error))
        # In the wrong folder, going on would start a server there.
        if isinstance(error, NotFound):
            return
    else:
        prompts = list(app.prompts.values())
        channels = [channel.readiness() for channel in app.extensions.values()]
        for finding in _unused_keys(settings, {prompt.model_under(settings) for prompt in prompts}):
            yield finding

    if not settings.has_model:
        yield Finding("FAIL", "model", NO_MODEL)
    elif prompts and call_models:
        async for finding in _models(settings, prompts):
            yield finding
    else:
        async for finding in _providers(settings, {prompt.model_under(settings) for prompt in prompts}):
            yield finding
    for state, text in channels:
        yield Finding(CHANNEL_STATUS[state], "channel", text)
    for part, check in (("Temporal", _temporal), ("store", _store)):
        try:
            async for finding in check(settings):
                yield finding
        except OnlyifError as error:
            yield Finding("FAIL", part, str(error))
        except RPCError as error:
            yield Finding("FAIL", part, f"It refused a request ({error}). Check this client's rights.")


def _unused_keys(settings: Settings, models: set[str]) -> Iterator[Finding]:
    for variable, keys in (
        ("ONLYIF_PRICES", settings.prices.keys() - models - {split(model)[1] for model in models}),
        ("ONLYIF_MODEL_RATES", settings.model_rates.keys() - models),
    ):
        for key in sorted(keys):
            text = f"{key!r} in {variable} matches no model in use. Those are: {', '.join(sorted(models))}."
            yield Finding("note", "settings", text)


async def _providers(settings: Settings, models: set[str]) -> AsyncIterator[Finding]:
    """Setting a provider up makes no call, but shows that its packages are installed."""
    for model in sorted(models):
        try:
            await PROVIDERS[split(model)[0]](settings).aclose()
        except Exception as error:
            yield Finding("FAIL", "model", f"{model} cannot be called. {error}")


async def _models(settings: Settings, prompts: list[AnyPrompt]) -> AsyncIterator[Finding]:
    requests = [request_for(p, p.model_under(settings), [ASK], MAX_TOKENS, TIMEOUT) for p in prompts]
    most = sum(most_for(settings, request) for request in requests)
    yield Finding("note", "cost", f"{len(requests)} model calls follow, for about ${most:.4f} at most.")
    for name in sorted({request.model for request in requests}):
        if cost_of(settings, name, []) is None:
            text = f"{name} has no known price, so it counts as the dearest. Set it in ONLYIF_PRICES."
            yield Finding("note", "price", text)

    model, slots = Model(settings), asyncio.Semaphore(AT_ONCE)

    async def send(request: Request) -> Tried:
        async with slots:
            return await model.send(request)

    try:
        tried = await asyncio.gather(*map(send, requests))
    finally:
        await model.aclose()
    # A bad key fails every prompt in the same way, and should take one line.
    alike = defaultdict(list)
    gave_json = {one.result.model for one in tried if _is_json(one)}
    for prompt, one in zip(prompts, tried, strict=True):
        timeout = prompt.timeout_under(settings, PromptArgs(input={}))
        alike[_verdict(one, timeout, one.result.model in gave_json)].append(prompt.name)
    for (status, text), names in alike.items():
        yield Finding(status, "model", f"{text} Prompts: {', '.join(names)}.")


def _is_json(tried: Tried) -> bool:
    """By its start, since the reply may be cut off."""
    return tried.reply is not None and unfenced(tried.reply.text).startswith("{")


def _verdict(tried: Tried, timeout: float, ever_json: bool) -> tuple[Status, str]:
    model = tried.result.model
    # A reply that is cut off or declined still shows that the key, the model and the schema were taken.
    if tried.reply is None or tried.result.outcome == "failed":
        return "FAIL", str(tried.result.cause)
    if tried.result.outcome == "ok" and not _is_json(tried):
        advice = "Choose a model and a server that support structured output."
        if split(str(model))[0] != "openai":
            advice += " If this server has an OpenAI-compatible API, try naming the model openai:NAME."
        if ever_json:
            return "note", f"{model} sometimes ignores schemas, so calls will need repairs. {advice}"
        return "FAIL", f"{model} answers, but never in JSON. {advice}"
    if (tried.result.attempts[-1].seconds or 0) > timeout:
        return "note", (
            f"{model} took longer than the {timeout:g} seconds that a real call gets. Run this again, and if "
            "it is still slow, raise the prompt's timeout (for the engine's prompts, ONLYIF_ENGINE_TIMEOUT)."
        )
    return "ok", f"{model} answers and takes the schema."


async def _temporal(settings: Settings) -> AsyncIterator[Finding]:
    client, _ = await connect_unguarded(settings)
    server = "The cluster" if uses_cluster() else "The embedded server"
    address = client.service_client.config.target_host
    yield Finding("ok", "Temporal", f"{server} at {address} answers, in the namespace {client.namespace}.")

    if await search.usable(client):
        yield Finding("ok", "search attributes", "They are registered.")
    else:
        text = f"They are missing. A starting worker adds them, if it has the right. {search.INSTRUCTION}"
        yield Finding("note", "search attributes", text)

    queue = settings.task_queue
    if workers := await live_workers(client, queue):
        yield Finding("ok", "workers", f"The task queue {queue} is polled by {', '.join(workers)}.")
    else:
        yield Finding(
            "note", "workers", f"None polls the task queue {queue}. Start one with `python worker.py`."
        )

    try:
        held = Cipher(settings.encryption_keys).ids
        for key_id in await KeyRecord(client, settings).ids():
            if key_id not in held:
                raise KeyMissing(key_id)
    except OnlyifError as error:
        yield Finding("FAIL", "keys", str(error))
    else:
        unset = (
            "Nothing is encrypted. To change that, put the output of `onlyif key` in ONLYIF_ENCRYPTION_KEYS."
        )
        yield Finding("ok", "keys", "Every key in use is here.") if held else Finding("note", "keys", unset)


async def _store(settings: Settings) -> AsyncIterator[Finding]:
    store, id = Store(settings), f"doctor-{secrets.token_hex(8)}"
    await store.put(id, "probe", id.encode())
    try:
        intact = await store.get(id, "probe") == id.encode()
    finally:
        await store.erase(id)
    if not intact or await store.names(id):
        yield Finding(
            "FAIL", "store", "It changed a file, or kept one that was erased. Check ONLYIF_STORE_URL."
        )
    elif uses_cluster() and not settings.store_url:
        text = (
            f"It works, but is a folder in {settings.home}. If workers do not share it, set ONLYIF_STORE_URL."
        )
        yield Finding("note", "store", text)
    else:
        yield Finding("ok", "store", "A file was written, read back and erased.")
