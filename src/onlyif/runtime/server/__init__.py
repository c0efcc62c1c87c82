"""The embedded server: Temporal's dev server on a database in ONLYIF_HOME, running until `stop`."""

import asyncio
import json
import os
import random
import socket
import stat
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

import psutil
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.service import ConnectConfig, RPCError, ServiceClient

from onlyif.errors import Unavailable
from onlyif.runtime.server import binary
from onlyif.settings import Settings
from onlyif.store.places import make_folder, on_disk, write_file

HOST = "127.0.0.1"
NAMESPACE = DescribeNamespaceRequest(namespace="default")
# Temporal's default of a day would delete the ledger.
RETENTION = timedelta(days=3650)
START_SECONDS = 60
STOP_SECONDS = 10
# Not Temporal's usual 7233: a worker that outlives its server must not find another project's there.
# These lie below the ports that systems give to outgoing connections.
PORTS = range(20_000, 32_000)
OPTIONS = [
    "--db-filename=temporal.db",
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    # What `erase` deletes does not linger in the file's free pages.
    "--sqlite-pragma=secure_delete=ON",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=2000",
    # Or `erase` waits up to a minute for a run that has only just closed.
    "--dynamic-config-value=history.transferProcessorEnsureCloseBeforeDelete=false",
]


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    ui_port: int
    ready: bool = False

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def ui_url(self) -> str:
        return f"http://{HOST}:{self.ui_port}"


def running(settings: Settings) -> Server | None:
    server = _recorded(settings.home)
    return server if server and server.ready and _process(server, settings.home) else None


async def ensure(settings: Settings) -> Server:
    """The project's server, started if it is not running."""
    if server := running(settings):
        return server
    from filelock import AsyncFileLock

    home = settings.home
    with on_disk(f"ONLYIF_HOME ({home})"):
        make_folder(home)
        if not home.stat().st_mode & stat.S_ISVTX:  # A shared folder such as /tmp is not ours to close.
            home.chmod(0o700)
        # Before the lock, since a download can take minutes.
        program = await binary.for_home(home)
        async with AsyncFileLock(home / "server.lock", timeout=2 * START_SECONDS):
            if server := running(settings):
                return server
            server = _recorded(home)
            # One that is alive but not ready was left by an interrupted command, and is taken over.
            if not (server and _process(server, home)):
                server = _spawn(program, home, server)
            if await _raise_retention(await _answering(server, home)):
                # Temporal caches retention for seconds, and a run that closed in those would last a day.
                _end(server, home, patience=0)
                server = _spawn(program, home, server)
                await _answering(server, home)
            return _record(home, replace(server, ready=True))


def stop(settings: Settings) -> bool:
    """Stops the project's server and keeps its data. False if none was running."""
    from filelock import FileLock

    home = settings.home
    if not _recorded(home):
        return False
    with FileLock(home / "server.lock"):
        if not ((server := _recorded(home)) and _process(server, home)):
            return False
        # A command that starts meanwhile waits for the lock. A full disk must not prevent the stop.
        with suppress(OSError):
            _record(home, replace(server, ready=False))
        _end(server, home, patience=STOP_SECONDS)
    return True


def _end(server: Server, home: Path, patience: float) -> None:
    if process := _process(server, home):
        with suppress(psutil.NoSuchProcess):
            for end, seconds in (process.terminate, patience), (process.kill, STOP_SECONDS):
                end()
                deadline = time.monotonic() + seconds
                # A dead server stays a zombie until whoever started it asks, and holds its ports until
                # its last thread has gone.
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    if time.monotonic() > deadline:
                        break
                    time.sleep(0.005)


def _recorded(home: Path) -> Server | None:
    try:
        return Server(**json.loads((home / "server.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _record(home: Path, server: Server) -> Server:
    write_file(home / "server.json", json.dumps(asdict(server)).encode())
    return server


def _process(server: Server, home: Path) -> psutil.Process | None:
    """A pid may have been reused, and a folder copied with its record: ours is a server working in `home`."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(server.pid)
        if "start-dev" in process.cmdline() and home.samefile(process.cwd()):
            return process
    return None


def _spawn(program: Path, home: Path, last: Server | None) -> Server:
    # The same ports as last time, so that a running worker reconnects and links keep working.
    port = _free_port(last.port if last else None, PORTS[0::2])
    ui_port = _free_port(last.ui_port if last else port + 1, PORTS[1::2])
    command = [str(program), "server", "start-dev", f"--ip={HOST}", f"--port={port}", f"--ui-port={ui_port}"]
    # The server has no use for our secrets, and would export traces of its own to OTEL_* endpoints.
    ours = ("ONLYIF_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "OLLAMA_", "AWS_", "OTEL_", "TEMPORAL_")
    with (home / "server.log").open("wb") as log:
        process = psutil.Popen(
            command + OPTIONS,
            cwd=home,
            env={name: value for name, value in os.environ.items() if not name.startswith(ours)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            umask=0o077 if os.name == "posix" else -1,
        )
    try:
        return _record(home, Server(process.pid, port, ui_port))
    except OSError:
        process.kill()  # Nobody could find it again.
        raise


def _free_port(wanted: int | None, others: range) -> int:
    for port in filter(None, [wanted, *random.SystemRandom().sample(others, 100)]):
        with socket.socket() as probe, suppress(OSError):
            # As the server does, so that its last life's closing connections do not count as a use.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
            probe.bind((HOST, port))
            return port
    raise Unavailable(
        f"No port on {HOST} is free for the embedded server. Set TEMPORAL_ADDRESS to a cluster."
    )


async def _answering(server: Server, home: Path) -> ServiceClient:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.01)
        if not (process := _process(server, home)):
            break
        with suppress(psutil.Error, RuntimeError, RPCError):
            # Whatever else may have taken a port meanwhile is not ours to talk to.
            if {server.port, server.ui_port} <= {c.laddr[1] for c in process.net_connections("tcp4")}:
                client = await ServiceClient.connect(ConnectConfig(target_host=server.address))
                await client.workflow_service.describe_namespace(NAMESPACE, timeout=timedelta(seconds=5))
                return client
    _end(server, home, patience=0)
    log = home / "server.log"
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2][-300:] or "it gave no reason"
    raise Unavailable(f"The embedded server did not start: {last_words}. See {log}, then try again.")


async def _raise_retention(client: ServiceClient) -> bool:
    """False if it has been set already, by us or by an operator."""
    described = await client.workflow_service.describe_namespace(NAMESPACE, retry=True)
    if described.config.workflow_execution_retention_ttl.ToTimedelta() != timedelta(days=1):
        return False
    request = UpdateNamespaceRequest(namespace=NAMESPACE.namespace)
    request.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
    await client.workflow_service.update_namespace(request, retry=True)
    return True
