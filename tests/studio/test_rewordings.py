import json
import re

from onlyif.testing import extracted

QUESTION = "What is the number of the order you'd like to return?"


def translate(request):
    wording = request.text.rpartition("<wording>")[2].partition("</wording>")[0]
    return {"text": {QUESTION: "Qual é o número?", "no": "Sim, claro"}.get(wording, wording)}


def trace(request):
    return {"number": int(re.search(rf'(\d+)\. "{re.escape(QUESTION)}"', request.text)[1]), "adds": False}


def test_the_file_holds_only_checked_lines_keeps_edits_and_wins_with_no_call(project, onlyif_env, model):
    model.script("phrase", translate)
    model.script("check_phrase", trace)
    file = project.folder / "rewordings.json"
    file.write_text(json.dumps({"pt": {"yes": "Pois sim"}}))

    assert "'no' was left out (meaning changed)" in project.run("reword", "PT").stderr
    written = json.loads(file.read_text())["pt"]
    assert (written[QUESTION], written["yes"], "no" in written) == ("Qual é o número?", "Pois sim", False)

    before = len(model.calls("phrase"))
    model.script("extract", extracted("request", language="pt-BR"))
    assert project.run("say", "returns", "c", "quero devolver").stdout.strip() == "Qual é o número?"
    assert len(model.calls("phrase")) == before
