"""One turn: understand the messages, apply them to the requests, execute their flows, and respond.

Each stage reports notices, and the reply is made from those.
"""

from collections.abc import MutableMapping
from dataclasses import dataclass, field

from onlyif import limits
from onlyif.engine.app import App
from onlyif.engine.consulting import Consultation
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import backlog, questions, secrets, telling
from onlyif.engine.dialogue.apply import apply
from onlyif.engine.dialogue.receive import receive
from onlyif.engine.dialogue.releases import adapt
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.execute.failures import is_temporary, record_lost, recover
from onlyif.engine.execute.run import Occasion
from onlyif.engine.execute.serve import execute
from onlyif.engine.forgetting import hidden
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Branch, Conversation, Message, Notice, happened
from onlyif.engine.replying import Heard, Spoken, reply
from onlyif.engine.stepper import OverLimit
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
    notices: list[Notice]
    # By flow, for each run: the conditions that it evaluated.
    paths: list[tuple[str, list[Branch]]] = field(default_factory=list)
    # None if the turn paused for a waiting message, whose reply it will share.
    spoken: Spoken | None = None


async def take(turn: Turn, conversation: Conversation) -> Ending:
    requests, consultation = Requests(turn, conversation), Consultation(turn, conversation)
    had_unread, forgotten_before = bool(conversation.backlog.unread), conversation.forgotten
    ending = Ending([*backlog.take_unsent(conversation), *adapt(requests), *receive(requests, turn.message)])
    secrets.notice_in_state(requests)
    heard = Heard()
    is_silent = turn.message.kind in ("operator", "undelivered", "opted_out")
    if not (is_silent or conversation.handed_over or happened(ending.notices, "for_sender")):
        heard = await _work(requests, consultation, ending)

    secrets.notice_in_state(requests)
    if unreached := [call for call in turn.started if call.key not in turn.stepper.used]:
        why = "an effect was performed in this turn that the changed rule no longer reaches"
        record_lost(requests, unreached)
        ending.notices = [Notice(kind="failed", detail=why), requests.hand_over(why)]
    elif happened(ending.notices, "paused"):
        backlog.keep_unsent(
            conversation, [one for one in ending.notices if one.kind not in ("paused", "note")]
        )
        return ending
    ending.spoken = await reply(requests, consultation, heard, ending.notices)
    if had_unread and conversation.forgotten != forgotten_before:
        # A transcript is read from history, which learns only from this turn's end what to hide in it.
        telling.leave_to_timer(turn, conversation)
    elif spoken := ending.spoken:
        was_sent = spoken.delivered or turn.message.kind == "say"
        await telling.tell(turn, conversation, spoken.message.text if was_sent else "")
    return ending


async def _work(requests: Requests, consultation: Consultation, ending: Ending) -> Heard:
    """Read what the customer has written, and run the flows."""
    turn, conversation = requests.turn, requests.conversation
    unread, kind = conversation.backlog.unread, turn.message.kind
    is_for_operator = kind == "say" and unread and unread[-1].for_operator
    prompted = kind in ("say", "start", "hand_back", "lift") and not (is_for_operator or turn.message.done)
    # What the customer wrote during an outage may withdraw what has now fallen due.
    if not (prompted or is_for_operator or requests.due()):
        return Heard()

    async def run(occasion: Occasion, prompted: bool) -> list[Notice]:
        report = await execute(requests, occasion, consultation, prompted, ending.notices)
        ending.notices += report.notices
        ending.paths += report.paths
        return report.notices

    if held := conversation.backlog.interrupted:
        # A free-text message that was cut short after an effect runs again, alone, before any other.
        outcome = await run(Occasion(held.text, turn.local(held.at)), prompted)
        if not happened(outcome, "paused", "postponed"):
            backlog.interrupt(conversation, None)
        if happened(outcome, "paused", "postponed", "failed"):
            return Heard(prompted=prompted)

    heard, notices = await _read(requests, prompted)
    ending.notices += notices
    if happened(notices, "postponed", "failed") or conversation.handed_over:
        return heard
    consultation.want(heard.lookups)
    outcome = await run(Occasion(heard.text, turn.now), heard.prompted)
    if kind_of(requests.flow).reads_text and heard.text and happened(outcome, "paused", "postponed"):
        _hold_text(requests, heard.text)
        return Heard(prompted=heard.prompted)
    return heard


async def _read(requests: Requests, prompted: bool) -> tuple[Heard, list[Notice]]:
    """Each unread message in turn, until one cannot be read."""
    turn, conversation = requests.turn, requests.conversation
    # A free-text flow has nothing to do without a message.
    heard, notices = Heard(prompted=prompted and not kind_of(requests.flow).reads_text), list[Notice]()
    while conversation.backlog.unread and not conversation.handed_over:
        message = conversation.backlog.unread[0]
        try:
            reading = await understand(turn, conversation, message)
        except (CallFailed, OverLimit) as error:
            secrets.notice_in_message(requests, message, None)
            # It may have been a "no", so a yes that has not been acted on does not outlive it.
            questions.take_back(requests.focus)
            if not is_temporary(error):
                # Its words are lost to us, but a file or a form's value is not.
                doubtful = bool(message.attachments or message.picks) and requests.focus.status != "idle"
                notices += apply(requests, backlog.take_unread(conversation), Reading([], doubtful=doubtful))
                if message.for_operator or not prompted:
                    continue
            for request in [requests.focus] if prompted else requests.due() or [requests.focus]:
                notices += recover(requests, request, error, prompted)
            return heard, notices
        secrets.notice_in_message(requests, message, reading)
        notices += apply(requests, backlog.take_unread(conversation), reading)
        secrets.notice_in_state(requests)
        if not message.for_operator:
            heard = heard.with_another(hidden(message.text, conversation.forgotten), reading)
    return heard, notices


def _hold_text(requests: Requests, text: str) -> None:
    """Nothing of a free-text message is in the state, so one whose run was cut short is kept."""
    turn = requests.turn
    held = Message(id=turn.message.id, at=turn.message.at, text=text[-2 * limits.MESSAGE_CHARS :])
    if turn.started:
        backlog.interrupt(requests.conversation, held)
    else:
        backlog.hold(requests.conversation, held)
