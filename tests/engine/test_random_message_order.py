"""Whatever comes in whatever order, a turn ends, and nothing that waits is forgotten."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from onlyif.testing import extracted
from tests.engine.hire import DOWN
from tests.engine.parcel_refund import start
from tests.sizes import sizes

READINGS = {
    "more": extracted("request", requests={"refund": {"amount": 700}}),
    "rate": extracted("request", confirm="yes", requests={"rate": {}}),
    "less": extracted("correction", amount=5),
    "drop": extracted("cancel"),
    "help!!": extracted("person"),
    "why?": extracted("question"),
    "ciao": extracted("goodbye"),
}
MESSAGES = [
    *({"text": text} for text in [*READINGS, "busy", "500", "yes", "yes", "yes", "no", "3"]),
    *(
        {"kind": kind}
        for kind in ["approve", "approve", "approve", "deny", "hand_back", "hand_back", "remind"]
    ),
    {"kind": "open", "flow": "rate"},
    {"kind": "operator", "text": "Hello"},
    {"kind": "settle", "done": False},
    {"kind": "event", "name": "scan", "key": "P1", "data": {"grams": 1}},
]
FAULTS = ["stock", "book_courier", "call_off", "pay"]
moves = st.lists(st.sampled_from(MESSAGES), min_size=1, max_size=2) | st.sampled_from([*FAULTS, 1, 9])


@sizes("examples", 40, 150)
def test_no_turn_fails_and_no_deadline_or_undo_is_lost(examples):
    @settings(derandomize=True, deadline=None, max_examples=examples)
    @given(st.integers(0, 3), st.lists(moves, min_size=6, max_size=16))
    def play(lead, moves):
        asyncio.run(play_and_check(lead, moves))

    play()


async def play_and_check(lead, moves):
    busy = iter([DOWN] * 3)
    chat = start(
        extract=lambda given: (
            next(busy, extracted("other"))
            if given.message == "busy"
            else READINGS.get(given.message, extracted("other"))
        ),
        answer={"known": False, "text": ""},
    )
    working = dict(chat.fakes)
    opening = [[{"fields": {"amount": 500}}], [{"text": "yes"}], [{"kind": "approve"}]][:lead]
    for move in opening + moves:
        if isinstance(move, str):
            chat.fakes[move] = DOWN
            continue
        if isinstance(move, int):
            await chat.advance(days=move)
        else:
            for parts, reply in zip(
                move, await chat.send(*(chat.message(**parts) for parts in move)), strict=True
            ):
                assert reply.step.kind != "error", reply.problem
                assert reply.text or "kind" in parts or reply.step.name == "with_person"
        chat.fakes |= working
        if chat.conversation.request:
            assert (
                sum(
                    one.question is not None and one.question.put_in is not None
                    for one in chat.conversation.requests
                )
                <= 1
            )

    await chat.advance(days=40)
    conversation = chat.conversation
    assert conversation.handed_over or not any(
        one.status == "withdrawing" or one.schedule.due for one in conversation.requests
    )
    assert conversation.handed_over or not any(
        one.waiting and one.waiting.until for one in conversation.requests
    )
