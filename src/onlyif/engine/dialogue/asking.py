"""How the question that ends a reply is put: whole, or in one line if the customer has it before them."""

from datetime import timedelta

from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Line, Notice, Question, happened
from onlyif.engine.respond.lines import closing_question, mandated

# After this long, the customer may no longer have the question in mind.
FRESH_FOR = timedelta(hours=1)
# Nor after an answer of more characters than this.
SHORT_ANSWER = 200


def as_put(requests: Requests, said: list[Notice], notices: list[Notice], has_written: bool) -> list[Notice]:
    """`said`, with its question as it is to be shown. Call it before the question is noted as put."""
    question = requests.focus.question
    if not (question and question.line and said and said[-1].is_question and requests.turn.kind.has_customer):
        return said
    *before, last = said

    def saying(line: Line | None) -> Notice:
        return last.model_copy(update={"line": line})

    if happened(notices, "wants_repeat"):
        last = saying(question.line)
    elif has_written and last.kind == "repeated" and _is_in_mind(requests, question, before):
        if happened(notices, "needs_time"):
            patience = requests.remark("take_your_time")
            if question.kind == "ask":
                return [*before, saying(patience.line)]
            # A confirmation is still put, or an "ok" to this line would be a yes.
            before = [*before, patience]
        if question.kind == "confirm" and not question.by_engine:
            is_mandated = question.line.text in mandated(requests.turn.entry)
            own = None if is_mandated else closing_question(question.line.text)
            return [*before, saying(Line(text=own) if own else requests.remark("go_ahead").line)]
    if last.line and len(last.line.choices) == 1 and not question.instruction:
        return [*before, *_without_menu(requests, last, last.line)]
    return [*before, last]


def _is_in_mind(requests: Requests, question: Question, before: list[Notice]) -> bool:
    """It was the last thing shown, not long ago, and this reply speaks of nothing else to agree to."""
    is_fresh = question.put_at is not None and requests.turn.now - question.put_at <= FRESH_FOR
    is_alone = all(
        notice.kind in ("answered", "unanswered", "not_understood")
        or (notice.step and notice.step.name == "can_type")
        for notice in before
    )
    is_near = all(len(one.line.text) <= SHORT_ANSWER for one in before if one.line)
    return bool(question.put_in) and question.delivered and is_fresh and is_alone and is_near


def _without_menu(requests: Requests, asked: Notice, line: Line) -> list[Notice]:
    """A sole choice is named in a sentence, to which a yes picks it."""
    offer = requests.remark("only_choice", choice="").line
    assert offer
    question = line.model_copy(update={"choices": []})
    offer = offer.model_copy(update={"values": {"choice": line.choices[0]}, "choices": line.choices})
    return [
        asked.model_copy(update={"kind": "remark", "line": question}),
        asked.model_copy(update={"line": offer}),
    ]
