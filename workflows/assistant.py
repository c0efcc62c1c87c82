from typing import Annotated

from pydantic import Field

from activities.assistant import (
    Answer,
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
    Revision,
    change_between,
    command,
    fits,
    is_simple,
    listed,
    needs_plan,
    revised,
    visible,
)

WORDING = {
    "empty": "What can I help you with?",
    "no_model": "No model is configured, so I can't answer that. I can only keep notes: write "
    '"remember ..." (up to {limit} characters), "forget NUMBER", "forget WORDS" or "forget everything". '
    "I remember:{notes}",
    "no_such_note": "I have no such note. I remember:{notes}",
    "noted": "Done. No model is configured, so I can only keep notes. I remember:{notes}",
}
NOT_SAVED = "\n\n(I couldn't update my memory just now. Tell me again if I should keep or forget something.)"


class Memory(State):
    # Who is signed in. The assistant is not open to strangers.
    user: Annotated[str | None, Trusted] = Field(None, examples=["ann"])
    facts: Annotated[list[Fact], Trusted, Kept] = Field([], max_length=FACTS)
    summary: Annotated[str | None, Trusted, Kept] = None
    turns_since_forgetting: Annotated[int | None, Trusted, Kept] = None


@conversation(wording=WORDING, extract=False)
async def assistant(state: Memory) -> Step:
    """Answer anything, and remember what the user says about themselves."""
    if not message():
        return reply("empty")
    if not has_model():
        return await keep_notes(state)

    heard = Informed(**dict(said(state)), facts=state.facts)
    intent, statements = await parallel(classify(said(state)), extract_facts.attempt(heard))
    change = await learn(state, statements)
    if needs_plan(intent):
        answer, summary = await parallel(answer_by_plan(state, change), summarize(state))
    else:
        briefed = Briefed(**dict(said(state)), about_user=state.summary or state.facts, change=change)
        answer, summary = await parallel(reply_simple(briefed), summarize(state))
    await remember(summary=summary)
    if change.forgotten is None:
        await count_turn(state)

    text = answer.text + (NOT_SAVED if change.failed else "")
    if needs_plan(intent):
        return reply("complex", text=text)
    if intent.kind == "goodbye":
        return finish("goodbye", text=text)
    return reply("simple", text=text)


def said(state: Memory) -> Said:
    return Said(message=message(), recent=visible(recent(), state.turns_since_forgetting), today=today())


async def classify(said: Said) -> Intent:
    return await (intent_simple(said) if is_simple(said.message) else intent_complex(said))


async def learn(state: Memory, statements: Statements | Failed) -> Change:
    """A failed call leaves the facts as they were."""
    if isinstance(statements, Failed):
        return Change(failed=True)
    if not (statements.stated or statements.withdrawn):
        return Change()
    if statements.withdrawn:
        await remember(turns_since_forgetting=0)
    before = state.facts
    revision = await classify_facts.attempt(Compared(facts=before, statements=statements))
    if isinstance(revision, Failed) or not fits(revision, before):
        return Change(failed=True, forgotten=0 if statements.withdrawn else None)
    await revise(state, revision)
    return change_between(before, state.facts, bool(statements.withdrawn))


async def revise(state: Memory, revision: Revision) -> None:
    facts = revised(state.facts, revision, today())
    if facts != state.facts:
        # The old summary may hold what was just corrected, so it goes even if no new one comes.
        await remember(facts=facts, summary=None)


async def count_turn(state: Memory) -> None:
    """Called only once the reply is certain: a count that ran ahead would show a hidden turn."""
    if state.turns_since_forgetting is not None:
        await remember(turns_since_forgetting=state.turns_since_forgetting + 1)


async def summarize(state: Memory) -> str | None:
    if state.summary or not state.facts:
        return state.summary
    summary = await summarize_facts.attempt(Known(facts=state.facts))
    return None if isinstance(summary, Failed) else summary.text


async def answer_by_plan(state: Memory, change: Change) -> Answer:
    informed = Informed(**dict(said(state)), facts=state.facts)
    plan = await plan_reply.attempt(informed)
    steps = [] if isinstance(plan, Failed) else plan.steps
    return await reply_complex(Planned(**dict(informed), steps=steps, change=change))


async def keep_notes(state: Memory) -> Step:
    revision = command(message(), state.facts)
    if revision is None:
        await count_turn(state)
        return reply("no_model", limit=FACT_CHARS, notes=listed(state.facts))
    await revise(state, revision)
    if revision.drop:
        await remember(turns_since_forgetting=0)
    else:
        await count_turn(state)
    if not (revision.new or revision.drop):
        return reply("no_such_note", notes=listed(state.facts))
    return reply("noted", notes=listed(state.facts))
