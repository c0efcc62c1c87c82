"""The proof and the graph of a flow, both read from its syntax tree. docs/proof.md says what is proved."""

from collections.abc import Iterable, Sequence
from functools import cache

from onlyif.analysis import drawing
from onlyif.analysis.declarations import remarks_on
from onlyif.analysis.graph import Graph
from onlyif.analysis.problems import Problem
from onlyif.analysis.reach import Reach
from onlyif.analysis.walk import Walk, problems_of
from onlyif.engine.records import Branch
from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow

__all__ = ["Problem", "analyse", "check", "graph_of", "mermaid", "remarks_on", "require_sound", "svg"]


@cache
def analyse(flow: Flow) -> Walk:
    walk = Walk(flow, Reach(flow))
    walk.run()
    # The walk is kept for as long as a worker runs.
    walk.logic.drop_working()
    return walk


def check(flow: Flow) -> list[Problem]:
    """What is wrong with one flow and its sub-flows. No problems means that its guards are proved."""
    return problems_of(analyse(flow))


def require_sound(flows: Iterable[Flow]) -> None:
    """Raise `DefinitionError` unless these flows, and those that they offer, all pass `check`."""
    family = dict.fromkeys(member for flow in flows for member in flow.family.values())
    if failures := [_failure(flow) for flow in family if check(flow)]:
        raise DefinitionError("\n\n".join(failures))


def _failure(flow: Flow) -> str:
    return "\n".join([f"The flow {flow.name} fails its check.", *map(str, check(flow))])


def graph_of(flow: Flow) -> Graph:
    """A flow that skips a guard still has a graph. One that cannot be read has none."""
    if not analyse(flow).complete:
        raise DefinitionError(_failure(flow))
    return analyse(flow).graph


def mermaid(flow: Flow, path: Sequence[Branch] = (), stopped_at: str | None = None) -> str:
    """The flow as a Mermaid flowchart. A turn's `path` is marked, up to the failed call `stopped_at`."""
    return drawing.mermaid(graph_of(flow).picture(path, stopped_at))


def svg(flow: Flow, path: Sequence[Branch] = (), stopped_at: str | None = None) -> str:
    """The same graph as an SVG document."""
    return drawing.svg(graph_of(flow).picture(path, stopped_at))
