"""The old way, for comparison: the rules in one system prompt, and the back end as tools."""

import inspect
import json
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError, validate_call

from onlyif.engine.app import describe
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow.calls import CallFailed, jsonable
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import locate, read_text
from onlyif.model.call import Model, retrying
from onlyif.model.images import picture_of
from onlyif.model.providers import Message, Reply, Request, Text, Tool, ToolCall, ToolResult
from onlyif.model.request import headers_for
from onlyif.studio.evaluation_data import BackEnd, Data, Played, Said

CALLS_A_TURN = 8
MAX_TOKENS = 8_000
TIMEOUT = 120
ATTEMPTS = 3


class Baseline:
    def __init__(self, flow: Flow, data: Data, model: Model, back_end: type[BackEnd]) -> None:
        if not hasattr(back_end, "tools"):
            raise DefinitionError(
                f"The BackEnd of evals/{flow.name}.py has no `tools` for the baseline. Add it."
            )
        rules = read_text(locate(f"{flow.name}.md", Path(inspect.getfile(back_end)), "The baseline"))
        self.rules = "\n\n".join([rules, *flow.knowledge.values()])
        self.data, self.model = data, model

    async def play(self, messages: AsyncIterator[Said], played: Played) -> None:
        history: list[Message | Reply] = []
        async for said in messages:
            played.transcript.append(said)
            history.append(self._message(said))
            try:
                text = await self._turn(history, played)
            except CallFailed as error:
                return played.errors.append(f"The baseline's call failed: {error.result.cause}")
            except Exception as error:
                return played.errors.append(f"The baseline stopped: {describe(error)}")
            played.transcript.append(Said(speaker="assistant", text=text))

    def _message(self, said: Said) -> Message:
        files = [self.data.files[name] for name in said.attach]
        lines = [said.text, *(f"[Attached: {about.name}, {about.media_type}]" for about, _ in files)]
        lines += [f"[From the form: {name} = {value}]" for name, value in said.set.items()]
        images = [picture_of(content) for about, content in files if about.media_type.startswith("image/")]
        return Message("user", [*images, Text("\n".join(lines).strip() or "[An empty message]")])

    async def _turn(self, history: list[Message | Reply], played: Played) -> str:
        tools = {tool.__name__: tool for tool in played.back_end.tools()}
        texts = []
        for _ in range(CALLS_A_TURN):
            reply = await self._ask(history, tools, played)
            history += [reply] if reply.text or reply.calls else []
            texts += [reply.text] if reply.text else []
            if not reply.calls:
                break
            history.append(Message("user", [await _use(call, tools) for call in reply.calls]))
        return "\n".join(texts)

    async def _ask(self, history: list[Message | Reply], tools: dict[str, Any], played: Played) -> Reply:
        settings = self.model.settings
        if sum(call.charge for call in played.calls) >= settings.spending_limit:
            raise DefinitionError("it has spent ONLYIF_SPENDING_LIMIT on this dialogue")
        request = Request(
            settings.model,
            history,
            MAX_TOKENS,
            TIMEOUT,
            # It is none of the application's prompts.
            headers_for("*"),
            # As a careful team would set it, so that the costs compare fairly. The dialogue is cached too.
            effort="low",
            system=f"{self.rules}\nIt is now {played.now:%A %Y-%m-%d %H:%M} ({played.now.tzinfo}).",
            tools=[
                Tool(name, fn.__doc__ or name, TypeAdapter[Any](fn).json_schema())
                for name, fn in tools.items()
            ],
        )
        tried = await retrying(partial(self.model.send, request), ATTEMPTS)
        played.calls.append(tried.result)
        if tried.reply is None:
            raise CallFailed("baseline", tried.result)
        return tried.reply


async def _use(call: ToolCall, tools: dict[str, Any]) -> ToolResult:
    """A wrong name or argument goes back to the model, as it would in any tool loop."""
    if call.name not in tools:
        return ToolResult(call, "There is no such tool.", failed=True)
    try:
        value = validate_call(tools[call.name])(**call.arguments)
    except ValidationError as error:
        return ToolResult(call, "; ".join(faults_of(error)), failed=True)
    return ToolResult(call, json.dumps(jsonable(await value if inspect.isawaitable(value) else value)))
