"""Every effect of a period, with the evidence that it was allowed."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from onlyif.engine.records import Branch, Conversation, Request
from onlyif.ledger.evidence import Questions, Yes, question_behind
from onlyif.ledger.indexing import erased_records
from onlyif.ledger.periods import When, period_of
from onlyif.ledger.records import Entry, Ledger, Turn
from onlyif.ledger.scanning import ledgers_in
from onlyif.ledger.spreadsheet import as_csv
from onlyif.runtime.client import Client

# The first format that records a question's id and times.
_RECORDS_QUESTIONS = 3


class Settlement(BaseModel):
    """An operator's word on an effect whose outcome was unknown."""

    done: bool
    by: str | None
    at: datetime


class AuditedEffect(BaseModel):
    at: datetime
    conversation: str
    turn: int
    # The request that it was for, and that request's flow.
    request: int | None
    flow: str
    name: str
    # The same for each try of one effect. None in format 1.
    key: str | None
    # As a call's: "ok", "refused", "failed" (nobody knows whether it was done), or not ended yet.
    outcome: str
    settled: Settlement | None = None
    guards: list[str]
    yeses: list[Yes] = []
    # The version of the rules: a hash of the flow's source, and of the application's modules that it imports.
    rules: str | None = None
    # The conditions that the turn evaluated, as the rules were written then.
    path: list[Branch]
    # "unknown" if something was never recorded. "missing" if a guard's yes should be there, and is not.
    evidence: Literal["complete", "unknown", "missing"] = "complete"
    gaps: list[str] = []
    # Only in a full audit.
    arguments: dict[str, Any] | None = None


class Audit(BaseModel):
    since: datetime | None
    until: datetime | None
    effects: list[AuditedEffect] = []
    # The ids of conversations with turns that can no longer be read, and so may hide effects.
    incomplete: list[str] = []
    # How many more effects were tried in conversations that have since been erased.
    erased: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.incomplete and all(effect.evidence != "missing" for effect in self.effects)

    def csv(self) -> str:
        """A row for each effect, and one for each conversation that is incomplete."""
        unread = (
            {"conversation": id, "evidence": "missing", "gaps": "some turns can no longer be read"}
            for id in self.incomplete
        )
        rows: list[Mapping[str, object]] = [*map(_cells, self.effects), *unread]
        return as_csv(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in rows))


async def audit(
    client: Client, *, since: When = None, until: When = None, flow: str | None = None, full: bool = False
) -> Audit:
    """Each effect that was tried, oldest first. Only with `full` does it hold customers' words and values."""
    period, flow = period_of(since, until, client.clock()), (flow or "").strip().lower()
    found = Audit(since=period.since, until=period.until)
    async for ledger in ledgers_in(client, period):
        if ledger.missing:
            found.incomplete.append(ledger.id)
        found.effects += [
            effect if full else _without_words(effect)
            for effect in effects_of(ledger)
            if effect.at in period and flow in ("", effect.flow)
        ]
    start, end = period.timestamps()
    for record in await erased_records(client):
        requests = (one for one in record.summary.requests if flow in ("", one.flow))
        found.erased += sum(
            turn.effects for one in requests for turn in one.turns if start <= turn.began < end
        )
    found.effects.sort(key=lambda effect: effect.at)
    return found


def effects_of(ledger: Ledger) -> list[AuditedEffect]:
    effects, questions = list[AuditedEffect](), Questions()
    for before, turn, after in ledger.changes() if ledger.effects else ():
        questions.note_answers(before, turn, after)
        for key, settlement in _settlements(before, turn, after):
            for effect in effects:
                if effect.key == key and effect.outcome == "failed" and not effect.settled:
                    effect.settled = settlement
        for call in turn.calls:
            if call.kind == "effect":
                effects.append(_audited(ledger, call, before, turn, after, questions))
        questions.note_asked(before, turn, after)
    return effects


def _audited(
    ledger: Ledger, call: Entry, before: Conversation, turn: Turn, after: Conversation, questions: Questions
) -> AuditedEffect:
    number = call.record[0] if call.record else _number_in_format_1(call, before, after)
    request = _numbered(before, number)
    # An idle request's number passes to whatever takes its place. One that has closed may be gone.
    flows = [notice.flow for notice in turn.notices or () if notice.request == number and notice.flow]
    flows += [one.flow for one in (_numbered(after, number), request) if one]
    effect = AuditedEffect(
        at=call.started,
        conversation=ledger.id,
        turn=turn.number,
        request=number,
        flow=flows[0] if flows else ledger.flow,
        name=call.name,
        key=call.record[1] if call.record else None,
        outcome=call.outcome,
        guards=call.guards,
        rules=call.rules,
        path=turn.path,
        arguments=call.input,
    )
    is_lacking = False
    for kind, name in filter(None, map(question_behind, call.guards)):
        if yes := questions.yes_for(call, request, kind, name):
            effect.yeses.append(yes)
            effect.gaps += [
                f"{name}: {field} was not recorded"
                for field in ("asked_at", "answered_by", "answered_at")
                if getattr(yes, field) is None
            ]
        else:
            effect.gaps.append(f"{name}: no yes was found")
            is_lacking = True
    if call.rules is None:
        effect.gaps.append("the version of the rules was not recorded")
    if effect.gaps:
        is_earlier_format = turn.before and turn.before.get("format", 1) < _RECORDS_QUESTIONS
        effect.evidence = "missing" if is_lacking and not is_earlier_format else "unknown"
    return effect


def _numbered(conversation: Conversation, number: int | None) -> Request | None:
    return next((request for request in conversation.requests if request.number == number), None)


def _number_in_format_1(call: Entry, before: Conversation, after: Conversation) -> int | None:
    """It did not say whose a call was. Only the request in focus ran, and then the next."""
    earlier = {key for request in before.requests for key in request.effects}
    for request in after.requests:
        if any(key not in earlier and effect.name == call.name for key, effect in request.effects.items()):
            return request.number
    focus = before.request if before.request and before.request.is_open else after.request
    return focus.number if focus else None


def _settlements(before: Conversation, turn: Turn, after: Conversation) -> Iterator[tuple[str, Settlement]]:
    for message in turn.messages:
        if message.kind == "settle":
            was, still = ({key for one in it.requests for key in one.unsettled} for it in (before, after))
            for key in was - still:
                yield key, Settlement(done=bool(message.done), by=message.by, at=message.at)


def _without_words(effect: AuditedEffect) -> AuditedEffect:
    yeses = [yes.model_copy(update=dict.fromkeys(("values", "shown", "answer"))) for yes in effect.yeses]
    return effect.model_copy(update={"arguments": None, "yeses": yeses})


_COLUMNS = (
    *("at", "conversation", "turn", "request", "flow", "name", "key", "outcome", "settled", "guards"),
    *(
        "confirmations",
        "questions",
        "approvals",
        "rules",
        "evidence",
        "gaps",
        "arguments",
        "shown",
        "answers",
    ),
)


def _cells(effect: AuditedEffect) -> dict[str, object]:
    settled, yeses = effect.settled, effect.yeses
    return dict(effect) | {
        "settled": settled and _signed("done" if settled.done else "not done", settled.by, settled.at),
        "guards": "; ".join(effect.guards),
        "confirmations": signatures([yes for yes in yeses if yes.kind == "confirm"]),
        "questions": "; ".join(yes.question for yes in yeses if yes.question),
        "approvals": signatures([yes for yes in yeses if yes.kind == "approval"]),
        "gaps": "; ".join(effect.gaps),
        "arguments": None if effect.arguments is None else json.dumps(effect.arguments, ensure_ascii=False),
        "shown": "; ".join(yes.shown for yes in yeses if yes.shown),
        "answers": "; ".join(yes.answer for yes in yeses if yes.answer),
    }


def signatures(yeses: list[Yes]) -> str:
    """Who said each yes, and when."""
    return "; ".join(_signed(yes.name, yes.answered_by, yes.answered_at) for yes in yeses)


def _signed(what: str, by: str | None, at: datetime | None) -> str:
    when = f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}" if at else "an unknown time"
    return f"{what} by {by or 'unknown'} at {when}"
