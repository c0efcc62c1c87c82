"""Conversations of earlier formats, in today's shape. runtime/worker/timers.py replays their reminders."""

from typing import Any

Json = dict[str, Any]

FORMAT = 2


def conversation(stored: Json) -> Json:
    if stored.get("format") == FORMAT:
        return stored
    new = stored | {"format": FORMAT}
    if not isinstance(old := stored.get("request"), dict):
        return new
    number = old.get("number", 1)
    request = _request(old) | {"results": stored.get("memo", {})}
    # Only a free-text flow kept `recent`, and there the finished messages' effects were kept with it.
    if stored.get("recent"):
        request["effects"] = {
            key: effect | {"past": effect["result"].get("outcome", "ok") == "ok"}
            for key, effect in old.get("effects", {}).items()
        }
    if before := stored.get("uncorrected"):
        request["before_correction"] = _request(before)
    # It did not say whether a hand-over closed the request. With no effects, resuming repeats nothing.
    handed_over = old.get("closed") == "handoff" or (old.get("closed") and not old.get("effects"))
    request["resumable"] = bool(stored.get("handed_over") and handed_over)
    others = [
        {"number": number + n, "flow": queued["flow"], "opening": queued.get("changes", {}), "wanted": True}
        for n, queued in enumerate(stored.get("queue", []), 1)
    ]
    return new | {
        "request": request,
        "others": others,
        "last_number": number + len(others),
        "misses": old.get("question", {}).get("misses", 0),
        "unsent": [
            {"line": line, "step": {"kind": "reply", "name": "reply"}} for line in stored.get("unsaid", [])
        ],
    }


def _request(old: Json) -> Json:
    def consent(name: str, digests: list[str]) -> Json:
        return {"kind": "confirm", "name": name, "shown": [("", digest) for digest in digests]}

    keys, yeses = list(old.get("effects", {})), old.get("confirmations", {})
    consents = [
        consent(name, digests) | {"yes": True, "spent_on": keys if name in old.get("acted_on", []) else []}
        for name, digests in yeses.items()
    ]
    question = old.get("question", {})
    if question.get("kind") == "confirm" and question["name"] not in yeses:
        consents.append(consent(question["name"], question.get("shown", [])))
    return old | {"consents": consents, "order": keys}
