"""After a refusal, another try is a new attempt to the back end, unless that could do the effect twice."""

from onlyif import (
    IdempotencyKey,
    Refused,
    State,
    Step,
    ask,
    confirm,
    confirmed,
    conversation,
    effect,
    finish,
    reply,
    simulate,
)
from onlyif.testing import UNAVAILABLE

WORDING = {
    "pay": "Pay {bill}?",
    "declined": "Your card was declined.",
    "paid": "Paid.",
    "card": "Which card?",
}


class Bill(State):
    bill: str = "B1"
    card: str | None = None


class Bank:
    """As a payment service does, it gives each key's first answer again, a refusal too."""

    def __init__(self):
        self.has_funds, self.loses_answers, self.answers = False, False, {}

    def charge(self, bill, key):
        answer = self.answers.setdefault(key, None if self.has_funds else Refused("no funds"))
        return UNAVAILABLE if self.loses_answers else answer

    @property
    def payments(self):
        return list(self.answers.values()).count(None)


@effect(only_if=[confirmed("pay", "bill")])
async def charge(bill: str, key: IdempotencyKey) -> Refused | None: ...


@conversation(wording=WORDING)
async def paying(state: Bill) -> Step:
    await confirm("pay", bill=state.bill)
    if isinstance(await charge(state.bill), Refused):
        return reply("declined")
    return finish("paid")


async def try_to_pay(chat):
    assert (await chat.say()).step.name == "pay"
    return (await chat.say("yes")).step.name


def keys(chat, name="charge"):
    return [call["key"] for call in chat.called(name)]


async def test_a_customer_who_tops_up_after_two_refusals_pays_once():
    bank = Bank()
    chat = simulate(paying, {"charge": bank.charge})
    assert await try_to_pay(chat) == "declined"
    assert await try_to_pay(chat) == "declined"

    bank.has_funds = True

    assert await try_to_pay(chat) == "paid"
    assert bank.payments == 1


async def test_a_new_attempt_whose_answer_is_lost_is_repeated_with_its_own_key():
    bank = Bank()
    chat = simulate(paying, {"charge": bank.charge})
    await try_to_pay(chat)
    bank.has_funds = bank.loses_answers = True
    assert await try_to_pay(chat) == "unconfirmed"

    bank.loses_answers = False
    [told] = await chat.advance(hours=1)

    assert told.step.name == "paid"
    assert bank.payments == 1


async def test_a_key_that_once_went_unanswered_is_kept_since_that_attempt_may_have_paid():
    chat = simulate(paying, {"charge": UNAVAILABLE})
    assert await try_to_pay(chat) == "unconfirmed"
    chat.fakes["charge"] = Refused("no funds")
    await chat.advance(hours=1)

    await try_to_pay(chat)
    await try_to_pay(chat)

    assert len(keys(chat)) == 4
    assert len(set(keys(chat))) == 1


async def test_a_key_is_kept_if_the_worker_had_to_repeat_the_call_that_was_refused(run_app):
    seen = []

    @effect(only_if=[confirmed("pay", "bill")])
    async def debit(bill: str, key: IdempotencyKey) -> Refused | None:
        seen.append(key)
        if len(seen) == 2:
            raise ConnectionError("the answer was lost")
        return Refused("no funds")

    @conversation(wording=WORDING)
    async def debiting(state: Bill) -> Step:
        await confirm("pay", bill=state.bill)
        if isinstance(await debit(state.bill), Refused):
            return reply("declined")
        return finish("paid")

    client = await run_app(debiting)
    for _ in range(3):
        await client.say("debiting", "c")
        assert (await client.say("debiting", "c", "yes")).step.name == "declined"

    refused_at_once, unanswered, repeated, later = seen
    assert refused_at_once != unanswered
    assert unanswered == repeated == later


async def test_a_once_per_effect_keeps_the_key_that_other_conversations_would_use():
    @effect(once_per="bill")
    async def settle_bill(bill: str, key: IdempotencyKey) -> Refused | None: ...

    @conversation(wording=WORDING)
    async def settling(state: Bill) -> Step:
        return reply("declined") if isinstance(await settle_bill(state.bill), Refused) else finish("paid")

    chat = simulate(settling, {"settle_bill": Refused("no funds")})
    await chat.say()
    await chat.say()

    first, second = keys(chat, "settle_bill")
    assert first == second


@effect()
async def debit(bill: str, key: IdempotencyKey) -> Refused | None: ...


async def test_a_free_text_flow_pays_once_after_a_top_up():
    @conversation(wording=WORDING, extract=False)
    async def chatting(state: Bill) -> Step:
        return reply("declined") if isinstance(await debit(state.bill), Refused) else reply("paid")

    bank = Bank()
    chat = simulate(chatting, {"debit": bank.charge})
    await chat.say("Pay my bill")
    bank.has_funds = True

    assert (await chat.say("Try again")).step.name == "paid"
    assert (await chat.say("Did it work?")).step.name == "paid"
    assert bank.payments == 1


async def test_a_bill_that_was_posted_instead_is_not_also_charged_by_a_later_message():
    @effect()
    async def post(bill: str, key: IdempotencyKey) -> None: ...

    @conversation(wording=WORDING, extract=False)
    async def chatting(state: Bill) -> Step:
        if isinstance(await debit(state.bill), Refused):
            await post(state.bill)
            return reply("declined")
        return reply("paid")

    bank = Bank()
    chat = simulate(chatting, {"debit": bank.charge, "post": None})
    await chat.say("Pay my bill")
    bank.has_funds = True

    await chat.say("Thanks")

    assert len(chat.called("post")) == 1
    assert bank.payments == 0


async def test_a_flow_that_runs_again_in_the_same_turn_makes_no_second_attempt():
    @conversation(wording=WORDING)
    async def choosing(state: Bill) -> Step:
        if isinstance(await debit(state.bill), Refused):
            await ask("card", choices=["visa"], take_sole=True)
            return reply("declined")
        return finish("paid")

    chat = simulate(choosing, {"debit": Refused("no funds")})

    assert (await chat.say()).step.name == "declined"
    assert len(chat.called("debit")) == 1


@conversation(wording=WORDING)
async def paying_both(state: State) -> Step:
    for bill in ("B1", "B2"):
        await confirm("pay", bill=bill)
        if isinstance(await charge(bill), Refused):
            return reply("declined")
    return finish("paid")


async def second_bill_refused():
    chat = simulate(paying_both, {"charge": lambda bill: Refused("no funds") if bill == "B2" else None})
    for text in ("", "yes", "yes"):
        await chat.say(text)
    return chat


async def test_a_refusal_uses_up_only_the_yes_for_its_own_item():
    chat = await second_bill_refused()

    assert (await chat.say()).text == "Pay B2?"


async def test_a_no_after_a_refusal_is_not_told_that_it_has_gone_through():
    chat = await second_bill_refused()

    asked = await chat.say("no")

    assert asked.step.name == "withdrawal"
    assert "gone through" not in asked.text
