"""Fixtures that pytest loads wherever onlyif is installed. They import Temporal only when used."""

import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
import pytest_asyncio

from onlyif.testing.helpers import Clock
from onlyif.testing.messages import MessagesServer

if TYPE_CHECKING:
    from onlyif.runtime.client import Client
    from onlyif.runtime.server import Server

pytest_plugins = ["onlyif.testing.edges"]

_OTHER_MODELS = ("OPENAI_", "OLLAMA_", "GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_")
RunApp = Callable[..., Awaitable["Client"]]


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Server"]:
    """A real Temporal server, shared by the tests."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from onlyif.runtime import server
    from onlyif.settings import Settings

    settings = Settings(home=tmp_path_factory.mktemp("temporal"))
    # In a thread, since a test's event loop may already be running.
    with ThreadPoolExecutor() as pool:
        running = pool.submit(asyncio.run, server.ensure(settings)).result()
    yield running
    server.stop(settings)


@pytest.fixture
def onlyif_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty ONLYIF_HOME, and an environment that cannot reach a real model or cluster."""
    for name in list(os.environ):
        if name.startswith(("ONLYIF_", "ANTHROPIC_", "TEMPORAL_", "OTEL_", *_OTHER_MODELS)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ONLYIF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "no-temporal.toml"))
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path / "no-anthropic"))
    return tmp_path / "home"


@pytest_asyncio.fixture
async def onlyif_env(onlyif_home: Path, temporal_server: "Server", monkeypatch: pytest.MonkeyPatch) -> Path:
    """Points this process and its children at the shared server, in a namespace of the test's own."""
    from google.protobuf.duration_pb2 import Duration
    from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
    from temporalio.service import ConnectConfig, ServiceClient

    namespace = f"test-{secrets.token_hex(4)}"
    service = await ServiceClient.connect(ConnectConfig(temporal_server.address))
    await service.workflow_service.register_namespace(
        RegisterNamespaceRequest(
            namespace=namespace, workflow_execution_retention_period=Duration(seconds=86_400)
        )
    )
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("ONLYIF_UI_URL", temporal_server.ui_url)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", namespace)
    monkeypatch.setenv("ONLYIF_SHUTDOWN_GRACE", "0")
    return onlyif_home


@pytest.fixture
def model(onlyif_home: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[MessagesServer]:
    """A scripted model. A test that does not ask for this fixture runs with no model."""
    with MessagesServer() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def clock() -> Clock:
    return Clock()


@pytest_asyncio.fixture
async def run_app(onlyif_env: Path, clock: Clock, request: pytest.FixtureRequest) -> AsyncIterator[RunApp]:
    """`client = await run_app(flow, ..., turns_per_run=2)`: a worker for these flows, with these settings.

    With no flows it serves the project's own. `provide={opener: value}` replaces a dependency.
    """
    from onlyif.engine.app import App
    from onlyif.runtime.client import connect
    from onlyif.settings import Settings

    if "model" in request.fixturenames:
        request.getfixturevalue("model")

    async def run(*parts: Any, provide: Mapping[Any, Any] | None = None, **settings: Any) -> "Client":
        app = App(*parts) if parts else App.load(request.config.rootpath)
        client = await stack.enter_async_context(
            await connect(Settings.load(**settings), app=app, worker=False)
        )
        clock.drive(client)
        client.start_worker(provide=provide)
        return client

    async with AsyncExitStack() as stack:
        yield run


@pytest_asyncio.fixture
async def bot(run_app: RunApp) -> "Client":
    """A client, with a worker that serves the project's flows."""
    return await run_app()
