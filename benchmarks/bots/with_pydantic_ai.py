"""Pydantic AI on Temporal: three agents, awaited from one workflow's update. It ships no response cache.

It has the tuning that onlyif has and any user of Temporal could add: a lookup is a local activity, an answer
is written beside the rest of the reply, and only a conversation's first message may start a workflow.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_ai import Agent, NativeOutput
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from temporalio import activity, workflow
from temporalio.client import Client, WithStartWorkflowOperation
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities import shop
from benchmarks.bots import Bot
from benchmarks.bots.shared import ANSWER, ANTHROPIC, EXTRACT, PHRASE, SETTINGS, SHOP, Reading, Return, keep
from onlyif import IdempotencyKey
from onlyif.runtime import server
from rules.returns import ZONE, Label, Order

MODEL = AnthropicModel(
    SETTINGS.model, provider=AnthropicProvider(anthropic_client=ANTHROPIC), settings={"max_tokens": 8000}
)
TIMEOUT = timedelta(seconds=30)


def agent(name: str, instructions: str, output: Any = str) -> Agent[None, Any]:
    return Agent(
        MODEL, name=name, instructions=instructions, output_type=output, capabilities=[TemporalDurability()]
    )


extract = agent("extract", EXTRACT, NativeOutput(Reading))
answer = agent("answer", ANSWER)
phrase = agent("phrase", PHRASE)


@activity.defn
async def find_order(order_id: str) -> Order | None:
    return await shop.find_order.body(order_id, None, SHOP)


@activity.defn
async def create_label(order: Order) -> Label:
    return await shop.create_label.body(order, None, IdempotencyKey(f"pydantic-ai:{order.id}"), SHOP)


@workflow.defn
class Returns(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [extract, answer, phrase]

    @workflow.init
    def __init__(self, state: Return) -> None:
        self.state, self.lock = state, asyncio.Lock()

    @workflow.run
    async def run(self, state: Return) -> None:
        await workflow.wait_condition(
            lambda: workflow.info().is_continue_as_new_suggested() and workflow.all_handlers_finished()
        )
        workflow.continue_as_new(self.state)

    @workflow.update
    async def say(self, text: str, photo: str | None) -> tuple[str, str]:
        async with self.lock:
            state = self.state
            reading = (await extract.run(state.to_read(text))).output if text else None
            answering = asyncio.create_task(answer.run(text)) if reading and reading.is_question else None
            state.merge(reading, photo)
            if answering and state.closed:
                return "answer", (await answering).output
            await state.decide(
                workflow.now().astimezone(ZoneInfo(ZONE)).date(),
                lambda id: workflow.execute_local_activity(find_order, id, start_to_close_timeout=TIMEOUT),
                lambda order: workflow.execute_activity(create_label, order, start_to_close_timeout=TIMEOUT),
            )
            line = (await phrase.run(state.to_phrase(state.mood))).output.format(**state.values)
            return state.step, f"{(await answering).output}\n{line}" if answering else line


@asynccontextmanager
async def start(name: str) -> AsyncIterator[Bot]:
    client = await Client.connect((await server.ensure(SETTINGS)).address, plugins=[PydanticAIPlugin()])
    started: set[str] = set()

    async def say(id: str, text: str, photo: bytes | None) -> tuple[str, str]:
        if id in started:
            return await client.get_workflow_handle(id).execute_update(Returns.say, args=[text, keep(photo)])
        started.add(id)
        join = WorkflowIDConflictPolicy.USE_EXISTING
        begin = WithStartWorkflowOperation(
            Returns.run, Return(), id=id, task_queue=name, id_conflict_policy=join
        )
        return await client.execute_update_with_start_workflow(
            Returns.say, args=[text, keep(photo)], start_workflow_operation=begin
        )

    # Otherwise the sandbox would build the agents again for every conversation.
    runner = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("benchmarks"))
    activities: Any = [find_order, create_label]
    async with Worker(
        client, task_queue=name, workflows=[Returns], activities=activities, workflow_runner=runner
    ):
        yield Bot(say)
