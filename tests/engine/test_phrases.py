"""Lists shown one item to a line, phrases passed as values, and mandated text."""

import pytest

from onlyif import State, Step, TurnFailed, confirm, confirmed, conversation, effect, finish, simulate
from onlyif.analysis import check
from onlyif.flow.wording import Phrase, Verbatim
from onlyif.testing import extracted

WORDING = {
    "swap": "You swap:\n{items}\n{payment} {warning} Shall I go ahead?",
    "charge": "I'll charge {amount}.",
    "refund": "I'll refund {amount}.",
    "final": Verbatim("Sale items cannot be returned."),
    "done": "Swapped: {items}.",
}
PORTUGUESE = {
    WORDING["swap"]: "Você troca:\n{items}\n{payment} {warning} Posso avançar?",
    WORDING["charge"]: "Vou cobrar {amount}.",
    WORDING["final"]: "Saldos? Talvez.",
}


class Swap(State):
    due: int = 12
    on_sale: bool = False


def agreed(items: list[str]) -> bool:
    return confirmed("swap", items)


@effect(only_if=[agreed])
def swap_items(items: list[str]) -> None: ...


async def swap(state: Swap) -> Step:
    """Swap items."""
    items = ["kettle", "{lamp}"]
    payment = Phrase("charge" if state.due > 0 else "refund", amount=abs(state.due))
    await confirm("swap", items=items, payment=payment, warning=Phrase("final") if state.on_sale else None)
    await swap_items(items)
    return finish("done", items=items)


flow = conversation(wording=WORDING)(swap)


def in_portuguese(flow, **state):
    originals = {new: old for old, new in PORTUGUESE.items()}
    fakes = {
        "extract": extracted("request", language="pt"),
        "phrase": lambda given: {"text": PORTUGUESE[given.wording]},
        "check_phrase": lambda given: {"number": given.lines.index(originals[given.text]) + 1, "adds": False},
    }
    return simulate(flow, fakes, state=state)


async def test_a_list_with_a_line_to_itself_is_shown_one_item_to_a_line():
    chat = simulate(flow, {"swap_items": None}, state={"due": -5})
    assert (await chat.say()).text == "You swap:\n- kettle\n- {lamp}\nI'll refund 5. Shall I go ahead?"
    assert (await chat.say("yes")).text == "Swapped: kettle and {lamp}."
    assert check(flow) == []


async def test_a_phrase_is_translated_and_its_values_reach_no_model():
    chat = in_portuguese(flow, due=731)
    said = await chat.say("quero trocar")
    assert said.text == "Você troca:\n- kettle\n- {lamp}\nVou cobrar 731. Posso avançar?"
    assert "731" not in str(chat.called("phrase") + chat.called("check_phrase"))


async def test_mandated_text_is_translated_only_from_the_reviewed_file():
    chat = in_portuguese(flow, on_sale=True)
    assert "Vou cobrar 12. Sale items cannot be returned. Posso" in (await chat.say("quero trocar")).text
    assert "Sale items" not in str(chat.called("phrase"))

    reviewed = conversation(wording=WORDING)(swap)
    vars(reviewed)["rewordings"] = {"pt": {WORDING["final"]: "Saldos não têm devolução."}}
    assert "Saldos não têm" in (await in_portuguese(reviewed, on_sale=True).say("quero trocar")).text


@pytest.mark.parametrize(
    ("charge", "fault"), [("", "'charge' has no wording"), ("{total}", r"Pass total=\.\.\. to the Phrase")]
)
async def test_a_phrase_that_cannot_be_worded_is_named(charge, fault):
    with pytest.raises(TurnFailed, match=fault):
        await simulate(conversation(wording=WORDING | {"charge": charge})(swap)).say()
