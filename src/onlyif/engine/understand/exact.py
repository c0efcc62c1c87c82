"""A message that is nothing but an answer, and can mean only one thing, needs no model."""

import re
from functools import cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from onlyif.engine.understand.acts import Goodbye, Reading, Situation, Unclear, Values, Verdict
from onlyif.engine.understand.choices import named, several, sole_choice
from onlyif.engine.values import accept, is_number, readings_of, root, schema_at, value_at, with_room
from onlyif.engine.words import fold, plain, true_or_false, yes_or_no

_COURTESY = re.compile(
    r"(?: ?\b(?:hi|hello|hey|there|good (?:morning|afternoon|evening)|thanks|thank you|thx|so much|very much"
    r"|a lot|great|perfect|(?:good)?bye|that's all)){1,5}"
)
_PERSON = r"(?:human|person|agent|operator|representative|someone|somebody|manager)"
WANTS_PERSON = re.compile(
    rf"\b(?:talk|speak|chat|connect|transfer|get|give|have|want|need|like|ask for|reach|call|put me through)"
    rf"(?: (?:to|with|me|an?|real|live|the|your))* {_PERSON}\b|^(?:an? )?(?:real )?{_PERSON}(?: please)?$"
    rf"|\b{_PERSON} (?:\w+ )?(?:i (?:can|could)|to) (?:talk|speak|chat) (?:to|with)\b"
    rf"|^is (?:there )?(?:an? )?(?:real |live )?{_PERSON}(?: there| available)?$"
)
GIVES_UP = r"(?:(?:oh|ah|ok|okay|no|actually|sorry) ){0,2}(?:never ?mind|nvm|forget (?:about )?it)"
# Why a request is no longer needed. Other words beside "never mind" may be a correction, or "go on".
_SOLVED = (
    r"(?:(?:it|that|everything|all|(?:the|my) \w+)(?:'s| is| has| seems(?: to be)?)? |its )?(?:all |now )?"
    r"(?:works|worked|working|fixed(?: itself)?|sorted(?: itself out)?|solved|fine|good"
    r"|(?:came |come )?back(?: on)?)"
    r"(?: fine)?(?: again)?(?: now)?"
    r"|i(?:'ve| have)? (?:fixed|sorted|solved|found) it(?: myself)?|i(?:'ve| have)? changed my mind"
    r"|i (?:don't|do not|no longer) need (?:it|that|this)(?: any ?more| now)?|no need|thanks|thank you"
)
CANCEL = re.compile(
    r"(?:(?:please|no|actually|let's|i want to) )?"
    r"(?:cancel|stop|never ?mind|forget it|start (?:over|again)|restart)(?: (?:it|that|this))?(?: please)?"
    rf"|(?:(?:{_SOLVED}) (?:so )?){{0,2}}{GIVES_UP}(?: (?:{_SOLVED})){{0,3}}"
)
ANOTHER_ONE = re.compile(r"(?:yes )?(?:i (?:do )?want |i'd like )?(?:another|a second)(?: one)?(?: please)?")


def exact(situation: Situation, text: str) -> Reading | None:
    verdict, words, request = yes_or_no(text), fold(text), situation.request
    if situation.confirming and situation.question:
        if verdict is not None:
            return Reading([Verdict(verdict)])
        # At "Shall I cancel it?", "cancel" could be a yes or a way out.
        if (
            CANCEL.fullmatch(words)
            and words.removesuffix(" please") in fold(situation.question_wording).split()
        ):
            return Reading([Unclear("yes_or_no")])
    if path := situation.asked_field:
        if (value := _answer(situation, path, text)) is not None:
            return Reading([Values({path: value})])
        if verdict and situation.question and sole_choice(request, situation.question):
            return Reading([Verdict(True)])
    elif verdict is not None and (request.question or request.status != "idle"):
        return Reading([Verdict(verdict)])
    if not text or _COURTESY.fullmatch(words):
        return Reading([Goodbye()] if "bye" in words else [])
    return None


def _answer(situation: Situation, path: str, text: str) -> Any:
    schema = schema_at(situation.flow, path)
    if offers := situation.request.offers.get(path):
        picked = several(text, offers, named) if schema.get("type") == "array" else named(text, offers)
        if picked is not None or schema.get("type") != "boolean":
            return picked
    if schema.get("type") == "boolean":
        return true_or_false(text)
    if "enum" in schema:
        return next((option for option in schema["enum"] if plain(option) == plain(text)), None)
    if is_number(schema):
        numbers = readings_of(text, situation.flow.locale) if re.fullmatch(r"-?\d[\d.,]*", text) else []
        return str(numbers[0]) if len(numbers) == 1 else None
    if schema.get("format"):
        fits = re.fullmatch(r"\d{4}-\d\d-\d\d(?:T[\d:+-]+)?|(?:0\d|1[3-9]|2[0-3]):\d\d(?::\d\d)?", text)
        return text if fits and _accepted(situation, path, text) is not None else None
    return text if is_code(situation, path, text) else None


def is_code(situation: Situation, path: str, text: str) -> bool:
    """Whether the text fits the field's pattern, and that allows no space: a sentence may say anything."""
    schema = schema_at(situation.flow, path)
    if "pattern" not in schema or " " in plain(text) or _is_about_the_dialogue(text):
        return False
    value = _accepted(situation, path, text)
    if not isinstance(value, str) or len(value) > 200:
        return False
    spaced = (f"{value[:n]} {value[n:]}" for n in range(len(value) + 1))
    return not any(map(_matcher(schema["pattern"]).isinstance_python, spaced))


@cache
def _matcher(pattern: str) -> SchemaValidator:
    """Pydantic's own engine, or for a pattern that only Python's takes, that one."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="python-re"))


def _is_about_the_dialogue(text: str) -> bool:
    words = fold(text)
    said = CANCEL.fullmatch(words) or WANTS_PERSON.search(words) or _COURTESY.fullmatch(words)
    return bool(said) or words == "help" or "?" in text or yes_or_no(text) is not None


def _accepted(situation: Situation, path: str, text: str) -> Any:
    """The value that the field would hold, or None if it would refuse the text."""
    if not situation.flow.fields[root(path)].extractable:
        return None
    try:
        state = with_room(situation.flow, situation.request.state, path)
        return value_at(accept(situation.flow, state, path, text, situation.now), path)
    except ValueError:
        return None
