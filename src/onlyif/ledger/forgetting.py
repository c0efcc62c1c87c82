"""Taking the values of `Forgotten` fields, and the messages that gave them, out of what was read."""

from collections.abc import Collection

from onlyif.engine.forgetting import hidden
from onlyif.engine.records import Message
from onlyif.ledger.records import Ledger, Turn


def hide_in_ledger(ledger: Ledger) -> None:
    # A conversation keeps only its latest digests, so each turn's own count too.
    earlier = (one for turn in ledger.turns for one in (turn.after or {}).get("forgotten", ()))
    forgotten = {*ledger.conversation.forgotten, *earlier}
    if not forgotten:
        return
    for turn in ledger.turns:
        hide_in_turn(turn, forgotten)
    for message in ledger.inbox:
        _hide_in_message(message, forgotten)


def hide_in_turn(turn: Turn, forgotten: Collection[str]) -> None:
    for message in turn.messages:
        _hide_in_message(message, forgotten)
    for call in turn.calls:
        call.input = hidden(call.input, forgotten)
        call.output = hidden(call.output, forgotten)
        call.cause = hidden(call.cause, forgotten)
        call.faults = hidden(call.faults, forgotten)
    if turn.reply:
        turn.reply.problem = hidden(turn.reply.problem, forgotten)
    if turn.reply and any(message.kind == "operator" for message in turn.messages):
        turn.reply.text = hidden(turn.reply.text, forgotten)


def _hide_in_message(message: Message, forgotten: Collection[str]) -> None:
    message.text = hidden(message.text, forgotten)
    message.picks = hidden(message.picks, forgotten)
    message.fields = hidden(message.fields, forgotten)
