"""Finding the choice that a text means, without a model."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from onlyif.engine.records import Offer, Question, Request
from onlyif.engine.respond.locale import is_numbered, own_number
from onlyif.engine.words import ascii_digits, fold, plain

_PLACES = {"first": 0, "earliest": 0, "second": 1, "third": 2, "last": -1, "latest": -1}
_SMALL = "the a an one ones i i'd i'll like want take please thanks my that is it with for at on"
_SMALL_WORDS = {*_SMALL.split(), "actually", "sorry", "instead", "make", "also", "too"}
# A description is short. Comparing a long text word by word would only take time.
_WORDS = 24


def named(text: str, offers: list[Offer]) -> Any:
    """The choice that the text is the label, value or number of, if it could be no other."""
    typed = ascii_digits(plain(text))
    if not (number := re.fullmatch(r"(?:option |number )?([0-9]{1,3})", typed)):
        found = [
            offer for offer in offers if typed in map(ascii_digits, (plain(offer.value), plain(offer.label)))
        ]
    else:
        found = [offer for offer in offers if typed in (plain(offer.label), own_number(offer.label))]
        if is_numbered([offer.label for offer in offers]) and 0 < int(number[1]) <= len(offers):
            found += [offer for offer in [offers[int(number[1]) - 1]] if offer not in found]
    return found[0].value if len(found) == 1 else None


def sole_choice(request: Request, question: Question) -> Offer | None:
    """The choice that a yes picks, since the reply named it as the only one."""
    offers = request.offers.get(question.name, []) if question.kind == "ask" else []
    return offers[0] if len(offers) == 1 and not question.instruction else None


def fitting(text: str, offers: list[Offer]) -> list[Offer]:
    """The choices whose place in the list, or whose label, fits every word of the text."""
    words = set(fold(re.sub(r"^no,", "", plain(text))).split()) - _SMALL_WORDS
    if not words or len(words) > _WORDS or plain(text).isdecimal():
        return []
    labels = [fold(offer.label).split() for offer in offers]
    if len(words) == 1 and (place := _PLACES.get(min(words))) is not None:
        in_a_label = any(min(words) in label for label in labels)
        return [offers[place]] if -len(offers) <= place < len(offers) and not in_a_label else []
    for fits in (list.__contains__, _is_near):
        if found := [
            o for o, label in zip(offers, labels, strict=True) if all(fits(label, w) for w in words)
        ]:
            return found
    return []


def described(text: str, offers: list[Offer]) -> Any:
    found = fitting(text, offers)
    return found[0].value if len(found) == 1 else None


def _is_near(label: list[str], word: str) -> bool:
    """A misspelt word may still be clear. A number is never corrected, and "unsalted" is not "salted"."""
    near = get_close_matches(word, label, 1, 0.85) if word.isalpha() and len(word) > 4 else []
    return word in label or any(other[:2] == word[:2] for other in near)


def everything(text: str, offers: list[Offer]) -> list[Any] | None:
    """All the choices, if the text is "all of them", or "both" of two."""
    said = re.fullmatch(r"(both|all)(?: of them)?(?: please)?", plain(text))
    return [offer.value for offer in offers] if said and (said[1] == "all" or len(offers) == 2) else None


def several(text: str, offers: list[Offer], find: Callable[[str, list[Offer]], Any]) -> list[Any] | None:
    """The choices of a list such as "1, 3 and the lamp", each found by `find`. A label may hold a comma."""
    for separator in (r"$^", r"\band\b", r",|\band\b"):
        parts = [part for part in re.split(separator, text, flags=re.I) if part.strip(" ,.")]
        if 0 < len(parts) <= len(offers) and None not in (picked := [find(part, offers) for part in parts]):
            return [value for n, value in enumerate(picked) if value not in picked[:n]]
    return everything(text, offers)
