"""What the customer, the bot and operators have said to each other."""

from onlyif.engine.transcript import utterances
from onlyif.flow.handoff import Utterance
from onlyif.ledger.history import read
from onlyif.runtime.client import Client


async def transcript(client: Client, id: str) -> list[Utterance]:
    """Oldest first, with the messages of any turn in progress."""
    lines = []
    for turn in (await read(client, id)).turns:
        sent = turn.reply.text if turn.reply and turn.seen_by_customer else ""
        lines += utterances(turn.messages, sent, turn.ended)
    return lines
