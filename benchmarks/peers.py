"""onlyif, Pydantic AI on Temporal and LangGraph, taking turns on one server and one scripted model."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import mean, median, quantiles
from typing import Any

from temporalio.client import Client

from benchmarks.dialogues import DIALOGUES, MESSAGES, TURNS, WARM_UP, Line, turns
from benchmarks.driver import Played
from benchmarks.rig import Broken, Child, note, scripted_model
from onlyif import Settings
from onlyif.runtime import server

OURS, PYDANTIC, LANGGRAPH, COLD = "onlyif", "pydantic_ai", "langgraph", "_cold"
# A cold bot begins each round with an empty cache of rewordings, which then fills.
# Pydantic AI ships no response cache, so its one figure serves in both comparisons.
BOTS = [OURS, PYDANTIC, LANGGRAPH, OURS + COLD, LANGGRAPH + COLD]
CALL_SECONDS = 0.8
# In the dialogues: the time to a reply's first token, and for each token.
FIRST_TOKEN_SECONDS, TOKEN_SECONDS = 0.5, 0.01
AT_ONCE = 40
# Dialogues overlap to save time, but start far enough apart that they seldom compete for a core.
APART = 0.17

Figures = dict[str, Any]


@dataclass
class Tally:
    plays: list[Played] = field(default_factory=list)
    used: Counter[str] = field(default_factory=Counter)

    @property
    def turns(self) -> list[float]:
        return [turn for played in self.plays for turns in played.turns.values() for turn in turns]


@dataclass
class Arena:
    model: Child
    bots: dict[str, Child]

    def rounds(
        self,
        count: int,
        dialogues: list[list[Line]],
        latency: float = 0,
        apart: float = 0,
        token_seconds: float = 0,
        known: bool = True,
    ) -> dict[str, Tally]:
        """One bot plays at a time, and the order turns, so that a slow minute is shared among them.

        If the lines are `known` from the warm-up, only a cold bot may send them as they were written.
        """
        tallies: dict[str, Tally] = defaultdict(Tally)
        needed = sum(not line.exact for lines in dialogues for line in lines)
        for round in range(count):
            for name in BOTS[round % len(BOTS) :] + BOTS[: round % len(BOTS)]:
                bot, is_cold = self.bots[name], name.endswith(COLD)
                if is_cold:
                    bot.call("forget")
                self.model.call("begin", latency, token_seconds)
                reworded = name == PYDANTIC or (known and not is_cold)
                tallies[name].plays.append(bot.call("play", dialogues, apart, reworded))
                used = self.model.call("used")
                if used["extractions"] < needed:
                    raise Broken(f"{name} had the model read {used['extractions']} of {needed} free texts.")
                if used["unscripted"]:
                    raise Broken(
                        f"{used['unscripted']} calls of {name} failed, or have no script in model.py."
                    )
                if is_cold and not used["rewordings"]:
                    raise Broken(f"{name} reworded nothing, so its cache was not empty or did not fill.")
                tallies[name].used += used
        return tallies


@contextmanager
def arena(extract_tokens: int) -> Iterator[Arena]:
    with scripted_model(extract_tokens) as model, ExitStack() as stack:
        bots = {
            name: stack.enter_context(Child("benchmarks.driver:serve", name, name.removesuffix(COLD)))
            for name in BOTS
        }
        note("Warming up")
        # Lazy imports, connections and phrase caches: all as in a process that has been up for a while.
        (ready := Arena(model, bots)).rounds(1, WARM_UP, known=False)
        # Shows that what was left for the background has reached the caches.
        ready.rounds(1, [TURNS])
        yield ready


def _ratio(key: str, of: dict[str, float], peers: list[str]) -> Figures:
    """Ours over the peer with the lowest figure."""
    return {
        key + cold: of[OURS + cold] / min(of.get(peer + cold, of[peer]) for peer in peers)
        for cold in ("", COLD)
    }


async def history_bytes(ids: Iterable[str]) -> int:
    """Of every run of these workflows, as the server encodes its events."""
    client, total = await Client.connect((await server.ensure(Settings.load())).address), 0
    for id in ids:
        run_id = None
        while run_id != "":
            events = (await client.get_workflow_handle(id, run_id=run_id).fetch_history()).events
            total += sum(event.ByteSize() for event in events)
            run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return total


def latency(arena: Arena, quick: bool) -> Figures:
    tallies = arena.rounds(5 if quick else 15, [turns(8)])
    ms = {name: 1000 * median(tally.turns) for name, tally in tallies.items()}
    history = {
        name: asyncio.run(history_bytes(id for played in tally.plays for id in played.turns))
        / len(tally.turns)
        for name, tally in tallies.items()
        if not name.startswith(LANGGRAPH)
    }
    return {
        **_ratio("latency_ratio", ms, [PYDANTIC]),
        **_ratio("history_ratio", history, [PYDANTIC]),
        "turn_ms": ms,
        "turn_p90_ms": {name: 1000 * quantiles(tally.turns, n=10)[-1] for name, tally in tallies.items()},
        "calls_per_turn": {name: tally.used["calls"] / len(tally.turns) for name, tally in tallies.items()},
        "history_bytes_per_turn": history,
    }


def throughput(arena: Arena, quick: bool) -> Figures:
    tallies = arena.rounds(2, [turns(4 if quick else 8)] * AT_ONCE)
    rates = {name: len(t.turns) / sum(played.seconds for played in t.plays) for name, t in tallies.items()}
    return {**_ratio("throughput_ratio", rates, [PYDANTIC]), "turns_per_second": rates}


def overhead(arena: Arena, quick: bool) -> Figures:
    tallies = arena.rounds(1 if quick else 2, [turns(3 if quick else 4)], CALL_SECONDS)
    shares = {}
    for name, tally in tallies.items():
        # These turns are in English and ask nothing, so with a cache a customer waits only for the reading.
        waited_for = tally.used["calls" if name == PYDANTIC else "extractions"]
        shares[name] = 1 - waited_for * CALL_SECONDS / sum(tally.turns)
    return {"overhead_share": shares[OURS], "overhead_share" + COLD: shares[OURS + COLD], "overhead": shares}


def dialogues(arena: Arena, quick: bool) -> Figures:
    # Once, since a second round would find its own lines in the caches.
    tallies = arena.rounds(1, DIALOGUES, FIRST_TOKEN_SECONDS, APART, TOKEN_SECONDS, known=False)
    played = len(DIALOGUES)
    seconds = {name: sum(tally.turns) / played for name, tally in tallies.items()}
    return {
        **_ratio("dialogue_ratio", seconds, [PYDANTIC, LANGGRAPH]),
        **_ratio("dialogue_ratio_to_pydantic_ai", seconds, [PYDANTIC]),
        "dialogues": len(DIALOGUES),
        "messages": len(MESSAGES),
        "extract_tokens": arena.model.call("extract_tokens"),
        "exact_share": mean(line.exact for line in MESSAGES),
        "dialogue_seconds": seconds,
        **{
            f"{what}_per_dialogue": {name: tally.used[what] / played for name, tally in tallies.items()}
            for what in ("calls", "input_tokens", "output_tokens")
        },
        **{
            f"seconds_{purpose}": {name: tally.used[purpose] / played for name, tally in tallies.items()}
            for purpose in ("reading", "answering", "translating", "rewording")
        },
    }


# The dialogues come first, before any other part has put its lines in the caches.
PARTS = {part.__name__: part for part in (dialogues, latency, throughput, overhead)}
