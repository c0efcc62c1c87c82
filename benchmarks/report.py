"""The figures as text and as a plot."""

from pathlib import Path
from typing import Any

from benchmarks.peers import BOTS, COLD, LANGGRAPH, OURS, PYDANTIC

NAMES = {OURS: "onlyif", PYDANTIC: "Pydantic AI", LANGGRAPH: "LangGraph"}
NAMES |= {name + COLD: f"{NAMES[name]}, cold" for name in (OURS, LANGGRAPH)}
# The most that each may be; for throughput, the least.
TARGETS = {
    "dialogue_ratio": 1,
    "latency_ratio": 0.5,
    "throughput_ratio": 2.4,
    "overhead_share": 0.05,
    "cold_reply_ms": 300,
    "worker_peak_mb": 400,
    "say_seconds": 0.7,
    "first_reply_seconds": 5,
    "help_seconds": 0.3,
}
PANELS = {
    "turn_ms": ("Median turn, instant model", "milliseconds; less is better"),
    "turns_per_second": ("40 at once, instant model", "turns a second; more is better"),
    "dialogue_seconds": ("Whole dialogue, 0.5 s a call and 10 ms a token", "seconds; less is better"),
    "calls_per_dialogue": ("Model calls in a dialogue", "calls; less is better"),
}


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"


def _table(rows: dict[str, dict[str, Any]], columns: dict[str, str]) -> list[str]:
    cells = [["", *columns.values()]]
    cells += [[name, *(_shown(row.get(column, "")) for column in columns)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells] + [
        ""
    ]


def text(figures: dict[str, Any]) -> str:
    by_bot = {key: value for key, value in figures.items() if isinstance(value, dict) and OURS in value}
    lines = _table(by_bot, NAMES) if by_bot else []
    if rows := figures.get("commands"):
        lines += _table(rows, {column: column for row in rows.values() for column in row})
    for key, value in figures.items():
        if not isinstance(value, dict):
            verdict = ""
            if target := TARGETS.get(key):
                met = value >= target if key == "throughput_ratio" else value <= target
                verdict = f"  (target {_shown(target)}: {'met' if met else 'MISSED'})"
            lines.append(f"{key}: {_shown(value)}{verdict}")
    return "\n".join(lines)


def plot(figures: dict[str, Any], file: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    panels = [key for key in PANELS if key in figures]
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    colours = {OURS: "#0b6e99", PYDANTIC: "#b5651d", LANGGRAPH: "#6b7280"}
    figure = Figure(figsize=(5 * columns, 2.4 * rows), layout=ConstrainedLayoutEngine(hspace=0.12))
    for place, key in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name in sorted(BOTS, key=lambda name: list(colours).index(name.removesuffix(COLD))):
            colour, value = colours[name.removesuffix(COLD)], figures[key][name]
            bar = axes.barh(NAMES[name], value, color=colour, alpha=0.45 if COLD in name else 1)
            axes.bar_label(bar, [_shown(value)], padding=3)
        axes.set_title(PANELS[key][0], loc="left", weight="bold", size=11)
        axes.set(xlabel=PANELS[key][1], xticks=[], xmargin=0.15)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "onlyif"}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
