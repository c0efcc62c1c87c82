"""The itinerary job on a real Temporal server, with the real SDK and a scripted model."""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks import journeys
from onlyif import App, InputError, connect
from onlyif.testing import Error, Stall, Truncated
from workflows.itinerary import itinerary


@pytest.fixture
def book(lantern, model, good_reading):
    model.script("read_part", good_reading)
    return [("lantern.txt", lantern.encode("latin-1"))]


async def test_a_repair_that_never_succeeds_makes_three_drafts_and_a_500_uses_none(
    run_app, model, book, draft, published
):
    client, invented = await run_app(itinerary), draft(place="Lyon")
    model.script("generate_route", invented)
    model.script("repair_route", Error(500), invented)

    reply = await client.start("itinerary", attach=book)

    assert (reply.step.name, reply.state["decision"]) == ("low_quality", "quality_exhausted")
    assert [request.prompt for request in model.requests] == ["read_part", "generate_route"] + [
        "repair_route"
    ] * 3
    assert all("stop 4 (Lyon): not_visited" in request.text for request in model.calls("repair_route"))
    assert (reply.state["drafts"], reply.state["draft"]) == (3, invented) and "Lyon" in reply.state["faults"][
        0
    ]
    assert await published() == []


async def test_a_truncated_draft_is_never_published_even_if_it_parses(run_app, model, book, draft, published):
    client, three = await run_app(itinerary), json.dumps({"stops": draft()["stops"][:3]})
    model.script("generate_route", Truncated(three[:-9]), Truncated(three))

    reply = await client.start("itinerary", attach=book)
    assert reply.step.name == "failed" and "truncated" in reply.text and await published() == []
    assert [request.body["max_tokens"] for request in model.calls("generate_route")] == [16_000, 64_000]

    model.script("generate_route", Truncated(three), draft())
    assert len((await client.start("itinerary", attach=book)).state["route"]["stops"]) == 4


async def test_two_jobs_at_once_generate_once_and_history_holds_only_quotations(
    run_app, model, book, draft, published
):
    client = await run_app(itinerary)
    model.script("generate_route", Stall(0.3, draft()))

    replies = await asyncio.gather(*(client.start("itinerary", id, attach=book) for id in "aab"))

    assert sorted(reply.state["decision"] for reply in replies[1:]) == ["cached", "published"]
    assert len(model.requests) == 2 and await published() == ["The Lantern Road"]
    history = b""
    for reply in replies[1:]:
        page = await client.store.read(reply.id, itinerary.state(**reply.state).files[2])
        assert b"The mule died in Salamanca" in page
        events = (await client.temporal.get_workflow_handle(reply.id).fetch_history()).events
        history += b"".join(event.SerializeToString() for event in events)
    assert b"The mule died" in history and b"heron" not in history
    assert ["heron" in request.text for request in model.requests] == [True, False]


async def test_a_file_that_is_no_book_is_told_why_before_any_model_call_or_quota(run_app, model):
    client = await run_app(itinerary)
    frame = b"*** START OF THE PROJECT GUTENBERG EBOOK X ***\n*** END OF THE PROJECT GUTENBERG EBOOK X ***"

    for data, cause in [(b"", "is empty"), (bytes(range(256)), "not accepted")]:
        with pytest.raises(InputError, match=cause):
            await client.start("itinerary", attach=[("book.txt", data)])
    for data, cause in [(b" \r\n", "no text"), (frame, "no text"), (b"%PDF-1 %%EOF", "application/pdf")]:
        reply = await client.start("itinerary", attach=[("book.txt", data)], set={"caller": "ana"})
        assert (reply.step.name, reply.effects) == ("failed", []) and cause in reply.text
    assert model.requests == []


async def test_a_paused_job_goes_on_days_later_on_another_worker_under_its_contract(
    run_app, model, book, draft, clock
):
    model.script("generate_route", draft())
    client = await run_app(itinerary)
    fields = {"title": "Zzyzx", "caller": "ana", "repairs": "1"}
    paused = await client.start("itinerary", "j", set=fields, correlation_id="order-7")
    await client.stop_worker()
    clock.advance(days=3)

    done = await (await run_app(itinerary)).say("itinerary", "j", attach=book, set={"runtime": "one_shot"})

    assert (paused.step.name, done.step.name, done.effects) == ("paused_resolution", "generated", ["publish"])
    assert done.state["context"] == paused.state["context"]
    assert {"correlation_id": "order-7", "repairs": 1}.items() <= done.state["context"].items()


async def test_a_worker_that_stops_halfway_through_a_book_repeats_no_finished_part(
    run_app, model, until, monkeypatch
):
    monkeypatch.setattr("activities.itinerary.book.PART_CHARS", 1_000)
    stalled = []

    def read(request):
        if "part 3 of" in request.text and not stalled:
            stalled.append(request)
            return Stall(60)
        return journeys.reading(request)

    model.script("read_part", read)
    model.script("generate_route", journeys.route)
    client = await run_app(itinerary, shutdown_grace=0)
    await client.start("itinerary", "j", attach=[("book.txt", journeys.book("Rain"))], wait=False)
    await until(lambda: len(model.requests) == 5)
    while (
        len((await client.temporal.get_workflow_handle("j").describe()).raw_description.pending_activities)
        > 1
    ):
        await asyncio.sleep(0.05)
    await client.stop_worker()

    reply = await (await run_app(itinerary)).start("itinerary", "j")

    parts = Counter(re.search(r"part (\d) of 5", request.text)[1] for request in model.calls("read_part"))
    assert (reply.step.name, parts) == ("generated", Counter("123345"))


# It dies at the worst moment: a call's work is done, and Temporal has not been told.
DOOMED_WORKER = """
import os, signal, sys
from benchmarks import journeys
from onlyif import App, run_worker
from workflows.itinerary import itinerary

def doomed(name, fn):
    async def run(**arguments):
        result = await fn(**arguments)
        with open(sys.argv[1], "a") as log:
            print(name, file=log)
        if name == sys.argv[2]:
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return run

app = App(itinerary)
for action in app.actions.values():
    action.body = doomed(action.name, action.body)
run_worker(app)
"""
STAGES = [
    "identify_work",
    "admit",
    "find_route",
    "split_book",
    "estimate_cost",
    "read_part",
    "verify_part",
    "prepare_input",
    "generate_route",
    "validate_draft",
    "repair_route",
    "gather_evidence",
    "corroborate_place",
    "publish",
    "render_files",
]


@pytest.mark.parametrize(
    "stage",
    [stage if stage == "publish" else pytest.param(stage, marks=pytest.mark.slow) for stage in STAGES],
)
async def test_a_killed_worker_repeats_only_its_own_call_and_publishes_once(
    onlyif_env, run_app, model, book, good_reading, draft, published, tmp_path, monkeypatch, until, stage
):
    monkeypatch.setenv("ITINERARY_QUOTA", "1")
    log = tmp_path / "calls"
    worker = subprocess.Popen(
        [sys.executable, "-c", DOOMED_WORKER, log, stage],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
    )
    replies = {
        "read_part": good_reading,
        "generate_route": draft(longitude=60),
        "repair_route": draft("Roncevaux Pass"),
        "corroborate_place": {"agrees": True},
    }
    for name, reply in replies.items():
        model.script(name, *[lambda _: worker.kill() or Stall(5)] * (name == stage), reply)
    try:
        assert any(b"Worker ready" in line for line in worker.stdout)
        async with await connect(worker=False) as caller:
            await caller.start("itinerary", "j", attach=book, set={"caller": "ana"}, wait=False)
        await until(lambda: worker.poll() is not None)
    finally:
        worker.kill()
    assert worker.wait() == -9

    before = log.read_text().split() + [request.prompt for request in model.requests]
    asked, after = len(model.requests), []
    for action in App(itinerary).actions.values():
        monkeypatch.setattr(
            action, "body", lambda _do=action.body, _name=action.name, **a: after.append(_name) or _do(**a)
        )
    reply = await (await run_app(itinerary)).start("itinerary", "j")

    assert reply.step.name == "generated" and await published() == ["The Lantern Road"]
    made = Counter(before + after + [request.prompt for request in model.requests[asked:]])
    assert made == Counter([*STAGES, "validate_draft", stage])
