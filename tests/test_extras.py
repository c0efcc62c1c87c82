"""What a plain install says when it lacks a package. `.ci/install` tries a real one."""

import re
import subprocess
import sys
import tomllib
from contextlib import aclosing
from pathlib import Path

import pytest

import onlyif
from onlyif import App, DefinitionError, Settings, cli
from onlyif.extras import MODULES, MissingExtra, naming_the_extra
from onlyif.studio.doctor import examine

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_each_extra_that_an_error_names_exists_and_the_library_s_own_are_part_of_all():
    extras = PROJECT["optional-dependencies"]
    (everything,) = extras["all"]
    assert MODULES.keys() <= extras.keys()
    assert MODULES.keys() - {"app"} <= set(re.findall(r"\w+", everything))


def test_serve_without_its_extra_says_what_to_install(onlyif_home, monkeypatch):
    monkeypatch.delitem(sys.modules, "onlyif.web.server", raising=False)
    monkeypatch.delattr("onlyif.web.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setattr(sys, "argv", ["onlyif", "serve", "--port", "0"])
    with pytest.raises(SystemExit, match=r"Error: This needs uvicorn.*'onlyif\[serve\]'"):
        cli.main()


@pytest.mark.parametrize(
    "module, ending",
    [
        ("sqlalchemy", "line 1). The extra `app` has it. Run `pip install 'onlyif[app]'`."),
        ("a_module_of_the_authors", "(needy.py, line 1)"),
    ],
)
def test_a_flow_that_cannot_be_loaded_names_the_extra_that_it_lacks(tmp_path, monkeypatch, module, ending):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows" / "needy.py").write_text(f"import {module}")
    monkeypatch.setattr("workflows.__path__", [str(tmp_path / "workflows")])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(DefinitionError) as raised:
        App.load(tmp_path)

    assert str(raised.value).endswith(ending)


async def test_doctor_with_no_model_calls_still_finds_a_missing_extra(onlyif_home, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("ONLYIF_MODEL", "openai:x")
    monkeypatch.delitem(sys.modules, "onlyif.model.providers.others", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)

    # The models come first, so this stops before a server is started.
    async with aclosing(examine(Settings.load(), call_models=False)) as findings:
        finding = await anext(findings)

    assert (finding.status, finding.part) == ("FAIL", "model")
    assert "'onlyif[models]'" in finding.text


def test_importing_every_name_works_without_any_extra():
    optional = [module for modules in MODULES.values() for module in modules]
    program = f"import sys; sys.modules.update(dict.fromkeys({optional})); from onlyif import *; simulate"

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr


def test_with_its_extra_asgi_is_among_every_name():
    assert "asgi" in onlyif.__all__


def test_any_other_missing_module_is_left_as_it_is():
    with pytest.raises(ModuleNotFoundError) as raised, naming_the_extra():
        import a_module_of_the_authors  # noqa: F401
    assert not isinstance(raised.value, MissingExtra)
