"""A model's answer is sent only if code has filled in, or can find, every number in it."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from onlyif.engine.respond.locale import decimal_mark, show, tag
from onlyif.engine.respond.numbers import DIGITS, OVER_TEN, UP_TO_TEN, hours_in, value_of
from onlyif.engine.words import ascii_digits
from onlyif.flow.flows import Flow
from onlyif.flow.state import Money

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_UNIT = r"(?:[$€£¥₹%円]|(?:dollar|euro|pound|cent|buck)s?\b|(?:usd|eur|gbp|percent)\b)"
_SIGNS = {
    "dollar": "$",
    "buck": "$",
    "usd": "$",
    "euro": "€",
    "eur": "€",
    "pound": "£",
    "gbp": "£",
    "円": "¥",
    "percent": "%",
}
_LINK = r"(?:\w+://|\b[\w+-]+[.@](?=[\w-]*[^\W\d]{2}))[^\s,;)]*[\w/]"
# A number with its unit, so that "30 days" in the knowledge does not allow "$30". Also links and addresses.
_FACT = re.compile(
    rf"(?P<before>{_UNIT} ?)?"
    rf"(?P<number>{DIGITS}|\b{OVER_TEN}\b|\b{UP_TO_TEN}(?= {_UNIT}))(?P<after> ?{_UNIT})?"
    rf"|\b(?:dozen|hundred|thousand|million)\b|{_LINK}",
    re.I,
)
# A code or a size, such as W2378156, i7, 64GB or 13-inch, names something, and is no amount.
_CODE = re.compile(
    rf"(?<![\w$€£¥₹])(?!(?:usd|eur|gbp)\d)[^\W\d]+-?\d\w*"
    rf"|(?<![\w$€£¥₹.,])(?<![$€£¥₹] )\d+(?:\.\d+)?-?(?!{_UNIT}|k\b)[^\W\d]+\b(?! ?{_UNIT})",
    re.I,
)


class Ungrounded(Exception):
    """Says what the model must mend."""


def _unit(at: re.Match[str]) -> str:
    written = [(at[part] or "").strip().lower().removesuffix("s") for part in ("before", "after")]
    return "".join(dict.fromkeys(_SIGNS.get(unit, unit) for unit in written))


def _facts(text: str, mark: str) -> Iterator[tuple[str, Decimal | str, re.Match[str]]]:
    """Each one's unit, if any, its value, and how it was written."""
    for at in _FACT.finditer(ascii_digits(unicodedata.normalize("NFKC", text))):
        yield _unit(at), value_of(at["number"].lower(), mark) if at["number"] else at[0].lower(), at


def _known(sources: str, mark: str) -> set[tuple[str, Decimal | str]]:
    """Each fact by its value and by its spelling, with its unit and without."""
    known: set[tuple[str, Decimal | str]] = {("", Decimal(hour)) for hour in hours_in(sources)}
    known |= {("", value_of(word, mark)) for word in re.findall(rf"\b{UP_TO_TEN}\b", sources.lower())}
    for unit, value, at in _facts(sources, mark):
        # "3 100" may be two numbers.
        parts = [value_of(part, mark) for part in (at["number"] or "").split()]
        known |= {(its, one) for its in ("", unit) for one in (value, at["number"] or value, *parts)}
    return known


def without_links(text: str) -> str:
    return re.sub(_LINK, " ", text)


def grounded(text: str, records: dict[str, Any], sources: str, flow: Flow, language: str) -> str:
    """The text with its placeholders filled from the records. Other numbers must stand in `sources`."""
    known, codes = _known(sources, decimal_mark(flow)), set(_CODE.findall(f"{sources} {records}"))
    own = _CODE.sub(lambda code: " " if code[0] in codes else code[0], _PLACEHOLDER.sub(" ", text))
    for unit, value, at in _facts(own, decimal_mark(flow, language)):
        if known.isdisjoint([(unit, value), (unit, at["number"])]):
            raise Ungrounded(f"{at[0]!r} is not in the knowledge. Use a placeholder, or leave it out.")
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
