"""The ways in which the engine stops a flow short of its step."""

from onlyif.engine.records import Performed, Question
from onlyif.engine.stepper import Halt
from onlyif.flow.steps import Step


class Reached(Halt):
    """The run ends at this step, although the flow did not return it."""

    def __init__(self, step: Step) -> None:
        self.step = step


class MessageWaiting(Halt):
    """An effect is next, and a message has arrived that may change it."""


class MessageOnItsWay(Halt):
    """An effect is next, and the customer's channel holds a message that has yet to arrive."""


class NeedsReview(Halt):
    """An effect is next, and the customer has yet to say that their words were read rightly."""


class NeedsAnotherYes(Halt):
    """A loop has come to the same effect again, and this yes covers only the earlier time."""

    def __init__(self, yes: Question) -> None:
        self.yes = yes


class NeedsPerson(Halt):
    """Going on could repeat an effect, or contradict one."""


def passed_by(effect: Performed, moved: list[str], is_gone: bool) -> NeedsPerson:
    """The flow no longer reaches this effect. `moved` names lookups that somebody else has changed."""
    done = f"{effect.name} may have been performed" if effect.unknown else f"{effect.name} was performed"
    if is_gone:
        return NeedsPerson(f"{done}, and the flow no longer has it. Was it renamed?")
    since = f", since {', '.join(moved)} has changed" if moved else ""
    return NeedsPerson(f"{done} on values that the flow no longer reaches{since}")


class OutcomeUnknown(Halt):
    """An effect failed. It has a key, so it can safely be tried again."""


class NotInTrial(Halt):
    """A trial has reached an effect with no recorded result."""
