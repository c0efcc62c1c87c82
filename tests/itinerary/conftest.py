"""A small book written for these tests, a good reading and draft of it, and the job without a server."""

from pathlib import Path

import pytest
from sqlalchemy import select

from activities.itinerary import book, publishing, reading
from onlyif import App, Artifact, Attachment, simulate
from workflows.itinerary import itinerary

STOPS = {
    "Lisbon": (38.72, -9.14, "We left Lisbon on a wet Monday in March"),
    "Évora": (38.57, -7.91, "At Évora the landlord wouldn't take our coins"),
    "Salamanca": (40.97, -5.66, "The mule died in Salamanca, under the window of a professor of law."),
    "Paris": (48.86, 2.35, "In Paris we set the lantern on a bridge"),
    "Roncevaux Pass": (43.02, -1.32, "We climbed to Roncevaux Pass in the last of the snow"),
}


@pytest.fixture
def lantern():
    return Path(__file__).with_name("lantern.txt").read_text(encoding="utf-8")


def sighting(place, quotation, **changes):
    usual = {"kind": "town", "country": "", "role": "visited", "note": "They pass through."}
    return {"place": place, "quotation": quotation} | usual | changes


@pytest.fixture
def seen():
    return sighting


@pytest.fixture
def good_reading():
    places = [sighting(name, quotation) for name, (_, _, quotation) in STOPS.items()]
    places[-1]["kind"] = "landscape"
    places += [
        sighting("Spain", "We crossed into Spain by night.", kind="country"),
        sighting("Bordeaux", "It was raining when we reached Bordeaux", role="remembered"),
    ]
    return {"headings": ["CHAPTER I", "CHAPTER II", "CHAPTER III"], "places": places}


@pytest.fixture
def draft():
    """`draft()` is a good one; `draft(latitude=0)` changes its last stop, which is Paris unless named."""

    def make(last="Paris", **changes):
        stops = [
            dict(zip(["place", "latitude", "longitude", "quotation"], [name, *STOPS[name]], strict=True))
            | {"note": "They pass through."}
            for name in ["Lisbon", "Évora", "Salamanca", last]
        ]
        return {"stops": [*stops[:-1], stops[-1] | changes]}

    return make


@pytest.fixture
def published():
    async def titles():
        with publishing.open_library() as library:
            return await library.read(lambda db: list(db.scalars(select(publishing.routes.c.title))))

    return titles


class Desk:
    """Runs jobs in memory, with the real lookups, effects and database."""

    def __init__(self, reading):
        self.files, self.jobs, self.reading = {}, 0, reading

    def file(self, content, media_type="text/plain", kind=Attachment, name="book.txt"):
        ref = str(len(self.files))
        self.files[ref] = content.encode() if isinstance(content, str) else content
        return kind(ref=ref, name=name, media_type=media_type, size=len(self.files[ref]))

    async def read(self, file):
        return self.files[file.ref]

    async def save(self, name, data, media_type="text/plain"):
        return self.file(data, media_type, Artifact, name)

    def text_of(self, reply, name):
        return next(self.files[file["ref"]] for file in reply.state["files"] if file["name"] == name).decode()

    def job(self, **prompts):
        self.jobs += 1
        real = {name: action.fn for name, action in App(itinerary).actions.items()}
        prompts = prompts and {"read_part": self.reading} | prompts
        return simulate(itinerary, real | prompts, id=f"job-{self.jobs}")

    async def run(self, book=None, prompts=None, **fields):
        self.last = self.job(**prompts or {})
        return await self.last.say(attach=[self.file(book)] if book else [], set=fields)

    def prompts_called(self):
        return [call.name for call in self.last.calls if call.kind == "prompt"]


@pytest.fixture
def desk(onlyif_home, monkeypatch, good_reading):
    desk = Desk(good_reading)
    monkeypatch.setattr(book, "read", desk.read)
    monkeypatch.setattr(reading, "read", desk.read)
    monkeypatch.setattr(reading, "save", desk.save)
    monkeypatch.setattr(publishing, "save", desk.save)
    return desk
