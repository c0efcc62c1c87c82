"""The recipes in docs/handover.md, run as they are written.

Each test imports its own SDK, since every process of a run imports this file and only one runs it.
"""

import asyncio
import importlib
import re
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import uvicorn
from fastapi import FastAPI, Request, Response

from onlyif import State, Step, confirm, confirmed, conversation, effect, finish

PAGE = Path(__file__).parent.parent / "docs/handover.md"
CLOSED = []


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    def load(number):
        code = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)[number]
        (tmp_path / f"recipe_{number}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(f"recipe_{number}")

    return load


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        running = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        await running


async def test_a_ticket_is_opened_with_the_same_key_after_a_failure(recipe, run_app, monkeypatch):
    help_desk, posts = FastAPI(), []

    @help_desk.post("/")
    async def open_ticket(request: Request):
        posts.append((request.headers["idempotency-key"], await request.json()))
        return Response(status_code=503 if len(posts) == 1 else 201)

    async with serving(help_desk) as url:
        monkeypatch.setenv("TICKETS_URL", url)
        client = await run_app(recipe(0).complaints)
        reply = await client.say("complaints", "c1", "It arrived broken")
    first, second = posts
    assert first == second
    assert first[1]["transcript"] == f"customer: It arrived broken\nbot: {reply.text}"


@effect(only_if=[confirmed("close")])
async def close_account() -> None:
    CLOSED.append(True)


@conversation(wording={"close": "Close your account?", "closed": "It is closed."})
async def desk(state: State) -> Step:
    """Close an account."""
    await confirm("close")
    await close_account()
    return finish("closed")


async def test_only_a_yes_to_the_help_desks_own_question_counts(recipe, run_app):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, info):
        if "hours" in messages[-1].parts[-1].content:
            return ModelResponse([TextPart("We open at nine. Did that help?")])
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {})])

    page = recipe(1)
    chat = page.Chat(await run_app(desk), "c1")
    with page.agent.override(model=FunctionModel(model)):
        assert await page.respond(chat, "close my account") == "Close your account?"
        await page.respond(chat, "what are your hours?")
        assert (await page.respond(chat, "yes")).endswith("Close your account?")
        assert CLOSED == []
        assert await page.respond(chat, "yes") == "It is closed."
    assert CLOSED == [True]


async def test_a_lookup_gives_what_the_mcp_server_says_and_fails_when_that_does(recipe, monkeypatch):
    from mcp.server import MCPServer

    warehouse = MCPServer("warehouse")

    @warehouse.tool()
    def count(item: str) -> int:
        return {"kettle": 7}[item]

    async with serving(warehouse.streamable_http_app()) as url:
        monkeypatch.setenv("WAREHOUSE_MCP_URL", f"{url}/mcp")
        stock = recipe(2).stock
        assert await stock.fn("kettle") == 7
        with pytest.raises(RuntimeError, match="could not count"):
            await stock.fn("anvil")
