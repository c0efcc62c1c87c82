"""Following a flow's expressions and patterns, in the order that Python evaluates them."""

import ast
import inspect
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from onlyif.analysis import hints
from onlyif.analysis.graph import Graph, Group
from onlyif.analysis.labels import edge_labels
from onlyif.analysis.logic import ALWAYS, NEVER, Formula
from onlyif.analysis.operators import arithmetic, joined
from onlyif.analysis.problems import Place, Problem
from onlyif.analysis.reach import MUTATING_METHODS, Reach, Reachable
from onlyif.analysis.values import (
    FEW,
    OBJECTS,
    Local,
    Mark,
    Term,
    Value,
    Values,
    hint_of,
    marks_of,
    only,
    unknown,
)
from onlyif.flow.actions import Refused
from onlyif.flow.flows import Flow
from onlyif.flow.source import UNKNOWN, Source, bound_name, member, outer

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True, eq=False)
class Frame:
    """One call of a flow, sub-flow or helper."""

    source: Source
    caller: "Frame | None"
    group: Group | None
    # The variable behind each local name.
    scope: dict[str, Hashable]
    returns: list[tuple[Value, Formula]] = field(default_factory=list)
    # Inside a lambda or the arguments of `parallel`, a call is awaited by someone else.
    deferred: bool = False


class Expressions(Values):
    frame: Frame

    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__()
        self.flow, self.code = flow, code
        first = ", ".join(other.name for other in flow.goes_after)
        self.graph = Graph(self.logic, flow.name, f"goes after {first}" if first else "")
        self.problems: dict[tuple[Place, str], Problem] = {}
        self.slips: dict[Place, str] = {}
        # The lines that ran, their paths, and a condition's verdict on those.
        self.trace: list[tuple[Place, Formula, bool | None]] = []
        # Where an object may have been changed, and on which paths.
        self.changes: list[tuple[Place, Formula]] = []
        # What may have been added to each container, and on which paths.
        self.added: list[tuple[Hashable, Value, Formula]] = []
        # What lies behind each global that was used as a value, in order.
        self.used: list[Reachable] = []
        # The variables that a lambda or generator reads when it runs, which may be later.
        self._captured: set[Hashable] = set()

        # How each result of a call was written, to recognise the same call written twice.
        self.spellings: dict[Term, str] = {}
        for name, declared in flow.state.model_fields.items():
            self.write(("field", name), unknown(hint=declared.annotation))

    def copy(self) -> Self:
        other = super().copy()
        other.graph, other.frame = Graph(self.logic, ""), replace(self.frame, returns=[])
        return other

    def call(self, node: ast.Call, awaited: bool) -> Value:
        raise NotImplementedError

    def comprehension(self, node: Comprehension, reader: object = None) -> Value:
        raise NotImplementedError

    def some_of(self, source: Value, result: Value) -> Value:
        raise NotImplementedError

    def one_of(self, source: Value, result: Value) -> Value:
        raise NotImplementedError

    def branch_on(self, test: Formula) -> Formula:
        raise NotImplementedError

    def place(self, node: ast.AST) -> Place:
        return Place.of(self.frame.source, node)

    def report(self, at: ast.AST | Place, message: str, paths: Formula = NEVER) -> None:
        """With `paths`, one of them is shown."""
        place, example = at if isinstance(at, Place) else self.place(at), self.logic.example(paths)
        path = [(p, verdict) for p, when, verdict in self.trace if paths and self.logic.holds(when, example)]
        self.problems.setdefault((place, message), Problem(place, message, tuple(path)))

    def report_once(self, at: ast.AST | Place, message: str) -> None:
        """For a fault that one edit mends, however many lines show it."""
        if all(message != earlier for _, earlier in self.problems):
            self.report(at, message)

    def report_slip(self, at: ast.AST | Place, message: str) -> None:
        """For a line that does not do what its author meant, so that the paths below it mislead."""
        self.slips.setdefault(at if isinstance(at, Place) else self.place(at), message)
        self.report(at, message)

    def mutate(
        self, node: ast.AST, target: Value | None = None, *put_in: Value, in_a_group: bool = False
    ) -> None:
        """The target changes in place. Unless it is a local container, any name may share it."""
        self.changes.append((self.place(node), self.reach))
        for hint in [term.hint for term in target or unknown()]:
            container = hint if isinstance(hint, Local) else OBJECTS
            self.stored[container] |= marks_of(put_in)
            self.changed(container)
            if isinstance(container, Local) and not in_a_group:
                container.groups = False
            appends = isinstance(node, ast.Attribute) and node.attr == "append" and len(put_in) == 1
            self.added.append((container, put_in[0] if appends else unknown(*put_in), self.reach))

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        before, self.frame = self.frame, frame
        yield
        self.frame = before

    def value(self, node: ast.expr) -> Value:
        value = self._evaluate(node)
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            self.spellings = dict.fromkeys(value, ast.dump(node)) | self.spellings
        return value

    def _evaluate(self, node: ast.expr) -> Value:
        logic = self.logic
        match node:
            case ast.Constant():
                return self.constant(node.value)
            case ast.Name() | ast.Attribute():
                return self.use(self.named(node), node)
            case ast.NamedExpr():
                self.assign(node.target, value := self.value(node.value))
                return value
            case ast.Call():
                return self.call(node, awaited=False)
            case ast.Await(value=ast.Call() as call):
                return self.call(call, awaited=True)
            case ast.Await():
                self.report_slip(node, "Only a call can be awaited here. Write `await name(...)`.")
                return unknown(self.value(node.value))
            case ast.UnaryOp(op=ast.Not()):
                return self.boolean(logic.no(self.truth(self.value(node.operand))))
            case ast.BoolOp(op=op, values=[first, *rest]):
                left, others = self.value(first), ast.BoolOp(op, rest) if rest[1:] else rest[0]
                go_on = self.truth(left) if isinstance(op, ast.And) else logic.no(self.truth(left))
                self._draw_choice(first, self.truth(left), [others])
                return self.either(go_on, lambda: self.value(others), lambda: left)
            case ast.IfExp():
                test = self.branch_on(self.truth(self.value(node.test)))
                self._draw_choice(node.test, test, [node.body, node.orelse])
                return self.either(test, lambda: self.value(node.body), lambda: self.value(node.orelse))
            case ast.Compare(
                left=ast.Call(args=[one]) as call,
                ops=[ast.Gt() | ast.NotEq() | ast.Eq() as op],
                comparators=[ast.Constant(value=0)],
            ) if self.static(call.func) is len:
                filled = self.truth(self.value(one))
                return self.boolean(logic.no(filled) if isinstance(op, ast.Eq) else filled)
            case ast.Compare():
                return self._compare(self.value(node.left), node.ops, node.comparators)
            case ast.Tuple() | ast.List() if not any(isinstance(item, ast.Starred) for item in node.elts):
                items = [self.value(item) for item in node.elts]
                return self.together(items, tuple if isinstance(node, ast.Tuple) else list)
            case ast.JoinedStr():
                return joined(self, [self.value(part) for part in node.values])
            case ast.FormattedValue(conversion=-1, format_spec=None):
                value = self.value(node.value)
                return value if hints.scalar(hint_of(value)) is str else self.derive(format, value, hint=str)
            case ast.BinOp():
                return arithmetic(self, self.value(node.left), node.op, self.value(node.right))
            case ast.Subscript():
                base, key = self.value(node.value), self.value(node.slice)
                if isinstance(node.slice, ast.Slice):
                    return self.some_of(base, self.derive("[:]", base, key, hint=hint_of(base)))
                return self.one_of(
                    base, self.derive("[]", base, key, hint=hints.of_item(hint_of(base), indexed=True))
                )
            case ast.Dict():
                pairs = [
                    (self.value(k) if k else {}, self.value(v))
                    for k, v in zip(node.keys, node.values, strict=True)
                ]
                keys, values = (hints.common(hint_of(pair[side]) for pair in pairs) for side in (0, 1))
                parts = [part for pair in pairs for part in pair if part]
                hint = hints.dict_of(keys, values) if all(node.keys) else None
                return self.derive(tuple(key is None for key in node.keys), *parts, hint=hint)
            case ast.Lambda():
                return self._lambda(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node)
        fields = [part for _, part in ast.iter_fields(node) if not isinstance(part, list)]
        shape = tuple(part if isinstance(part, int | None) else _kind(part) for part in fields)
        operands = [self.value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return self.derive((type(node), shape), *operands)

    def arguments(self, node: ast.Call) -> list[Value]:
        return [self.value(argument) for argument in [*node.args, *(word.value for word in node.keywords)]]

    def _compare(self, left: Value, operators: list[ast.cmpop], others: list[ast.expr]) -> Value:
        operator, right = type(operators[0]), self.value(others[0])
        if operator in (ast.Is, ast.IsNot, ast.Eq, ast.NotEq):
            test = self.equal(left, right, identical=operator in (ast.Is, ast.IsNot))
        elif operator in (ast.In, ast.NotIn):
            test = self.fact("in", left, right)
        else:
            low, high = (left, right) if operator in (ast.Lt, ast.LtE) else (right, left)
            test = self.less(low, high, or_equal=operator in (ast.LtE, ast.GtE))
        test = self.logic.no(test) if operator in (ast.IsNot, ast.NotEq, ast.NotIn) else test
        if not others[1:]:
            return self.boolean(test)
        return self.either(
            test, lambda: self._compare(right, operators[1:], others[1:]), lambda: self.constant(False)
        )

    def capture(self, node: ast.expr) -> None:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        names -= {bound_name(part) or "" for part in ast.walk(node)}
        self._captured |= {variable for name, variable in self.frame.scope.items() if name in names}

    def _lambda(self, node: ast.Lambda) -> Value:
        """A lambda is followed once, for what it uses."""
        self.capture(node)
        changes, reach = len(self.changes), self.reach
        parts = [self.value(value) for value in [*node.args.defaults, *node.args.kw_defaults] if value]
        own = {arg.arg: object() for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        # It may never run.
        self.reach = self.logic.all(reach, self.logic.atom())
        with self.within(replace(self.frame, scope=self.frame.scope | own, deferred=True)):
            parts.append(self.value(node.body))
        self.reach = reach
        return unknown(*parts, marks=["mutator"] if len(self.changes) > changes else [])

    def named(self, node: ast.expr) -> Value:
        """What a name means, before it is put to any use."""
        if isinstance(node, ast.Attribute):
            return self.attribute(self.named(node.value), node.attr, node)
        if not isinstance(node, ast.Name):
            return self.value(node)
        if node.id in self.frame.scope:
            return self.read(self.frame.scope[node.id])
        if (found := outer(self.frame.source.fn, node.id)) is UNKNOWN:
            self.report_slip(node, f"{node.id} is not defined. Import it, or correct the name.")
            return unknown()
        return self.object(found)

    def object(self, found: Any) -> Value:
        marks: list[Mark] = []
        if not inspect.ismodule(found):
            reachable = self.code.of(found)
            marks += ["mutator"] if reachable.mutates else []
            marks += ["step"] if reachable.makes_steps else []
        hint: Any = hints.one_of([found])
        if isinstance(found, Mapping):
            hint = hints.dict_of(hints.one_of(found), hints.one_of(found.values()))
        elif isinstance(found, list | tuple | set | frozenset):
            hint = hints.list_of(hints.one_of(found))
        return self.one(id(found), Term("object", found, marks=frozenset(marks), hint=hint))

    def literal(self, found: Any) -> Value:
        return self.constant(found) if isinstance(found, str | int | float | None) else self.object(found)

    def _draw_choice(self, test: ast.expr, holds: Formula, branches: list[ast.expr]) -> None:
        """A condition inside an expression is drawn if it decides whether something is awaited."""
        if any(isinstance(part, ast.Await) for branch in branches for part in ast.walk(branch)):
            self.graph.fork(self.reach, holds, edge_labels(test, self.frame.source), self.frame.group, None)

    def static(self, node: ast.expr) -> Any:
        """The global that a name or dotted name means here, without evaluating anything."""
        if isinstance(node, ast.Name) and node.id in self.frame.scope:
            return only(self.named(node))
        return self.frame.source.resolve(node)

    def use(self, value: Value, node: ast.expr) -> Value:
        """A value goes where the proof does not follow it, so whatever it can do may happen."""
        for term in value:
            if term.kind == "object":
                self.vet(self.code.of(term.value), ast.unparse(node), node)
        if "mutator" in marks_of([value]):
            self.mutate(node)
        return value

    def vet(self, reachable: Reachable, name: str, node: ast.AST) -> None:
        self.used.append(reachable)
        if writes := reachable.writes or reachable.guarded_read:
            how = "is not awaited by the flow itself" if name == writes else f"is reached through {name}"
            advice = f"Write `await {writes}(...)` in the flow or a sub-flow."
            self.report(node, f"{writes} {how}, so the proof cannot follow it. {advice}")
        elif bodies := reachable.bodies:
            self.report(
                node, f"{name} runs the body of {bodies[0].name} in the flow. Await the lookup itself."
            )
        if clock := reachable.clock:
            how = "" if name.endswith(clock) else f" with {clock}"
            self.report(node, f"{name} reads the machine's clock{how}. Use onlyif's now() or today().")

    def attribute(self, base: Value, name: str, node: ast.expr | ast.pattern) -> Value:
        parts = []
        for term, when in base.items():
            if term.kind == "object" and (found := member(term.value, name)) is not UNKNOWN:
                parts.append((self.object(found), when))
            elif term.kind == "state" and name in self.flow.fields:
                parts.append((self.read(("field", name)), when))
            else:
                parts.append((self._member(term, when, name, node), when))
        value = self.mix(parts)
        return value if len(value) <= FEW else unknown(value)

    def _member(self, term: Term, when: Formula, name: str, node: ast.expr | ast.pattern) -> Value:
        if term.kind == "state" and not hasattr(self.flow.state, name):
            self.report_once(node, f"{self.flow.state.__name__} has no field {name!r}. Correct the name.")
        if term.cls is Refused and name != "reason" and (paths := self.logic.all(self.reach, when)):
            self.unhandled(term, paths)
        members = list(self.code.members.get(name, ()))
        if term.kind == "object":
            members += [term.value, inspect.getattr_static(term.value, name, None)]
        behind = list(map(self.code.of, members))
        for reachable in behind:
            self.vet(reachable, ast.unparse(node), node)
        marks: list[Mark] = ["step"] if any(reachable.makes_steps for reachable in behind) else []
        if name in MUTATING_METHODS or any(reachable.mutates for reachable in behind):
            marks.append("mutator")
        if marks:
            return unknown({term: when}, marks=marks)
        hint = hints.of_attribute(term.hint, name)
        if hints.has_method(term.hint, name) and behind and all(one.repeatable for one in behind):
            hint = hints.Method(hints.common(map(hints.declared, members)))
        return self.derive(name, {term: ALWAYS}, hint=hint)

    def unhandled(self, refusal: Term, paths: Formula) -> None:
        name, place = refusal.value
        self.report(
            place,
            f"{name} can return Refused, and this path goes on without asking. "
            "Add `if isinstance(result, Refused): return ...` after it; a Refused is truthy.",
            paths,
        )

    def bind_name(self, name: str, value: Value, node: ast.AST, where: Formula = ALWAYS) -> None:
        variable = self.frame.scope[name]
        is_code = marks_of([value]) & {"state", "step", "mutator"} or any(callable(t.value) for t in value)
        if variable in self._captured and is_code:
            self.report(
                node, f"A lambda or generator above reads {name}, which changes here. Use a new name."
            )
        self.write(variable, value, where)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind_name(target.id, value, target)
        elif isinstance(target, ast.Subscript):
            self.change_in_place(target, self.value(target.value), self.value(target.slice), value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, unknown(value))
        elif isinstance(target, ast.Tuple | ast.List):
            starred = any(isinstance(item, ast.Starred) for item in target.elts)
            items = [unknown(value) for _ in target.elts] if starred else self.items(value, len(target.elts))
            for item, part in zip(target.elts, items, strict=True):
                self.assign(item, part)

    def change_in_place(self, node: ast.Attribute | ast.Subscript, target: Value, *put_in: Value) -> None:
        """`node` is the method that is called on the target, or the item of it that is assigned."""
        root = root_of(node)
        if isinstance(root, ast.Name) and any(term.kind == "state" for term in self.named(root)):
            advice = "Make a new value, and `await remember(field=...)` it."
            self.report(node, f"A change to {ast.unparse(node.value)} in place would not be kept. {advice}")
        self.mutate(node, target, *put_in)

    def items(self, value: Value, count: int) -> list[Value]:
        def item(term: Term, index: int) -> Value:
            fits = term.kind == "tuple" and len(term.value) == count
            return (
                term.value[index]
                if fits
                else unknown({term: ALWAYS}, hint=hints.of_position(term.hint, index))
            )

        return [
            self.here(self.mix((item(t, index), when) for t, when in value.items())) for index in range(count)
        ]


def root_of(node: ast.expr) -> ast.expr:
    """`a`, of `a.b[c]`."""
    return root_of(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


def spreads(node: ast.Call) -> bool:
    starred = any(isinstance(item, ast.Starred) for item in node.args)
    return starred or not all(word.arg for word in node.keywords)


def _kind(part: object) -> object:
    """What tells `+` from `-`, and `[:a]` from `[a:]`."""
    return "operand" if isinstance(part, ast.expr) else type(part)
