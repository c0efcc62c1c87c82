"""One mistake gets one message from the proof, and that message names it."""

import pytest

from onlyif.analysis import check, remarks_on

ABOVE = """
---
from onlyif import Phrase

@effect()
async def count(order: Order) -> int | Refused: ...

async def vet(state):
    return None if good(state.p) else finish("no")

@conversation(wording=WORDING)
async def members(state: Shop) -> Step:
    return finish("done")
"""
BOOK = "if isinstance(await book(state.slot), Refused):\n    return finish('no')"
MISTAKES = {
    "if step := vet(state):\n    return step\nawait refund(state.p)": "vet(...) is not awaited",
    f"confirm('booking', slot=state.slot)\n{BOOK}": "is dropped",
    f"if confirm('booking', slot=state.slot):\n    pass\n{BOOK}": "gives a step, not its answer",
    "slot = ask('slot')\nawait confirm('booking', slot=slot)": "gives a step, not its answer",
    f"await confirm('booking', state.slot)\n{BOOK}": "each value by keyword",
    f"await confirm('booking', slot=state.room)\n{BOOK}": "does not show the very values",
    BOOK: 'Put `await confirm("booking", slot=...)` above it',
    "if not confirmed('booking', state.room):\n"
    f"    return confirm('booking', slot=state.slot)\n{BOOK}": "No step shows these values",
    "await ask('slto')": "no field 'slto'",
    "await ask('customer')": "is Trusted",
    "if not good(state.pp):\n    return finish('no')\nawait refund(state.pp)": "no field 'pp'",
    "if not goood(state.p):\n    return finish('no')\nawait refund(state.p)": "goood is not defined",
    "await refnd(state.p)": "refnd is not defined",
    "await refund()": "cannot be called like this",
    "await reply('no')\nif state.a:\n    return finish('no')": "no answer to wait for",
    "if state.a:\n    return finish('new')\nif state.b:\n    return finish('new')": "has no wording",
    "x = Phrase('new')": "The phrase 'new' has no wording",
    "x = Phrase('booking' if state.a else 'no')": "Pass slot=... to the Phrase",
    "if await count(state.p):\n    return finish('no')": "a Refused is truthy",
    "if not await count(state.p):\n    return finish('no')": "a Refused is truthy",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_one_mistake_gets_one_message(write_flow, body):
    [problem] = check(write_flow(f"{body}\nreturn finish('done'){ABOVE}"))
    assert MISTAKES[body] in problem.message


def test_a_slip_hides_no_fault_of_wording(write_flow):
    problems = check(write_flow(f"await refnd(state.p)\nreturn finish('new'){ABOVE}"))
    assert len(problems) == 2


def test_an_offered_flow_that_keeps_strangers_out_is_named(write_flow):
    declared = "conversation(wording=WORDING, anonymous=True, offers=[members])"
    [remark] = remarks_on(write_flow(f"return finish('done'){ABOVE}", declared))
    assert "offers members" in remark
