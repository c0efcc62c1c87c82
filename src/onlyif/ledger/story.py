"""A ledger in words: each turn as labelled lines."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from onlyif.engine.records import Message
from onlyif.ledger.records import Entry, Total, Turn, total_of

VALUE_CHARS = 400
# Whoever is not named here is an operator.
_SENDERS = {
    "say": "customer",
    "start": "start",
    "open": "business",
    "event": "event",
    "remind": "timer",
    "deadline": "timer",
    "undelivered": "channel",
    "opted_out": "channel",
}
_ACTS = {
    "open": "opened {flow}",
    "event": "{name} {key}",
    "remind": "a reminder is due",
    "deadline": "a deadline is due",
    "undelivered": "a message did not arrive",
    "opted_out": "the customer opted out",
    "take_over": "took it over",
    "hand_back": "handed it back to the flow",
    "lift": "lifted the spending limit",
    "approve": "approved {answers}",
    "deny": "denied {answers}",
    "settle": "settled as {done} {answers}",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def brief(value: Any, most: int = VALUE_CHARS) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"


def dollars(total: Total) -> str:
    if total.cost_usd is None:
        return "unknown"
    amount = f"${total.cost_usd:,.4f}" if not 0 < total.cost_usd < 0.001 else f"${total.cost_usd:.6f}"
    return f"at least {amount}" if total.unknown_cost or total.unknown_usage else amount


def spending(total: Total) -> str:
    cached = f" ({total.cache_read_tokens:,} from cache)" if total.cache_read_tokens else ""
    said = f"{total.input_tokens:,} tokens in{cached}, {total.output_tokens:,} out, cost {dollars(total)}"
    if total.unknown_usage:
        said += f"; the usage of {counted(total.unknown_usage, 'attempt')} is unknown"
    return said


def told(turn: Turn) -> Iterator[tuple[str, str]]:
    """What came in, the calls, the conditions, and what went out. A line with no label continues the last."""
    for message in turn.messages:
        is_retry = message.kind == "deadline" and turn.is_retry
        yield ("timer", "a failed run is tried again") if is_retry else sent(message)
    # Wording comes after the step, and in the story too.
    later = [
        call for call in turn.calls if call.name in ("phrase", "check_phrase") or call.kind == "delivery"
    ]
    yield from (("read", note.removeprefix("read: ")) for note in turn.notes if note.startswith("read: "))
    for call in turn.calls:
        if call not in later and call.kind != "effect":
            yield from _call(call)
    for number, (_, condition, verdict) in enumerate(turn.path, 1):
        decided = verdict and number == len(turn.path)
        yield "decided by" if decided else "checked", _verdict(condition, verdict)
    for call in turn.calls:
        if call.kind == "effect":
            yield from _call(call)
    if reply := turn.reply:
        yield "step", f"{reply.step.kind} {reply.step.name}"
    for call in later:
        yield from _call(call)
    for label, _, note in (note.partition(": ") for note in turn.notes):
        if label != "read":
            yield "wording" if label == "phrase" else label, note
    if reply:
        if reply.text:
            yield "sent" if turn.delivered else "reply", reply.text
        if reply.problem:
            yield "problem", reply.problem


@lru_cache(1024)
def _verdict(condition: str, verdict: bool) -> str:
    """'eligible(order): false' is quicker to read than 'not eligible(order): true'."""
    with suppress(SyntaxError):  # A `case` is not an expression.
        if condition.startswith("not ") and isinstance(ast.parse(condition, mode="eval").body, ast.UnaryOp):
            condition, verdict = condition.removeprefix("not "), not verdict
    return f"{condition}: {str(verdict).lower()}"


def sent(message: Message) -> tuple[str, str]:
    """Who sent it, and what they said or did."""
    named = dict(message) | {"answers": message.answers or "", "done": "done" if message.done else "not done"}
    act = " ".join([message.by or "", _ACTS.get(message.kind, "").format(**named)]).strip()
    parts = [
        ": ".join(filter(None, [act, message.text])),
        "" if message.data is None else brief(message.data),
    ]
    parts += [f"[{file.name}, {file.media_type}, {file.size:,} bytes]" for file in message.attachments]
    parts += [f"[{name}={brief(value)}]" for name, value in (message.picks | message.fields).items()]
    return _SENDERS.get(message.kind, "operator"), " ".join(filter(None, parts))


def _call(call: Entry) -> Iterator[tuple[str, str]]:
    how = [] if call.outcome == "ok" else [call.outcome]
    how += [f"repair {call.repairs}"] if call.repairs else []
    how += [f"limit raised to {call.max_tokens:,} tokens"] if call.max_tokens else []
    if call.attempts > 1 or (call.attempts and call.outcome != "ok"):
        ends = ", ".join(attempt.outcome for attempt in call.attempt_log)
        how += [counted(call.attempts, "attempt") + (f" ({ends})" if ends else "")]
    how += [f"{call.seconds:.2f} s"] if call.seconds is not None else []
    if call.kind == "prompt":
        about = [f"version {call.version}", call.model or ""] if call.version else []
        yield call.kind, f"{call.name}: {', '.join([*how, *about])}"
        if call.attempt_log:
            yield "", spending(total_of([call]))
    else:
        arguments = ", ".join(f"{name}={brief(value)}" for name, value in call.input.items())
        yield call.kind, f"{call.name}({arguments}): {', '.join(how)}"
    if call.guards:
        yield "", f"guards held: {', '.join(call.guards)}"
    if call.kind != "delivery" and (call.outcome == "ok" or call.output is not None):
        yield "", f"gave {brief(call.output)}"
    yield from (("", why) for why in [*call.faults, call.cause] if why)
