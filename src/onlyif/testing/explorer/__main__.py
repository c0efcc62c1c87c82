"""Explores generated flows: `python -m onlyif.testing.explorer --flows 500`."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

from onlyif.analysis import check
from onlyif.testing.explorer.grammar import Plan, compiled
from onlyif.testing.explorer.judge import Breach
from onlyif.testing.explorer.search import BREACH, Tally, replay, search
from onlyif.testing.explorer.shop import LockStory, ShopStory
from onlyif.testing.explorer.story import Story


def stories_of(seed: int) -> Callable[[], Story] | None:
    """How a story about this seed's flow begins. None if `check` refuses the flow."""
    if seed % 50 == 49:
        return LockStory
    plan = Plan.drawn(seed)
    return None if check(compiled(plan.source())) else partial(ShopStory, plan, 1 if seed % 5 == 4 else 2)


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m onlyif.testing.explorer", description=__doc__)
    parser.add_argument("--flows", type=int, default=100, help="how many flows to generate")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="the first flow's seed")
    parser.add_argument("--stories", type=int, default=40, help="for each flow")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no flow after this long")
    parser.add_argument("--survey", action="store_true", help="count the breaches, and shrink none")
    parser.add_argument("--story", help="play only this story, on the first flow")
    given = parser.parse_args()
    tally, began = Tally(), time.monotonic()
    for seed in range(given.first, given.first + (1 if given.story else given.flows)):
        if time.monotonic() - began > given.minutes * 60:
            break
        if (begin := stories_of(seed)) is None:
            tally["flows that check refused"] += 1
            continue
        tally["flows"] += 1
        try:
            tally += (
                replay(begin, given.story)
                if given.story
                else search(begin, given.stories, seed, given.survey)
            )
        except Breach as breach:
            tally[f"{BREACH} {breach.promise}: {breach.what}"] += 1
            print(f"Flow {seed}: {breach}\n", flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:9,} {name}")
    return not any(name.startswith(BREACH) for name in tally)


if __name__ == "__main__":
    sys.exit(not main())
