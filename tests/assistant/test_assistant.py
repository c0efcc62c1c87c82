"""The assistant: which calls a turn makes, and what it remembers."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onlyif import simulate
from onlyif.flow.calls import Result
from onlyif.testing import Error, Refusal
from rules.assistant import FACTS, Classified, Fact, Revision, revised
from rules.forgetting import holding
from tests.assistant.fakes import NOTHING, script
from workflows.assistant import assistant

DOWN = Result(outcome="failed", error="server_error", cause="the provider answered 500")
PORTO = {"text": "Lives in Porto.", "kind": "identity", "since": "2027-01-01"}
KNOWS_PORTO = {"facts": [PORTO], "summary": "They live in Porto."}
NOTES = [{"text": f"Note {n}: {'bees ' * 37}.", "kind": "note", "since": "2027-01-01"} for n in range(6)]
KNOWS_MUCH = KNOWS_PORTO | {"facts": [PORTO, *NOTES]}
FORGET = {
    "extract_facts": {"stated": [], "withdrawn": ["where they live"]},
    "classify_facts": {"new": [], "drop": [1]},
}
LONG = "I moved to Braga. It is lovely. Plan me a weekend there."


def rounds(chat):
    return [[call.name for call in decision.calls] for decision in chat.decisions if decision.calls]


def told(chat, prompt):
    return chat.called(prompt)[-1]["input"]


def facts(reply):
    return [fact["text"] for fact in reply.state["facts"]]


@pytest.mark.parametrize(
    "kind, about_user, later",
    [
        ("chat", False, [["reply_simple"]]),
        ("task", False, [["plan_reply"], ["reply_complex"]]),
        ("chat", True, [["classify_facts"], ["reply_simple"]]),
        ("task", True, [["classify_facts"], ["plan_reply"], ["reply_complex"]]),
    ],
)
@pytest.mark.parametrize("text, intent", [("Hello!", "intent_simple"), (LONG, "intent_complex")])
async def test_a_reply_waits_for_two_calls_a_task_for_three_and_a_new_fact_for_one_more(
    kind, about_user, later, text, intent
):
    chat = simulate(assistant, script(kind, about_user), state=KNOWS_PORTO)

    reply = await chat.say(text)

    assert rounds(chat) == [[intent, "extract_facts"], *later]
    assert reply.text == ("A long answer." if kind == "task" else "A short {answer}.")


async def test_a_correction_is_planned_on_the_new_facts_and_the_reply_is_told_of_it():
    chat = simulate(assistant, script("task", about_user=True), state=KNOWS_PORTO)

    reply = await chat.say(LONG)

    assert "Porto" not in str([chat.called("plan_reply"), reply.state])
    assert (reply.step.name, facts(reply)) == ("complex", ["Lives in Braga."])
    change = told(chat, "reply_complex")["change"]
    assert (change["added"], change["removed"]) == (["Lives in Braga."], ["Lives in Porto."])


async def test_a_task_whose_plan_failed_is_still_answered():
    chat = simulate(assistant, script("task", plan_reply=DOWN))

    assert (await chat.say("Translate 'cat'")).text == "A long answer."


@pytest.mark.parametrize(
    "new", [{"text": "Is tired.", "kind": "passing"}, {"text": "lives in porto", "kind": "note"}]
)
async def test_a_passing_remark_or_a_known_fact_changes_nothing(new):
    fakes = script(about_user=True, classify_facts={"new": [new], "drop": []})
    chat = simulate(assistant, fakes, state=KNOWS_PORTO)

    reply = await chat.say("About me")

    assert rounds(chat)[-1] == ["reply_simple"] and told(chat, "reply_simple")["change"]["added"] == []
    assert reply.text == "A short {answer}."
    assert KNOWS_PORTO.items() <= reply.state.items()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.sampled_from(["chat", "task", "goodbye", "down", "refused", "empty"]), max_size=8))
async def test_what_was_forgotten_reaches_no_later_prompt_whatever_the_turns_after_it(turns):
    failures = {"down": DOWN, "refused": Result(outcome="refused")}
    chat = simulate(assistant, script(reply_simple={"text": "Porto is lovely."}), state=KNOWS_PORTO)
    await chat.say("What is on in Porto?")
    chat.fakes = script(**FORGET)
    await chat.say("Forget that I live in Porto")
    since = len(chat.calls)

    for turn in [*turns, "task"]:
        chat.fakes = script(reply_simple=failures[turn]) if turn in failures else script(turn)
        await chat.say("" if turn == "empty" else "And now?")

    assert chat.calls[since:] and "Porto" not in str(chat.calls[since:])


async def test_the_turn_that_forgets_plans_without_it_and_later_turns_show_again():
    chat = simulate(assistant, script(), state=KNOWS_PORTO)
    await chat.say("What is on in Porto?")
    chat.fakes = script("task", **FORGET)

    await chat.say("Forget where I live, and plan my weekend")
    assert "Porto" not in str([chat.called("plan_reply"), chat.called("reply_complex")])
    assert told(chat, "reply_complex")["change"]["forgotten"] == 1

    chat.fakes = script()
    await chat.say("One")
    await chat.say("Two")
    assert told(chat, "reply_simple")["recent"] == [["One", "A short {answer}."]]


@pytest.mark.parametrize(
    "failure",
    [
        {"extract_facts": DOWN},
        {"extract_facts": Result(outcome="refused")},
        {"classify_facts": DOWN},
        {"classify_facts": {"new": [{"text": "x" * 201, "kind": "note"}], "drop": [1]}},
        {"classify_facts": {"new": [], "drop": [1, 2]}},
    ],
)
@pytest.mark.parametrize("kind", ["chat", "task"])
async def test_a_failed_memory_call_keeps_the_memory_and_the_reply_and_says_so(failure, kind):
    chat = simulate(assistant, script(kind, about_user=True, **failure), state=KNOWS_PORTO)

    reply = await chat.say("I moved to Braga")

    assert reply.text.startswith("A ") and "couldn't update my memory" in reply.text
    assert KNOWS_PORTO.items() <= reply.state.items()
    assert chat.calls[-1].args["input"]["change"]["failed"]


async def test_a_failed_summary_never_brings_back_a_corrected_fact_and_is_made_with_the_next_plan():
    chat = simulate(assistant, script("task", about_user=True, summarize_facts=DOWN), state=KNOWS_MUCH)
    corrected = [*(note["text"] for note in NOTES), "Lives in Braga."]

    reply = await chat.say("I moved to Braga")
    assert (facts(reply), reply.state["summary"]) == (corrected, None)
    chat.fakes = script()
    await chat.say("Hello")
    assert [fact["text"] for fact in told(chat, "reply_simple")["about_user"]] == corrected

    chat.fakes = script("task", summarize_facts={"text": "Lives in Braga."})
    await chat.say("Plan my week")
    assert rounds(chat)[-2:] == [["plan_reply", "summarize_facts"], ["reply_complex"]]
    chat.fakes = script()
    await chat.say("Thanks")
    assert told(chat, "reply_simple")["about_user"] == "Lives in Braga."


async def test_forgetting_everything_empties_the_summary_too():
    forget = {"extract_facts": {"stated": [], "withdrawn": ["everything"]}}
    fakes = script(about_user=True, classify_facts={"new": [], "drop": [1]}, **forget)
    chat = simulate(assistant, fakes, state=KNOWS_PORTO)

    reply = await chat.say("Forget everything")

    assert (reply.state["facts"], reply.state["summary"]) == ([], None)
    assert chat.called("summarize_facts") == []


async def test_a_failed_reply_keeps_what_was_learnt_and_the_message():
    chat = simulate(assistant, script(about_user=True, reply_simple=DOWN), state=KNOWS_PORTO)

    reply = await chat.say("I moved to Braga")
    assert (reply.step.name, facts(reply)) == ("unavailable", ["Lives in Braga."])

    chat.fakes = script()
    assert facts(await chat.say("Hello?")) == ["Lives in Braga."]
    assert chat.called("reply_simple")[-1]["input"]["message"] == "I moved to Braga\nHello?"


async def test_an_empty_message_is_not_classified():
    chat = simulate(assistant, script())

    assert (await chat.say("")).step.name == "empty"
    assert chat.called("intent_simple") == []


async def test_with_no_model_it_says_so_and_keeps_notes():
    chat = simulate(assistant)

    reply = await chat.say("What is the capital of Peru?")
    assert reply.step.name == "no_model" and "No model is configured" in reply.text
    await chat.say("Remember that I live at number 2")
    await chat.say("please REMEMBER:  my cat is Miso.")
    await chat.say("remember I like {tea}")
    for unusable in ("remember when we met?", "remember " + "x" * 201, "forget ..."):
        assert (await chat.say(unusable)).step.name == "no_model"
    assert "forget WORDS" in reply.text
    for missing in ("forget 9", "forget my dog"):
        assert (await chat.say(missing)).text.startswith("I have no such note. I remember:\n1. ")
    assert (await chat.say("forget 2")).text.endswith("\n1. I live at number 2\n2. I like {tea}")
    assert facts(await chat.say("Forget TEA")) == ["I live at number 2"]
    reply = await chat.say("forget everything, please")
    assert facts(reply) == []
    assert chat.calls == []


kinds = st.sampled_from(["identity", "preference", "plan", "note"])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(kinds, min_size=FACTS - 3, max_size=FACTS), st.lists(kinds, max_size=8))
def test_memory_is_bounded_keeps_the_news_and_gives_up_identity_last(old, new):
    day = date(2027, 1, 1)
    known = [Fact(text=f"old {n}", kind=kind, since=day) for n, kind in enumerate(old)]
    news = [Classified(text=f"new {n}", kind=kind) for n, kind in enumerate(new)]

    after = revised(known, Revision(new=news, drop=[]), day)

    assert len(after) == min(FACTS, len(old) + len(new))
    assert [fact.text for fact in after[len(after) - len(news) :]] == [fact.text for fact in news]
    if any(fact.kind == "identity" and fact not in after for fact in known):
        assert all(fact.kind == "identity" for fact in known if fact in after)


async def test_nine_days_a_goodbye_a_new_worker_and_a_new_conversation_later_it_still_remembers(
    run_app, model, clock
):
    client = await run_app(assistant, turns_per_run=1)
    ann = {"user": "ann"}
    chat, bye, task = ({"kind": kind} for kind in ("chat", "goodbye", "task"))
    model.script("intent_simple", chat, bye)
    model.script("intent_complex", task)
    model.script("extract_facts", {"stated": ["Is allergic to nuts."], "withdrawn": []}, NOTHING, Refusal())
    model.script(
        "classify_facts", {"new": [{"text": "Is allergic to nuts.", "kind": "identity"}], "drop": []}
    )
    model.script("plan_reply", Error(529), {"steps": ["Starter", "Main"]})
    model.script("reply_simple", {"text": "Noted."}, {"text": "Bye."})
    model.script("reply_complex", {"text": "A menu."})

    assert (await client.say("assistant", "c", "I'm allergic to nuts", set=ann)).text == "Noted."
    assert (await client.say("assistant", "c", "Bye")).step.kind == "finish"
    await client.stop_worker()
    clock.advance(days=9)
    client = await run_app(assistant)
    reply = await client.say(
        "assistant", "another", "Guests are coming. Six of them. Plan a dinner.", set=ann
    )

    assert reply.text.startswith("A menu.") and facts(reply) == ["Is allergic to nuts."]
    assert '- added: ["Is allergic to nuts."]' in model.calls("reply_simple")[0].text
    assert "Is allergic to nuts." in model.calls("reply_simple")[1].text
    [request] = model.calls("reply_complex")
    assert "Is allergic to nuts." in request.text
    for name in ("extract_facts", "plan_reply", "reply_complex"):
        assert f"{clock():%A, %Y-%m-%d}" in model.calls(name)[-1].text
    small = {one.prompt for one in model.requests if one.body["model"] != request.body["model"]}
    assert small == {"intent_simple", "intent_complex", "extract_facts", "classify_facts"}


async def test_forgetting_a_reminder_hides_only_the_turns_that_hold_it():
    reminder = {
        "text": "Wants a reminder to call the dentist on Tuesday.",
        "kind": "plan",
        "since": "2027-01-01",
    }
    chat = simulate(assistant, script(), state={"facts": [PORTO, reminder]})
    for text in (
        "Remind me to call the dentist",
        "A soup for Tuesday?",
        "That tooth still hurts",
        "In Porto?",
    ):
        await chat.say(text)
    chat.fakes = script(
        extract_facts={"stated": [], "withdrawn": ["the reminder"]},
        classify_facts={"new": [], "drop": [2], "turns": [3, 99]},
    )

    await chat.say("Forget that, please")
    assert len(told(chat, "classify_facts")["recent"]) == 4
    chat.fakes = script()
    reply = await chat.say("And for dessert?")

    assert [message for message, _ in told(chat, "reply_simple")["recent"]] == [
        "A soup for Tuesday?",
        "In Porto?",
    ]
    assert facts(reply) == ["Lives in Porto."]


async def test_turns_that_an_earlier_release_hid_stay_hidden():
    chat = simulate(assistant, script())
    for text in ("I live in Porto", "Forget that", "Hello"):
        await chat.say(text)

    await chat.say("One", set={"turns_since_forgetting": 1})
    await chat.say("Two")

    assert [message for message, _ in told(chat, "reply_simple")["recent"]] == ["Hello", "One"]


@pytest.mark.parametrize(
    "fact, message, is_held",
    [
        ("Has a daughter named Alice who goes to school by bus.", "A gift for Alice?", True),
        ("Has a daughter named Alice who goes to school by bus.", "Who has a bus pass?", False),
        ("Flies to Rome in March.", "What grows in March?", False),
        ("Is diabetic.", "Cakes for diabetics", True),
        ("The user's door code is 7391.", "Type 7391.", True),
        ("7391 opens the front door.", "Press *7391#", True),
        ("The user's door code is 7391.", "Type 73 91.", True),
        ("Has the phone number 555-0134.", "Dial 5550134", True),
        ("The user's door code is 7391.", "Order 17391 is late", False),
        ("Keeps 2 hives of bees.", "A table for 2", False),
        ("住在北京。", "北京有什么好玩的", True),
        ("住在北京。", "今天吃什么", False),
    ],
)
def test_a_turn_holds_a_fact_if_it_has_one_of_its_names_or_numbers_or_half_its_words(fact, message, is_held):
    assert bool(holding([(message, "")], [fact], [])) == is_held
