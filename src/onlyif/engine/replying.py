"""The end of a turn: composing the reply, wording and delivering it, and noting what the customer now has."""

from dataclasses import dataclass, field

from onlyif.engine import memory
from onlyif.engine.consulting import Consultation
from onlyif.engine.dialogue import attention, backlog, desk, questions
from onlyif.engine.dialogue.acknowledging import acknowledgement
from onlyif.engine.dialogue.announcing import announce
from onlyif.engine.dialogue.asking import as_put
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of, waits_of
from onlyif.engine.kinds import kind_of
from onlyif.engine.prompts import Mood
from onlyif.engine.records import (
    Notice,
    NoticeKind,
    Outgoing,
    Rewordings,
    StepView,
    Topic,
    WantedLookup,
    happened,
)
from onlyif.engine.respond.answers import answer, language_of
from onlyif.engine.respond.compose import Standing, compose, is_leaving, is_miss
from onlyif.engine.respond.sending import deliver, has_delivered, has_route, lines_of, note_exchange, word
from onlyif.engine.respond.voice import Voice
from onlyif.engine.understand.acts import Reading
from onlyif.flow.calls import Call, dump

# After any of these, the customer is always told.
_MOVES: tuple[NoticeKind, ...] = (
    "changed",
    "asked",
    "asked_again",
    "waiting",
    "finished",
    "dropped",
    "handed_over",
    "queued",
    "failed",
    "postponed",
)


@dataclass(frozen=True)
class Heard:
    """What the customer wrote to the bot in this turn."""

    # They are waiting for a reply about the request in focus.
    prompted: bool = False
    text: str = ""
    mood: Mood = "neutral"
    lookups: list[WantedLookup] = field(default_factory=list)
    # The last message was read, and held nothing to act on.
    is_empty: bool = False

    def with_another(self, text: str, reading: Reading) -> "Heard":
        joined = "\n".join(filter(None, [self.text, text]))
        return Heard(True, joined, reading.mood, [*self.lookups, *reading.lookups], reading.is_empty)


@dataclass(frozen=True)
class Spoken:
    step: StepView
    message: Outgoing
    # What went wrong, not for the customer's eyes.
    problem: str | None = None
    # It went to the customer by delivery, since no caller of theirs is waiting for it.
    delivered: bool = False
    rewordings: Rewordings | None = None


async def reply(
    requests: Requests, consultation: Consultation, heard: Heard, notices: list[Notice]
) -> Spoken | None:
    """It adds its own to the turn's `notices`. None if the message shares the reply to one that waits."""
    turn, conversation = requests.turn, requests.conversation
    went_through = not (conversation.handed_over or _says_it_failed(notices))
    if went_through and heard.prompted and await _can_wait_for_next_message(requests, heard, notices):
        _leave_to_next_message(requests, consultation, heard, notices)
        return None
    may_call = not happened(notices, "call_failed")
    voice = Voice(turn, requests.flow, language_of(turn, conversation), heard.mood, may_call)
    if went_through and heard.prompted and turn.kind.has_customer:
        notices += announce(requests)
    if went_through and heard.prompted and turn.message.kind in ("say", "lift"):
        notices += await _answers(requests, consultation, heard, notices, voice)
    if consultation.wanted:
        memory.note_records_shown(conversation)
    if went_through and heard.prompted:
        notices += _judge_progress(requests, heard, notices)

    said = _what_to_say(requests, heard, notices)
    is_told = bool(said) and not happened(said, "for_sender")
    if is_told:
        said = [*desk.owed_news(conversation), *said]
        _put_question(requests, said)
    message = await word(turn, conversation, said, voice)
    notices += [Notice(kind="note", detail=note) for note in voice.notes]
    by_delivery = (
        is_told and turn.kind.has_customer and (turn.message.kind != "say" or bool(turn.message.channel))
    )
    failure = await deliver(turn, conversation, message) if by_delivery else None
    if is_told:
        _note_what_was_told(requests, said, by_delivery, failure)
    if is_told and turn.kind.has_customer and (heard.text or not kind_of(requests.flow).reads_text):
        note_exchange(turn, conversation, heard.text, said, message.text)
    problem = failure or _problem(notices)
    return Spoken(_step_shown(requests, said), message, problem, by_delivery, voice.left_for_later())


async def _answers(
    requests: Requests, consultation: Consultation, heard: Heard, notices: list[Notice], voice: Voice
) -> list[Notice]:
    """The rest of the reply is worded while they are written and checked."""
    so_far = compose(notices, _standing(requests, heard), may_close=False)
    if not (requests.conversation.memory.inquiries and requests.turn.kind.has_customer):
        return await answer(consultation, lines_of(so_far))
    likely = [one for one in notices if one.kind == "acknowledged"]
    likely += as_put(requests, so_far, notices, has_written=bool(heard.text))
    answers, _ = await requests.turn.stepper.together(
        [answer(consultation, lines_of(so_far)), voice.prepare(lines_of(likely))]
    )
    return list(answers)


def _what_to_say(requests: Requests, heard: Heard, notices: list[Notice]) -> list[Notice]:
    said = compose(notices, _standing(requests, heard))
    if not said or happened(said, "for_sender"):
        return said
    if _comes_from_a_machine(requests, heard, notices):
        notices.append(Notice(kind="note", detail="no reply: the messages look automatic"))
        return []
    said = as_put(requests, said, notices, has_written=bool(heard.text))
    return [*acknowledgement(requests, notices, said), *said]


def _comes_from_a_machine(requests: Requests, heard: Heard, notices: list[Notice]) -> bool:
    """An auto-responder answers every reply, and moves nothing. Only silence ends that."""
    turn, conversation = requests.turn, requests.conversation
    if not (heard.text and turn.message.kind == "say" and turn.kind.has_customer):
        return False
    if turn.started or happened(notices, *_MOVES):
        is_echo = False
    elif kind_of(requests.flow).reads_text:
        # A person may well write "go on" ten times.
        is_echo = attention.is_said_again(conversation, heard.text) and len(heard.text) > 25
    else:
        is_echo = not happened(notices, "answered") or attention.is_said_again(conversation, heard.text)
    return attention.count_echo(conversation, turn.now, is_echo)


def _standing(requests: Requests, heard: Heard) -> Standing:
    conversation = requests.conversation
    return Standing(
        question=question_of(requests.focus),
        waits=waits_of(conversation),
        is_with_person=conversation.handed_over,
        is_answering=heard.prompted,
        closing=requests.remark("closing"),
    )


def _is_at_menu(requests: Requests) -> bool:
    """Nothing has been asked for yet, of a flow that offers others."""
    is_idle = all(request.status == "idle" for request in requests.conversation.open_requests)
    return is_idle and requests.focus.status == "idle" and bool(requests.flow.offers)


async def _can_wait_for_next_message(requests: Requests, heard: Heard, notices: list[Notice]) -> bool:
    """The customer has written again, and this reply would only ask what they may just have said."""
    turn, message = requests.turn, requests.turn.message
    may_be_burst = (turn.message_waiting or message.channel) and message.kind == "say"
    if not may_be_burst or kind_of(requests.flow).name != "form":
        return False
    if turn.started or has_delivered(turn) or happened(notices, "not_taken", "yes_dropped"):
        return False
    said = compose(notices, _standing(requests, heard), may_close=False)
    only_asks = bool(said) and all(
        notice.is_question or (notice.kind == "replied" and _is_at_menu(requests)) for notice in said
    )
    if only_asks and message.channel and not turn.message_waiting:
        # People text in pieces. If another has come by the end of this call, the next decision sees it.
        args = {"channel": dump(message.channel), "lull_after": message.at.timestamp()}
        turn.stepper.restart("lull")
        await turn.perform(Call(kind="delivery", name="look_in_inbox", args=args, timeout=10, attempts=1))
    return only_asks and turn.message_waiting


def _leave_to_next_message(
    requests: Requests, consultation: Consultation, heard: Heard, notices: list[Notice]
) -> None:
    """The next turn runs the flow again, and so finds out what is still to be asked."""
    conversation = requests.conversation
    if consultation.wanted:
        memory.note_records_shown(conversation)
    note_exchange(requests.turn, conversation, heard.text, [], "")
    backlog.keep_unsent(
        conversation, [one for one in notices if one.kind in ("added", "changed", "acknowledged")]
    )


def _says_it_failed(notices: list[Notice]) -> bool:
    return happened((notice for notice in notices if notice.line), "failed", "postponed")


def _judge_progress(requests: Requests, heard: Heard, notices: list[Notice]) -> list[Notice]:
    """Too many misses in a row end with a person."""
    turn, conversation = requests.turn, requests.conversation
    standing = _standing(requests, heard)
    if is_leaving(notices, standing):
        attention.stop_reminding(turn, conversation)
    elif turn.message.kind == "say" and turn.kind.has_customer:
        if is_miss(notices, standing) or (heard.is_empty and _is_at_menu(requests)):
            if (misses := attention.count_miss(conversation)) > requests.flow.tries:
                return [requests.hand_over(f"{misses} messages in a row got the customer nowhere")]
        elif not happened(notices, "answered", "needs_time", "wants_repeat"):
            attention.start_afresh(conversation)
    return []


def _put_question(requests: Requests, said: list[Notice]) -> None:
    """A question is open while it is the last thing said. News of a failure covers only a confirmation."""
    request, question = requests.focus, requests.focus.question
    if question and said[-1].is_question:
        questions.put(question, requests.turn.number, requests.turn.now)
    elif not (question and question.kind == "ask" and said[-1].kind in ("failed", "postponed")):
        questions.cover(request)


def _note_what_was_told(
    requests: Requests, said: list[Notice], by_delivery: bool, failure: str | None
) -> None:
    turn, conversation, request = requests.turn, requests.conversation, requests.focus
    has_arrived = not by_delivery or (has_route(turn, conversation) and failure is None)
    if failure:
        questions.cover(request)
    elif has_arrived and request.question and request.question.put_in:
        questions.note_delivery(request.question)
    if not turn.kind.has_customer:
        return
    attention.set_reminder(turn, conversation)
    number = next((notice.request for notice in reversed(said) if notice.request), request.number)
    is_reply = turn.message.kind == "say" and failure is None
    attention.note_topic(
        conversation, Topic(request=number, turn=turn.number, is_reply=is_reply, delivered=has_arrived)
    )
    if by_delivery and has_route(turn, conversation):
        desk.note_sent(conversation, [notice for notice in said if _is_worth_sending_again(notice)], failure)
    else:
        desk.drop_news(conversation)


def _is_worth_sending_again(notice: Notice) -> bool:
    return notice.kind in (
        "replied",
        "waiting",
        "finished",
        "dropped",
        "handed_over",
        "answered",
        "operator_wrote",
    )


def _step_shown(requests: Requests, said: list[Notice]) -> StepView:
    """That of the last line, if possible not an answer's. With no line, the step at which it stands."""
    if not said and requests.conversation.handed_over and requests.turn.message.kind == "say":
        return StepView(kind="handoff", name="with_person")
    standing = [*filter(None, [question_of(requests.focus)]), *reversed(waits_of(requests.conversation))]
    steps = (
        [notice for notice in said if notice.kind not in ("answered", "unanswered")] or said or standing[:1]
    )
    return (steps[-1].step if steps else None) or StepView(kind="reply", name="noted")


def _problem(notices: list[Notice]) -> str | None:
    """A dropped yes is the problem only if it has ended with a person."""
    kinds = (
        ("failed", "postponed", "yes_dropped")
        if happened(notices, "handed_over")
        else ("failed", "postponed")
    )
    causes = [notice for notice in notices if notice.kind in kinds and notice.detail]
    return max(reversed(causes), key=lambda notice: notice.kind != "yes_dropped").detail if causes else None
