from collections.abc import Sequence
from datetime import date
from typing import Annotated

from pydantic import Field

from activities.assistant import (
    Briefed,
    Compared,
    Informed,
    Known,
    Planned,
    Said,
    Statements,
    classify_facts,
    extract_facts,
    intent_complex,
    intent_simple,
    plan_reply,
    reply_complex,
    reply_simple,
    summarize_facts,
)
from activities.memories import memorize, recall
from onlyif import (
    Failed,
    Kept,
    State,
    Step,
    Trusted,
    conversation,
    finish,
    has_model,
    message,
    parallel,
    recent,
    remember,
    reply,
    today,
)
from rules.assistant import (
    FACT_CHARS,
    FACTS,
    Change,
    Fact,
    Intent,
    Stored,
    change_between,
    edit_between,
    edited,
    fits,
    has_unknown_loss,
    is_simple,
    joined,
    listed,
    means_everything,
    merged,
    needs_plan,
    needs_summary,
    noted,
    revised,
    without,
)
from rules.forgetting import Turn, all_but_last, also_hiding, count_unstored, holding, numbered, visible

WORDING = {
    "empty": "What can I help you with?",
    "forgotten": "I've forgotten that, but I can't write a full reply just now. "
    "If you asked for anything else, please ask again.",
    "not_forgotten": "I couldn't update my memory or write a reply just now. Please tell me again.",
    "no_model": "No model is configured, so I can't answer that. I can only keep notes: write "
    '"remember ..." (up to {limit} characters), "forget NUMBER", "forget WORDS" or "forget everything". '
    "I remember:{notes}",
    "no_such_note": "I have no such note. I remember:{notes}",
    "noted": "Done. No model is configured, so I can only keep notes. I remember:{notes}",
}
NOT_SAVED = "\n\n(I couldn't update my memory just now. Tell me again if I should keep or forget something.)"


class Memory(State):
    # Who is signed in. With nobody, the facts stay in this conversation.
    user: Annotated[str | None, Trusted] = Field(None, examples=["ann"])
    # Nobody was signed in when the facts were told, so no user's erasure has covered them.
    was_anonymous: Annotated[bool, Trusted, Kept] = False
    # This conversation's copy of the user's facts, and what the database held when it last looked.
    facts: Annotated[list[Fact], Trusted, Kept] = Field([], max_length=FACTS)
    last_read: Annotated[Stored | None, Trusted, Kept] = None
    # The day of a "forget everything" that the database has not had yet.
    erased_on: Annotated[date | None, Trusted, Kept] = None
    summary: Annotated[str | None, Trusted, Kept] = None
    # The fingerprints of the recent turns that no prompt may see.
    hidden_turns: Annotated[list[str], Trusted, Kept] = []
    # Those of the turns that hold a fact as it was before a correction. Any request to forget hides them.
    outdated_turns: Annotated[list[str], Trusted, Kept] = []
    # Set only by release 0.2.0 and earlier, which hid all but this many turns.
    turns_since_forgetting: Annotated[int | None, Trusted, Kept] = None


@conversation(wording=WORDING, extract=False)
async def assistant(state: Memory) -> Step:
    """Answer anything, and remember what the user says about themselves."""
    await catch_up(state)
    if not message():
        return reply("empty")
    if not has_model():
        return await keep_notes(state)

    heard = Informed(**dict(said(state)), facts=state.facts)
    intent, statements = await parallel(classify(said(state)), extract_facts.attempt(heard))
    change = await learn(state, statements)
    # A request to forget cannot wait for a next turn, so it is saved even if the reply fails.
    must_save = not isinstance(statements, Failed) and bool(statements.withdrawn)
    if needs_plan(intent):
        planned = await make_plan(state, change)
        answer = await reply_complex.attempt(planned) if must_save else await reply_complex(planned)
    else:
        briefed = Briefed(**dict(said(state)), about_user=state.summary or state.facts, change=change)
        answer = await reply_simple.attempt(briefed) if must_save else await reply_simple(briefed)
    # Last, so that no prompt can fail after the write. If one fails before it, the next turn saves.
    await save(state, state.facts, state.erased_on, unstored(state, statements))

    if isinstance(answer, Failed):
        return reply("not_forgotten" if change.failed else "forgotten")
    text = answer.text + (NOT_SAVED if change.failed else "")
    if needs_plan(intent):
        return reply("complex", text=text)
    if intent.kind == "goodbye":
        return finish("goodbye", text=text)
    return reply("simple", text=text)


def said(state: Memory) -> Said:
    return Said(message=message(), recent=shown(state), today=today(), weekday=f"{today():%A}")


def shown(state: Memory) -> list[Turn]:
    return visible(recent(), state.hidden_turns)


def outdated(state: Memory) -> list[Turn]:
    return [turn for turn in recent() if not visible([turn], state.outdated_turns)]


async def classify(said: Said) -> Intent:
    return await (intent_simple(said) if is_simple(said.message) else intent_complex(said))


async def catch_up(state: Memory) -> None:
    """Take in what the user's other conversations have learnt and forgotten."""
    if state.turns_since_forgetting is not None:
        await hide(state, all_but_last(recent(), state.turns_since_forgetting))
        await remember(turns_since_forgetting=None)
    # Before the lookup, which may fail: any erasure from now on covers what was told before signing in.
    is_signing_in = state.was_anonymous
    await remember(was_anonymous=not state.user)
    if not state.user or state.erased_on:
        return
    stored, last_read = await recall(state.user), state.last_read or Stored()
    facts = joined(stored.facts, state.facts) if is_signing_in else merged(state.facts, last_read, stored)
    if has_unknown_loss(last_read, stored):
        await hide(state, recent())
    else:
        await hide_dropped(state, without(state.facts, facts), facts)
    await keep(state, facts)
    await remember(last_read=stored)


async def hide_dropped(state: Memory, dropped: list[Fact], kept: list[Fact]) -> None:
    """Hide the turns that hold what another conversation dropped. Only a model can find a paraphrase."""
    await hide(state, [*holding(recent(), dropped, kept), *(outdated(state) if dropped else [])])
    turns = shown(state)
    if dropped and turns and has_model():
        statements = Statements(stated=[], withdrawn=[fact.text for fact in dropped])
        revision = await classify_facts.attempt(Compared(facts=kept, statements=statements, recent=turns))
        await hide(state, turns if isinstance(revision, Failed) else numbered(turns, revision.turns))


async def save(state: Memory, facts: list[Fact], erased_on: date | None, only_counted: int = 0) -> None:
    stored = state.last_read or Stored()
    edit = edit_between(stored, facts, erased_on, only_counted)
    if state.user and edit:
        await memorize(state.user, edit)
        await remember(last_read=edited(stored, edit))
    await remember(erased_on=None)


def unstored(state: Memory, statements: Statements | Failed) -> int:
    if isinstance(statements, Failed):
        return 0
    # Beside a new fact, an old one may have gone as a correction, and not as what was to be forgotten.
    dropped = [] if statements.stated else without((state.last_read or Stored()).facts, state.facts)
    return count_unstored(statements.withdrawn, dropped)


async def learn(state: Memory, statements: Statements | Failed) -> Change:
    """A failed call leaves the facts as they were."""
    if isinstance(statements, Failed):
        return Change(failed=True)
    before, withdrawn = state.facts, statements.withdrawn
    if any(map(means_everything, withdrawn)):
        await remember(facts=[], summary=None, erased_on=today())
        await hide(state, recent())
        statements = Statements(stated=statements.stated, withdrawn=[])
    if statements.stated or statements.withdrawn:
        turns = shown(state) if statements.withdrawn else []
        revision = await classify_facts.attempt(
            Compared(facts=state.facts, statements=statements, recent=turns)
        )
        if isinstance(revision, Failed) or not fits(revision, state.facts):
            await forget(state, withdrawn, [])
            return Change(failed=True)
        await keep(state, revised(state.facts, revision, today()))
        await hide(state, numbered(turns, revision.turns))
    if withdrawn:
        await forget(state, withdrawn, without(before, state.facts))
    elif corrected := without(before, state.facts):
        holding_it = [*holding(recent(), corrected, state.facts), (message(), None)]
        await remember(outdated_turns=also_hiding(state.outdated_turns, holding_it))
    return change_between(before, state.facts, bool(withdrawn))


async def keep(state: Memory, facts: list[Fact]) -> None:
    if facts != state.facts:
        # The old summary may hold what was just corrected.
        await remember(facts=facts, summary=None)


async def forget(state: Memory, topics: list[str], dropped: list[Fact]) -> None:
    """Hide the turns that hold these, and the request to forget them, which names them too."""
    if topics or dropped:
        named = holding(recent(), [*topics, *dropped], state.facts)
        await hide(state, [*outdated(state), *named, (message(), None)])


async def hide(state: Memory, turns: Sequence[tuple[str, str | None]]) -> None:
    if turns:
        await remember(hidden_turns=also_hiding(state.hidden_turns, turns))


async def summarize(state: Memory) -> str | None:
    if state.summary or not needs_summary(state.facts):
        return state.summary
    summary = await summarize_facts.attempt(Known(facts=state.facts))
    return None if isinstance(summary, Failed) else summary.text


async def make_plan(state: Memory, change: Change) -> Planned:
    informed = Informed(**dict(said(state)), facts=state.facts)
    # The small model summarizes while the large one plans. The answer is begun once both have ended.
    plan, summary = await parallel(plan_reply.attempt(informed), summarize(state))
    await remember(summary=summary)
    steps = [] if isinstance(plan, Failed) else plan.steps
    return Planned(**dict(informed), steps=steps, change=change)


async def keep_notes(state: Memory) -> Step:
    """It saves before it changes the state, so that a second try at "forget 1" means the same note."""
    notes = noted(message(), state.facts, today())
    await save(state, notes.facts, today() if notes.erased else state.erased_on)
    dropped = without(state.facts, notes.facts)
    await keep(state, notes.facts)
    await forget(state, [], dropped)
    if notes.erased:
        await hide(state, recent())
    if not notes.understood:
        return reply("no_model", limit=FACT_CHARS, notes=listed(state.facts))
    if not notes.done:
        return reply("no_such_note", notes=listed(state.facts))
    return reply("noted", notes=listed(state.facts))
