"""What a turn says and does when it ends short of the flow's step."""

from dataclasses import dataclass, field
from datetime import timedelta

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.gate import NeedsPerson, OutcomeUnknown
from onlyif.engine.records import Request, Saying, StepView
from onlyif.engine.replay.stepper import OverLimit
from onlyif.engine.respond.lines import saying
from onlyif.errors import InputError
from onlyif.flow.calls import CallFailed
from onlyif.flow.steps import Step

# A run that nobody is waiting for is tried again after 1, 2, 4 ... minutes: for about four hours in all.
RETRIES = 8


@dataclass(frozen=True)
class Failure:
    problem: str
    # The same work may succeed later.
    temporary: bool
    said: list[Saying] = field(default_factory=list)
    # Worth no further wait on the provider in this turn.
    call_failed: bool = False


def is_temporary(error: BaseException) -> bool:
    if isinstance(error, CallFailed):
        return error.result.outcome == "failed" and not error.result.permanent
    return isinstance(error, OverLimit | OutcomeUnknown)


def recover(requests: Requests, request: Request, error: BaseException, prompted: bool) -> Failure:
    """`prompted` is False if no customer is waiting to try again."""
    known = isinstance(error, CallFailed | InputError) or not isinstance(error, Exception)
    problem = str(error) if known else describe(error)
    if isinstance(error, OverLimit):
        problem = "The spending limit is reached. An operator raises it with `lift`."
    if prompted and (question := request.question) and question.kind == "confirm":
        question.hidden_in = question.hidden_in or requests.turn.number
    said = _said(requests, request, error, problem, prompted)
    return Failure(problem, is_temporary(error), said, isinstance(error, Exception))


def _said(
    requests: Requests, request: Request, error: BaseException, problem: str, prompted: bool
) -> list[Saying]:
    turn, conversation, temporary = requests.turn, requests.conversation, is_temporary(error)
    if isinstance(error, OverLimit):
        conversation.limited = True
        return [requests.remark("spending_limit")] if prompted else []
    if temporary and request.due and request.due <= turn.now and request.failures < RETRIES:
        request.due, request.failures = (
            turn.now + timedelta(minutes=2**request.failures),
            request.failures + 1,
        )
        if not prompted:
            return []
    if not turn.kind.has_customer and not isinstance(error, NeedsPerson) and (prompted or not temporary):
        requests.close(request, "failed")
        return [saying(Step("finish", "failed", {"cause": problem}), requests.flow, turn.entry)]
    if isinstance(error, NeedsPerson) or not prompted:
        said = [requests.remark("cannot_undo")] if request.withdrawn else []
        requests.bring_forward(request)
        if isinstance(error, NeedsPerson) or request.withdrawn:
            requests.close(request, "handoff", resumable=not request.withdrawn)
        return [*said, requests.hand_over(problem)]
    is_setup = isinstance(error, CallFailed) and error.result.error == "setup"
    if is_setup or len(conversation.unread) >= limits.UNREAD_MESSAGES:
        return [requests.hand_over(problem)]
    if temporary:
        return [requests.remark("unconfirmed" if isinstance(error, OutcomeUnknown) else "unavailable")]
    if isinstance(error, CallFailed) and error.name in turn.app.prompts:
        return [requests.remark("unreadable")]
    return [Saying(line=requests.remark("error").line, step=StepView(kind="error", name="error"))]
