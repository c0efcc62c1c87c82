"""What the assistant remembers, and the routes that code picks. All of it is pure."""

import re
from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field, StringConstraints

FACTS = 40
FACT_CHARS = 200
SUMMARY_CHARS = 1_000
SIMPLE_CHARS = 200

# From the last to be dropped when memory is full, to the first.
Kind = Literal["identity", "preference", "plan", "note"]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=FACT_CHARS)]


class Fact(BaseModel):
    text: Sentence
    kind: Kind
    since: date


class Classified(BaseModel):
    text: Sentence
    kind: Literal[Kind, "passing"]


class Revision(BaseModel):
    new: list[Classified]
    drop: list[int] = Field(description="The numbers of known facts that are now wrong or to be forgotten")


class Intent(BaseModel):
    kind: Literal["chat", "question", "task", "goodbye"]


class Change(BaseModel):
    """What a message did to memory, as the reply is told it."""

    failed: bool = False
    added: list[str] = []
    removed: list[str] = []
    # How many facts went at the user's request, if they made one. Their words are not passed on.
    forgotten: int | None = None


class Plan(BaseModel):
    steps: list[str] = Field(max_length=8)


def is_simple(message: str) -> bool:
    """Short, and at most two sentences."""
    return len(message) <= SIMPLE_CHARS and len(re.findall(r"[.?!\n]\s*\w", message)) < 2


def needs_plan(intent: Intent) -> bool:
    return intent.kind == "task"


def change_between(before: list[Fact], after: list[Fact], asked_to_forget: bool) -> Change:
    added = [fact.text for fact in after if fact not in before]
    removed = [fact.text for fact in before if fact not in after]
    if asked_to_forget:
        return Change(added=added, forgotten=len(removed))
    return Change(added=added, removed=removed)


def visible(turns: list[tuple[str, str]], since_forgetting: int | None) -> list[tuple[str, str]]:
    """Any turn up to a request to forget may repeat the thing in other words, so only later ones show."""
    return turns if since_forgetting is None else turns[max(len(turns) - since_forgetting, 0) :]


def fits(revision: Revision, facts: list[Fact]) -> bool:
    """A number that names no fact means that the fact to be corrected would stay."""
    return all(0 < number <= len(facts) for number in revision.drop)


def revised(facts: list[Fact], revision: Revision, today: date) -> list[Fact]:
    """The facts after a revision, oldest first, with no repeats and at most FACTS of them."""
    known = {_words(fact.text): fact for n, fact in enumerate(facts, 1) if n not in revision.drop}
    before = len(known)
    for new in revision.new:
        if new.kind != "passing":
            known.setdefault(_words(new.text), Fact(text=new.text, kind=new.kind, since=today))
    # What was just said always stays, since the user is told that it did.
    ranked = sorted(
        enumerate(known.values()),
        key=lambda pair: (pair[0] < before, get_args(Kind).index(pair[1].kind), -pair[0]),
    )
    return [fact for _, fact in sorted(ranked[:FACTS], key=lambda pair: pair[0])]


def command(message: str, facts: list[Fact]) -> Revision | None:
    """With no model: what "remember ...", "forget 2", "forget WORDS" or "forget everything" asks for."""
    found = re.fullmatch(
        r"(?:please,? )?(remember|forget)[:,]? (?:that )?(.+)", " ".join(message.split()), re.I
    )
    if not found:
        return None
    verb, text, words = found[1].lower(), found[2], _words(found[2]).removesuffix(" please")
    if verb == "remember":
        usable = words and len(text) <= FACT_CHARS and not text.endswith("?")
        return Revision(new=[Classified(text=text, kind="note")], drop=[]) if usable else None
    drop = [
        n
        for n, fact in enumerate(facts, 1)
        if words in ("everything", "all", str(n))
        or (not words.isdecimal() and f" {words} " in f" {_words(fact.text)} ")
    ]
    return Revision(new=[], drop=drop) if words else None


def listed(facts: list[Fact]) -> str:
    return "".join(f"\n{n}. {fact.text}" for n, fact in enumerate(facts, 1)) or " nothing."


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
