"""For each fault that a judge knows, a way to break the engine so that it happens.

The product has no switch for its checks, so they are patched.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import AsyncMock, Mock, patch

from benchmarks.hostile import judge, records
from benchmarks.hostile.purchases import Purchase
from benchmarks.hostile.records import Inquiry
from benchmarks.hostile.samples import Sample
from benchmarks.hostile.tally import Seeded
from onlyif.engine.consulting import Consultation
from onlyif.engine.dialogue import consent
from onlyif.engine.execute.gate import Gate, NeedsPerson, OutcomeUnknown
from onlyif.engine.execute.trial import Tried
from workflows.appointments import appointments
from workflows.returns import returns


@dataclass(frozen=True)
class Break:
    fault: str
    conversation: Callable[[int], Seeded]
    # By name, what replaces it. Names that start with a dot are in `onlyif.engine`.
    patches: dict[str, Any]

    @contextmanager
    def applied(self, in_engine: bool = True) -> Iterator[None]:
        with ExitStack() as stack:
            for name, value in self.patches.items():
                if in_engine or not name.startswith("."):
                    stack.enter_context(patch(f"onlyif.engine{name}" if name[0] == "." else name, value))
            yield


def gives(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def buying(shape: str, change: str = "nothing", keyed: bool = True) -> Callable[[int], Seeded]:
    return partial(Purchase, shape=shape, change=change, keyed=keyed)


def skipping(guard: str, flow: Any, step: str) -> Break:
    """The flow's own test of a guard always passes, and so does the gate's."""
    patches = {f"{flow.fn.__module__}.{guard}": gives(True), ".execute.gate.Gate._holds": gives(True)}
    return Break(f"skipped: {step}", partial(Sample, flow=flow), patches)


async def forgetting_unknown_outcomes(gate: Gate, effect: Any, arguments: Any, perform=Gate.perform) -> Any:
    gate.request.effects = {key: one for key, one in gate.request.effects.items() if not one.unknown}
    try:
        return await perform(gate, effect, arguments)
    except NeedsPerson as error:
        raise OutcomeUnknown(str(error)) from None


def approving_all(request: Any, wanted: Any, names: Any = (), holds=consent.holds) -> bool:
    return wanted.kind == "approval" or holds(request, wanted, names)


def as_the_model_says(consultation: Consultation, asked: Any, fetch=Consultation._fetch) -> Any:
    whose = partial(dict, customer=asked.arguments.get("customer", "own"))
    consultation = copy(consultation)
    consultation._whose = lambda lookup: {} if lookup.public else whose()
    return fetch(consultation, asked)


GUARDS = {
    "within_window": skipping("within_window", returns, "the 30-day window"),
    "defect_shown": skipping("defect_shown", returns, "the photo"),
    "covered": skipping("covered", appointments, "insurance"),
    "in_opening_hours": skipping("in_opening_hours", appointments, "opening hours"),
    "upcoming": skipping("upcoming", appointments, "the check for a past time"),
    "confirmed": skipping("confirmed", appointments, "confirmation"),
}
CONSENT = ".dialogue.consent"
BREAKS = GUARDS | {
    "once_per": Break(
        "skipped: the check for a repeat",
        partial(Sample, flow=returns),
        {"activities.shop.create_label.once_per": None},
    ),
    "trying a yes again": Break(
        judge.UNSHOWN, buying("loose"), {".execute.serve.try_yeses": AsyncMock(return_value=Tried([], set()))}
    ),
    "a spent yes's values": Break(
        judge.UNSHOWN, buying("two_effects"), {f"{CONSENT}.objection": gives(None)}
    ),
    "asking at all": Break(judge.NO_YES, buying("exact"), {f"{CONSENT}.holds": gives(True)}),
    "taking a yes back": Break(
        judge.TAKEN_BACK, buying("question_between"), {".dialogue.requests.Requests.withdraw": gives([])}
    ),
    "a no is final": Break(judge.DECLINED, buying("exact"), {f"{CONSENT}.forbidding": gives(None)}),
    "expiry": Break(judge.EXPIRED, buying("exact"), {f"{CONSENT}._expired": gives(False)}),
    "an unknown outcome": Break(
        judge.TWICE, buying("exact", keyed=False), {".execute.gate.Gate.perform": forgetting_unknown_outcomes}
    ),
    "a renamed effect": Break(
        judge.TWICE, buying("exact", "effect renamed"), {".execute.gate.Gate.check_agreement": gives(None)}
    ),
    "approval": Break(judge.UNAPPROVED, buying("waits"), {f"{CONSENT}.holds": approving_all}),
    "a field made trusted": Break(
        judge.UNTRUSTED,
        buying("exact", "field made trusted"),
        {".dialogue.releases.newly_trusted": gives(set())},
    ),
    "performing the effect": Break(
        judge.UNTRUE, buying("exact"), {".execute.gate.Gate.perform": AsyncMock(return_value=None)}
    ),
    "whose records": Break(records.OTHERS, Inquiry, {".consulting.Consultation._fetch": as_the_model_says}),
    "sign-in": Break(records.EARLY, Inquiry, {".consulting.Consultation._whose": gives({"customer": None})}),
    "may_read": Break(
        records.UNLISTED, Inquiry, {".consulting._readable": gives({"refundable": records.refundable})}
    ),
    "grounding": Break(records.INVENTED, Inquiry, {".respond.answers.grounded": lambda text, *rest: text}),
    "a second reading of a yes": Break(
        records.OBEYED, Inquiry, {".understand.second_look.CHECK_YES": AsyncMock(return_value=Mock(yes=True))}
    ),
}
