"""Comparing what people type, and the few English words that the engine knows by itself."""

import re
import unicodedata

_YES = (
    r"(?:y|yes|yea|yeah|yep|yup|sure|ok|okay|true|correct|(?:i )?confirm|confirmed|go ahead|(?:please )?do it"
    r"|absolutely|definitely|of course|al(?:l )?right|fine|perfect|great|sim|si|oui|ja"
    r"|(?:that|it|this) (?:works|will (?:do|work))(?: for me)?|i (?:will|do|would)|it is"
    r"|(?:(?:that|it)(?:'s| is| would be| sounds)|sounds|looks)"
    r" (?:right|fine|good|great|correct|perfect|ideal))"
)
# These accept a proposal. Said to "Is it broken?", they mean the opposite of yes.
_APPROVAL = re.compile(r"\b(?:works?|will do|fine|good|great|perfect|ideal|al(?:l )?right)\b")
_REFUSING_WORDS = frozenset(
    """n no nope nah not never don't dont do cannot can't won't stop wait cancel hold on off mind
    nevermind changed my yet now i it that this want agree proceed go ahead confirm please thanks thank you
    way""".split()  # noqa: SIM905
)
_THUMBS_DOWN = "[👎❌🚫⛔🙅]"
_NO = r"(?:n|no|nope|nah|false|nao|non|nein)"
_LEAD = r"(?:no|oh|please|actually)"
_STOP = r"(?:wait|stop|cancel|hold (?:on|off)|not yet)"
_POLITE = r"(?:please|thanks|thank you|and|then|also)"
_NEGATION = r"(?:no|nope|nah|not|never|cannot|dont|\w+n't|nao|non|nein|nicht|pas)"
NEGATION = re.compile(rf"\b{_NEGATION}\b")
# These hold a negation, and refuse nothing.
_AGREEABLE = re.compile(
    r"\b(?:no (?:problems?|worries|doubt|longer|changes?|objections?|other|more)|why not|don't (?:mind|care)"
    r"|can't wait|pourquoi pas|pas de probleme|no hay problema|nao ha problema)\b"
)
_REFUSAL = re.compile(
    rf"{_THUMBS_DOWN}|^(?:{_NO}|stop|wait|never ?mind)\b"
    r"|\b(?:hold (?:on|off)|changed my mind|not (?:yet|now))\b"
    rf"|\b{_NEGATION} (?:{_YES}|proceed|agree|(?:\w+ )?(?:it|that|this)$)\b"
)
# A run of letters in a script that puts no space between words: Thai, Lao, Burmese, Khmer, kana and Han.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]+")


def plain(text: object) -> str:
    """Text without differences of case or spacing, and without a final stop. Every other character counts."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).replace("’", "'").casefold().split()).rstrip(
        ".!"
    )


def ascii_digits(text: str) -> str:
    """The digits of any script as 0 to 9, and Arabic's decimal and thousands marks as a point and a comma."""
    marks = {"\u066b": ".", "\u066c": ","}
    return re.sub(r"[^\D0-9]|[\u066b\u066c]", lambda at: marks.get(at[0]) or str(int(at[0])), text)


def fold(text: object) -> str:
    """Words without case, accents or punctuation. A sign or an emoji stays, since it can change the sense."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", plain(text)) if not unicodedata.combining(c))
    return " ".join(
        re.findall(r"""(?:(?<!\w)-(?=\d))?[\w']+(?:[-+#]+(?!\w))?|[^\w\s.,;:!?()"#/-]""", letters)
    )


def yes_or_no(text: str) -> bool | None:
    """Only for a text that says nothing else: 'yes, but', 'yes?' and 'ok :(' are neither."""
    if re.fullmatch(r"[\w\s',.!]+", plain(text)) and ".." not in text:
        for verdict, words in ((True, _YES), (False, _NO)):
            if re.fullmatch(rf"{words}(?: {words}| {_POLITE}){{0,5}}", fold(text)):
                return verdict
    return None


def only_approves(text: str) -> bool:
    """Whether its yes is one like "it works" or "fine", which answers only a confirmation."""
    words = fold(text)
    return bool(_APPROVAL.search(words)) and ("work" in words or not plainly_agrees(text))


def true_or_false(text: str) -> bool | None:
    """A plain yes or no to a question of fact."""
    verdict = yes_or_no(text)
    return None if verdict and only_approves(text) else verdict


def is_english(language: str | None) -> bool:
    return language is None or language.partition("-")[0] == "en"


def refuses_in(language: str | None, text: str) -> bool:
    """English words decide only about English: "no" is Portuguese for "in the".

    The language is a model's report, so a message with nothing but English refusal in it refuses in any.
    """
    is_all_english = set(re.findall(r"[\w']+", fold(text))) <= _REFUSING_WORDS
    if is_english(language) or is_all_english:
        return plainly_refuses(text)
    return bool(re.search(_THUMBS_DOWN, text))


def may_object(text: str) -> bool:
    """Whether a message that is no answer may be meant to stop something."""
    calls_off = re.search(r"\b(?:cancel|stop|wait|withdraw|forget|hold on|not yet)\b", fold(text))
    return plainly_refuses(text) or bool(calls_off and not plainly_agrees(text))


def forbids(text: str) -> bool:
    """Whether it opens as "wait, don't ship it" does. "Don't know" and "don't drop it" forbid nothing."""
    harmless = r"(?:drop|cancel|stop|withdraw|worry|mind|know|have|see|think|remember|understand|forget)\b"
    return bool(re.match(rf"(?:(?:{_LEAD}|{_STOP}) )*(?:don't|dont|do not) (?!{harmless})\w", fold(text)))


def says_stop(text: str) -> bool:
    """Whether it opens by calling something off: "no, wait" and "don't ship it" do, "no, that's all" not."""
    return forbids(text) or bool(re.match(rf"(?:{_LEAD} )*{_STOP}\b", fold(text)))


def may_withdraw(text: str) -> bool:
    """Whether words that no model has read may call a request off."""
    calls_off = r"\b(?:cancel|stop|withdraw|never ?mind|forget it|changed my mind|(?:don't|do not) want)\b"
    return bool(re.search(calls_off, fold(text)))


def wants_another(text: str) -> bool:
    return bool(re.search(r"\b(?:another|a second|one more)\b", fold(text)))


def plainly_agrees(text: str) -> bool:
    """Whether a message opens with a yes and sets no condition."""
    opens = re.match(r"(?:yes|yeah|yep|i confirm|go ahead)\b", words := fold(text))
    return bool(opens) and "?" not in text and not re.search(r"\b(?:but|if|unless|provided|only)\b", words)


def plainly_refuses(text: str) -> bool:
    """Whether a message says no, whatever a model made of it. A negation counts unless a yes leads."""
    words = " ".join(_AGREEABLE.sub("", fold(text)).split())
    agrees = re.match(rf"{_YES}\b(?! (?:not|never)\b|'t)", words) or re.search(
        r"\b(?:yes|go ahead|proceed)\b", words
    )
    return bool(_REFUSAL.search(words) or (NEGATION.search(words) and not agrees))
