"""Making rewordings, and checking them. No call here sees a customer's words or data."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from onlyif.engine.prompts import CHECK_PHRASE, PHRASE, CheckPhraseInput, Mood, PhraseInput, Trace
from onlyif.engine.respond.lines import all_wording
from onlyif.engine.words import UNSPACED, ascii_digits
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import Failed
from onlyif.flow.wording import PLACEHOLDER, placeholders

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Japanese, among others, writes "one order" or "a second one" with a digit.
_NUMBER_WORDS = {
    "1": "an?|one|once|first|single|each|another",
    "2": "two|twice|second|both",
    "3": "three|third",
    **{str(n): word for n, word in enumerate(["four", "five", "six", "seven", "eight", "nine", "ten"], 4)},
}


@dataclass(frozen=True)
class Unfit:
    """Why a rewording may not be sent, in words that are safe to export."""

    why: str
    # The model was at fault, and not its provider.
    can_repair: bool = True


def _fault_of_form(reworded: str, wording: str) -> str | None:
    if placeholders(reworded) != placeholders(wording):
        return "placeholders changed"
    new, old = (ascii_digits(PLACEHOLDER.sub("", text)) for text in (reworded, wording))
    # Chinese can say it in a fifth of the characters, and a label such as "water resistance" in two.
    if not reworded or not len(old.strip()) // 6 <= len(new.strip()) <= 3 * len(old) + 120:
        return "wrong length"
    # "Shall I book it?" must not become "I have booked it." Greek asks with a semicolon.
    # Japanese and Thai, among others, can ask with a word alone: there `check_phrase` decides.
    if "?" in old and not (re.search("[?？؟;\u037e՞፧]", new) or UNSPACED.search(new)):
        return "no longer a question"
    if any(mark in new and mark not in old for mark in ("**", "`", "](")):
        return "markup added"
    facts = re.compile(r"\d+|[{}@]|://|www\.")
    money = re.compile(r"[$€£¥₹%]|\b(?:dollar|euro|pound|cent|percent)s?\b", re.I)
    spelled = {digits for digits, words in _NUMBER_WORDS.items() if re.search(rf"\b(?:{words})\b", old, re.I)}
    before, after = set(facts.findall(old)), set(facts.findall(new))
    if not before <= after <= before | spelled or (money.search(new) and not money.search(old)):
        return "facts changed"
    return None


@dataclass(frozen=True)
class Rewriter:
    """Rewords several lines with one call, and checks them with a second."""

    entry: Flow
    language: str
    mood: Mood
    tone: str
    # Awaits several things at once, and gives their values.
    together: Callable[[list[Awaitable[Any]]], Awaitable[list[Any]]]

    async def reword(self, wordings: list[str], fault: str = "") -> dict[str, str | Unfit]:
        """For each line, a rewording whose form is right, and which has been traced back to that line."""
        drafts = await self._in_one_call(lambda some: self._drafts(some, fault), wordings)
        found = dict(zip(wordings, drafts, strict=True))
        changed = [(old, new) for old, new in found.items() if isinstance(new, str) and new != old]
        checked = await self._in_one_call(self._checked, changed)
        return found | {old: outcome for (old, _), outcome in zip(changed, checked, strict=True)}

    async def translate(self, wordings: list[str]) -> dict[str, str | Unfit]:
        """A line that fails gets one repair, since the customer may be unable to read it as written."""
        found = await self.reword(wordings)
        faults = {old: new.why for old, new in found.items() if isinstance(new, Unfit) and new.can_repair}
        for repaired in await self.together([self.reword([old], why) for old, why in faults.items()]):
            found |= {old: new for old, new in repaired.items() if isinstance(new, str)}
        return found

    async def _in_one_call(
        self, ask: Callable[[list[Item]], Awaitable[list[Outcome]]], items: list[Item]
    ) -> list[Outcome]:
        """If the model answers only for the first, as under a team's own template, each other gets a call."""
        outcomes = await ask(items) if items else []
        if len(outcomes) == len(items):
            return outcomes
        return outcomes[:1] + [one for [one] in await self.together([ask([item]) for item in items[1:]])]

    async def _drafts(self, wordings: list[str], fault: str) -> list[str | Unfit]:
        first, *others = wordings
        new = await PHRASE.attempt(
            PhraseInput(
                wording=first,
                others=others,
                language=self.language,
                mood=self.mood,
                tone=self.tone,
                fault=fault,
            )
        )
        if isinstance(new, Failed):
            return [Unfit(f"call {new.outcome}", can_repair=False)] * len(wordings)

        def draft(wording: str, text: str) -> str | Unfit:
            if text.strip() == wording.strip():
                return wording
            return Unfit(why) if (why := _fault_of_form(text.strip(), wording)) else text.strip()

        return list(map(draft, wordings, [new.text, *(new.others if len(new.others) == len(others) else [])]))

    async def _checked(self, pairs: list[tuple[str, str]]) -> list[str | Unfit]:
        wordings, (first, *others) = [old for old, _ in pairs], [new for _, new in pairs]
        # A question's short form stands in for its long one, from which it could not be told apart.
        endings = tuple(gap + wording for wording in wordings for gap in " \n")
        lines = sorted({*wordings, *(line for line in all_wording(self.entry) if not line.endswith(endings))})
        traced = await CHECK_PHRASE.attempt(
            CheckPhraseInput(text=first, others=others, language=self.language, lines=lines)
        )
        if isinstance(traced, Failed):
            return [Unfit(f"check {traced.outcome}", can_repair=False)] * len(pairs)

        def verdict(pair: tuple[str, str], trace: Trace) -> str | Unfit:
            is_same = trace.number == lines.index(pair[0]) + 1 and not trace.adds
            return pair[1] if is_same else Unfit("meaning changed")

        return list(
            map(verdict, pairs, [traced, *(traced.others if len(traced.others) == len(others) else [])])
        )
