"""Running the application on a port, with a worker whenever no other is running."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress

import uvicorn
from temporalio.service import RPCError

from onlyif.engine.app import App
from onlyif.errors import InputError
from onlyif.runtime.client import Client, connect
from onlyif.runtime.worker.running import settle
from onlyif.settings import NO_MODEL, Settings
from onlyif.web.app import create_app, log
from onlyif.web.tokens import operator_token

WORKER_SECONDS = 5
STOP_SECONDS = 2


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((address[0], port), family=family)
        # asyncio sets this only on sockets of its own. Without it, a response's body waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "there is no such host"
        raise InputError(
            f"Port {port} on {host} cannot be used: {cause}. Give another --port or --host."
        ) from None


def http_server(client: Client, app: App, token: str) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(client, app, token),
        # Uvicorn's access log holds whole URLs; the application writes its own.
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    return uvicorn.Server(config)


async def serve(host: str, port: int) -> None:
    settings, app = Settings.load(), App.load()
    token = operator_token(settings, make=True)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    with listen(host, port) as listener:
        async with await connect(settings, app=app, worker=True) as client:
            await client.find_worker()
            settle(settings)
            shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
            if not client.has_model:
                print(NO_MODEL)
            for channel in app.extensions.values():
                print(f"Channel: {channel.readiness()[1]}")
            print(f"Temporal UI: {client.ui_url or 'unknown; set ONLYIF_UI_URL'}")
            print(f"API: {url}/openapi.json")
            # A token that was set is a deployment's secret, and a deployment's output is a log.
            sign_in = " (sign in with ONLYIF_TOKEN)" if settings.token else f"#token={token}"
            print(f"Widget: {url}/sample{sign_in}")
            print(f"Console: {url}/{sign_in}", flush=True)
            server, watching = http_server(client, app, token), asyncio.create_task(keep_a_worker(client))
            # It ends only if the worker has failed, and then the command stops with that error.
            watching.add_done_callback(lambda _: setattr(server, "should_exit", True))
            # Uvicorn raises its stop signal again when done, which would cut off the worker's calls.
            usual = {
                number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGTERM)
            }
            try:
                await server.serve([listener])
                if watching.done():
                    watching.result()
            finally:
                watching.cancel()
                for number, handler in usual.items():
                    signal.signal(number, handler)


async def keep_a_worker(client: Client) -> None:
    """Reminders and detached jobs need a worker even while nobody sends a message."""
    while True:
        await asyncio.sleep(WORKER_SECONDS)
        with suppress(RPCError):
            await client.find_worker()
