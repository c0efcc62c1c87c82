"""Running the lookups in `may_read` for the model. No other lookup's result is fetched for it."""

import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import count
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.forgetting import hidden
from onlyif.engine.prompts import LookupRequest, Records
from onlyif.engine.records import Conversation, WantedLookup
from onlyif.errors import faults_of
from onlyif.flow import context
from onlyif.flow.actions import Lookup
from onlyif.flow.calls import Call, size_of
from onlyif.flow.flows import Flow
from onlyif.flow.state import plain_schema

AnyLookup = Lookup[..., Any]
T = TypeVar("T")


def moment(now: datetime) -> str:
    return f"{now:%A %Y-%m-%d at %H:%M} ({now.tzinfo})"


def recent_turns(conversation: Conversation, shown: list[str]) -> list[tuple[str, str]]:
    """The last few turns, without the lines that the prompt shows elsewhere."""
    return [
        (said, "\n".join(line for line in reply.split("\n") if line not in shown))
        for said, reply in conversation.memory.recent[-limits.SHOWN_TURNS :]
    ]


def indexed(value: Any) -> Any:
    """JSON with each list's places written out, so that a model can name an item without counting."""
    if isinstance(value, list):
        value = {str(n): item for n, item in enumerate(value)}
    return {key: indexed(item) for key, item in value.items()} if isinstance(value, dict) else value


def wanted(requests: Iterable[LookupRequest]) -> list[WantedLookup]:
    return [
        WantedLookup(name=one.name.strip(), arguments={arg.name.strip(): arg.value for arg in one.arguments})
        for one in requests
    ][: limits.RECORDS]


@cache
def _readable(entry: Flow) -> dict[str, AnyLookup]:
    return {lookup.name: lookup for flow in entry.family.values() for lookup in flow.may_read}


@cache
def _trusted_defaults(entry: Flow) -> dict[str, Any]:
    return {
        name: flow.state.model_fields[name].get_default(call_default_factory=True)
        for name, flow in entry.trusted.items()
    }


@cache
def _described(entry: Flow) -> list[dict[str, Any]]:
    return [
        {
            "name": lookup.name,
            "about": " ".join((lookup.__doc__ or "").split()),
            "arguments": {
                name: plain_schema(lookup.adapters[name].json_schema())
                for name in lookup.signature.parameters
                if name not in _trusted_defaults(entry)
            },
        }
        for lookup in _readable(entry).values()
    ]


@dataclass
class Consultation:
    """The lookups that the model has asked for in one turn."""

    turn: Turn
    conversation: Conversation
    wanted: list[WantedLookup] = field(default_factory=list)

    @property
    def locked(self) -> list[str]:
        return [name for name, lookup in _readable(self.turn.entry).items() if self._whose(lookup) is None]

    def knows_customer(self, among: Iterable[WantedLookup] = ()) -> bool:
        """Whether a lookup of the customer's own records is unlocked: one of these, or else any."""
        names, locked = {lookup.name for lookup in among}, self.locked
        private = [name for name, lookup in _readable(self.turn.entry).items() if not lookup.public]
        return any(name not in locked and (name in names or not names) for name in private)

    def want(self, lookups: Iterable[WantedLookup]) -> bool:
        """True if there is now a record to fetch that was not wanted before."""
        before, locked = len(self.wanted), self.locked
        for lookup in lookups:
            known = lookup.name in _readable(self.turn.entry)
            if known and lookup not in self.wanted and len(self.wanted) < limits.RECORDS:
                self.wanted.append(lookup)
        return any(lookup.name not in locked for lookup in self.wanted[before:])

    async def consult(
        self, ask: Callable[[Records], Awaitable[T]], wants: Callable[[T], Iterable[LookupRequest]]
    ) -> T:
        """Ask a prompt, and again with the records that its reply `wants`, for a few rounds at most."""
        for round in count(1):
            records = await self._records(is_last=round == limits.RECORD_ROUNDS)
            reply = await ask(records)
            if records.last_round or not self.want(wanted(wants(reply))):
                break
        return reply

    async def _records(self, is_last: bool) -> Records:
        """What is wanted and on offer, as it is after the effects performed so far."""
        stepper, locked = self.turn.stepper, self.locked
        stepper.restart(f"records {len(self.conversation.backlog.unreported)}")
        fetching = [lookup for lookup in self.wanted if lookup.name not in locked]
        values = await stepper.together([*map(self._fetch, fetching)])
        found, room = {}, limits.RECORDS_BYTES
        for n, (lookup, value) in enumerate(zip(fetching, values, strict=True), 1):
            # Shown twice, a record could be added up twice.
            if isinstance(value, dict | list) and value and (first := values.index(value) + 1) < n:
                value = _no_record(f"the same as r{first}")
            if (size := size_of(value)) > room:
                value, size = _no_record("too large to show; ask for less"), 0
            room -= size
            arguments = ", ".join(f"{name}={text}" for name, text in lookup.arguments.items())
            found[f"r{n} from {lookup.name}({arguments})"] = indexed(value)
        return Records(lookups=_described(self.turn.entry), locked=locked, found=found, last_round=is_last)

    def _whose(self, lookup: AnyLookup) -> dict[str, Any] | None:
        """The trusted values that the lookup runs with, or None while it is not on offer."""
        defaults, request = _trusted_defaults(self.turn.entry), self.conversation.request
        # A field that the request in focus has cleared is a sign-in that has ended.
        own = self.turn.flow_of(request).fields if request else {}
        stored = {name: value for name, value in self.conversation.kept.items() if name not in own}
        stored |= request.state if request else {}
        names = [name for name in lookup.signature.parameters if name in defaults]
        if not (
            lookup.public or (names and all(stored.get(name) not in (None, "", [], {}) for name in names))
        ):
            return None
        return {name: stored.get(name, defaults[name]) for name in names}

    async def _fetch(self, asked: WantedLookup) -> Any:
        lookup = _readable(self.turn.entry)[asked.name]
        try:
            given = {
                name: _typed(lookup, name, text)
                for name, text in asked.arguments.items()
                if name in lookup.signature.parameters and name not in _trusted_defaults(self.turn.entry)
            }
            arguments = lookup.bind(**given, **lookup.load_arguments(self._whose(lookup) or {}))
        except ValidationError as error:
            return _no_record(f"wrong arguments: {'; '.join(faults_of(error))}")
        except TypeError as error:
            return _no_record(f"wrong arguments: {error}")
        call = lookup.call(arguments)
        if not self._guards_hold(lookup, call):
            return _no_record("not allowed for this customer, or with these arguments")
        result = await self.turn.perform(call)
        if result.outcome != "ok":
            return _no_record("unavailable just now")
        return hidden(result.value, self.conversation.forgotten)

    def _guards_hold(self, lookup: AnyLookup, call: Call) -> bool:
        """No flow is running, so a guard can learn only the time. One that raises is false."""
        outer = context.current.set(cast(context.Run, SimpleNamespace(now=self.turn.now)))
        try:
            return all(
                callable(guard.check)
                and guard.check(**lookup.load_arguments({name: call.args[name] for name in guard.parameters}))
                is True
                for guard in lookup.guards
            )
        except Exception:
            return False
        finally:
            context.current.reset(outer)


def _no_record(why: str) -> dict[str, Any]:
    """Nested, so that no placeholder for the whole record puts this note in an answer."""
    return {"no record": {"why": why}}


def _typed(lookup: AnyLookup, name: str, text: str) -> Any:
    """The model writes text plainly, and any other type as JSON."""
    adapter = lookup.adapters[name]
    try:
        return adapter.validate_python(None if text == "null" else text)
    except ValidationError:
        return adapter.validate_json(text if text.strip() else json.dumps(None))
