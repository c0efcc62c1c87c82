"""A value reaches the guard and the effect unchanged, or is refused."""

import asyncio
import enum
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Union
from uuid import UUID

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, PrivateAttr, SecretStr, create_model

from onlyif import (
    DefinitionError,
    IdempotencyKey,
    State,
    Step,
    TurnFailed,
    conversation,
    effect,
    finish,
    lookup,
    remember,
    simulate,
)
from tests.sizes import sizes


class Granted(BaseModel):
    note: str


class Denied(BaseModel):
    note: str


class Revoked(Granted):
    pass


class Hidden(BaseModel):
    limit: int = Field(0, exclude=True)


class Private(BaseModel):
    _limit: int = PrivateAttr(0)

    def with_limit(self, limit):
        self._limit = limit
        return self


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Point:
    x: int


notes = st.text(max_size=3)
# Each is a type, and values that a type checker would accept for it.
LEAVES = [
    (int, st.integers()),
    (float, st.floats()),
    (str, notes | st.just("2027-03-10") | st.just("red")),
    (bytes, st.binary(max_size=3)),
    (Decimal, st.decimals()),
    (date, st.dates()),
    (
        datetime,
        st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1), timezones=st.none() | st.timezones()),
    ),
    (timedelta, st.timedeltas(timedelta(-99), timedelta(99))),
    (UUID, st.uuids()),
    (Colour, st.just(Colour.RED)),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (Point, st.builds(Point, st.integers())),
    (Granted, st.builds(Granted, note=notes) | st.builds(Revoked, note=notes)),
    (Denied, st.builds(Denied, note=notes)),
    (Hidden, st.builds(Hidden, limit=st.integers(0, 1))),
    (Private, st.builds(Private().model_copy().with_limit, st.just(1))),
    (SecretStr, st.builds(SecretStr, notes)),
    (Annotated[int, AfterValidator(lambda cents: cents * 100)], st.integers(0, 2)),
    (Any, st.integers() | st.dates() | st.tuples(st.integers()) | st.dictionaries(st.integers(), notes)),
]


def _record(part):
    model = create_model("Record", part=(part[0], ...))
    return model, part[1].map(lambda value: model.model_construct(part=value))


def _wider(inner):
    return st.one_of(
        inner.map(lambda one: (list[one[0]], st.lists(one[1], max_size=2))),
        inner.map(lambda one: (tuple[one[0], int], st.tuples(one[1], st.integers()))),
        inner.map(lambda one: (dict[int, one[0]], st.dictionaries(st.integers(), one[1], max_size=2))),
        inner.map(_record),
        st.tuples(inner, inner).map(lambda two: (Union[two[0][0], two[1][0]], two[0][1] | two[1][1])),  # noqa: UP007
    )


typed_values = st.recursive(st.sampled_from(LEAVES), _wider, max_leaves=3).flatmap(
    lambda kind: st.tuples(st.just(kind[0]), kind[1])
)


def portrait(value):
    """All that code could tell the value by."""
    if isinstance(value, BaseModel):
        return type(value), portrait(vars(value)), value.__pydantic_private__
    if isinstance(value, dict):
        return {key: portrait(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [portrait(item) for item in value]
    if isinstance(value, datetime):
        return value.replace(tzinfo=None), value.utcoffset()
    return value if isinstance(value, int | float) else (type(value), value)


def flow_for(kind, value, seen, through_lookup):
    def guard(thing) -> bool:
        seen.append(thing)
        return True

    def use(thing, key):
        seen.append(thing)

    def find():
        return value

    use.__annotations__ = {"thing": kind, "key": IdempotencyKey, "return": None}
    find.__annotations__ = {"return": kind}
    using, finding = effect(only_if=[guard])(use), lookup(find)

    @conversation(wording={"done": "Done."})
    async def passing(state: State) -> Step:
        await using(await finding() if through_lookup else value)
        return finish("done")

    return simulate(passing, {"use": use, "find": find})


@sizes("examples", 100, 250)
def test_any_value_of_any_type_arrives_unchanged_or_is_refused(examples):
    arrived = []

    @settings(derandomize=True, deadline=None, max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(typed_values, st.booleans())
    def send(typed, through_lookup):
        (kind, value), seen = typed, []
        try:
            asyncio.run(flow_for(kind, value, seen, through_lookup).say())
        except (DefinitionError, TurnFailed):
            assert not seen
        else:
            assert len(seen) >= 2 and all(portrait(one) == portrait(value) for one in seen)
        arrived.append(bool(seen))

    send()
    assert 0.3 < sum(arrived) / len(arrived) < 0.9


def test_a_secret_field_is_refused_at_the_start():
    class Door(State):
        pins: list[SecretStr] = []

    async def door(state: Door) -> Step: ...

    with pytest.raises(DefinitionError, match="SecretStr"):
        conversation()(door)


async def test_a_field_that_would_change_on_its_way_back_is_refused_naming_the_type():
    class Loan(State):
        cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)] | None = None
        verdict: Granted | Denied | None = None

    @conversation(wording={"done": "Done."})
    async def lending(state: Loan) -> Step:
        await remember(verdict=Denied(note="fraud"))
        return finish("done")

    with pytest.raises(TurnFailed, match=r"Loan\.cents"):
        await simulate(lending).say(set={"cents": 40})
    with pytest.raises(TurnFailed, match=r"Denied .* as a Granted"):
        await simulate(lending).say()
