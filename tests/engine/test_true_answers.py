"""An answer is sent only if its numbers stand in its sources, and a second prompt finds it supported."""

import pytest

from onlyif import conversation, simulate
from onlyif.engine.respond.grounding import Ungrounded, grounded
from onlyif.testing import UNAVAILABLE, extracted
from onlyif.testing.readings import unscripted
from tests.engine.records_desk import WORDING, desk, visit

TERMS = "Hire is €7.50 a day, with a deposit of €2,400. Back by 5 PM, within thirty days. Two locks. ¥800."


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "7,50 € pro Tag, 2.400 € Kaution, bis 17:00 Uhr"),
        ("de-CH", "€ 2’400.00"),
        ("fr", "7,5 € et 2\u202f400,00 €, avant 17h"),
        ("ar", "٧٫٥٠ €"),
        ("ja", "８００円です"),
        ("en", "€2400, 30 days and 2 locks"),
    ],
)
def test_a_number_may_be_spelled_as_any_locale_does(language, text):
    assert grounded(text, {}, TERMS, desk, language) == text


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "€2.40"),
        ("en", "€2.400"),
        ("de", "750 €"),
        ("de", "7,50 $"),
        ("de", "17 €"),
        ("en", "thirty-two"),
    ],
)
def test_the_same_digits_with_another_value_or_unit_are_refused(language, text):
    with pytest.raises(Ungrounded):
        grounded(text, {}, TERMS, desk, language)


async def test_the_customers_number_may_be_repeated_but_not_their_link():
    assert "no order 8841" in (await visit("I see no order 8841.").say("where is 8841?")).text
    assert "don't know" in (await visit(*["Use pay.example"] * 2).say("do I use pay.example?")).text


async def test_an_unsupported_answer_is_repaired_once_and_checked_again():
    chat = visit("It was never sent.", "{r1.0.name} was sent.")
    chat.fakes["check_answer"] = lambda given: {"supported": "never" not in given.text}
    assert "lamp W12 was sent." in (await chat.say("was it sent?")).text
    checked = chat.called("check_answer")[-1]["input"]
    assert checked["text"] == "lamp W12 was sent."
    assert "2027-03-01" in str(checked["records"])
    assert checked["told"][0] == WORDING["welcome"]


@pytest.mark.parametrize(("verdict", "drafts"), [({"supported": False}, 2), (UNAVAILABLE, 1)])
async def test_an_answer_that_the_check_does_not_pass_is_dropped(verdict, drafts):
    chat = visit("It is free.", "It is free.")
    chat.fakes["check_answer"] = verdict
    assert "free" not in (await chat.say("how much?")).text
    assert len(chat.called("answer")) == drafts


@pytest.mark.parametrize("text", ["{count(r1)} items", "{count(r1.*)} items", "{r1.no record.why}"])
async def test_a_failed_lookup_has_no_values(text):
    chat = visit(text, text)
    chat.fakes["items_of"] = UNAVAILABLE
    assert "don't know" in (await chat.say("how many?")).text


async def test_the_check_passes_unless_a_test_scripts_it():
    flow = conversation(wording=WORDING, may_read=desk.may_read)(desk.fn)
    chat = simulate(flow, {"extract": extracted("question"), "answer": {"known": True, "text": "We do."}})
    assert "We do." in (await chat.say("do you deliver?")).text
    assert unscripted("check_answer", "") == {"supported": True}
