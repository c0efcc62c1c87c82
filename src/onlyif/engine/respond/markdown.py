"""No channel renders Markdown, so a customer gets plain text."""

import re

_RULES = [
    # Comments, fences, horizontal rules, and the rule under a table's header.
    (r"<!--(?s:.*?)-->|^ *```.*\n?|^[ |:]*-{3,}[-:| ]*$\n?", ""),
    (r"^ *(?:#+ +|> )", ""),
    (r"^( *)[*+] +", r"\1- "),
    (r"^ *\| *(.*?) *\| *$", r"\1"),
    (r"!\[([^\[\]]*)\]\([^()]*\)", r"\1"),
    (r"\[([^\[\]]+)\]\((?:mailto:|tel:)?\1\)", r"\1"),
    (r"""\[([^\[\]]+)\]\((?:mailto:|tel:)?((?:[^()\s]|\([^()\s]*\))+)(?: "[^"]*")?\)""", r"\1 (\2)"),
    (r"<(\w+://[^<>\s]+)>", r"\1"),
    (r"`([^`\n]+)`", r"\1"),
    (r"\*\*(?=\S)(.+?)(?<=\S)\*\*", r"\1"),
    # Not inside a word, an address or a placeholder's path.
    (r"(?<![\w./*])(\*|__?)(?=[^\s*_.])([^*\n]+?)(?<=[^\s_])\1(?![\w*])", r"\2"),
]


def as_plain_text(markdown: str) -> str:
    for pattern, replacement in _RULES:
        markdown = re.sub(pattern, replacement, markdown, flags=re.M)
    return markdown.strip()
