"""From a step to the line that words it."""

from functools import cache
from typing import Any

from onlyif.engine.forgetting import HIDDEN, forgotten_values
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Line, Notice, NoticeKind, StepView
from onlyif.engine.respond.locale import fixed_values, tag
from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow
from onlyif.flow.state import Artifact, State
from onlyif.flow.step_wording import engine_line, texts_in_code, wording_of
from onlyif.flow.steps import Choice, Step
from onlyif.flow.wording import BUILT_IN, Verbatim, Words, placeholders, sentences


def _wording(step: Step, flow: Flow, entry: Flow) -> str:
    key, wording = wording_of(step, flow, entry)
    if wording is None and kind_of(flow).has_customer:
        raise DefinitionError(
            f"The step {key!r} of {flow.name} has no wording. Add it to the flow's wording."
        )
    return wording or key.replace("_", " ")


def _without_greeting(wording: str) -> str:
    """From the first sentence that asks something."""
    if isinstance(wording, Verbatim):
        return wording
    parts = sentences(wording)
    asking = next((n for n, one in enumerate(parts) if "?" in one), 0)
    # One that starts with no capital may be the rest of the sentence before it.
    start = next((n for n in range(asking, 0, -1) if parts[n][0].isupper()), 0)
    return "".join(parts[start:])


def closing_question(wording: str) -> str | None:
    """The last sentence of a confirmation, if it asks by itself and shows no value."""
    last = sentences(wording.strip())[-1].strip()
    is_whole = last[:1].isupper() and last.endswith("?") and not placeholders(last)
    return last if is_whole and not isinstance(wording, Verbatim) else None


def _label(choice: Choice, step: Step, entry: Flow) -> Any:
    """What can be reported after an instruction is the author's text, if it stands in their code."""
    is_authors = step.instruction and type(choice.shown) is str and choice.shown in texts_in_code(entry)
    return Words(choice.shown) if is_authors else choice.shown


def notice_of(
    kind: NoticeKind,
    step: Step,
    flow: Flow,
    entry: Flow,
    state: State | None = None,
    number: int | None = None,
) -> Notice:
    """`number` is that of the request that it is about."""
    return Notice(
        kind=kind,
        request=number,
        flow=flow.name if number else None,
        line=line_of(step, flow, entry, state),
        step=StepView(kind=step.kind, name=step.name),
    )


def line_of(step: Step, flow: Flow, entry: Flow, state: State | None = None, again: bool = False) -> Line:
    """With `again`, a question that the customer has just been asked."""
    files = [value for value in step.values.values() if isinstance(value, Artifact)]
    if step.text is not None:
        return Line(text=step.text, verbatim=True, files=files)
    wording, values = _wording(step, flow, entry), dict(step.values)
    if again:
        wording = flow.wording.get(f"{step.wording_key}.again") or _without_greeting(wording)
    for name in placeholders(wording) - set(values):
        if state is None or name not in flow.fields:
            raise DefinitionError(
                f"The wording of {step.wording_key!r} needs {{{name}}}. Pass {name}=... to the step."
            )
        values[name] = getattr(state, name)
    if state is not None and flow.forgets:
        secrets = [(type(one), one) for one in forgotten_values(flow, dict(state)).values()]
        values = {name: HIDDEN if (type(one), one) in secrets else one for name, one in values.items()}
    return Line(
        text=wording,
        values={name: tag(value, flow) for name, value in values.items()},
        choices=[tag(_label(choice, step, entry), flow) for choice in step.choices],
        files=files,
    )


@cache
def all_wording(entry: Flow) -> list[str]:
    """Every line that a conversation of this flow can say."""
    own = {wording for flow in entry.family.values() for wording in flow.wording.values()}
    return sorted(own | {engine_line(key, entry, entry) for key in BUILT_IN})


@cache
def authors_text(entry: Flow) -> frozenset[str]:
    """Every text that the author wrote, and which is therefore in the flow's language."""
    flows = entry.family.values()
    own = {text for flow in flows for text in (*flow.wording.values(), flow.title, *fixed_values(flow))}
    names = {name.replace("_", " ") for flow in flows for name in flow.fields}
    return frozenset(own | names | shortened_questions(entry) | texts_in_code(entry))


@cache
def mandated(entry: Flow) -> frozenset[str]:
    """The lines that are marked `Verbatim`."""
    lines = (wording for flow in entry.family.values() for wording in flow.wording.values())
    return frozenset(wording for wording in lines if isinstance(wording, Verbatim))


@cache
def shortened_questions(entry: Flow) -> set[str]:
    """The lines with which a question is put again."""
    lines = (wording for flow in entry.family.values() for wording in flow.wording.values())
    return {*filter(None, map(closing_question, lines))} | {
        _without_greeting(wording)
        for flow in entry.family.values()
        for key, wording in flow.wording.items()
        if key.partition(".")[0] in flow.fields
    }
