"""The same engine with no server: fakes answer the calls, and a turn takes about a millisecond."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from itertools import count
from typing import Any

from pydantic import ValidationError

from onlyif.engine.app import App
from onlyif.engine.records import Conversation, Decision, Message, Reply, Request
from onlyif.engine.replay.decide import Json, TurnInput, decide, take_turn
from onlyif.engine.turn import Deployment
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow.calls import Call, Result, dump, jsonable
from onlyif.flow.flows import Flow
from onlyif.flow.state import Attachment

_app_of = cache(App)


class Simulation:
    """One conversation or job. `calls` and `decisions` hold what it did; `at` is when messages arrive."""

    def __init__(
        self,
        world: Deployment,
        scene: TurnInput,
        fakes: Mapping[str, Any],
        otherwise: Callable[[Call], Awaitable[Result]] | None,
        at: datetime,
    ) -> None:
        self.world, self.scene, self.fakes, self.otherwise, self.at = world, scene, dict(fakes), otherwise, at
        self._numbers = count(1)
        self.calls: list[Call] = []
        self.decisions: list[Decision] = []

    @property
    def conversation(self) -> Conversation:
        return Conversation.model_validate(self.scene.conversation)

    def called(self, name: str) -> list[dict[str, Any]]:
        """The arguments of each call of this name, as JSON."""
        return [call.args for call in self.calls if call.name == name]

    async def say(
        self, text: str = "", *, attach: Iterable[Attachment] = (), set: Mapping[str, Any] | None = None
    ) -> Reply:
        [reply] = await self.send(
            self.message(text=text, attachments=list(attach), fields=jsonable(set or {}))
        )
        return reply.checked()

    def message(self, **parts: Any) -> Message:
        seen = self.scene.conversation.get("turns", 0)
        return Message(**{"id": f"m{next(self._numbers)}", "at": self.at, "seen": seen} | parts)

    async def send(self, *messages: Message) -> list[Reply]:
        """Messages that arrive together, of any kind. Gives each one's reply, errors included."""
        inbox = deque(map(dump, messages))
        replies: dict[str, Reply] = {}
        while inbox:
            read, decision = await take_turn(self.scene, inbox, self._record, self._execute)
            replies |= {message["id"]: Reply.model_validate(decision["reply"]) for message in read}
        return [replies[message.id] for message in messages]

    async def _record(self, scene: TurnInput) -> Json:
        self.decisions.append(decide(self.world, scene))
        return dump(self.decisions[-1])

    async def _execute(self, recorded: Json) -> Json:
        self.calls.append(call := Call.model_validate(recorded))
        if call.name in self.fakes:
            return dump(await self._fake(call, self.fakes[call.name]))
        if call.kind == "claim":
            return {}
        if self.otherwise:
            return dump(await self.otherwise(call))
        if call.name == "phrase":
            return dump(Result(value={"text": call.args["input"]["wording"]}))
        raise DefinitionError(f"The flow called {call.name}, which has no fake. Add it to simulate's fakes.")

    async def _fake(self, call: Call, fake: Any) -> Result:
        prompt = self.world.app.prompts.get(call.name)
        if callable(fake):
            if prompt:
                fake = fake(prompt.input.model_validate(call.args["input"], by_name=True))
            else:
                fake = fake(**self.world.app.actions[call.name].load_arguments(call.args))
            fake = await fake if inspect.isawaitable(fake) else fake
        if isinstance(fake, Result):
            return fake
        if prompt:
            try:
                prompt.output.model_validate(jsonable(fake), by_name=True)
            except ValidationError as error:
                return Result(outcome="invalid", value=str(jsonable(fake)), faults=faults_of(error))
            return Result(value=jsonable(fake))
        return self.world.app.actions[call.name].result_of(fake)


def simulate(
    flow: Flow,
    fakes: Mapping[str, Any] | None = None,
    *,
    state: Mapping[str, Any] | None = None,
    at: datetime | None = None,
    model: bool | None = None,
    otherwise: Callable[[Call], Awaitable[Result]] | None = None,
    id: str = "simulation",
) -> Simulation:
    """Run a flow in memory: `await simulate(returns, {"find_order": order}).say("4522")`.

    A fake, by the call's name, is a value or a function of the call's arguments (of its input, for a prompt).
    The flow runs as if a model were configured when any prompt has a fake, unless `model` says otherwise.
    `otherwise` answers the calls that have none.
    """
    app, fakes = _app_of(flow), fakes or {}
    if unknown := set(fakes) - set(app.prompts) - set(app.actions):
        raise DefinitionError(f"{flow.name} never calls {min(unknown)!r}. Check the name of that fake.")
    if unknown := set(state or ()) - set(flow.fields):
        raise DefinitionError(f"{flow.state.__name__} has no field {min(unknown)!r}.")
    start = Conversation()
    if state:
        start.request = Request(flow=flow.name, state=jsonable(dict(state)))
        start.request.wanted = not all(flow.fields[name].trusted for name in state)
        start.kept = {name: value for name, value in start.request.state.items() if flow.fields[name].trusted}
    world = Deployment(app, has_model=bool(set(fakes) & set(app.prompts)) if model is None else model)
    return Simulation(
        world, TurnInput(flow.name, id, "", dump(start)), fakes, otherwise, at or datetime.now(UTC)
    )
