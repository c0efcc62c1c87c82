"""One command, timed as a whole process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.rig import ROOT, Broken


def run(*arguments: Any, shows: str = "", typed: str = "", cwd: Path = ROOT, model: bool = True) -> float:
    """Seconds from starting the process to its exit. It must succeed, and print `shows`."""
    env = {name: value for name, value in os.environ.items() if model or not name.startswith("ANTHROPIC_")}
    command = [sys.executable, *map(str, ["starter.py", *arguments])]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, input=typed, capture_output=True, text=True, timeout=300)
    seconds = time.perf_counter() - began
    if done.returncode or shows not in done.stdout:
        raise Broken(f"`{arguments[0]}` did not print {shows!r}: {done.stdout[-500:]}{done.stderr[-1000:]}")
    return seconds
