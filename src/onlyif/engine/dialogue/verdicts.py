"""What a customer's yes or no does to the request in focus."""

from onlyif.engine.dialogue import questions
from onlyif.engine.dialogue.merge import Merge
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Notice, Question
from onlyif.engine.words import fold, may_object
from onlyif.flow.wording import Words


def answer(requests: Requests, question: Question, yes: bool) -> list[Notice]:
    request = requests.focus
    questions.answer(request, question, yes, requests.turn.now)
    if not question.asks_whether_to_drop:
        return []
    return [*(requests.withdraw(request) if yes else []), Notice(kind="added")]


def no_to_nothing_open(requests: Requests) -> list[Notice]:
    """It takes back any unspent yes. After "what would you like to change?", it is final."""
    request = requests.focus
    questions.refuse_again(request)
    notices = _no_to_a_covered_question(requests)
    questions.take_back(request)
    if request.unsettled:
        return notices + requests.withdraw(request)
    if request.effects and not request.is_open:
        notices.append(requests.remark("already_done"))
    return notices


def _no_to_a_covered_question(requests: Requests) -> list[Notice]:
    """A yes needs the question to be fresh in mind. A no counts for the last confirmation on screen."""
    request, behind, notices = requests.focus, requests.conversation.others[:1], []
    if behind and not (request.questions or request.effects or request.waiting):
        # This request took the focus in a turn that failed, so the customer has not heard of it.
        if (question := behind[0].question) and question.kind == "confirm":
            notices.append(requests.remark("next_request", request=Words(requests.flow.title)))
        request = behind[0]
    question = request.question
    was_covered = question and question.put_at and not question.put_in
    if question and question.kind == "confirm" and was_covered and not question.asks_whether_to_drop:
        questions.answer(request, question, False, requests.turn.now)
    return notices


def clear_what_is_named(merge: Merge, text: str) -> bool:
    """After a no, "change the time" makes the flow ask for the time. False if it names no field."""
    request, words = merge.request, f" {fold(text)} "
    if request.effects or (may_object(text) and not words.startswith(" no ")):
        return False
    for name, spec in merge.flow.fields.items():
        label = name.removesuffix("_id").replace("_", " ")
        if spec.extractable and f" {label} " in words:
            resting = [other.name for other in merge.flow.fields.values() if name in other.rests_on]
            for field in (name, *resting):
                merge.clear(field)
    return bool(merge.changed)
