"""Which request a "never mind" means. Where that is in doubt, the customer is asked."""

from onlyif.engine.dialogue import attention, questions, schedule
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Message, Notice, Request
from onlyif.engine.words import forbids, says_stop, yes_or_no


def _meant(requests: Requests, message: Message, number: int | None) -> Request | None:
    """None if it has ended."""
    number = number or attention.last_spoken_of(requests.conversation, message) or requests.focus.number
    return next((one for one in _withdrawable(requests) if one.number == number), None)


def _withdrawable(requests: Requests) -> list[Request]:
    return [one for one in requests.conversation.open_requests if one.status != "withdrawing"]


def _hold_and_ask_now(requests: Requests, request: Request) -> None:
    questions.doubt_withdrawal(request, "hold")
    schedule.run_at(request, requests.turn.now)


def withdraw(requests: Requests, message: Message, number: int | None, asks_for_more: bool) -> list[Notice]:
    if meant := _meant(requests, message, number):
        is_replaced = asks_for_more and meant is requests.focus and not questions.seeks_consent(meant)
        notices = requests.withdraw(meant)
        if is_replaced:
            # It never came to a confirmation, and the reply is about the request that takes its place.
            notices = [notice.model_copy(update={"line": None}) for notice in notices]
        return [*notices, Notice(kind="added")]
    if asks_for_more:
        return []
    notices = (
        [requests.remark("already_done")] if requests.focus.effects and not requests.focus.is_open else []
    )
    others = [one for one in _withdrawable(requests) if one.status != "idle"]
    if number is None and others:
        questions.doubt_withdrawal(others[0], "ask")
        notices += requests.bring_forward(others[0])
    return notices


def hold_if_under_way(request: Request, no: Message) -> None:
    """After a no that is about no question, one that has begun its effects asks before it goes on."""
    may_be_about_question = request.question and questions.was_put_before(request.question, no)
    is_dealt_with_otherwise = may_be_about_question or request.unsettled or questions.noes(request)
    if request.is_open and request.effects and not is_dealt_with_otherwise:
        questions.doubt_withdrawal(request, "hold")


def hold_in_place_of_answer(requests: Requests, no: Message) -> list[Notice]:
    """The customer was asked for a value, and called something off. What they had agreed to must not run."""
    request = requests.focus
    if request.effects:
        questions.doubt_withdrawal(request, "hold")
    elif questions.unspent(request):
        questions.take_back(request)
    elif forbids(no.text):
        # They have agreed to nothing in this request, so it may be about one that waits.
        return doubt_those_waiting(requests, no, is_correction=False)
    return []


def doubt_those_waiting(requests: Requests, no: Message, is_correction: bool) -> list[Notice]:
    """A no that does not fit the request in focus may be about one that would go on with no further word."""
    in_mind = attention.last_spoken_of(requests.conversation, no)
    waiting = [one for one in _withdrawable(requests) if one.waiting]
    held = [one for one in waiting if one.number == in_mind or is_correction or says_stop(no.text)]
    for request in held:
        _hold_and_ask_now(requests, request)
    # A bare no may only answer "Is there anything else?"
    if held or not waiting or yes_or_no(no.text) is False:
        return []
    questions.doubt_withdrawal(waiting[0], "ask")
    return requests.bring_forward(waiting[0])


def hold(requests: Requests, message: Message, number: int | None) -> None:
    """The customer told an operator, who may have talked them out of it."""
    meant = _meant(requests, message, number)
    for request in [meant] if meant else _withdrawable(requests):
        if request.status != "idle":
            _hold_and_ask_now(requests, request)
