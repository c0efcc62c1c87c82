"""Seeded conversations with a hostile model, judged by what the back ends receive and the customers read.

Then the engine's checks are broken one at a time, to show that the judges would see each kind of fault.
"""

import argparse
import asyncio
import sys

from benchmarks.hostile.breaks import BREAKS
from benchmarks.hostile.purchases import Purchase
from benchmarks.hostile.records import Inquiry
from benchmarks.hostile.samples import Sample
from benchmarks.hostile.tally import run

# Each kind of conversation, and its share.
KINDS = {"purchases": (Purchase, 0.6), "records": (Inquiry, 0.2), "samples": (Sample, 0.2)}
BROKEN_SEEDS = range(300)


async def judge(kind: str, seeds: range, show: bool) -> bool:
    tally = await run(KINDS[kind][0], seeds, show)
    faulty = {seed for found in tally.faults.values() for seed in found}
    print(f"{kind}: {len(faulty)} conversations with a fault")
    for name, count in sorted(tally.counts.items()):
        print(f"{count:9,} {name}")
    for fault, found in tally.faults.items():
        print(f"{len(found):9,} FAULT: {fault!a}, with seeds {found[:5]}")
    sys.stdout.flush()
    return not tally.faults


async def try_the_judges() -> bool:
    print("With one check broken: the conversations that it took the judge to see the fault")
    passed = True
    for name, broken in BREAKS.items():
        with broken.applied():
            tally = await run(broken.conversation, BROKEN_SEEDS, until=broken.fault)
        passed &= (seen := any(fault.startswith(broken.fault) for fault in tally.faults))
        print(f"{tally.counts['conversations'] if seen else 'NEVER':>9} {name}: {broken.fault}", flush=True)
    return passed


async def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hostile", description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--only", choices=KINDS, help="one kind of conversation, and no broken checks")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--show", action="store_true", help="print the transcripts")
    given = parser.parse_args()
    if given.conversations < 1:
        parser.error("give at least one conversation")
    passed = True
    for kind in [given.only] if given.only else KINDS:
        count = given.conversations if given.only else round(given.conversations * KINDS[kind][1])
        passed &= await judge(kind, range(given.first, given.first + count), given.show)
    return passed if given.only else await try_the_judges() and passed


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
