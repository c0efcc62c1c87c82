"""Run the four flows and the refunds example through kills, provider faults and a rule change.

It fails if a message, timer, undo or hand-over is lost, an effect or ticket repeated,
a guard skipped or anything stuck.
The seed fixes the customers, the faults and their order, but not how processes interleave.
"""

import argparse
import json
import signal
import sys

from benchmarks.rig import Broken
from benchmarks.soak.run import Plan, soak


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.soak",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=Plan.seed, help="any integer")
    parser.add_argument("--conversations", type=int, default=Plan.conversations, help="jobs included")
    parser.add_argument("--kills", type=int, default=Plan.kills, help="two of them roll out the new rule")
    parser.add_argument("--seconds", type=float, default=Plan.seconds, help="what takes longer is stuck")
    parser.add_argument("--break-idempotency", action="store_true", help="give each attempt a new key")
    parser.add_argument("--break-waiting", action="store_true", help="skip approvals, timers and undos")
    parser.add_argument("--json", action="store_true", help="print one object")
    given = parser.parse_args()
    if not (0 < given.conversations <= 2500 and given.kills >= 0 and given.seconds > 0):
        # More patients than that would want the same slots.
        parser.error("give 1 to 2,500 conversations, no negative number of kills, and some seconds")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        broken = ("idempotency",) * given.break_idempotency + ("waiting",) * given.break_waiting
        result = soak(Plan(given.seed, given.conversations, given.kills, broken, given.seconds))
    except Broken as error:
        sys.exit(f"Error: {error}")
    if given.json:
        print(json.dumps(result, indent=2))
    else:
        for violation in result["violations"]:
            print(f"{violation['kind'].upper()}: {violation['id'] or 'audit'}: {violation['story']}")
            print("".join(f"    {line}\n" for line in violation["transcript"]), end="")
        print("\n".join(f"{count:7,} {name}" for name, count in result["counts"].items()))
        print(
            f"{len(result['violations'])} violations in {given.conversations:,} conversations and jobs "
            f"(seed {given.seed}, {result['seconds']} s; slowest reply {result['slowest_reply_seconds']} s)."
        )
    sys.exit(bool(result["violations"]))


if __name__ == "__main__":
    main()
