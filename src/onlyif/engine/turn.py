"""One turn: understand the message, apply it to the requests, execute their flows, and respond."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field

from onlyif import limits
from onlyif.engine.app import App
from onlyif.engine.consulting import Consultation
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import consent, effects, timers
from onlyif.engine.dialogue.applied import Applied
from onlyif.engine.dialogue.apply import apply
from onlyif.engine.dialogue.receive import receive
from onlyif.engine.dialogue.releases import adapt
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of, waits_of
from onlyif.engine.execute.failures import is_temporary, recover
from onlyif.engine.execute.serve import Executed, execute
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Branch, Conversation, Message, Outgoing, Saying, StepView
from onlyif.engine.replay.stepper import OverLimit
from onlyif.engine.respond.answers import answer
from onlyif.engine.respond.sending import deliver, note_exchange, word
from onlyif.engine.understand import understand
from onlyif.engine.understand.acts import Reading
from onlyif.flow.calls import CallFailed


@dataclass(frozen=True)
class Deployment:
    """What a release or a worker can change. It acts only through decisions, which are recorded."""

    app: App
    has_model: bool = False
    spending_limit: float = 10
    phrases: MutableMapping[str, str] | None = None


@dataclass
class Ending:
    """How a turn ended. With no step, it paused for a waiting message, whose reply it will share."""

    paths: list[tuple[str, list[Branch]]]
    notes: list[str]
    step: StepView | None = None
    message: Outgoing = field(default_factory=lambda: Outgoing(text=""))
    problem: str | None = None
    # The text is for an operator, or it went to the customer by delivery.
    private: bool = False
    delivered: bool = False


async def take(turn: Turn, conversation: Conversation) -> Ending:
    requests = Requests(turn, conversation)
    said = [*conversation.unsent, *adapt(requests)]
    applied, consultation = receive(requests, turn.message), Consultation(turn, conversation)
    executed = await _finish_interrupted(requests, applied, consultation)
    said += executed.said
    executed.said = []
    if not (executed.failure or executed.paused):
        executed = await _understand_and_execute(requests, applied, consultation, executed)
    said += [*applied.said, *executed.said]
    ending = Ending(executed.paths, applied.notes + executed.dropped)
    ending.problem = executed.failure.problem if executed.failure else None

    if unreached := [call for call in turn.started if call.key not in turn.stepper.used]:
        ending.problem = "an effect was performed in this turn that the changed rule no longer reaches"
        effects.record_lost(turn, conversation, unreached)
        said = [requests.hand_over(ending.problem)]
    elif executed.paused:
        conversation.unsent = said
        return ending
    conversation.unsent = []
    return await _respond(requests, applied, executed, consultation, said, ending)


async def _finish_interrupted(requests: Requests, applied: Applied, consultation: Consultation) -> Executed:
    """A free-text message that was cut short after an effect runs again, alone, before any other."""
    conversation, held = requests.conversation, requests.conversation.interrupted
    if held is None or applied.run != "all":
        return Executed()
    executed = await execute(requests, Applied(texts=[held.text]), consultation, requests.turn.local(held.at))
    if not (executed.paused or (executed.failure and executed.failure.temporary)):
        conversation.interrupted = None
    return executed


async def _understand_and_execute(
    requests: Requests, applied: Applied, consultation: Consultation, earlier: Executed
) -> Executed:
    turn, conversation = requests.turn, requests.conversation
    prompted, due = applied.run == "all", requests.due()
    if prompted and kind_of(requests.flow).reads_text and not conversation.unread:
        applied.run = "due"
    elif applied.run == "due" and due and conversation.unread:
        # What the customer wrote during an outage may withdraw what has now fallen due.
        applied.run = "all"
    while applied.run == "all" and conversation.unread:
        message = conversation.unread[0]
        try:
            reading = await understand(turn, conversation, message)
        except (CallFailed, OverLimit) as error:
            # It may have been a "no", so a yes that has not been acted on does not outlive it.
            consent.take_back(requests.focus)
            if not is_temporary(error):
                # Its words are lost to us, but a file or a form's value is not.
                doubtful = bool(message.attachments or message.picks) and requests.focus.wanted
                apply(requests, conversation.unread.pop(0), Reading([], doubtful=doubtful), applied)
                if not prompted:
                    continue
            failures = [
                recover(requests, one, error, prompted) for one in ([requests.focus] if prompted else due)
            ]
            return Executed(
                [said for one in failures for said in one.said], earlier.paths, failure=failures[0]
            )
        conversation.unread.pop(0)
        applied = apply(requests, message, reading, applied)
    if applied.run == "none":
        return earlier
    consultation.want(applied.lookups)
    executed = await execute(requests, applied, consultation, turn.now)
    executed.paths[:0] = earlier.paths
    if kind_of(requests.flow).reads_text and applied.texts:
        _hold_text(requests, applied, executed)
    return executed


def _hold_text(requests: Requests, applied: Applied, executed: Executed) -> None:
    """Nothing of a free-text message is in the state, so one whose run was cut short is kept."""
    if executed.paused or (executed.failure and executed.failure.temporary):
        turn, text = requests.turn, "\n".join(applied.texts)[-2 * limits.MESSAGE_CHARS :]
        held, applied.texts = Message(id=turn.message.id, at=turn.message.at, text=text), []
        if turn.started:
            requests.conversation.interrupted = held
        else:
            requests.conversation.unread = [held]


async def _respond(
    requests: Requests,
    applied: Applied,
    executed: Executed,
    consultation: Consultation,
    said: list[Saying],
    ending: Ending,
) -> Ending:
    turn, conversation = requests.turn, requests.conversation
    may_call = not (executed.failure and executed.failure.call_failed)
    asks = turn.message.kind in ("say", "lift") and not executed.failure and not conversation.handed_over
    answered = await answer(consultation, said) if asks else None
    conversation.has_shown_records |= bool(consultation.wanted)
    said = _arrange(requests, applied, executed, said, answered)
    if conversation.handed_over and executed.dropped:
        ending.problem = conversation.reason = ending.problem or executed.dropped[-1]

    worded = await word(turn, conversation, said, applied.mood, may_call)
    ending.message, ending.notes = worded.message, ending.notes + worded.notes
    steps = [one.step for one in said if one is not answered] or [one.step for one in said]
    standing = [*filter(None, [question_of(requests.focus)]), *waits_of(conversation)]
    ending.step = (
        steps[-1] if steps else standing[0].step if standing else StepView(kind="reply", name="noted")
    )
    ending.private = applied.private
    if not said or applied.private or not turn.kind.has_customer:
        return ending

    timers.set_reminder(turn, conversation)
    if applied.texts or not kind_of(requests.flow).reads_text:
        note_exchange(turn, conversation, applied.texts, said, ending.message.text)
    ending.delivered = turn.message.kind != "say" or turn.message.channel is not None
    conversation.undelivered = await deliver(turn, conversation, ending.message) if ending.delivered else None
    if conversation.undelivered:
        requests.unask()
        ending.problem = conversation.undelivered
    return ending


def _arrange(
    requests: Requests, applied: Applied, executed: Executed, said: list[Saying], answered: Saying | None
) -> list[Saying]:
    """All that the reply says, in order, with the open question last."""
    turn, conversation, focus = requests.turn, requests.conversation, requests.focus
    said = [one for n, one in enumerate(said) if one not in said[:n] or one.step.kind == "finish"]
    if not conversation.others:
        said = [one for one in said if one.step.name != "queued"]
    if answered:
        said.insert(len(said) - bool(said and said[-1].step.kind in ("ask", "confirm")), answered)
    if applied.run == "due" and said and focus.question and said[-1].step.kind != focus.question.kind:
        # Otherwise an "ok" to this news could be taken for the answer to a question further up.
        if focus.question.hidden_in or not focus.question.turn:
            focus.question.turn, focus.question.hidden_in = turn.number, None
        said += filter(None, [question_of(focus)])
    if applied.run != "all" or executed.failure or conversation.handed_over:
        return said

    if applied.goodbye and (executed.stuck or not focus.question):
        requests.unask()
        conversation.reminders = len(turn.entry.remind_after)
        return [*said[: len(said) - executed.stuck], requests.remark("goodbye")]
    helped = answered is not None and answered.step.name == "answer"
    lost = applied.unclear or (answered is not None and not helped)
    if not said or (lost and not focus.question):
        waits = waits_of(conversation)
        said = [one for one in said if not (waits and one.step.name == "dont_know")] + waits
        lost &= not waits
    if turn.message.kind == "say" and turn.kind.has_customer:
        if (executed.stuck and not helped) or (lost and not focus.question):
            conversation.misses += 1
        elif not helped:
            conversation.misses = 0
        if conversation.misses > requests.flow.tries:
            why = f"{conversation.misses} messages in a row got the customer nowhere"
            return [*said[: len(said) - executed.stuck], requests.hand_over(why)]
    return said or [requests.remark("closing")]
