"""A model's answer is sent only if code has filled in, or can find, every number in it."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from onlyif.engine.respond.locale import show, tag
from onlyif.flow.flows import Flow
from onlyif.flow.state import Money

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_UNIT = r"(?:[$€£¥₹%]|(?:dollar|euro|pound|cent|buck)s?\b|(?:usd|eur|gbp|percent)\b)"
_SIGNS = {
    "dollar": "$",
    "buck": "$",
    "usd": "$",
    "euro": "€",
    "eur": "€",
    "pound": "£",
    "gbp": "£",
    "percent": "%",
}
_LARGE = r"eleven|twelve|(?:twen|thir|four|for|fif|six|seven|eigh|nine)(?:teen|ty)"
_SPELLED = rf"(?:one|two|three|four|five|six|seven|eight|nine|ten|{_LARGE})"
# A number with its unit, so that "30 days" in the knowledge does not allow "$30". Also links and addresses.
_FACT = re.compile(
    rf"(?P<before>{_UNIT} ?)?(?P<number>\d+(?:[.,]\d+)*)(?P<after> ?{_UNIT})?"
    rf"|\b{_SPELLED} {_UNIT}|\b(?:{_LARGE}|dozen|hundred|thousand|million)\b"
    r"|(?:\w+://|\b[\w+-]+[.@](?=[\w-]*[^\W\d]{2}))[^\s,;)]*[\w/]",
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


def _facts(text: str) -> dict[tuple[str, str], str]:
    """By its unit, if any, and its digits: each fact as it was written."""
    return {
        (_unit(at), re.sub(r"\.0+$", "", (at["number"] or at[0].lower()))): at[0]
        for at in _FACT.finditer(unicodedata.normalize("NFKC", text))
    }


def grounded(text: str, records: dict[str, Any], sources: str, flow: Flow, language: str) -> str:
    """The text with its placeholders filled from the records. Other numbers must stand in `sources`."""
    known, codes = _facts(sources), set(_CODE.findall(f"{sources} {records}"))
    own = _CODE.sub(lambda code: " " if code[0] in codes else code[0], _PLACEHOLDER.sub(" ", text))
    for (unit, number), written in _facts(own).items():
        if not any(number == digits and unit in ("", its_unit) for its_unit, digits in known):
            raise Ungrounded(f"{written!r} is not in the knowledge. Use a placeholder, or leave it out.")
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
