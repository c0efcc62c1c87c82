"""Clients and pools that lookups and effects share, opened once for each worker."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

T = TypeVar("T")
Opener = Callable[
    [], AsyncIterator[T] | Iterator[T] | AbstractAsyncContextManager[T] | AbstractContextManager[T]
]
# What is open, by the function that opened it.
Opened = Mapping[Opener[Any], Any]

# A worker or a test sets this around each call.
available: ContextVar[Opened] = ContextVar("onlyif_dependencies")


@dataclass(frozen=True)
class Dependency:
    opener: Opener[Any]


def provided(opener: Opener[T]) -> T:
    """The default of a parameter that the worker fills: `pool: Pool = provided(open_pool)`.

    `opener` yields the value and then closes it, or returns a context manager.
    """
    return cast(T, Dependency(opener))


@asynccontextmanager
async def opened(openers: Iterable[Opener[Any]], existing: Opened) -> AsyncIterator[Opened]:
    """`existing`, and what the other openers give. Only the latter are closed afterwards."""
    values = dict(existing)
    async with AsyncExitStack() as stack:
        for opener in openers:
            if opener in values:
                continue
            if inspect.isasyncgenfunction(opener):
                manager: Any = asynccontextmanager(opener)()
            else:
                manager = contextmanager(opener)() if inspect.isgeneratorfunction(opener) else opener()
            if isinstance(manager, AbstractAsyncContextManager):
                values[opener] = await stack.enter_async_context(manager)
            else:
                values[opener] = stack.enter_context(manager)
        yield values
