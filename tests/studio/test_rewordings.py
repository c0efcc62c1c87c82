import json
import re
from types import SimpleNamespace

import pytest

from onlyif.flow.flows import Flow
from onlyif.testing import extracted

QUESTION = "What is the number of the order you'd like to return?"


def translate(request):
    wording = request.text.rpartition("<wording>")[2].partition("</wording>")[0]
    return {"text": {QUESTION: "Qual é o número?", "no": "Sim, claro"}.get(wording, wording)}


def trace(request):
    return {"number": int(re.search(rf'(\d+)\. "{re.escape(QUESTION)}"', request.text)[1]), "adds": False}


@pytest.mark.slow
def test_the_file_holds_only_checked_lines_keeps_edits_and_wins_with_no_call(project, onlyif_env, model):
    model.script("phrase", translate)
    model.script("check_phrase", trace)
    file = project.folder / "rewordings.json"
    file.write_text(json.dumps({"pt": {"yes": "Pois sim"}}))

    assert "'no' was left out (meaning changed)" in project.run("reword", "PT").stderr
    written = json.loads(file.read_text())["pt"]
    assert (written[QUESTION], written["yes"], "no" in written) == ("Qual é o número?", "Pois sim", False)

    assert project.run("reword", "pt").stdout.startswith("Nothing was written")

    before = len(model.calls("phrase"))
    model.script("extract", extracted("request", language="pt-BR"))
    assert project.run("say", "returns", "c", "quero devolver").stdout.strip() == "Qual é o número?"
    assert len(model.calls("phrase")) == before


@pytest.mark.parametrize("command", [["check"], ["doctor", "--free"]])
def test_a_file_that_would_stop_a_worker_is_refused(project, onlyif_env, model, command):
    (project.folder / "rewordings.json").write_text('{"pt":{,}}')

    process = project.spawn("starter.py", *command)

    assert "rewordings.json cannot be read" in "".join(process.communicate()) and process.returncode


@pytest.mark.parametrize(
    ("tags", "language", "used"),
    [
        (["pt-br"], "pt", "pt-br"),
        (["es-419"], "es", "es-419"),
        (["pt-br", "pt"], "pt", "pt"),
        (["pt-br", "pt-pt"], "pt", None),
        (["pt-br"], "pt-PT", None),
        (["sr-latn"], "sr", None),
        (["zh-tw"], "zh", None),
        (["zh-hant-tw"], "zh-Hant", "zh-hant-tw"),
    ],
)
def test_a_language_uses_its_only_region_and_never_another_script(tags, language, used):
    flow = SimpleNamespace(rewordings={tag: {"yes": tag} for tag in tags})

    assert Flow.reviewed(flow, "yes", language) == used
