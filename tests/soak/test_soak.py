"""A short soak, and proof that its judge can say no."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.soak.audit import audit, audit_tickets
from benchmarks.soak.caller import LOST, REPEATED, UNGUARDED, Records


def soak(request, *arguments):
    command = [sys.executable, "-m", "benchmarks.soak", "--json", "--seconds=240", *arguments]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.timeout(300)
def test_nothing_is_lost_or_repeated_through_kills_faults_and_a_rule_change(request):
    code, result = soak(request, "--conversations=20", "--kills=4", "--seed=2")

    assert (result["violations"], code) == ([], 0)
    counts = result["counts"]
    assert sum(count for name, count in counts.items() if name.startswith("kills")) == 4
    happened = [
        "kills of the server",
        "lost responses",
        "provider errors",
        "duplicates",
        "tickets",
        "overlapping messages",
    ]
    happened += ["rows in labels", "rows in appointments", "rows in itinerary_routes", "rows in payments"]
    assert [name for name in happened if not counts.get(name)] == []


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_without_idempotency_keys_the_soak_finds_an_effect_and_a_ticket_repeated(request):
    # With this seed, the one customer gets a label and a ticket, and the first response to each is lost.
    code, result = soak(request, "--conversations=1", "--kills=0", "--seed=95", "--break-idempotency")

    assert code == 1
    label, ticket = [found["story"] for found in result["violations"] if found["kind"] == REPEATED]
    assert label.startswith("labels holds ['RL-")
    assert ticket.startswith("the help desk has tickets")


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_soak_finds_a_skipped_approval_a_lost_timer_and_a_lost_undo(request):
    code, result = soak(request, "--conversations=80", "--kills=0", "--seed=2", "--break-waiting")

    stories = "\n".join(f"{found['kind']}: {found['story']}" for found in result["violations"])
    assert code == 1
    assert f"{UNGUARDED}: payments holds ['900']" in stories
    assert f"{LOST}: it said nothing more" in stories
    assert f"{LOST}: it ended withdrawn, and its pick-up was not cancelled" in stories


@pytest.mark.parametrize(
    ("held", "told", "entitled", "kinds"),
    [
        (["A"], {"A"}, True, []),
        ([], set(), False, []),
        ([], {"A"}, True, [LOST]),
        (["A", "B"], {"A", "B"}, True, [REPEATED]),
        (["A"], set(), True, [REPEATED]),
        (["A"], {"A"}, False, [UNGUARDED]),
    ],
)
def test_the_audit_wants_each_row_promised_allowed_and_single(held, told, entitled, kinds):
    label = ("labels", "4523")
    records = Records(told={label: told}, entitled={label} if entitled else set())
    assert [kind for kind, _ in audit(records, {label: held})] == kinds


@pytest.mark.parametrize(
    ("hand_overs", "tickets", "kinds"),
    [
        (2, [2, 1], []),
        (2, [1], [LOST]),
        (1, [1, 1], [REPEATED]),
        (1, [1, 2], [REPEATED]),
        (0, [1], [REPEATED]),
    ],
)
def test_the_audit_wants_one_ticket_for_each_hand_over(hand_overs, tickets, kinds):
    records = Records(hand_overs=Counter(c1=hand_overs))
    assert [kind for kind, _ in audit_tickets(records, {"c1": tickets})] == kinds
