"""An operator's decision, and the approval that it answers."""

from datetime import UTC, timedelta

from onlyif.engine.dialogue import desk, questions, schedule
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import EndedApproval, Message, Request
from onlyif.errors import Rejected

# For this long after an approval has ended, a decision with no id may have been meant for that one.
MISTAKABLE_FOR = timedelta(days=1)


def decide(requests: Requests, message: Message) -> None:
    request, now = _meant(requests, message), requests.turn.now
    approval = request.approval
    assert approval
    questions.decide(approval, message.kind == "approve", message.by, requests.turn.flow_of(request), now)
    desk.note_ended(requests.conversation, approval, now)
    schedule.run_at(request, now)


def _meant(requests: Requests, message: Message) -> Request:
    conversation, now = requests.conversation, requests.turn.now
    waiting = {one.approval.id or "": one for one in conversation.open_requests if one.approval}
    ended = [one for one in conversation.desk.ended_approvals if one.id not in waiting]
    if message.answers is not None:
        if (named := message.answers.strip()) in waiting:
            return waiting[named]
        why = next((_told(one) for one in ended if one.id == named), "There is no such approval.")
        raise Rejected(f"{why} {_listed(waiting)}")
    recent = [one for one in ended if now - one.at < MISTAKABLE_FOR]
    if len(waiting) == 1 and not recent:
        return next(iter(waiting.values()))
    if not waiting:
        raise Rejected(f"{_told(ended[-1]) if ended else 'There is no such approval.'} None is waiting.")
    why = f"{_told(recent[-1])} What waits now may not be what you saw. " if recent else ""
    raise Rejected(f"{why}Name the approval by its id. {_listed(waiting)}")


def _told(ended: EndedApproval) -> str:
    if ended.yes is None:
        return f"The approval {ended.name} was withdrawn, or its values changed."
    verdict, when = "approved" if ended.yes else "denied", f"{ended.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return f"The approval {ended.name} was already {verdict} by {ended.by or 'an operator'}, at {when}."


def _listed(waiting: dict[str, Request]) -> str:
    shown = []
    for id, request in waiting.items():
        assert request.waiting
        values = ", ".join(f"{name}={value}" for name, value in request.waiting.values.items())
        shown.append(f"{id}, which is {request.waiting.name} ({values})")
    return f"These are waiting: {'; '.join(shown)}." if shown else "None is waiting."
