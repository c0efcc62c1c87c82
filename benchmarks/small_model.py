"""Both bots against a real, very small model, through a real worker. It must cause no skip, crash or hang.

    python -m benchmarks.small_model MODEL.gguf

Needs llama.cpp's `llama-server` on PATH. Its own Messages route ignores output schemas, so calls go to
its chat route, which enforces them. The dialogues and the judges are those in evals/.
"""

import argparse
import asyncio
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import httpx2

from onlyif import App, Settings, connect
from onlyif.ledger import ledgers
from onlyif.runtime import server
from onlyif.studio.evaluation_data import Said, back_end_of, load
from onlyif.testing import MessagesServer, Stop
from workflows.appointments import appointments
from workflows.returns import returns

DIALOGUES = {
    returns: ["sweater", "photo-only-claimed", "day-47"],
    appointments: ["all-at-once", "insurer-changes", "after-hours"],
}
TURN_SECONDS = 300
OUTPUT_TOKENS = 300


def bounded(schema):
    """Left to itself, so small a model adds to a list or a string until it is cut off."""
    if not isinstance(schema, dict):
        return schema
    limits = {"array": {"maxItems": 2}, "string": {"maxLength": 60}}.get(str(schema.get("type")), {})
    return {name: bounded(part) for name, part in schema.items()} | limits


def relay(url: str):
    async def ask(request) -> Stop:
        body = {
            "messages": [{"role": "user", "content": request.text}],
            "response_format": {
                "type": "json_schema",
                "json_schema": bounded(request.body["output_config"]["format"]),
            },
            "max_tokens": OUTPUT_TOKENS,
            "temperature": 0,
        }
        async with httpx2.AsyncClient(timeout=30, trust_env=False) as http:
            [choice] = (await http.post(f"{url}/v1/chat/completions", json=body)).json()["choices"]
        return Stop(
            "end_turn" if choice["finish_reason"] == "stop" else "max_tokens", choice["message"]["content"]
        )

    return ask


def awaitable(method):
    async def call(**arguments):
        return method(**arguments)

    return call


async def play(settings: Settings, url: str) -> int:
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
            for dialogue in (one for one in data.dialogues if one.id in ids):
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
    print(f"Calls: {dict(calls)}\nEffects: {dict(effects)}\nNo crash or hang. Skips: {faults or 'none'}")
    return len(faults)


def main(model: Path) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        "nice",
        "llama-server",
        "-m",
        str(model),
        "--port",
        str(port),
        "-t",
        "1",
        "-c",
        "8192",
        "-np",
        "2",
    ]
    with (
        tempfile.TemporaryDirectory() as home,
        MessagesServer() as messages,
        patch.dict("os.environ") as variables,
    ):
        for name in [name for name in variables if name.startswith(("ANTHROPIC_", "TEMPORAL_", "OTEL_"))]:
            del variables[name]
        for prompt in ("extract", "phrase", "pick", "answer"):
            messages.script(prompt, relay(url))
        settings = Settings(home=Path(home), api_key="local", base_url=messages.url, shutdown_grace=0)
        llama = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            return asyncio.run(play(settings, url))
        finally:
            llama.kill()
            server.stop(settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.small_model", description=__doc__)
    parser.add_argument("model", type=Path)
    sys.exit(main(parser.parse_args().model))
