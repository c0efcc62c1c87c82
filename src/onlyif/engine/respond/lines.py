"""From a step to the line that words it."""

import re
from functools import cache

from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Line, Saying, StepView
from onlyif.engine.respond.locale import tag
from onlyif.errors import DefinitionError
from onlyif.flow.flows import Flow
from onlyif.flow.state import Artifact, State
from onlyif.flow.steps import Step
from onlyif.flow.wording import BUILT_IN, placeholders


def _wording(step: Step, flow: Flow, entry: Flow) -> str:
    key = step.wording_key
    if wording := flow.wording.get(f"{key}.{step.kind}") or flow.wording.get(key):
        return wording
    if built_in := step.kind if step.kind in ("approval", "wait") else key if key in BUILT_IN else None:
        return flow.wording.get(built_in) or entry.wording.get(built_in, BUILT_IN[built_in])
    if kind_of(flow).has_customer:
        raise DefinitionError(
            f"The step {key!r} of {flow.name} has no wording. Add it to the flow's wording."
        )
    return key.replace("_", " ")


def _without_greeting(wording: str) -> str:
    """From the first sentence that asks something."""
    sentences = re.split(r"(?<=[.!] )(?=[A-Z])", wording)
    return "".join(sentences[next((n for n, one in enumerate(sentences) if "?" in one), 0) :])


def saying(step: Step, flow: Flow, entry: Flow, state: State | None = None, again: bool = False) -> Saying:
    """With `again`, a question that the customer has just been asked."""
    view = StepView(kind=step.kind, name=step.name)
    files = [value for value in step.values.values() if isinstance(value, Artifact)]
    if step.text is not None:
        return Saying(line=Line(text=step.text, verbatim=True, files=files), step=view)
    wording, values = _wording(step, flow, entry), dict(step.values)
    if state is None and step.wording_key in BUILT_IN and placeholders(wording) - set(values):
        # The author has a step of their own by this name.
        wording = BUILT_IN[step.wording_key]
    if again:
        wording = flow.wording.get(f"{step.wording_key}.again") or _without_greeting(wording)
    for name in placeholders(wording) - set(values):
        if state is None or name not in flow.fields:
            raise DefinitionError(
                f"The wording of {step.wording_key!r} needs {{{name}}}. Pass {name}=... to the step."
            )
        values[name] = getattr(state, name)
    line = Line(
        text=wording,
        values={name: tag(value, flow) for name, value in values.items()},
        choices=[tag(choice.shown, flow) for choice in step.choices],
        files=files,
    )
    return Saying(line=line, step=view)


@cache
def all_wording(entry: Flow) -> list[str]:
    """Every line that a conversation of this flow can say."""
    own = {wording for flow in entry.family.values() for wording in flow.wording.values()}
    return sorted(own | {wording for key, wording in BUILT_IN.items() if key not in entry.wording})


def shortened_questions(entry: Flow) -> set[str]:
    """The lines that `again` makes."""
    return {
        _without_greeting(wording)
        for flow in entry.family.values()
        for key, wording in flow.wording.items()
        if key.partition(".")[0] in flow.fields
    }
