"""Emoji that a service sends by name, such as :-1:, as the characters that the sender saw."""

import re
import unicodedata

# Those that say yes or no, or that would be read as a number. Most others go by their Unicode names.
_NAMED = {
    "+1": "👍",
    "thumbsup": "👍",
    "ok_hand": "👌",
    "white_check_mark": "✅",
    "heavy_check_mark": "✔",
    "-1": "👎",
    "thumbsdown": "👎",
    "x": "❌",
    "negative_squared_cross_mark": "❌",
    "heavy_multiplication_x": "❌",
    "no_good": "🙅",
    "man-gesturing-no": "🙅",
    "woman-gesturing-no": "🙅",
    "100": "💯",
    "1234": "🔢",
    "smile": "😄",
    "pray": "🙏",
    "wave": "👋",
}
_CODE = re.compile(r"(?<!\d):([a-z0-9_+-]+):(?::skin-tone-\d:)?|:([a-z+-][a-z0-9_+-]*):(?::skin-tone-\d:)?")


def with_emoji(text: str) -> str:
    """A name that is not known, such as that of a workspace's own emoji, stays as it is."""
    return _CODE.sub(lambda found: _character(found[1] or found[2]) or found[0], text)


def _character(name: str) -> str | None:
    try:
        found = _NAMED.get(name) or unicodedata.lookup(name.replace("_", " "))
    except KeyError:
        return None
    return found if unicodedata.category(found[0]) == "So" else None
