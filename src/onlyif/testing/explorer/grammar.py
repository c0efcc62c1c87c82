"""Writes flows to explore. A plan is a few stages, and each stage is a few lines of a shop's flow."""

import linecache
import sys
from dataclasses import dataclass, replace
from random import Random
from textwrap import indent
from types import ModuleType

from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow

# In a stage, @ stands for its number, so that no two stages share a name.
_WRITE = "await write@(state.customer, item, {amount})"
STAGES = {
    "confirm": 'if not confirmed("buy@", item):\n    return confirm("buy@", item=item, price=price)',
    "exact confirm": (
        'if not confirmed("buy@", item, price):\n    return confirm("buy@", item=item, price=price)'
    ),
    "approval": (
        'if not approved("boss@", item, price):\n    return approval("boss@", item=item, price=price)'
    ),
    "question": 'if state.note@ is None:\n    return ask("note@")',
    "instruction": (
        'if state.note@ is None:\n    return ask("note@")\n'
        'if not state.told@:\n    await remember(told@=True)\n    return ask("note@", because="restart@")'
    ),
    "wait": 'if event("scan@", item) is None:\n    return wait("scan@", item)',
    "deadline": (
        "deadline@ = state.deadline@ or now() + timedelta(days=3)\n"
        "await remember(deadline@=deadline@)\n"
        'if event("scan@", item) is None:\n'
        "    if now() > deadline@:\n"
        '        return finish("expired", undo=True)\n'
        '    return wait("scan@", item, until=deadline@)'
    ),
    "write": _WRITE,
    "fallback": f"if isinstance({_WRITE}, Refused):\n    await fallback@(state.customer, item, {{amount}})",
    "window": (
        "day@ = await delivered(item)\n"
        'if not in_window(day@):\n    return finish("late@")\n'
        "await write@(state.customer, item, {amount}, day=day@)"
    ),
    "availability": f'if await status_of(item, @) != "free":\n    return finish("gone@")\n{_WRITE}',
    "get or create": f'if await status_of(item, @) == "free":\n    {_WRITE}',
    "guarded read": 'if not is_cheap(price):\n    return finish("gone@")\nawait extras(item, price)',
    "loop": (
        'parts@ = ["bolt", "bolt", "nut"]\n'
        'if not confirmed("parts@", item, parts@):\n    return confirm("parts@", item=item, parts=parts@)\n'
        "for part in parts@:\n    await write@(state.customer, item, None, part)"
    ),
    "loop of yeses": (
        'for part in ["bolt", "nut", "bolt"]:\n'
        '    if not confirmed("part@", item, part):\n        return confirm("part@", item=item, part=part)\n'
        "    await write@(state.customer, item, None, part)"
    ),
    "loop of events": (
        "missing@ = None\n"
        'for part in ["bolt", "nut"]:\n'
        '    if event("scan@", item + part) is None:\n        missing@ = part\n'
        "    else:\n        await write@(state.customer, item, None, part)\n"
        'if missing@ is not None:\n    return wait("scan@", item + missing@)'
    ),
}
# The same stages with awaited steps, where those make a difference.
_AWAITED = {
    "confirm": 'await confirm("buy@", item=item, price=price)',
    "exact confirm": 'await confirm("buy@", item=item, price=price)',
    "approval": 'await approval("boss@", item=item, price=price)',
    "question": 'await ask("note@")',
    "instruction": 'await instruct("restart@", choices=["it works", "it fails"], item=item)',
    "wait": 'await wait("scan@", item)',
    "guarded read": 'if not is_cheap(price):\n    await finish("gone@")\nawait extras(item, price)',
    "deadline": (
        'if await wait("scan@", item, until=now() + timedelta(days=3)) is None:\n'
        '    await finish("expired", undo=True)'
    ),
    "window": (
        "day@ = await delivered(item)\n"
        "if isinstance(await write@.attempt(state.customer, item, {amount}, day=day@), Refused):\n"
        '    await finish("late@")'
    ),
    "loop": (
        'parts@ = ["bolt", "bolt", "nut"]\nawait confirm("parts@", item=item, parts=parts@)\n'
        "for part in parts@:\n    await write@(state.customer, item, None, part)"
    ),
    "loop of yeses": (
        'for part in ["bolt", "nut", "bolt"]:\n    await confirm("part@", item=item, part=part)\n'
        "    await write@(state.customer, item, None, part)"
    ),
}
# How often each writing stage writes, for one request.
PARTS = {
    "loop": ["bolt", "bolt", "nut"],
    "loop of yeses": ["bolt", "nut", "bolt"],
    "loop of events": ["bolt", "nut"],
}
_COMMON = ["confirm", "exact confirm", "approval", "approval", "question", "write", "write", "fallback"]

_HEAD = """\
from datetime import date, datetime, timedelta
from typing import Annotated
from onlyif import *

def in_window(day: date | None) -> bool:
    return day is not None and (today() - day).days <= 30

def is_cheap(price: int) -> bool:
    return price < 500

def is_member(customer: str | None) -> bool:
    return customer != "second"

@lookup(only_if=[is_cheap])
async def extras(item: str, price: int) -> list[str]: ...
@lookup
async def quote(item: str) -> int: ...
@lookup
async def delivered(item: str) -> date: ...
@lookup
async def status_of(item: str, stage: int) -> str: ...
@lookup(only_if=[is_member])
async def my_orders(store: str | None, customer: str | None) -> list[str]: ...
@delivery
async def notify(id: str, text: str) -> None: ...
@delivery
async def open_ticket(handoff: Handoff) -> None: ...
"""
_FLOWS = '''
@conversation(wording={{"topic": "Which topic?", "helped": "I have explained {{topic}}."}})
async def aside(state: Aside) -> Step:
    """Explain something."""
    return ask("topic") if state.topic is None else finish("helped")

@conversation(
    wording={wording},
    offers=[aside], may_read=[my_orders], deliver={deliver}, on_handoff={on_handoff}, tries=50,
)
async def buying(state: Purchase) -> Step:
    """Buy something."""
    if state.item is None:
        return ask("item")
    item = state.item
    price = await quote(item)
    if price < 0:
        raise ValueError("the flow raises")
    if price == 0:
        return finish("{unreached}")
{body}
    return finish("done")
'''
FREE_TEXT = '''\
from onlyif import *

@effect()
async def set_lock(locked: bool, key: IdempotencyKey) -> None: ...

@conversation(extract=False, wording={"set": "The card is locked: {locked}.", "unchanged": "Lock or unlock."})
async def buying(state: State) -> Step:
    """Lock a card."""
    if message() not in ("lock", "unlock"):
        return reply("unchanged")
    await set_lock(message() == "lock")
    return reply("set", locked=message() == "lock")
'''
_WORDING = {
    "buy@": "Buy {item} for {price}?",
    "parts@": "Fit {item} with {parts}?",
    "part@": "Fit {item} with a {part}?",
    "boss@": "Approval @ of {item} is awaited.",
    "late@": "Too late for {item} at stage @.",
    "gone@": "No {item} is left at stage @.",
    "note@": "Note @ for {item}?",
    "restart@": "Restart {item} (@). What now?",
    "scan@": "Scan @ of {item} is awaited.",
}
UNREACHED = "It is free of charge."
_ENDINGS = {
    "done": "All done with {item}.",
    "expired": "The {item} has expired.",
}


@dataclass(frozen=True)
class Stage:
    kind: str
    has_key: bool
    has_undo: bool
    # What its effect gets of the price: "None", "price", or a value that is derived from it.
    amount: str
    is_awaited: bool = False
    # Its effect has no undo, and is declared to need none.
    stands: bool = False

    @property
    def lines(self) -> str:
        lines = _AWAITED.get(self.kind, STAGES[self.kind]) if self.is_awaited else STAGES[self.kind]
        return lines.replace("{amount}", self.amount)

    @property
    def writes(self) -> bool:
        return "write@" in STAGES[self.kind]

    @property
    def waits(self) -> bool:
        return "scan@" in STAGES[self.kind]


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    # The name of a step that is never reached. The engine has a line of that name too.
    unreached: str
    has_delivery: bool
    has_on_handoff: bool = False
    # Its notes are Forgotten.
    forgets: bool = False
    # A confirmation shows its price through a `Phrase`.
    has_phrase: bool = False

    @classmethod
    def drawn(cls, seed: int) -> "Plan":
        random = Random(seed)

        def stage(kinds: list[str]) -> Stage:
            amount = random.choice(["None", "None", "price", 'Money(amount=price, currency="USD")'])
            return Stage(random.choice(kinds), random.random() < 0.85, random.random() < 0.6, amount)

        kinds = [kind for kind in STAGES if kind != "guarded read"]
        stages = [stage([*kinds, *_COMMON]) for _ in range(random.randint(2, 5))]
        if not any(one.writes for one in stages):
            stages.insert(random.randint(1, len(stages)), stage(["write"]))
        unreached = random.choice(["cancelled", "undone", "closing", "denied"])
        has_delivery = random.random() < 0.6
        # A flow returns its steps, awaits them, or mixes the two.
        share = random.choice([0, 0.5, 1])
        stages = [replace(one, is_awaited=random.random() < share) for one in stages]
        stages = [replace(one, stands=not one.has_undo and random.random() < 0.6) for one in stages]
        # What is drawn last changes the fewest of the plans that tests know by their seeds.
        if random.random() < 0.2:
            read = replace(stage(["guarded read"]), is_awaited=random.random() < share)
            stages.insert(random.randint(0, len(stages)), read)
        has_on_handoff, forgets, has_phrase = (random.random() < 0.6 for _ in range(3))
        return cls(tuple(stages), unreached, has_delivery, has_on_handoff, forgets, has_phrase)

    def source(self, release: int = 1) -> str:
        """The second release rewords a line, and gives each effect one more parameter."""
        wording = {"item": "Which item?", self.unreached: UNREACHED, **_ENDINGS}
        fields = ["item: str | None = None", *(f"{name}: {_TRUSTED}" for name in ("customer", "store"))]
        effects, body, guards = [], [], list[str]()
        for number, stage in enumerate(self.stages):
            lines = stage.lines
            if self.has_phrase and stage.kind == "confirm":
                lines = lines.replace("price=price", 'price=Phrase("cost", price=price)')
                wording["cost"] = "{price} in all"
            body.append(lines.replace("@", str(number)))
            wording |= {
                key.replace("@", str(number)): line.replace("@", str(number))
                for key, line in _WORDING.items()
                if f'"{key}"' in lines
            }
            fields += [
                field.replace("@", str(number)) for field in _FIELDS if field.partition(":")[0] in lines
            ]
            guards += [_GUARDS[stage.kind].replace("@", str(number))] if stage.kind in _GUARDS else []
            if stage.writes:
                own = _OWN_GUARDS.get(stage.kind, "").replace("@", str(number))
                effects.append(_effects(number, stage, [*guards, own] if own else guards, release))
        if self.forgets:
            fields = [
                field.replace(": str | None", _FORGOTTEN) if "note" in field else field for field in fields
            ]
        if release > 1:
            wording["item"] = "Which item is it?"
        states = (
            f"class Aside(State):\n    topic: str | None = None\n\nclass Purchase(State):\n{_block(fields)}\n"
        )
        deliver = "notify" if self.has_delivery else None
        on_handoff = "open_ticket" if self.has_on_handoff else None
        flows = _FLOWS.format(
            wording=wording,
            deliver=deliver,
            on_handoff=on_handoff,
            body=_block(body),
            unreached=self.unreached,
        )
        return "\n".join([_HEAD, *effects, states, flows])


_TRUSTED = "Annotated[str | None, Trusted] = None"
_FORGOTTEN = ": Annotated[str | None, Forgotten]"
_FIELDS = [
    "note@: str | None = None",
    "told@: Annotated[bool, Trusted] = False",
    "deadline@: Annotated[datetime | None, Trusted] = None",
]
# The guard that a stage adds to every later effect, or only to its own.
_GUARDS = {
    "confirm": 'confirmed("buy@", "item")',
    "exact confirm": 'confirmed("buy@", "item")',
    "approval": 'approved("boss@", "item")',
}
_OWN_GUARDS = {
    "window": "in_window",
    "loop": 'confirmed("parts@", "item")',
    "loop of yeses": 'confirmed("part@", "item", "part")',
}


def _block(parts: list[str]) -> str:
    return indent("\n".join(parts), "    ")


def _effects(number: int, stage: Stage, guards: list[str], release: int) -> str:
    key, more = "key: IdempotencyKey, " * stage.has_key, ', unit: str = "each"' * (release > 1)
    takes = f"customer: str | None, item: str, amount: int | Money | None, {key}"
    takes += f'part: str = "", day: date | None = None{more}'
    lines = []
    for name in ("write", "fallback") if stage.kind == "fallback" else ("write",):
        undo = f"undo_{name}{number}" if stage.has_undo else None
        if undo:
            lines += [
                "@effect()",
                f"async def {undo}(item: str, part: str, key: IdempotencyKey) -> None: ...",
            ]
        returns = "Refused | None" if (stage.kind, name) == ("fallback", "write") else "None"
        lines.append(f"@effect(only_if=[{', '.join(guards)}], undo={undo}, stands={stage.stands})")
        lines.append(f"async def {name}{number}({takes}) -> {returns}: ...")
    return "\n".join(lines) + "\n"


def compiled(source: str) -> Flow:
    """The flow `buying` in this source. The proof and the tracing find its lines in `linecache`."""
    name = f"generated_{digest(source)}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = file = f"{name}.py"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), vars(module))
    flow: Flow = sys.modules[name].buying
    return flow
