"""What a turn says and does when it ends short of the flow's step."""

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.engine.dialogue import backlog, desk, effects, schedule
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.halts import MessageOnItsWay, NeedsPerson, OutcomeUnknown
from onlyif.engine.records import Notice, NoticeKind, Request, StepView
from onlyif.engine.stepper import OverLimit
from onlyif.errors import InputError
from onlyif.flow.calls import Call, CallFailed, digest
from onlyif.flow.step_wording import EngineStep


def is_temporary(error: BaseException) -> bool:
    if isinstance(error, CallFailed):
        return error.result.outcome == "failed" and not error.result.permanent
    return isinstance(error, OverLimit | OutcomeUnknown | MessageOnItsWay)


def recover(requests: Requests, request: Request, error: BaseException, prompted: bool) -> list[Notice]:
    """`prompted` is False if no customer is waiting to try again."""
    known = isinstance(error, CallFailed | InputError) or not isinstance(error, Exception)
    problem = str(error) if known else describe(error)
    if isinstance(error, OverLimit):
        problem = "The spending limit is reached. An operator raises it with `lift`."
    kind: NoticeKind = "postponed" if is_temporary(error) else "failed"
    notices = [Notice(kind=kind, request=request.number, flow=request.flow, detail=problem)]
    if isinstance(error, Exception):
        notices.append(Notice(kind="call_failed"))
    return notices + _said(requests, request, error, problem, prompted)


def _said(
    requests: Requests, request: Request, error: BaseException, problem: str, prompted: bool
) -> list[Notice]:
    turn, conversation, temporary = requests.turn, requests.conversation, is_temporary(error)
    if isinstance(error, OverLimit):
        desk.stop_at_limit(conversation)
        return [requests.remark("spending_limit", "postponed")] if prompted else []
    if isinstance(error, NeedsPerson):
        return _to_a_person(requests, request, problem, may_go_on=False)
    # A customer who was told to write again may never do so, and an effect must not be left at that.
    cannot_wait = schedule.is_due(request, turn.now) or not prompted or bool(request.standing)
    is_retried = request.is_open and cannot_wait
    if not turn.kind.has_customer and not request.unsettled and (prompted or not temporary):
        requests.close(request, "failed")
        return [requests.notice("failed", EngineStep("finish", "failed", {"cause": problem}), request)]
    if is_retried and not ((temporary or prompted) and schedule.retry_later(request, turn.now)):
        return _to_a_person(requests, request, problem, may_go_on=request.status != "withdrawing")
    if not prompted:
        return []
    is_setup = isinstance(error, CallFailed) and error.result.error == "setup"
    if is_setup or len(conversation.backlog.unread) >= limits.UNREAD_MESSAGES:
        return [requests.hand_over(problem)]
    if temporary:
        return [
            requests.remark(
                "unconfirmed" if isinstance(error, OutcomeUnknown) else "unavailable", "postponed"
            )
        ]
    if isinstance(error, CallFailed) and error.name in turn.app.prompts:
        return [requests.remark("unreadable", "failed")]
    return [
        requests.remark("error", "failed").model_copy(update={"step": StepView(kind="error", name="error")})
    ]


def _to_a_person(requests: Requests, request: Request, problem: str, may_go_on: bool) -> list[Notice]:
    """One that `may_go_on` runs again at the hand-back. Any other is the operator's to finish."""
    was_withdrawn = request.status == "withdrawing"
    said = [requests.remark("cannot_undo")] if was_withdrawn else []
    requests.bring_forward(request)
    if request.is_open and not may_go_on:
        requests.close(request, "handoff", with_person=not was_withdrawn)
    return [*said, requests.hand_over(problem)]


def record_lost(requests: Requests, started: list[Call]) -> None:
    """Keep effects that this turn started, although the run that started them cannot be repeated.

    Their request is closed and put in focus, for a person to finish.
    """
    turn, conversation = requests.turn, requests.conversation
    for call in started:
        # Format 1 did not say whose a call was.
        number, key = call.record or (conversation.last_number, digest(call.key))
        request = requests.recover_lost(number)
        if (result := turn.stepper.answers[call.key]).outcome != "refused":
            effects.record(request, call.model_copy(update={"record": (number, key)}), result, turn.app)
            if not request.effects[key].unknown:
                backlog.note_effect(conversation, call.name)
        requests.close(request, "handoff")
