"""examples/refunds, and the manual's page about it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLE, PAGE = ROOT / "examples/refunds", (ROOT / "docs/waiting.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


def run(command):
    program, *arguments = shlex.split(command)
    program = Path(sys.executable).with_name(program)
    ran = subprocess.run([program, *arguments], cwd=EXAMPLE, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_examples_own_tests_pass_and_take_every_edge(onlyif_home):
    run("pytest -q --edges-fail -p no:cacheprovider")


def test_the_page_quotes_the_example_and_its_tests():
    source = "".join(path.read_text() for path in EXAMPLE.glob("*/*.py"))
    passages = [part for code in blocks("python") for part in re.split(r"\s*\.\.\.\n|\n\n\n", code)]
    assert len(passages) > 5
    assert [passage for passage in passages if passage.strip() not in source] == []


def test_the_pages_transcript_is_what_the_commands_print(onlyif_env):
    """Each command starts a worker, which would refuse a flow that fails the proof."""
    [transcript] = blocks("console")
    exchanges = re.findall(r"^\$ (.*)\n(.*)", transcript, re.M)
    assert len(exchanges) == 4
    for command, reply in exchanges:
        assert re.fullmatch(re.escape(reply).replace(re.escape("..."), ".+"), run(command).strip())
