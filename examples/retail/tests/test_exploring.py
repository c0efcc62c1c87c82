from datetime import UTC, datetime
from typing import Any

from evals.retail import ACTIONS, BackEnd
from onlyif.testing import explore
from workflows.retail import retail


def a_new_shop() -> dict[str, Any]:
    shop = BackEnd(datetime.now(UTC), [])
    return {name: getattr(shop, name) for name in ACTIONS}


def test_no_story_breaks_a_promise() -> None:
    home = {"address1": "9 Ninth Street", "city": "Boston", "state": "MA", "zip": "02101"}
    counts = explore(
        retail,
        a_new_shop,
        examples={"order_id": ["#W1001", "#W1004"], "reason": ["no longer needed"], "address": [home]},
        customers=[{"customer": "c1"}],
        stories=15,
    )
    assert counts["with an effect"] > 0
