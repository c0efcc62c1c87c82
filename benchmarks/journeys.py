"""Made-up books of any length, and what a scripted model reads in one and proposes for it."""

import json
import re
from typing import Any

from onlyif.testing import Request

TOWNS = ["London", "Paris", "Vienna", "Istanbul", "Cairo"]


def book(title: str, chapters: int = len(TOWNS)) -> bytes:
    text = (
        f"Chapter {n}\n\nOn day {n} of {title} we arrived in {TOWNS[n % len(TOWNS)]} before the rain. "
        + "The streets were wet, the inn was full, and nobody could tell us when the next coach would leave. "
        * 9
        for n in range(1, chapters + 1)
    )
    return "\n\n".join([f"Title: {title}", *text]).encode()


def reading(request: Request) -> dict[str, Any]:
    """The first arrival in each town that a part tells of."""
    arrivals = re.finditer(r"On day \d+ of [^.]*? we arrived in (\w+) before the rain", request.text)
    first = {found[1]: found[0] for found in reversed(list(arrivals))}
    seen = {"kind": "town", "country": "", "role": "visited", "note": "They arrive."}
    return {
        "headings": [],
        "places": [seen | {"place": town, "quotation": words} for town, words in first.items()],
    }


def route(request: Request) -> dict[str, Any]:
    """A valid draft, from the places that the prompt lists."""
    listed = request.text.rpartition("<places>")[2].partition("</places>")[0]
    return {
        "stops": [
            {"place": place["name"], "quotation": place["passages"][0]["quotation"], "note": "They arrive."}
            | {axis: place["namesakes"][0][axis] for axis in ("latitude", "longitude")}
            for place in map(json.loads, listed.strip().splitlines())
        ]
    }
