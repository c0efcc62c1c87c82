"""The type of a sum, and the names that text put together from parts can spell."""

import ast
import itertools

from onlyif.analysis import hints
from onlyif.analysis.logic import ALWAYS
from onlyif.analysis.values import FEW, Term, Value, Values, hint_of, unknown


def arithmetic(walk: Values, left: Value, operator: ast.operator, right: Value) -> Value:
    kinds = {hints.scalar(hint_of(left)), hints.scalar(hint_of(right))}
    if kinds == {str} and isinstance(operator, ast.Add):
        return joined(walk, [left, right])
    # A number can multiply a list, and be formatted into text.
    numeric = kinds == {float} or (float in kinds and not isinstance(operator, ast.Mult | ast.Mod))
    return walk.derive(type(operator), left, right, hint=float if numeric else None)


def joined(walk: Values, parts: list[Value]) -> Value:
    """Text put together from parts. It may name a step, or a path into a field."""

    def join(terms: tuple[Term, ...]) -> Value:
        known = [
            [term.hint.text] if isinstance(term.hint, hints.Template) else hints.texts(term.hint)
            for term in terms
        ]
        texts = list(map("".join, itertools.islice(itertools.product(*(k or ["*"] for k in known)), FEW + 1)))
        if all(term.kind == "constant" for term in terms) and all(known):
            return walk.constant(texts[0])
        hint = str if len(texts) > FEW else hints.one_of(texts)
        if any("*" in text for text in texts):
            hint = str if texts[1:] else hints.Template(texts[0])
        return walk.derive("join", *({term: ALWAYS} for term in terms), hint=hint)

    found = walk.combinations(parts, FEW)
    return walk.mix((join(terms), when) for terms, when in found) or unknown(hint=str)
