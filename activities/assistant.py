"""The assistant's eight model calls. Each has one complete template in prompts/."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from onlyif import Prompt
from rules.assistant import SUMMARY_CHARS, Change, Fact, Intent, Plan, Revision

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Said(BaseModel):
    message: str
    # Earlier (message, reply) pairs, oldest first.
    recent: list[tuple[str, str]]
    today: date
    weekday: str


class Informed(Said):
    facts: list[Fact]


class Briefed(Said):
    # The summary, or the facts themselves while there is none.
    about_user: str | list[Fact]
    change: Change


class Planned(Informed):
    steps: list[str]
    change: Change


class Statements(BaseModel):
    stated: list[str]
    withdrawn: list[str] = Field(description="What the user asks you to forget")


class Known(BaseModel):
    facts: list[Fact]


class Compared(Known):
    statements: Statements
    # The earlier turns, if something is to be forgotten.
    recent: list[tuple[str, str]]


class Summary(BaseModel):
    text: Text = Field(max_length=SUMMARY_CHARS)


class Answer(BaseModel):
    text: Text


# `engine=True` sends a small job to the small model, ONLYIF_ENGINE_MODEL.
intent_simple = Prompt("intent_simple", Said, Intent, effort="low", engine=True)
intent_complex = Prompt("intent_complex", Said, Intent, effort="medium", engine=True)
# The reply goes out without these, so the user does not wait long on them.
extract_facts = Prompt(
    "extract_facts", Informed, Statements, effort="low", timeout=30, attempts=2, engine=True
)
classify_facts = Prompt(
    "classify_facts", Compared, Revision, effort="low", timeout=30, attempts=2, engine=True
)
# Nothing needs a summary, so it gets one short try.
summarize_facts = Prompt(
    "summarize_facts", Known, Summary, effort="low", timeout=8, attempts=1, repairs=0, engine=True
)
plan_reply = Prompt("plan_reply", Informed, Plan, effort="medium", attempts=2)
reply_simple = Prompt("reply_simple", Briefed, Answer, effort="low")
reply_complex = Prompt("reply_complex", Planned, Answer, max_tokens=16_000, timeout=180)
