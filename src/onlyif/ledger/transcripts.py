"""What the customer, the bot and operators have said to each other."""

from onlyif.engine.transcript import utterances
from onlyif.flow.handoff import Utterance
from onlyif.ledger.history import read
from onlyif.runtime.client import Client


async def transcript(client: Client, id: str) -> list[Utterance]:
    """Oldest first, up to the message that is now being answered."""
    lines = []
    for turn in (await read(client, id)).turns:
        if turn.reply:
            lines += utterances(turn.messages, turn.reply.text if turn.seen_by_customer else "", turn.ended)
        elif earlier := turn.messages[:-1]:
            lines += utterances(earlier, "")
    return lines
