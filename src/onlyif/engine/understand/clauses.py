"""With no model, a value is taken only from a clause whose every word is accounted for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from onlyif.engine.dates import find_date, find_time, without_moments
from onlyif.engine.understand.acts import Situation
from onlyif.engine.values import is_number, readings_of, schema_at
from onlyif.engine.words import NEGATION, fold, yes_or_no
from onlyif.flow.flows import Flow
from onlyif.flow.state import FieldSpec

_HARMLESS = frozenset(
    """i i'm i'd i'll me my
    we let's you it it's its this that is was am are be a an the to for from of on at in with or
    please thanks thank hi hello hey good morning ok okay yes sure fine great works want need like would could
    can do have anything any what how about around make change actually sorry oops instead mean meant now also
    too another just number id here spent come attached $ € £ dollars euros pounds""".split()  # noqa: SIM905
)
# The open question's words and the flow's own are harmless too, but never these.
_NEVER = frozenset("before after next last than until except without if when unless".split())  # noqa: SIM905
CORRECTS = re.compile(
    r"\b(?:sorry|actually|meant?|instead|oops|wait|correction|typo|wrong|make|change)\b|^no\b"
)
# These announce a correction, if a value follows. Otherwise they are an objection.
_LEAD_IN = re.compile(r"[\s.,:;!]*(?:no|(?:no )?wait|correction|typo|wrong(?: \w+)?)?[\s.,:;!]*", re.I)
# "But" ends a clause only after a comma or a yes: "any day but Friday" is one.
_BOUNDARY = re.compile(
    r"[;!?]+|[.,:](?= |$)(?! \d{4}\b)|\b(?:and|then|so)\b|(?:(?<=[,.] )|(?<=yes )|(?<=ok ))but\b", re.I
)


def clauses_in(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. It keeps its own punctuation."""
    start = 0
    for found in _BOUNDARY.finditer(text):
        yield start, found.start() if found[0].isalpha() else found.end()
        start = found.end()
    yield start, len(text)


@dataclass
class Found:
    """What some clauses about one flow hold."""

    changes: dict[str, Any] = field(default_factory=dict)
    verdicts: list[bool] = field(default_factory=list)
    # The clauses that were not understood.
    leftover: list[str] = field(default_factory=list)
    # A value came from a question, or from an author's function, whose reading cannot be checked.
    doubtful: bool = False


def read_clauses(situation: Situation, flow: Flow, text: str) -> Found:
    own = flow is situation.flow
    asked = situation.request.question.name if own and situation.request.question else None
    specs = [spec for spec in flow.fields.values() if spec.extractable]
    matches, masked = _matches(specs, text, asked)
    for other in situation.entry.family.values():
        if other.trigger:
            masked = re.sub(rf"(?:{other.trigger.pattern})\w*", _blank, masked, flags=re.I)
    moments = _moment_fields(specs, asked)
    if own and (path := situation.asked_field) and "." in path:
        form = schema_at(flow, path).get("format")
        moments |= {form: path} if form in ("date", "time") else {}
    number = situation.asked_field if own and asked not in situation.request.offers else None
    number = number if number and is_number(schema_at(flow, number)) else None
    # "Me and 3" is not 3.
    number = None if re.search(r"\band\b", text, re.I) else number
    harmless = _harmless(situation, flow)

    found, values, timed, lead_in = Found(), dict[str, list[Any]](), list[str](), list[str]()
    for start, end in clauses_in(masked):
        clause, rest = text[start:end].strip(), masked[start:end]
        here = [(name, value) for at, name, value in matches if start <= at < end]
        if not here and (verdict := yes_or_no(rest)) is not None:
            found.verdicts.append(verdict)
            lead_in += [] if verdict or start == 0 else [clause]
            continue
        if not here and _LEAD_IN.fullmatch(rest):
            lead_in += [clause] if fold(rest) else []
            continue
        rest = re.sub(r"^\W*no(?= (?:it|i\b))", "", rest, flags=re.I)
        vouched = [
            (name, value) for name, value in _vouched(specs, clause, situation) if name not in dict(here)
        ]
        for name, value in vouched:
            values.setdefault(name, []).append(value)
            rest = re.sub(re.escape(str(value)), " ", rest, flags=re.I)
        if number and len(digits := re.findall(r"-?[.,]?\d+(?:[., ]\d+)*", rest)) == 1:
            here += [(number, str(value)) for value in readings_of(digits[0], flow.locale)[:1]]
            rest = rest.replace(digits[0], " ") if here else rest
        # A number on its own is an hour only after a date, or in answer to "what time?".
        bare = fold(rest).isdecimal() and not timed and asked != moments.get("time")
        words = without_moments(rest, "date" in moments, "time" in moments and not bare)
        has_moment = fold(words) != fold(rest)
        if set(fold(words).split()) <= harmless:
            for name, value in here:
                values.setdefault(name, []).append(value)
            timed += [rest.strip(" ,.?!")] if has_moment else []
            found.doubtful |= "?" in clause and bool(here or has_moment or vouched)
            found.leftover += [clause] if "?" in clause and rest == text[start:end] and not has_moment else []
        elif vouched and not (here or has_moment):
            found.doubtful = True
        else:
            found.leftover.append(clause)
        lead_in = [] if here or has_moment or vouched else lead_in
    found.leftover += lead_in

    found.changes = {name: _one(flow, name, given) for name, given in values.items()}
    for form, name in moments.items() if timed else ():
        try:
            value = (
                find_date(", ".join(timed), situation.now) if form == "date" else find_time(", ".join(timed))
            )
        except ValueError as error:
            found.changes[name] = error
        else:
            found.changes |= {} if value is None else {name: value}
    return found


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _matches(specs: list[FieldSpec], text: str, asked: str | None) -> tuple[list[tuple[int, str, str]], str]:
    """Each `Reads` pattern's values with their places, and the text with those matches blanked out."""
    matches, masked = list[tuple[int, str, str]](), text
    reads = [(spec.name, spec.reads) for spec in specs if spec.reads]

    def take(name: str, found: re.Match[str]) -> None:
        nonlocal masked
        matches.append((found.start(), name, next(filter(None, found.groups()), found[0])))
        masked = masked[: found.start()] + _blank(found) + masked[found.end() :]

    for name, how in reads:
        for found in how.how.finditer(text) if isinstance(how.how, re.Pattern) else ():
            take(name, found)
    # A loose pattern gets what is left. Unless its field was asked for, it finds only a number, and only
    # beside a correction, a "what about" or a labelled one.
    for name, how in reads:
        near = CORRECTS.search(fold(text)) or re.search(r"\b(?:what|how) about\b", fold(text))
        is_near = near or any(name == other for _, other, _ in matches)
        for found in list(how.asked.finditer(masked)) if how.asked else ():
            if (
                set(fold(found[0]).split()) - _HARMLESS
                if name == asked
                else is_near and re.search(r"\d", found[0])
            ):
                take(name, found)
    return matches, masked


def _vouched(specs: list[FieldSpec], clause: str, situation: Situation) -> Iterator[tuple[str, Any]]:
    for spec in specs:
        if spec.reads and callable(spec.reads.how):
            try:
                value = spec.reads.how(clause, situation.now)
            except ValueError as error:
                value = error
            if value is not None:
                yield spec.name, value


def _moment_fields(specs: list[FieldSpec], asked: str | None) -> dict[str, str]:
    """Which field a date goes to, and which a time: the one asked for, or else the only one."""
    fields = {}
    for form in ("date", "time"):
        names = [spec.name for spec in specs if spec.schema.get("format") == form and not spec.reads]
        with suppress(ValueError):
            [fields[form]] = [asked] if asked and asked in names else names
    return fields


def _harmless(situation: Situation, flow: Flow) -> frozenset[str]:
    own = fold(" ".join([flow.about, situation.question_wording, *flow.fields]).replace("_", " "))
    return _HARMLESS | (frozenset(NEGATION.sub("", own).split()) - _NEVER)


def _one(flow: Flow, path: str, values: list[Any]) -> Any:
    different = list({fold(value): value for value in values}.values())
    if schema_at(flow, path).get("type") == "array":
        return [item for value in different for item in (value if isinstance(value, list) else [value])]
    if len(different) > 1:
        return ValueError(f"I saw both {different[0]} and {different[1]}, and need one at a time")
    return different[0]
