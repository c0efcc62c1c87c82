"""The yes behind each `confirmed` or `approved` guard, found by following a conversation's turns."""

import re
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from onlyif.engine.records import Conversation, Message, Question, Request
from onlyif.engine.respond.locale import untagged
from onlyif.flow.calls import digest
from onlyif.ledger.records import Entry, Turn

_NEEDS_YES = re.compile(r"(confirmed|approved)\((.*)\)", re.DOTALL)
# Its request, kind, name and the digests of its values. Earlier formats dropped an answered question's id.
_Key = tuple[int, str, str, tuple[str, ...]]


class Yes(BaseModel):
    """A customer's confirmation or an operator's approval. None stands for what was not recorded."""

    kind: Literal["confirm", "approval"]
    name: str
    # A confirmation's wording, with its placeholders unfilled.
    question: str | None = None
    asked_at: datetime | None = None
    # "customer", or the operator's name.
    answered_by: str | None = None
    answered_at: datetime | None = None
    # Only in a full audit: the values shown, the reply that put it, and the words that answered it.
    values: dict[str, Any] | None = None
    shown: str | None = None
    answer: str | None = None


def question_behind(guard: str) -> tuple[str, str] | None:
    """The kind and name of the question whose yes this guard needs, if it needs one."""
    found = _NEEDS_YES.fullmatch(guard)
    return ("confirm" if found[1] == "confirmed" else "approval", found[2]) if found else None


class Questions:
    """Give it each turn in order: `note_answers`, then `yes_for` its effects, then `note_asked`.

    A request forgets its questions when it closes, often in the very turn of the yes and the effect.
    """

    def __init__(self) -> None:
        self._known: dict[_Key, Yes] = {}
        # Those that a message of the present turn could answer.
        self._answered: set[_Key] = set()

    def note_answers(self, before: Conversation, turn: Turn, after: Conversation) -> None:
        """The last turn that finds a question unanswered is the one that answers it."""
        self._answered = set()
        # By id too, since a loop may go straight on to ask the same again.
        still_open = {(_key(one, asked), asked.id) for one, asked in _unanswered(after) if turn.reply}
        for request, question in _unanswered(before):
            key = _key(request, question)
            if (key, question.id) not in still_open and (message := _answer_to(question, before, turn)):
                by = message.by if question.kind == "approval" else "customer"
                answer = {"answered_by": by, "answered_at": message.at, "answer": message.text}
                self._known[key] = self._known.get(key, _described(question)).model_copy(update=answer)
                self._answered.add(key)

    def note_asked(self, before: Conversation, turn: Turn, after: Conversation) -> None:
        earlier = {(request.number, question.id) for request, question in _unanswered(before)}
        for request, question in _unanswered(after):
            if question.kind == "approval":
                if (request.number, question.id) not in earlier:
                    self._known[_key(request, question)] = _described(question, turn.began)
            elif turn.reply and (turn.reply.step.kind, turn.reply.step.name) == ("confirm", question.name):
                self._known[_key(request, question)] = _described(question, turn.began, turn.reply.text)

    def yes_for(self, call: Entry, request: Request | None, kind: str, name: str) -> Yes | None:
        """`request` is as the turn found it. Of a loop's yeses, the latest that showed these arguments."""
        if request is None:
            return None
        given = [
            question
            for question in request.questions
            if (question.kind, question.name) == (kind, name)
            and not question.by_engine
            and (question.yes or (question.yes is None and _key(request, question) in self._answered))
        ]
        if not given:
            return None
        arguments = {digest(value) for value in call.input.values()}
        best = max(reversed(given), key=lambda one: len(arguments & {shown for _, shown in one.shown}))
        known = self._known.get(_key(request, best))
        return known if known and known.answered_at else _described(best, best.put_at)


def _key(request: Request, question: Question) -> _Key:
    return request.number, question.kind, question.name, tuple(shown for _, shown in question.shown)


def _unanswered(conversation: Conversation) -> list[tuple[Request, Question]]:
    return [
        (request, question)
        for request in conversation.requests
        for question in (request.question, request.approval)
        if question and question.kind != "ask" and question.yes is None
    ]


def _answer_to(question: Question, before: Conversation, turn: Turn) -> Message | None:
    """A customer's message may have been held since an earlier turn, as in an outage of the model."""
    kind = "approve" if question.kind == "approval" else "say"
    return next(
        (
            message
            for message in (*before.backlog.unread, *turn.messages)
            if message.kind == kind and (message.answers is None or message.answers.strip() == question.id)
        ),
        None,
    )


def _described(question: Question, asked_at: datetime | None = None, shown: str | None = None) -> Yes:
    line, is_approval = question.line, question.kind == "approval"
    return Yes(
        kind="approval" if is_approval else "confirm",
        name=question.name,
        # Text that a flow made itself may quote the customer.
        question=line.text if line and not (line.verbatim or is_approval) else None,
        asked_at=asked_at,
        answered_by=question.answered_by if is_approval else "customer",
        answered_at=question.answered_at,
        values={name: untagged(value) for name, value in line.values.items()} if line else None,
        shown=shown,
    )
