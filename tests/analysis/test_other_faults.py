"""What else `check` finds, and the words that tell the author."""

import pytest

from onlyif.analysis import check

FAULTS = {
    ("try", "Use `prompt.attempt(...)`"): """
        try:
            await judge(state.p)
        except Exception:
            pass
        return finish("done")
    """,
    ("a loop in a sub-flow", "wait cannot be proved"): """
        await wait()
        return finish("done")
        ---
        async def wait():
            while True:
                await find(1)
    """,
    ("assigning a field", "Use `await remember(field=...)`"): """
        state.slot = "noon"
        return finish("done")
    """,
    ("await in a generator", "Write a list comprehension"): """
        total = sum((await find(n)).id for n in (1, 2))
        return finish("done")
    """,
    ("recursion", "again awaits itself"): """
        return await again()
        ---
        async def again():
            return await again()
    """,
    ("other I/O", "cannot tell what asyncio.sleep does"): """
        await asyncio.sleep(1)
        return finish("done")
    """,
    ("a lookup's bare function", "runs the body of find"): """
        await parallel(find.fn(1))
        return finish("done")
    """,
    ("remember in parallel", "remember is reached through note"): """
        await parallel(note())
        return finish("done")
        ---
        async def note():
            await remember(a=True)
    """,
    ("an effect slipped into a lambda", "above reads pay, which changes here"): """
        later = lambda: pay(state.p)
        pay = refund
        await parallel(later())
        return finish("done")
    """,
    ("a line not awaited", "Add the missing `await`"): """
        find(1)
        return finish("done")
    """,
    ("a call not awaited", "find(...) is not awaited"): """
        order = find(1)
        return finish("done")
    """,
    ("wrong arguments", "missing a required argument: 'id'"): """
        await find()
        return finish("done")
    """,
    ("Refused ignored", "book can return Refused"): """
        if not confirmed("booking", state.slot):
            return confirm("booking", slot=state.slot)
        await book(state.slot)
        return finish("done")
    """,
    ("Refused taken for false", "book can return Refused"): """
        if not confirmed("booking", state.slot):
            return confirm("booking", slot=state.slot)
        if result := await book(state.slot):
            return finish("done")
        return handoff()
    """,
    ("Refused asked too late", "book can return Refused"): """
        if not confirmed("booking", state.slot):
            return confirm("booking", slot=state.slot)
        result = await book(state.slot)
        id = result.id
        return finish("no") if isinstance(result, Refused) else finish("done")
    """,
    ("Refused asked on one branch", "book can return Refused"): """
        if not confirmed("booking", state.slot):
            return confirm("booking", slot=state.slot)
        result = await book(state.slot)
        if state.a and isinstance(result, Refused):
            return finish("no")
        return finish("done")
    """,
    ("falls off the end", "shop returns no step"): """
        if state.a:
            return finish("done")
    """,
    ("returns an order", "not known to be a step"): """
        return await find(1)
    """,
    ("no wording", "The step 'gone' has no wording"): """
        return finish("done" if state.a else "gone")
    """,
    ("no wording for because", "The step 'taken' has no wording"): """
        return ask("slot", because="taken")
    """,
    ("text may be missing", "The step 'reply' has no wording"): """
        return reply(text="Hello" if state.a else None)
    """,
    ("a name made at run time", "known only when it runs"): """
        return finish(state.slot)
    """,
    ("placeholder without a value", "has {code}, which is not a field"): """
        return finish("coded")
        ---
        WORDING["coded"] = "For {slot}: {code}"
    """,
    ("placeholder in the engine's line", "The engine says 'cancelled' itself"): """
        return finish("done")
        ---
        WORDING["cancelled"] = "Dropped {slot}"
    """,
    ("no such line of the engine's", "no line named 'engine.canceled'"): """
        return finish("done")
        ---
        WORDING["engine.canceled"] = "Dropped."
    """,
    ("no such field", "Shop has no field 'done' to ask for"): """
        return ask("done")
    """,
    ("no such path", "no field 'lines.*.size'"): """
        return ask(f"lines.{state.p.id}.size", because="no")
    """,
    ("a misspelt field", "Shop has no field 'slott'"): """
        return finish("done", when=state.slott)
    """,
    ("remembering no field", "no field 'who' to remember"): """
        await remember(who=1)
        return finish("done")
    """,
    ("asking for a trusted field", "customer is Trusted"): """
        return ask("customer", because="no")
    """,
    ("a step after a return", "No path reaches this step"): """
        return finish("no")
        return finish("done")
    """,
    ("a step behind a repeated test", "No path reaches this step"): """
        if state.slot is None:
            return finish("no")
        if state.slot is None:
            return handoff()
        return finish("done")
    """,
    ("no confirm", "No step shows these values"): """
        return finish("done") if confirmed("booking", state.slot) else finish("no")
    """,
    ("confirm shows another value", "No step shows these values"): """
        if not confirmed("booking", state.slot):
            return confirm("booking", slot=state.room)
        return finish("done")
    """,
    ("confirm in another order", "No step shows these values"): """
        if not confirmed("both", state.room, state.slot):
            return confirm("both", slot=state.slot, room=state.room)
        return finish("done")
    """,
    ("confirm hides a value", "would confirm room unseen"): """
        return confirm("booking", slot=state.slot, room=state.room)
    """,
    ("the clock in a flow", "date.today reads the machine's clock"): """
        return finish("done", day=date.today())
    """,
    ("the clock in a guard", "fresh reads the machine's clock with datetime.now"): """
        if fresh(state.p):
            await keep(state.p)
        return finish("done")
        ---
        def hour():
            return datetime.now().hour
        def fresh(order):
            return hour() < 12
        @effect(only_if=[fresh])
        async def keep(order: Order) -> None: ...
    """,
    ("the clock in a helper", "with time"): """
        return finish("done", at=stamp())
        ---
        def stamp():
            return time.time()
    """,
}


@pytest.mark.parametrize(("fault", "told"), FAULTS)
def test_a_fault_is_found(write_flow, fault, told):
    assert told in "\n".join(map(str, check(write_flow(FAULTS[fault, told]))))


# By the words that the author must be told.
ADVICE = {
    "its slot is not the value shown as slot": """
        if not approved("move", state.slot, state.room):
            return approval("move", room=state.slot, slot=state.room)
        await move(state.slot, state.room)
    """,
    "do not have slot, room in this order": """
        if not approved("move", state.room, state.slot):
            return approval("move", where=state.room, when=state.slot)
        await move(state.slot, state.room)
    """,
    'Return approval("payment", name1=order)': """
        if signed_off(state.p):
            await pay_out(state.p)
    """,
    'Return confirm("bookng")': """
        if declined("bookng"):
            return confirm("booking", slot=state.slot)
    """,
    "The guard why_not of send is declared to return": """
        if why_not(state.p):
            await send(state.p)
        ---
        def why_not(order) -> str | None: ...
        @effect(only_if=[why_not])
        async def send(order: Order) -> None: ...
    """,
    "the undo of send, reaches refund": """
        await send(state.p)
        ---
        @effect()
        async def unsend(order: Order) -> None:
            await refund.fn(order)
        @effect(undo=unsend)
        async def send(order: Order) -> None: ...
    """,
    "send can return Refused": """
        for order in state.lines:
            result = await send(order)
        if isinstance(result, Refused):
            return finish("no")
        ---
        @effect()
        async def send(order: Order) -> None | Refused: ...
    """,
    "The wording of 'keys.wait' has {code}": """
        if state.a:
            return wait("keys")
        ---
        WORDING["keys.wait"] = "Waiting for {code}."
    """,
    "would confirm slot unseen": """
        if state.a:
            return confirm("booking", slot=state.slot)
        ---
        WORDING["booking.again"] = "Well?"
    """,
    "no field 'rooom' to ask for": """
        for name in ("slot", "rooom"):
            if state.a:
                continue
            if not getattr(state, name, None):
                return ask(name)
    """,
    "Put `return` before it": """
        if state.slot is None:
            ask("slot")
    """,
    "state.lines in place would not be kept": """
        state.lines.append(state.p)
    """,
    "make it an effect": """
        time.sleep(1)
    """,
    "sorry cannot be proved, since it has a `while` loop": """
        if state.a:
            return sorry()
        ---
        def sorry():
            while True:
                return finish("no")
    """,
}


@pytest.mark.parametrize("told", ADVICE)
def test_the_author_is_told(problems, told):
    assert told in "\n".join(problems(ADVICE[told]))


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        ("orders_of", None),
        ("prices", None),
        ("find", "named like a Trusted field (customer)"),
        ("refund", "not a lookup"),
        ("good", "not a lookup"),
        ("peek", "reaches refund"),
    ],
)
def test_the_model_may_read_only_this_customers_records_or_public_ones(problems, entry, told):
    lookups = """
        ---
        @lookup
        def orders_of(customer: str, year: int) -> list[Order]: ...
        @lookup(public=True)
        async def prices() -> list[int]: ...
        @lookup(public=True)
        async def peek() -> None:
            await refund.fn(Order())
    """
    found = problems(lookups, f"conversation(wording=WORDING, may_read=[{entry}])")

    assert [told in problem for problem in found] == ([True] if told else [])
