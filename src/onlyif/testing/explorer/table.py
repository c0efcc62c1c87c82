"""A simulation that is played with failing calls, and that tells the judge all that leaves it."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any

from onlyif.engine.app import describe
from onlyif.engine.records import Decision, Message, Reply, Status
from onlyif.engine.replay.simulate import call_fake, simulate
from onlyif.errors import TurnFailed
from onlyif.flow.actions import Action, Effect, Refused
from onlyif.flow.calls import Result, dump
from onlyif.flow.flows import Flow
from onlyif.flow.handoff import Handoff
from onlyif.flow.search import reachable
from onlyif.testing.explorer.judge import LOST, ONCE, Breach, Judge, Shown, require, require_its_type
from onlyif.testing.explorer.model import Model
from onlyif.testing.helpers import UNAVAILABLE

Fakes = Mapping[str, Any]
# How `describe` ends an exception that passed through the author's code. No other problem names a line.
# An undo's argument of the wrong type is the author's fault too, though only the engine's code sees it.
_RAISED = re.compile(r" \(.+, line \d+\)$|^The argument \w+ of ")


@dataclass(frozen=True)
class Setting:
    """What all the stories about one flow have in common."""

    flow: Flow
    examples: Mapping[str, Sequence[Any]]
    customers: Sequence[Mapping[str, Any]]
    at: datetime | None


class Table:
    def __init__(self, setting: Setting, fakes: Fakes) -> None:
        self.setting, self.flow = setting, setting.flow
        start = setting.at or datetime.combine(datetime.now(UTC), time(12), self.flow.zone)
        self.chat = simulate(self.flow, fakes, at=start, model=True)
        actions = self.chat.deployment.app.actions
        self.judge, self.model = Judge(self.flow), Model(self.flow, list(actions))
        self.judge.customer = dict(setting.customers[0]) if setting.customers else {}
        self.chat.fakes |= self.model.fakes() | {"extract": self._extract}
        for name, action in actions.items():
            if name in fakes or action.kind == "delivery":
                self.chat.fakes[name] = self._watched(action, fakes.get(name))
        self.log: list[str] = []
        # How the next call of each kind goes wrong.
        self.trouble: set[str] = set()
        # What could excuse a hand-over.
        self.excuses: set[str] = set()
        # The reason for each hand-over, and the numbers of those that `on_handoff` has accepted.
        self.hand_overs: list[str] = []
        self.tickets: set[int] = set()
        self.status = Status(status="running")
        # The last reply that reached the customer, and its question.
        self.last_reply: Reply | None = None
        self.on_screen: Shown | None = None
        # What the back end answered: by key, or for an effect that takes none, by name.
        self.outcomes: dict[str, Any] = {}
        self.sent: dict[str, Message] = {}
        self._decisions_seen, self._delivery_failed = 0, False

    async def send(self, *messages: Message) -> list[Reply]:
        for message in messages:
            self._note_sent(message)
        replies = await self.chat.send(*messages)
        self._rest()
        return replies

    def arrives_now(self, message: Message) -> None:
        """In the middle of a turn."""
        self._note_sent(message)
        self.chat.inbox.append(dump(message))

    def _note_sent(self, message: Message) -> None:
        self.sent[message.id] = message
        parts = {name: part for name, part in dump(message).items() if name not in ("id", "at", "seen")}
        parts.pop("read", None)
        self.log.append(f"> {parts.pop('kind', 'say')} {parts}")

    async def let_pass(self, hours: float) -> None:
        self.log.append(f"  ({hours:g} hours pass)")
        end = self.chat.at + timedelta(hours=hours)
        while self.chat.at < end:
            # A timer's turn that fails is judged with the others.
            with suppress(TurnFailed):
                await self.chat.advance(seconds=(end - self.chat.at).total_seconds())
        self._rest()

    def told(self, text: str, reply: Reply) -> None:
        """The customer has received this. A subclass that knows the wording judges it."""

    def missed(self, text: str, reply: Reply) -> None:
        """The customer has not received this."""

    def _rest(self) -> None:
        self._catch_up()
        self.judge.at_rest(self.status, self.chat.timer is not None)

    def _catch_up(self) -> None:
        """Judge the turns that have ended, in their order among the back end's calls."""
        new, self._decisions_seen = self.chat.decisions[self._decisions_seen :], len(self.chat.decisions)
        for decision in new:
            before, self.status = self.status, decision.status or self.status
            # A hand-back that was taken may end in a new hand-over in the same turn.
            message = self.sent.get(decision.message)
            came_back = decision.status and message and message.kind == "hand_back"
            if self.status.status == "handed_over" and (came_back or before.status != "handed_over"):
                self.hand_overs.append(self.status.reason or "")
            if decision.reply:
                self._ended(decision, decision.reply)

    def _ended(self, decision: Decision, reply: Reply) -> None:
        message = self.sent.get(decision.message)
        is_theirs = message is not None and message.kind in ("say", "start") and reply.step.kind != "rejected"
        arrives = not self._delivery_failed if self.flow.deliver else self.chat.sees_news
        reaches = is_theirs or (decision.delivered and arrives) or self.flow.kind == "job"
        self._delivery_failed = False
        if reply.text or reply.problem:
            how = "<" if reaches else "  (not delivered)" if decision.delivered else "  (to its sender)"
            self.log.append(f"{how} {reply.text!r}" + (f"  [{reply.problem}]" if reply.problem else ""))
        if "flow raises" not in self.excuses:
            # The engine may have answered with a hand-over, or by ending a job.
            require(not _RAISED.search(reply.problem or ""), "The flow raised", reply.problem or "")
            require(reply.step.kind != "error", LOST, f"a turn failed: {reply.problem}")
        self.model.require_no_secret(reply.model_dump_json(), "a reply holds")
        self.judge.replied(reply.text, reply.effects)
        if reply.text and reaches:
            self._show(reply)
            self.told(reply.text, reply)
        elif reply.text and decision.delivered:
            self.missed(reply.text, reply)

    def _show(self, reply: Reply) -> None:
        before = self.on_screen
        step, self.last_reply, self.on_screen = reply.step, reply, None
        if step.kind in ("ask", "confirm"):
            name = self.status.question or step.name
            # A confirmation that was the last thing shown may be put again in one line.
            is_again = before and step.kind == "confirm" and before.id == reply.question
            text = before.text if before and is_again else reply.text
            self.on_screen = Shown(
                step.kind, name, reply.question, text, self.chat.at, self.judge.customer, step.choices
            )
            self.judge.shown.append(self.on_screen)

    def _goes_wrong(self, how: str) -> bool:
        if how not in self.trouble:
            return False
        self.trouble.remove(how)
        self.excuses.add(how)
        self.log.append(f"  ({how})")
        return True

    def _extract(self, given: Any) -> Any:
        if self._goes_wrong("the model is down"):
            return UNAVAILABLE
        return (
            "Call the tool now." if self._goes_wrong("the model writes junk") else self.model.extract(given)
        )

    def _watched(self, action: Action[..., Any], fake: Any) -> Callable[..., Any]:
        async def call(**arguments: Any) -> Any:
            self._catch_up()
            if isinstance(action, Effect):
                return await self._write(action, fake, arguments)
            if action is self.flow.on_handoff:
                return self._open_ticket(arguments["handoff"])
            if action.kind == "delivery":
                self._delivery_failed = self._goes_wrong("a delivery fails")
                return UNAVAILABLE if self._delivery_failed else None
            self.judge.read(action, arguments)
            self.judge.guarded_read(action, arguments, self.chat.at)
            if self._is_only_for_the_model(action):
                self.judge.read_for_model(action, arguments)
            if self._goes_wrong("a lookup fails"):
                return UNAVAILABLE
            return await self._run(action, fake, arguments)

        return call

    def _open_ticket(self, handoff: Handoff) -> Result | None:
        if self._goes_wrong("on_handoff fails"):
            return UNAVAILABLE
        self.log.append(f"  (on_handoff is told of hand-over {handoff.number})")
        require(handoff.number not in self.tickets, ONCE, "on_handoff was told twice of one hand-over")
        self.model.require_no_secret(handoff.model_dump_json(), "on_handoff was told")
        self.tickets.add(handoff.number)
        return None

    def _is_only_for_the_model(self, lookup: Action[..., Any]) -> bool:
        flows = self.flow.family.values()
        readable = any(lookup in flow.may_read for flow in flows)
        return readable and not any(part is lookup for flow in flows for part in reachable(flow.fn))

    async def _write(self, effect: Effect[..., Any], fake: Any, arguments: dict[str, Any]) -> Any:
        """As a back end that acts once for each key."""
        self.log.append(f"  BACK END {effect.name}({arguments})")
        self.judge.write(effect, arguments, self.chat.at)
        key = arguments.get(effect.key_parameter or "", effect.name)
        if not effect.key_parameter:
            self.outcomes.pop(key, None)
        if key not in self.outcomes:
            if self._goes_wrong("a write never arrives"):
                outcome: Any = UNAVAILABLE
            elif effect.can_refuse and self._goes_wrong("a write is refused"):
                outcome = Refused("no")
            else:
                outcome = await self._run(effect, fake, arguments)
            if isinstance(outcome, Refused) or (isinstance(outcome, Result) and outcome.outcome != "ok"):
                self.judge.not_carried_out(effect, arguments)
                return outcome
            self.outcomes[key] = outcome
        self.judge.carried_out[effect.name] += 1
        return UNAVAILABLE if self._goes_wrong("a write's response is lost") else self.outcomes[key]

    async def _run(self, action: Action[..., Any], fake: Any, arguments: dict[str, Any]) -> Any:
        try:
            value = call_fake(fake, action, arguments) if callable(fake) else fake
            value = await value if inspect.isawaitable(value) else value
        except AssertionError:
            raise
        except Exception as error:
            advice = "To play a back end that fails, return onlyif.testing.UNAVAILABLE."
            raise Breach(f"The fake of {action.name} raised", f"{describe(error)}. {advice}") from error
        if value is UNAVAILABLE:
            self.excuses.add("a fake was unavailable")
        require_its_type(action, value)
        return value
