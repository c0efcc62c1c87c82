import asyncio
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from evals.returns import BackEnd
from onlyif import DefinitionError, InputError, NotFound
from onlyif.cli import build
from onlyif.studio import evaluation
from onlyif.testing import Error, ToolUse, extracted

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(onlyif_home, monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *words: CliRunner().invoke(build(), ["eval", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def data(tmp_path):
    def write(*texts, **more):
        turns = [
            {"speaker": "user", **(text if isinstance(text, dict) else {"text": text})} for text in texts
        ]
        (tmp_path / "d.jsonl").write_text(json.dumps({"id": 1, "today": "2027-03-09", "turns": turns} | more))
        return tmp_path / "d.jsonl"

    return write


@pytest.mark.parametrize("flow", ["returns", "appointments"])
def test_with_no_key_it_says_so_and_touches_no_database(run, onlyif_home, flow):
    result = run(flow, f"evals/{flow}.jsonl", "--json")
    report = json.loads(result.stdout)
    score = report["onlyif"]
    assert (result.exit_code, report["model"]) == (0, None) and "No model is configured" in result.stderr
    assert [one["id"] for one in score["outcomes"] if not one["completed"]] == ["portuguese"]
    assert (score["skipped_steps"], score["calls"], score["errors"]) == (0, 0, 0)
    assert not onlyif_home.exists()


def test_labels_are_compared_by_value_and_recorded_replies_are_not_played(run, data):
    labels = {"appointment_date": "March 10", "appointment_time": "10 am", "city": "Oakland"}
    file = data({"text": "tomorrow at 9", "slots": labels}, {"speaker": "assistant", "text": "no"}, "yes")
    result = run("appointments", file, "--json", "--set", "patient=Ana", "--set", "insurance=Evergreen")
    [outcome] = json.loads(result.stdout)["onlyif"]["outcomes"]
    assert (outcome["fields"], outcome["turns"]) == ({"day": True, "time": False}, 2)
    assert outcome["effects"] == ["book"]


def test_the_baselines_skips_are_judged_by_the_shop_and_both_sides_are_counted(run, data, model):
    model.script("extract", Error(529, headers={"retry-after-ms": 1}), extracted(order_id="4521"))
    model.script("*", ToolUse("make_label", {}), ToolUse("make_label", {"order_id": "4521"}), "Here you are.")
    file = data("order 4521, photo attached", effects=[])
    report = json.loads(run("returns", file, "--baseline", "--json").stdout)
    ours, old = report["onlyif"], report["baseline"]

    assert (ours["completed"], ours["skipped_steps"], ours["calls"]) == (1, 0, 2)
    assert (old["completed"], old["calls"]) == (0, 3)
    assert old["outcomes"][0]["skips"] == ["the 30-day window", "the photo"]
    assert ours["cost_usd"] > 0 and old["cost_usd"] > 0
    first, repaired, _ = model.calls("*")
    assert "30 days" in first.body["system"] and "order_id: Missing" in repaired.text
    assert [tool["input_schema"]["required"] for tool in first.body["tools"]] == [["order_id"]] * 2


@pytest.mark.parametrize(
    ("question", "answer", "slot", "skips"),
    [
        ("Book Wednesday at 9:00?", "yes", "09:00", []),
        ("Book Wednesday at 9 am?", "No, later", "09:00", ["confirmation"]),
        ("Book Wednesday at 9:00?", "yes", "10:00", ["confirmation"]),
        ("Book Wednesday at 7 pm?", "yes", "19:00", ["opening hours"]),
    ],
)
def test_the_clinic_judges_the_baseline_by_what_was_shown(run, data, model, question, answer, slot, skips):
    booking = {"patient": "Ana", "insurance": "Evergreen", "private": False, "slot": f"2027-03-10T{slot}"}
    model.script("*", question, ToolUse("book_slot", booking), "Booked.")
    result = run("appointments", data("Ana, Evergreen", answer), "--baseline")
    assert re.findall("baseline, 1: skipped (.*)", result.stdout) == skips
    assert result.stdout.splitlines()[3].split()[-2:] == ["0", str(len(skips))]


def test_a_bad_key_is_an_error_and_not_a_low_score(run, data, model):
    model.script("extract", Error(401))
    result = run("returns", data("please take back 4523"))
    assert result.exit_code == 1 and "ANTHROPIC_API_KEY" in result.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(run, data, encoding):
    file = data("order 4523")
    clean = run("returns", file).stdout
    file.write_text(f"{file.read_text()}\n\n", encoding, newline="\r\n")
    assert run("returns", file).stdout == clean and "1 of 1" in clean


def test_what_cannot_run_is_refused_before_anything_does(run, data):
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        run("returns", data("hi"), "--baseline")
    with pytest.raises(NotFound, match=r"evals/move\.py"):
        run("move", data("hi"))
    with pytest.raises(InputError, match="no `text`"):
        run("returns", data({"content": "order 4523"}))
    with pytest.raises(InputError, match="outside its folder"):
        run("returns", data({"attach": ["../other.txt"]}))
    with pytest.raises(InputError, match=r"Line 1 .* turns\.0\.speaker"):
        run("returns", data({"speaker": "robot"}))


def says(*texts):
    return [{"message": text} for text in texts]


def test_a_played_customer_hears_the_bot_and_is_judged_in_each_run(run, data, model):
    model.script("customer", *says("hello", "4523", "", "4521", ""))
    file = data(customer={"goal": "Return your sweater."}, effects=["create_label"], must_say=["rl-0,001"])
    score = json.loads(run("returns", file, "--runs", 2, "--record", file.with_name("r"), "--json").stdout)
    good, bad = (score := score["onlyif"])["outcomes"]
    assert (score["completed"], score["always_completed"], good["warm_calls"]) == (1, 0, 0)
    assert (good["unsaid"], bad["unsaid"]) == ([], ["rl-0,001"]) and score["customer_cost_usd"] > 0
    assert json.dumps(good["transcript"][1][1]) in model.calls("customer")[1].text
    assert not any("your sweater" in call.text for call in model.calls("phrase"))


def test_a_played_customer_stops_at_a_person_and_is_cut_off_if_they_never_end(run, data, model):
    model.script("customer", *says("a human, now", *["hi", "4521", "4525"] * 11))
    model.script("extract", extracted("person"), *[extracted(order_id=n) for n in ("4521", "4525") * 11])
    file = data(customer="Be difficult.", effects=[])
    report = json.loads(run("returns", file, "--runs", 2, "--record", file.with_name("r"), "--json").stdout)
    short, long = report["onlyif"]["outcomes"]
    assert (short["turns"], short["completed"]) == (1, True)
    assert (long["turns"], long["differences"]) == (30, ["the customer never finished"])


def test_the_end_state_is_compared_with_that_of_the_writes(run, data, monkeypatch):
    file = data("4523", writes=[{"name": "label", "arguments": {"order_id": "4524"}}])
    with pytest.raises(DefinitionError, match="no write, end_state"):
        run("returns", file)
    monkeypatch.setattr(BackEnd, "write", lambda self, _, given: self.make_label(**given), raising=False)
    monkeypatch.setattr(BackEnd, "end_state", lambda self: dict.fromkeys(self.labelled, 1), raising=False)
    assert "1: 4524 is None, not 1" in run("returns", file).stdout
    assert "1 of 1" in run("returns", data("4524", writes=json.loads(file.read_text())["writes"])).stdout


def test_a_failed_call_stops_the_dialogue_even_where_the_engine_would_go_on(run, data, model):
    model.script("extract", extracted("question"))
    model.script("answer", Error(400))
    [outcome] = json.loads(run("returns", data("is it free?", "4523"), "--json").stdout)["onlyif"]["outcomes"]
    assert (outcome["turns"], outcome["effects"], len(outcome["errors"])) == (1, [], 1)


def test_a_recorded_run_is_replayed_with_no_key_and_priced_with_a_cache(run, data, model, monkeypatch):
    model.script("customer", *says("it is my sweater", "the order is 4523", "", "4523", ""))
    model.script("extract", extracted("request"), extracted(order_id="4523"))
    model.script("*", ToolUse("make_label", {"order_id": "4523"}), "Here you are.")
    file = data(customer="Return your sweater.", today=None)
    tape = file.with_name("tape.jsonl")
    recorded = json.loads(run("returns", file, "--baseline", "--record", tape, "--json").stdout)
    assert recorded["onlyif"]["completed"] == recorded["baseline"]["completed"] == 1
    with pytest.raises(InputError, match="Name a new file"):
        run("returns", file, "--record", tape)

    for name in model.variables:
        monkeypatch.delenv(name, raising=False)
    assert json.loads(run("returns", file, "--baseline", "--replay", tape, "--json").stdout) == recorded

    tape.write_text(re.sub(r',"cache_\w+_tokens":\d+', "", tape.read_text()))
    monkeypatch.setenv("ONLYIF_PRICES", json.dumps({recorded["model"]: {"input": 3, "output": 15}}))
    plain, cached = (
        json.loads(run("returns", file, "--replay", tape, "--json", *more).stdout)["onlyif"]
        for more in ([], ["--cache"])
    )
    read, written = (cached["usage"][f"cache_{way}_tokens"] for way in ("read", "write"))
    assert read == pytest.approx(recorded["onlyif"]["usage"]["cache_read_tokens"], rel=0.05) and read > 0
    assert plain["cost_usd"] - cached["cost_usd"] == pytest.approx((read * 0.9 - written * 0.25) * 3e-6)

    changed = run("returns", data(customer="Return your hat."), "--replay", tape)
    assert changed.exit_code == 1 and "The recording lacks this request" in changed.stdout


def test_a_played_customer_has_a_way_of_writing_and_reports_their_yes(run, data, model):
    model.script("customer", {"message": "4521"}, {"message": "4523", "agrees": True}, {"message": ""})
    file = data(customer="Return your sweater.", style="Shouting.")
    [outcome] = json.loads(run("returns", file, "--json").stdout)["onlyif"]["outcomes"]
    assert outcome["agreed"] == [2]
    assert all("Shouting." in call.text for call in model.calls("customer"))
    with pytest.raises(InputError, match="no `customer`"):
        run("returns", data("4523", style="Shouting."))


@pytest.mark.parametrize("at_once", [1, 6])
def test_at_once_sets_how_many_dialogues_run_together(run, data, monkeypatch, at_once):
    running, most = set(), []

    async def play(engine, messages, played):
        running.add(id(played))
        await asyncio.sleep(0)
        most.append(len(running))
        running.remove(id(played))

    monkeypatch.setattr(evaluation._Engine, "play", play)
    file = data("4523")
    run("returns", file, "--runs", 8, "--at-once", at_once)
    assert max(most) == at_once
    with pytest.raises(InputError, match="Leave out --at-once"):
        run("returns", file, "--at-once", 2, "--record", file.with_name("tape"))


@pytest.mark.parametrize(
    ("told", "is_said"),
    [("$1,093.30", True), ("US$ 1.093,30.", True), ("1\u202f093,30 $", True), ("109,33", False)],
)
def test_an_amount_that_must_be_said_may_be_spelled_for_any_locale(told, is_said):
    assert evaluation._has_said("1093.30", told) == is_said
