"""What an application can set about the engine's own prompts: model, timeout and template."""

import pytest
from pydantic import BaseModel

from onlyif import Prompt, Settings
from onlyif.errors import DefinitionError, InputError
from onlyif.flow.calls import PromptArgs
from onlyif.flow.prompt import with_own_templates
from onlyif.model.check import check_prompt


class Text(BaseModel):
    text: str


ours = Prompt("read", Text, Text, engine=True, timeout=10, max_tokens=1_000)
theirs = Prompt("judge", Text, Text, timeout=10, max_tokens=1_000)


@pytest.mark.parametrize(
    ("given", "models"),
    [
        ({}, ("claude-haiku-5-5", "claude-sonnet-5-6")),
        ({"MODEL": "big"}, ("big", "big")),
        ({"ENGINE_MODEL": "small"}, ("small", "claude-sonnet-5-6")),
        ({"MODEL": "big", "ENGINE_MODEL": "small"}, ("small", "big")),
    ],
)
def test_the_engine_has_its_own_model(monkeypatch, given, models):
    for name in ("MODEL", "ENGINE_MODEL"):
        monkeypatch.setenv(f"ONLYIF_{name}", given.get(name, ""))
    assert (ours.model_under(Settings.load()), theirs.model_under(Settings.load())) == models


def test_timeouts_follow_the_setting_and_the_token_limit():
    usual, raised = PromptArgs(input={}), PromptArgs(input={}, max_tokens=4_000)
    slow = Settings(engine_timeout=900)
    for prompt, settings, seconds in [(ours, Settings(), 10), (ours, slow, 900), (theirs, slow, 10)]:
        assert prompt.timeout_under(settings, usual) == seconds <= prompt.call(usual).timeout
        assert prompt.timeout_under(settings, raised) == 4 * seconds <= prompt.call(raised).timeout
    with pytest.raises(InputError, match="ONLYIF_ENGINE_TIMEOUT"):
        Settings.load(engine_timeout=901)


def flow_in(folder):
    scope = {"__name__": "workflows.shop"}
    exec(compile("def shop(): ...", str(folder / "workflows/shop.py"), "exec"), scope)
    return scope["shop"]


def test_a_file_in_the_application_replaces_a_template_and_is_checked(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/read.md").write_text("Read {{ txet }}")
    own = with_own_templates({"read": ours}, [flow_in(tmp_path)])["read"]
    with pytest.raises(DefinitionError, match=r"read\.md.*no field 'txet'"):
        check_prompt(own)
    assert with_own_templates({"read": ours}, [flow_in(tmp_path / "another")])["read"] is ours
    faq = Prompt("faq", Text, Text, template="prompts/read.md")
    assert with_own_templates({"read": ours, "faq": faq}, [flow_in(tmp_path)])["read"] is ours
