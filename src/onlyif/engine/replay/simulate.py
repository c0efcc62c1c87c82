"""The same engine with no server: fakes answer the calls, and a turn takes about a millisecond."""

import inspect
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache, partial
from itertools import count
from typing import Any

from pydantic import ValidationError

from onlyif.engine.app import App
from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Conversation, Decision, Message, Reply, Request, Timer
from onlyif.engine.records.migrate import FORMAT
from onlyif.engine.replay.background import decide_rewordings
from onlyif.engine.replay.decide import decide
from onlyif.engine.replay.loop import Json, TurnInput, charge, make_rewordings, take_turn
from onlyif.engine.searching import SEARCH
from onlyif.engine.transcript import utterances
from onlyif.engine.turn import Deployment
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow.actions import Action
from onlyif.flow.calls import Call, Result, dump, jsonable
from onlyif.flow.dependencies import Opened, available
from onlyif.flow.flows import Flow
from onlyif.flow.handoff import Utterance
from onlyif.flow.state import Attachment

_app_of = cache(App)
# More than this is a loop in the engine, which would otherwise hang the test that met it.
_MOST_TIMERS_AT_ONE_MOMENT = 100


class Simulation:
    """One conversation or job. `calls` and `decisions` hold what it did; `at` is when messages arrive."""

    def __init__(
        self,
        deployment: Deployment,
        input: TurnInput,
        fakes: Mapping[str, Any],
        otherwise: Callable[[Call], Awaitable[Result]] | None,
        at: datetime,
        provide: Opened,
    ) -> None:
        self.deployment, self.input, self.at = deployment, input, at
        self.fakes, self.otherwise, self.provide = dict(fakes), otherwise, provide
        self.calls: list[Call] = []
        self.decisions: list[Decision] = []
        self.timer: Timer | None = None
        # Whether the customer sees what is sent unasked, when no channel or `deliver` takes it to them.
        self.sees_news = True
        # The messages that wait for their turn. One that a fake adds arrives during its call.
        self.inbox: deque[Json] = deque()
        self._numbers = count(1)
        self._transcript: list[Utterance] = []

    @property
    def conversation(self) -> Conversation:
        return Conversation.model_validate(self.input.conversation)

    def called(self, name: str) -> list[dict[str, Any]]:
        """The arguments of each call of this name, as JSON."""
        if name not in self.fakes:
            _refuse_misspelling(name, self.input.flow, self.deployment.app)
        return [call.args for call in self.calls if call.name == name]

    async def say(
        self,
        text: str = "",
        *,
        attach: Iterable[Attachment] = (),
        set: Mapping[str, Any] | None = None,
        answers: str | None = None,
    ) -> Reply:
        return await self._one(text=text, attachments=list(attach), set=set, answers=answers)

    async def open(self, flow: str | None = None, *, set: Mapping[str, Any] | None = None) -> Reply:
        return await self._one(kind="open", flow=flow, set=set)

    async def event(self, name: str, key: object = "", data: Any = None, *, replace: bool = False) -> Reply:
        return await self._one(kind="event", name=name, key=str(key), data=jsonable(data), replace=replace)

    async def approve(self, approval: str | None = None, reason: str = "", by: str | None = None) -> Reply:
        return await self._one(kind="approve", answers=approval, text=reason, by=by)

    async def deny(self, approval: str | None = None, reason: str = "", by: str | None = None) -> Reply:
        return await self._one(kind="deny", answers=approval, text=reason, by=by)

    async def settle(self, *, done: bool, result: Any = None, key: str | None = None) -> Reply:
        return await self._one(kind="settle", done=done, data=jsonable(result), answers=key)

    async def take_over(self, reason: str, *, by: str | None = None) -> Reply:
        return await self._one(kind="take_over", text=reason, by=by)

    async def hand_back(
        self, *, set: Mapping[str, Any] | None = None, by: str | None = None, done: bool = False
    ) -> Reply:
        return await self._one(kind="hand_back", set=set, by=by, done=done or None)

    async def advance(self, **duration: float) -> list[Reply]:
        """`await chat.advance(days=3)` lets time pass. Gives what the deadlines and reminders said."""
        end, replies = self.at + timedelta(**duration), []
        fired = Counter[datetime]()
        while self.timer and self.timer.at <= end:
            timer, self.timer = self.timer, None
            self.at = max(self.at, timer.at.astimezone(self.at.tzinfo))
            fired[self.at] += 1
            if fired[self.at] > _MOST_TIMERS_AT_ONE_MOMENT:
                raise RuntimeError(f"A timer keeps firing at {self.at}, so time cannot pass.")
            replies.append(await self._one(kind=timer.kind))
        self.at = end
        return [reply for reply in replies if reply.text]

    def message(self, *, set: Mapping[str, Any] | None = None, **parts: Any) -> Message:
        """One message for `send`. `set` writes fields, as in `say`."""
        if unknown := parts.keys() - Message.model_fields.keys():
            raise DefinitionError(f"A message has no {min(unknown)!r}. To give a value, use set= or picks=.")
        if set:
            parts["fields"] = jsonable(set)
        seen = self.input.conversation.get("turns", 0)
        has_missed_news = not self.sees_news or "undelivered" in self.input.conversation.get("desk", {})
        read = 0 if has_missed_news else seen
        return Message(**{"id": f"m{next(self._numbers)}", "at": self.at, "seen": seen, "read": read} | parts)

    async def send(self, *messages: Message) -> list[Reply]:
        """Messages that arrive together, of any kind. Gives each one's reply, errors included."""
        inbox = self.inbox = deque(map(dump, messages))
        replies: dict[str, Reply] = {}
        while inbox:
            read, decision = await take_turn(self.input, inbox, self._record, self._execute)
            self._note_exchange(read, decision)
            if "rewordings" in decision:
                charge(self.input, await make_rewordings(partial(self._reword, decision), self._execute))
            replies |= {message["id"]: Reply.model_validate(decision["reply"]) for message in read}
            self.timer = self.decisions[-1].timer if "status" in decision else self.timer
        return [replies[message.id] for message in messages]

    def _note_exchange(self, read: list[Json], decision: Json) -> None:
        messages = [Message.model_validate(message) for message in read]
        was_sent = decision.get("delivered") or any(message.kind == "say" for message in messages)
        self._transcript += utterances(messages, decision["reply"]["text"] if was_sent else "")

    async def _one(self, **parts: Any) -> Reply:
        [reply] = await self.send(self.message(**parts))
        return reply.checked()

    async def _record(self, given: TurnInput) -> Json:
        self.decisions.append(decide(self.deployment, given))
        return dump(self.decisions[-1])

    async def _reword(self, decision: Json, answers: dict[str, Json]) -> Json:
        calls, cost = decide_rewordings(self.deployment, self.input.flow, decision, answers)
        return {"calls": list(map(dump, calls)), "cost": cost}

    async def _execute(self, recorded: Json) -> Json:
        self.calls.append(call := Call.model_validate(recorded))
        if call.kind == "delivery" and "handoff" in call.args:
            # A worker reads these lines from history.
            earlier = hidden(jsonable(self._transcript), self.conversation.forgotten)
            handoff = call.args["handoff"]
            call.args["handoff"] = handoff | {"transcript": [*earlier, *handoff["transcript"]]}
        if call.name in self.fakes:
            return dump(await self._fake(call, self.fakes[call.name]))
        if call.name == SEARCH:
            return dump(await self._fake(call, self.deployment.app.actions[SEARCH].body))
        if call.kind in ("claim", "cache") or call.name in ("send_to_channel", "look_in_inbox"):
            return {}
        if self.otherwise:
            return dump(await self.otherwise(call))
        if call.name == "phrase":
            return dump(Result(value={"text": call.args["input"]["wording"]}))
        if call.name == "check_yes":
            return dump(Result(value={"yes": True}))
        if call.name == "check_answer":
            return dump(Result(value={"supported": True}))
        if call.name == "check_phrase":
            # A test that rewords a line without saying how it is judged gets the author's wording.
            return dump(Result(outcome="failed", cause="check_phrase has no fake"))
        raise DefinitionError(f"The flow called {call.name}, which has no fake. Add it to simulate's fakes.")

    async def _fake(self, call: Call, fake: Any) -> Result:
        app = self.deployment.app
        prompt = app.prompts.get(call.name)
        if callable(fake):
            outer = available.set(self.provide)
            try:
                if prompt:
                    fake = fake(prompt.input.model_validate(call.args["input"], by_name=True))
                else:
                    action = app.actions[call.name]
                    fake = call_fake(fake, action, action.load_arguments(call.args))
                fake = await fake if inspect.isawaitable(fake) else fake
            finally:
                available.reset(outer)
        if isinstance(fake, Result):
            return fake
        if not prompt:
            return app.actions[call.name].result_of(fake)
        try:
            prompt.output.model_validate(jsonable(fake), by_name=True)
        except ValidationError as error:
            return Result(outcome="invalid", value=str(jsonable(fake)), faults=faults_of(error))
        return Result(value=jsonable(fake))


def call_fake(fake: Callable[..., Any], action: Action[..., Any], arguments: dict[str, Any]) -> Any:
    """A fake gets the idempotency key only if it takes one."""
    parameters = inspect.signature(fake).parameters.values()
    if not any(one.name == action.key_parameter or one.kind is one.VAR_KEYWORD for one in parameters):
        arguments = {name: value for name, value in arguments.items() if name != action.key_parameter}
    return fake(**arguments)


def _refuse_misspelling(name: str, flow: str, app: App, faked: Iterable[str] = ()) -> None:
    """An unknown name may be another flow's, unless it is much like one of this flow's that has no fake."""
    known = {*app.prompts, *app.actions}
    if name not in known and (meant := get_close_matches(name, known.difference(faked), 1, cutoff=0.8)):
        raise DefinitionError(f"{flow} never calls {name!r}. Did you mean {meant[0]!r}?")


def simulate(
    flow: Flow,
    fakes: Mapping[str, Any] | None = None,
    *,
    state: Mapping[str, Any] | None = None,
    at: datetime | None = None,
    model: bool | None = None,
    otherwise: Callable[[Call], Awaitable[Result]] | None = None,
    provide: Opened | None = None,
    id: str = "simulation",
) -> Simulation:
    """Run a flow in memory: `await simulate(returns, {"find_order": order}).say("4522")`.

    A fake, by the call's name, is a value or a function of the call's arguments (of its input, for a prompt).
    Fakes that this flow never calls are ignored, so several flows can share one back end.
    The flow runs as if a model were configured when any prompt has a fake, unless `model` says otherwise.
    `otherwise` answers the calls that have none. `provide` replaces dependencies, by their openers.
    """
    app, fakes = _app_of(flow), fakes or {}
    for name in fakes:
        _refuse_misspelling(name, flow.name, app, fakes)
    if unknown := set(state or ()) - set(flow.fields):
        raise DefinitionError(f"{flow.state.__name__} has no field {min(unknown)!r}.")
    start, values = Conversation(), jsonable(dict(state or {}))
    if values:
        trusted = {name: value for name, value in values.items() if flow.fields[name].trusted}
        first = Request(flow=flow.name, state=values, status="idle" if trusted == values else "active")
        start = Conversation(format=FORMAT, request=first, last_number=1, kept=trusted)
    deployment = Deployment(app, has_model=bool(set(fakes) & set(app.prompts)) if model is None else model)
    input = TurnInput(flow.name, id, "", dump(start))
    return Simulation(deployment, input, fakes, otherwise, at or datetime.now(UTC), provide or {})
