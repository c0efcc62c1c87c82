"""The prompts that the engine itself makes."""

import json
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from onlyif.flow.prompt import AnyPrompt, Prompt

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out", bound=BaseModel)

MessageSort = Literal[
    "answer", "correction", "question", "request", "person", "cancel", "goodbye", "wait", "repeat", "other"
]
# Each but "none" is the key of one of the engine's lines.
Acknowledgement = Literal["none", "greeting", "sympathy", "thanks", "youre_welcome"]
Mood = Literal["neutral", "pleased", "confused", "worried", "angry"]


class Change(BaseModel):
    field: str
    value: str
    described: bool = False


class Argument(BaseModel):
    name: str
    value: str


class LookupRequest(BaseModel):
    name: str
    arguments: list[Argument]


class Records(BaseModel):
    """What the model may ask for, and what it has been given."""

    lookups: list[dict[str, Any]] = []
    # The names of those that need the customer to have signed in.
    locked: list[str] = []
    found: dict[str, Any] = {}
    last_round: bool = False

    @property
    def lines(self) -> list[str]:
        """What was found, in few tokens."""
        return [
            f"Record {name}: {json.dumps(_brief(record), ensure_ascii=False, separators=(',', ':'))}"
            for name, record in self.found.items()
        ]


def _brief(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"amount", "currency"}:
        return f"{value['amount']} {value['currency']}"
    return {key: _brief(part) for key, part in value.items() if part is not None}


class ExtractInput(BaseModel):
    message: str
    now: str
    # Each kind of request with its fields. This is the same for every message.
    flows: list[dict[str, Any]] = []
    # The languages that the flows' pages are written in.
    page_languages: list[str] = []
    request: dict[str, Any]
    question: dict[str, Any] | None
    others: list[dict[str, Any]]
    done: list[str] = []
    recent: list[tuple[str, str]] = []
    records: Records = Records()


class NewRequest(BaseModel):
    flow: str
    changes: list[Change] = []
    number: int = 0
    when: Literal["now", "first", "afterwards", "never"] = "now"
    another: bool = False


class Extraction(BaseModel):
    kind: MessageSort
    language: str
    changes: list[Change] = []
    confirm: Literal["yes", "no", "none"] = "none"
    requests: list[NewRequest] = []
    mood: Mood = "neutral"
    acknowledge: Acknowledgement = "none"
    questions: list[str] = []
    search: list[str] = []
    lookups: list[LookupRequest] = []
    read_again: bool = False


class CheckYesInput(BaseModel):
    wording: str
    message: str
    # The question was whether to drop a request, so it is a no that lets the request go ahead.
    to_keep: bool = Field(default=False, exclude_if=lambda to_keep: not to_keep)


class Agreed(BaseModel):
    yes: bool


class PhraseInput(BaseModel):
    wording: str
    language: str
    mood: Mood
    tone: str
    # Further lines of the same reply.
    others: list[str] = []
    # For the one repair: why the last rewording was not sent.
    fault: str = ""


class Phrased(BaseModel):
    text: str
    others: list[str] = []


class CheckPhraseInput(BaseModel):
    text: str
    language: str
    lines: list[str]
    # Further texts, each of which is checked in the same way.
    others: list[str] = []


class Trace(BaseModel):
    number: int
    adds: bool


class Traced(Trace):
    others: list[Trace] = []


class PickInput(BaseModel):
    mention: str
    now: str
    labels: list[str]
    many: bool
    details: list[Any] = []
    language: str = "en"
    field: str = ""
    about: str = ""
    # By their numbers, the options' values that occur in the mention.
    named: dict[int, str] = {}
    request: dict[str, Any] = {}
    # The fields that the customer has described, with their types and descriptions.
    described: list[dict[str, Any]] = []
    records: Records = Records()


class Settled(Change):
    # With `each`: the option that it holds for, or 0 for all of them.
    number: int = 0


class Picked(BaseModel):
    numbers: list[int]
    each: bool = False
    why: str = ""
    # If it could mean several: those that it could mean.
    fitting: list[int] = []
    values: list[Settled] = []
    lookups: list[LookupRequest] = []


class AnswerInput(BaseModel):
    message: str
    language: str
    knowledge: str
    # The values of the step that the turn ends on, as they are shown.
    facts: dict[str, str]
    questions: list[str] = []
    now: str = ""
    recent: list[tuple[str, str]] = []
    # What the service says in this reply anyway.
    reply: str = ""
    records: Records = Records()
    # For the one repair: the answer that was not sent, and why.
    draft: str = ""
    faults: list[str] = []


class Answered(BaseModel):
    known: bool
    text: str
    lookups: list[LookupRequest] = []


class CheckAnswerInput(BaseModel):
    # The answer as it would be sent, with its placeholders filled.
    text: str
    message: str
    questions: list[str]
    now: str
    knowledge: str
    records: Records
    # The flow's own lines: this reply's, what has been done, and what is waited for.
    told: list[str]
    # The last few turns, which say what the question and the answer refer to.
    recent: list[tuple[str, str]] = []


class Supported(BaseModel):
    supported: bool


def _prompt(name: str, input: type[In], output: type[Out], **budgets: Any) -> Prompt[In, Out]:
    template = f"templates/{name}.md"
    # Some servers count the limit against a small window. A reply that is cut off gets a higher one.
    budgets = {"max_tokens": 1_000} | budgets
    return Prompt(name, input, output, template=template, effort="low", engine=True, **budgets)


EXTRACT = _prompt("extract", ExtractInput, Extraction, timeout=30)
CHECK_YES = _prompt("check_yes", CheckYesInput, Agreed, timeout=15)
PICK = _prompt("pick", PickInput, Picked, timeout=20)
ANSWER = _prompt("answer", AnswerInput, Answered, timeout=20)
CHECK_ANSWER = _prompt("check_answer", CheckAnswerInput, Supported, timeout=20)
# Fixed wording stands behind these two, so they are not worth a long wait.
PHRASE = _prompt("phrase", PhraseInput, Phrased, timeout=10, attempts=2, repairs=0)
CHECK_PHRASE = _prompt("check_phrase", CheckPhraseInput, Traced, timeout=10, attempts=2, repairs=0)

ALL: list[AnyPrompt] = [EXTRACT, CHECK_YES, PICK, ANSWER, CHECK_ANSWER, PHRASE, CHECK_PHRASE]
