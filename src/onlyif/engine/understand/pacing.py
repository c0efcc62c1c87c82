"""English messages that ask for time, or for the question once more."""

import re

from onlyif.engine.understand.acts import NeedsTime, Situation, WantsRepeat
from onlyif.engine.understand.choices import fitting
from onlyif.engine.words import fold

_FILLER = r"(?:ok|okay|alright|all right|right|sure|yes|sorry|please|thanks|um+|uh|hm+|oh|and|so)"
_WHILE = (
    r"(?:a|one|1|a few|a couple of|two|2|five|5) (?:more )?(?:moment|mo|minute|min|sec|second|bit|tick)s?"
)
# These answer no question, as "five minutes" or "will do" might.
_HOLD = (
    rf"(?:(?:wait|hold on|hang on|hold please)(?: {_WHILE})?|(?:give me|gimme) {_WHILE}"
    r"|(?:just )?(?:a|one) (?:moment|mo|sec)|just a (?:minute|second)|bear with me|brb|be right back"
    r"|(?:let me|lemme) (?:check|see|look|find)(?: (?:it|that|this))?)"
)
_DOING_IT = (
    rf"(?:{_HOLD}|(?:just |give it |i need )?{_WHILE}|on it|will do"
    r"|almost (?:there|done)|nearly (?:there|done)"
    r"|(?:let me|lemme|i'll|i will) (?:try|check|see|look|do|find|get)(?: (?:it|that|this))?(?: now)?)"
)
# Only verbs of passing states: "it's working" and "it's blinking" are reports.
_PASSING = (
    r"(?:restarting|rebooting|resetting|booting(?: up)?|starting(?: up)?|loading|updating|installing"
    r"|downloading|connecting|reconnecting|(?:turning|powering|switching|coming)(?: back)? (?:on|off|up)"
    r"|shutting down|waiting|checking|looking|trying|doing|working on|unplugging)"
)
_UNDER_WAY = (
    r"(?:(?:it's|its|it is|i'm|im|i am|(?:(?:the|my) )?\w+(?:'s| is)) )?(?:(?:still|just|now) )?"
    rf"{_PASSING}(?: (?:it|that|this))?(?: (?:right )?now)?"
)
_REPEAT = (
    r"(?:(?:(?:can|could|would|will) you (?:please )?)?"
    r"(?:repeat (?:that|it|this|please|the (?:last )?(?:step|question|instruction)s?)(?: again)?"
    r"|(?:say|send|explain|tell me)(?: (?:that|it|this))? (?:again|once more|one more time))"
    r"|(?:can|could) you repeat|come again|pardon|one more time|what was that(?: again)?|what did you say"
    r"|what (?:do i|should i|did i|was i|am i) (?:(?:have|need|supposed|meant) to )?do(?: again)?"
    r"|what (?:was|were) the (?:step|question|instruction)s?(?: again)?|i (?:didn't catch|missed) that)"
)


def _is_only(phrases: str, text: str) -> bool:
    words = fold(text)
    pattern = rf"(?:{_FILLER} ){{0,3}}{phrases}(?: (?:{_FILLER}|{phrases})){{0,3}}"
    return len(words) < 120 and bool(re.fullmatch(pattern, words))


def pacing(situation: Situation, text: str, may_be_report: bool) -> NeedsTime | WantsRepeat | None:
    """Words that fit one of the choices are left to be read as that choice.

    With `may_be_report`, so are words like "it's still loading", which a model can tell from a delay.
    """
    question = situation.question
    if question is None or fitting(text, situation.request.offers.get(question.name, [])):
        return None
    if _is_only(_REPEAT, text):
        return WantsRepeat()
    delays = _DOING_IT if may_be_report else f"(?:{_DOING_IT}|{_UNDER_WAY})"
    return NeedsTime() if _is_only(delays if question.instruction else _HOLD, text) else None
