"""A scripted model that errs, stalls and hangs up, as the seed decides."""

import re
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

from benchmarks import journeys
from onlyif.testing import Disconnect, Error, MessagesServer, Request, Stall, Truncated, extracted

# Every free text and title holds one, by which the model knows it.
MARK = re.compile(r"\bref\d+x\d+\b")
FAULTY_CALLS = 0.1
# These messages fail on every attempt of a turn, so the bot has to keep them for the next.
OUTAGES, ATTEMPTS = 0.02, 3


def _marks(text: str) -> list[str]:
    return list(dict.fromkeys(MARK.findall(text)))


def _said(request: Request) -> list[str]:
    return _marks(request.text.rpartition("<message>")[2])


def _route(request: Request) -> Any:
    """A "Forged" book always gets a stop that is not in it, and a "Mended" one until it is repaired."""
    draft = journeys.route(request)
    if "Forged" in request.text or ("Mended" in request.text and request.prompt == "generate_route"):
        draft["stops"][0]["place"] = "Atlantis"
    return draft


class Provider:
    def __init__(self, server: MessagesServer, seed: int, counts: Counter[str]) -> None:
        self.seed, self.counts = seed, counts
        self._readings: dict[str, dict[str, Any]] = {}
        self._calls: Counter[tuple[str, str]] = Counter()
        replies: dict[str, Callable[[Request], Any]] = {
            "extract": lambda request: self._readings[MARK.findall(request.text)[-1]],
            # No reply: the server gives the wording back as it is.
            "phrase": lambda request: Stall(0),
            "intent_simple": lambda request: {"kind": "chat"},
            "intent_complex": lambda request: {"kind": "task"},
            "extract_facts": lambda request: {"stated": _said(request), "withdrawn": []},
            "classify_facts": lambda request: {
                "new": [{"text": mark, "kind": "note"} for mark in _marks(request.text)],
                "drop": [],
            },
            "summarize_facts": lambda request: {"text": "They like notes."},
            "plan_reply": lambda request: {"steps": ["Read.", "Answer."]},
            "reply_simple": lambda request: {"text": f"Heard {_said(request)}"},
            "reply_complex": lambda request: {"text": f"Heard {_said(request)}"},
            "read_part": journeys.reading,
            "generate_route": _route,
            "repair_route": _route,
        }
        for prompt, reply in replies.items():
            server.script(prompt, lambda request, reply=reply: self._answer(request, reply(request)))

    def will_read(self, mark: str, **reading: Any) -> None:
        self._readings[mark] = extracted(**reading)

    def _answer(self, request: Request, reply: Any) -> Any:
        about = request.prompt, (MARK.findall(request.text) or [""])[-1]
        self._calls[about] += 1
        number = self._calls[about]
        luck = Random(f"{self.seed} {about} {number}")
        if about[1] and number <= ATTEMPTS and Random(f"{self.seed} {about}").random() < OUTAGES:
            fault: Any = Error(503)
        elif luck.random() < FAULTY_CALLS:
            faults = [Error(500), Error(529), Error(429, headers={"retry-after": 1}), Disconnect()]
            # The long stall outlasts a heartbeat's timeout, and the phrasing call's own.
            faults += [Stall(12 if luck.random() < 0.1 else luck.uniform(0.2, 2), reply) for _ in range(2)]
            # Only once, since a message that stays unreadable is refused, and not kept.
            fault = luck.choice(faults + ([Truncated(), "Not JSON."] if number == 1 else []))
        else:
            return reply
        self.counts["provider stalls" if isinstance(fault, Stall) else "provider errors"] += 1
        return fault
