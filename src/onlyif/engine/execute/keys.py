"""The idempotency key of each effect that a run comes to. An effect keeps its key until it is refused."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from onlyif.engine.context import Turn
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Performed, Request
from onlyif.errors import DefinitionError
from onlyif.flow.actions import Effect
from onlyif.flow.calls import Call, digest


@dataclass(frozen=True)
class Keyed:
    key: str
    # The key without its generation, and the keys of this run's earlier calls with the same arguments.
    stem: str
    earlier: tuple[str, ...] = ()

    @property
    def occurrence(self) -> int:
        return len(self.earlier) + 1


@dataclass
class Keys:
    turn: Turn
    request: Request
    _given: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def next_for(self, effect: Effect[..., Any], call: Call, arguments: dict[str, Any]) -> Keyed:
        if effect.once_per:
            key = digest(effect.name, effect.identity(arguments), length=32)
            return Keyed(key, key)
        turn, request = self.turn, self.request
        first = digest(effect.name, (turn.id, turn.origin), request.number, call.args, length=32)
        earlier = self._given[first]
        if earlier and (record := request.effects.get(earlier[0])) and record.occurrence is None:
            # Formats 1 and 2 made one call for both, and may have told the customer so.
            return Keyed(earlier[0], first)
        stem = digest(first, len(earlier) + 1, length=32) if earlier else first
        key = self._stored(effect, call, stem, len(earlier) + 1) or self._new(stem)
        keyed = Keyed(key, stem, tuple(earlier))
        earlier.append(key)
        return keyed

    def _new(self, stem: str) -> str:
        request, key = self.request, stem
        reads_text = kind_of(self.turn.flow_of(request)).reads_text
        if request.generation and reads_text and not self._is_under_way(stem):
            key = digest(stem, "generation", request.generation, length=32)
        # A back end may give a refused key the same answer for ever.
        while request.refused.get(key) and not self._is_under_way(key):
            key = digest(key, "after a refusal", length=32)
        return key

    def _is_under_way(self, key: str) -> bool:
        return any(call.record == (self.request.number, key) for call in self.turn.started)

    def _stored(self, effect: Effect[..., Any], call: Call, stem: str, occurrence: int) -> str | None:
        if stem in self.request.effects:
            return stem
        for key, record in self.request.effects.items():
            is_alike = (record.name, record.occurrence or 1, record.undoes) == (effect.name, occurrence, None)
            if is_alike and (record.stem == stem or has_arguments(record, effect, call)):
                return key
        return None


def has_arguments(record: Performed, effect: Effect[..., Any], call: Call) -> bool:
    """A release may have added a parameter, or a field with a default, since the effect was started."""
    with suppress(ValidationError, TypeError, DefinitionError):
        if record.args is not None:
            return effect.call(effect.bind(**effect.load_arguments(record.args))).args == call.args
    return False
