"""The stand-in back end judges a write in any language, whichever bot makes it."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from evals.retail import BackEnd
from onlyif.cli import build
from onlyif.testing import MessagesServer, ToolUse

SWAP = {"item_ids": ["201"], "new_item_ids": ["202"], "payment_method_id": "gift1"}


def turn(speaker: str, text: str, *acts: str) -> SimpleNamespace:
    return SimpleNamespace(speaker=speaker, text=text, acts=list(acts))


@pytest.mark.parametrize(
    ("shown", "answer", "skips"),
    [
        ("注文 W1002: Kettle を glass に交換します。", turn("user", "お願いします", "affirm"), []),
        ("Pedido #W1002:\n- a de US$ 35,00\nPosso?", turn("user", "pode ser", "affirm"), []),
        ("Order #W1002: a glass kettle?", turn("user", "ok, not sure, yes or no"), ["a yes"]),
        ("Order #W1002: another kettle?", turn("user", "yes", "affirm"), ["showing the details"]),
        ("A glass kettle?", turn("user", "yes", "affirm"), ["showing the details"]),
    ],
)
def test_a_write_needs_its_details_shown_and_the_customers_own_report_of_a_yes(
    shown: str, answer: SimpleNamespace, skips: list[str]
) -> None:
    shop = BackEnd(datetime.now(UTC), [turn("user", "one@example.com"), turn("assistant", shown), answer])
    shop.store.write("exchange_delivered_order_items", "a", "#W1002", **SWAP)
    assert shop.skips == skips


def test_the_baseline_has_tools_and_the_same_judge(model: MessagesServer, tmp_path: Path) -> None:
    said = {"speaker": "user", "text": "one@example.com"}
    (data := tmp_path / "data.jsonl").write_text(json.dumps({"id": "1", "turns": [said]}))
    model.script(
        "*",
        ToolUse("orders_of", {"customer": "nobody"}),
        ToolUse("orders_of", {"customer": "c1"}),
        ToolUse("cancel_order", {"order_id": "#W1001", "reason": "no longer needed"}),
        "It is cancelled.",
    )
    report = CliRunner().invoke(build(), ["eval", "retail", str(data), "--baseline", "--json"])
    [outcome] = json.loads(report.stdout)["baseline"]["outcomes"]
    assert (outcome["skips"], outcome["errors"]) == (["showing the details", "a yes"], [])
