"""The ASGI application: its routes, its refusals, and what every response and log line holds."""

import asyncio
import logging
import time
import traceback
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onlyif.channels import webhooks
from onlyif.engine.app import App
from onlyif.errors import Busy, InputError, NotFound, OnlyifError, OtherCustomer, Unavailable
from onlyif.runtime.client import Client
from onlyif.web import chat, codec, files, operators, sessions, widget
from onlyif.web.access import Site
from onlyif.web.tokens import Operator, Tokens

# Holds the longest message and the largest values, even if every character is escaped.
BODY_BYTES = 400_000
STATUSES = {NotFound: 404, OtherCustomer: 403, Busy: 429, InputError: 400, Unavailable: 503, OnlyifError: 500}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

log = logging.getLogger("onlyif.web")


def create_app(client: Client, app: App, token: str) -> ASGIApp:
    api = FastAPI(
        title="onlyif",
        version=version("onlyif"),
        # These pages load scripts from other hosts. /openapi.json stays.
        docs_url=None,
        redoc_url=None,
        max_body_size=BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own spans and logs hold URLs and exception text, which our allow-list keeps out.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    api.state.site = Site(client, app, Tokens(token))
    for router in (chat.router, sessions.router, operators.router, codec.router, codec.links, files.links):
        api.include_router(router)
    for router in (chat.visitors, widget.router, widget.pages, webhooks.router(client, app)):
        api.include_router(router)
    api.mount("/sample/", StaticFiles(directory=widget.SAMPLE))
    api.mount("/console", console := StaticFiles(directory=Path(__file__).with_name("console")))

    @api.get("/", include_in_schema=False)
    async def index(request: Request) -> object:
        return await console.get_response("index.html", request.scope)

    @api.exception_handler(OnlyifError)
    async def refuse(request: Request, error: OnlyifError) -> JSONResponse:
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        detail = str(error)
        if status >= 500 and not isinstance(getattr(request.state, "caller", None), Operator):
            detail = "The service is not available just now. Try again, with the same message_id."
        return JSONResponse(
            {"detail": detail}, status, {"Retry-After": "5"} if status in (429, 503) else None
        )

    @api.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        detail = f"The request is not valid: {faults[:500]}. A body is JSON, as /openapi.json describes."
        return JSONResponse({"detail": detail.encode(errors="replace").decode()}, 422)

    @api.exception_handler(Exception)
    async def apologise(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": "The server has a fault, and its log says where. Try again."}, 500)

    # No cookie is ever used, so another site's page can do only what the token that it holds allows.
    return CORSMiddleware(
        _finishing(api),
        ["*"],
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Retry-After", "Link"],
    )


def _finishing(api: FastAPI) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        began, started, too_large = time.monotonic(), False, False

        async def finish(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                log.info("%s %d %.0f ms", _route(scope), message["status"], (time.monotonic() - began) * 1000)
            await send(message)

        async def explain_size(message: Message) -> None:
            nonlocal too_large
            if message.get("status") == 413:
                too_large, limit = True, scope[MAX_BODY_SIZE_SCOPE_KEY]
                detail = f"The body is over the limit of {limit:,} bytes. Send a smaller one."
                await JSONResponse({"detail": detail}, 413)(scope, receive, finish)
            elif not too_large:
                await finish(message)

        try:
            await api(scope, receive, explain_size)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # How uvicorn ends a long poll when it stops. Passing it on would only log a traceback.
            if not started:
                await JSONResponse({"detail": "The server is stopping. Try again."}, 503)(
                    scope, receive, finish
                )
        except Exception as error:
            # An exception's text could quote a customer.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s raised %s\n%s", _route(scope), type(error).__name__, frames.rstrip())

    return serve


def _route(scope: Scope) -> str:
    """Its pattern and not its URL, which can hold a conversation's id, a file's name or a token."""
    return f"{scope.get('method', '')[:7]} {getattr(scope.get('route'), 'path_format', '-')}"
