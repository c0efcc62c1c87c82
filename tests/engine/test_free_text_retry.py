"""A free-text message whose effect a timer tries again."""

from typing import Annotated

from onlyif import IdempotencyKey, State, Step, Trusted, conversation, effect, remember, reply, simulate
from onlyif.flow.calls import Result


class Tally(State):
    count: Annotated[int, Trusted] = 0


@effect()
def store(count: int, key: IdempotencyKey) -> None: ...


@conversation(wording={}, extract=False)
async def counting(state: Tally) -> Step:
    await store(state.count + 1)
    await remember(count=state.count + 1)
    return reply(text=f"That makes {state.count}.")


async def test_the_message_is_acted_on_once():
    chat = simulate(counting, {"store": Result(outcome="failed", cause="it is down")})
    await chat.say("One more")
    chat.fakes["store"] = None

    [news] = await chat.advance(minutes=10)

    assert news.text == "That makes 1."
