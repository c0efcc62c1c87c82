"""A seeded share of the explorer's stories, and proof that its judges can say no."""

import re
from functools import partial
from importlib import import_module

import pytest

from onlyif import State, Step, conversation, finish
from onlyif.engine import consulting
from onlyif.engine.dialogue import customer, desk, events, questions, schedule, secrets, telling, withdrawing
from onlyif.engine.execute import rehearsal
from onlyif.engine.execute.gate import Gate
from onlyif.engine.execute.reaching import Reaching
from onlyif.engine.execute.replaying import Replaying
from onlyif.engine.respond import answers
from onlyif.engine.understand import verify
from onlyif.flow.step_wording import EngineStep
from onlyif.testing import explore
from onlyif.testing.explorer.__main__ import stories_of
from onlyif.testing.explorer.grammar import Plan, Stage
from onlyif.testing.explorer.search import BREACH, Tally, replay, search
from onlyif.testing.explorer.shop import ShopStory
from tests.engine.marina import moor
from tests.sizes import sizes


@pytest.mark.parametrize("first", [0, 10, 20, 40])
@sizes("stories", 5, 6)
def test_generated_flows_keep_every_promise(first, stories):
    tally = Tally()
    for seed in range(first, first + 10):
        if begin := stories_of(seed):
            tally += search(begin, stories, seed)
    assert tally["with an effect"] > tally["stories"] / 2 > 15


def test_a_breach_comes_with_a_story_that_plays_it_again():
    def sinks(boat, key):
        raise AssertionError("it sank")

    @conversation(wording={"done": "Moored."})
    async def mooring(state: State) -> Step:
        await moor("Tern")
        return finish("done")

    with pytest.raises(AssertionError, match="it sank") as found:
        explore(mooring, {"moor": sinks, "release": None})
    story = re.search(r'story="(.*)"', str(found.value))[1]
    assert len(story.split()) <= 1
    with pytest.raises(AssertionError, match="it sank"):
        explore(mooring, {"moor": sinks, "release": None}, story=story)


def nothing(*_, **__):
    return None


def always(*_):
    return True


def the_open_question(conversation, message):
    question = conversation.request and conversation.request.question
    return question.id if question and question.id else "none"


# For each check: a flow on which it matters, the promise that it keeps, and how to break it.
BREAKS = {
    "a yes's values": (0, "Consent", [(questions, "review", nothing), (questions, "_showed", always)]),
    "words for an operator": (2, "Consent", [(desk, "note_customer", nothing)]),
    "committing": (1, "Once", [(Replaying, "commit", nothing)]),
    "one yes for one occurrence": (16, "Once", [(Gate, "_check_repeat", nothing)]),
    "owed news": (3, "Nothing is lost", [(desk, "note_sent", nothing)]),
    "keeping an event": (9, "Nothing is lost", [(events, "_store", nothing)]),
    "retrying": (1, "Nothing is stuck", [(schedule, "retry_later", always)]),
    "which request is withdrawn": (4, "Withdrawal", [(withdrawing, "_meant", nothing)]),
    "a no between two writes": (8, "Withdrawal", [(withdrawing, "hold_if_under_way", nothing)]),
    "identity": (1, "One customer", [(customer, "is_someone_else", nothing)]),
    "whose records": (
        0,
        "One customer",
        [
            (consulting, "_trusted_defaults", lambda entry: {}),
            (consulting.Consultation, "_whose", lambda *_: {}),
        ],
    ),
    "a read's guards": (2, "Guards", [(consulting.Consultation, "_guards_hold", always)]),
    "leaving what stands": (
        17,
        "Truth",
        [(Reaching, "_how_it_was_dropped", lambda _: EngineStep("finish", "undone"))],
    ),
    "grounding": (0, "Truth", [(answers, "grounded", lambda text, *_: text)]),
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_judge_notices_a_broken_check(name, monkeypatch):
    likely_seed, promise, patches = BREAKS[name]
    for patch in patches:
        monkeypatch.setattr(*patch)
    for seed in [likely_seed, *range(60)]:
        begin = stories_of(seed)
        if begin and any(f"{BREACH} {promise}:" in found for found in search(begin, 8, seed, survey=True)):
            return
    pytest.fail(f"No story broke {promise}.")


def test_the_judge_notices_a_yes_to_a_question_that_never_arrived(monkeypatch):
    """Few drawn stories come to this, so it is written out: an approval, a failed delivery, then "ok"."""
    stages = tuple(Stage(kind, True, True, "None") for kind in ("approval", "confirm", "write"))
    begin = partial(ShopStory, Plan(stages, "closing", has_delivery=True))
    story = "go_on:1 something_fails:9 go_on:0 chat_idly:0"
    assert replay(begin, story)["with an effect"] == 0
    monkeypatch.setattr(questions, "bind", the_open_question)
    with pytest.raises(AssertionError, match="Consent"):
        replay(begin, story)


def test_the_judge_notices_an_effect_on_a_no_that_meant_to_drop_it(monkeypatch):
    stages = tuple(Stage(kind, True, True, "None") for kind in ("confirm", "write", "wait", "write"))
    begin = partial(ShopStory, Plan(stages, "closing", has_delivery=True))
    story = "go_on:1 go_on:0 object:0 send_event:0 object:1"
    replay(begin, story)
    monkeypatch.setattr(verify, "_says_no_to_dropping", nothing)
    with pytest.raises(AssertionError, match="meant to drop it"):
        replay(begin, story)


@pytest.mark.parametrize(
    ("module", "name", "breach"),
    [(telling, "_note_hand_over", "never told"), (secrets, "forget", "value of a Forgotten field")],
)
def test_the_judge_notices_an_untold_hand_over_and_a_leaked_secret(module, name, breach, monkeypatch):
    stages = tuple(Stage(kind, True, True, "None") for kind in ("question", "confirm", "write"))
    begin = partial(ShopStory, Plan(stages, "closing", True, True, forgets=True, has_phrase=True))
    story = "go_on:1 go_on:0 chat_idly:1 ask_for_a_person:1 go_on:1 ask_for_a_person:4"
    assert replay(begin, story)["with a hand-over"]
    monkeypatch.setattr(module, name, nothing)
    with pytest.raises(AssertionError, match=breach):
        replay(begin, story)


def test_the_judge_notices_a_refusal_that_is_taken_for_a_yes(monkeypatch):
    stages = tuple(Stage(kind, True, True, "None") for kind in ("confirm", "write"))
    begin = partial(ShopStory, Plan(stages, "closing", has_delivery=True))
    assert replay(begin, "go_on:1 object:1")["with an effect"] == 0
    monkeypatch.setattr(import_module("onlyif.engine.understand.by_model"), "refuses_in", nothing)
    with pytest.raises(AssertionError, match="Consent"):
        replay(begin, "go_on:1 object:1")


def test_never_mind_does_not_mean_an_opener_whose_delivery_failed():
    moves = ["go_on:1", "something_fails:50", "something_fails:115", "go_on:0", "go_on:0", "speak_first:0"]

    assert replay(stories_of(50147), " ".join([*moves, "never_mind:0"]))["with a hand-over"] == 1


def test_a_correction_that_comes_too_late_is_not_shown_in_the_question_whether_to_drop():
    moves = "go_on:0 " * 6 + "go_on:1 interrupt:0 correct:0 never_mind:0"

    assert replay(stories_of(51240), moves)["with an effect"] == 1


def test_a_request_that_needs_another_approval_lets_the_next_one_write_in_the_same_turn():
    moves = "go_on:0 go_on:0 go_on:1 go_on:0 go_on:0 request:1 something_fails:2 " + "go_on:1 " * 3
    assert replay(stories_of(53000), moves + "go_on:0 " * 4)["with a hand-over"] == 0


@pytest.mark.parametrize(
    ("seed", "moves"),
    [
        (
            70061,
            "go_on:0 " * 10
            + "go_on:1 something_fails:0 go_on:0 chat_idly:1 "
            + "go_on:0 " * 3
            + "go_on:1 go_on:0",
        ),
        (70082, "go_on:1 go_on:0 something_fails:29 something_fails:93 chat_idly:1 go_on:1 go_on:0"),
    ],
)
def test_the_judge_reads_a_line_that_follows_an_acknowledgement(seed, moves):
    assert replay(stories_of(seed), moves)["with an effect"] == 1


def test_an_opener_with_another_note_is_a_second_request_for_a_corrected_item():
    moves = "go_on:0 " * 4 + "go_on:1 go_on:0 correct:1 speak_first:29 time_passes:0 " + "go_on:0 " * 3

    assert replay(stories_of(70158), moves + "go_on:1 go_on:1")["with an effect"] == 1


def test_a_held_request_whose_event_has_come_does_not_wait_past_its_deadline():
    assert replay(stories_of(70165), "go_on:0 " * 4 + "go_on:1 object:0 go_on:0")["with a hand-over"] == 0


def test_a_customer_who_leaves_the_chat_has_read_what_came_before():
    moves = "go_on:0 " * 6 + "go_on:79 request:55 go_on:0 go_on:33 go_on:0 deploy:99 never_mind:0"

    assert replay(stories_of(60065), moves)["effect: undo_write2"] == 0


def test_the_judge_notices_an_effect_that_follows_a_correction(monkeypatch):
    stages = tuple(Stage(kind, True, True, "None") for kind in ("confirm", "write", "write"))
    begin = partial(ShopStory, Plan(stages, "closing", has_delivery=True))
    assert replay(begin, "go_on:1 interrupt:1")["effect: write2"] == 0
    monkeypatch.setattr(rehearsal.Rehearsal, "meets_new_effect", False)
    with pytest.raises(AssertionError, match="Withdrawal"):
        replay(begin, "go_on:1 interrupt:1")


def test_the_judge_notices_a_no_that_the_next_question_passes_over(monkeypatch):
    stages = tuple(Stage(kind, True, True, "None") for kind in ("confirm", "write", "question"))
    begin = partial(ShopStory, Plan(stages, "closing", has_delivery=True))
    assert replay(begin, "go_on:1 interrupt:2")["effect: write1"] == 1
    monkeypatch.setattr(questions, "was_put_before", always)
    with pytest.raises(AssertionError, match="next question"):
        replay(begin, "go_on:1 interrupt:2")
