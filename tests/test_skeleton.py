"""The guide for coding agents that `init` writes."""

import re
import subprocess
import sys
from pathlib import Path

import typer

from onlyif import cli

GUIDE = (Path(cli.__file__).with_name("skeleton") / "AGENTS.md.new").read_text()


def run(folder, program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_its_example_is_proved_and_passes_its_tests(onlyif_home, tmp_path):
    folder = tmp_path / "app"
    run(tmp_path, "onlyif", "init", "app")
    examples = re.findall(r"^```python\n(.*?)^```", (folder / "AGENTS.md").read_text(), re.M | re.S)
    for code in examples:
        (folder / code.partition("\n")[0].removeprefix("# ")).write_text(code)

    assert "every path to unpaid_bills passes signed_in" in run(folder, "onlyif", "check")
    assert "6 passed" in run(folder, "pytest", "-q", "tests/test_broadband.py")


def test_each_command_that_it_names_exists():
    named = set(re.findall(r"`onlyif ([a-z-]+)", GUIDE))
    assert len(named) > 5
    assert named <= set(typer.main.get_command(cli.build()).commands)
