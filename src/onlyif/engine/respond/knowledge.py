"""The part of a flow's knowledge that bears on a question."""

import json
import re
from functools import cache

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.passages import sections
from onlyif.engine.records import Inquiry
from onlyif.engine.respond.markdown import as_plain_text
from onlyif.engine.searching import SEARCH, is_searched
from onlyif.engine.words import fold
from onlyif.flow.flows import Flow


async def relevant(turn: Turn, flow: Flow, inquiry: Inquiry) -> str:
    """All of a few pages, or else what a search finds. A search that fails finds nothing."""
    question = "\n".join(inquiry.questions) or inquiry.message
    if own := flow.knowledge_lookup:
        terms = {"terms": inquiry.search} if "terms" in own.signature.parameters else {}
        call = own.call(own.bind(question, **terms))
    elif is_searched(flow):
        words = f"{question}\n{inquiry.message}"
        call = turn.app.actions[SEARCH].call({"flow": flow.name, "question": words, "terms": inquiry.search})
    else:
        return "\n\n".join(flow.knowledge.values())
    result = await turn.perform(call)
    if result.outcome != "ok" or not result.value:
        return ""
    found = result.value if isinstance(result.value, list) else [result.value]
    text = "\n\n".join(one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in found)
    if len(text) <= limits.KNOWLEDGE_CHARS:
        return text
    # Cut between words, so that "$1200" does not become "$12".
    return text[: limits.KNOWLEDGE_CHARS].rsplit(None, 1)[0]


@cache
def _sections(flow: Flow) -> list[tuple[list[str], str]]:
    return [section for page in flow.knowledge.values() for section in sections(page)]


def by_heading(flow: Flow, question: str) -> str | None:
    """With no model: the one section that has a comma-separated term of its heading in the question."""
    words = f" {fold(question)} "
    found = [
        body
        for headings, body in _sections(flow)
        if any(f" {fold(term)} " in words for term in "".join(headings[-1:]).split(",") if term.strip())
    ]
    if len(found) != 1:
        return None
    # A list's items and a table's rows keep their lines.
    lines = re.split(r"\n(?= *(?:- |\d+\. )|.* \| )", as_plain_text(found[0]))
    return "\n".join(" ".join(line.split()) for line in lines)
