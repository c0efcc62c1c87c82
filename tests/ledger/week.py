"""A week at the shop: conversations whose endings are known, and the figures that they must give."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from random import Random

from onlyif import ledger
from onlyif.testing import extracted
from tests.ledger.shop import LARGE, SUSPECT, TOO_LARGE

AT_ONCE = 8
READINGS = {
    "refund 20": {"requests": {"refund": {"amount": 20}}},
    "refund a fortune": {"requests": {"refund": {"amount": TOO_LARGE}}},
    "refund the television": {"requests": {"refund": {"amount": LARGE}}},
    "refund the odd one": {"requests": {"refund": {"amount": SUSPECT}}},
    "some refund": {"requests": {"refund": {}}},
    "cancel W1": {"requests": {"cancel": {"orders": ["W1"]}}},
    "hats?": {"kind": "question", "asks": ["Do you sell hats?"]},
    "gift cards?": {"kind": "question", "asks": ["Can I pay by gift card?"]},
    "never mind": {"kind": "cancel"},
    "get me a person": {"kind": "person"},
    "yes": {"confirm": "yes"},
}


@dataclass(frozen=True)
class Story:
    # How often it happens, beside the others.
    weight: int
    messages: tuple[str, ...]
    flow: str
    outcome: str
    left_at: str | None = None
    reason: str | None = None
    unanswered: str | None = None


STORIES = (
    Story(14, ("refund 20", "yes"), "refund", "refunded"),
    Story(8, ("cancel W1", "yes"), "cancel", "cancelled"),
    Story(3, ("refund a fortune",), "refund", "too_much"),
    Story(2, ("refund 20", "never mind"), "refund", "withdrawn"),
    Story(2, ("some refund",), "refund", "abandoned", left_at="amount"),
    Story(1, ("refund 20",), "refund", "abandoned", left_at="sure"),
    Story(1, ("cancel W1",), "cancel", "abandoned", left_at="really"),
    Story(1, ("refund the television", "yes"), "refund", "open"),
    Story(1, ("refund the odd one",), "refund", "handed_over", reason="the flow handed over at fraud"),
    Story(
        2, ("refund 20", "get me a person"), "refund", "handed_over", reason="the customer asked for a person"
    ),
    Story(2, ("refund 20", "hats?", "yes"), "refund", "refunded", unanswered="Do you sell hats?"),
    Story(
        1, ("cancel W1", "gift cards?", "yes"), "cancel", "cancelled", unanswered="Can I pay by gift card?"
    ),
)


@dataclass
class Week:
    # By id: its story, and the day on which it happened.
    played: dict[str, tuple[Story, str]] = field(default_factory=dict)

    def count(self, key):
        """How many conversations have each value of `key(story, day)`, other than None."""
        counts = Counter(key(*one) for one in self.played.values())
        return {value: number for value, number in counts.items() if value is not None}

    def ids(self, chosen):
        return {id for id, one in self.played.items() if chosen(*one)}

    @property
    def turns(self):
        return sum(len(story.messages) for story, _ in self.played.values())


def _read(request):
    """The newest message comes last in the prompt, after any earlier ones."""
    return extracted(**READINGS[max(READINGS, key=lambda text: request.text.rfind(f'"{text}"'))])


async def play(client, model, size, days=range(2, 7)):
    """Every story happens, if `size` allows. Each is `days` old, so whoever is silent has left."""
    random, week, slots = Random(size), Week(), asyncio.Semaphore(AT_ONCE)
    more = random.choices(STORIES, [story.weight for story in STORIES], k=max(size - len(STORIES), 0))
    today = datetime.combine(datetime.now(UTC), time(9), UTC)
    model.script("extract", _read)
    model.script("answer", {"known": False, "text": ""})

    async def talk(id, story, at):
        async with slots:
            for number, text in enumerate(story.messages):
                await client._send(
                    "say", id, entry="shop", flow="shop", text=text, at=at + timedelta(seconds=25 * number)
                )

    talks = []
    for number, story in enumerate([*STORIES, *more][:size]):
        at = today - timedelta(days=random.choice(days), minutes=-random.randrange(480))
        week.played[f"web-{1000 + number}"] = story, str(at.date())
        talks.append(talk(f"web-{1000 + number}", story, at))
    await asyncio.gather(*talks)
    # Temporal's lists lag a moment behind its workflows.
    async with asyncio.timeout(60):
        while (await ledger.report(client)).turns < week.turns:
            await asyncio.sleep(0.1)
    return week
