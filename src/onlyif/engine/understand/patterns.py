"""Reading a message when no model is configured: by triggers, `Reads` patterns and types, in English."""

import re
from typing import Any

from onlyif import limits
from onlyif.engine.dates import is_only_a_moment
from onlyif.engine.records import Offer
from onlyif.engine.respond import knowledge
from onlyif.engine.understand.acts import (
    Act,
    Ask,
    Goodbye,
    Person,
    Query,
    Reading,
    Situation,
    Unclear,
    Values,
    Verdict,
    Withdraw,
)
from onlyif.engine.understand.choices import described, several
from onlyif.engine.understand.clauses import CORRECTS, Found, clauses_in, read_clauses
from onlyif.engine.understand.exact import CANCEL, GIVES_UP, WANTS_PERSON, is_code
from onlyif.engine.values import is_number, root, schema_at, value_at
from onlyif.engine.words import NEGATION, fold, may_object, only_approves, wants_another, yes_or_no
from onlyif.flow.flows import Flow

_ANOTHER = re.compile(r"\b(?:another|other|second|also|too|as well)\b")
_HOW_IT_STANDS = re.compile(
    r"(?:how(?:'s| is| are| does| long)|where(?:'s| is) (?:my|it)|when will|any (?:news|updates?)"
    r"|is there (?:any )?news|(?:what(?:'s| is) the )?status)\b\D*$"
)
_QUESTION = re.compile(r"(?:where|when|why|who|what|how|status|any news)\b|.*\?$", re.I)
# At a confirmation, "yes, if it is free" asks whether it is.
_CONDITION = re.compile(r"\b(?:if|as long as|provided|unless)\b")
# It asks about something, where "can I" or "is there a way to" asks for it.
_ASKS_ABOUT = re.compile(
    r"(?:(?:is|are) there(?! (?:a|any) (?:way|chance))|is it(?! (?:possible|ok|okay))"
    r"|what(?! about)|why|how (?:much|many|long|late)|does|do (?:you|i)"
    r"|(?:will|would) (?:i|it cost|there)|am i|if(?! possible))\b"
)
_STALLS = re.compile(
    r"(?:wait|hold on|hang on|(?:just |wait )?(?:a|one) (?:moment|minute|sec|second)"
    r"|h+m+|u+m+|help)(?: please)?"
)
_NOTHING = re.compile(r"(?:none|nothing|nobody|no one|n a)(?: of them| at all)?(?: thanks| thank you)?")


def by_pattern(situation: Situation, text: str) -> Reading:
    text, words = " ".join(text.split()), fold(text)
    if _wants_person(text):
        return _reading([Person()])
    agrees = situation.confirming and _agrees_in_own_words(situation.flow, text)
    triggers = [flow.trigger for flow in situation.entry.family.values() if flow.trigger]
    underway = situation.request.is_open and situation.request.status != "idle"
    if CANCEL.fullmatch(words) and not agrees and (underway or not any(one.search(text) for one in triggers)):
        return _reading([Withdraw()])
    if not agrees and "?" not in text and (chosen := _described(situation, text)):
        return _reading([chosen])

    # A message that is just a code, such as an order number, needs no label.
    coded = [
        name for name, spec in situation.flow.fields.items() if spec.reads and is_code(situation, name, text)
    ]
    if len(coded) == 1 and situation.asked_field not in situation.request.offers:
        return _reading([Values({coded[0]: text})])

    lead, asks, parts = _by_request(situation, text)
    leftover = [clause for part in parts for clause in part.leftover]
    questions = [
        clause
        for clause in leftover
        if _QUESTION.match(clause) or (situation.confirming and _CONDITION.search(fold(clause)))
    ]
    said = any(part.changes for part in parts)
    if not (said or questions or any(ask.number is None for ask in asks)) and situation.asked_field:
        lead.changes = _whole_answer(situation, situation.asked_field, text, lead)
        # "Don't send it" is a poor address, though "it doesn't fit" is a good reason.
        lead.doubtful |= may_object(text)
        leftover, said = [] if lead.changes else leftover, bool(lead.changes)
    source = situation.flow if situation.flow.knowledge else situation.entry
    answerable = [
        one for one in questions if knowledge.by_heading(source, one) or _HOW_IT_STANDS.match(fold(one))
    ]
    leftover = [one for one in leftover if one not in answerable]

    stored = situation.request.state if situation.request.is_open else {}
    withheld = [path for path in lead.changes if leftover and value_at(stored, path) not in (None, [])]
    changes = {path: value for path, value in lead.changes.items() if path not in withheld}
    acts: list[Act] = [Withdraw()] if "instead" in words.split() and any(not a.number for a in asks) else []
    acts.append(Values(changes, "correction" if CORRECTS.search(words) and said else "answer"))
    verdicts = lead.verdicts + [True] * agrees
    if verdicts[:1] == [False] and not situation.asked_field:
        acts.append(Verdict(False))
    elif verdicts and all(verdicts) and not (leftover or questions or _hedges(situation, text)):
        acts.append(Verdict(True))
    acts += [*asks, *map(Query, questions)]
    if re.search(r"\b(?:good)?bye$", words):
        acts.append(Goodbye())
    elif withheld or (set(leftover) - set(questions) and not (said or any(not a.number for a in asks))):
        acts += [Unclear()] if situation.request.is_open or not words.startswith("thank") else []
    return _reading(acts, bool(leftover) or any(part.doubtful for part in parts))


def _reading(acts: list[Act], doubtful: bool = False) -> Reading:
    return Reading(acts, "pattern (no model)", doubtful=doubtful)


def _wants_person(text: str) -> bool:
    """A negation counts only just before the wish: "it doesn't work, get me a person" is a wish."""
    for start, end in clauses_in(text):
        words = re.sub(r"^no (?!need)", "", fold(text[start:end]))
        wish = WANTS_PERSON.search(words)
        if wish and not NEGATION.search(" ".join(words[: wish.start()].split()[-4:])):
            return True
    return False


def _agrees_in_own_words(flow: Flow, text: str) -> bool:
    """At a confirmation, "book it" and "yes, cancel it" are a yes to the flow that books or cancels."""
    if not (flow.trigger and (verb := flow.trigger.search(text))):
        return False
    before, rest = text[: verb.start()], re.fullmatch(r"\w*( it\b)?(.*)", text[verb.end() :], re.I)
    return bool(rest and (rest[1] or yes_or_no(before)) and yes_or_no(f"{before} yes {rest[2]}"))


def _hedges(situation: Situation, text: str) -> bool:
    """A "but", a question mark, a wish to change it, or another flow's verb for "it", unsays a yes."""
    others = [flow.trigger for flow in situation.entry.family.values() if flow is not situation.flow]
    verbs = "".join(rf"|(?:{trigger.pattern})\w* (?:it|that)\b" for trigger in others if trigger)
    return bool(re.search(rf"\?|\bbut\b{verbs}", text, re.I) or CORRECTS.search(fold(text)))


def _by_request(situation: Situation, text: str) -> tuple[Found, list[Ask], list[Found]]:
    """A clause with a trigger starts a request, which owns the words up to the next such clause.

    Gives what is said of the request in focus, the requests, and every part's findings.
    """
    request = situation.request
    underway = request.status in ("queued", "active") and not _ANOTHER.search(fold(text))
    starts: list[tuple[int, Flow]] = []
    asks: list[Ask] = []
    for start, end in clauses_in(text):
        clause = text[start:end]
        verbs = [(f.trigger.search(clause), f) for f in situation.entry.family.values() if f.trigger]
        verb, flow = min(((v, f) for v, f in verbs if v), key=lambda at: at[0].start(), default=(None, None))
        if not (verb and flow):
            continue
        # A negation inside the trigger, as in "no signal", is part of what is asked for.
        if NEGATION.search(fold(verb.re.sub(" ", clause))):
            continue
        is_question = "?" in clause or ("?" in text[end:] and fold(clause).startswith("if "))
        if _ASKS_ABOUT.match(fold(clause)) and (is_question or " if " in f"{fold(clause[: verb.start()])} "):
            continue
        # While a request is under way, its own verb and "move it" are about that request.
        if underway and flow is situation.flow:
            asks = [Ask(flow.name, number=request.number)]
        elif not (underway and re.match(r"\w* (?:it|that)\b", clause[verb.end() :], re.I)):
            starts.append((start, flow))
    starts = starts[: limits.OPEN_REQUESTS]
    cuts = [start for start, _ in starts] + [len(text)]
    parts = [read_clauses(situation, situation.flow, text[: cuts[0]])]
    for (start, flow), end in zip(starts, cuts[1:], strict=True):
        parts.append(part := read_clauses(situation, flow, text[start:end]))
        # A verb said twice is one request, unless the two disagree on a value.
        new = [ask for ask in asks if ask.flow == flow.name and ask.number is None]
        if same := [ask for ask in new if ask.changes | part.changes == part.changes | ask.changes]:
            same[0].changes.update(part.changes)
        else:
            asks.append(Ask(flow.name, dict(part.changes), another=wants_another(text)))
    return parts[0], asks, parts


def _described(situation: Situation, text: str) -> Values | None:
    """A choice for the open question; else a correction, if it fits only one of the earlier offers."""
    request, asked = situation.request, situation.asked_field

    def choose(path: str) -> Any:
        many = schema_at(situation.flow, path).get("type") == "array"
        return (
            several(text, request.offers[path], described) if many else described(text, request.offers[path])
        )

    # "Friday at 10" is a wish, even if some label holds both words.
    takes_time = any(spec.schema.get("format") == "time" for spec in situation.flow.fields.values())
    if takes_time and is_only_a_moment(text) and re.search(r"\d", text):
        return None
    if asked in request.offers and asked and (picked := choose(asked)) is not None:
        return Values({asked: picked})
    if asked or not request.is_open or (request.question and not situation.question):
        return None
    changes = {path: picked for path in request.offers if (picked := choose(path)) is not None}
    if len(changes) != 1:
        return None
    [(path, picked)] = changes.items()
    if isinstance(picked, list) and _ANOTHER.search(fold(text)):
        before = value_at(request.state, path) or []
        changes[path] = before + [value for value in picked if value not in before]
    return Values(changes, "correction")


def _whole_answer(situation: Situation, path: str, text: str, found: Found) -> dict[str, Any]:
    """The whole message as the open question's answer, when no clause held a value."""
    schema, spec = schema_at(situation.flow, path), situation.flow.fields[root(path)]
    if schema.get("type") == "boolean":
        if len(set(found.verdicts)) != 1 or found.leftover or (found.verdicts[0] and only_approves(text)):
            return {}
        return {path: found.verdicts[0]}
    if _STALLS.fullmatch(fold(text)) or re.match(rf"{GIVES_UP}\b", fold(text)):
        return {}
    if schema.get("type") == "array" and _NOTHING.fullmatch(fold(text)):
        return {path: []}
    if path in situation.request.offers:
        # A small number that was not exact is no choice's, or could be two.
        return {} if re.fullmatch(r"\d{1,3}\W*", text) else {path: text}
    if not spec.extractable or yes_or_no(text) is not None or (spec.reads and spec.reads.asked):
        return {}
    if "enum" in schema:
        return {path: described(text, [Offer(value=one, label=str(one)) for one in schema["enum"]]) or text}
    return {} if is_number(schema) and re.search(r"\d", text) else {path: text}
