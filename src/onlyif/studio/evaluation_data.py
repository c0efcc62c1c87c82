"""What an evaluation reads: a file of dialogues, and the application's stand-in for its back end."""

import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from onlyif import limits
from onlyif.engine.app import App, describe
from onlyif.engine.searching import SEARCH
from onlyif.errors import DefinitionError, InputError, NotFound, faults_of
from onlyif.flow.calls import Result
from onlyif.flow.flows import Flow
from onlyif.flow.state import Attachment
from onlyif.store.attachments import media_type_of

DATA_BYTES = 50_000_000
TURNS = 500
_SHAPE = "Write one JSON object a line, with `id`, and `turns` or `customer`."


class Said(BaseModel):
    """One turn of a dialogue. `acts` and `slots` are labels, which no bot sees.

    A played customer's turn has the act `affirm` if they report that they agreed.
    """

    speaker: Literal["user", "assistant", "action"]
    text: str = ""
    acts: list[str] | None = None
    slots: dict[str, Any] = {}
    set: dict[str, Any] = {}
    attach: list[str] = []

    @field_validator("speaker", mode="before")
    @classmethod
    def _any_case(cls, speaker: object) -> str:
        return str(speaker).strip().lower()


class Write(BaseModel):
    name: str
    arguments: dict[str, Any] = {}


class Dialogue(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    today: date | datetime | None = None
    meta: dict[str, Any] = {}
    model_labels: dict[str, Any] = {}
    # The effects that should happen, in order. None when the data does not say.
    effects: list[str] | None = None
    # The back end should end as it would after these, and the bot should have said each of those.
    writes: list[Write] | None = None
    must_say: list[str] = []
    turns: list[Said] = []
    # Instructions for a model that plays the customer, once any `turns` have been played.
    customer: str | dict[str, str | None] = ""
    # How that customer writes, such as "hurried, with typos" or "in Japanese".
    style: str = ""

    @property
    def messages(self) -> list[Said]:
        return [turn for turn in self.turns if turn.speaker == "user"]

    def moment(self, flow: Flow, default: datetime | None = None) -> datetime:
        """When its messages arrive. A date means the start of that day in the flow's zone."""
        at = self.today or default or datetime.now(flow.zone)
        at = at if isinstance(at, datetime) else datetime.combine(at, time())
        return at.astimezone(flow.zone) if at.tzinfo else at.replace(tzinfo=flow.zone)

    def labels(self) -> dict[str, Any]:
        """The last value that each label has."""
        return self.model_labels | {
            name: value for turn in self.messages for name, value in turn.slots.items()
        }


@dataclass
class Data:
    dialogues: list[Dialogue] = field(default_factory=list)
    files: dict[str, tuple[Attachment, bytes]] = field(default_factory=dict)

    async def read(self, attachment: Attachment) -> bytes:
        return self.files[attachment.ref][1]


def bytes_of(path: Path, limit: int) -> bytes:
    try:
        limits.within(str(path), path.stat().st_size, limit, "bytes", "Use a smaller file.")
        return path.read_bytes()
    except OSError as error:
        raise NotFound(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def load(path: Path) -> Data:
    """Every line is checked before any dialogue runs, so that a bad one costs no model call."""
    raw, data = bytes_of(path, DATA_BYTES), Data()
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    # Not splitlines, which also splits at characters that JSON allows inside a string.
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        where = f"Line {number} of {path}"
        try:
            dialogue = Dialogue.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{where} is not a dialogue: {faults_of(error)[0]}. {_SHAPE}") from None
        if not (dialogue.turns or dialogue.customer):
            raise InputError(f"{where} has nothing to play. {_SHAPE}")
        if dialogue.style and not dialogue.customer:
            raise InputError(f"{where} has a `style`, but no `customer` to write in it. Add one.")
        limits.within(where, len(dialogue.turns), TURNS, "turns", "Split the dialogue.")
        for said in dialogue.messages:
            if not said.model_fields_set & {"text", "set", "attach"}:
                raise InputError(f"{where} has a user's turn with no `text`. Check the name of that key.")
            limits.within(
                f"{where}: a message", len(said.text), limits.MESSAGE_CHARS, "characters", "Cut it."
            )
            for name in set(said.attach) - set(data.files):
                # The file may go to the model, so someone else's data must not name just any file here.
                if not (file := (path.parent / name).resolve()).is_relative_to(path.parent.resolve()):
                    raise InputError(f"{where} attaches {name}, which is outside its folder. Copy it there.")
                content = bytes_of(file, limits.ATTACHMENT_BYTES)
                about = Attachment(
                    ref=name, name=file.name, media_type=media_type_of(name, content), size=len(content)
                )
                data.files[name] = about, content
        data.dialogues.append(dialogue)
    if not data.dialogues:
        raise InputError(f"{path} holds no dialogues. Write one JSON object a line.")
    return data


class BackEnd(Protocol):
    """Made anew for each dialogue. It also has a method for each of the flow's lookups and effects."""

    # From a label's name in the data to the field's.
    labels: dict[str, str]
    # What it received: effects in order, the mandatory steps that they lacked, and the latest field values.
    effects: list[str]
    skips: list[str]
    fields: dict[str, Any]

    def __init__(self, now: datetime, transcript: list[Said]) -> None: ...
    def tools(self) -> Sequence[Callable[..., Any]]: ...

    # For data with `writes`: make one of them, and give every record by name.
    def write(self, name: str, arguments: dict[str, Any]) -> object: ...
    def end_state(self) -> dict[str, Any]: ...


def back_end_of(flow: Flow, data: Data | None = None) -> type[BackEnd]:
    """The class `BackEnd` of evals/FLOW.py. The flow's real lookups and effects are never called."""
    actions = App(flow).actions.values()
    needed = sorted(action.name for action in actions if action.kind != "delivery" and action.name != SEARCH)
    if data and any(dialogue.writes is not None for dialogue in data.dialogues):
        needed += ["write", "end_state"]
    file, advice = f"evals/{flow.name}.py", "docs/evaluation.md shows how to write it."
    try:
        kind: type[BackEnd] = importlib.import_module(f"evals.{flow.name}").BackEnd
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in ("evals", f"evals.{flow.name}"):
            raise NotFound(
                f"`eval` never uses the real back end, and needs its stand-in, {file}. {advice}"
            ) from None
        raise DefinitionError(f"{file} cannot be loaded: {describe(error)}") from None
    if missing := [name for name in ("labels", *needed) if not hasattr(kind, name)]:
        raise DefinitionError(f"The BackEnd of {file} has no {', '.join(missing)}. {advice}")
    return kind


@dataclass
class Played:
    """One dialogue with one bot, as it goes. The back end sees the transcript grow."""

    now: datetime
    transcript: list[Said]
    back_end: BackEnd
    calls: list[Result] = field(default_factory=list)
    # How many of those reworded a line, which a warm cache spares.
    phrasings: int = 0
    customer_calls: list[Result] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    handed_over: bool = False
    # The played customer was cut off.
    endless: bool = False
    # The last value that the bot held for each field.
    held: dict[str, Any] = field(default_factory=dict)
