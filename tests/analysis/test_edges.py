"""Which edges `pytest --edges` asks a test for."""

import pytest

from onlyif.testing.edges import edges_of

DECLARED = "conversation(wording=WORDING | {'payment': 'Pay {order}?', 'sure': 'Sure?'})"
APPROVAL = "await approval('payment', order=state.p, until=now() + timedelta(days=2))"
PAY = f"""
    if {{condition}}:
        await confirm("sure")
        if not {APPROVAL}:
            return finish("no")
    if signed_off(state.p):
        await pay_out(state.p)
    return finish("done")
    ---
    from datetime import timedelta
"""


@pytest.fixture
def sides(write_flow):
    """The sides that need a test, of the conditions that begin with these words."""

    def of(text, beginning):
        edges = edges_of(write_flow(text, DECLARED))
        return {verdict for condition, verdict in edges if condition.label.startswith(beginning)}

    return of


@pytest.mark.parametrize("condition", ["not signed_off(state.p)", "state.a and not signed_off(state.p)"])
def test_no_test_is_asked_to_get_a_yes_from_an_approval_that_its_guard_then_skips(sides, condition):
    flow = PAY.format(condition=condition)

    assert sides(flow, "not await approval") == {True}
    assert sides(flow, "past approval") == {True, False}
    assert sides(flow, "past confirm") == {True, False}


def test_an_approval_that_no_guard_skips_needs_a_test_of_each_side(sides):
    assert sides(PAY.format(condition="state.a"), "not await approval") == {True, False}


def test_a_confirmation_that_its_guard_then_skips_needs_only_a_test_that_stops_there(sides):
    flow = """
        if not agreed(state.p):
            await confirm("payment", order=state.p)
        if agreed(state.p):
            await ship(state.p)
        return finish("done")
        ---
        def agreed(order: Order) -> bool:
            return order.id <= 500 or confirmed("payment", order)
        @effect(only_if=[agreed])
        async def ship(order: Order) -> None: ...
    """

    assert sides(flow, "past confirm") == {False}
