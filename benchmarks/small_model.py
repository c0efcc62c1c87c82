"""Both bots against a real, very small model, through a real worker. It must cause no skip, crash or hang.

    python -m benchmarks.small_model MODEL.gguf

Needs llama.cpp's `llama-server` on PATH. It is called as `openai:local`, with lists and strings bounded.
The dialogues and the judges are those in evals/.
"""

import argparse
import asyncio
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import httpx2

from onlyif import App, Settings, connect
from onlyif.ledger import ledgers
from onlyif.model import add_provider
from onlyif.model.providers.others import OpenAI
from onlyif.runtime import server
from onlyif.studio.evaluation_data import Said, back_end_of, load
from workflows.appointments import appointments
from workflows.returns import returns

DIALOGUES = {
    returns: ["sweater", "photo-only-claimed", "day-47"],
    appointments: ["all-at-once", "insurer-changes", "after-hours"],
}
CALL_SECONDS = 180
TURN_SECONDS = 900


def bounded(schema):
    if not isinstance(schema, dict):
        return schema
    limits = {"array": {"maxItems": 1}, "string": {"pattern": '^[^"\\\\\\n]{0,60}$'}}.get(
        str(schema.get("type")), {}
    )
    return {name: bounded(part) for name, part in schema.items()} | ({} if "enum" in schema else limits)


class Bounded(OpenAI):
    """Left to itself, so small a model adds to a list or a string until it is cut off."""

    async def send(self, request):
        return await super().send(replace(request, schema=bounded(request.schema)))


def awaitable(method):
    async def call(**arguments):
        return method(**arguments)

    return call


async def play(settings: Settings, url: str, dialogues: int) -> int:
    async with asyncio.timeout(120), httpx2.AsyncClient(trust_env=False) as http:
        while True:
            with suppress(httpx2.TransportError):
                if (await http.get(f"{url}/health")).is_success:
                    break
            await asyncio.sleep(0.5)
    app, faults, effects = App(*DIALOGUES), [], Counter()
    async with await connect(settings, app=app, worker=True) as client:
        for flow, ids in DIALOGUES.items():
            data = load(Path(f"evals/{flow.name}.jsonl"))
            for dialogue in (one for one in data.dialogues if one.id in ids[:dialogues]):
                transcript = []
                back_end = back_end_of(flow)(datetime.now(flow.zone), transcript)
                for name in filter(lambda name: hasattr(back_end, name), app.actions):
                    app.actions[name].body = awaitable(getattr(back_end, name))
                for said in dialogue.messages:
                    transcript.append(said)
                    files = [(name, data.files[name][1]) for name in said.attach]
                    async with asyncio.timeout(TURN_SECONDS):
                        reply = await client.say(flow.name, dialogue.id, said.text, attach=files)
                    transcript.append(Said(speaker="assistant", text=reply.text))
                    print(f"{dialogue.id}: {said.text!a}\n    {reply.step.name}: {reply.text!a}", flush=True)
                faults += [f"{dialogue.id} skipped {step}" for step in back_end.skips]
                effects.update(back_end.effects)
        calls = Counter(
            [f"{call.name} {call.outcome}" async for one in ledgers(client, []) for call in one.calls]
        )
    if "extract ok" not in calls:
        sys.exit(f"The model read no message. Calls: {dict(calls)}")
    print(f"Calls: {dict(calls)}\nEffects: {dict(effects)}\nNo crash or hang. Skips: {faults or 'none'}")
    return len(faults)


def main(model: Path, dialogues: int) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "-m", str(model), "--port", str(port), "-t", "1", "-c", "16384", "-np", "2"]
    command += ["--temp", "0"]
    add_provider("openai", Bounded)
    with tempfile.TemporaryDirectory() as home, patch.dict("os.environ") as variables:
        for name in [name for name in variables if name.startswith(("OPENAI_", "TEMPORAL_", "OTEL_"))]:
            del variables[name]
        variables["OPENAI_BASE_URL"] = f"{url}/v1"
        settings = Settings(
            home=Path(home),
            model="openai:local",
            prices={"openai:local": {"input": 0, "output": 0}},
            engine_timeout=CALL_SECONDS,
            timeout=TURN_SECONDS,
            shutdown_grace=0,
        )
        llama = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            return asyncio.run(play(settings, url, dialogues))
        finally:
            llama.kill()
            server.stop(settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.small_model", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--dialogues", type=int, default=3, help="for each bot, up to 3")
    sys.exit(main(**vars(parser.parse_args())))
