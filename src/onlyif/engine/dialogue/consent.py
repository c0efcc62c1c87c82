"""Every rule for a yes or a no, from a customer or an approver. No other module touches a `Consent`.

A yes holds only while the flow would still ask that very question. Before each run, execute/trial.py runs
the flow without each unspent yes, and `review` keeps or drops the yes by the outcome. Once an effect has
started on it, a yes is spent: no trial drops it, since its own effect may change what the flow reads.
A later effect still may not be given a value that has changed since it was shown.
"""

from collections.abc import Set
from datetime import datetime, timedelta
from typing import Any, Literal

from onlyif.engine.records import Consent, Line, Request
from onlyif.flow.calls import digest, jsonable
from onlyif.flow.context import Confirmed
from onlyif.flow.flows import Flow
from onlyif.flow.steps import Step


def _digest(value: Any) -> str:
    return digest(jsonable(value))


def _question(step: Step, line: Line) -> Consent:
    return Consent(
        kind="confirm" if step.kind == "confirm" else "approval",
        name=step.name,
        by_engine=step.because is not None,
        shown=[(keyword, _digest(value)) for keyword, value in step.values.items()],
        wording=digest(
            line.text, {name: value for name, value in line.values.items() if name not in step.values}
        ),
    )


def _change(old: Consent, new: Consent) -> str | None:
    """How the question differs from the one that was answered, in words that are safe to export."""
    if (old.kind, old.name, len(old.shown)) != (new.kind, new.name, len(new.shown)):
        return "the flow asks something else"
    for (keyword, before), (now, after) in zip(old.shown, new.shown, strict=True):
        if before != after or keyword not in ("", now):
            return f"{now} changed"
    return None if old.wording in (None, new.wording) else "its wording or a placeholder changed"


def _expired(consent: Consent, now: datetime) -> bool:
    return consent.expires is not None and now > consent.expires


def _drop(request: Request, *gone: Consent) -> None:
    request.consents = [one for one in request.consents if not any(one is other for other in gone)]


def ask(request: Request, step: Step, line: Line, flow: Flow, now: datetime) -> bool:
    """Note that a question is being put. True if it is the one that was open, unchanged and unexpired."""
    new = _question(step, line)
    new.expires = now + flow.confirm_within if new.kind == "confirm" else None
    unanswered = [old for old in request.consents if old.kind == new.kind and old.yes is None]
    _drop(request, *unanswered)
    request.consents.append(new)
    return any(not _change(old, new) and not _expired(old, now) for old in unanswered)


def answer(
    request: Request, kind: Literal["confirm", "approval"], yes: bool, flow: Flow, now: datetime
) -> None:
    """Answer the latest question of this kind. A no replaces a yes that no effect has used, and stays."""
    asked = next((one for one in reversed(request.consents) if one.kind == kind), None)
    if asked is None or asked.spent_on or asked.yes is False:
        return
    asked.yes = yes
    if kind == "approval":
        asked.expires = now + flow.approve_within if flow.approve_within else None
    elif yes and not _expired(asked, now):
        request.needs_review = False
    if yes and asked.by_engine:
        _drop(request, asked)


def date_old_questions(request: Request, flow: Flow, now: datetime) -> None:
    """A confirmation that was stored with no time gets its whole term from now."""
    for consent in request.consents:
        if consent.kind == "confirm" and consent.expires is None:
            consent.expires = now + flow.confirm_within


def extend(request: Request, waited: timedelta) -> None:
    """Time in a wait or an approval does not count against the customer's yes."""
    for consent in request.consents:
        if consent.kind == "confirm" and consent.expires:
            consent.expires += max(waited, timedelta())


def unspent(request: Request) -> list[Consent]:
    return [consent for consent in request.consents if consent.yes and not consent.spent_on]


def without(request: Request, yes: Consent) -> Request:
    """A copy of the request for a trial."""
    others = [consent for consent in request.consents if consent is not yes]
    return request.model_copy(update={"consents": others}).model_copy(deep=True)


def review(request: Request, yes: Consent, asked: tuple[Step, Line] | None, now: datetime) -> str | None:
    """Keep a yes if its trial `asked` the same question. Otherwise drop it, and give the cause."""
    again = _question(*asked) if asked else None
    cause = (
        "it expired" if _expired(yes, now) else _change(yes, again) if again else "the flow no longer asks"
    )
    if cause:
        _drop(request, yes)
    elif again:
        yes.shown, yes.wording = again.shown, again.wording
    return cause


def spent_earlier(request: Request, turn: int) -> list[Consent]:
    """The latest yes of each name, if an earlier turn spent it."""
    latest = {(yes.kind, yes.name): yes for yes in request.consents if yes.yes}
    return [yes for yes in latest.values() if yes.spent_on and yes.spent_in != turn]


def unseen_values(yes: Consent, asked: tuple[Step, Line], state: dict[str, Any]) -> set[str]:
    """The digests of the values that a spent yes's question would show now, and did not show then."""
    (step, line), again = asked, _question(*asked)
    if (again.kind, again.name) != (yes.kind, yes.name):
        return set()
    values = {now for (_, then), (_, now) in zip(yes.shown, again.shown, strict=False) if then != now}
    from_state = [name for name in line.values if name not in step.values and name in state]
    return values | {_digest(state[name]) for name in from_state if yes.wording not in (None, again.wording)}


def take_back(request: Request) -> None:
    """Drop the customer's unspent yeses, when they may no longer mean them."""
    _drop(request, *(consent for consent in unspent(request) if consent.kind == "confirm"))


def forget(request: Request, keep_spent: bool) -> None:
    """As a request closes. One that may be resumed must still get past the yeses that it has used."""
    request.consents = [consent for consent in request.consents if keep_spent and consent.spent_on]


def _showed(consent: Consent, values: list[tuple[str | None, Any]]) -> bool:
    """A value with the name of a keyword must be that keyword's. The others match the rest, in order."""
    by_keyword = dict(consent.shown)
    bound = {name: _digest(value) for name, value in values if name in by_keyword}
    rest = iter(shown for keyword, shown in consent.shown if keyword not in bound)
    return bound.items() <= by_keyword.items() and all(
        _digest(value) in rest for name, value in values if name not in bound
    )


def holds(request: Request, wanted: Confirmed, names: tuple[str, ...] = ()) -> bool:
    """`names` are an effect's parameters, when `wanted` is its guard and holds their values."""
    values: list[tuple[str | None, Any]] = list(
        zip(names or [None] * len(wanted.values), wanted.values, strict=True)
    )
    return any(
        consent.yes
        and (consent.kind, consent.name) == (wanted.kind, wanted.name)
        and _showed(consent, values)
        for consent in request.consents
    )


def noes(request: Request, name: str | None = None, values: tuple[Any, ...] = ()) -> list[Consent]:
    return [
        consent
        for consent in request.consents
        if consent.yes is False
        and name in (None, consent.name)
        and _showed(consent, [(None, v) for v in values])
    ]


def forbidding(request: Request, step: Step, line: Line, seen: list[Consent]) -> Consent | None:
    """The no that keeps this question from being put. A flow that has `seen` it may offer other values."""
    new = _question(step, line)
    for no in noes(request, step.name):
        if no.kind == new.kind and not (no in seen and _change(no, new)):
            return no
    return None


def follow_up(no: Consent) -> bool:
    """True the first time only: a customer who says no is asked once what to change."""
    first, no.followed_up = not no.followed_up, True
    return first


def lift_noes(request: Request, denials_too: bool) -> None:
    """The customer has changed a value, or asked again."""
    _drop(request, *(no for no in noes(request) if denials_too or no.kind == "confirm"))


def objection(
    request: Request, arguments: dict[str, Any], unseen: Set[str], turn: int, now: datetime
) -> str | None:
    """Why a new effect may not start on yeses that earlier turns have spent. `arguments` is JSON."""
    yeses = [consent for consent in request.consents if consent.yes]
    earlier = [yes for yes in yeses if yes.spent_on and yes.spent_in != turn]
    if stale := next((yes for yes in spent_earlier(request, turn) if _expired(yes, now)), None):
        return f"the yes to {stale.name} has expired"
    for name, value in arguments.items():
        # A record may have been shown by its id.
        same = {_digest(value), _digest(value.get("id")) if isinstance(value, dict) and "id" in value else ""}
        showing = [yes for yes in yeses if name in dict(yes.shown)]
        if any(yes in earlier for yes in showing) and not any(
            dict(yes.shown)[name] in same for yes in showing
        ):
            return f"{name} is not what {showing[-1].name} showed"
        if _digest(value) in unseen - {shown for yes in yeses for _, shown in yes.shown}:
            return f"{name} has changed since it was shown"
    return None


def spend(request: Request, key: str, turn: int) -> None:
    """An effect has started."""
    for consent in request.consents:
        if consent.yes and key not in consent.spent_on:
            consent.spent_in = consent.spent_in if consent.spent_on else turn
            consent.spent_on.append(key)


def use_up(request: Request, key: str, guards: set[tuple[str, str]]) -> None:
    """The effect was not done after all. A yes that guarded it, or served no other, covers no new try."""
    for consent in [one for one in request.consents if key in one.spent_on]:
        consent.spent_on.remove(key)
        if not consent.spent_on or (consent.kind, consent.name) in guards:
            _drop(request, consent)


def any_spent(request: Request) -> bool:
    return any(consent.spent_on for consent in request.consents)


def is_involved(request: Request) -> bool:
    """Whether any confirmation or approval has been asked for."""
    return bool(request.consents)


def awaits_approval(request: Request) -> bool:
    return any(consent.kind == "approval" and consent.yes is None for consent in request.consents)


def is_asked(request: Request, step: Step, line: Line) -> bool:
    """Whether this very question is waiting for its answer."""
    return any(old.yes is None and not _change(old, _question(step, line)) for old in request.consents)
