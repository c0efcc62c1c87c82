"""What the assistant remembers, and the routes that code picks. All of it is pure."""

import re
from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field, StringConstraints

FACTS = 40
FACT_CHARS = 200
SUMMARY_CHARS = 1_000
SIMPLE_CHARS = 200
EVERYTHING = ("everything", "all")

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
    turns: list[int] = Field(
        default=[], description="The numbers of earlier turns that hold what is to be forgotten"
    )


class Stored(BaseModel):
    """A user's memory, as the database holds it."""

    facts: list[Fact] = []
    # Goes up with every write.
    version: int = 0
    # When all of it was last erased, and the version that this made.
    erased_on: date | None = None
    erased_in: int = 0
    # How many things have gone since then: facts, and things to forget that were not plainly facts.
    losses: int = 0


class Edit(BaseModel):
    """What one conversation changed. Only this is written, so that it undoes no other's work."""

    added: list[Fact] = []
    removed: list[Fact] = []
    # How many other things the user asked to forget. Their words may be secret, so they are only counted.
    unstored: int = 0
    # Set if the user asked to forget everything.
    erased_on: date | None = None
    # The version that was read. Adding a fact for a second time is therefore a new effect.
    version: int = 0


class Intent(BaseModel):
    kind: Literal["chat", "question", "task", "goodbye"]


class Change(BaseModel):
    """What a message did to memory, as the reply is told it."""

    failed: bool = False
    added: list[str] = []
    removed: list[str] = []
    # How many facts went at the user's request, if they made one. Their words are not passed on.
    forgotten: int | None = None


class Notes(BaseModel):
    """With no model: the facts after a message, and what the message came to."""

    facts: list[Fact]
    understood: bool = False
    done: bool = False
    erased: bool = False


class Plan(BaseModel):
    steps: list[str] = Field(max_length=8)


def is_simple(message: str) -> bool:
    """Short, and at most two sentences."""
    return len(message) <= SIMPLE_CHARS and len(re.findall(r"[.?!\n]\s*\w", message)) < 2


def needs_plan(intent: Intent) -> bool:
    return intent.kind == "task"


def needs_summary(facts: list[Fact]) -> bool:
    """Facts that are no longer than a summary serve as they are."""
    return sum(len(fact.text) for fact in facts) > SUMMARY_CHARS


def change_between(before: list[Fact], after: list[Fact], asked_to_forget: bool) -> Change:
    added = [fact.text for fact in after if fact not in before]
    removed = [fact.text for fact in before if fact not in after]
    if asked_to_forget:
        return Change(added=added, forgotten=len(removed))
    return Change(added=added, removed=removed)


def fits(revision: Revision, facts: list[Fact]) -> bool:
    """A number that names no fact means that the fact to be corrected would stay."""
    return all(0 < number <= len(facts) for number in revision.drop)


def revised(facts: list[Fact], revision: Revision, today: date) -> list[Fact]:
    kept = [fact for n, fact in enumerate(facts, 1) if n not in revision.drop]
    new = [Fact(text=one.text, kind=one.kind, since=today) for one in revision.new if one.kind != "passing"]
    return joined(kept, new)


def joined(old: list[Fact], new: list[Fact]) -> list[Fact]:
    """Oldest first, with no repeats and at most FACTS of them."""
    known = {_words(fact.text): fact for fact in old}
    before = len(known)
    for fact in new:
        known.setdefault(_words(fact.text), fact)
    # What was just said always stays, since the user is told that it did.
    ranked = sorted(
        enumerate(known.values()),
        key=lambda pair: (pair[0] < before, get_args(Kind).index(pair[1].kind), -pair[0]),
    )
    return [fact for _, fact in sorted(ranked[:FACTS], key=lambda pair: pair[0])]


def without(facts: list[Fact], others: list[Fact]) -> list[Fact]:
    unwanted = {_words(fact.text) for fact in others}
    return [fact for fact in facts if _words(fact.text) not in unwanted]


def edit_between(stored: Stored, facts: list[Fact], erased_on: date | None, unstored: int = 0) -> Edit | None:
    """What must be written for the database to hold these facts, if anything.

    `unstored` is the number of things that the user has just asked to forget, beside the facts that go.
    """
    if erased_on:
        return Edit(added=facts, erased_on=erased_on, version=stored.version)
    added, removed = without(facts, stored.facts), without(stored.facts, facts)
    if not (added or removed or unstored):
        return None
    return Edit(added=added, removed=removed, unstored=unstored, version=stored.version)


def edited(stored: Stored, edit: Edit) -> Stored:
    version = stored.version + 1
    if edit.erased_on:
        return Stored(facts=edit.added, version=version, erased_on=edit.erased_on, erased_in=version)
    # A write that was under way during an erasure must not bring anything back.
    added = edit.added if edit.version >= stored.erased_in else []
    facts = joined(without(stored.facts, edit.removed), added)
    losses = stored.losses + len(without(stored.facts, facts)) + edit.unstored
    return stored.model_copy(update={"facts": facts, "version": version, "losses": losses})


def has_unknown_loss(last_read: Stored, stored: Stored) -> bool:
    """Whether something has gone that a conversation has no copy of, and so cannot look for in its turns."""
    known_losses = len(without(last_read.facts, stored.facts))
    return stored.erased_in != last_read.erased_in or stored.losses > last_read.losses + known_losses


def merged(facts: list[Fact], last_read: Stored, stored: Stored) -> list[Fact]:
    """The stored facts, with the changes that a conversation has made since it last read them.

    For a conversation that has never read them, that is every fact it holds.
    """
    unsaved = without(facts, last_read.facts)
    if stored.erased_on and stored.erased_in != last_read.erased_in:
        unsaved = [fact for fact in unsaved if fact.since > stored.erased_on]
    return joined(without(stored.facts, without(last_read.facts, facts)), unsaved)


def means_everything(text: str) -> bool:
    """Whether these words, after "forget", ask to erase all of it."""
    return re.sub(r"^(please )?forget (that )?| please$", "", _words(text)) in EVERYTHING


def noted(message: str, facts: list[Fact], today: date) -> Notes:
    """Messages that arrive together are joined by line ends, so each line may start a command."""
    notes = Notes(facts=facts)
    for text in re.split(r"\n(?=(?:please,? )?(?:remember|forget)\b)", message, flags=re.I):
        if revision := command(text, notes.facts):
            notes.understood = True
            notes.erased |= means_everything(text)
            notes.done |= bool(revision.new or revision.drop or notes.erased)
            notes.facts = revised(notes.facts, revision, today)
    return notes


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
        if words in (*EVERYTHING, str(n))
        or (not words.isdecimal() and f" {words} " in f" {_words(fact.text)} ")
    ]
    return Revision(new=[], drop=drop) if words else None


def listed(facts: list[Fact]) -> str:
    return "".join(f"\n{n}. {fact.text}" for n, fact in enumerate(facts, 1)) or " nothing."


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
