import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest
from typer.testing import CliRunner

from activities import shop
from evals.retail import ACTIONS, BackEnd
from onlyif import Client, Refused, simulate
from onlyif.cli import build
from onlyif.testing import extracted
from onlyif.testing.messages import MessagesServer
from workflows.retail import retail

HOME = {"address1": "9 Ninth Street", "city": "Boston", "state": "MA", "zip": "02101"}
# For each kind of write: a flow, its values, and the write that they come to.
WRITES: list[tuple[str, dict[str, Any], str, dict[str, Any]]] = [
    (
        "cancel",
        {"order_id": "#W1004", "reason": "no longer needed"},
        "cancel_pending_order",
        {"reason": "no longer needed"},
    ),
    (
        "order_address",
        {"order_id": "#W1001", "address": HOME},
        "modify_pending_order_address",
        HOME | {"address2": "", "country": "USA"},
    ),
    (
        "default_address",
        {"address": HOME},
        "modify_user_address",
        HOME | {"address2": "", "country": "USA", "user_id": "c1"},
    ),
    (
        "order_payment",
        {"order_id": "#W1001", "method": "PayPal"},
        "modify_pending_order_payment",
        {"payment_method_id": "paypal1"},
    ),
    (
        "return_items",
        {"order_id": "#W1005", "items": ["102", "102/2"], "method": "original"},
        "return_delivered_order_items",
        {"item_ids": ["102", "102"], "payment_method_id": "paypal1"},
    ),
    (
        "change_items",
        {"order_id": "#W1001", "new_items": ["201>202"], "method": "gift card"},
        "modify_pending_order_items",
        {"item_ids": ["201"], "new_item_ids": ["202"], "payment_method_id": "gift1"},
    ),
    (
        "change_items",
        {"order_id": "#W1002", "items": ["101"], "new_items": ["101>103"], "method": "original"},
        "exchange_delivered_order_items",
        {"item_ids": ["101"], "new_item_ids": ["103"], "payment_method_id": "card1"},
    ),
]


class Chat:
    """A conversation on a copy of the sample shop. A scripted model reads what `asks` and `gives` say."""

    def __init__(self, customer: str | None = "c1", back_end: BackEnd | None = None, **fakes: Any) -> None:
        self.shop, self.reading = back_end or new_shop(), extracted()
        real = {name: getattr(self.shop, name) for name in ACTIONS}
        model = {"extract": lambda _: self.reading, "pick": {"numbers": []}}
        self.bot = simulate(retail, real | model | fakes, state={"customer": customer} if customer else {})

    async def asks(self, flow: str, **values: Any) -> Any:
        self.reading = extracted("request", requests={flow: values})
        return await self.bot.say("a request")

    async def gives(self, **values: Any) -> Any:
        self.reading = extracted(**values)
        return await self.bot.say("an answer")


def new_shop() -> BackEnd:
    return BackEnd(datetime.now(UTC), [])


def labels(reply: Any) -> list[str]:
    return [line.partition(" ")[2] for line in reply.text.splitlines() if line[0].isdigit()]


@pytest.mark.parametrize(("flow", "values", "write", "arguments"), WRITES)
async def test_each_write_needs_a_sign_in_and_a_yes(
    flow: str, values: Any, write: str, arguments: Any
) -> None:
    chat, expected = Chat(None), new_shop()
    assert (await chat.asks(flow, **values)).step.name == "email" and not chat.bot.called("orders_of")
    assert (await chat.bot.say("ONE@example.com")).step.kind == "confirm"
    assert chat.shop.end_state() == expected.end_state()
    assert (await chat.bot.say("yes")).step.kind == "finish"
    assert expected.write(write, arguments | {"order_id": values.get("order_id", "")}) is None
    assert chat.shop.end_state() == expected.end_state() != new_shop().end_state()


@pytest.mark.parametrize(("flow", "values"), [write[:2] for write in WRITES])
async def test_the_back_end_may_refuse(flow: str, values: Any) -> None:
    chat = Chat(**dict.fromkeys(ACTIONS[5:], Refused("it has just shipped")))
    await chat.asks(flow, **values)
    assert (await chat.bot.say("yes")).step.name == "changed"


async def test_what_is_missing_is_asked_for() -> None:
    for flow, values, name in [
        ("cancel", {"order_id": "#W1001"}, "reason"),
        ("order_address", {"order_id": "#W1001"}, "address"),
        ("default_address", {}, "address"),
        ("return_items", {}, "order_id"),
        ("return_items", {"order_id": "#W1002"}, "items"),
        (
            "change_items",
            {"order_id": "#W1002", "items": ["101", "201"], "new_items": ["101>102"]},
            "new_items",
        ),
    ]:
        assert (await Chat().asks(flow, **values)).step.name == name


async def test_wrong_zip_codes_lock_a_name_across_conversations() -> None:
    chat = Chat(None)
    assert (await chat.gives(name=" sample  ONE")).step.name == "zip"
    assert (await chat.bot.say("10001")).step.name == "menu"
    for zip in [*(f"2222{n}" for n in range(shop.MAX_GUESSES)), "10001"]:
        assert "can't find" in (await Chat(None, chat.shop).gives(name="Sample One", zip=zip)).text
    chat.shop.store.db.execute("UPDATE guesses SET at = at - 3601")
    assert (await Chat(None, chat.shop).gives(name="Sample One", zip="10001")).step.name == "menu"


@pytest.mark.parametrize("flow", ["cancel", "order_address", "order_payment", "return_items", "change_items"])
async def test_a_shipped_order_and_another_customers_are_out_of_reach(flow: str) -> None:
    for order in ("#W1003", "#W2001", "#W2002"):
        reply = await Chat().asks(flow, order_id=order)
        assert reply.step.name == "order_id" and order not in reply.text
    assert (await Chat("c3").asks(flow)).step.name == "no_order"


async def test_only_what_the_policy_allows_is_offered() -> None:
    refund = await Chat().asks("return_items", order_id="#W1002", items=["301"], method="PayPal")
    assert labels(refund) == ["Visa ending in 4242", "gift card"]
    dear = await Chat().asks("change_items", order_id="#W1001", new_items=["201>203"], method="gift card")
    assert labels(dear) == ["Visa ending in 4242", "PayPal"]
    kettles = await Chat().asks("change_items", order_id="#W1001", new_items=["201>103"])
    assert labels(kettles) == ["Kettle (material: glass), $35.00", "Kettle (material: copper), $95.00"]
    assert (await Chat().asks("change_items", order_id="#W1004")).step.name == "no_stock"
    assert (await Chat("c2").asks("order_payment", order_id="#W2001")).step.name == "no_method"


async def test_some_of_the_items_may_stay_as_they_are() -> None:
    both = {"order_id": "#W1002", "items": ["101", "201"], "method": "original"}
    reply = await Chat().asks("change_items", new_items=["101>101", "201>202"], **both)
    assert reply.text.splitlines() == [
        "I can swap this in order #W1002:",
        "- Kettle, now $35.00: material steel → glass",
        "Refund: $5.00 (Visa ending in 4242)",
        "Its other items can't be sent back later. Shall I go ahead?",
    ]
    assert (
        await Chat().asks("change_items", new_items=["101>101", "201>201"], **both)
    ).step.name == "all_kept"


async def test_the_items_are_shown_before_the_question_of_how_to_pay() -> None:
    reply = await Chat().asks("change_items", order_id="#W1001", new_items=["201>203"])
    assert reply.step.name == "method"
    assert "- Kettle, now $95.00: material steel → copper\nCharge: $55.00\nWhich payment method" in reply.text


async def test_a_refund_goes_to_the_original_method_unless_another_is_named() -> None:
    chat = Chat()
    reply = await chat.asks("return_items", order_id="#W1002", items=["301"])
    assert reply.step.kind == "confirm" and "$30.00 (Visa ending in 4242)" in reply.text
    assert "$30.00 (gift card)" in (await chat.gives(method="gift card")).text


async def test_a_refund_that_can_go_only_one_way_needs_one_yes() -> None:
    chat = Chat("c2", pick={"numbers": [], "why": "It can go only to PayPal."})
    reply = await chat.asks("return_items", order_id="#W2002", method="my Amex")
    assert reply.step.kind == "confirm" and reply.text.startswith("It can go only to PayPal.")
    assert (await chat.bot.say("yes")).effects == ["request_return"]


async def test_a_refusal_to_charge_gives_the_amount_and_the_balance() -> None:
    chat = Chat()
    profile = await chat.shop.profile_of(customer="c1")
    chat = Chat(profile_of=profile.model_copy(update={"methods": profile.methods[2:]}))
    reply = await chat.asks("change_items", order_id="#W1001", new_items=["201>203"])
    assert reply.step.name == "no_method" and "$55.00" in reply.text and "$35.00" in reply.text


async def test_a_pending_order_cannot_be_returned_but_can_be_cancelled() -> None:
    reply = await Chat().asks("return_items", order_id="#W1001")
    assert reply.step.name == "not_shipped" and "cancel" in reply.text


async def test_an_address_is_not_changed_to_itself() -> None:
    same = {"address1": "1 First Street", "city": "New York", "state": "NY", "zip": "10001"}
    assert (await Chat().asks("default_address", address=same)).step.name == "lives_there"
    assert (await Chat().asks("order_address", order_id="#W1001", address=same)).step.name == "goes_there"


async def test_stock_is_told_without_a_sign_in() -> None:
    chat = Chat(None, answer={"known": True, "text": "We have {count(r1)}."})
    chat.reading = extracted("question", asks="How many?", reads={"in_stock": {"product": "kettle"}})
    assert "We have 3." in (await chat.bot.say("How many kettles are there?")).text


async def test_an_item_from_another_order_can_be_added_to_a_return() -> None:
    shares = [{"field": "items", "value": f'["{id}"]', "number": n} for n, id in ((2, "301"), (4, "102"))]
    chat = Chat(pick={"numbers": [2, 4], "each": True, "values": shares})
    await chat.asks("return_items", order_id="#W1002", items=["301"])
    reply = await chat.gives(items=["301", "a large T-shirt"], order_id="those with the lamp and the T-shirt")
    assert "Desk Lamp" in reply.text and "#W1005" in reply.text
    assert [(await chat.bot.say("yes")).effects for _ in range(2)] == [["request_return"]] * 2


async def test_only_the_warnings_that_apply_are_given() -> None:
    everything = await Chat().asks("return_items", **WRITES[4][1])
    assert everything.text.endswith(")\nShall I go ahead?")
    pending = await Chat().asks("change_items", **WRITES[5][1])
    assert "can't be changed or cancelled" in pending.text
    chat = Chat()
    await chat.asks("cancel", **WRITES[0][1])
    assert (await chat.bot.say("yes")).text.endswith("is back on your gift card.")


async def test_the_address_is_changed_before_a_swap_locks_the_order() -> None:
    chat = Chat()
    chat.reading = extracted(
        "request", requests={flow: values for flow, values, _, _ in (WRITES[5], WRITES[1])}
    )
    await chat.bot.say("a glass kettle, to my new home")
    assert [(await chat.bot.say("yes")).effects[-1] for _ in range(2)] == ["redirect_order", "swap_items"]
    assert "#W1001" not in (await chat.asks("cancel")).text
    assert chat.shop.end_state()["c1"]["payment_methods"]["gift1"]["balance"] == 40


def test_the_back_end_acts_once_and_wholly() -> None:
    back_end, reason = new_shop(), {"reason": "no longer needed"}
    assert back_end.store.write("modify_pending_order_payment", "a", "#W1001", payment_method_id="gift1")
    assert back_end.end_state() == new_shop().end_state()
    results = [back_end.store.write("cancel_pending_order", key, "#W1004", **reason) for key in "aab"]
    assert results == [None, None, Refused("the order is not pending")]
    assert back_end.end_state()["c1"]["payment_methods"]["gift1"]["balance"] == 65


def test_the_judge_sees_a_write_against_the_policy() -> None:
    back_end = new_shop()
    back_end.store.write("cancel_pending_order", "a", "#W1002", reason="too dear")
    back_end.store.write("modify_user_address", "b", user_id="c2", **HOME)
    steps = {"sign-in", "showing the details", "a yes", "the status check", "an accepted reason"}
    assert {*steps, "one customer only"} < set(back_end.skips)


def test_a_played_customer_is_judged_by_the_shops_end_state(model: MessagesServer, onlyif_home: Path) -> None:
    texts = ["cancel both, by mistake. one@example.com", "yes", "yes", "", "", ""]
    model.script("customer", *({"message": text, "agrees": text == "yes"} for text in texts))
    wish = {"order_id": "both", "reason": "ordered by mistake"}
    model.script("extract", extracted("request", requests={"cancel": wish}, email="one@example.com"))
    model.script("pick", {"numbers": [1, 2], "each": True})
    tape = onlyif_home.with_name("tape.jsonl")
    words = ["eval", "retail", "evals/retail.jsonl", "--record", str(tape), "--json"]
    both, kettle, lamp = json.loads(CliRunner().invoke(build(), words).stdout)["onlyif"]["outcomes"]
    assert (both["differences"], both["skips"], both["unsaid"]) == ([], [], ["70.00"])
    assert "#W1002.status is 'delivered', not 'exchange requested'" in kettle["differences"]
    assert [one["completed"] for one in (both, kettle, lamp)] == [False, False, True]


async def test_a_description_a_question_and_a_yes_on_a_real_server(
    bot: Client, model: MessagesServer
) -> None:
    wish = {
        "order_id": "with the kettle I got",
        "items": "kettle",
        "new_items": "cheapest",
        "method": "original",
    }
    reading = extracted(
        "request",
        requests={"change_items": wish},
        asks="How many?",
        reads={"in_stock": {"product": "kettles"}},
        email="one@example.com",
    )
    model.script("extract", reading)
    model.script(
        "pick",
        {"numbers": [2], "values": [{"field": "items", "value": json.dumps(["201"])}]},
        {"numbers": [1]},
    )
    model.script("answer", {"known": True, "text": "We have {count(r1)}."})
    reply = await bot.say(
        "retail", "c", "one@example.com. Swap the kettle I got for the cheapest. How many are there?"
    )
    assert "We have 3." in reply.text and "Refund: $5.00" in reply.text
    assert (await bot.say("retail", "c", "yes")).effects == ["swap_items"]
