"""Values that are not known until the flow runs, on all of its paths at once.

There is one formula, `reach`, for the paths that are at the current line, and an assignment changes a
variable only on those. So branches never multiply, and two names hold the same value exactly where they
hold the same `Term`.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from types import GenericAlias
from typing import Any, Literal, Self

from onlyif.analysis import hints
from onlyif.analysis.logic import ALWAYS, NEVER, Formula, Logic
from onlyif.flow.actions import Refused
from onlyif.flow.steps import Step


class Local:
    """A list, set or dict that the flow made itself. Changing it affects only the values that hold it."""

    # The value of its variable for as long as it is empty, if it was made so.
    empty: "Value | None" = None
    # Whether it is a dict of lists that are all its own, as `groups[key].append(x)` makes them.
    groups = False


# What a term may hold somewhere inside: the state itself, which `remember` changes in place; a step;
# code that changes objects; or a local container.
Mark = Literal["state", "step", "mutator"] | Local
Kind = Literal["unknown", "constant", "object", "state", "derived", "tuple", "confirmed", "step", "result"]
# Three variables, and one for each `Local`, get a new value whenever what they stand for may have changed.
# A fact is recorded together with their values, so it lapses then. OBJECTS stands for all other objects.
OBJECTS, STATE, CONSENT = "objects", "state", "consent"
# Past this many combinations of operands, a result is simply unknown.
FEW, MANY = 16, 512


@dataclass(frozen=True, eq=False)
class Term:
    """One value. An "object" is a global, and a "tuple" is a tuple or list whose items are known.

    A "result" comes from an effect or an `attempt`, and is not `Refused`.
    """

    kind: Kind = "unknown"
    value: Any = None
    # Its exact class, where that is known.
    cls: type | None = None
    marks: frozenset[Mark] = frozenset()
    # Its declared type, or the `Local` that it is.
    hint: Any = None
    # It is known not to be None.
    is_set: bool = False


# Which term it is on which paths.
Value = dict[Term, Formula]


def marks_of(values: Iterable[Iterable[Term]]) -> frozenset[Mark]:
    return frozenset(mark for value in values for term in value for mark in term.marks)


def unknown(*parts: Value, marks: Iterable[Mark] = (), hint: Any = None) -> Value:
    """A value that is equal to no other, made from these."""
    held = frozenset() if hints.scalar(hint) else marks_of(parts).union(marks)
    return {Term(marks=held, hint=hint): ALWAYS}


def hint_of(value: Value) -> Any:
    """The value's type on all the paths where it is not None."""
    found = hints.common(term.hint for term in value if term.cls is not type(None))
    return None if isinstance(found, Local) else found


def local_of(value: Value) -> Local | None:
    """The local container that the value is on every path, if there is one."""
    found = hints.common(term.hint for term in value)
    return found if isinstance(found, Local) else None


def only(value: Value) -> Any:
    """The global or constant that a value is on every path, if there is one."""
    terms = list(value)
    return terms[0].value if len(terms) == 1 and terms[0].kind in ("object", "constant") else None


class Values:
    def __init__(self) -> None:
        self.logic = Logic()
        self.reach = ALWAYS
        # The paths that have ended in a step. Forgetting their values keeps long flows cheap.
        self.ended = NEVER
        # What is known of the items that loops have taken from their lists.
        self.assumed = ALWAYS
        self.variables: dict[Hashable, Value] = {}
        self._terms: dict[object, Term] = {}
        # What has been put into each local container, and into OBJECTS.
        self.stored: dict[Hashable, set[Mark]] = defaultdict(set)

    def copy(self) -> Self:
        """A walk from this point, to try something out. What it assigns, draws or reports is its own."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set) and name not in ("_terms", "stored"):
                setattr(other, name, value.copy())
        return other

    def here(self, value: Value) -> Value:
        self.logic.spend(len(value))
        return {term: when for term, when in value.items() if self.logic.all(self.reach, when)}

    def initial(self, variable: Hashable) -> Value:
        return self.one(("initial", variable), Term())

    def read(self, variable: Hashable) -> Value:
        return self.here(self.variables.get(variable) or self.initial(variable))

    def write(self, variable: Hashable, value: Value, where: Formula = ALWAYS) -> None:
        old = self.variables.get(variable) or self.initial(variable)
        where = self.logic.all(self.reach, where)
        self.variables[variable] = self.mix(
            [(value, where), (old, self.logic.no(self.logic.any(where, self.ended)))]
        )

    def new_local(self, made: Value, groups: bool) -> Value:
        self.write(local := Local(), version := unknown())
        local.groups = groups
        local.empty = version if all(term.kind == "tuple" and not term.value for term in made) else None
        return unknown(made, marks=[local], hint=local)

    def held_by(self, marks: Iterable[Hashable]) -> set[Any]:
        """These marks, those stored in their containers, and so on."""
        found = list(marks)
        for mark in found:
            found += self.stored.get(mark, set()).difference(found)
        return set(found)

    def changed(self, what: Hashable) -> None:
        """This container, or the state, may change here. What was learned of its holders no longer holds."""
        holders = [holder for holder in self.stored if what in self.held_by([holder])]
        for variable in dict.fromkeys([what, *holders]):
            self.write(variable, unknown())
        if OBJECTS not in (what, *holders):
            return
        # Any object may now hold any local container, and two equal lists may now differ.
        self.stored[OBJECTS].update(local for local in self.variables if isinstance(local, Local))
        for variable, value in list(self.variables.items()):
            for term, when in self.here(value).items():
                if term.kind in ("derived", "tuple") and not hints.scalar(term.hint):
                    self.write(variable, unknown(marks=term.marks, hint=term.hint), when)

    def any_of(self, options: Iterable[Value]) -> Value:
        value: Value = {}
        for option in options:
            chosen = self.logic.atom() if value else ALWAYS
            value = self.mix([(option, chosen), (value, self.logic.no(chosen))])
        return value

    def mix(self, parts: Iterable[tuple[Value, Formula]]) -> Value:
        mixed: Value = {}
        for value, where in parts:
            for term, when in value.items():
                if both := self.logic.all(where, when):
                    mixed[term] = self.logic.any(mixed.get(term, NEVER), both)
        return mixed

    def either(self, test: Formula, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """Run each side on its own paths. Those that have not returned go on together."""
        before, parts, ends = self.reach, [], []
        for side, where in ((yes, test), (no, self.logic.no(test))):
            self.reach = self.logic.all(before, where)
            parts.append((side() if self.reach else {}, where))
            ends.append(self.reach)
        self.reach = self.logic.any(*ends)
        return self.mix(parts)

    def one(self, key: object, term: Term) -> Value:
        return {self._terms.setdefault(key, term): ALWAYS}

    def constant(self, value: object) -> Value:
        return self.one(
            (type(value), value), Term("constant", value, type(value), hint=hints.one_of([value]))
        )

    def boolean(self, test: Formula) -> Value:
        return self.mix([(self.constant(True), test), (self.constant(False), self.logic.no(test))])

    def together(self, parts: list[Value], cls: type = tuple) -> Value:
        key, types = (cls, *(frozenset(part.items()) for part in parts)), tuple(map(hint_of, parts))
        hint = GenericAlias(tuple, types) if cls is tuple else hints.list_of(hints.common(types))
        return self.one(key, Term("tuple", parts, cls, marks_of(parts), hint))

    def combinations(
        self, values: Iterable[Value], most: int = MANY
    ) -> list[tuple[tuple[Term, ...], Formula]]:
        """Each way that the values can be together, here. Empty if there are too many."""
        found: list[tuple[tuple[Term, ...], Formula]] = [((), ALWAYS)]
        for value in values:
            self.logic.spend(len(found) * len(value))
            found = [
                ((*terms, term), both)
                for terms, where in found
                for term, when in value.items()
                if self.logic.all(self.reach, both := self.logic.all(where, when))
            ]
            if len(found) > most:
                return []
        return found

    def derive(self, operation: object, *operands: Value, most: int = FEW, hint: Any = None) -> Value:
        """The result of something pure: the same for the same operands, until anything may have changed."""
        parts = []
        for terms, when in self._versioned(operands, most):
            marks = frozenset() if hints.scalar(hint) else marks_of([terms])
            parts.append((self.one((operation, terms), Term("derived", marks=marks, hint=hint)), when))
        return self.mix(parts) or unknown(*operands, hint=hint)

    def fact(self, question: object, *operands: Value) -> Formula:
        found = self._versioned(operands, MANY)
        cases = (self.logic.all(when, self.logic.atom((question, terms))) for terms, when in found)
        return self.logic.any(*cases) if found else self.logic.atom()

    def _versioned(self, operands: Iterable[Value], most: int) -> list[tuple[tuple[Term, ...], Formula]]:
        """`combinations`, each with the values of the variables that change whenever its terms may have."""
        found = []
        for terms, when in self.combinations([*operands, self.read(OBJECTS)], most):
            changeable = sorted(marks_of([terms]) - {"step", "mutator"}, key=id)
            versions = self.combinations([{Term(): when}, *map(self.read, changeable)], most)
            found += [((*terms, *more[1:]), both) for more, both in versions]
            if not versions or len(found) > most:
                return []
        return found

    def where(self, value: Value, test: Callable[[Term], Formula | bool]) -> Formula:
        return self.logic.any(*(self.logic.all(when, int(test(term))) for term, when in value.items()))

    def truth(self, value: Value) -> Formula:
        def of(term: Term) -> Formula | bool:
            if term.kind in ("constant", "tuple"):
                return bool(term.value)
            if term.kind == "confirmed":
                return self.confirmed(*term.value)
            if term.cls and not (hasattr(term.cls, "__bool__") or hasattr(term.cls, "__len__")):
                return True
            return self.fact("true", {term: ALWAYS})

        return self.where(value, of)

    def confirmed(self, name: tuple[str, str], values: list[Value], in_order: bool = True) -> Formula:
        """Whether there is a yes to these values, alone or among others. `name` includes the step's kind."""
        question, cases = ("confirmed", name), []
        found = self.combinations(
            [*(self.derive("as shown", v, most=MANY) for v in values), self.read(CONSENT)]
        )
        for terms, when in found:
            holds = [self.logic.atom((question, terms))]
            for key, atom in self.logic.atoms.items():
                if isinstance(key, tuple) and key[0] == question:
                    tested = iter(key[1]) if in_order else key[1]
                    holds += [atom] if all(term in tested for term in terms) else []
            cases.append(self.logic.all(when, self.logic.any(*holds)))
        return self.logic.any(*cases) if found else self.logic.atom()

    def less(self, left: Value, right: Value, or_equal: bool) -> Formula:
        """For numbers, times and text, `a <= b` is the opposite of `b < a`. For sets it is not."""
        if or_equal and (hints.scalar(hint_of(left)) or hints.scalar(hint_of(right))):
            return self.logic.no(self.fact(("less", False), right, left))
        return self.fact(("less", or_equal), left, right)

    def equal(self, left: Value, right: Value, identical: bool) -> Formula:
        def of(a: Term, b: Term) -> Formula | bool:
            a, b = (b, a) if a.kind == "constant" else (a, b)
            if b.kind != "constant" or not isinstance(b.value, bool | None):
                if identical and b.kind != "object":
                    return self.logic.atom()
                if a.kind == "constant" and b.kind == "constant":
                    return bool(a.value == b.value)
                return self.fact(("same", identical), {a: ALWAYS}, {b: ALWAYS})
            if a.kind == "constant":
                return a.value is b.value if identical else bool(a.value == b.value)
            if (a.cls and not issubclass(a.cls, int)) or (a.is_set and b.value is None):
                return False
            # `x is True` says that x is true, but `x is not False` does not.
            truth = self.truth({a: ALWAYS})
            same = self.fact(("is", identical, b.value), {a: ALWAYS})
            return self.logic.all(same, truth if b.value else self.logic.no(truth))

        found = self.combinations([left, right])
        cases = (self.logic.all(when, int(of(*terms))) for terms, when in found)
        return self.logic.any(*cases) if found else self.logic.atom()

    def is_a(self, value: Value, cls: type) -> Formula:
        def of(term: Term) -> Formula | bool:
            if term.cls and not getattr(cls, "_is_protocol", False):
                return issubclass(term.cls, cls)
            if cls is Refused and term.kind == "result":
                return False
            if cls is Step and "step" not in self.held_by([OBJECTS, *term.marks]):
                return False
            return self.fact(("is a", cls), {term: ALWAYS})

        return self.where(value, of)
