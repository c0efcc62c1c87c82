"""A model's answer is sent only if code has filled in, or can find, every number in it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from onlyif.engine.respond.facts import LINK, UNIT, evened, facts_in, known_from
from onlyif.engine.respond.locale import decimal_mark, show, tag
from onlyif.engine.respond.times import NOON, clear_times, possible_times
from onlyif.flow.flows import Flow
from onlyif.flow.state import Money

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# A code or a size, such as W2378156, i7, 64GB or 13-inch, names something, and is no amount.
_CODE = re.compile(
    rf"(?<![\w$€£¥₹])(?!(?:usd|eur|gbp)\d)[^\W\d]+-?\d\w*(?:[.,:]\d\w*)*"
    rf"|(?<![\w$€£¥₹.,])(?<![$€£¥₹] )\d+(?:\.\d+)?-?(?!{UNIT}|k\b)[^\W\d]+\b(?! ?{UNIT})",
    re.I,
)
# A link is checked whole, with any code in it.
_LINK_OR_CODE = re.compile(f"{LINK}|{_CODE.pattern}", re.I)


class Ungrounded(Exception):
    """Says what the model must mend."""


def without_links(text: str) -> str:
    return re.sub(LINK, " ", evened(text))


def _check_facts(text: str, sources: str, message: str, flow: Flow, language: str) -> None:
    pages_mark, own_mark = decimal_mark(flow), decimal_mark(flow, language)
    known = known_from(sources, pages_mark, flow.locale) | known_from(message, own_mark, flow.locale)
    for fact in facts_in(text, own_mark):
        if (fact.unit, fact.value) in known:
            continue
        if any((one.unit, one.value) in known for one in facts_in(fact.at[0], pages_mark)):
            raise Ungrounded(
                f"{fact.at[0]!r} is another amount in the language {language!r}. "
                f"Write it with no thousands mark, and with {own_mark!r} before any decimals."
            )
        raise Ungrounded(f"{fact.at[0]!r} is not in the knowledge. Use a placeholder, or leave it out.")
    times = possible_times(f"{sources}\n{message}")
    for minutes, written in clear_times(text):
        if minutes not in times and (minutes + NOON) % (2 * NOON) in times:
            raise Ungrounded(f"{written!r} is in the wrong half of the day.")


def grounded(
    text: str, records: dict[str, Any], sources: str, flow: Flow, language: str, message: str = ""
) -> str:
    """The text with its placeholders filled from the records.

    Other numbers must stand in `sources`, which are in the flow's locale, or in the customer's `message`.
    """
    codes = set(_CODE.findall(f"{sources} {message} {records}"))
    own = _LINK_OR_CODE.sub(lambda at: " " if at[0] in codes else at[0], _PLACEHOLDER.sub(" ", text))
    _check_facts(evened(own), evened(sources), without_links(message), flow, language)
    if re.search(r"[{}]", own) or re.search(r"[\d}][.,]?\{|\}(?:[.,]?\d|[kKM]\b)", text):
        raise Ungrounded("A placeholder is not closed, or touches another number.")
    return _PLACEHOLDER.sub(lambda at: show(tag(_value(at[1].strip(), records), flow), flow, language), text)


def _value(formula: str, records: dict[str, Any]) -> Any:
    first, *rest = re.split(r" ([-+]) ", formula)
    terms = list(zip(["+", *rest[::2]], [first, *rest[1::2]], strict=True))
    if not rest and not re.match(r"(?:sum|count)\(", first):
        values = [_shown(value, first) for _, value in _at(first, records)]
        return values[0] if len(values) == 1 else values
    total, currencies, used = Decimal(0), set[str](), list[str]()
    for sign, term in terms:
        call = re.fullmatch(r"(sum|count)\((.*)\)", term.strip())
        found = [one for path in (call[2] if call else term).split(",") for one in _at(path, records)]
        if call and call[1] == "count":
            [(_, whole)] = found if len(found) == 1 and "*" not in term else [("", None)]
            is_list = isinstance(whole, dict) and all(map(str.isdecimal, whole))
            amounts = [
                Decimal(len(whole) if is_list and whole is not None else sum(bool(v) for _, v in found))
            ]
        else:
            currencies |= {value["currency"] for _, value in found if _is_money(value)}
            amounts = [_amount(value, path) for path, value in found]
        used += [sign + path for path, _ in found]
        total += sum(amounts) * (1 if sign == "+" else -1)
    if len(currencies) > 1 or len(set(used)) < len(used):
        raise Ungrounded(f"{{{formula}}} mixes currencies, or uses one value twice.")
    return Money(amount=total, currency=currencies.pop()) if currencies else total


def _at(path: str, records: dict[str, Any]) -> list[tuple[str, Any]]:
    def walk(value: Any, keys: list[str], reached: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict) and "no record" in value:
            raise Ungrounded(
                f"{reached[1:]} is not a record: its lookup gave none. Conclude nothing from it."
            )
        if not keys:
            yield reached, value
        elif not isinstance(value, dict) or keys[0] not in ("*", *value):
            raise Ungrounded(f"The records have no {path.strip()}.")
        else:
            for key in value if keys[0] == "*" else keys[:1]:
                yield from walk(value[key], keys[1:], f"{reached}.{key}")

    return list(
        walk({name.split()[0]: record for name, record in records.items()}, path.strip().split("."), "")
    )


def _is_money(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"amount", "currency"}


def _amount(value: Any, path: str) -> Decimal:
    with suppress(InvalidOperation):
        if (amount := Decimal(str(value["amount"] if _is_money(value) else value))).is_finite():
            return amount
    raise Ungrounded(f"{path[1:]} is not a number.")


def _shown(value: Any, path: str) -> Any:
    if _is_money(value):
        return Money(amount=_amount(value, path), currency=value["currency"])
    if isinstance(value, dict):
        if any(isinstance(part, dict) and not _is_money(part) for part in value.values()):
            raise Ungrounded(f"{path} is a whole record. Name the values in it.")
        return [_shown(part, path) for part in value.values()]
    with suppress(ValueError):
        if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d(?:T|$)", value):
            return (datetime if "T" in value else date).fromisoformat(value)
    return value
