"""`pytest --edges`: the ways through the application's flows that no test took."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from onlyif.analysis.graph import Condition
    from onlyif.flow.flows import Flow


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("onlyif")
    group.addoption("--edges", action="store_true", help="List the edges of your flows that no test took.")
    group.addoption("--edges-fail", action="store_true", help="Like --edges, and fail if there are any.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("edges") or config.getoption("edges_fail"):
        config.pluginmanager.register(Coverage(config))


def edges_of(flow: "Flow") -> Iterator[tuple["Condition", bool]]:
    """Each side of a condition that some run of the flow can take."""
    from onlyif.analysis import graph_of

    graph = graph_of(flow)
    for condition in graph.conditions:
        for verdict, paths in condition.sides.items():
            if graph.logic.without(paths, graph.bypassed):
                yield condition, verdict


class Coverage:
    def __init__(self, config: pytest.Config) -> None:
        from onlyif.engine.replay.decide import watchers

        self.config = config
        # The flow, then a branch: its function, condition and verdict.
        self.taken: set[tuple[Any, ...]] = set()
        self.lines: list[str] = []
        self.whole = False
        watchers.append(self.watch)
        config.add_cleanup(lambda: watchers.remove(self.watch))

    def watch(self, flow: str, path: Iterable[tuple[str, str, bool]]) -> None:
        self.taken.update((flow, *branch) for branch in path)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.taken.update(map(tuple, getattr(node, "workeroutput", {}).get("onlyif_edges", ())))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from onlyif.errors import OnlyifError

        if (to_controller := getattr(self.config, "workeroutput", None)) is not None:
            to_controller["onlyif_edges"] = list(self.taken)
            return
        try:
            self._measure()
        except OnlyifError as error:
            self.lines = [f"Edges cannot be listed. {error}"]
        if (
            not self.whole
            and self.config.getoption("edges_fail")
            and session.exitstatus == pytest.ExitCode.OK
        ):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _measure(self) -> None:
        from onlyif.engine.app import App

        # A sub-flow's edge is one edge, whichever flow it was taken in.
        edges: dict[tuple[str, int, str, bool], str] = {}
        covered = set()
        for flow in App.load(self.config.rootpath).flows.values():
            for condition, verdict in edges_of(flow):
                place, label = condition.place, condition.label
                edge = (place.file, place.line, label, verdict)
                edges[edge] = f"{place}: in {condition.function}, never {str(verdict).lower()}: {label}"
                if (flow.name, condition.function, label, verdict) in self.taken:
                    covered.add(edge)
        self.whole = len(covered) == len(edges)
        self.lines = [edges[edge] for edge in sorted(edges.keys() - covered)]
        self.lines.append(f"Tests took {len(covered)} of {len(edges)} edges.")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("edges", green=self.whole, red=not self.whole)
        for line in self.lines:
            terminalreporter.line(line)
        if not self.whole and self.config.getoption("edges_fail"):
            terminalreporter.line("FAILED: --edges-fail needs a test for every edge.", red=True)
