"""`check` refuses an undo that could never take what its effect gives it."""

import pytest

from onlyif.analysis import check


@pytest.fixture
def problems(write_flow):
    def of(returns, undo_takes):
        flow = write_flow(f"""
            return finish("no" if isinstance(await charge(5), Refused) else "done")
            ---
            from decimal import Decimal
            from typing import Any, NewType, TypedDict
            Code = NewType("Code", str)
            class Row(TypedDict):
                id: int
            @effect()
            async def give_back({undo_takes}) -> None: ...
            @effect(undo=give_back)
            async def charge(amount: int) -> {returns}: ...
        """)
        return "\n".join(map(str, check(flow)))

    return of


@pytest.mark.parametrize(
    "returns, undo_takes, told",
    [
        ("str", "result: int", "give_back takes result as int, but charge gives it str"),
        ("Order | Refused", "result: str | None", "as str | None, but charge gives it Order."),
        ("None", "result: str", "as str, but charge gives it None"),
        ("Code", "result: list[str]", "takes result as list"),
        ("Literal['a']", "result: Annotated[int, 'cents']", "takes result as int"),
        ("str", "amount: str", "give_back takes amount as str, but charge gives it int"),
    ],
)
def test_a_type_that_can_never_fit_is_refused(problems, returns, undo_takes, told):
    assert told in problems(returns, undo_takes)


@pytest.mark.parametrize(
    "returns, undo_takes",
    [
        ("str | Refused", "result: str, amount: float"),
        ("str | None", "result: str, amount: Decimal"),
        ("str", "result: Code, note: str = ''"),
        ("str", "result: Literal['a']"),
        ("Row", "result: dict[str, int]"),
        ("dict[str, int]", "result: Row"),
        ("Any", "result: int"),
        ("int", "result: Any, amount: object"),
    ],
)
def test_a_type_that_may_fit_passes(problems, returns, undo_takes):
    assert problems(returns, undo_takes) == ""
