"""The one approved line with which a reply may open: a greeting, sympathy or thanks."""

import re

from onlyif.engine.dialogue import attention
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Notice
from onlyif.flow.step_wording import ENGINE

# By the engine's line, the most fitting first: how an English line that does its job already would read.
_ALREADY_SAID = {
    "sympathy": r"\b(?:sorry|apolog)",
    "youre_welcome": r"\bthank|\bwelcome\b|\bpleasure\b",
    "thanks": r"\bthank",
    "greeting": r"^\W*(?:hi|hello|hey|welcome|good (?:morning|afternoon|evening))\b",
}


def acknowledgement(requests: Requests, notices: list[Notice], said: list[Notice]) -> list[Notice]:
    """At most one of those that the turn's messages called for. `said` is the rest of the reply."""
    called_for = {one.step.name: one for one in notices if one.kind == "acknowledged" and one.step}
    for key, pattern in _ALREADY_SAID.items():
        is_said = any(one.line and re.search(pattern, one.line.text, re.I) for one in said)
        if key in called_for and not is_said and _fits(requests, key):
            attention.note_acknowledged(requests.conversation, key)
            return [called_for[key]]
    return []


def _fits(requests: Requests, key: str) -> bool:
    conversation = requests.conversation
    if any(flow.wording.get(ENGINE + key) == "" for flow in (requests.flow, requests.turn.entry)):
        return False
    if key == "greeting" and any(reply for _, reply in conversation.memory.recent):
        return False
    # Said again and again, it would sound like a machine.
    return conversation.attention.acknowledged.get(key) != requests.focus.number
