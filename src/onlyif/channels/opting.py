"""The words with which a customer opts out of messages, and in again."""

import re
from typing import Literal

from onlyif.engine.words import plain

STOP, START = {"stop", "stopall", "unsubscribe", "optout", "revoke"}, {"start", "unstop"}
# The same wish as a sentence, which may follow or lead another. "Stop my order" is not one.
_TEXTS = r"(?:(?:these|the|your|all|any|any more|more) )?(?:texts|messages|text messages|sms)"
STOP_SENTENCE = re.compile(
    r"(?:(?:please|pls|just|can you|could you|i want to|i'd like to|i would like to) )*"
    rf"(?:opt(?: me)?[ -]?out(?: of {_TEXTS})?|unsubscribe(?: me)?(?: from {_TEXTS})?|stop all"
    r"|(?:stop|quit) (?:texting|messaging|contacting|writing to)(?: me| us| this number)?"
    rf"|(?:stop(?: sending)?(?: me)?|no more|(?:don't|dont|do not) send(?: me)?) {_TEXTS}"
    r"|(?:don't|dont|do not|never) (?:text|message|contact) (?:me|us|this number)"
    r"|(?:remove|take) (?:me|my number) (?:from|off|off of) (?:your|this|the) list)"
    r"(?: (?:please|again|now|anymore|any more|thanks|thank you))*"
)
MAY_MEAN_A_REQUEST = re.compile(r"unsubscribe(?!.* from )|stop all(?! (?:text|message|sms))")
# By SMS, carriers themselves act on these too. Elsewhere they keep their everyday meaning.
SMS_STOP, SMS_START = {"cancel", "end", "quit"}, {"yes"}
# For a service that does not confirm an opt-out itself.
FAREWELL = "You will get no more messages from me. Write START to hear from me again."


def kind_of(
    text: str, *, by_phone: bool = False, by_sms: bool = False
) -> Literal["message", "stop", "start"]:
    """A keyword opts out a phone number. In a chat, "stop" or "unsubscribe" is about the request."""
    word = text.strip().lower()
    bare = word.rstrip(".!")
    if (by_phone and bare in STOP) or (by_sms and word in SMS_STOP):
        return "stop"
    wishes = [part for part in re.split(r"[.,;!?]", plain(word)) if STOP_SENTENCE.fullmatch(part.strip())]
    if any(by_phone or not MAY_MEAN_A_REQUEST.search(wish) for wish in wishes):
        return "stop"
    return "start" if bare in START or (by_sms and word in SMS_START) else "message"
