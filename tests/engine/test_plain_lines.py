"""The engine's own lines are said once, whole, and in a customer's words."""

from pydantic import Field

from onlyif import State, Step, ask, conversation, simulate


class Call(State):
    phone: str | None = Field(None, pattern=r"^\d{10}$", description="Ten digits, with no spaces.")


async def call_back(state: Call) -> Step:
    """Ask Dr. Lee to call. She does so within a day."""
    return ask("phone")


flow = conversation(wording={"phone": "Your number?"})(call_back)


async def test_a_colleague_has_your_message_is_said_once_in_each_hand_over():
    chat = simulate(flow)
    for _ in range(2):
        await chat.say("I want a person")
        replies = [await chat.say("I am out of the office") for _ in range(3)]
        assert [bool(reply.text) for reply in replies] == [True, False, False]
        assert {reply.step.name for reply in replies} == {"with_person"}
        await chat.hand_back()


def test_a_title_is_not_cut_at_an_abbreviation():
    assert flow.title == "ask Dr. Lee to call"


async def test_a_value_that_misses_its_pattern_gets_the_fields_description():
    chat = simulate(flow)
    await chat.say()
    assert "(Ten digits, with no spaces)" in (await chat.say("555 000 1111")).text
