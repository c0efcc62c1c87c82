"""LangGraph with its SQLite checkpointer, written before each step, and rewordings cached in memory.

As with onlyif, a customer waits only for a translation. Any other new rewording is made after the reply.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from langchain_anthropic import ChatAnthropic
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, StateGraph

from activities import shop
from benchmarks.bots import Bot
from benchmarks.bots.shared import (
    ANSWER,
    ANTHROPIC,
    EXTRACT,
    LINES,
    PHRASE,
    SETTINGS,
    SHOP,
    Reading,
    Return,
    keep,
)
from onlyif import IdempotencyKey
from rules.returns import ZONE

model = ChatAnthropic(model=SETTINGS.model, max_tokens=8000, async_client=ANTHROPIC)  # type: ignore[call-arg]
reader = model.with_structured_output(Reading, method="json_schema")
rewordings: dict[str, asyncio.Task[str]] = {}


class State(TypedDict, total=False):
    text: str
    photo: str | None
    request: dict[str, Any]
    answer: str
    phrased: str


async def extract(state: State) -> State:
    request, text = Return(**state.get("request", {})), state["text"]
    reading: Any = await reader.ainvoke([("system", EXTRACT), request.to_read(text)]) if text else None
    request.merge(reading, state["photo"])
    asks = reading and reading.is_question
    answer = (await model.ainvoke([("system", ANSWER), text])).text + "\n" if asks else ""
    request.step = "answer" if asks and request.closed else ""
    return {"request": request.model_dump(), "answer": answer, "phrased": ""}


async def rule(state: State) -> State:
    request = Return(**state["request"])
    await request.decide(
        datetime.now(ZoneInfo(ZONE)).date(),
        lambda id: shop.find_order.body(id, None, SHOP),
        lambda order: shop.create_label.body(order, None, IdempotencyKey(f"langgraph:{order.id}"), SHOP),
    )
    return {"request": request.model_dump()}


async def reword(prompt: str) -> str:
    return (await model.ainvoke([("system", PHRASE), prompt])).text


async def phrase(state: State) -> State:
    request = Return(**state["request"])
    exact, neutral = request.to_phrase(request.mood), request.to_phrase("neutral")
    if exact not in rewordings:
        rewordings[exact] = asyncio.create_task(reword(exact))
    for prompt in (exact, neutral):
        if prompt in rewordings and rewordings[prompt].done():
            return {"phrased": rewordings[prompt].result()}
    return {"phrased": LINES[request.line] if request.language == "en" else await rewordings[exact]}


builder = StateGraph(State).add_node(extract).add_node(rule).set_entry_point("extract")
builder.add_conditional_edges("extract", lambda state: END if state["request"]["step"] else "rule")
builder.add_node(phrase).add_edge("rule", "phrase")


@asynccontextmanager
async def start(name: str) -> AsyncIterator[Bot]:
    async with AsyncSqliteSaver.from_conn_string(str(SETTINGS.home / f"{name}.db")) as saver:
        graph = builder.compile(saver)

        async def say(id: str, text: str, photo: bytes | None) -> tuple[str, str]:
            message: State = {"text": text, "photo": keep(photo)}
            state = await graph.ainvoke(message, {"configurable": {"thread_id": id}}, durability="sync")
            request = state["request"]
            return request["step"], state["answer"] + state["phrased"].format(**request["values"])

        yield Bot(say, rewordings.clear)
