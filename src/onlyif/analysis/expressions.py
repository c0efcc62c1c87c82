"""Following a flow's expressions and patterns, in the order that Python evaluates them."""

import ast
import inspect
from dataclasses import replace

from onlyif.analysis import hints
from onlyif.analysis.labels import edge_labels
from onlyif.analysis.logic import ALWAYS, Formula
from onlyif.analysis.names import Names
from onlyif.analysis.operators import arithmetic, joined
from onlyif.analysis.values import Term, Value, hint_of, marks_of, unknown
from onlyif.flow.source import bound_name

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(Names):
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

    def bind(self, signature: inspect.Signature, node: ast.Call) -> dict[str, Value]:
        """Each parameter's value. Those that `*` or `**` may fill are unknown."""
        values, name = self.arguments(node), ast.unparse(node.func)
        arguments = {parameter: unknown(*values) for parameter in signature.parameters}
        if spreads(node):
            return arguments
        words = {
            word.arg or "": value for word, value in zip(node.keywords, values[len(node.args) :], strict=True)
        }
        try:
            given = signature.bind(*values[: len(node.args)], **words).arguments
        except TypeError as error:
            self.report_slip(node, f"{name} cannot be called like this: {error}.")
            return arguments
        for key, parameter in signature.parameters.items():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                arguments[key] = given[key] if key in given else self.literal(parameter.default)
        return arguments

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

    def _draw_choice(self, test: ast.expr, holds: Formula, branches: list[ast.expr]) -> None:
        """A condition inside an expression is drawn if it decides whether something is awaited."""
        if any(isinstance(part, ast.Await) for branch in branches for part in ast.walk(branch)):
            self.graph.fork(self.reach, holds, edge_labels(test, self.frame.source), self.frame.group, None)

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
