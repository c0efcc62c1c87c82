"""A flow's graph, built while its paths are followed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from onlyif.analysis.logic import ALWAYS, NEVER, Formula, Logic
from onlyif.analysis.problems import Place
from onlyif.engine.records import Branch


@dataclass(frozen=True, eq=False)
class Group:
    title: str
    parent: "Group | None"


@dataclass(frozen=True, eq=False)
class Node:
    # start, decision, split, prompt, lookup, effect, remember, claim, offer, value, or a step's kind.
    kind: str
    name: str = ""
    detail: str = ""
    group: Group | None = None


@dataclass(frozen=True)
class Edge:
    start: Node
    label: str
    end: Node


@dataclass(frozen=True)
class Condition:
    """A traced condition, and the paths on which it is true and false."""

    function: str
    label: str
    place: Place
    sides: dict[bool, Formula]
    # At the end of a loop's body: the number of the condition at its head.
    head: int | None = None


@dataclass
class Picture:
    """What is drawn: each node's id, each group's (outermost first), and whether each edge was taken."""

    nodes: dict[Node, str]
    groups: dict[Group, str]
    edges: dict[Edge, bool]
    # A path never says whether it took these: a loop's way back, a repair and an offer.
    unrecorded: set[Edge] = field(default_factory=set)

    def passes(self, node: Node) -> bool:
        return any(taken and node in (edge.start, edge.end) for edge, taken in self.edges.items())


def _around(node: Node) -> list[Group]:
    groups, group = list[Group](), node.group
    while group:
        groups, group = [group, *groups], group.parent
    return groups


def _nodes(edges: Iterable[Edge]) -> list[Node]:
    return list(dict.fromkeys(node for edge in edges for node in (edge.start, edge.end)))


def _up_to(call: str | None, taken: set[Edge]) -> set[Edge]:
    """A path holds only conditions, so by itself it runs on past a call that never returned."""
    calls = {node for node in _nodes(taken) if node.kind in ("prompt", "lookup", "effect")}
    stops, beyond = {node for node in calls if node.name == call}, set[Node]()
    while more := {edge.end for edge in taken if edge.start in stops or edge.start in beyond} - beyond:
        beyond |= more
    return {edge for edge in taken if edge.end not in beyond}


class Graph:
    def __init__(self, logic: Logic, name: str, detail: str = "") -> None:
        self.logic = logic
        self.edges: dict[Edge, Formula] = {}
        self.conditions: list[Condition] = []
        # The paths that get a yes from a step which a guard then skips. No run takes them.
        self.bypassed: Formula = NEVER
        self._start = Node("start", name, detail)
        # The edges that have yet to reach a node: where each starts, its label, and its paths.
        self._open: list[tuple[Node, str, Formula]] = [(self._start, "", ALWAYS)]

    def add(self, nodes: Sequence[Node], reach: Formula) -> None:
        """These paths go through these nodes next."""
        taken = self._take(reach)
        for node in nodes:
            for start, label, when in taken:
                edge = Edge(start, label, node)
                self.edges[edge] = self.logic.any(self.edges.get(edge, NEVER), when)
        self._open += [(node, "", reach) for node in nodes]

    def side_by_side(self, nodes: Sequence[Node], group: Group, reach: Formula) -> None:
        if nodes[1:]:
            self.add([Node("split", group=group)], reach)
        if nodes:
            self.add(nodes, reach)

    def loop(self, stages: list[list[Node]], group: Group, reach: Formula) -> None:
        """`refine`. A path does not record its repairs, so their edges are never marked."""
        draft, check, repair = stages
        check = [*check, verdict := Node("decision", group=group)]
        for node in [*draft, *check]:
            self.add([node], reach)
        for start, end in pairwise([verdict, *repair, check[0]]):
            self.edges[Edge(start, "faults, and repairs left" if start is verdict else "", end)] = NEVER
        self._open[-1] = (verdict, "otherwise", reach)

    def go_round(self, first_edge: int, reach: Formula) -> None:
        """From the end of a loop's body back to its head. Only a last pass is marked, so these never are."""
        body = [edge.end for edge in list(self.edges)[first_edge:]]
        for node, label, when in self._open:
            if node in body and self.logic.all(when, reach):
                self.edges[Edge(node, f"{label}\nnext item".strip(), body[0])] = NEVER

    def offer(self, name: str, about: str) -> None:
        """Another flow that the customer can ask for. It has a graph of its own."""
        self.edges[Edge(self._start, "on request", Node("offer", name, about))] = NEVER

    def end(self, node: Node, reach: Formula) -> None:
        self.add([node], reach)
        self._open.pop()

    def fork(
        self, reach: Formula, test: Formula, labels: tuple[str, str], group: Group | None, at: Node | None
    ) -> Node | None:
        """Label the two ways on. Paths whose way is already settled go straight through, so that the
        step of a sub-flow is drawn where it is decided. `at` is the node of the `match` case before."""
        logic = self.logic
        arriving = [(node, label, logic.all(when, reach)) for node, label, when in self._open]
        unsettled = [end for end in arriving if logic.all(end[2], test) and logic.without(end[2], test)]
        if not unsettled:
            return at
        where = logic.any(*(when for _, _, when in unsettled))
        node, label, _ = unsettled[0]
        if len(unsettled) > 1 or (node is not at and (label or node.group is not group)):
            self.add([node := Node("decision", group=group)], where)
        self._take(where)
        self._open += [
            (node, labels[0], logic.all(where, test)),
            (node, labels[1], logic.without(where, test)),
        ]
        return node

    def _take(self, reach: Formula) -> list[tuple[Node, str, Formula]]:
        logic, ends = self.logic, self._open
        self._open = [
            (node, label, rest) for node, label, when in ends if (rest := logic.without(when, reach))
        ]
        return [(node, label, both) for node, label, when in ends if (both := logic.all(when, reach))]

    def picture(self, path: Sequence[Branch], stopped_at: str | None = None) -> Picture:
        taken, shared = _up_to(stopped_at, self._taken(path)), self._shared()
        edges: dict[Edge, bool] = {}
        recorded: set[Edge] = set()
        for edge, paths in self.edges.items():
            drawn = Edge(shared.get(edge.start, edge.start), edge.label, shared.get(edge.end, edge.end))
            edges[drawn] = edges.get(drawn, False) or edge in taken
            if paths:
                recorded.add(drawn)
        nodes = _nodes(edges)
        groups = dict.fromkeys(group for node in nodes for group in _around(node))
        return Picture(
            {node: f"n{number}" for number, node in enumerate(nodes)},
            {group: f"cluster{number}" for number, group in enumerate(groups)},
            edges,
            edges.keys() - recorded,
        )

    def _shared(self) -> dict[Node, Node]:
        """A sub-flow that ends the turn is drawn once, however many branches lead to it."""
        nodes, copies = _nodes(self.edges), defaultdict[object, list[list[Node]]](list)
        done: set[Node] = set()
        for group in dict.fromkeys(group for node in nodes for group in _around(node)):
            inside = {node: n for n, node in enumerate(node for node in nodes if group in _around(node))}
            onward = [edge for edge in self.edges if edge.start in inside]
            if done.isdisjoint(inside) and all(edge.end in inside for edge in onward):
                links = frozenset((inside[edge.start], edge.label, inside[edge.end]) for edge in onward)
                copies[group.title, links, *((node.kind, node.name) for node in inside)].append(list(inside))
                done.update(inside)
        shared: dict[Node, Node] = {}
        for alike in (alike for found in copies.values() for alike in zip(*found, strict=True)):
            details = dict.fromkeys(node.detail for node in alike)
            shared |= dict.fromkeys(alike, replace(alike[0], detail="\n- or -\n".join(details)))
        return shared

    def _taken(self, path: Sequence[Branch]) -> set[Edge]:
        """The edges that a recorded path must have taken. It may hold several runs, of any flows."""
        logic, edges, left = self.logic, set[Edge](), list(path)
        logic.steps = 0
        while left:
            known, count, number, known_at = ALWAYS, len(left), 0, dict[int, Formula]()
            while number < len(self.conditions):
                condition, known_at[number] = self.conditions[number], known
                number += 1
                if left and tuple(left[0][:2]) == (condition.function, condition.label):
                    if narrower := logic.all(known, condition.sides[left[0][2]]):
                        known = narrower
                        del left[0]
                    elif condition.head is not None and logic.all(known, condition.sides[False]):
                        # The loop went round again. Only its last pass is marked.
                        number, known = condition.head, known_at[condition.head]
                elif not logic.without(known, logic.any(*condition.sides.values())):
                    break
            if len(left) == count:
                del left[0]
            else:
                edges |= {edge for edge, when in self.edges.items() if not logic.without(known, when)}
        return edges
