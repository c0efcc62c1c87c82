"""Lines in the customer's language and mood. No call here sees a customer's words or data."""

import re
from dataclasses import dataclass, field
from functools import cache

from onlyif.engine.context import Turn
from onlyif.engine.prompts import CHECK_PHRASE, PHRASE, CheckPhraseInput, Mood, PhraseInput
from onlyif.engine.records import Line
from onlyif.engine.respond.lines import all_wording, mandated
from onlyif.engine.respond.locale import render, show, words_in
from onlyif.engine.stepper import OverLimit
from onlyif.engine.words import UNSPACED, ascii_digits
from onlyif.flow.calls import Call, digest
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.wording import PLACEHOLDER, placeholders


class Unfit(Exception):
    """Why a rewording may not be sent, in words that are safe to export."""


def _check_form(reworded: str, wording: str) -> None:
    if placeholders(reworded) != placeholders(wording):
        raise Unfit("placeholders changed")
    new, old = (ascii_digits(PLACEHOLDER.sub("", text)) for text in (reworded, wording))
    # Chinese can say it in a fifth of the characters.
    if not len(old.strip()) / 6 <= len(new.strip()) <= 3 * len(old) + 120:
        raise Unfit("wrong length")
    # "Shall I book it?" must not become "I have booked it." Greek asks with a semicolon.
    # Japanese and Thai, among others, can ask with a word alone: there `check_phrase` decides.
    if "?" in old and not (re.search("[?？؟;\u037e՞፧]", new) or UNSPACED.search(new)):
        raise Unfit("no longer a question")
    facts = re.compile(r"\d+|[{}@]|://|www\.")
    money = re.compile(r"[$€£¥₹%]|\b(?:dollar|euro|pound|cent|percent)s?\b", re.I)
    if set(facts.findall(new)) != set(facts.findall(old)) or (money.search(new) and not money.search(old)):
        raise Unfit("facts changed")


async def reword(given: PhraseInput, entry: Flow) -> str:
    """A rewording whose form is right, and which a second prompt has traced back to this very line."""
    new = await PHRASE.attempt(given)
    if isinstance(new, Failed):
        raise Unfit(f"call {new.outcome}")
    text, wording = new.text.strip(), given.wording
    if text == wording.strip():
        return wording
    _check_form(text, wording)
    # A question's short form stands in for its long one, from which it could not be told apart.
    lines = sorted({wording, *(line for line in all_wording(entry) if not line.endswith(f" {wording}"))})
    traced = await CHECK_PHRASE.attempt(CheckPhraseInput(text=text, language=given.language, lines=lines))
    if isinstance(traced, Failed):
        raise Unfit(f"check {traced.outcome}")
    if traced.adds or traced.number != lines.index(wording) + 1:
        raise Unfit("meaning changed")
    return text


@cache
def _rivals(entry: Flow) -> str:
    """A rewording is checked against these lines, and so holds only for a flow that has the same."""
    return digest(all_wording(entry), length=32)


@dataclass
class Voice:
    """How one turn's lines are worded."""

    turn: Turn
    flow: Flow
    language: str
    mood: Mood
    # False once the provider has failed in this turn, so that the customer does not wait on it again.
    may_call: bool
    notes: list[str] = field(default_factory=list)

    async def say(self, line: Line) -> tuple[str, list[str]]:
        """The line's text, and the labels of its choices."""
        if line.verbatim:
            return line.text, []
        used = [*(line.values[name] for name in sorted(placeholders(line.text))), *line.choices]
        foreign = self.language.partition("-")[0] != self.flow.language
        words = list(dict.fromkeys(one for value in used for one in words_in(value))) if foreign else []
        wording, *translated = await self.turn.stepper.together([*map(self._reworded, [line.text, *words])])
        language = self.language if wording else None
        table = {old: new for old, new in zip(words, translated, strict=True) if new and wording}
        labels = [show(label, self.flow, language, table) for label in line.choices]
        return render(line, self.flow, wording, language, table), labels

    async def _reworded(self, wording: str) -> str | None:
        turn, phrases = self.turn, self.turn.phrases
        if reviewed := turn.entry.reviewed(wording, self.language):
            self.notes.append("phrase: reviewed")
            return reviewed
        if not turn.has_model or wording in mandated(turn.entry):
            return None
        tone = self.flow.tone or turn.entry.tone
        given = PhraseInput(wording=wording, language=self.language, mood=self.mood, tone=tone)
        versions = [turn.app.prompts[one.name].version for one in (PHRASE, CHECK_PHRASE)]
        key = digest(versions, given, _rivals(turn.entry), length=32)
        known = phrases.get(key) if phrases is not None else None
        if not known and phrases is not None and self.may_call and (known := await self._stored(key=key)):
            phrases[key] = known
        if known or not self.may_call:
            self.notes.append("phrase: cached" if known else "phrase: fixed")
            return known
        try:
            new = await reword(given, turn.entry)
        except (Unfit, OverLimit) as why:
            self.notes.append(f"phrase: fixed ({str(why) or 'spending limit'})")
            return None
        if phrases is not None:
            await self._stored(key=key, text=new)
            phrases[key] = new
        self.notes.append("phrase: model")
        return new

    async def _stored(self, **args: str) -> str | None:
        """Read or write the rewordings that all workers share."""
        result = await self.turn.perform(
            Call(kind="cache", name="rewordings", args=args, timeout=5, attempts=1)
        )
        return result.value if isinstance(result.value, str) else None
