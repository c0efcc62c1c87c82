"""A flow's graph as Mermaid and as SVG."""

import html
import re
import textwrap
from dataclasses import dataclass
from typing import Any

from onlyif.analysis.graph import Group, Node, Picture
from onlyif.extras import naming_the_extra

TAKEN, LINE, INK = "#c2185b", "#6b7280", "#111827"
# Mermaid reads HTML, Markdown and directives in a label, so only harmless characters go in as they are.
_UNSAFE = re.compile(r"[^\w ,.:?!'(){}=-]|(?<![^\W_])_|:(?! |$)")


@dataclass(frozen=True)
class Look:
    # Each kind is named in words too, so that neither colour nor shape is needed to tell them apart.
    title: str
    fill: str
    brackets: str = "( )"
    shape: str = "box"


LOOKS = {
    "start": Look("", "#e5e7eb", "([ ])", "oval"),
    "decision": Look("", "#e5e7eb", "{ }", "diamond"),
    "split": Look("", LINE, "(( ))", "circle"),
    "prompt": Look("Model call", "#e9d5ff", "{{ }}", "component"),
    "lookup": Look("Look up", "#dbeafe", "[( )]", "cylinder"),
    "effect": Look("Effect", "#fed7aa", "[[ ]]", "box3d"),
    "remember": Look("Remember", "#f3f4f6", "[ ]", "note"),
    "value": Look("Work out", "#f3f4f6", "[ ]", "note"),
    "claim": Look("Wait to claim", "#f3f4f6", "[ ]", "note"),
    "offer": Look("Flow", "#e5e7eb", "[ ]", "folder"),
    "ask": Look("Ask", "#fef9c3"),
    "instruct": Look("Instruct", "#fef9c3"),
    "confirm": Look("Confirm", "#fef9c3"),
    "approval": Look("Wait for approval", "#cffafe"),
    "wait": Look("Wait", "#cffafe"),
    "reply": Look("Reply", "#fef9c3"),
    "finish": Look("Finish", "#dcfce7"),
    "handoff": Look("Hand over", "#fee2e2"),
}


def _lines(text: str, most: int = 6) -> list[str]:
    parts = ("".join(char if char.isprintable() else " " for char in part) for part in text.split("\n"))
    wrapper = textwrap.TextWrapper(34, max_lines=most, placeholder=" ...", break_on_hyphens=False)
    return [line for part in parts for line in wrapper.wrap(part)]


def _title(node: Node) -> list[str]:
    return _lines(": ".join(filter(None, [LOOKS[node.kind].title, node.name])))


def mermaid(picture: Picture) -> str:
    ids, groups = picture.nodes, picture.groups

    def text(lines: list[str]) -> str:
        return "<br>".join(_UNSAFE.sub(lambda char: f"#{ord(char[0])};", line) for line in lines)

    def members(group: Group | None) -> list[str]:
        lines = []
        for node in (node for node in ids if node.group is group):
            left, right = LOOKS[node.kind].brackets.split()
            label = f"<b>{text(_title(node))}</b>" if _title(node) else " "
            label += f"<br>{text(_lines(node.detail))}" if node.detail else ""
            lines.append(f'{ids[node]}{left}"{label}"{right}:::{node.kind}')
        for inner in (inner for inner in groups if inner.parent is group):
            lines += [f'subgraph {groups[inner]}["{text([inner.title])}"]', *members(inner), "end"]
        return [f"  {line}" for line in lines]

    lines = []
    for edge, taken in picture.edges.items():
        label = f'|"{text(_lines(edge.label, 12))}"|' if edge.label else ""
        lines.append(f"{ids[edge.start]} {'==>' if taken else '-->'}{label} {ids[edge.end]}")
    for kind in dict.fromkeys(node.kind for node in ids):
        lines.append(f"classDef {kind} fill:{LOOKS[kind].fill},stroke:{LINE},color:{INK}")
    lines += [f"style {id} fill:none,stroke:{LINE},stroke-dasharray:4" for id in groups.values()]
    if numbers := [str(number) for number, taken in enumerate(picture.edges.values()) if taken]:
        lines.append(f"linkStyle {','.join(numbers)} stroke:{TAKEN},stroke-width:3px")
        lines += [
            f"style {id} stroke:{TAKEN},stroke-width:3px" for node, id in ids.items() if picture.passes(node)
        ]
    # The labels are wrapped already.
    lines.append('%%{init: {"flowchart": {"wrappingWidth": 400}}}%%')
    return "\n".join(["flowchart TD", *members(None), *(f"  {line}" for line in lines), ""])


def svg(picture: Picture) -> str:
    with naming_the_extra():
        import pygraphviz  # type: ignore[import-untyped]

    def text(lines: list[str]) -> str:
        # Graphviz replaces \N and the like, even in an HTML label.
        return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)

    def pen(marked: bool) -> dict[str, Any]:
        return {"color": TAKEN, "penwidth": 2.5} if marked else {"color": LINE}

    ids, font = picture.nodes, {"fontname": "Helvetica", "fontsize": 11, "fontcolor": INK}
    dot = pygraphviz.AGraph(
        name="flow", directed=True, strict=False, ranksep=0.25, nodesep=0.35, pad=0.2, **font
    )
    places: dict[Group | None, Any] = {None: dot}
    for group, id in picture.groups.items():
        places[group] = places[group.parent].add_subgraph(
            name=id,
            label=f"<{text([group.title])}>",
            style="dashed,rounded",
            color=LINE,
            labeljust="l",
            labelloc="b",
        )
    for node, id in ids.items():
        look = LOOKS[node.kind]
        label = f"<b>{text(_title(node))}</b>" if _title(node) else ""
        label += f'<br/><font point-size="10">{text(_lines(node.detail))}</font>' if node.detail else ""
        size = {"margin": "0.14,0.08"} if label else {"width": 0.22, "height": 0.22, "fixedsize": True}
        places[node.group].add_node(
            id,
            label=f"<{label}>" if label else " ",
            shape=look.shape,
            style="filled,rounded" if look.shape == "box" else "filled",
            fillcolor=look.fill,
            **size | font | pen(picture.passes(node)),
        )
    going_on = {edge.start for edge in picture.edges}
    for edge, taken in picture.edges.items():
        label = text([f" {line} " for line in _lines(edge.label, 12)])
        dot.add_edge(
            ids[edge.start],
            ids[edge.end],
            label=f"<{label}>" if label else "",
            # The way on runs straight down, and the steps stand beside it.
            weight=8 if edge.end in going_on else 1,
            arrowsize=0.7,
            **font | pen(taken),
        )
    drawn: str = dot.draw(format="svg", prog="dot").decode()
    return drawn[drawn.index("<svg") :]
