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
