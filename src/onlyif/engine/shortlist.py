"""A question may have thousands of choices. The model is shown those that a message is likeliest to mean."""

import re

from onlyif import limits
from onlyif.engine.records import Offer
from onlyif.flow.calls import size_of


def shortlist(offers: list[Offer], text: str) -> list[Offer]:
    """In their own order: all of them if they fit, or else those that share most words with the text."""
    if len(offers) <= limits.SHOWN_CHOICES and size_of(offers) <= limits.CHOICES_BYTES:
        return offers
    wanted = _words(text)
    shared = [len(wanted & _words(f"{one.value} {one.label} {one.details or ''}")) for one in offers]
    best = sorted(range(len(offers)), key=lambda n: -shared[n])[: limits.SHOWN_CHOICES]
    fitting = dict(zip(best, within_room([offers[n] for n in best]), strict=True))
    return [fitting[n] for n in sorted(fitting)]


def within_room(offers: list[Offer]) -> list[Offer]:
    """The same choices, without their details once those have filled the room."""
    kept, room = [], limits.CHOICES_BYTES
    for offer in offers:
        room -= size_of(offer.details)
        kept.append(offer if room >= 0 else Offer(value=offer.value, label=offer.label))
    return kept


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
