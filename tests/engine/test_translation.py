"""A reply's lines are translated together, whole or not at all, and only a translation is waited for."""

from dataclasses import replace
from random import Random

import pytest

from onlyif import Phrase, State, Step, ask, conversation, instruct, simulate
from onlyif.flow.calls import Result
from onlyif.testing import extracted

WORDING = {"name": "Who are you? {why}", "why": "I need one name.", "press": "Press it."}


class Caller(State):
    name: str | None = None


async def greet(state: Caller) -> Step:
    """Take a name."""
    return ask("name", why=Phrase("why"))


flow = conversation(wording=WORDING)(greet)


def marked(text):
    return f"«{text}»"


def translator(spoil=lambda given, text: text):
    """A model that marks each line as translated, and checks honestly."""

    def phrase(given):
        text, *others = (spoil(given, marked(one)) for one in (given.wording, *given.others))
        return {"text": text, "others": others}

    def check_phrase(given):
        originals = [text.strip("«»").replace("1", "one") for text in (given.text, *given.others)]
        first, *others = (
            {"number": given.lines.index(one) + 1 if one in given.lines else 0, "adds": False}
            for one in originals
        )
        return first | {"others": others}

    return {"phrase": phrase, "check_phrase": check_phrase}


def chat_in(language, fakes, phrases=None, flow=flow, **reading):
    chat = simulate(flow, fakes | {"extract": extracted("request", language=language, **reading)})
    chat.deployment = replace(chat.deployment, phrases=phrases)
    return chat


def prompts(chat):
    return [call.name for call in chat.calls if call.kind == "prompt"]


async def test_a_replys_lines_take_one_call_and_one_check():
    chat = chat_in("ja", translator(), {}, acknowledge="sympathy")
    said = await chat.say("壊れました")
    assert said.text == "«I'm sorry to hear that.» «Who are you? «I need one name.»»"
    assert prompts(chat) == ["extract", "phrase", "check_phrase"]


async def test_a_number_that_is_spelled_out_may_become_a_digit_and_no_other():
    for digit, is_sent in (("1", True), ("7", False)):
        chat = chat_in("ja", translator(lambda _, text, digit=digit: text.replace("one", digit)))
        assert (f"I need {digit} name" in (await chat.say("こんにちは")).text) == is_sent


async def test_a_translation_is_repaired_once():
    chat = chat_in("pt", translator(lambda given, text: text if given.fault else text.replace("{why}", "")))
    assert (await chat.say("bom dia")).text == "«Who are you? «I need one name.»»"
    assert [call["input"]["fault"] for call in chat.called("phrase")] == ["", "placeholders changed"]


@pytest.mark.parametrize("seed", range(12))
async def test_whichever_parts_fail_a_line_is_in_one_language(seed):
    texts = ["Who are you? {why}", "I need one name.", "Hello!"]
    failing = {marked(text) for text in Random(seed).sample(texts, seed % 3)}
    fakes = translator(lambda _, text: "Free money" if text in failing else text)
    said = await chat_in("pt", fakes, {}, acknowledge="greeting").say("bom dia")
    hello, question = said.text.split(" ", 1)
    assert hello == ("Hello!" if "«Hello!»" in failing else "«Hello!»")
    is_whole = failing <= {"«Hello!»"}
    assert question == ("«Who are you? «I need one name.»»" if is_whole else "Who are you? I need one name.")


async def test_what_can_be_reported_after_an_instruction_is_translated():
    @conversation(wording=WORDING)
    async def pressing(state: State) -> Step:
        """Press a button."""
        await instruct("press", choices=["it lit up", "nothing happened"])
        return ask("name")

    said = await chat_in("pt", translator(), flow=pressing).say("bom dia")
    assert said.labels == ["«it lit up»", "«nothing happened»"]


async def test_in_the_flows_language_the_next_customer_gets_the_rewording():
    phrases = {}

    async def text_for(mood):
        return (await chat_in("en", fakes, phrases, mood=mood).say("good day to you")).text

    fakes = translator()
    assert await text_for("neutral") == "Who are you? I need one name."
    fakes = translator(lambda _, text: f"{text}»")
    assert await text_for("angry") == "«Who are you? I need one name.»"
    assert await text_for("angry") == "«Who are you? I need one name.»»"


async def test_the_engines_english_lines_are_translated_for_a_flow_in_another_language():
    german = conversation(wording=WORDING, locale="de_DE")(greet)
    said = await chat_in("de", translator(), {}, german, acknowledge="greeting").say("guten Tag")
    assert said.text == "«Hello!» Who are you? I need one name."


async def test_a_rewording_made_later_counts_against_the_limit():
    dear = Result(value={"text": "«Who are you? {why}»"}, cost_usd=11)
    chat = chat_in("en", translator() | {"phrase": dear}, {})
    await chat.say("good day to you")
    assert chat.conversation.spent == 11
    assert not chat.called("check_phrase")
    assert (await chat.say("it is me again")).step.name == "spending_limit"


async def test_the_reply_is_translated_while_its_answer_is_written_and_checked():
    chat = chat_in("pt", translator() | {"answer": {"known": True, "text": "Sim."}}, asks="Porquê?")
    assert (await chat.say("porquê?")).text.startswith("Sim.\n«Who")
    rounds = [[call.name for call in decision.calls] for decision in chat.decisions]
    assert rounds == [["extract"], ["answer", "phrase"], ["check_answer", "check_phrase"], []]
