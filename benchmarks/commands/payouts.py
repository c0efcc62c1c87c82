"""A flow that stops at each thing that an operator can be asked for. It joins the samples' flows."""

from typing import Annotated

from onlyif import (
    IdempotencyKey,
    State,
    Step,
    Trusted,
    approval,
    conversation,
    declined,
    delivery,
    effect,
    finish,
    reply,
    wait,
)

WORDING = {
    "noted": "Noted.",
    "manager": "A manager has to approve {amount}.",
    "director": "A director has to approve {amount}.",
    "invoice": "The invoice has not come yet.",
    "paid": "Paid.",
}


class Payout(State):
    # Each new note is a turn, which makes the conversation as long as it has to be.
    note: Annotated[int | None, Trusted] = None
    amount: Annotated[int | None, Trusted] = None


@effect()
async def pay_out(amount: int) -> None:
    raise ConnectionResetError("The bank did not answer, so an operator has to settle this.")


@delivery
async def write_to_payee(id: str, text: str, key: IdempotencyKey) -> None:
    """Nobody reads it."""


@conversation(wording=WORDING, events={"invoice": str}, deliver=write_to_payee)
async def payouts(state: Payout) -> Step:
    """Pay a supplier."""
    if state.amount is None:
        return reply("noted")
    if not declined("manager"):
        await approval("manager", amount=state.amount)
    await approval("director", amount=state.amount)
    await wait("invoice")
    await pay_out(state.amount)
    return finish("paid")
