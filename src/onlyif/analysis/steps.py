"""The steps that a flow makes, and whether each can be said, asked and confirmed."""

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onlyif.analysis import hints
from onlyif.analysis.expressions import Expressions, spreads
from onlyif.analysis.graph import Node
from onlyif.analysis.logic import ALWAYS, NEVER, Formula
from onlyif.analysis.problems import Place
from onlyif.analysis.values import Term, Value, marks_of, unknown
from onlyif.flow.flows import Flow
from onlyif.flow.state import REPORTED
from onlyif.flow.step_wording import ENGINE, replacing_key, wording_of
from onlyif.flow.steps import WAITING_KINDS, Step
from onlyif.flow.wording import BUILT_IN, Phrase, placeholders


@dataclass(frozen=True)
class Shown:
    """The values of a `confirm` or `approval` step by keyword, or those that a test or effect expects."""

    # The step's kind. It is empty for `declined`, which fits either.
    kind: str
    name: str
    place: Place
    values: dict[str, Value]


@dataclass(frozen=True)
class Made:
    """What the proof knows of a step, beyond how it is drawn."""

    kind: str
    name: str
    # The expression given as its deadline.
    until: ast.expr | None
    undo: bool
    values: dict[str, Value]
    # The paths on which it can surely have no answer, so that nothing gets past awaiting it.
    ends: Formula
    call: ast.Call


def make_step(
    walk: Expressions, maker: Any, node: ast.Call, questions: list[Shown], steps: dict[Term, Made]
) -> Value:
    """A call of `ask`, `confirm`, `finish` or another function that makes a step."""
    kind, values, nothing = maker.__name__, walk.arguments(node), walk.constant(None)
    parameters = list(inspect.signature(maker).parameters.values())
    positions = sum(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters)
    default = parameters[0].default
    if spreads(node) or len(node.args) > positions or not (node.args or isinstance(default, str)):
        walk.report_slip(node, f'{kind} takes a name, then each value by keyword: {kind}("name", x=...).')
        return step_value(walk, Step(kind, kind, text=""), node, checked=False)
    words = {
        word.arg or "": value for word, value in zip(node.keywords, values[len(node.args) :], strict=True)
    }
    options = {p.name: words.pop(p.name, nothing) for p in parameters if p.kind is p.KEYWORD_ONLY}
    name = _spelled_out(walk, values[0] if node.args else walk.constant(default), paths=kind == "ask")
    if kind in ("confirm", "approval"):
        questions += [Shown(kind, str(term.value), walk.place(node), words) for term in name]
    made, notes = [], list(_notes(kind, node, list(words), walk.flow))
    # Whatever `text` is, all that matters is whether it is given.
    verbatim = walk.boolean(walk.where(options.get("text", nothing), lambda term: term not in nothing))
    reason = _spelled_out(walk, options.get("because", nothing))
    # A `because` whose type lists some strings may still be None, so only one that is written out counts.
    ends = walk.where(options.get("because", nothing), lambda term: _is_text(term) and bool(term.value))
    ends = ALWAYS if kind in ("reply", "finish", "handoff") else NEVER if kind == "wait" else ends
    if kind == "instruct" and not (walk.flow.extract or walk.flow.kind == "job"):
        walk.report(node, "Nothing reads the customer's report in a flow with extract=False. Use `reply`.")
    for (named, because, text), when in walk.combinations([name, reason, verbatim]):
        known = _is_text(named) and (because in nothing or _is_text(because))
        needs_wording = not text.value and walk.flow.kind == "conversation"
        needs_name = kind in ("ask", "confirm", "instruct", *WAITING_KINDS)
        if (needs_wording and not known) or (needs_name and not _is_text(named)):
            advice = "Branch, and write each one as a string, or give the value a `Literal` type."
            walk.report(node, f"The name or `because` of this step is known only when it runs. {advice}")
        title = named.value if _is_text(named) else ast.unparse(node.args[0])
        step = (
            Step(kind, title, dict(words), because.value)
            if known and not text.value
            else Step(kind, title, text="")
        )
        if kind == "instruct":
            step = replace(step, kind="ask", name=REPORTED, instruction=title)
        made.append((step_value(walk, step, node, *values, checked=_is_text(named), notes=notes), when))
        [term], until = made[-1][0], next((word.value for word in node.keywords if word.arg == "until"), None)
        undo = options.get("undo", nothing) not in (nothing, walk.constant(False))
        until = until if options.get("until", nothing) != nothing else None
        steps[term] = Made(kind, title, until, undo, words, ends, node)
    return walk.mix(made) or unknown(*values, marks=["step"])


def make_phrase(walk: Expressions, node: ast.Call) -> Value:
    """A call of `Phrase`. Its wording is checked if its name can be read here."""
    values, given, flow = walk.arguments(node), tuple(word.arg for word in node.keywords), walk.flow
    for key in [term.value for term in walk.here(_spelled_out(walk, values[0])) if _is_text(term)]:
        if key not in flow.wording:
            walk.report_once(
                node, f"The phrase {key!r} has no wording. Add it to the wording of {flow.name}."
            )
        for name in sorted(placeholders(flow.wording.get(key, "")).difference(given)):
            walk.report_once(node, f"The wording of {key!r} has {{{name}}}. Pass {name}=... to the Phrase.")
    return walk.derive((Phrase, given), *values, hint=Phrase)


def _spelled_out(walk: Expressions, value: Value, paths: bool = False) -> Value:
    """The value, with a term whose type allows only certain strings replaced by each of those."""
    parts = []
    for term, when in value.items():
        texts = (
            [term.hint.text] if paths and isinstance(term.hint, hints.Template) else hints.texts(term.hint)
        )
        parts.append((walk.any_of(map(walk.constant, texts)) or {term: ALWAYS}, when))
    return walk.mix(parts)


def _notes(kind: str, node: ast.Call, shown: list[str], flow: Flow) -> Iterator[str]:
    """For the graph: what a step waits for and until when, or that it undoes its request's effects."""
    written = {word.arg: ast.unparse(word.value) for word in node.keywords}
    if kind == "approval" and shown:
        yield f"of {', '.join(shown)}"
    if kind == "instruct" and "choices" in written:
        yield f"for one of {written['choices']}"
    if kind == "wait" and node.args[1:]:
        yield f"for {ast.unparse(node.args[1])}"
    if kind in WAITING_KINDS:
        yield f"until {written['until']}" if "until" in written else "with no deadline"
    if kind == "approval" and flow.approve_within:
        yield f"good for {flow.approve_within}".removesuffix(", 0:00:00")
    if kind == "finish" and (undo := written.get("undo", "False")) != "False":
        yield "undoes its effects" + ("" if undo == "True" else f" if {undo}")


def step_value(
    walk: Expressions,
    step: Step,
    at: ast.AST | Place,
    *parts: Value,
    checked: bool = True,
    notes: Sequence[str] = (),
) -> Value:
    for fault in _faults(step, walk.flow) if checked else ():
        walk.report_once(at, fault)
    detail = "\n".join(filter(None, [*notes, _wording(step, walk.flow)[1]]))
    node = Node(
        "instruct" if step.instruction else step.kind, step.instruction or step.name, detail, walk.frame.group
    )
    return {Term("step", node, Step, marks_of(parts) | {"step"}): ALWAYS}


def _is_text(term: Term) -> bool:
    return term.kind in ("object", "constant") and isinstance(term.value, str)


def _wording(step: Step, flow: Flow) -> tuple[str, str | None]:
    """The key of the step's wording, and that wording, unless it is the engine's line for any wait."""
    key, wording = wording_of(step, flow, flow)
    if step.kind in WAITING_KINDS:
        return key, None if key.startswith(ENGINE) else wording
    return key, wording if step.text is None else None


def _faults(step: Step, flow: Flow) -> Iterator[str]:
    key, wording = _wording(step, flow)
    if step.kind == "ask":
        if hints.at_path(flow.state, step.name) is None:
            fields = ", ".join(flow.fields)
            yield f"{flow.state.__name__} has no field {step.name!r} to ask for. It has: {fields}."
            return
        if (spec := flow.fields[step.name.partition(".")[0]]).trusted:
            yield (
                f"{spec.name} is Trusted, so no answer of the customer's can fill it. "
                "Ask for something else, check that, and `await remember(...)` the result."
            )
            return
    if wording is None:
        has_built_in_line = step.kind in WAITING_KINDS and not step.because
        if step.text is None and flow.kind == "conversation" and not has_built_in_line:
            key = step.wording_key if step.kind in WAITING_KINDS else key
            yield f"The step {key!r} has no wording. Add {key!r} to the wording of {flow.name}."
        return
    lines = {key: wording}
    if step.kind in ("ask", "confirm") and (again := f"{step.wording_key}.again") in flow.wording:
        lines[again] = flow.wording[again]
    for key, line in lines.items():
        for name in sorted(placeholders(line) - {*step.values, *flow.fields}):
            yield f"The wording of {key!r} has {{{name}}}, which is not a field. Pass {name}=... to the step."
        for name in sorted(step.values.keys() - placeholders(line)) if step.kind == "confirm" else ():
            yield f"The customer would confirm {name} unseen. Put {{{name}}} in the wording of {key!r}."


def built_in_faults(flow: Flow) -> Iterator[str]:
    """The engine fills only its own placeholders in the lines that it says itself."""
    for key in sorted(flow.wording):
        if key.startswith(ENGINE) and key.removeprefix(ENGINE) not in BUILT_IN:
            yield f"The engine has no line named {key!r}. The reference lists those that it has."
    for line, built_in in sorted(BUILT_IN.items()):
        if own := replacing_key(line, flow, flow):
            for name in sorted(placeholders(flow.wording[own]) - placeholders(built_in)):
                yield f"The engine says {own!r} itself, with no {{{name}}}. Take that out of its wording."
