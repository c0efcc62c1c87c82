"""What the proof learns from an awaited step, and which uses of one it refuses."""

import pytest

from onlyif.analysis import check

ABOVE = """
---
@lookup(only_if=[good])
async def history(order: Order) -> str: ...

def signed_in(customer: str | None) -> bool:
    return customer is not None

@effect(only_if=[signed_in])
async def greet(customer: str | None) -> None: ...

@effect(only_if=[confirmed("booking", "order.id")])
async def ship(order: Order) -> None: ...

@effect(only_if=[confirmed("booking", "order.number")])
async def send(order: Order) -> None: ...

async def vetted(order):
    if not good(order):
        return await ask("slot", because="no")
    return order

async def asking():
    return await ask("slot")

async def maybe_again(because: Literal["no"] | None):
    await ask("slot", because=because)
"""
BOOK = "if isinstance(await book(slot), Refused):\n    return finish('no')"
REFUSED = {
    f"slot = await ask('slot')\nawait confirm('booking', slot=state.room)\n{BOOK}": "without confirmed",
    f"slot = state.slot\nif state.a:\n    await confirm('booking', slot=slot)\n{BOOK}": "without confirmed",
    "await approval('payment', order=state.p, until=date.max)\nawait pay_out(state.p)": "without signed_off",
    "if await pay_out.attempt(state.p):\n    return finish('no')": "without signed_off",
    "if not good(state.p):\n    await ask('slot')\nawait refund(state.p)": "without good",
    "if not good(state.p):\n    await maybe_again(state.room)\nawait refund(state.p)": "without good",
    "await refund.attempt(state.p)": "goes on without asking",
    "await confirm('booking', slot=state.slot)\nif await book(state.slot):\n    pass": "without asking",
    "for _ in range(3):\n    await asking()": "Every pass of this loop",
    "await reply('no')": "no answer to wait for",
    "await confirm('booking')\nif declined('booking'):\n    return finish('no')": "Only a yes",
    "if not await confirm('booking'):\n    await finish('no')": "No path reaches",
    "await parallel(find(1), asking())": "cannot run inside parallel",
    "if state.a:\n    return instruct('no', choices=['ok'])": "Await it",
    "step = confirm('booking')\nawait step": "Only a call can be awaited",
    "if today() > date.max:\n    return finish('no')\nawait instruct('no', choices=['ok'])\n"
    "if good(state.p):\n    await refund(state.p)": "clock stands still",
    "await history(state.p)": "history can be reached without good",
    "if good(state.p):\n    await parallel(find(1), history(state.p))": "not awaited by the flow itself",
    "await confirm('booking', slot=state.q.id)\nawait ship(state.p)": "without confirmed",
    "await confirm('booking', slot=state.p.id)\nawait send(state.p)": "no typed field",
    "await remember(customer=state.slot)\nawait greet(state.customer)": "without signed_in",
    "await remember(slot='a', room='b')\nawait remember(slot='c')\nawait greet(state.room)": "signed_in",
}
SOUND = [
    "await refund(await vetted(state.p))",
    f"slot = await ask('slot')\nawait confirm('booking', slot=state.slot)\n{BOOK}",
    "if not good(state.p):\n    await finish('no')\nawait refund(state.p)",
    "if not good(state.p):\n    await ask('slot', because='no')\nawait refund(state.p)",
    "if await approval('payment', order=state.p, until=date.max):\n    await pay_out(state.p)",
    "if await refund.attempt(state.p):\n    return finish('no')",
    "for name in ('slot', 'slot'):\n    await ask(name)",
    "for slot in ('a', 'b'):\n    if declined('booking'):\n        return finish('no')\n"
    "    await confirm('booking', slot=slot)",
    "end = now()\nif await wait('scan', until=end) and good(state.p):\n    await refund(state.p)",
    "if good(state.p):\n    await history(state.p)",
    "await confirm('booking', slot=state.p.id)\nawait ship(state.p)",
    "if state.customer is None:\n    await remember(customer=await ask('slot'))\nawait greet(state.customer)",
]


@pytest.mark.parametrize("body", REFUSED)
def test_it_is_refused(write_flow, body):
    problems = check(write_flow(f"{body}\nreturn finish('done'){ABOVE}"))
    assert any(REFUSED[body] in problem.message for problem in problems), problems


@pytest.mark.parametrize("body", SOUND)
def test_it_is_proved(write_flow, body):
    assert check(write_flow(f"{body}\nreturn finish('done'){ABOVE}")) == []
