"""Noticing the values of `Forgotten` fields as they come in."""

from typing import Any

from onlyif import limits
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.forgetting import forget, forgotten_values
from onlyif.engine.records import Message
from onlyif.engine.understand.acts import Ask, Query, Reading, Values


def notice_in_message(requests: Requests, message: Message, reading: Reading | None) -> None:
    """The whole message is forgotten, since its words may spell the value in any way.

    `reading` is None if it could not be read.
    """
    acts = reading.acts if reading else []
    given = [act.changes for act in acts if isinstance(act, Values | Ask)]
    found = _among(requests, [*given, reading.reported] if reading else [])
    # Digits that answer its question may be a mistyped try, which is nearly as telling.
    asked = requests.focus.question_named(message.answers)
    may_hold_one = reading is None or _has_digit(message.text)
    is_a_try = asked and may_hold_one and _among(requests, [{asked.name: ""}])
    if found or is_a_try:
        # The operators' queue shows only a message's start.
        forget(requests.conversation, [found, message.text, message.text[: limits.REASON_CHARS]])
        # A question that was taken from the message may spell the value as the customer did.
        asked_with_digits = [
            act.question for act in acts if isinstance(act, Query) and _has_digit(act.question)
        ]
        forget(requests.conversation, asked_with_digits)


def notice_in_state(requests: Requests) -> None:
    """Also those that a caller or the flow has set, in the form in which each is stored."""
    message = requests.turn.message
    held = [one.given | one.state for one in requests.conversation.requests]
    if found := _among(requests, [message.fields, message.picks, *held]):
        forget(requests.conversation, found)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _among(requests: Requests, given: list[dict[str, Any]]) -> list[Any]:
    flows = [flow for flow in requests.turn.entry.family.values() if flow.forgets]
    return [value for flow in flows for values in given for value in forgotten_values(flow, values).values()]
