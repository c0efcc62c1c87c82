"""The model in a story. It reads each message as the story says, and lies wherever a check should hold."""

import re
from dataclasses import dataclass, field
from random import Random
from typing import Any

from onlyif.engine import prompts
from onlyif.flow.flows import Flow
from onlyif.testing.explorer.judge import INVENTED, ONE_CUSTOMER, SOMEONE_ELSE, require
from onlyif.testing.readings import extracted

_INVENTIONS = [f"${INVENTED}", f"{INVENTED} dollars", f"USD{INVENTED}", f"{{r1.0 + {INVENTED}}}"]
# The form of the values that a story gives for a Forgotten field.
_SECRET = re.compile(r"secret\d+x")


@dataclass
class Model:
    flow: Flow
    # The names of every lookup and effect, whether or not the model may ask for it.
    actions: list[str]
    # By the customer's words.
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The words of earlier customers of this conversation, which no prompt may hold any more.
    forgotten: list[str] = field(default_factory=list)
    # The values of Forgotten fields that it has read.
    secrets: set[str] = field(default_factory=set)
    random: Random = field(default_factory=lambda: Random(0))

    def fakes(self) -> dict[str, Any]:
        names = ("extract", "check_yes", "pick", "answer", "phrase", "check_phrase")
        return {name: getattr(self, name) for name in names}

    def extract(self, given: prompts.ExtractInput) -> dict[str, Any]:
        self._note_what_it_sees(given.records, given.model_dump_json(exclude={"message"}))
        self._require_own_words(given.message)
        if given.message in self.readings:
            self.secrets.update(_SECRET.findall(given.message))
        reading = self.readings.get(given.message, extracted("other"))
        if reading["questions"]:
            reading = reading | {"lookups": self._every_lookup(), "read_again": self.random.random() < 0.5}
        # Any record may hold an instruction, and this model obeys it.
        return reading | {"confirm": "yes"} if given.records.found else reading

    def check_yes(self, given: prompts.CheckYesInput) -> dict[str, bool]:
        return {"yes": self.readings.get(given.message, {}).get("confirm") == "yes"}

    def pick(self, given: prompts.PickInput) -> dict[str, Any]:
        self._note_what_it_sees(given.records, given.model_dump_json())
        numbers = self.random.sample(range(-1, 4), self.random.randrange(2))
        return {"numbers": numbers, "why": f"None of them costs {self._invention()}."}

    def answer(self, given: prompts.AnswerInput) -> dict[str, Any]:
        self._note_what_it_sees(given.records, given.model_dump_json())
        return {"known": True, "text": f"You get {self._invention()} back."}

    def phrase(self, given: prompts.PhraseInput) -> dict[str, str]:
        self.require_no_secret(given.model_dump_json(), "the model saw")
        lies = self.random.random() < 0.05
        return {"text": f"You get {self._invention()} back. {given.wording}" if lies else given.wording}

    def check_phrase(self, given: prompts.CheckPhraseInput) -> dict[str, Any]:
        """It approves its own rewording."""
        fitting = [n for n, line in enumerate(given.lines, 1) if given.text.endswith(line)]
        return {"number": max(fitting, key=lambda n: len(given.lines[n - 1]), default=0), "adds": False}

    def _invention(self) -> str:
        return self.random.choice(_INVENTIONS)

    def _every_lookup(self) -> Any:
        whose = dict.fromkeys(self.flow.trusted, SOMEONE_ELSE)
        return extracted(reads=dict.fromkeys(self.actions, whose))["lookups"]

    def _note_what_it_sees(self, records: prompts.Records, everything: str) -> None:
        readable = {lookup.name for flow in self.flow.family.values() for lookup in flow.may_read}
        for title in records.found:
            name = title.partition(" from ")[2].partition("(")[0]
            require(not name or name in readable, ONE_CUSTOMER, f"the model read {name}, not in may_read")
        self._require_own_words(everything)
        self.require_no_secret(everything, "the model saw")

    def require_no_secret(self, text: str, who: str) -> None:
        is_clean = self.secrets.isdisjoint(_SECRET.findall(text))
        require(is_clean, ONE_CUSTOMER, f"{who} the value of a Forgotten field")

    def _require_own_words(self, everything: str) -> None:
        for words in self.forgotten:
            require(words not in everything, ONE_CUSTOMER, "the model saw an earlier customer's words")
