"""Scripted answers to the assistant's prompts and steps."""

NOTHING = {"stated": [], "withdrawn": []}


def script(kind="chat", about_user=False, **changes):
    intent = {"kind": kind}
    return {
        "intent_simple": intent,
        "intent_complex": intent,
        "extract_facts": {"stated": ["Lives in Braga."], "withdrawn": []} if about_user else NOTHING,
        "classify_facts": {"new": [{"text": "Lives in Braga.", "kind": "identity"}], "drop": [1]},
        "summarize_facts": lambda known: {"text": " ".join(fact.text for fact in known.facts)},
        "plan_reply": {"steps": ["Saturday", "Sunday"]},
        "reply_simple": {"text": "A short {answer}."},
        "reply_complex": {"text": "A long answer."},
        "recall": {},
        "memorize": None,
    } | changes
