"""What one pass of a loop may leave in the variables for the next."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from onlyif.analysis import hints
from onlyif.analysis.expressions import Expressions
from onlyif.analysis.logic import ALWAYS, NEVER
from onlyif.analysis.values import CONSENT, FEW, OBJECTS, STATE, Local, Mark, Term, unknown

W = TypeVar("W", bound=Expressions)


@dataclass
class Left:
    """What passes leave in one variable. It only grows, and only so far, so the search for it ends."""

    # Constants, globals and steps are kept as they are.
    kept: dict[object, Term] = field(default_factory=dict)
    # Anything else is one unknown value, with these marks and this type.
    others: bool = False
    marks: set[Mark] = field(default_factory=set)
    hint: Any = None

    def add(self, term: Term, marks: set[Mark]) -> None:
        if term.kind == "step":
            self.kept.setdefault((term.value.kind, term.value.name, term.value.detail), term)
        elif term.kind == "object" or term in self.kept or (term.kind == "constant" and len(self.kept) < FEW):
            self.kept[term] = term
        else:
            gone = isinstance(term.hint, Local) and term.hint not in marks
            hint = None if gone else hints.scalar(term.hint) or term.hint
            self.hint = hint if not self.others or self.hint == hint else None
            self.others = True
            self.marks |= marks


Carried = dict[Hashable, Left]


def carried_by(walk: W, one_pass: Callable[[W], object]) -> Carried:
    """Try a pass on the side, from what the passes so far have left, until nothing more turns up."""
    carried: Carried = defaultdict(Left)
    # The variables and containers that a pass makes for itself are gone by the next.
    lasting = {*walk.variables, *walk.frame.scope.values(), OBJECTS, STATE, CONSENT, "step", "mutator"}

    def progress() -> list[object]:
        held = [len(walk.held_by([holder]) & lasting) for holder in walk.stored if holder in lasting]
        held += [local.groups for local in walk.variables if isinstance(local, Local)]
        return [held, *((len(one.kept), one.others, len(one.marks), one.hint) for one in carried.values())]

    before = None
    while before != (before := progress()):
        trial = walk.copy()
        loosen(trial, carried)
        head = trial.copy()
        one_pass(trial)
        head.reach = trial.reach
        for variable in filter(lasting.__contains__, trial.variables):
            old = head.read(variable)
            for term, when in trial.read(variable).items():
                if walk.logic.without(walk.logic.all(when, trial.reach), old.get(term, NEVER)):
                    carried[variable].add(term, walk.held_by(term.marks) & lasting)
    return carried


def loosen(walk: Expressions, carried: Carried) -> None:
    """Give each variable any value that it may have at the start of some pass."""
    for variable, left in carried.items():
        old, kept = walk.read(variable), list(left.kept.values())
        options = [old, *({term: ALWAYS} for term in kept)]
        if left.others:
            # One unknown value stands for them all, but code and steps must stay in sight to be checked.
            hint = hints.common([left.hint, *(t.hint for t in [*old, *kept] if t.cls is not type(None))])
            options = [unknown(old, marks=left.marks, hint=hint)]
            options += [{term: ALWAYS} for term in [*old, *kept] if term.kind in ("object", "step", "state")]
        walk.write(variable, walk.any_of(options))
