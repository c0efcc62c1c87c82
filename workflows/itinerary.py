from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from activities.itinerary.publishing import admit, find_route, find_route_by_title, publish, render_files
from activities.itinerary.reading import read_and_verify, split_book
from activities.itinerary.stages import (
    Commission,
    Correction,
    estimate_cost,
    find_named_towns,
    gather_evidence,
    generate_route,
    identify_work,
    one_shot_route,
    prepare_input,
    repair_route,
    second_opinion,
    validate_draft,
)
from onlyif import (
    Artifact,
    Attachment,
    Refined,
    Refused,
    State,
    Step,
    Trusted,
    ask,
    claim,
    correlation_id,
    finish,
    has_model,
    job,
    parallel_map,
    refine,
    remember,
    spending_left,
    today,
)
from rules.itinerary.journey import candidates, visited_places
from rules.itinerary.policy import (
    POLICY,
    key_of,
    method_of,
    project,
    publishable,
    shortfalls,
    tally,
)
from rules.itinerary.records import (
    MIN_STOPS,
    Brief,
    Context,
    Draft,
    Finding,
    Method,
    Reason,
    Route,
    Runtime,
    Unresolved,
    Work,
)

WORDING = {
    "paused_resolution": "{problem} {advice}",
    "generated": "{work}: {tally}{cached}. {about}\n{places}{left_out}",
    "low_quality": "Nothing was published for {work}:\n{faults}",
}
CHOOSE = "Give a title or a choice's number, or attach the book as plain text."
ATTACH = "Attach the book as plain text: without it, no stop can be verified."
NAMED_IN_REPLY = 12

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]
Decision = Literal["published", "cached", "quality_exhausted", "not_publishable"]


class Itinerary(State):
    title: Name | None = None
    author: Name | None = None
    book: Attachment | None = Field(None, description="The book, as plain text")
    caller: Annotated[Name | None, Trusted] = None
    runtime: Annotated[Runtime, Trusted] = "pipeline"
    repairs: Annotated[int, Trusted] = Field(2, ge=0, le=5)
    # The job writes the rest, for the caller to read.
    context: Annotated[Context | None, Trusted] = None
    unresolved_title: Annotated[str | None, Trusted] = None
    work: Annotated[Work | None, Trusted] = None
    estimate_usd: Annotated[float | None, Trusted] = None
    draft: Annotated[Draft | None, Trusted] = None
    drafts: Annotated[int, Trusted] = 0
    faults: Annotated[list[str], Trusted] = []
    decision: Annotated[Decision | None, Trusted] = None
    route: Annotated[Route | None, Trusted] = None
    files: Annotated[list[Artifact], Trusted] = []


@job(wording=WORDING)
async def itinerary(state: Itinerary) -> Step:
    """Publish a route through the real places of a book."""
    context = context_of(state)
    await remember(context=context)
    title = title_of(state)
    work = await identify_work(title, state.author, state.book)
    if context.caller:
        admission = await admit(context.caller, context.started_on)
        if isinstance(admission, Refused):
            return finish("failed", cause=admission.reason)
    if isinstance(work, Unresolved):
        await remember(unresolved_title=title)
        return ask(
            "title", because="paused_resolution", choices=work.candidates, problem=work.problem, advice=CHOOSE
        )
    await remember(work=work, unresolved_title=None)

    method = method_of(context, has_model())
    key = key_of(work, method)
    await claim(key)
    if state.book is None:
        route = await find_route_by_title(key)
    else:
        route = await find_route(key)
    if route is not None:
        return await deliver(route, "cached")
    if state.book is None:
        return ask(
            "book", because="paused_resolution", problem=f"{work.label}, has no route yet.", advice=ATTACH
        )
    if method == "counted":
        towns = await find_named_towns(work, state.book, today())
        return await conclude(work, method, towns.findings, dict.fromkeys(towns.others, "not_chosen"))
    if not has_model():
        return finish("failed", cause="the one_shot runtime needs a model. Set ANTHROPIC_API_KEY.")

    parts = await split_book(state.book)
    # A job that goes on after `lift` has passed this test, and has paid for some parts already.
    if state.estimate_usd is None:
        cost = await estimate_cost([part.file.size for part in parts])
        await remember(estimate_usd=cost)
        if cost > spending_left():
            return finish("failed", cause=too_dear(cost, spending_left()))
    may_repair = method == "pipeline" and context.repairs > 0
    readings = await parallel_map(lambda part: read_and_verify(work, part, may_repair), parts)
    visited = visited_places(readings)
    if len(visited) < MIN_STOPS:
        fault = f"too_few_places: a route needs {MIN_STOPS} places, and the story visits {len(visited)}"
        return await reject(work, [fault], "not_publishable")

    brief = await prepare_input(work, visited)
    proposal = await propose(brief, method, context.repairs)
    await remember(draft=proposal.value, drafts=proposal.drafts)
    if proposal.faults or proposal.value is None:
        return await reject(work, proposal.faults, "quality_exhausted")
    found = await gather_evidence(work, state.book, brief, proposal.value, today())
    if method == "one_shot":
        return await conclude(work, method, found, candidates(readings))
    judged = await parallel_map(lambda one: second_opinion(work, one, found, today()), found)
    return await conclude(work, method, judged, candidates(readings))


async def propose(brief: Brief, method: Method, repairs: int) -> Refined[Draft]:
    if method == "one_shot":
        # With no budget nothing is asked again, and an unreadable reply is a faulty draft like any other.
        return await refine(
            one_shot_route(Commission(book=brief)),
            lambda draft: validate_draft(brief, draft),
            lambda draft, faults: one_shot_route(Commission(book=brief)),
            budget=0,
        )
    return await refine(
        generate_route(Commission(book=brief)),
        lambda draft: validate_draft(brief, draft),
        lambda draft, faults: repair_route(Correction(book=brief, draft=draft, faults=faults)),
        budget=repairs,
    )


async def conclude(work: Work, method: Method, findings: list[Finding], others: dict[str, Reason]) -> Step:
    route = project(work, method, findings, others)
    if not publishable(route):
        return await reject(work, shortfalls(route), "not_publishable")
    published = await publish(route)
    return await deliver(published, "published")


async def reject(work: Work, faults: list[str], decision: Decision) -> Step:
    await remember(faults=faults, decision=decision)
    return finish("low_quality", work=work.label, faults="\n".join(faults))


async def deliver(route: Route, decision: Decision) -> Step:
    files = await render_files(route)
    await remember(route=route, files=files, decision=decision, draft=None)
    return finish(
        "generated",
        work=route.work.label,
        tally=tally(route),
        cached=", from the cache" if decision == "cached" else "",
        about=route.about,
        places=" > ".join([stop.place for stop in route.stops]),
        left_out=what_is_left_out(route),
    )


def what_is_left_out(route: Route) -> str:
    """The first few. The files have them all."""
    more = len(route.left_out[NAMED_IN_REPLY:]) + route.more_left_out
    names = ", ".join(route.left_out[:NAMED_IN_REPLY]) + (f" and {more} more" if more else "")
    return f"\nLeft out: {names}." if names else ""


def too_dear(cost: float, left: float) -> str:
    return (
        f"this book would cost about ${cost:.2f}, and the spending limit leaves ${left:.2f}. No model was "
        "called. Raise ONLYIF_SPENDING_LIMIT or set a cheaper ONLYIF_ENGINE_MODEL, and start a new job."
    )


def context_of(state: Itinerary) -> Context:
    """A paused job keeps its contract, but is judged by the policy in force when it goes on."""
    if state.context:
        return state.context.model_copy(update={"policy": POLICY})
    return Context(
        correlation_id=correlation_id(),
        caller=state.caller,
        started_on=today(),
        policy=POLICY,
        runtime=state.runtime,
        repairs=state.repairs,
    )


def title_of(state: Itinerary) -> str | None:
    """Pausing clears the title, but an answer that gives only the author still means it."""
    return state.title or (None if state.book else state.unresolved_title)
