"""What a plain install says when it lacks a package. `.ci/install` tries a real one."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from onlyif import cli
from onlyif.extras import MODULES, MissingExtra, naming_the_extra

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def test_each_extra_that_an_error_names_exists_and_is_part_of_all():
    extras = PROJECT["optional-dependencies"]
    (everything,) = extras["all"]
    assert MODULES.keys() <= extras.keys()
    assert MODULES.keys() <= set(re.findall(r"\w+", everything))


def test_serve_without_its_extra_says_what_to_install(onlyif_home, monkeypatch):
    monkeypatch.delitem(sys.modules, "onlyif.web.server", raising=False)
    monkeypatch.delattr("onlyif.web.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setattr(sys, "argv", ["onlyif", "serve", "--port", "0"])
    with pytest.raises(SystemExit, match=r"Error: This needs uvicorn.*'onlyif\[serve\]'"):
        cli.main()


def test_any_other_missing_module_is_left_as_it_is():
    with pytest.raises(ModuleNotFoundError) as raised, naming_the_extra():
        import a_module_of_the_authors  # noqa: F401
    assert not isinstance(raised.value, MissingExtra)
