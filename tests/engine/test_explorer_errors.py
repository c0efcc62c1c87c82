"""`explore` fails on an author's own exceptions, and says what its stories never reached."""

import pytest

from onlyif import IdempotencyKey, State, Step, conversation, effect, finish, job, lookup, simulate, wait
from onlyif.testing import UNAVAILABLE, explore

WORDING = {"done": "Done.", "back": "I'll write when it is back."}


@lookup
async def stock() -> int: ...


@effect(stands=True)
async def lend(tool: str, key: IdempotencyKey) -> None: ...


@effect()
async def reorder(key: IdempotencyKey) -> None: ...


@conversation(wording=WORDING)
async def lending(state: State) -> Step:
    if await stock() == 0:
        await reorder()
    await lend("saw")
    return finish("done")


@conversation(wording=WORDING)
async def raises_at_once(state: State) -> Step:
    return finish("done", share=1 / await stock())


@conversation(wording=WORDING)
async def raises_after_an_event(state: State) -> Step:
    await lend("saw")
    await wait("back")
    return finish("done", share=1 / await stock())


@job(wording=WORDING)
async def raises_in_a_job(state: State) -> Step:
    return finish("done", share=1 / await stock())


@effect()
async def refund(result: list[int], key: IdempotencyKey) -> None: ...


@effect(undo=refund)
async def charge(key: IdempotencyKey) -> list[str]: ...


@conversation(wording=WORDING)
async def deposit(state: State) -> Step:
    await charge()
    await wait("back")
    return finish("done", undo=True)


FAKES = {"stock": 1, "lend": None, "reorder": None}


@pytest.mark.parametrize("name", ["stock", "lend"])
def test_a_fake_that_raises_fails_it(name):
    with pytest.raises(AssertionError, match=rf"The fake of {name} raised: KeyError: 'saw' \(test_explorer_"):
        explore(lending, FAKES | {name: lambda **_: {}["saw"]}, story="go_on:0")


def test_a_fake_with_the_wrong_parameters_fails_it():
    with pytest.raises(AssertionError, match=r"The fake of lend raised: TypeError: .*'tool'"):
        explore(lending, FAKES | {"lend": lambda item: None}, stories=3)


@pytest.mark.parametrize("flow", [raises_at_once, raises_after_an_event, raises_in_a_job])
def test_a_flow_that_raises_fails_it(flow):
    with pytest.raises(AssertionError, match=r"The flow raised: ZeroDivisionError: .*line \d+"):
        explore(flow, FAKES | {"stock": 0}, story="go_on:0 go_on:0")


@pytest.mark.parametrize("returned", [None, 5, object()])
def test_an_effect_s_fake_of_the_wrong_type_fails_it(returned):
    with pytest.raises(AssertionError, match="The fake of charge returned the wrong type"):
        explore(deposit, {"charge": returned, "refund": None}, story="go_on:0")


def test_a_lookup_s_fake_of_the_wrong_type_is_named():
    with pytest.raises(AssertionError, match=r"The fake of stock returned the wrong type: .*'plenty'"):
        explore(lending, FAKES | {"stock": "plenty"}, story="go_on:0")


def test_an_undo_that_cannot_take_its_effect_s_result_fails_it():
    with pytest.raises(AssertionError, match="The argument result of refund is a list"):
        explore(deposit, {"charge": ["C1"], "refund": None}, story="go_on:0 go_on:0")


def test_a_back_end_that_is_down_is_no_error_and_its_hand_over_has_a_reason():
    counts = explore(lending, FAKES | {"lend": UNAVAILABLE}, story="go_on:0 time_passes:0 time_passes:5")
    assert counts["with a hand-over"] == 1
    assert any(name.startswith("hand-over: ") and "lend" in name for name in counts)


async def test_a_fake_gets_the_key_only_if_it_takes_one():
    got = []
    for fake in (
        lambda tool: got.append({"tool"}),
        lambda tool, key: got.append({"tool", "key"}),
        lambda **given: got.append(set(given)),
    ):
        await simulate(lending, FAKES | {"lend": fake}).say("hello")
        explore(lending, FAKES | {"lend": fake}, story="go_on:0")
    assert got == [{"tool"}] * 2 + [{"tool", "key"}] * 4


def test_an_effect_that_no_story_performed_is_counted_as_zero():
    counts = dict(explore(lending, FAKES, stories=3))
    assert counts["effect: lend"] > 0
    assert counts["effect: reorder"] == 0
