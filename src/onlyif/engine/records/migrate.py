"""Conversations of earlier formats, in today's shape. runtime/worker/timers.py replays their reminders."""

from typing import Any

Json = dict[str, Any]

FORMAT = 3


def conversation(stored: Json) -> Json:
    if stored.get("format") == FORMAT:
        return stored
    return _from_format_2(stored if stored.get("format") == 2 else _from_format_1(stored))


def _only(stored: Json, *names: str) -> Json:
    return {name: stored[name] for name in names if name in stored}


def _from_format_2(old: Json) -> Json:
    focus, others = old.get("request"), old.get("others", [])
    requests = [focus, *others] if focus else others
    served_by = "person" if old.get("handed_over") else "nobody" if old.get("limited") else "bot"
    desk = _only(old, "reason", "undelivered", "needs_operator_since", "last_message", "replied_by")
    # An approver may have had another approval in mind. Its id was not stored.
    approvals = [wait for one in requests if (wait := one.get("waiting")) and wait["kind"] == "approval"]
    changed = approvals[:1] if old.get("approval_changed") else []
    desk["ended_approvals"] = [{"id": "", "name": wait["name"], "at": wait["since"]} for wait in changed]
    backlog = _only(old, "interrupted", "unreported") | {
        "unread": [_bound(message, focus or {}) for message in old.get("unread", [])],
        "unsent": [
            said | {"kind": "finished" if said["step"]["kind"] == "finish" else "remark"}
            for said in old.get("unsent", [])
        ],
    }
    return _only(old, "turns", "spent", "limit", "last", "last_number", "kept", "trusted", "channel") | {
        "format": FORMAT,
        "request": focus and _request(focus),
        "others": [_request(other) for other in others],
        "events": [_event(event, requests) for event in old.get("events", [])],
        "memory": _only(old, "recent", "outcomes", "inquiries", "has_shown_records", "language"),
        "desk": desk | {"served_by": served_by},
        "backlog": backlog,
        "attention": _only(old, "misses", "reminders", "remind_at", "heard_at"),
    }


def _bound(message: Json, focus: Json) -> Json:
    """A held message now names the question that it answers."""
    question, seen = focus.get("question", {}), message.get("seen", 0)
    turn = question.get("turn")
    could_answer = turn and turn <= seen < question.get("hidden_in", seen + 1)
    id = f"q{turn}" if could_answer and message.get("answers") in (None, f"q{turn}") else "none"
    return message | {"answers": id}


def _event(old: Json, requests: list[Json]) -> Json:
    """Reading an event used it up. Now that takes an effect or a finish."""
    still_open = {one.get("number", 1): one for one in requests if not one.get("closed")}
    used_by = {
        number: still_open[number]["order"][-1] if number in still_open else ""
        for number in old.get("read_by", [])
        if number not in still_open or still_open[number].get("order")
    }
    meant_for = [number for number in still_open if number <= old.get("up_to", 0)]
    return old | {"used_by": used_by, "meant_for": meant_for}


def _status(old: Json) -> str:
    if old.get("closed"):
        return "with_person" if old.get("resumable") else "closed"
    if old.get("withdrawn"):
        return "withdrawing"
    if old.get("at_once"):
        return "interrupting"
    if old.get("opening") is not None:
        return "queued"
    if old.get("waiting"):
        return "waiting"
    return "active" if old.get("wanted") or old.get("effects") else "idle"


def _request(old: Json) -> Json:
    schedule = _only(old, "waiting", "waiting_line", "ran_at", "missing_events", "due", "failures")
    if until := (wait := old.get("waiting", {})).get("until"):
        passed = [consent["name"] for consent in old.get("consents", []) if consent.get("yes")]
        schedule["deadline"] = {
            "at": until,
            "event": [wait["name"].lower(), wait.get("key", "")],
            "passed": passed,
        }
    return old | {
        "status": _status(old),
        "outcome": old.get("closed"),
        "given": old.get("opening") or {},
        "questions": _questions(old),
        # A free-text flow may have forgotten effects, whose keys must not come again.
        "generation": 1,
        "schedule": schedule,
    }


def _questions(old: Json) -> list[Json]:
    """The open question and the consents were separate records."""
    questions: list[Json] = [
        consent
        | {"is_current": False, "after_no": "asked_what_to_change" if consent.get("followed_up") else None}
        for consent in old.get("consents", [])
    ]

    def latest(kind: str, name: str) -> Json:
        same = [one for one in questions if (one["kind"], one["name"]) == (kind, name)]
        if not same or same[-1].get("spent_on"):
            questions.append({"kind": kind, "name": name})
            return questions[-1]
        return same[-1]

    if question := old.get("question"):
        turn = question.get("turn")
        on_screen = turn and not question.get("hidden_in")
        latest(question["kind"], question["name"]).update(
            _only(question, "line", "replaces"),
            is_current=True,
            id=f"q{turn}" if turn else None,
            put_in=turn if on_screen else None,
            delivered=bool(on_screen),
        )
    if (wait := old.get("waiting")) and wait["kind"] == "approval":
        latest("approval", wait["name"]).update(is_current=True, id=wait["key"], line=old.get("waiting_line"))
    return questions


def _from_format_1(stored: Json) -> Json:
    """In the shape of format 2."""
    new = dict(stored)
    if not isinstance(old := stored.get("request"), dict):
        return new
    number = old.get("number", 1)
    request = _request_of_format_1(old) | {"results": stored.get("memo", {})}
    # Only a free-text flow kept `recent`, and there the finished messages' effects were kept with it.
    if stored.get("recent"):
        request["effects"] = {
            key: effect | {"past": effect["result"].get("outcome", "ok") == "ok"}
            for key, effect in old.get("effects", {}).items()
        }
    if before := stored.get("uncorrected"):
        request["before_correction"] = _request_of_format_1(before)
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


def _request_of_format_1(old: Json) -> Json:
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
