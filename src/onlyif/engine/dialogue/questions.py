"""Every rule for a question: when it is open, what answers it, and how long a yes or a no holds.

A yes holds only while the flow would still ask that very question. Before each run, execute/trial.py runs
the flow without each unspent yes, and `review` keeps or drops the yes by the outcome. Once an effect has
started on it, a yes is spent, and no trial drops it. It covers no new effect once its question would show
other values.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from onlyif.engine.records import NO_QUESTION, Conversation, Line, Message, Offer, Question, Request
from onlyif.flow.calls import digest, jsonable
from onlyif.flow.context import Confirmed
from onlyif.flow.flows import Flow
from onlyif.flow.steps import Step


def _digest(value: Any) -> str:
    return digest(jsonable(value))


def described(step: Step, line: Line, options: Sequence[Offer] = ()) -> Question:
    """The question that this step would put."""
    if step.kind == "ask":
        return Question(
            kind="ask",
            name=step.name,
            line=line,
            replaces=step.because is not None,
            instruction=step.key,
            options=list(options),
        )
    placed = {name: value for name, value in line.values.items() if name not in step.values}
    return Question(
        kind="confirm" if step.kind == "confirm" else "approval",
        name=step.name,
        by_engine=step.because is not None,
        line=line,
        shown=[(keyword, _digest(value)) for keyword, value in step.values.items()],
        wording=digest(line.text, placed),
        placed=digest(placed),
        shows_list=any(isinstance(value, list) and value[0] == "list" for value in line.values.values()),
    )


def _difference(old: Question, new: Question) -> str | None:
    """How the question differs from the one that was answered, in words that are safe to export."""
    if (old.kind, old.name, old.instruction, len(old.shown)) != (
        new.kind,
        new.name,
        new.instruction,
        len(new.shown),
    ):
        return "the flow asks something else"
    for (keyword, before), (now, after) in zip(old.shown, new.shown, strict=True):
        if before != after or keyword not in ("", now):
            return f"{now} changed"
    same = old.line == new.line if old.kind == "ask" else old.wording in (None, new.wording)
    return None if same else "its wording or a placeholder changed"


def puts(step: Step, question: Question) -> bool:
    """Whether this `confirm` or `approval` shows the very values that the question did."""
    return not _difference(question.model_copy(update={"wording": None}), described(step, Line(text="")))


def _expired(question: Question, now: datetime) -> bool:
    return question.expires is not None and now > question.expires


def _remove(request: Request, *gone: Question) -> None:
    request.questions = [one for one in request.questions if not any(one is other for other in gone)]


# Asking


def ask(request: Request, new: Question, flow: Flow, now: datetime) -> bool:
    """Make it the customer's current question. True if it was that already, unchanged and unanswered."""
    old = request.question
    is_same = bool(old and old.yes is None and not _difference(old, new) and not _expired(old, now))
    if old and is_same:
        # It is the question that a message already on its way was answering.
        old.line, old.shown, old.wording, old.placed = new.line, new.shown, new.wording, new.placed
        new = old
    else:
        new.replaces |= bool(old and (old.kind, old.name) == (new.kind, new.name) and old.replaces)
        move_on(request)
        request.questions.append(new)
    new.expires = now + flow.confirm_within if new.kind == "confirm" else None
    if request.maybe_withdrawn == "ask":
        request.maybe_withdrawn = None
    return is_same


def ask_approval(request: Request, new: Question, id: str) -> Question:
    """One that was asked before with the same values, and never decided, keeps its id."""
    undecided = [one for one in request.questions if one.kind == "approval" and one.yes is None]
    new.follows = _customers_yeses(request)
    same = [old for old in undecided if not _difference(old, new) and set(old.follows) <= set(new.follows)]
    new.id = same[0].id if same and same[0].id else id
    _remove(request, *undecided)
    leave_approval(request)
    request.questions.append(new)
    return new


def leave_approval(request: Request) -> None:
    for approval in request.questions:
        approval.is_current &= approval.kind != "approval"


def move_on(request: Request) -> None:
    """The request has got past the customer's question. Only an answer outlasts that."""
    if question := request.question:
        question.is_current = False
        if question.yes is None or (question.by_engine and question.yes):
            _remove(request, question)


def rename(request: Request, name: str) -> None:
    assert request.question
    request.question.name = name


def keep_until_put(request: Request) -> None:
    """The run that asked it wrote to the state, so another run might take it for asked and answered."""
    if (question := request.question) and not question.delivered:
        question.basis = digest(request.state, request.mentions)


def is_kept(request: Request) -> bool:
    """Whether its question has yet to reach the customer, and is to be put without running the flow."""
    question = request.question
    return question is not None and question.basis == digest(request.state, request.mentions)


# Putting


def put(question: Question, turn: int, now: datetime) -> None:
    """The reply ends with it."""
    question.id = question.id or f"q{turn}"
    question.put_in = question.put_in or turn
    question.put_at = now


def note_delivery(question: Question) -> None:
    question.delivered = True
    question.basis = None


def cover(request: Request) -> None:
    """The customer may not have its question in mind, so only a message that names it can answer it."""
    if question := request.question:
        question.put_in = None
        question.delivered = False


def was_put_before(question: Question, message: Message) -> bool:
    """False if the message crossed the reply that first put it."""
    is_named = message.answers == question.id
    return is_named or (question.put_at is not None and (question.put_in or 0) <= message.seen)


def bind(conversation: Conversation, message: Message) -> str:
    """The id of the question that a customer's message answers, whether or not its sender named one."""
    question = conversation.request.question if conversation.request else None
    if question is None or question.id is None:
        return message.answers or NO_QUESTION
    if message.answers is None and question.put_in and question.put_in <= message.seen:
        is_read = question.delivered or question.put_in <= message.read
        # A plain value may always come ahead of its question. A yes or a number from a list may not.
        is_listed = question.line and question.line.choices and question.line.lists_choices
        is_plain = question.kind == "ask" and not is_listed
        if is_read or (is_plain and question.basis is None):
            message = message.model_copy(update={"answers": question.id})
    if message.answers == question.id:
        note_delivery(question)
    return message.answers or NO_QUESTION


# Answering


def answer(request: Request, question: Question, yes: bool, now: datetime) -> None:
    """For the customer's confirmation. A no replaces a yes that no effect has used, and stays."""
    if question.spent_on or question.yes is False:
        return
    if question.asks_whether_to_drop:
        request.maybe_withdrawn = None
        return _remove(request, question)
    question.yes = yes
    question.answered_at = now
    if not yes:
        request.needs_review |= question.by_engine
        move_on(request)
    elif not _expired(question, now):
        request.needs_review = False


def decide(approval: Question, yes: bool, by: str | None, flow: Flow, now: datetime) -> None:
    approval.yes = yes
    approval.answered_by = by
    approval.answered_at = now
    approval.expires = now + flow.approve_within if flow.approve_within else None


def doubt_reading(request: Request, doubtful: bool) -> None:
    request.needs_review = doubtful


def doubt_withdrawal(request: Request, how: Literal["ask", "hold"]) -> None:
    request.maybe_withdrawn = "hold" if request.maybe_withdrawn == "hold" else how


# How long a yes holds


def date_old_questions(request: Request, flow: Flow, now: datetime) -> None:
    """A question that was stored with no time gets its whole term from now."""
    for question in request.questions:
        question.put_at = question.put_at or (now if question.put_in else None)
        if question.kind == "confirm" and question.expires is None:
            question.expires = now + flow.confirm_within


def extend(request: Request, waited: timedelta) -> None:
    """Time in a wait or an approval does not count against the customer's yes."""
    for question in request.questions:
        if question.kind == "confirm" and question.expires:
            question.expires += max(waited, timedelta())


def yeses(request: Request) -> list[Question]:
    """Those to the flow's own questions."""
    return [one for one in request.questions if one.yes and not one.by_engine]


def unspent(request: Request) -> list[Question]:
    return [yes for yes in yeses(request) if not yes.spent_on]


def spent_earlier(request: Request, turn: int) -> list[Question]:
    """The latest yes of each name, if an earlier turn spent it."""
    latest = {(yes.kind, yes.name): yes for yes in yeses(request)}
    return [yes for yes in latest.values() if yes.spent_on and yes.spent_in != turn]


def _customers_yeses(request: Request) -> list[str]:
    given = (yes for yes in yeses(request) if yes.kind == "confirm")
    return [digest(yes.name, [value for _, value in yes.shown], yes.placed) for yes in given]


def alike(request: Request, yes: Question) -> list[Question]:
    """It, and the other yeses to the same question. A loop that repeats an item needs one for each time."""
    same = (yes.kind, yes.name, yes.shown)
    return [other for other in yeses(request) if (other.kind, other.name, other.shown) == same]


def review(request: Request, yes: Question, asked: Question | None, now: datetime) -> str | None:
    """Keep a yes if its trial `asked` the same question. Otherwise drop it, and give the cause."""
    if _expired(yes, now):
        cause: str | None = "it expired"
    elif asked is None:
        cause = "the flow no longer asks"
    elif not set(yes.follows) <= set(_customers_yeses(request)):
        cause = "the customer has since agreed to other values"
    elif not (cause := _difference(yes, asked)):
        yes.shown, yes.wording, yes.placed = asked.shown, asked.wording, asked.placed
    if cause:
        _drop_yes(request, yes)
    return cause


def outdated(yes: Question, asked: Question) -> str | None:
    """What a spent yes's question would show now, and did not show then. Its wording may change."""
    if (asked.kind, asked.name) != (yes.kind, yes.name):
        return None
    changed = [name for (_, then), (name, now) in zip(yes.shown, asked.shown, strict=False) if then != now]
    same_placed = yes.placed == asked.placed if yes.placed else yes.wording in (None, asked.wording)
    if changed or not same_placed:
        return f"{changed[0] if changed else 'a value'} is not what {yes.name} showed"
    return None


def _drop_yes(request: Request, yes: Question) -> None:
    """If the request still stands at it, it is a new question that has yet to be put."""
    request.needs_review |= yes.by_engine
    if yes is request.question:
        yes.yes = yes.answered_at = yes.id = None
        cover(request)
    else:
        _remove(request, yes)


def take_back(request: Request) -> None:
    """Drop the customer's unspent yeses, when they may no longer mean them."""
    for question in list(request.questions):
        if question.kind == "confirm" and question.yes and not question.spent_on:
            _drop_yes(request, question)


def forget(request: Request, keep_answers: bool = False) -> None:
    """One that may be resumed must still get past the yeses that it has used, and keeps its approvals."""
    move_on(request)
    leave_approval(request)
    request.questions = [
        one for one in yeses(request) if keep_answers and (one.spent_on or one.kind == "approval")
    ]
    request.needs_review &= keep_answers
    request.maybe_withdrawn = request.maybe_withdrawn if keep_answers else None


def forget_answers(request: Request) -> None:
    """A free-text message has had its reply, and the next one starts anew."""
    request.questions = [one for one in request.questions if one.kind == "ask"]


def _showed(question: Question, values: list[tuple[str | None, Any]]) -> bool:
    """A value with the name of a keyword must be that keyword's. The others match the rest, in order."""
    by_keyword = dict(question.shown)
    bound = {name: _digest(value) for name, value in values if name in by_keyword}
    rest = iter(shown for keyword, shown in question.shown if keyword not in bound)
    return bound.items() <= by_keyword.items() and all(
        _digest(value) in rest for name, value in values if name not in bound
    )


def covering(request: Request, wanted: Confirmed, names: tuple[str, ...] = ()) -> list[Question]:
    """The yeses that make `wanted` true. `names` are an effect's parameters, when it is that one's guard."""
    values: list[tuple[str | None, Any]] = list(
        zip(names or [None] * len(wanted.values), wanted.values, strict=True)
    )
    named = (yes for yes in yeses(request) if (yes.kind, yes.name) == (wanted.kind, wanted.name))
    return [yes for yes in named if _showed(yes, values)]


def covers_another(group: list[Question], earlier_keys: Collection[str]) -> bool:
    """Whether one of these yeses covers an effect that has already been performed under those keys."""
    return any(yes.shows_list or not set(yes.spent_on) & set(earlier_keys) for yes in group)


def objection(request: Request, arguments: dict[str, Any], turn: int, now: datetime) -> str | None:
    """Why a new effect may not start on yeses that earlier turns have spent. `arguments` is JSON."""
    given = yeses(request)
    earlier = [yes for yes in given if yes.spent_on and yes.spent_in != turn]
    if stale := next((yes for yes in spent_earlier(request, turn) if _expired(yes, now)), None):
        return f"the yes to {stale.name} has expired"
    for name, value in arguments.items():
        # A record may have been shown by its id.
        same = {_digest(value), _digest(value.get("id")) if isinstance(value, dict) and "id" in value else ""}
        showing = [yes for yes in given if name in dict(yes.shown)]
        was_shown = any(dict(yes.shown)[name] in same for yes in showing)
        if any(yes in earlier for yes in showing) and not was_shown:
            return f"{name} is not what {showing[-1].name} showed"
    return None


def spend(request: Request, key: str, turn: int, except_for: Collection[Question] = ()) -> None:
    """An effect has started."""
    move_on(request)
    for yes in yeses(request):
        if key not in yes.spent_on and yes not in except_for:
            yes.spent_in = yes.spent_in if yes.spent_on else turn
            yes.spent_on.append(key)


def use_up(request: Request, key: str, guarding: Collection[Question]) -> None:
    """The effect was not done after all. A yes that guarded it, or served no other, covers no new try."""
    for yes in [one for one in request.questions if key in one.spent_on]:
        yes.spent_on.remove(key)
        if not yes.spent_on or yes in guarding:
            _remove(request, yes)


def any_spent(request: Request) -> bool:
    return any(question.spent_on for question in request.questions)


def seeks_consent(request: Request) -> bool:
    """Whether any confirmation or approval has been asked for."""
    return any(question.kind != "ask" for question in request.questions)


# A no


def noes(request: Request, name: str | None = None, values: tuple[Any, ...] = ()) -> list[Question]:
    refused = (one for one in request.questions if one.yes is False and name in (None, one.name))
    return [no for no in refused if _showed(no, [(None, value) for value in values])]


def is_for_later_item(request: Request, no: Question, reached: Collection[str]) -> bool:
    """In a loop that repeats an item: the same question had a yes, whose effect this run has yet to reach."""
    return any(yes.spent_on and yes.spent_on[0] not in reached for yes in alike(request, no))


def forbidding(request: Request, new: Question, seen: list[Question]) -> Question | None:
    """The no that keeps this question from being put. A flow that has `seen` it may offer other values."""
    for no in noes(request, new.name):
        if no.kind == new.kind and not (no in seen and _difference(no, new)):
            return no
    return None


def follow_up(no: Question) -> None:
    """The customer is asked what to change."""
    no.after_no = "asked_what_to_change"


def refuse_again(request: Request) -> None:
    for no in noes(request):
        no.after_no = "said_no_again" if no.after_no else None


def lift_noes(request: Request, denials_too: bool) -> None:
    """The customer has changed a value, or asked again."""
    _remove(request, *(no for no in noes(request) if denials_too or no.kind == "confirm"))
