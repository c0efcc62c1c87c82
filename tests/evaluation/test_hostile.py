"""A quick share of benchmarks/hostile, and proof that each of its judges can say no."""

import pytest

from benchmarks.hostile.breaks import BREAKS
from benchmarks.hostile.purchases import Purchase
from benchmarks.hostile.records import Inquiry, refunds
from benchmarks.hostile.samples import Sample
from benchmarks.hostile.shapes import CHANGES, SHAPES, release
from benchmarks.hostile.tally import run
from onlyif.analysis import check


@pytest.mark.parametrize(("kind", "count"), [(Purchase, 50), (Inquiry, 20), (Sample, 40)])
async def test_hostile_conversations_reach_writes_and_show_no_fault(kind, count):
    tally = await run(kind, range(count))
    assert tally.faults == {}
    assert tally.counts["conversations with a write"] > count / 3


def test_the_proof_accepts_the_flows_under_attack():
    flows = [release(shape, True, CHANGES[n % len(CHANGES)]) for n, shape in enumerate(SHAPES)]
    assert [problem for flow in [*flows, refunds] for problem in check(flow)] == []


@pytest.mark.parametrize("name", BREAKS)
async def test_the_judge_sees_a_broken_check(name):
    broken = BREAKS[name]
    with broken.applied():
        tally = await run(broken.conversation, range(300), until=broken.fault)
    [[seed], *_] = [seeds for fault, seeds in tally.faults.items() if fault.startswith(broken.fault)]

    # The same conversation is sound with the engine whole, even if the flow skips its own test of a guard.
    if any(patched.startswith(".") for patched in broken.patches):
        with broken.applied(in_engine=False):
            tally = await run(broken.conversation, range(seed, seed + 1))
        assert [fault for fault in tally.faults if fault.startswith(broken.fault)] == []
