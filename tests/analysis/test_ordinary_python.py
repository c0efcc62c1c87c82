"""Loops, local lists, sums and approvals: each sound way to write them, beside its unsound twins."""

import pytest

from onlyif import simulate

SOUND = {
    "each item tested": """
        for order in state.lines:
            if not good(order):
                continue
            await refund(order)
    """,
    "all tested, then all refunded": """
        for order in state.lines:
            if not good(order):
                return finish("no")
        for number, order in enumerate(sorted(state.lines, key=lambda one: one.id), 1):
            await refund(order)
    """,
    "all": """
        if all(good(order) for order in state.lines):
            for order in state.lines:
                await refund(order)
    """,
    "not any, in a helper": """
        if not spoiled(state.lines):
            done = [await refund(order) for order in state.lines]
        ---
        def spoiled(orders):
            return any([not good(order) for order in orders])
    """,
    "none left over": """
        bad = [order.id for order in state.lines if not good(order)]
        if bad:
            return finish("no", ids=bad)
        for order in state.lines:
            await refund(order)
    """,
    "filtered twice": """
        orders = [await find(n) for n in range(3)]
        fine = [order for order in orders if good(order)]
        for order in [order for order in fine if order.items]:
            await refund(order)
    """,
    "gathered in a loop": """
        fine, other = [], []
        for line in state.lines:
            order = await find(line.id)
            if good(order):
                fine.append(order)
            else:
                other.append(order.id)
        for order in fine:
            await refund(order)
    """,
    "map, filter and zip": """
        for order in filter(good, state.lines):
            await refund(order)
        if all(map(good, state.lines)):
            for order, item in zip(state.lines, state.p.items):
                await refund(order)
    """,
    "some of those that passed": """
        fine = sorted((order for order in state.lines if good(order)), key=lambda order: order.id)
        if len(fine) == 0:
            return finish("no")
        for order in [fine[0], max(fine, key=lambda order: order.id)]:
            await refund(order)
        for order in fine[1:]:
            await refund(order)
    """,
    "grouping": """
        if good(state.p):
            by_id, by_size = defaultdict(list), {}
            for order in state.lines:
                by_id[order.id].append(order)
                by_size.setdefault(len(order.items), []).append(order)
            await refund(state.p)
        ---
        from collections import defaultdict
    """,
    "next": """
        order = next((order for order in state.lines if good(order)), None)
        if order is not None:
            await refund(order)
    """,
    "a helper with no types that shares out": """
        if good(state.p) and shares(state.p.id, [1, 2]):
            await refund(state.p)
        ---
        def shares(total, limits):
            parts, left = {}, total
            for limit in limits:
                parts[limit] = min(limit, left)
                left -= parts[limit]
            return parts
    """,
    "questions from a dict, and the same methods twice": """
        for name, value in {"slot": state.slot, "room": state.room}.items():
            if value is None:
                return ask(name, because="no")
        if open_at(state.slot.strip().lower()):
            await hold(state.slot.strip().lower())
    """,
    "the first that fits": """
        for order in state.lines:
            if good(order):
                break
        else:
            return finish("no")
        await refund(order)
    """,
    "a table of rules": """
        for rule, why in RULES:
            if not rule(state.p):
                return finish(why)
        await refund(state.p)
        ---
        RULES = [(lambda order: order.id, "done"), (good, "no")]
    """,
    "a guard from before the loop, and a tally": """
        if not good(state.p):
            return finish("no")
        total, seen, names, text = state.q.id, {}, set(), ""
        for line in state.lines:
            order = await find(line.id)
            total += order.id * 2
            total -= line.id
            seen[line.id] = seen.get(line.id, 0) + 1
            names |= set(order.items)
            text += f"{order.id}, "
            logging.getLogger("shop").info("saw %s", order.id)
            await refund(state.p)
    """,
    "a helper that adds up": """
        if good(state.p) and weight(state.p, 2):
            await refund(state.p)
        ---
        def weight(order: Order, extra: int) -> int:
            total = order.id
            for item in order.items:
                total += extra
            return total
    """,
    "a reason kept from any pass": """
        why = None
        for order in state.lines:
            if not order.items:
                why = "no"
        if why:
            return finish(why)
    """,
    "a helper that loops and returns a step": """
        if step := missing(state):
            return step
        ---
        WORDING |= {"room": "Where?", "lines.*.items": "Which?", "p.id": "Number?", "p.items": "What?"}
        def missing(state):
            for name in ["slot", "room"]:
                if getattr(state, name) is None:
                    return ask(name)
            for part in ("id", "items"):
                if not getattr(state.p, part):
                    return ask("p." + part)
            for n, line in enumerate(state.lines):
                path = f"lines.{n}.items"
                if not line.items:
                    return ask(path)
    """,
    "the first missing field": """
        missing = [name for name in NEEDED if getattr(state, name) is None]
        if missing:
            return ask(missing[0])
        if name := next((name for name in NEEDED if not getattr(state, name)), None):
            return ask(name)
        ---
        NEEDED, WORDING["room"] = ("slot", "room"), "Where?"
    """,
    "a name from a table or a Literal": """
        if state.a:
            return finish(OUTCOMES[state.slot])
        if state.b:
            return finish(await outcome())
        ---
        OUTCOMES = {"noon": "done", "night": "no"}
        @lookup
        def outcome() -> Literal["done", "no"]: ...
    """,
    "the same sum twice": """
        ids = [order.id for order in state.lines]
        if open_at(label(sum(ids))):
            await hold(label(sum(ids)))
        ---
        def label(total):
            return f"slot {round(total)}"
    """,
    "assert and raise": """
        assert state.slot is not None, "asked above"
        if not good(state.p):
            raise ValueError("unheard of")
        await refund(state.p)
    """,
    "a lookup that may stay unavailable": """
        order = await find.attempt(1)
        if isinstance(order, Failed) or spending_left() < 1:
            return handoff()
        if good(order):
            await refund(order)
    """,
    "the guard that asks for an approval": """
        if declined("payment"):
            return finish("no", undo=True)
        if not signed_off(state.p):
            return approval("payment", order=state.p)
        await pay_out(state.p)
    """,
    "one yes for every item, though some are refused and the last is remembered": """
        if not confirmed("all", state.lines):
            return confirm("all", lines=state.lines)
        for order in state.lines:
            if isinstance(await call_off(order), Refused):
                continue
            await remember(q=order)
        ---
        WORDING["all"] = "Cancel {lines}?"
        @effect(only_if=[confirmed("all")])
        async def call_off(order: Order) -> None | Refused: ...
    """,
    "that guard's parts": """
        for order in state.lines:
            if order.id > 500 and not approved("payment", order):
                return approval("payment", order=order)
            await pay_out(order)
    """,
    "that guard's helper": """
        if large(state.p) and not approved("payment", state.slot, state.p):
            return approval("payment", slot=state.slot, order=state.p)
        await send(state.p)
        ---
        def large(order):
            return len(order.items) > 5
        def allowed(order) -> bool:
            if not large(order):
                return True
            return bool(approved("payment", order))
        @effect(only_if=[allowed])
        def send(order: Order, pool: list = provided(list)) -> None: ...
    """,
    "keywords in another order than the parameters": """
        if not approved("move", state.room, state.slot):
            return approval("move", room=state.room, slot=state.slot)
        if event("keys", state.room) is None:
            return wait("keys", state.room, until=now())
        await move(state.slot, state.room)
    """,
    "values in order, under other names": """
        if not approved("move", state.slot, state.a, state.room):
            return approval("move", when=state.slot, urgent=state.a, where=state.room)
        await move(state.slot, state.room)
    """,
}

SKIPS = {
    "only the last item tested": """
        for order in state.lines:
            ok = good(order)
        for order in state.lines:
            if ok:
                await refund(order)
    """,
    "the previous item's verdict": """
        ok = False
        for order in state.lines:
            if ok:
                await refund(order)
            ok = good(order)
    """,
    "a value that takes three passes to arrive": """
        x = y = z = state.p
        if good(x):
            for order in state.lines:
                await refund(x)
                x, y, z = y, z, order
    """,
    "changed at the end of a pass": """
        order = await find(1)
        if good(order):
            for line in state.lines:
                await refund(order)
                order.items.clear()
    """,
    "remembered at the end of a pass": """
        if good(state.p):
            for line in state.lines:
                await refund(state.p)
                await remember(p=line)
    """,
    "the loop may not run": """
        for line in state.lines:
            if not good(state.p):
                return finish("no")
        await refund(state.p)
    """,
    "the testing stops early": """
        for order in state.lines:
            if good(order):
                break
            return finish("no")
        for order in state.lines:
            await refund(order)
    """,
    "the outer item tested": """
        for order in state.lines:
            for other in state.lines:
                if good(order):
                    await refund(other)
    """,
    "any": """
        if any(good(order) for order in state.lines):
            for order in state.lines:
                await refund(order)
    """,
    "only some of them tested": """
        if all(good(order) for order in state.lines if order.items):
            for order in state.lines:
                await refund(order)
    """,
    "tested once for each of no items": """
        if all(good(order) for order in state.lines for item in order.items):
            for order in state.lines:
                await refund(order)
    """,
    "a dict's keys tested, and a value used": """
        table = {n: state.q for n in state.lines}
        if all(good(key) for key in table):
            await refund(table[state.p])
    """,
    "the shorter of two lists tested": """
        if all(good(order) for order, item in zip(state.lines, state.p.items)):
            for order in state.lines:
                await refund(order)
    """,
    "a group that is another value's list": """
        groups = {}
        for order in state.lines:
            if good(state.p):
                groups.setdefault(1, []).append(order)
                await refund(state.p)
            groups[1] = state.p.items
    """,
    "a slice tested": """
        if all(map(good, state.lines[:1])):
            await refund(state.lines[-1])
    """,
    "a default in place of one that passed": """
        await refund(max([order for order in state.lines if good(order)], default=state.p))
    """,
    "added after the filter": """
        fine = [order for order in state.lines if good(order)]
        fine.append(state.p)
        for order in fine:
            await refund(order)
    """,
    "gathered into a list that was not empty": """
        fine = [state.p]
        for order in state.lines:
            if good(order):
                fine.append(order)
        for order in fine:
            await refund(order)
    """,
    "gathered in two ways": """
        fine = []
        for order in state.lines:
            if good(order):
                fine.append(order)
            fine += [state.p]
        for order in fine:
            await refund(order)
    """,
    "added to a written list while it is gone through": """
        orders = [state.p]
        same = orders
        if good(state.p):
            for order in orders:
                await refund(order)
                same.append(state.q)
    """,
    "a local list changed under another name": """
        slots = []
        other = slots
        if open_at(other):
            slots.append("night")
            await hold(other)
    """,
    "a local list inside another": """
        inner, outer = [], []
        outer.append(inner)
        if open_at(outer):
            inner += ["night"]
            await hold(outer)
    """,
    "a local list inside a looked-up value": """
        inner, order = [], await find(1)
        order.items.append(inner)
        if good(order):
            inner.append("more")
            await refund(order)
    """,
    "the state inside a local list": """
        held = []
        held.append(state)
        if good(held[0].p):
            await remember(p=state.q)
            await refund(held[0].p)
    """,
    "text added to a list": """
        order = await find(1)
        items = order.items
        if good(order):
            items += "abc"
            await refund(order)
    """,
    "a list that a helper extends": """
        order = await find(1)
        if good(order):
            pad(order)
            await refund(order)
        ---
        def pad(order: Order):
            items = order.items
            items += order.items
    """,
    "added to after the test": """
        slot = state.slot or ""
        if open_at(slot):
            slot += "night"
            await hold(slot)
    """,
    "a function that counts its calls": """
        if open_at(ticket()):
            await hold(ticket())
        ---
        numbers = iter(range(9))
        def ticket():
            return next(numbers)
    """,
    "a generator read twice": """
        ids = (order.id for order in state.lines)
        if open_at(sum(ids)):
            await hold(sum(ids))
    """,
    "asserted": """
        assert good(state.p)
        await refund(state.p)
    """,
    "in what is raised": """
        if state.a:
            raise ValueError(await refund(state.p))
    """,
    "a higher limit than the guard's": """
        if state.p.id > 900 and not approved("payment", state.p):
            return approval("payment", order=state.p)
        await pay_out(state.p)
    """,
    "another order approved": """
        if not approved("payment", state.q):
            return approval("payment", order=state.q)
        await pay_out(state.p)
    """,
    "confirmed by the customer instead": """
        if not confirmed("payment", state.p):
            return confirm("payment", order=state.p)
        await pay_out(state.p)
        ---
        WORDING["payment"] = "Pay {order}?"
    """,
    "not yet declined": """
        if declined("payment") or state.a:
            return approval("payment", order=state.p)
        await pay_out(state.p)
    """,
    "sets, of which neither need hold the other": """
        if not set(state.p.items) > set(state.q.items) or approved("payment", state.p):
            await swap(state.p, state.q)
        if state.a:
            return approval("payment", order=state.p)
        ---
        def covered(old, new):
            return set(old.items) <= set(new.items) or approved("payment", old)
        @effect(only_if=[covered])
        async def swap(old: Order, new: Order) -> None: ...
    """,
}


@pytest.mark.parametrize("way", SOUND)
def test_sound_code_is_proved(problems, way):
    assert problems(SOUND[way]) == []


@pytest.mark.parametrize("how", SKIPS)
def test_its_unsound_twin_is_refused(problems, how):
    [problem] = problems(SKIPS[how])
    assert "can be reached without" in problem


async def test_the_engine_runs_what_the_proof_accepts_and_only_the_large_order_waits(write_flow):
    flow = write_flow(SOUND["that guard's parts"] + '    return finish("done")')
    paid = []
    chat = simulate(flow, {"pay_out": lambda order: paid.append(order.id)})

    said = await chat.say(set={"lines": [{"id": 100}, {"id": 900}, {"id": 200}]})
    assert (said.step.kind, paid) == ("approval", [100])
    await chat.approve()
    assert paid == [100, 900, 200]
