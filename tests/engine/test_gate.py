"""An effect passes its guards on the values that it will receive, and happens once."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel

import onlyif
from onlyif import (
    DefinitionError,
    IdempotencyKey,
    InputError,
    Photo,
    Prompt,
    State,
    Step,
    Trusted,
    TurnFailed,
    ask,
    conversation,
    effect,
    finish,
    handoff,
    job,
    lookup,
    message,
    parallel_map,
    reply,
    simulate,
)
from onlyif.testing import extracted, photo
from tests.engine.hire import DOWN, confirming
from tests.engine.releasing import release

WORDING = {"n": "How much?", "note": "A note?", "done": "Done.", "stuck": "A colleague will help."}


class Work(State):
    n: int | None = None
    note: str | None = None


@effect()
async def wire(n: int) -> str: ...


@effect()
async def pay(n: int, key: IdempotencyKey) -> None: ...


@conversation(wording=WORDING, trigger="send")
async def wiring(state: Work) -> Step:
    if state.n is None:
        return ask("n")
    await wire(state.n)
    return finish("done")


@conversation(wording=WORDING)
async def paying(state: Work) -> Step:
    await pay(state.n)
    return finish("done") if state.note else ask("note")


def test_effects_have_one_door():
    library, users = (
        Path(onlyif.__file__).parent,
        {"record": set(), "perform_effect": set()},
    )
    for path in library.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.Attribute) or node.attr not in users:
                continue
            # A call is an effect's once it has its `record`.
            if node.attr != "record" or isinstance(node.ctx, ast.Store):
                users[node.attr].add(path.relative_to(library).as_posix())
    assert users == {
        "record": {"engine/execute/gate.py"},
        "perform_effect": {"flow/actions.py"},
    }


@pytest.mark.parametrize("verdict", [(False, "members only"), "no", 1, [False], None])
async def test_a_guard_passes_only_by_returning_true(verdict):
    def allowed(n):
        return verdict

    @effect(only_if=[allowed])
    async def give(n: int, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING)
    async def giving(state: Work) -> Step:
        await give(1)
        return finish("done")

    chat = simulate(giving, {"give": None})
    with pytest.raises(TurnFailed, match="only by returning True"):
        await chat.say()
    assert not chat.calls


async def test_an_unknown_outcome_with_no_key_stays_unknown_until_it_is_settled():
    chat = simulate(wiring, {"wire": DOWN})
    assert (await chat.say(set={"n": 5})).step.kind == "handoff"
    assert list(chat.decisions[-1].status.unsettled.values()) == ["wire"]
    with pytest.raises(InputError, match="settle"):
        await chat.hand_back(set={"n": 5})
    await chat.say("hello")
    with pytest.raises(InputError, match="not a result"):
        await chat.settle(done=True, result=[1])
    await chat.settle(done=True, result="W-1")
    assert (await chat.hand_back()).step.name == "done" and len(chat.called("wire")) == 1


async def test_what_was_not_done_runs_again_and_what_was_done_with_no_result_ends_there():
    for done, step, calls in ((False, "done", 2), (True, "closing", 1)):
        chat = simulate(wiring, {"wire": DOWN})
        await chat.say(set={"n": 5})
        chat.fakes["wire"] = "W-2"
        await chat.settle(done=done)
        assert ((await chat.hand_back()).step.name, len(chat.called("wire"))) == (step, calls)


async def test_a_yes_whose_effect_was_not_done_is_asked_for_again():
    chat = await confirming(reserve=DOWN)
    await chat.say("yes")
    await chat.settle(done=False)
    assert (await chat.say("hello")).step.kind == "confirm"


async def test_the_record_of_an_effect_outlives_a_fault_after_it():
    @conversation(wording={"done": "{missing}"})
    async def faulty(state: Work) -> Step:
        await wire(1)
        return finish("done")

    chat = simulate(faulty, {"wire": "W"})
    first, second = await chat.send(chat.message()) + await chat.send(chat.message(text="hello"))
    assert (first.step.kind, first.effects, second.effects, len(chat.calls)) == ("error", ["wire"], [], 1)


async def test_the_record_of_an_effect_outlives_a_turn_that_is_too_large_to_keep():
    @conversation()
    async def wordy(state: Work) -> Step:
        await wire(1)
        return reply(text="x" * 2_000_000)

    chat = simulate(wordy, {"wire": "W"})
    first = await chat.say()
    assert (first.step.kind, first.effects) == ("handoff", ["wire"])
    await chat.hand_back()
    assert len(chat.called("wire")) == 1


async def test_an_unknown_locale_is_refused_at_once():
    with pytest.raises(DefinitionError, match="en_EN"):
        conversation(locale="en_EN")(wiring.fn)


async def test_a_message_that_runs_again_after_an_outage_reuses_the_prompts_that_led_to_its_effect():
    class Text(BaseModel):
        text: str

    title, answer = Prompt("title", Text, Text), Prompt("say_back", Text, Text)

    @effect()
    async def file(title: str, key: IdempotencyKey) -> None: ...

    @conversation(extract=False)
    async def desk(state: State) -> Step:
        await file((await title(Text(text=message()))).text)
        return reply(text=(await answer(Text(text="?"))).text)

    titles = iter(["jam", "paper jam", "greeting"])
    chat = simulate(desk, {"title": lambda _: {"text": next(titles)}, "say_back": DOWN, "file": None})
    await chat.say("it jams")
    chat.fakes["say_back"] = {"text": "Noted."}
    await chat.say("hello?")
    assert [call["title"] for call in chat.called("file")] == ["jam", "paper jam"]


def test_a_set_has_one_key_in_every_process():
    code = (
        "from pydantic import BaseModel; from onlyif.flow.calls import digest, jsonable\n"
        "class M(BaseModel): tags: set[str]\n"
        "print(digest(jsonable({'m': [M(tags=set('abcdefg'))], 's': frozenset('hijklmn')})))"
    )
    run = [sys.executable, "-c", code]
    assert (
        len({subprocess.check_output(run, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}) == 1
    )


async def test_a_hand_back_never_reopens_a_finished_request():
    chat = simulate(wiring, {"wire": "W"})
    await chat.say(set={"n": 5})
    await chat.say("I want a person")
    assert (await chat.hand_back(set={"n": 5})).step.name == "closing" and len(chat.called("wire")) == 1


async def test_of_what_the_customer_sent_during_the_hand_over_only_the_files_count():
    class Claim(Work):
        proof: Photo | None = None

    @conversation(wording=WORDING)
    async def claiming(state: Claim) -> Step:
        return finish("done") if state.proof else handoff("stuck")

    readings = {
        "a person, now!": extracted("person"),
        "the note is red, 3 of them": extracted(note="red", n=3),
    }
    chat = simulate(claiming, {"extract": lambda given: readings[given.message]})
    await chat.say()
    for text in readings:
        await chat.say(text, attach=[photo()])
    back = await chat.hand_back(set={"n": 4})
    assert (back.step.name, back.state["note"], back.state["n"]) == ("done", None, 4)


async def test_a_release_that_adds_a_default_to_a_performed_effect_lets_the_request_go_on():
    @effect(name="pay")
    async def pay_now(n: int, key: IdempotencyKey, express: bool = False) -> None: ...

    @conversation(wording=WORDING)
    async def after(state: Work) -> Step:
        await pay_now(state.n)
        return finish("done") if state.note else ask("note")

    for first in (None, DOWN):
        chat = simulate(paying, {"pay": first})
        await chat.say(set={"n": 1})
        release(chat, after)
        chat.fakes["pay"] = None
        assert (await chat.say(set={"note": "x"})).step.name == "done"
        assert len({call["key"] for call in chat.called("pay")}) == 1


async def test_a_release_that_renames_a_performed_effect_does_not_run_it_again():
    @effect()
    async def transfer(n: int, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING)
    async def after(state: Work) -> Step:
        await transfer(state.n)
        return finish("done")

    chat = simulate(paying, {"pay": None})
    await chat.say(set={"n": 1})
    release(chat, after)
    assert (await chat.say(set={"note": "x"})).step.kind == "handoff" and not chat.called("transfer")


async def test_a_release_that_trusts_a_field_drops_the_customers_own_value():
    class Strict(State):
        n: Annotated[int | None, Trusted] = None
        note: str | None = None

    @conversation(wording=WORDING)
    async def after(state: Strict) -> Step:
        return ask("note")

    chat = simulate(paying, {"pay": None})
    await chat.send(chat.message(picks={"n": 7}))
    release(chat, after)
    assert (await chat.say("hello")).state["n"] is None
    await chat.say(set={"n": 8})
    assert (await chat.say("hello")).state["n"] == 8


async def test_a_turn_whose_calls_would_outgrow_history_fails_early_naming_the_limit():
    @lookup
    def page(n: int) -> str: ...

    @job()
    async def reading(state: Work) -> Step:
        await parallel_map(page, range(115))
        return finish("done")

    chat = simulate(reading, {"page": "x" * 480_000})
    assert "25,000,000 bytes" in (await chat.say()).text and len(chat.calls) * 480_000 < 40_000_000
