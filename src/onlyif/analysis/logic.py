"""Boolean formulas as binary decision diagrams. One formula stands for any number of paths."""

import sys
from collections.abc import Hashable
from functools import reduce

# Equal formulas are the same number, so "no path" is exactly NEVER, which is also false to Python.
Formula = int
NEVER, ALWAYS = 0, 1
_LEAF = sys.maxsize

# About a second's work. Most flows need a few thousand, and the sample assistant a third of it.
STEPS = 400_000


class TooIntricate(Exception):
    pass


class Logic:
    def __init__(self) -> None:
        # (variable, if false, if true). Older variables are nearer the root: what picks a value comes before
        # what is asked about it. The other way round, a choice among n values would take 2^n nodes.
        self._nodes = [(_LEAF, NEVER, NEVER), (_LEAF, ALWAYS, ALWAYS)]
        self._numbers: dict[tuple[int, Formula, Formula], Formula] = {}
        self._chosen: dict[tuple[Formula, Formula, Formula], Formula] = {}
        self.atoms: dict[Hashable, Formula] = {}
        self.steps = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > STEPS:
            raise TooIntricate

    def drop_working(self) -> None:
        """Free the remembered results of `choose`, most of a proof's memory. Formulas keep their meaning."""
        self._chosen = {}

    def atom(self, key: Hashable = None) -> Formula:
        """Something that may be true or false; the same for the same key, and new without one."""
        key = object() if key is None else key
        if key not in self.atoms:
            self.atoms[key] = self._node(len(self.atoms), NEVER, ALWAYS)
        return self.atoms[key]

    def choose(self, test: Formula, yes: Formula, no: Formula) -> Formula:
        if test in (NEVER, ALWAYS) or yes == no:
            return yes if test else no
        if (yes, no) == (ALWAYS, NEVER):
            return test
        if (key := (test, yes, no)) not in self._chosen:
            self.spend(1)
            top = min(self._nodes[test][0], self._nodes[yes][0], self._nodes[no][0])
            test_low, test_high = self._sides(test, top)
            yes_low, yes_high = self._sides(yes, top)
            no_low, no_high = self._sides(no, top)
            low = self.choose(test_low, yes_low, no_low)
            high = self.choose(test_high, yes_high, no_high)
            self._chosen[key] = self._node(top, low, high)
        return self._chosen[key]

    def all(self, *parts: Formula) -> Formula:
        return reduce(lambda a, b: self.choose(a, b, NEVER), parts, ALWAYS)

    def any(self, *parts: Formula) -> Formula:
        return reduce(lambda a, b: self.choose(a, ALWAYS, b), parts, NEVER)

    def no(self, formula: Formula) -> Formula:
        return self.choose(formula, NEVER, ALWAYS)

    def without(self, formula: Formula, other: Formula) -> Formula:
        return self.choose(other, NEVER, formula)

    def turns_on(self, formula: Formula, atom: Formula) -> Formula:
        """Where flipping the atom flips the formula."""
        variable, known = self._nodes[atom][0], dict[Formula, Formula]()

        def within(part: Formula) -> Formula:
            top, low, high = self._nodes[part]
            if top >= variable:
                return self.choose(low, self.no(high), high) if top == variable else NEVER
            if part not in known:
                known[part] = self._node(top, within(low), within(high))
            return known[part]

        return within(formula)

    def example(self, formula: Formula) -> set[int]:
        """The variables that are true in one case where the formula holds."""
        true = set()
        while formula > ALWAYS:
            variable, low, high = self._nodes[formula]
            formula = low or high
            if not low:
                true.add(variable)
        return true

    def holds(self, formula: Formula, example: set[int]) -> bool:
        while formula > ALWAYS:
            variable, low, high = self._nodes[formula]
            formula = high if variable in example else low
        return formula == ALWAYS

    def _sides(self, formula: Formula, variable: int) -> tuple[Formula, Formula]:
        top, low, high = self._nodes[formula]
        return (low, high) if top == variable else (formula, formula)

    def _node(self, variable: int, low: Formula, high: Formula) -> Formula:
        if low == high:
            return low
        if (node := (variable, low, high)) not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]
