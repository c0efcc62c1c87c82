"""A call and its result, as workflow history records them. Each call is one Temporal activity."""

import hashlib
import json
from collections.abc import Collection, Set
from typing import Any, Literal

from pydantic import BaseModel, RootModel
from pydantic_core import to_json, to_jsonable_python

from onlyif.errors import OnlyifError

CallKind = Literal["prompt", "lookup", "effect", "claim", "delivery", "cache"]
Outcome = Literal["ok", "invalid", "truncated", "refused", "failed"]

# Dollars a token, in and out, charged against a spending limit when a model's price is unknown.
DEAREST_PRICE = (10e-6, 50e-6)


class Call(BaseModel):
    kind: CallKind
    name: str
    # The activity's one argument: a `PromptArgs` for a prompt, else the function's arguments by name.
    args: dict[str, Any]
    timeout: float
    attempts: int
    # Name, digest of the arguments and occurrence: the activity's id, and where its result is stored.
    key: str = ""
    summary: str = ""
    # The guards that held on these arguments, for an effect.
    guards: list[str] = []
    queue: str | None = None
    # For an effect: the number of its request, and the key under which that request records it.
    record: tuple[int, str] | None = None


class Repair(BaseModel):
    """The model's last reply, and what was wrong with it."""

    number: int
    reply: str
    faults: list[str]


class PromptArgs(BaseModel):
    input: dict[str, Any]
    # Set after a truncated reply; otherwise the prompt's own limit applies.
    max_tokens: int | None = None
    repair: Repair | None = None
    # Which repair of a `refine` this call is part of.
    refinement: int = 0


class Usage(BaseModel):
    """Billed tokens. `input_tokens` is the total, and includes those read from and written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Attempt(BaseModel):
    # A stop reason, an error's code, or "lost" when the worker died during it. Never text from a provider.
    outcome: str
    status: int | None = None
    # None when what was billed cannot be known.
    usage: Usage | None = None
    seconds: float | None = None


class Result(BaseModel):
    """How a call ended. A reply that arrived but is wrong is a result, not an activity failure."""

    outcome: Outcome = "ok"
    # The typed output as JSON; the reason of a `Refused`; the raw text of an invalid reply.
    value: Any = None
    faults: list[str] = []
    # A code that is safe to export, and a sentence for a person, which is not.
    error: str | None = None
    cause: str | None = None
    # True when the failure lies in this call's input, so that making it again later cannot help.
    permanent: bool = False
    # For a `Refused`: it answered the call's first attempt, so no earlier one can have gone through.
    at_first_attempt: bool = False
    version: str | None = None
    model: str | None = None
    attempts: list[Attempt] = []
    # None when the price is unknown.
    cost_usd: float | None = None
    # Dollars assumed for what `cost_usd` leaves out: attempts whose bill is unknown, at their dearest.
    unbilled_usd: float = 0

    @property
    def usage(self) -> Usage:
        known = [attempt.usage for attempt in self.attempts if attempt.usage]
        return Usage(**{name: sum(getattr(usage, name) for usage in known) for name in Usage.model_fields})

    @property
    def charge(self) -> float:
        """What the call counts against a spending limit."""
        if self.cost_usd is not None or not self.attempts:
            return (self.cost_usd or 0.0) + self.unbilled_usd
        usage = self.usage
        return (
            usage.input_tokens * DEAREST_PRICE[0] + usage.output_tokens * DEAREST_PRICE[1] + self.unbilled_usd
        )


class CallFailed(OnlyifError):
    """A call ended without a usable value. `result` says how."""

    def __init__(self, name: str, result: Result) -> None:
        why = result.cause or "; ".join(result.faults) or result.error
        how = name if result.outcome == "failed" and why else f"{name} ended as {result.outcome}"
        super().__init__(f"{how}: {why}" if why else how)
        self.name = name
        self.result = result


def jsonable(value: Any) -> Any:
    """The value as JSON, the same in every process: sets are written in order."""
    return _in_order(value, to_jsonable_python(value, by_alias=False))


def _in_order(value: Any, written: Any) -> Any:
    if isinstance(value, RootModel):
        value = value.root
    if isinstance(written, dict):
        keyed = isinstance(value, dict) and len(value) == len(written)
        parts = value.values() if keyed else (getattr(value, name, None) for name in written)
        return dict(zip(written, map(_in_order, parts, written.values()), strict=True))
    if isinstance(written, list) and isinstance(value, Collection) and len(value) == len(written):
        items = list(map(_in_order, value, written))
        return sorted(items, key=json.dumps) if isinstance(value, Set) else items
    return written


def digest(*values: Any, length: int = 12) -> str:
    """A short hash that is the same in every process for equal JSON. Pass a set through `jsonable` first."""
    text = json.dumps(to_jsonable_python(values, by_alias=False), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def dump(model: BaseModel) -> dict[str, Any]:
    """A record as history stores it: JSON, without the fields that are at their defaults."""
    return model.model_dump(mode="json", exclude_defaults=True)


def size_of(value: Any) -> int:
    """Its bytes in a Temporal payload."""
    return len(to_json(value, ensure_ascii=True))
