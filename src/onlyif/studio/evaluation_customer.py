"""The customer's side of an evaluation: recorded messages, and then those that a model writes."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from pydantic import BaseModel

from onlyif.flow.calls import CallFailed, PromptArgs, jsonable
from onlyif.flow.prompt import Prompt
from onlyif.model.call import Model
from onlyif.studio.evaluation_data import Dialogue, Played, Said

MESSAGES = 30


class CustomerInput(BaseModel):
    instructions: dict[str, str]
    style: str
    turns: list[tuple[str, str]]


class NextMessage(BaseModel):
    message: str
    # Whether the message agrees to what support last asked them to confirm.
    agrees: bool = False


CUSTOMER = Prompt("customer", CustomerInput, NextMessage, template="templates/customer.md", effort="low")


async def messages_of(
    dialogue: Dialogue, given: Mapping[str, Any], played: Played, model: Model
) -> AsyncIterator[Said]:
    """Each is asked for once the reply to the last is in the transcript. `given` is set with the first."""
    async for said in _messages(dialogue, played, model):
        yield said if played.transcript else said.model_copy(update={"set": {**given, **said.set}})


async def _messages(dialogue: Dialogue, played: Played, model: Model) -> AsyncIterator[Said]:
    for said in dialogue.messages:
        yield said
    parts = {"instructions": dialogue.customer} if isinstance(dialogue.customer, str) else dialogue.customer
    instructions = {name.replace("_", " "): text for name, text in parts.items() if text}
    while instructions and not played.handed_over:
        turns = [(str(said.speaker), said.text) for said in played.transcript]
        given = CustomerInput(instructions=instructions, style=dialogue.style, turns=turns)
        args = PromptArgs(input=jsonable(given))
        played.customer_calls.append(result := await model.call(CUSTOMER, args))
        if result.outcome != "ok":
            played.errors.append(str(CallFailed(CUSTOMER.name, result)))
            return
        text = result.value["message"].strip()
        played.endless = bool(text) and len(played.customer_calls) > MESSAGES
        if not text or played.endless:
            return
        yield Said(speaker="user", text=text, acts=["affirm"] if result.value.get("agrees") else [])
