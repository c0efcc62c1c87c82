"""A recorded conversation, written out as a test."""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from textwrap import indent
from typing import Any

from onlyif.engine.app import App
from onlyif.engine.records import Message
from onlyif.engine.values import root
from onlyif.errors import InputError
from onlyif.flow.calls import Result, dump
from onlyif.flow.flows import Flow
from onlyif.ledger import Ledger, Turn
from onlyif.studio.replay import Recording, recorded_in
from onlyif.studio.whatif import as_sent_now

WIDTH = 88


def written(app: App, ledger: Ledger) -> str:
    """A pytest module that plays the conversation through `simulate`, and expects each step and effect."""
    flow = app.flow(ledger.flow)
    if ledger.missing:
        raise InputError(f"{ledger.id} cannot be played from its start. {ledger.missing[0]}")
    # Nothing is spent in a simulation, so it cannot go past a spending limit as the conversation did.
    turns = list(
        takewhile(lambda turn: turn.reply and turn.reply.step.name != "spending_limit", ledger.turns)
    )
    if not turns or not (last := turns[-1].reply):
        raise InputError(f"{ledger.id} has no turn that ended, so there is nothing to test. Try again later.")
    module, variable = _declared(flow)
    recording, no_model = Recording(app, flow), turns[0].no_model
    body = [
        "recording = Recording.of(flow)",
        f"chat = simulate(flow, model={not no_model}, otherwise=recording)",
        "chat.sees_news = False",
    ]
    for turn in turns:
        body += ["", f"# Turn {turn.number}"]
        if turn.no_model != no_model:
            no_model = turn.no_model
            body.append(f"chat.deployment = replace(chat.deployment, has_model={not no_model})")
        body += _turn(turn, recording)
    code = indent("\n".join(body), "    ")
    name = re.sub(r"\W", "_", f"{flow.name}_ends_at_{root(last.step.name)}", flags=re.ASCII)
    lines = [
        f'"""Recorded on {turns[0].messages[0].at:%Y-%m-%d}. It holds the customer\'s words and data."""\n',
        *["from dataclasses import replace"] * ("= replace(" in code),
        "from datetime import datetime\n\nimport pytest\n",
        f"from onlyif import {'Attachment, ' * ('Attachment(' in code)}simulate",
        *["from onlyif.flow.calls import Result"] * ("Result(" in code),
        f"from onlyif.studio.replay import {'Recorded, ' * ('Recorded(' in code)}Recording",
        f"from {module} import {variable} as flow\n\n",
        f"@pytest.mark.asyncio\nasync def test_{name}():\n{code}\n",
    ]
    return "\n".join(lines)


def _declared(flow: Flow) -> tuple[str, str]:
    for name, value in vars(sys.modules[flow.fn.__module__]).items():
        if value is flow:
            return flow.fn.__module__, name
    raise InputError(f"A test cannot import the flow {flow.name}. Declare it at the top level of its module.")


def _turn(turn: Turn, recording: Recording) -> Iterator[str]:
    assert turn.reply
    calls = []
    for call in recorded_in(turn, recording.app):
        gave = (
            _call("Result", **_literals(dump(call.gave)))
            if isinstance(call.gave, Result)
            else _literal(call.gave)
        )
        # A prompt is answered whatever its input, which changes with each edit of the wording.
        given = {} if call.name in recording.app.prompts else call.given
        calls.append(_call("Recorded", _literal(call.name), given=_literal(given), gave=gave))
    yield _call("recording.holds", *calls)
    first, *others = (as_sent_now(message, recording) for message in turn.messages)
    yield f"chat.at = datetime.fromisoformat({first.at.isoformat()!r})"
    turns, step = turn.before.get("turns", 0), turn.reply.step
    if (
        others
        or first.kind != "say"
        or first.picks
        or first.answers
        or first.read
        or first.identifies
        or first.seen != turns
        or step.kind == "error"
    ):
        yield _call(
            "*_, reply = await chat.send", *(_message(each, first, turns) for each in (first, *others))
        )
    else:
        more: dict[str, Any] = {"attach": _files(first), "set": first.fields and _literal(first.fields)}
        yield _call("reply = await chat.say", *[_literal(first.text)] * bool(first.text), **more)
    name = recording.name_now(step.name) if step.kind == "ask" else step.name
    yield f"assert (reply.step.kind, reply.step.name) == {(step.kind, name)!r}"
    yield f"assert reply.effects == {turn.reply.effects!r}"


def _message(message: Message, first: Message, turns: int) -> str:
    parts = _literals(
        message.model_dump(
            mode="json",
            exclude={"id", "at", "seen", "attachments", "flow", "trace", "channel"},
            exclude_defaults=True,
        )
    )
    at = message.at != first.at and f"datetime.fromisoformat({message.at.isoformat()!r})"
    return _call(
        "chat.message",
        **parts,
        flow=message.kind == "open" and _literal(message.flow),
        attachments=_files(message),
        at=at,
        seen=message.seen != turns and str(message.seen),
    )


def _files(message: Message) -> str:
    files = [_call("Attachment", **_literals(dump(file))) for file in message.attachments]
    return _call("", *files, brackets="[]") if files else ""


def _literal(value: Any) -> str:
    """Python source that is only ever a value, whatever the text in it."""
    if isinstance(value, dict):
        return _call("", *(f"{key!r}: {_literal(item)}" for key, item in value.items()), brackets="{}")
    if isinstance(value, list):
        return _call("", *map(_literal, value), brackets="[]")
    return repr(value)


def _literals(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _literal(value) for name, value in values.items()}


def _call(head: str, /, *given: str, brackets: str = "()", **named: Any) -> str:
    """Source, on one line if it fits. A named argument with no source is left out."""
    arguments = [*given, *(f"{name}={source}" for name, source in named.items() if source)]
    inside = ", ".join(arguments)
    if len(head) + len(inside) > WIDTH or "\n" in inside:
        inside = "\n" + indent("".join(f"{argument},\n" for argument in arguments), "    ")
    return f"{head}{brackets[0]}{inside}{brackets[1]}"
