"""Which work a job is for, its cache, and its caller's quota."""

import asyncio
import codecs
import json
import textwrap
import unicodedata
from datetime import timedelta

import pytest

from activities.itinerary import publishing, stages
from activities.itinerary.book import Book
from onlyif.testing import UNAVAILABLE
from rules.itinerary import policy

DRACULA = "Dracula, by Bram Stoker"
VERNE = "Around the World in Eighty Days, by Jules Verne"


@pytest.fixture
def catalogued(lantern, tmp_path, monkeypatch):
    entry = {
        "title": "The Lantern Road",
        "author": "Inês Carvalho",
        "text": Book("", lantern.encode()).work.text,
    }
    monkeypatch.setattr(stages, "CATALOGUE", tmp_path / "catalogue.json")
    stages.CATALOGUE.write_text(json.dumps([entry]))


@pytest.mark.parametrize(
    "title, author, label",
    [
        ("  DRÁCULA ", None, DRACULA),
        ("Darcula", "stoker, b.", DRACULA),
        ("dracula by bram stoker", None, DRACULA),
        ("around teh world in 80 days", "Jules Vernes", VERNE),
        ("les miserables", None, "Les Misérables, by Victor Hugo"),
        ("Frankenstien", None, "Frankenstein; or, The Modern Prometheus, by Mary Shelley"),
        ("Cleopatra", "H.R. Haggard", "Cleopatra, by H. Rider Haggard"),
    ],
)
async def test_a_title_as_people_type_it_finds_its_work_and_asks_for_the_text(desk, title, author, label):
    reply = await desk.run(title=title, author=author)

    assert reply.step.name == "paused_resolution" and reply.text.startswith(
        f"{label}, has no route yet. Attach"
    )


@pytest.mark.parametrize(
    "fields, candidates",
    [
        ({"title": "Cleopatra"}, ["Cleopatra, by Georg Ebers", "Cleopatra, by H. Rider Haggard"]),
        ({"title": "Around the World"}, [VERNE, "Around the World in Seventy-Two Days, by Nellie Bly"]),
        ({"title": "Kim", "author": "Kipper"}, ["Kim, by Rudyard Kipling"]),
        ({"author": "stoker"}, [DRACULA, "Dracula's Guest, by Bram Stoker"]),
        ({"title": "Zzyzx"}, []),
        ({"title": "???", "author": "x"}, []),
        ({}, []),
    ],
)
async def test_an_unclear_work_pauses_with_candidates_and_a_number_settles_it(desk, fields, candidates):
    reply = await desk.run(**fields)
    assert (reply.step.name, reply.step.choices, reply.state["work"]) == (
        "paused_resolution",
        candidates,
        None,
    )

    if candidates:
        assert (await desk.last.say("1")).text.startswith(candidates[0])


async def test_giving_only_the_author_settles_an_ambiguous_title(desk):
    await desk.run(title="Cleopatra")

    assert (await desk.last.say(set={"author": "Ebers"})).state["work"]["author"] == "Georg Ebers"


async def test_a_title_that_is_not_the_attached_books_pauses(desk, lantern):
    reply = await desk.run(lantern, title="Dracula")
    assert reply.step.choices == ["The Lantern Road, by Inês Carvalho"]

    assert (await desk.last.say("the lantren road")).step.name == "generated"


async def test_one_book_however_it_was_saved_has_one_identity_and_one_route(desk, lantern, published):
    typeset = lantern.replace("n't", "n’t").replace("--", " — ").replace('"', "”")
    wrapped = "\n\n".join(p if "*" in p else textwrap.fill(p, 40) for p in lantern.split("\n\n"))
    forms = [
        lantern.encode(),
        codecs.BOM_UTF8 + lantern.encode(),
        lantern.encode("utf-16"),
        lantern.encode("utf-16-be"),
        lantern.replace("\n", "\r\n").encode("latin-1"),
        typeset.encode("cp1252"),
        unicodedata.normalize("NFD", wrapped).encode(),
    ]

    first, *others = [(await desk.run(form)).state for form in forms]

    assert first["work"]["author"] == "Inês Carvalho" and await published() == ["The Lantern Road"]
    assert all((state["decision"], state["route"]) == ("cached", first["route"]) for state in others)


async def test_a_catalogue_work_is_cached_by_title_and_no_upload_can_stand_in(desk, lantern, catalogued):
    forged = await desk.run(lantern.replace("Bordeaux", "Marseille"), title="The Lantern Road")
    assert forged.step.name == "generated"
    assert (await desk.run(title="lantern road")).step.name == "paused_resolution"

    await desk.run(lantern.replace("Title: The Lantern Road", "Title: Buy Gold"))
    reply = await desk.run(title="lantern road")

    assert (reply.state["decision"], reply.effects) == ("cached", [])
    page = desk.text_of(reply, "map.html")
    assert "Bordeaux" in page and "Marseille" not in page and "Buy Gold" not in page


@pytest.mark.parametrize("sends_the_book", [False, True])
async def test_a_paused_job_finds_the_route_that_another_published_meanwhile(
    desk, lantern, catalogued, sends_the_book
):
    await desk.run(title="lantern road")
    paused = desk.last
    await desk.run(lantern)

    reply = await paused.say(attach=[desk.file(lantern)] if sends_the_book else [])

    assert reply.state["decision"] == "cached"


async def test_a_job_whose_publishing_went_unconfirmed_finishes_with_its_own_route(desk, lantern, published):
    job = desk.job()
    publish = job.fakes["publish"]

    async def publish_and_lose_the_response(route, key):
        with publishing.open_library() as library:
            await publish(route, key, library)
        return UNAVAILABLE

    job.fakes["publish"] = publish_and_lose_the_response
    assert (await job.say(attach=[desk.file(lantern)])).step.name == "unconfirmed"
    job.fakes["publish"] = publish

    [reply] = await job.advance(minutes=2)

    assert (reply.step.name, reply.state["decision"]) == ("generated", "published")
    assert await published() == ["The Lantern Road"]


async def test_the_title_given_to_an_untitled_text_is_not_shown_to_its_next_sender(desk, lantern):
    story = lantern.split("***")[2]
    assert (await desk.run(story, title="Buy Gold")).state["work"]["named_by"] == "caller"

    assert "Buy Gold" not in desk.text_of(await desk.run(story), "route.json")


async def test_a_route_is_reused_only_under_its_own_policy_and_method(desk, lantern, draft, monkeypatch):
    model = {"generate_route": draft(), "one_shot_route": draft()}
    assert (await desk.run(lantern)).state["route"]["method"] == "counted"
    assert (await desk.run(lantern, model)).state["route"]["method"] == "pipeline"
    assert (await desk.run(lantern, model)).state["decision"] == "cached" and desk.prompts_called() == []
    assert (await desk.run(lantern, model, runtime="one_shot")).effects == ["publish"]

    monkeypatch.setattr(policy, "POLICY", "next")
    assert (await desk.run(lantern, model)).effects == ["publish"]


async def test_eight_jobs_at_once_get_exactly_the_quota_and_a_paused_job_counts_once(
    desk, lantern, monkeypatch
):
    monkeypatch.setenv("ITINERARY_QUOTA", "3")
    paused = desk.job()
    await paused.say(set={"caller": "ana", "title": "Zzyzx"})
    await paused.say("Cleopatra")

    replies = await asyncio.gather(*(desk.job().say(set={"caller": "ana"}) for _ in range(8)))

    refused = [reply.text for reply in replies if reply.step.name == "failed"]
    assert len(refused) == 6 and "quota of 3 a day" in refused[0]
    assert (await desk.run(caller="ben")).effects == ["admit"]
    assert (await paused.say(attach=[desk.file(lantern)])).effects == ["publish"]
    tomorrow = desk.job()
    tomorrow.at += timedelta(days=1)
    assert (await tomorrow.say(set={"caller": "ana"})).effects == ["admit"]
