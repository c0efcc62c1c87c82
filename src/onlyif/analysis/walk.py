"""Following a flow's statements, into its sub-flows, to the steps that it returns."""

import ast
import inspect
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import cast

from onlyif.analysis import hints
from onlyif.analysis.awaiting import is_awaited_step
from onlyif.analysis.declarations import declaration_faults
from onlyif.analysis.effects import Arguments
from onlyif.analysis.expressions import root_of
from onlyif.analysis.frames import Frame
from onlyif.analysis.graph import Group, Node
from onlyif.analysis.labels import edge_labels
from onlyif.analysis.logic import ALWAYS, NEVER, TooIntricate
from onlyif.analysis.loops import Loops
from onlyif.analysis.operators import arithmetic
from onlyif.analysis.patterns import pattern
from onlyif.analysis.problems import Place, Problem, Unreadable, unreadable_syntax
from onlyif.analysis.reach import Reach, among, changed_in, is_new
from onlyif.analysis.steps import step_value
from onlyif.analysis.values import CONSENT, STATE, Term, Value, hint_of, local_of, unknown
from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow
from onlyif.flow.source import Source, always_matches, is_authors, own_nodes, source_of
from onlyif.flow.steps import STEP_MAKERS, Step, instruct

_GROUPINGS = ("{}", "defaultdict(list)", "defaultdict(set)")
_LOGGING = {"debug", "info", "warning", "error", "exception", "critical", "log", "print"}


class Walk(Loops):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        self.sources: dict[Source, None] = {}
        self.visited: set[ast.stmt] = set()
        self.complete = False

    def run(self) -> None:
        source = source_of(cast(FunctionType, self.flow.fn))
        self.frame = Frame(source, None, None, {})
        state = {Term("state", marks=frozenset({"state"})): ALWAYS}
        # A decorator's wrapper may take the state inside *args.
        named = [arg.arg for arg in [*source.node.args.posonlyargs, *source.node.args.args]]
        arguments = {name: state if named[:1] == [name] else unknown(state) for name in _parameters(source)}
        try:
            self.enter(source, arguments, None)
            self._find_steps_not_awaited()
            if not self.slips:
                self._find_unreachable()
        except Unreadable as error:
            self.problems |= {(problem.place, problem.message): problem for problem in error.args}
            return
        except (TooIntricate, RecursionError):
            advice = "Move some of them into plain functions."
            message = f"{source.name} has too many interlocking conditions to prove. {advice}"
            self.report(Place.of(source, source.node), message)
            return
        self.complete = True
        for offered in self.flow.offers:
            self.graph.offer(offered.name, offered.about)
        for fault in declaration_faults(
            self.flow, self.code, self.effects.values(), self.guarded_reads.values()
        ):
            self.report(source.node, fault)
        self.match_answers_to_questions()

    def _return(self, value: Value, place: Place) -> None:
        if self.frame.source.fn is self.flow.fn:
            self._finish(value, place)
        else:
            self.frame.returns.append((value, self.reach))
        self.reach = NEVER

    def _finish(self, value: Value, place: Place) -> None:
        self.ended = self.logic.any(self.ended, self.reach)
        self.settle_refusals()
        for term, when in self.here(value).items():
            paths = self.logic.all(self.reach, when)
            if term.kind == "object" and isinstance(term.value, Step):
                [term] = step_value(self, term.value, place)
            if term.kind == "step":
                if made := self.steps.get(term):
                    self.steps_taken.add(made.call)
                    self.note_step(made, place, paths)
                if term.value.kind == "instruct":
                    self.report(place, "Only `await instruct(...)` gives the report. Await it.")
                self.graph.end(term.value, paths)
            else:
                what = "no step" if term.kind == "constant" else "something that is not known to be a step"
                *makers, last = (maker.__name__ for maker in STEP_MAKERS if maker is not instruct)
                advice = f"Return {', '.join(makers)} or {last}"
                self.report(place, f"{self.flow.name} returns {what} on this path. {advice}:", paths)

    def _find_steps_not_awaited(self) -> None:
        """`day = ask("day")` gives the step, where its answer was meant."""
        unused = {
            made.call: made.kind
            for made in self.steps.values()
            if made.call not in self.steps_taken and made.ends != ALWAYS
        }
        for source in self.sources:
            nodes = list(own_nodes(source.node))
            returned = {part for node in nodes if isinstance(node, ast.Return) for part in ast.walk(node)}
            for node in nodes:
                if isinstance(node, ast.Call) and node in unused and node not in returned:
                    message = f"{unused[node]}(...) gives a step, not its answer. Add the missing `await`."
                    self.report_slip(Place.of(source, node), message)

    def _find_unreachable(self) -> None:
        """Each function is judged alone, so a sub-flow may test again what one of its callers has tested."""
        for source in self.sources:
            returns = [
                node
                for node in own_nodes(source.node)
                if isinstance(node, ast.Return)
                or (isinstance(node, ast.Expr) and is_awaited_step(source, node.value))
            ]
            if not self.visited.issuperset(returns):
                alone = _Alone(self.flow, self.code)
                alone.frame = Frame(source, None, None, {})
                names = _parameters(source)
                alone.enter(source, {name: unknown(marks=["state", "step"]) for name in names}, None)
                for node in returns:
                    if node not in alone.visited and node not in self.visited:
                        message = (
                            "No path reaches this step. Take it out, or correct the conditions above it."
                        )
                        self.report(Place.of(source, node), message)

    def _is_running(self, fn: object) -> bool:
        frame: Frame | None = self.frame
        while frame and frame.source.fn is not fn:
            frame = frame.caller
        return frame is not None

    def worth_following(self, fn: object) -> bool:
        """A plain function is followed if it tests a guard, makes a step or picks a name, and can be read."""
        if not inspect.isfunction(fn) or not is_authors(fn.__globals__) or self._is_running(fn):
            return False
        reachable = self.code.of(fn)
        with suppress(DefinitionError):
            source = source_of(fn)
            nodes = list(own_nodes(source.node))
            if source.is_async:
                return False
            if any(unreadable_syntax(source)):
                # A step from a function that is not followed is refused anyway, and following it says why.
                return any(
                    isinstance(n, ast.Call) and among(source.resolve(n.func), STEP_MAKERS) for n in nodes
                )
            returned = [node.value for node in nodes if isinstance(node, ast.Return)]
            return (
                reachable.makes_steps
                or reachable.reads_consent
                or any(among(used, self.code.guards) for used in reachable.functions)
                or any(isinstance(value, ast.Constant) and isinstance(value.value, str) for value in returned)
            )
        return False

    def follow(self, fn: FunctionType, node: ast.Call, arguments: Arguments) -> Value:
        if self._is_running(fn):
            advice = "Write a `for` loop, or return a step: the flow runs again on the next turn."
            raise Unreadable(Problem(self.place(node), f"{fn.__name__} awaits itself. {advice}"))
        source, group = source_of(fn), self.frame.group
        frame = self.enter(source, arguments, Group(source.name, group) if source.is_async else group)
        self.reach = self.logic.any(*(when for _, when in frame.returns))
        return self.mix(frame.returns)

    def enter(self, source: Source, arguments: Arguments, group: Group | None) -> Frame:
        if refused := list(unreadable_syntax(source)):
            raise Unreadable(*refused)
        if source.is_async:
            self.sources[source] = None
        frame = Frame(source, self.frame, group, {name: object() for name in source.bindings})
        with self.within(frame):
            for name, value in arguments.items():
                self.write(frame.scope[name], value)
            self.block(source.node.body)
            if self.reach:
                line = source.node.end_lineno or source.node.lineno
                self._return(self.constant(None), Place(source.file, line, ""))
        return frame

    def block(self, statements: list[ast.stmt]) -> Value:
        for node in statements:
            if self.reach:
                self.logic.spend(20)
                self.visited.add(node)
                self._statement(node)
        return {}

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.If):
            self.note_condition(node.test)
            test = self.truth(self.value(node.test))
            self.fork(node, test, edge_labels(node.test, self.frame.source))
            self.either(test, lambda: self.block(node.body), lambda: self.block(node.orelse))
            return
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            self.trace.append((self.place(node), self.reach, None))
        match node:
            case ast.Match():
                self._cases(self.value(node.subject), node, node.cases, None)
            case ast.Return():
                self._return(self.value(node.value) if node.value else self.constant(None), self.place(node))
            case ast.For():
                self.loop(node)
            case ast.Break() | ast.Continue():
                self.jump(node)
            case ast.Assign(value=right) | ast.AnnAssign(value=ast.expr() as right):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                self.note_assignment(targets, right)
                value = self._assigned(right, targets[0])
                for target in targets:
                    self.assign(target, value if isinstance(target, ast.Name) else self.use(value, right))
            case ast.AugAssign():
                self._augment(node)
            case ast.Expr(value=ast.Call() as call):
                self._call_alone(call)
            case ast.Expr():
                self.value(node.value)
            case ast.Assert() | ast.Raise():
                # An `assert` proves nothing, since `python -O` leaves it out.
                for part in ast.iter_child_nodes(node):
                    self.either(self.logic.atom(), partial(self.value, cast(ast.expr, part)), dict)
                self.reach = NEVER if isinstance(node, ast.Raise) else self.reach

    def _assigned(self, right: ast.expr, target: ast.expr) -> Value:
        if isinstance(right, ast.Tuple) and isinstance(target, ast.Tuple) and _pair_up(right, target):
            pairs = zip(right.elts, target.elts, strict=True)
            return self.together([self.use(self._assigned(*pair), pair[0]) for pair in pairs])
        # Giving something a second name is not yet a use of it.
        value = self.named(right)
        if isinstance(right, ast.Attribute) and not all(term.kind == "object" for term in value):
            self.use(value, right)
        is_container = (
            is_new(right) and not isinstance(right, ast.Constant) and not hints.scalar(hint_of(value))
        )
        changed = {ast.unparse(root_of(part)) for part in changed_in(self.frame.source)}
        if is_container and ast.unparse(target) in changed:
            return self.new_local(value, groups=ast.unparse(right) in _GROUPINGS)
        return value

    def _augment(self, node: ast.AugAssign) -> None:
        """`x += y` makes a new number or text, but changes a list, set or dict in place."""
        old, other = self.value(node.target), self.value(node.value)
        result = arithmetic(self, old, node.op, other)
        if not (hints.scalar(hint_of(old)) or hints.scalar(hint_of(result))):
            self.mutate(node, old, other)
            result = unknown(old, other, hint=local_of(old))
        elif not hints.scalar(hint_of(result)):
            result = unknown(
                old, other, hint=hints.scalar(hint_of(old)) if not isinstance(node.op, ast.Mult) else None
            )
        self.assign(node.target, result)

    def _call_alone(self, call: ast.Call) -> None:
        """A call on a line of its own. It may log, change an object, or run the application's own code."""
        before = len(self.changes), len(self.problems)
        name, target = ast.unparse(call.func), self.static(call.func)
        own = inspect.isfunction(target) and is_authors(target.__globals__)
        allowed = own or name.rpartition(".")[2] in _LOGGING or not self.frame.source.is_async
        if any(term.kind == "step" for term in self.value(call)):
            self.report_slip(
                call, f"The step from {name}(...) is dropped. Put `return` before it, or `await`."
            )
        elif not allowed and before == (len(self.changes), len(self.problems)):
            advice = "Assign the result or, if it does something outside the flow, make it an effect."
            self.report(call, f"Nothing uses the result of {name}(...). {advice}")

    def _cases(self, subject: Value, node: ast.Match, cases: list[ast.match_case], at: Node | None) -> Value:
        if not cases:
            return {}
        case, subject = cases[0], self.here(subject)
        test, captures = pattern(self, case.pattern, subject)
        for name, value, where in captures:
            self.bind_name(name, value, case, self.logic.all(test, where))
        if guard := case.guard:
            test = self.truth(self.either(test, lambda: self.value(guard), lambda: self.constant(False)))
        if not always_matches(case):
            label = f"{ast.unparse(node.subject)} is {ast.unparse(case.pattern).removesuffix('()')}"
            at = self.fork(
                case, test, (label + (f" and {ast.unparse(guard)}" if guard else ""), "otherwise"), at
            )
        return self.either(
            test, lambda: self.block(case.body), lambda: self._cases(subject, node, cases[1:], at)
        )


class _Alone(Walk):
    """One function, with nothing known of its arguments or of what it calls."""

    def worth_following(self, fn: object) -> bool:
        return False

    def call(self, node: ast.Call, awaited: bool) -> Value:
        if not awaited or among(self.static(node.func), STEP_MAKERS):
            return super().call(node, awaited)
        self.arguments(node)
        for variable in (STATE, CONSENT, *(("field", name) for name in self.flow.fields)):
            self.write(variable, unknown())
        return unknown(marks=["state", "step"])


def _parameters(source: Source) -> list[str]:
    return [node.arg for node in own_nodes(source.node.args) if isinstance(node, ast.arg)]


def _pair_up(values: ast.Tuple, targets: ast.Tuple) -> bool:
    starred = any(isinstance(item, ast.Starred) for item in [*values.elts, *targets.elts])
    return len(values.elts) == len(targets.elts) and not starred


def problems_of(walk: Walk) -> list[Problem]:
    """A slip hides what may only follow from it: the rest of its line, and the faults of paths."""
    problems = [
        problem
        for problem in walk.problems.values()
        if walk.slips.get(problem.place, problem.message) == problem.message
        and not (walk.slips and problem.path)
    ]
    return sorted(problems, key=lambda problem: (problem.place.file, problem.place.line))
