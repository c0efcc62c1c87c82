"""What every stage of a turn can rely on."""

from collections.abc import MutableMapping
from dataclasses import dataclass
from datetime import datetime

from onlyif.engine.app import App
from onlyif.engine.kinds import Kind, kind_of
from onlyif.engine.records import Message, Request
from onlyif.engine.stepper import Stepper
from onlyif.flow.calls import Call, Result
from onlyif.flow.flows import Flow


@dataclass(frozen=True)
class Turn:
    app: App
    has_model: bool
    # Checked rewordings that this worker has met. None turns off their reuse.
    phrases: MutableMapping[str, str] | None
    # The flow that the conversation was started with.
    entry: Flow
    id: str
    # Tells this conversation from an erased one of the same id.
    origin: str
    number: int
    message: Message
    stepper: Stepper
    # The effects that earlier decisions of this turn have started.
    started: list[Call]
    # Another message from the customer has arrived.
    message_waiting: bool
    spending_left: float

    async def perform(self, call: Call) -> Result:
        """The engine's own prompts are awaited with the turn as their context."""
        return await self.stepper.perform(call)

    @property
    def kind(self) -> Kind:
        return kind_of(self.entry)

    @property
    def now(self) -> datetime:
        return self.local(self.message.at)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.entry.zone)

    def flow_of(self, request: Request) -> Flow:
        return self.entry.family[request.flow]
