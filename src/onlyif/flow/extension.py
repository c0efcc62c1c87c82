"""What an application declares beside its flows, and needs work of its own from every worker: a channel."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from onlyif.flow.flows import Flow
from onlyif.settings import Settings


class WorkerParts(NamedTuple):
    workflows: list[type]
    activities: list[Callable[..., Any]]


class Extension:
    """`App.load` finds these in the `workflows` package, and keeps them by name."""

    name: str
    flow: Flow

    def readiness(self) -> tuple[Literal["ready", "off", "broken"], str]:
        """Whether it has all that it needs here, and a sentence that says so."""
        raise NotImplementedError

    @staticmethod
    def worker_parts(extensions: Mapping[str, "Extension"], settings: Settings) -> WorkerParts:
        """What a worker must register. Extensions that share this function share one call of it."""
        raise NotImplementedError


def worker_parts(extensions: Mapping[str, Extension], settings: Settings) -> WorkerParts:
    makers = dict.fromkeys(extension.worker_parts for extension in extensions.values())
    made = [make(extensions, settings) for make in makers]
    return WorkerParts([w for p in made for w in p.workflows], [a for p in made for a in p.activities])
