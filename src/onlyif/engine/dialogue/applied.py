"""What the second stage hands to the third."""

from dataclasses import dataclass, field
from typing import Literal

from onlyif.engine.prompts import Mood
from onlyif.engine.records import Saying, WantedLookup


@dataclass
class Applied:
    said: list[Saying] = field(default_factory=list)
    # Which requests run: none, those that have fallen due, or those and the one in focus.
    run: Literal["none", "due", "all"] = "all"
    # `said` is for the operator who sent the message, and not for the customer.
    private: bool = False
    # The texts that were read, for `message()`.
    texts: list[str] = field(default_factory=list)
    mood: Mood = "neutral"
    lookups: list[WantedLookup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether a value changed, and whether that gave a field its first value or asked for something new.
    changed: bool = False
    added: bool = False
    # Whether it could not be read, and whether the customer is leaving.
    unclear: bool = False
    goodbye: bool = False
