"""Raised digits after a price may be cents or a footnote's mark. They stay raised, for the model to judge."""

import re

RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def starts_with_number(text: str) -> bool:
    """Other small print, such as "[3]" or "plus $5", cannot join the number before it."""
    return bool(re.match(r"[-−]?\d", text))
