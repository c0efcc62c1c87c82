"""All that `serve` gives, as an ASGI application to mount inside another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from onlyif.engine.app import App
from onlyif.errors import OnlyifError
from onlyif.runtime.client import connect
from onlyif.settings import Settings
from onlyif.web.app import create_app, log
from onlyif.web.server import keep_a_worker
from onlyif.web.tokens import operator_token


class Mounted:
    """It connects at its first request, because a host gives what it mounts no start-up event."""

    def __init__(self, app: App, settings: Settings, worker: bool) -> None:
        self._app, self._settings, self._worker = app, settings, worker
        self._token = operator_token(settings, make=True)
        self._stack, self._lock = AsyncExitStack(), asyncio.Lock()
        self._served: ASGIApp | None = None

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """For `FastAPI(lifespan=...)`: connect when the host starts, and let calls finish when it stops."""
        try:
            await self._started()
            yield
        finally:
            self._served = None
            await self._stack.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await Starlette(lifespan=self.lifespan)(scope, receive, send)
        try:
            served = self._served or await self._started()
        except OnlyifError as error:
            log.error("%s", error)
            detail = {"detail": "The service cannot start, and its log says why. Try again."}
            served = JSONResponse(detail, 503, {"Retry-After": "5"})
        await served(scope, receive, send)

    async def _started(self) -> ASGIApp:
        async with self._lock:
            # In a context of its own, or the worker would keep the first request's variables for ever.
            self._served = self._served or await asyncio.create_task(self._start(), context=Context())
            return self._served

    async def _start(self) -> ASGIApp:
        client = await connect(self._settings, app=self._app, worker=self._worker)
        await self._stack.enter_async_context(client)
        watching = asyncio.create_task(keep_a_worker(client))
        watching.add_done_callback(_report)
        self._stack.callback(watching.cancel)
        return create_app(client, self._app, self._token)


def _report(watching: "asyncio.Task[None]") -> None:
    if not watching.cancelled():
        log.error("The worker has stopped: %s", watching.exception())


def asgi(app: App | None = None, *, settings: Settings | None = None, worker: bool = True) -> Mounted:
    """The API, console, widget and channels of an application, by default this folder's.

    With `worker`, it runs one whenever no other is running.
    """
    return Mounted(app or App.load(), settings or Settings.load(), worker)
