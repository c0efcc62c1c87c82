"""A turn's lines in the customer's language and mood. A customer waits only for a translation."""

from dataclasses import dataclass, field
from functools import cache

from onlyif.engine.app import App
from onlyif.engine.context import Turn
from onlyif.engine.prompts import CHECK_PHRASE, PHRASE, Mood
from onlyif.engine.records import Line, Rewordings
from onlyif.engine.respond.lines import all_wording, authors_text, mandated
from onlyif.engine.respond.locale import render, show, words_in
from onlyif.engine.respond.rewording import Rewriter, Unfit
from onlyif.engine.stepper import OverLimit
from onlyif.flow.calls import Call, digest
from onlyif.flow.flows import Flow
from onlyif.flow.wording import placeholders


@cache
def _rivals(entry: Flow) -> str:
    """A rewording is checked against these lines, and so holds only for a flow that has the same."""
    return digest(all_wording(entry), length=32)


def cache_key(app: App, entry: Flow, wording: str, language: str, mood: str, tone: str) -> str:
    versions = [app.prompts[one.name].version for one in (PHRASE, CHECK_PHRASE)]
    return digest(versions, wording, language, mood, tone, _rivals(entry), length=32)


def cache_call(**args: str) -> Call:
    """Reads the rewording that all workers share under a `key`, or writes its `text`."""
    return Call(kind="cache", name="rewordings", args=args, timeout=5, attempts=1)


@dataclass
class Voice:
    """How one turn's lines are worded: `prepare` them, and then `say` each."""

    turn: Turn
    flow: Flow
    language: str
    mood: Mood
    # False once the provider has failed in this turn, so that the customer does not wait on it again.
    may_call: bool
    notes: list[str] = field(default_factory=list)
    # By each text that has been prepared: its rewording, or None if it goes out as written.
    _worded: dict[str, str | None] = field(default_factory=dict)
    _for_later: list[str] = field(default_factory=list)

    @property
    def _tone(self) -> str:
        return self.flow.tone or self.turn.entry.tone

    async def prepare(self, lines: list[Line]) -> None:
        stepper = self.turn.stepper
        stepper.restart("wording")
        self.may_call &= not stepper.exhausted
        texts = [
            text for line in lines if not line.verbatim for text in (line.text, *self._foreign_words(line))
        ]
        new = [text for text in dict.fromkeys(texts) if text not in self._worded]
        is_settled = await stepper.together([self._look_up(text) for text in new])
        if missing := [text for text, settled in zip(new, is_settled, strict=True) if not settled]:
            await self._make(missing)

    def say(self, line: Line) -> tuple[str, list[str]]:
        """The line's text, and the labels of its choices."""
        if line.verbatim:
            return line.text, []
        wording, words = self._worded[line.text], self._foreign_words(line)
        table = {text: new for text in words if (new := self._worded[text])}
        language: str | None = self.language
        has_gap = not wording or set(words) - table.keys() - mandated(self.turn.entry)
        if has_gap and self._is_foreign(line.text):
            # Better all as it was written than half in each language.
            wording, language, table = None, None, {}
        labels = [show(label, self.flow, language, table) for label in line.choices]
        return render(line, self.flow, wording, language, table), labels

    def left_for_later(self) -> Rewordings | None:
        """Those that this reply did without, and that the next customer can have."""
        budget = self.turn.stepper.budget
        if not self._for_later or budget <= 0:
            return None
        return Rewordings(
            lines=self._for_later, language=self.language, mood=self.mood, tone=self._tone, budget=budget
        )

    def _is_foreign(self, text: str) -> bool:
        """The engine's own texts are English, whatever the flow's language."""
        own = self.flow.language
        written_in = own if own == "en" or text in authors_text(self.turn.entry) else "en"
        return self.language.partition("-")[0] != written_in

    def _foreign_words(self, line: Line) -> list[str]:
        used = [*(line.values[name] for name in sorted(placeholders(line.text))), *line.choices]
        return [text for value in used for text in words_in(value) if self._is_foreign(text)]

    async def _look_up(self, text: str) -> bool:
        """False if the reply has to wait for its rewording."""
        turn = self.turn
        if reviewed := turn.entry.reviewed(text, self.language):
            return self._settle(text, reviewed, "reviewed")
        if not turn.has_model or text in mandated(turn.entry):
            return self._settle(text, None, None)
        moods = dict.fromkeys([self.mood, "neutral"])
        known = await turn.stepper.together([self._cached(self._key(text, mood)) for mood in moods])
        exact, neutral = known[0], known[-1]
        if exact:
            return self._settle(text, exact, "cached")
        if self.may_call:
            # With no cache, nobody could use one that is made later.
            if turn.phrases is None or (self._is_foreign(text) and not neutral):
                return False
            self._for_later.append(text)
        return self._settle(text, neutral, "cached (neutral)" if neutral else "fixed")

    def _settle(self, text: str, reworded: str | None, how: str | None) -> bool:
        self._worded[text] = reworded
        self.notes += [f"phrase: {how}"] if how else []
        return True

    def _key(self, text: str, mood: str) -> str:
        return cache_key(self.turn.app, self.turn.entry, text, self.language, mood, self._tone)

    async def _cached(self, key: str) -> str | None:
        """What this turn has read once holds for all of it, although others fill the cache meanwhile."""
        stepper, phrases, call = self.turn.stepper, self.turn.phrases, cache_call(key=key)
        if phrases is None:
            return None
        if (read := stepper.identify(call)) is None:
            if (known := phrases.get(key)) or not self.may_call:
                return known
            read = await stepper.request(call)
        if not isinstance(read.value, str):
            return None
        phrases[key] = read.value
        return read.value

    async def _make(self, texts: list[str]) -> None:
        turn = self.turn
        rewriter = Rewriter(turn.entry, self.language, self.mood, self._tone, turn.stepper.together)
        make = rewriter.translate if any(map(self._is_foreign, texts)) else rewriter.reword
        try:
            found = await make(texts)
        except OverLimit:
            found = dict.fromkeys(texts, Unfit("spending limit"))
        made = {self._key(old, self.mood): new for old, new in found.items() if isinstance(new, str)}
        if turn.phrases is not None:
            await turn.stepper.together(
                [turn.perform(cache_call(key=k, text=new)) for k, new in made.items()]
            )
            turn.phrases.update(made)
        for old, new in found.items():
            if isinstance(new, Unfit):
                self._settle(old, None, f"fixed ({new.why})")
            else:
                self._settle(old, new, "model")
