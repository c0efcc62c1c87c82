"""Replies sound like a good agent's: warm once, brief the second time, and with no needless menu."""

from typing import Annotated

import pytest
from pydantic import Field, field_validator

from onlyif import (
    Choice,
    Chosen,
    Phrase,
    State,
    Step,
    Trusted,
    Words,
    ask,
    confirm,
    conversation,
    finish,
    instruct,
    reply,
    simulate,
)
from onlyif.flow.state import REPORTED
from onlyif.testing import extracted

WORDING = {
    "order": "Which order is it?",
    "size": "Which size?",
    "swap": "You swap order {order} for size {size}. It cannot be undone. Is that everything?",
    "done": "Order {order} is swapped.",
    "email": "Your e-mail address?",
    "menu": "I can swap things.",
    "restart": "Unplug the router. Wait ten seconds and plug it in. Is the light green?",
    "fixed": "Good.",
}
SIZES = {"rs": "red small", "rl": "red large", "bs": "blue small"}


class Swap(State):
    order: str | None = Field(None, max_length=4)
    size: Annotated[str | None, Chosen] = None

    @field_validator("order")
    @classmethod
    def _is_ours(cls, order):
        if order == "X1":
            raise ValueError("that is another shop's")
        if order and order.startswith("X"):
            raise ValueError(f"{order} is another shop's")
        return order


async def swap(state: Swap) -> Step:
    """A swap."""
    order = await ask("order")
    size = await ask("size", choices={"bs": "blue small"} if order == "W9" else SIZES)
    await confirm("swap", order=order, size=size)
    return finish("done")


swapping = conversation(wording=WORDING)(swap)


class Visit(State):
    customer: Annotated[str | None, Trusted] = None
    email: str | None = None


@conversation(wording=WORDING, offers=[swapping])
async def front(state: Visit) -> Step:
    """Sign in."""
    await ask("email")
    return finish("menu")


@conversation(wording=WORDING, tries=2)
async def router(state: State) -> Step:
    """Mend a router."""
    await instruct("restart", choices=["green", "still dark"])
    return finish("fixed")


def reading(flow, *readings, state=None, **fakes):
    left = list(readings)
    extract = {"extract": lambda _: left.pop(0) if left[1:] else left[0]}
    return simulate(flow, extract | fakes, state=state)


async def test_sympathy_opens_one_reply_and_costs_no_call():
    chat = reading(
        swapping, extracted("request", acknowledge="sympathy"), extracted(order="W1", acknowledge="sympathy")
    )
    assert (await chat.say("it came torn")).text == "I'm sorry to hear that. Which order is it?"
    assert (await chat.say("W1, so sad")).text.startswith("Which size?")
    assert len(chat.called("extract")) == 2


async def test_sympathy_outlasts_a_burst():
    chat = reading(swapping, extracted("request", acknowledge="sympathy"), extracted(order="W1"))
    *_, last = await chat.send(chat.message(text="it came torn"), chat.message(text="it is W1"))
    assert last.text.startswith("I'm sorry to hear that. Which size?")


@pytest.mark.parametrize("own", [{"order": "Hi! Which order?"}, {"engine.greeting": ""}])
async def test_no_greeting_if_the_line_has_one_or_the_author_wants_none(own):
    flow = conversation(wording=WORDING | own)(swap)
    said = await reading(flow, extracted("request", acknowledge="greeting")).say("hi, a swap please")
    assert said.text == flow.wording["order"]


async def test_several_requests_are_announced_once_by_what_tells_them_apart():
    first = extracted("request", requests={"swap": {"order": "W1"}})
    for size in ("red", "blue"):
        first["requests"] += extracted(requests={"swap": {"order": "W2", "size": size}})["requests"]
    chat = reading(swapping, first, pick={"numbers": [1]})
    said = await chat.say("W1, and W2 in red and in blue")
    assert said.text.startswith(
        "After this, I'll come to the rest: a swap (W2, red) and a swap (W2, blue).\n"
    )
    assert "After this" not in (await chat.say("1")).text
    assert "Next: a swap (W2" in (await chat.say("yes")).text


@pytest.mark.parametrize(("when", "in_focus"), [("now", "W1"), ("first", "W2")])
async def test_a_value_for_another_request_moves_the_focus_only_if_it_is_wanted_first(when, in_focus):
    first = extracted("request", order="W1", requests={"swap": {"order": "W2"}})
    second = extracted(requests={"swap": {"size": "blue small"}})
    second["requests"][0] |= {"number": 2, "when": when}
    chat = reading(swapping, first, second)
    await chat.say("W1 and W2")
    said = await chat.say("for W2, blue small")
    assert said.state["order"] == in_focus
    assert ("noted that for later: a swap (W2)" in said.text) == (when == "now")


async def test_a_value_for_later_is_not_remarked_on_if_it_is_old_or_the_focus_moves_too():
    first = extracted("request", order="W1", requests={"swap": {"order": "W2"}})
    for own, later in [({}, {"order": "W2"}), ({"size": "red small"}, {"size": "red small"})]:
        second = extracted(requests={"swap": later}, **own)
        second["requests"][0] |= {"number": 2}
        chat = reading(swapping, first, second)
        await chat.say("W1 and W2")
        said = await chat.say("and for W2 as well")
        assert said.state["order"] == "W1" and "noted" not in said.text


@pytest.mark.parametrize("size", ["whichever size would fit my brother best", '["the red one"]'])
async def test_a_long_value_or_json_is_not_announced(size):
    first = extracted("request", order="W1", size="red small")
    first["requests"] = extracted(requests={"swap": {"size": size}})["requests"]
    first["requests"][0]["when"] = "afterwards"
    said = await reading(swapping, first).say("W1 in red small, and then one for my brother")
    assert "the rest: a swap.\n" in said.text


@pytest.mark.parametrize(("values", "is_said"), [({}, False), ({"size": "red small"}, True)])
async def test_a_replaced_request_is_said_to_be_dropped_only_if_it_was_put_for_a_yes(values, is_said):
    first = extracted("request", order="W1", **values)
    chat = reading(swapping, first, extracted("cancel", requests={"swap": {"order": "W2"}}))
    await chat.say("swap W1")
    said = await chat.say("leave that, and swap W2")
    assert said.state["order"] == "W2" and ("dropped" in said.text) == is_said


@pytest.mark.parametrize(("times", "is_whole"), [(1, False), (20, True)])
async def test_after_a_long_answer_the_confirmation_is_whole_and_the_check_sees_the_turns(times, is_whole):
    chat = reading(
        swapping,
        extracted(order="W1", size="red small"),
        extracted("question", asks="Is it cotton?"),
        answer={"known": True, "text": "It is all cotton. " * times},
    )
    await chat.say("W1 in red small")
    assert ("You swap order W1" in (await chat.say("is it cotton?")).text) == is_whole
    assert "W1 in red small" in str(chat.called("check_answer"))


def with_default(*others):
    async def swap(state: Swap) -> Step:
        """A swap."""
        size = await ask("size", choices=[Choice("usual", default=True), *others])
        await confirm("swap", order="W1", size=size)
        return finish("done", order="W1")

    return conversation(wording=WORDING)(swap)


async def test_a_default_is_taken_until_the_customer_takes_it_back():
    chat = reading(with_default("large"), extracted("request"), extracted("correction", size=None))
    assert "for size usual" in (await chat.say("a swap")).text
    assert (await chat.say("another size")).step.name == "size"


@pytest.mark.parametrize(("others", "step"), [((), "swap"), (("large",), "size")])
async def test_a_default_stands_in_for_a_miss_only_if_there_is_nothing_else(others, step):
    chat = reading(
        with_default(*others), extracted(size="tiny"), pick={"numbers": [], "why": "None is tiny."}
    )
    said = await chat.say("a tiny one")
    assert said.text.startswith("None is tiny.") and said.step.name == step


async def test_a_record_can_show_itself_as_a_phrase_with_words_to_translate():
    class Shirt(State):
        def as_phrase(self):
            return Phrase("shirt", name="Polo", feature=Words("water resistance"))

    @conversation(wording={"done": "You get {shirt}.", "shirt": "{name} ({feature})"})
    async def gift(state: State) -> Step:
        """A gift."""
        return finish("done", shirt=Shirt())

    japanese = {"You get {shirt}.": "{shirt}をお届けします。", "water resistance": "防水"}
    chat = reading(
        gift,
        extracted("request", language="ja"),
        phrase=lambda given: {
            "text": japanese[given.wording],
            "others": [japanese[one] for one in given.others],
        },
        check_phrase=lambda given: {
            "number": given.lines.index("You get {shirt}.") + 1,
            "adds": False,
            "others": [{"number": given.lines.index("water resistance") + 1, "adds": False}],
        },
    )
    assert (await chat.say("贈り物をください")).text == "Polo (防水)をお届けします。"


async def test_no_menu_for_someone_who_has_asked_for_something():
    chat = reading(front, extracted("other"), extracted(email="a@b.c", requests=["swap"]))
    await chat.say("good day")
    said = await chat.say("a@b.c, and I need a swap")
    assert said.step.name == "order"
    assert "I can swap" not in said.text
    assert (await reading(front, extracted(email="a@b.c")).say("a@b.c here")).text == "I can swap things."


async def test_one_ability_is_not_listed():
    chat = simulate(swapping, state={"order": "W1"})
    for text in ("", "1", "yes"):
        await chat.say(text)
    assert (await chat.say("blah blah")).step.name == "can_ask"


async def test_a_sole_choice_is_no_menu_and_a_yes_takes_it():
    chat = simulate(swapping, state={"order": "W9"})
    said = await chat.say()
    assert said.text == "Which size?\nThere is only one: blue small. Is that the one?"
    assert (said.step.choices, said.labels) == (["bs"], ["blue small"])
    assert (await chat.say("yes please")).state["size"] == "bs"


@pytest.mark.parametrize(
    "fakes", [{}, {"extract": extracted(size="a red one"), "pick": {"numbers": [], "fitting": [1, 2, 9]}}]
)
async def test_a_miss_says_why_and_offers_only_what_fits(fakes):
    chat = simulate(swapping, fakes, state={"order": "W1"})
    await chat.say()
    said = await chat.say("red")
    assert said.text == "That fits more than one of the options.\nWhich size?\n1. red small\n2. red large"
    assert (await chat.say("2")).state["size"] == "rl"


async def at_confirmation(*readings, **fakes):
    chat = reading(swapping, *readings, state={"order": "W1"}, **fakes)
    await chat.say()
    await chat.say("1")
    return chat


async def test_a_yes_with_a_condition_gets_its_answer_and_the_question_in_one_line():
    answer = {"known": True, "text": "It is a small one."}
    chat = await at_confirmation(extracted("question", asks="Is it small?"), answer=answer)
    assert (await chat.say("yes, if it is small")).text == "It is a small one.\nIs that everything?"
    assert (await chat.say("yes")).step.name == "done"


async def test_a_confirmation_is_whole_again_when_it_changes_is_asked_for_or_is_old():
    chat = await at_confirmation(extracted("correction", size="blue small"), extracted("other"))
    assert "for size bs" in (await chat.say("make it blue small")).text
    assert (await chat.say("well now")).text == "Is that everything?"
    assert "for size bs" in (await chat.say("sorry, can you repeat that?")).text
    await chat.advance(hours=2)
    assert "for size bs" in (await chat.say("well now")).text


@pytest.mark.parametrize("fakes", [{}, {"extract": extracted("other")}])
async def test_an_instruction_waits_for_a_customer_who_needs_a_moment(fakes):
    chat = simulate(router, fakes)
    whole = (await chat.say()).text
    for text in ("hold on", "it's restarting", "ok, one sec", "still rebooting...", "Hang on, let me check"):
        assert (await chat.say(text)).text == "Take your time, and tell me when you're ready."
    for text in ("can you repeat that?", "Sorry, what do I do?", "say again please"):
        assert (await chat.say(text)).text == whole
    assert (await chat.say("1")).step.name == "fixed"


async def test_a_model_tells_waiting_and_repeating_in_any_words():
    chat = reading(router, *[extracted("wait")] * 4, extracted("repeat"))
    whole = (await chat.say()).text
    for _ in range(4):
        assert (await chat.say("the thing is doing its thing")).text.startswith("Take your time")
    assert (await chat.say("lost you there")).text == whole


@pytest.mark.parametrize("kind", ["other", "wait", "question"])
async def test_an_auto_responder_meets_silence_and_a_person_is_answered_again(kind):
    @conversation(wording={"hello": "What can I do?"})
    async def desk(state: State) -> Step:
        """Help."""
        return reply("hello")

    chat = reading(
        router if kind == "wait" else desk, extracted(kind), answer={"known": True, "text": "Yes."}
    )
    texts = [(await chat.say("I am away from my desk.")).text for _ in range(20)]
    assert all(texts[:4])
    assert not any(texts[-5:])
    await chat.advance(hours=2)
    assert (await chat.say("I am back.")).text or chat.conversation.handed_over


async def test_a_name_or_code_does_not_change_the_language():
    chat = reading(swapping, extracted("request", language="ja"), extracted(order="W1", language="en"))
    await chat.say("交換したいです")
    await chat.say("#W1")
    assert chat.conversation.memory.language == "ja"


@pytest.mark.parametrize(
    ("order", "reason"), [("X1", "that is another shop's"), ("W12345", "at most 4 characters"), ("X2", None)]
)
async def test_a_reason_is_translated_or_if_it_quotes_the_customer_left_out(order, reason):
    chat = reading(swapping, extracted(order=order, language="pt"))
    said = await chat.say(f"é o pedido {order}")
    worded = str(chat.called("phrase"))
    assert order not in worded
    assert reason in worded if reason else said.text.startswith("I couldn't use that for the order.\n")


async def test_a_model_may_take_words_of_progress_for_the_report():
    chat = reading(router, extracted(**{REPORTED: "still dark"}))
    await chat.say()
    assert (await chat.say("it's still connecting")).step.name == "fixed"
