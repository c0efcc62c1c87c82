"""The clock stands still above a performed effect. This finds the tests of it that could then never fire."""

import ast
import inspect
from collections.abc import Sequence
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.effects import Effects
from onlyif.analysis.logic import NEVER, Formula
from onlyif.analysis.problems import Place
from onlyif.analysis.reach import Reach, among
from onlyif.analysis.steps import Made
from onlyif.flow import context
from onlyif.flow.actions import Effect
from onlyif.flow.flows import Flow
from onlyif.flow.steps import STEP_MAKERS

_WHY = "The clock stands still above a performed effect, an instruction and an awaited deadline."


class Clocks(Effects):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        # The paths that have tested the clock since their last effect, and those that did before one.
        self.tested = self.tested_earlier = NEVER
        # The same for tests that are no guard. Then those of the latter on which the flow may have paused.
        self.ruled = self.ruled_earlier = self.paused = NEVER
        # Each test that is no guard, in words, and the paths through it.
        self._rules: list[tuple[str, Formula]] = []
        # The paths with an effect, and those whose innermost condition tests the clock.
        self.acted = self.timed = NEVER
        # Each step that would undo on a test of the clock, above any effect, and the paths through that test.
        self._early_undos: list[tuple[str, Place | ast.AST, Formula]] = []
        # The local variables that were worked out from the clock.
        self._from_clock: set[object] = set()

    def _reads_clock(self, target: object) -> bool:
        return any(among(used, (context.now, context.today)) for used in self.code.of(target).functions)

    def _clock_readers(self, node: ast.expr) -> list[Any]:
        """The functions that read the clock in this expression. What a call is awaited with tests nothing."""
        awaited = {part for one in ast.walk(node) if isinstance(one, ast.Await) for part in ast.walk(one)}
        calls = [one for one in ast.walk(node) if isinstance(one, ast.Call) and one not in awaited]
        targets = [
            self.static(call.func) for call in calls if isinstance(call.func, ast.Name | ast.Attribute)
        ]
        return [target for target in targets if target is not None and self._reads_clock(target)]

    def _makes_step(self, call: ast.Call) -> bool:
        return among(self.frame.source.resolve(call.func), STEP_MAKERS)

    def _is_guard(self, reader: object) -> bool:
        functions = self.code.of(reader).functions
        return any(among(used, self.code.guards) and self._reads_clock(used) for used in functions)

    def note_assignment(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        # In `stored or now()`, the clock is read only once.
        is_read = not isinstance(value, ast.BoolOp) or isinstance(value.op, ast.And)
        # A record with a timestamp in it is no measure of time.
        measures = [
            reader
            for reader in self._clock_readers(value)
            if among(reader, (context.now, context.today))
            or (inspect.isfunction(reader) and hints.declared(reader) in (bool, int, float))
        ]
        if is_read and not all(map(self._is_guard, measures)):
            names = (one.id for target in targets for one in ast.walk(target) if isinstance(one, ast.Name))
            self._from_clock |= {self.frame.scope.get(name) for name in names} - {None}

    def note_condition(self, test: ast.expr) -> None:
        logic, readers = self.logic, self._clock_readers(test)
        # Asking whether a value is None does not ask what time it is.
        identities = [one for one in ast.walk(test) if isinstance(one, ast.Compare) and _is_identity(one)]
        # Nor does giving a step its deadline.
        steps = [one for one in ast.walk(test) if isinstance(one, ast.Call) and self._makes_step(one)]
        skipped = {part for one in [*identities, *steps] for part in ast.walk(one)}
        names = [one.id for one in ast.walk(test) if isinstance(one, ast.Name) and one not in skipped]
        is_derived = any(self.frame.scope.get(name) in self._from_clock for name in names)
        self.timed = logic.without(self.timed, self.reach)
        if readers or is_derived:
            self.tested, self.timed = logic.any(self.tested, self.reach), logic.any(self.timed, self.reach)
        if is_derived or not all(map(self._is_guard, readers)):
            self.ruled = logic.any(self.ruled, self.reach)
            self._rules.append((f"`{ast.unparse(test)}` at {self.place(test)}", self.reach))

    def note_effect(self, effect: Effect[..., Any], node: ast.Call) -> None:
        logic, reach = self.logic, self.reach
        has_guard = any(callable(guard.check) and self._reads_clock(guard.check) for guard in effect.guards)
        if not has_guard and (late := logic.without(logic.all(reach, self.paused), self.tested)):
            # Whichever tests of this path have stopped, its first is among them.
            example = logic.example(late)
            test = next(words for words, paths in self._rules if logic.holds(paths, example))
            self.report(
                node,
                f"{effect.name} could run after an earlier test of the clock has ended: {test}. {_WHY} "
                f"If that test must still hold, make it a guard of {effect.name}; if it need hold only for "
                "the earlier effect, a guard of that. If it only chooses a value, such as a fee, "
                "move it into a plain function that returns the value:",
                late,
            )
        for name, place, tested in self._early_undos if effect.undo else ():
            if logic.all(reach, tested):
                self.report(place, f"{name} would never undo {effect.name}. {_WHY} Test now() below it.")
        self._stop_clock()
        self.acted = logic.any(self.acted, reach)

    def note_awaited(self, made: Made) -> None:
        """An instruction and an awaited deadline stop the clock above them, as an effect does."""
        if made.kind == "instruct" or made.until is not None:
            self._stop_clock()
        self._note_pause(made, self.reach)

    def _stop_clock(self) -> None:
        logic, reach = self.logic, self.reach
        self.tested_earlier = logic.any(self.tested_earlier, logic.all(reach, self.tested))
        self.ruled_earlier = logic.any(self.ruled_earlier, logic.all(reach, self.ruled))
        self.tested, self.ruled = logic.without(self.tested, reach), logic.without(self.ruled, reach)

    def _note_pause(self, made: Made, paths: Formula) -> None:
        logic = self.logic
        # A free-text flow starts anew after each reply or question.
        starts_anew = (
            self.flow.kind == "conversation" and not self.flow.extract and made.kind in ("ask", "reply")
        )
        if (
            made.kind not in ("finish", "handoff")
            and not starts_anew
            and logic.all(paths, self.ruled_earlier)
        ):
            self.paused = logic.any(self.paused, self.ruled_earlier)

    def note_step(self, made: Made, place: Place | ast.AST, paths: Formula) -> None:
        logic = self.logic
        self._note_pause(made, paths)
        is_fixed = made.until is not None and not self._clock_readers(made.until)
        if is_fixed and (stuck := logic.without(logic.all(paths, self.tested_earlier), self.tested)):
            self.report(
                place,
                f"The deadline of {made.name} would never be noticed. {_WHY} Test now() below it:",
                stuck,
            )
        if made.undo and logic.all(paths, self.timed) and not logic.all(paths, self.acted):
            self._early_undos.append((made.name, place, self.timed))


def _is_identity(comparison: ast.Compare) -> bool:
    return all(isinstance(op, ast.Is | ast.IsNot) for op in comparison.ops)
