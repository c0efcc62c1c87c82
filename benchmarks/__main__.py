"""Time onlyif against its peers and against its own targets. Every reply is checked."""

import argparse
import json
import os
import platform
import signal
import sys
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from benchmarks import commands, peers, report, scale
from benchmarks.dialogues import WrongReply
from benchmarks.model import EXTRACT_TOKENS
from benchmarks.rig import Broken, note

ALONE = scale.PARTS | commands.PARTS


def _versions(*packages: str) -> str:
    try:
        return ", ".join(f"{package} {version(package)}" for package in packages)
    except PackageNotFoundError as error:
        sys.exit(f"Error: {error.name} is not installed. Run `pip install -e '.[bench]'`.")


def measure(parts: list[str], quick: bool, extract_tokens: int) -> dict[str, Any]:
    began = time.monotonic()
    figures: dict[str, Any] = {}
    against = [name for name in parts if name in peers.PARTS]
    about = {
        "machine": f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "versions": _versions(
            "temporalio", "anthropic", *(["pydantic-ai-slim", "langgraph"] if against else [])
        ),
        # Whatever else is running slows the systems unequally.
        "cpu_busy_before": psutil.cpu_percent(0.5) / 100,
    }
    if against:
        with peers.arena(extract_tokens) as arena:
            for name in against:
                note(f"{time.monotonic() - began:4.0f} s  {name}")
                figures |= peers.PARTS[name](arena, quick)
    for name in parts:
        if name in ALONE:
            note(f"{time.monotonic() - began:4.0f} s  {name}")
            figures |= ALONE[name](quick)
    return figures | about | {"size": "quick" if quick else "full", "seconds": time.monotonic() - began}


def main() -> None:
    everything = [*peers.PARTS, *ALONE]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="smaller samples; by default only the peers' parts"
    )
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=everything, metavar="PART", help=", ".join(everything)
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the comparison as SVG")
    parser.add_argument(
        "--extract-tokens",
        type=int,
        default=EXTRACT_TOKENS,
        metavar="N",
        help="the mean length of a real model's replies to `extract`, to which onlyif's are padded",
    )
    options = parser.parse_args()
    parts = list(dict.fromkeys(options.only or (peers.PARTS if options.quick else everything)))
    if options.plot:
        _versions("matplotlib")
        if not {"latency", "throughput", "dialogues"} & set(parts):
            parser.error("--plot draws latency, throughput and dialogues. Add one of them to --only.")
        if not options.plot.parent.is_dir():
            parser.error(f"--plot: the folder {options.plot.parent} does not exist.")
    # Ends as Ctrl+C does, so that the server and the child processes are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        figures = measure(parts, options.quick, options.extract_tokens)
    except (Broken, WrongReply) as error:
        sys.exit(f"Error: the run is not valid. {error}")
    print(json.dumps(figures, indent=2) if options.json else report.text(figures))
    if options.plot:
        report.plot(figures, options.plot)


if __name__ == "__main__":
    main()
