"""The two forms in which text is compared."""

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")
_STYLES = {
    "'": "‘’‚‛‹›`´",
    '"': "“”„‟«»",
    "-": "‐‑",
    "--": "–—―",
    "...": "…",
    # Underscores mark italics in plain-text books.
    "": "_\u00ad\u200b\ufeff\x1a\x1b\x7f" + "".join(map(chr, [*range(9), *range(14, 26)])),
}


def flatten(text: str) -> str:
    """One line, the same whatever the wrapping and the style of quotes, dashes and italics."""
    text = unicodedata.normalize("NFC", text)
    # On a whole book, this is many times faster than `translate`.
    for plain, styled in _STYLES.items():
        for character in styled:
            text = text.replace(character, plain)
    text = " ".join(text.split())
    return text.replace(" - ", "--").replace(" -", "-").replace("- ", "-").replace("--", "—")


def shortened(text: str, most: int) -> str:
    """At most this many characters. A longer text ends after a whole word, with an ellipsis."""
    if len(text) <= most:
        return text
    words, space, _ = text[:most].rpartition(" ")
    return (words.rstrip(",;:") if space else text[: most - 1]) + "…"


def fold(name: str) -> str:
    """A name without case, accents or punctuation."""
    name = name.casefold()
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return name if name.isalpha() else " ".join(_WORD.findall(name.replace("'", "").replace("’", "")))


def names(quotation: str, place: str) -> bool:
    """Whether the quotation holds the place's name as whole words, as "d'Arles" holds Arles."""
    words, wanted = (fold(re.sub("['’]", " ", text)) for text in (quotation, place))
    return bool(wanted) and f" {wanted} " in f" {words} "
