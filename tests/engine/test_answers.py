"""The model sees the customer's records, code does the arithmetic, and a rewording keeps its meaning."""

import json
from dataclasses import replace

import pytest

from onlyif import (
    DefinitionError,
    conversation,
    simulate,
)
from onlyif.engine.respond.lines import all_wording
from onlyif.flow.wording import load_rewordings
from onlyif.testing import extracted
from tests.engine.records_desk import ASKS, WORDING, desk, visit


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("{r1.0.price + r1.1.price} in all", "$120.09 in all"),
        ("{sum(r1.*.price)} less {r1.1.price - r1.0.price}", "$120.09 less $80.11"),
        ("{count(r1)}, {count(r1.*.sent)} sent on {r1.0.sent}", "2, 1 sent on Monday, March 1, 2027"),
        ("{r1.*.name}", "lamp W12 and rug {r1.0.name}"),
        ("W12 earned 3 points", "W12 earned 3 points"),
    ],
)
async def test_a_question_costs_three_calls_and_code_fills_in_the_answer(text, sent):
    chat = visit(text)
    assert (await chat.say("how much?")).text.endswith(f"\n{sent}")
    calls = [call.name for call in chat.calls if call.name != "phrase"]
    assert calls == ["extract", "items_of", "answer", "check_answer"]
    assert chat.called("items_of") == [{"customer": "c1", "year": 2026}]


@pytest.mark.parametrize(
    "text",
    [
        "You get 120 back",
        "You get $3 back",
        "You get forty dollars back",
        "You get ４０ back",
        "{r1.0.price + r1.0.price}",
        "1{r1.0.price}",
        "{r1.7.price}",
        "{500}",
        "See www.example.org",
        "See example.org/x",
        "You have twelve points",
        "{count(r1)}k points",
    ],
)
async def test_an_answer_with_an_invented_number_is_repaired_once_and_then_not_sent(text):
    assert "don't know" in (await visit(text, text).say("how much?")).text
    assert (await visit(text, "{r1.0.price}").say("how much?")).text.endswith("$19.99")


async def test_a_question_from_before_sign_in_reads_nothing_private_and_is_answered_after_it():
    readings = iter([ASKS, extracted(email="a@example.com")])
    chat = visit("{r1.0.name}", signed_in=False, extract=lambda _: next(readings))
    assert "once I know who you are" in (await chat.say("what did I buy?")).text and not chat.called(
        "items_of"
    )
    assert (await chat.say("it is a@example.com")).text.endswith("lamp W12")


async def test_the_model_may_ask_for_more_records_for_a_bounded_number_of_rounds():
    def greedy(year):
        return {
            "known": False,
            "text": "",
            "lookups": extracted(reads={"items_of": {"year": year}})["lookups"],
        }

    chat = visit(*map(greedy, range(9)))
    assert "don't know" in (await chat.say("how much?")).text and len(chat.called("answer")) == 3


async def test_no_result_of_another_lookup_and_no_trusted_value_reaches_the_model():
    chat = visit("Fine.", signed_in=False, extract=ASKS | {"changes": [{"field": "email", "value": "a@b.c"}]})
    await chat.say("a@b.c, and what did I buy?")
    await chat.say(set={"email": "again@b.c"})
    assert chat.called("answer") and "c1" not in json.dumps(
        [c.args for c in chat.calls if c.kind == "prompt"]
    )


async def test_a_folder_of_knowledge_is_searched(tmp_path):
    for n in range(300):
        (tmp_path / f"{n}.md").write_text(f"# Topic {n}\n" + "Nothing of note. " * 20)
    (tmp_path / "pets.md").write_text("# Animals\nDogs are welcome for 12 nights.")
    flow = conversation(wording=WORDING, knowledge=str(tmp_path))(desk.fn)
    chat = simulate(
        flow, {"extract": extracted("question"), "answer": {"known": True, "text": "For 12 nights."}}
    )
    assert (await chat.say('Is my "dog" OR (cat* welcome?')).text.startswith("For 12 nights.")
    shown = chat.called("answer")[0]["input"]["knowledge"]
    assert "Dogs are welcome" in shown and len(shown) < 5_000


@pytest.mark.parametrize(
    ("line", "adds", "sent"),
    [
        ("email", False, "E-mail, please?"),
        ("refused", False, "Your e-mail?"),
        ("email", True, "Your e-mail?"),
    ],
)
async def test_a_rewording_is_used_and_kept_only_if_it_is_traced_to_its_line_with_nothing_added(
    line, adds, sent
):
    traced = {"number": all_wording(desk).index(WORDING[line]) + 1, "adds": adds}
    chat = simulate(desk, {"phrase": {"text": "E-mail, please?"}, "check_phrase": traced})
    chat.deployment = replace(chat.deployment, phrases=(phrases := {}))
    assert (await chat.say()).text == WORDING["email"]
    assert (await chat.say()).text == sent and bool(phrases) == (sent != WORDING["email"])
    assert set(chat.called("check_phrase")[0]["input"]) == {"text", "others", "language", "lines"}


async def test_unchanged_wording_needs_no_check_and_a_reviewed_rewording_no_call():
    chat = simulate(desk, model=True)
    await chat.say()
    assert [call.name for call in chat.calls] == ["phrase"]

    flow = conversation(wording=WORDING)(desk.fn)
    vars(flow)["rewordings"] = load_rewordings('{"PT": {"Your e-mail?": "O seu e-mail?"}}', "file")
    chat = simulate(flow, {"extract": extracted("other", language="pt-BR")})
    assert (await chat.say("olá, tudo bem")).text == "O seu e-mail?" and not chat.called("phrase")
    with pytest.raises(DefinitionError, match="placeholders"):
        load_rewordings('{"pt": {"Hello {name}": "Olá {nome}"}}', "file")
