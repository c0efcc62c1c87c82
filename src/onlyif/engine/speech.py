"""From a step to text: wording, checked phrasing, and values in the customer's locale."""

import re
from collections.abc import MutableMapping
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import Enum
from functools import lru_cache
from typing import Any

from babel import Locale, UnknownLocaleError, dates, lists, numbers

from onlyif.engine.prompts import ANSWER, PHRASE, AnswerInput, Mood, PhraseInput
from onlyif.engine.records import Line
from onlyif.engine.replay.stepper import OverLimit
from onlyif.engine.values import fold
from onlyif.errors import DefinitionError
from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.state import Attachment, Money, State
from onlyif.flow.steps import Step
from onlyif.flow.wording import BUILT_IN, PLACEHOLDER, placeholders


def tag(value: Any) -> Any:
    """A value as JSON that still says how to show it: text, or a [kind, ...] list."""
    match value:
        case Enum():
            return tag(value.value)
        case datetime() | date() | time():
            kind = (
                "datetime" if isinstance(value, datetime) else "date" if isinstance(value, date) else "time"
            )
            return [kind, value.isoformat()]
        case Money():
            return ["money", str(value.amount), value.currency]
        case list() | tuple():
            return ["list", *map(tag, value)]
        case Attachment():
            return value.name
    return "" if value is None else str(value)


@lru_cache(256)
def _locale(language: str | None, default: str) -> Locale:
    own = Locale.parse(default.replace("-", "_"))
    try:
        return own if language in (None, own.language) else Locale.parse(language, sep="-")
    except (UnknownLocaleError, ValueError):
        return own


def show(tagged: Any, flow: Flow, language: str | None = None) -> str:
    if isinstance(tagged, str):
        return tagged
    locale = _locale(language, flow.locale)
    kind, *parts = tagged
    if kind == "list":
        return lists.format_list([show(part, flow, language) for part in parts], locale=locale)
    if kind == "money":
        return numbers.format_currency(parts[0], parts[1], locale=locale)
    if kind == "date":
        return dates.format_date(date.fromisoformat(parts[0]), "full", locale)
    if kind == "time":
        return dates.format_time(time.fromisoformat(parts[0]), "short", locale=locale).replace("\u202f", " ")
    moment = datetime.fromisoformat(parts[0])
    moment = moment.astimezone(flow.zone) if moment.tzinfo else moment.replace(tzinfo=flow.zone)
    return (
        f"{show(tag(moment.date()), flow, language)}, {show(tag(moment.time()), flow, language)} {moment:%Z}"
    )


def render(line: Line, flow: Flow, wording: str | None = None, language: str | None = None) -> str:
    """One pass over the wording, so that braces in a value stay text."""
    if line.verbatim:
        return line.text
    text = PLACEHOLDER.sub(lambda found: show(line.values[found[1]], flow, language), wording or line.text)
    return text + "".join(f"\n{n}. {show(label, flow, language)}" for n, label in enumerate(line.choices, 1))


def line_of(step: Step, flow: Flow, entry: Flow, state: State | None = None) -> Line:
    if step.text is not None:
        return Line(text=step.text, verbatim=True)
    key = step.wording_key
    wording = flow.wording.get(key) or (entry.wording.get(key, BUILT_IN[key]) if key in BUILT_IN else None)
    if wording is None and flow.kind == "conversation":
        raise DefinitionError(
            f"The step {key!r} of {flow.name} has no wording. Add it to the flow's wording."
        )
    wording = wording or key.replace("_", " ")
    values = dict(step.values)
    for name in placeholders(wording) - set(values):
        if state is None or name not in flow.fields:
            raise DefinitionError(f"The wording of {key!r} needs {{{name}}}. Pass {name}=... to the step.")
        values[name] = getattr(state, name)
    return Line(
        text=wording,
        values={name: tag(value) for name, value in values.items()},
        choices=[tag(choice.shown) for choice in step.choices],
    )


def fault_of(phrased: str, wording: str) -> str | None:
    """Why a rewording may not be sent."""
    if placeholders(phrased) != placeholders(wording):
        return "placeholders changed"
    new, old = PLACEHOLDER.sub("", phrased), PLACEHOLDER.sub("", wording)
    # Chinese can say it in a fifth of the characters.
    if not len(old.strip()) / 6 <= len(new.strip()) <= 3 * len(old) + 120:
        return "wrong length"
    # "Shall I book it?" must not become "I have booked it." Greek asks with a semicolon.
    if "?" in old and not re.search("[?？؟;\u037e՞]", new):
        return "no longer a question"
    facts = re.compile(r"\d+|[{}@]|://|www\.")
    return "facts changed" if set(facts.findall(new)) != set(facts.findall(old)) else None


@dataclass
class Voice:
    """How this turn's lines are worded. The phrasing call never sees a customer's words or data."""

    flow: Flow
    language: str
    mood: Mood
    tone: str
    cache: MutableMapping[str, str] | None
    # False once the provider has failed in this turn, so that the customer does not wait on it again.
    may_call: bool
    notes: list[str]

    async def say(self, line: Line) -> str:
        phrased = None if line.verbatim else await self._phrase(line.text)
        return render(line, self.flow, phrased, self.language if phrased else None)

    async def _phrase(self, wording: str) -> str | None:
        key = digest(PHRASE.version, wording, self.language, self.mood, self.tone, length=32)
        cached = self.cache.get(key) if self.cache is not None else None
        if cached or not self.may_call:
            self.notes.append("phrase: cached" if cached else "phrase: fixed")
            return cached
        try:
            new = await PHRASE.attempt(
                PhraseInput(wording=wording, language=self.language, mood=self.mood, tone=self.tone)
            )
        except OverLimit:
            new = Failed("failed", "")
        if isinstance(new, Failed) or (fault := fault_of(new.text, wording)):
            self.notes.append(
                f"phrase: fixed ({f'call {new.outcome}' if isinstance(new, Failed) else fault})"
            )
            return None
        if self.cache is not None:
            self.cache[key] = new.text.strip()
        self.notes.append("phrase: model")
        return new.text.strip()


async def answer(
    message: str, knowledge: str, facts: dict[str, str], language: str, has_model: bool
) -> str | None:
    """A side question's answer. With no model, the one section with a heading term in the message."""
    if not has_model:
        words = f" {fold(message)} "
        sections = re.findall(r"^#+ (.+)\n((?:(?!#).*\n?)*)", knowledge, re.M)
        found = [body for terms, body in sections if any(f" {fold(t)} " in words for t in terms.split(","))]
        return " ".join(found[0].split()) if len(found) == 1 else None
    if not knowledge and not facts:
        return None
    try:
        said = await ANSWER.attempt(
            AnswerInput(message=message, language=language, knowledge=knowledge, facts=facts)
        )
    except OverLimit:
        return None
    return said.text.strip() if not isinstance(said, Failed) and said.known else None
