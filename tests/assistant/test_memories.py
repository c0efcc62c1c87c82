"""Memory belongs to the signed-in user: it follows them across conversations, and can be erased."""

from collections import defaultdict
from datetime import date
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from activities import memories
from onlyif import simulate
from onlyif.flow.calls import Result
from onlyif.testing import explore
from rules.assistant import Edit, Fact, Stored, edit_between, edited, merged
from workflows.assistant import assistant

DOWN = Result(outcome="failed", error="server_error", cause="it did not answer")
REJECTED = Result(outcome="failed", error="setup", cause="the provider answered 400", permanent=True)
DATABASE = {"recall": memories.recall.fn, "memorize": memories.memorize.fn}
MODEL = {
    "intent_simple": {"kind": "chat"},
    "extract_facts": {"stated": [], "withdrawn": []},
    "reply_simple": {"text": "I see."},
}
LEARNS_PORTO = {
    "extract_facts": {"stated": ["Lives in Porto."], "withdrawn": []},
    "classify_facts": {"new": [{"text": "Lives in Porto.", "kind": "identity"}], "drop": []},
}
BEES = {"text": "I keep bees", "kind": "note", "since": "2020-01-01"}


@pytest.fixture
def conversation(onlyif_home):
    numbers = count()

    def start(user, fakes=None, **state):
        return simulate(
            assistant, DATABASE | (fakes or {}), state={"user": user} | state, id=f"c{next(numbers)}"
        )

    return start


async def known(chat, **options):
    return [fact["text"] for fact in (await chat.say("Hello", **options)).state["facts"]]


async def test_a_user_s_conversations_share_one_memory_and_nobody_else_sees_it(conversation):
    phone, laptop, nobody = conversation("ann"), conversation("ann"), conversation(None)
    await phone.say("remember I keep bees")
    await laptop.say("remember I like tea")
    await nobody.say("remember I am a stranger")
    await phone.say("forget bees")

    assert await known(laptop) == ["I like tea"]
    assert await known(conversation("ann")) == ["I like tea"]
    assert await known(nobody) == ["I am a stranger"]
    assert await known(conversation("bob")) == []
    assert await known(conversation(None)) == []


async def test_a_fact_can_be_told_again_straight_after_another_conversation_forgot_it(conversation):
    phone = conversation("ann")
    await phone.say("remember I keep bees")
    await conversation("ann").say("forget bees")

    await phone.say("remember I keep bees")

    assert await known(conversation("ann")) == ["I keep bees"]


async def test_facts_that_an_earlier_release_kept_in_a_conversation_join_its_user_s_memory(conversation):
    await conversation("ann").say("remember I like tea")
    old = conversation("ann", facts=[BEES])

    assert await known(old) == ["I like tea", "I keep bees"]
    assert await known(conversation("ann")) == ["I like tea", "I keep bees"]
    await conversation("ann").say("forget bees")
    assert await known(old) == ["I like tea"]


async def test_what_was_told_before_signing_in_outlasts_only_an_earlier_erasure(conversation):
    await conversation("ann").say("forget everything")
    visitor = simulate(assistant, DATABASE, id="visit")
    await visitor.say("remember I keep bees")

    assert await known(visitor, set={"user": "ann"}) == ["I keep bees"]
    assert await known(conversation("ann")) == ["I keep bees"]
    await conversation("ann").say("forget everything")
    assert await known(visitor) == []


@pytest.mark.parametrize(("text", "fakes"), [("", {}), ("Hello", {"recall": DOWN})])
async def test_an_erasure_covers_what_a_sign_in_did_not_get_to_save(conversation, text, fakes):
    visitor = simulate(assistant, DATABASE | fakes, id="visit")
    await visitor.say("remember I keep bees")
    await visitor.say(text, set={"user": "ann"})
    visitor.fakes.update(DATABASE)

    await conversation("ann").say("forget everything")

    assert await known(visitor) == []
    assert await known(conversation("ann")) == []


@pytest.mark.parametrize("has_spoken", [True, False])
async def test_a_conversation_that_changes_hands_gives_the_next_user_nothing(conversation, has_spoken):
    chat = conversation("ann", facts=[BEES])
    if has_spoken:
        await chat.say("Hello")

    assert await known(chat, set={"user": "bob"}) == []
    assert await known(conversation("bob")) == []
    assert await known(conversation("ann")) == (["I keep bees"] if has_spoken else [])


@pytest.mark.parametrize(
    "sorted_turns, still_shown",
    [({"new": [], "drop": [], "turns": [1]}, [["A soup, please", "I see."]]), (DOWN, [])],
)
async def test_what_one_conversation_forgets_leaves_the_prompts_of_another_in_any_words(
    conversation, sorted_turns, still_shown
):
    chat = conversation("ann", MODEL | LEARNS_PORTO)
    await chat.say("I live in Porto")
    chat.fakes |= MODEL
    await chat.say("My home is by the Douro")
    await chat.say("A soup, please")
    await conversation("ann").say("forget Porto")
    chat.fakes["classify_facts"] = sorted_turns
    since = len(chat.calls)

    await chat.say("And now?")

    later = str([call for call in chat.calls[since:] if call.name != "classify_facts"])
    assert "Porto" not in later
    assert "Douro" not in later
    assert chat.called("reply_simple")[-1]["input"]["recent"] == still_shown


def learns(text):
    return {
        "extract_facts": {"stated": [text], "withdrawn": []},
        "classify_facts": {"new": [{"text": text, "kind": "note"}], "drop": []},
    }


def forgets(topic, drop):
    return {
        "extract_facts": {"stated": [], "withdrawn": [topic]},
        "classify_facts": {"new": [], "drop": drop},
    }


async def talks_of_the_code(chat):
    """Its model finds the code in no turn, so only the rules can hide it."""
    chat.fakes |= {"classify_facts": {"new": [], "drop": []}, "reply_simple": {"text": "Type 7391."}}
    await chat.say("How do I get in?")
    chat.fakes |= MODEL
    await chat.say("A soup, please")


async def messages_shown(chat):
    await chat.say("And now?")
    return [message for message, _ in chat.called("reply_simple")[-1]["input"]["recent"]]


async def test_a_forgotten_number_leaves_the_prompts_of_another_conversation(conversation):
    chat = conversation("ann", MODEL)
    await conversation("ann", MODEL | learns("The user's door code is 7391.")).say("My door code is 7391")
    await talks_of_the_code(chat)

    await conversation("ann", MODEL | forgets("the door code", [1])).say("Forget my door code")

    assert await messages_shown(chat) == ["A soup, please"]


async def test_a_secret_is_forgotten_everywhere_when_the_same_message_corrects_a_fact(conversation):
    phone, laptop = conversation("ann", MODEL | LEARNS_PORTO), conversation("ann", MODEL)
    await phone.say("I live in Porto")
    await talks_of_the_code(laptop)
    phone.fakes |= {
        "extract_facts": {"stated": ["Lives in Faro."], "withdrawn": ["the door code"]},
        "classify_facts": {"new": [{"text": "Lives in Faro.", "kind": "identity"}], "drop": [1]},
    }

    await phone.say("I moved to Faro. And forget my door code")

    assert await messages_shown(laptop) == []


@pytest.mark.parametrize("where", ["here", "elsewhere"])
async def test_forgetting_a_corrected_code_hides_its_old_value_too(conversation, where):
    chat = conversation("ann", MODEL | learns("The user's door code is 7391."))
    await chat.say("My door code is 7391")
    chat.fakes |= MODEL
    await talks_of_the_code(chat)
    chat.fakes |= learns("The user's door code is 2222.")
    chat.fakes["classify_facts"]["drop"] = [1]
    await chat.say("It is 2222 now")
    chat.fakes |= MODEL
    assert "How do I get in?" in await messages_shown(chat)

    forgetting = chat if where == "here" else conversation("ann", MODEL)
    forgetting.fakes |= forgets("the door code", [1])
    await forgetting.say("Forget my door code")
    chat.fakes |= MODEL
    await chat.say("Hello")

    prompt = str(chat.called("reply_simple")[-1])
    assert "7391" not in prompt
    assert "2222" not in prompt


@pytest.mark.parametrize("was_stored", [False, True])
async def test_a_conversation_that_never_had_the_forgotten_fact_hides_all_its_earlier_turns(
    conversation, onlyif_home, was_stored
):
    chat, bobs = conversation("ann", MODEL), conversation("bob", MODEL)
    await talks_of_the_code(chat)
    await bobs.say("Hello")
    if was_stored:
        await conversation("ann").say("remember my door code is 7391")

    forgetting = conversation("ann", MODEL)
    await forgetting.say("A cake, please")
    forgetting.fakes |= forgets("the door code 7391", [1] if was_stored else [])
    await forgetting.say("Forget my door code 7391")
    forgetting.fakes |= MODEL

    assert await messages_shown(chat) == []
    assert await messages_shown(chat) == ["And now?"]
    assert await messages_shown(forgetting) == ["A cake, please"]
    assert await messages_shown(bobs) == ["Hello"]
    assert b"door code" not in (onlyif_home / "assistant.db").read_bytes()


@pytest.mark.parametrize("by", ["a note", "the model", "the command"])
async def test_an_erased_memory_is_gone_from_the_file_and_no_conversation_brings_it_back(
    conversation, onlyif_home, capsys, by
):
    chat, old = conversation("ann", MODEL | LEARNS_PORTO), conversation("ann", facts=[BEES])
    await chat.say("My home is by the Douro")
    await conversation("bob").say("remember I like tea")
    await memories.main(["show", "ann"])
    assert "1. Lives in Porto." in capsys.readouterr().out

    if by == "the command":
        await memories.main(["erase", "ann"])
    else:
        model = MODEL | {"extract_facts": {"stated": [], "withdrawn": ["Everything."]}}
        await conversation("ann", model if by == "the model" else {}).say("Forget everything")

    chat.fakes |= MODEL
    assert await known(chat) == []
    assert chat.called("reply_simple")[-1]["input"]["recent"] == []
    assert await known(old) == []
    assert await known(conversation("bob")) == ["I like tea"]
    assert b"Porto" not in (onlyif_home / "assistant.db").read_bytes()
    await old.say("remember I like jam")
    assert await known(chat) == ["I like jam"]


@pytest.mark.parametrize("failing", ["recall", "reply_simple", "memorize"])
async def test_a_fact_is_saved_after_an_outage_and_nobody_is_called_in(conversation, failing):
    chat = conversation("ann", MODEL | LEARNS_PORTO | {failing: DOWN})
    assert (await chat.say("I live in Porto")).step.name in ("unavailable", "unconfirmed")

    chat.fakes |= DATABASE | MODEL | LEARNS_PORTO

    assert (await chat.say("Hello?")).step.name == "simple"
    assert await known(conversation("ann")) == ["Lives in Porto."]


@pytest.mark.parametrize("kind, prompt", [("chat", "reply_simple"), ("task", "reply_complex")])
@pytest.mark.parametrize("topic", ["the door code", "everything"])
@pytest.mark.parametrize("failure", [DOWN, REJECTED])
async def test_a_fact_is_forgotten_everywhere_even_if_the_reply_cannot_be_written(
    conversation, kind, prompt, topic, failure
):
    await conversation("ann").say("remember my door code is 7391")
    fakes = {"intent_simple": {"kind": kind}, "plan_reply": {"steps": []}, prompt: failure}
    chat = conversation("ann", MODEL | forgets(topic, [1]) | fakes)

    reply = await chat.say(f"Forget {topic}")

    assert await known(conversation("ann")) == []
    assert reply.text.startswith("I've forgotten that")


async def test_when_forgetting_and_the_reply_both_fail_the_user_is_told_to_ask_again(conversation):
    await conversation("ann").say("remember my door code is 7391")
    outage = {"classify_facts": DOWN, "reply_simple": DOWN}

    reply = await conversation("ann", MODEL | forgets("the door code", [1]) | outage).say("Forget the code")

    assert reply.text.startswith("I couldn't update my memory")
    assert await known(conversation("ann")) == ["my door code is 7391"]


@pytest.mark.parametrize("was_stored", [False, True])
async def test_forgetting_is_saved_after_an_outage_of_the_database(conversation, was_stored):
    other = conversation("ann", MODEL)
    await talks_of_the_code(other)
    if was_stored:
        await conversation("ann").say("remember my door code is 7391")
    chat = conversation("ann", MODEL | forgets("the door code", []) | {"memorize": DOWN})
    chat.fakes["classify_facts"] = lambda compared: {"new": [], "drop": [1] if compared.facts else []}
    await chat.say("Forget my door code")
    chat.fakes |= DATABASE

    assert (await chat.say("Hello?")).step.name == "simple"
    assert await known(conversation("ann")) == []
    assert await messages_shown(other) == []


async def test_a_write_whose_answer_was_lost_is_not_made_again(conversation):
    async def written_but_unanswered(**arguments):
        await memories.memorize.fn(**arguments)
        return DOWN

    chat = conversation("ann")
    await chat.say("remember I keep bees\nremember I like tea")
    chat.fakes["memorize"] = written_but_unanswered
    await chat.say("forget 1")
    await conversation("ann").say("remember I keep bees")
    chat.fakes |= DATABASE

    assert await known(chat) == ["I like tea", "I keep bees"]


async def test_notes_that_arrive_together_are_each_kept(conversation):
    chat = conversation("ann", facts=[BEES])

    await chat.send(chat.message(text="forget 1"), chat.message(text="remember I like tea"))

    assert await known(conversation("ann")) == ["I like tea"]


def notes(texts):
    return [Fact(text=text, kind="note", since=date(2027, 1, 1)) for text in sorted(texts)]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(*[st.sets(st.sampled_from("abcdef"))] * 3)
def test_two_conversations_that_write_at_once_keep_each_other_s_changes(start, mine, theirs):
    read = Stored(facts=notes(start))
    after_theirs = edited(read, edit_between(read, notes(theirs), None) or Edit())

    written = edited(after_theirs, edit_between(read, notes(mine), None) or Edit())

    expected = (mine & theirs) | (mine - start) | (theirs - start)
    assert {fact.text for fact in written.facts} == expected
    assert {fact.text for fact in merged(notes(mine), read, after_theirs)} == expected


def test_a_write_that_an_erasure_overtook_adds_nothing():
    erased = edited(Stored(), Edit(erased_on=date(2027, 1, 1)))

    assert edited(erased, Edit(added=notes("a"), version=0)).facts == []


def fakes_with_an_empty_database():
    stored, keys = defaultdict(Stored), set()

    def memorize(user, edit, key):
        if key not in keys:
            keys.add(key)
            stored[user] = edited(stored[user], edit)

    return MODEL | {
        "recall": lambda user: stored[user],
        "memorize": memorize,
        "intent_complex": {"kind": "chat"},
        "extract_facts": lambda heard: {"stated": [heard.message[:100]], "withdrawn": []},
        "classify_facts": lambda compared: {
            "new": [{"text": text, "kind": "note"} for text in compared.statements.stated],
            "drop": [],
        },
    }


def test_the_explorer_finds_no_breach_while_memory_is_written():
    counts = explore(
        assistant,
        fakes_with_an_empty_database,
        examples={"message": ["I moved to Braga", "I keep bees"]},
        customers=[{"user": "ann"}, {"user": "bob"}],
        stories=5,
    )

    assert counts["with an effect"] > 0
