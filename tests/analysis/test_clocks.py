"""The refusal of a stopped test of the clock names that test, and its advice works."""

from onlyif.analysis import check

BELOW = """
        await note(fee)
        await wait("scan")
        await note(0)
        return finish("done")
        ---
        WORDING["scan"] = "I'll wait."

        @effect(stands=True)
        async def note(fee: int) -> None: ...

        def late_fee() -> int:
            return 5 if now().hour > 17 else 0
"""


def test_the_test_that_has_stopped_is_named_with_its_line(write_flow):
    body = """
        fee = 0
        if state.a:
            if now().hour < 7:
                return finish("no")
            return finish("done")
        if now().hour > 17:
            fee = 5"""
    [problem] = check(write_flow(body + BELOW))

    [place] = [place for place, _ in problem.path if place.text == "if now().hour > 17:"]
    assert f"has ended: `now().hour > 17` at {place}." in problem.message


def test_a_value_may_be_worked_out_from_the_clock_in_a_plain_function(write_flow):
    assert check(write_flow("\n        fee = late_fee()" + BELOW)) == []
