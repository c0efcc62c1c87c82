"""Whether the working copy can take over a conversation as it is stored."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from onlyif.engine.app import App
from onlyif.engine.dialogue.releases import newly_trusted
from onlyif.engine.records import Request
from onlyif.engine.values import renamed, root
from onlyif.flow.flows import Flow
from onlyif.ledger import Ledger

# A field as "State.path", or "" when the fault is not a field's; and a sentence that names it.
Fault = tuple[str, str]


def faults_in(app: App, ledger: Ledger) -> Iterator[Fault]:
    conversation, entry = ledger.conversation, app.flows.get(ledger.flow)
    if not ledger.open or conversation.request is None:
        return
    needed = [request.flow for request in conversation.requests if request.is_open]
    for name in [name for name in needed if name not in entry.family] if entry else [ledger.flow]:
        yield (
            "",
            f"The flow {name} is gone, or no longer offered. Keep it until its conversations have ended.",
        )
    if entry is None:
        return
    kept, distrusted = conversation.kept, newly_trusted(entry, conversation)
    for member in entry.family.values():
        kept = renamed(member, kept)
    for member in entry.family.values():
        own = {name: value for name, value in kept.items() if name in member.fields}
        yield from _state_faults(member, own)
        yield from (_distrusted(member, name) for name in distrusted & set(own))
    held = {name for member in entry.family.values() for name in member.fields}
    in_focus = entry.family.get(conversation.request.flow, entry)
    yield from (
        _lost(in_focus, name) for name, value in kept.items() if name not in held and value is not None
    )
    for request in conversation.requests:
        if flow := entry.family.get(request.flow):
            # A correction can reopen a closed request, so its state must load. Nothing waits on its values.
            state = renamed(flow, request.state)
            yield from _state_faults(flow, state, waiting=request.is_open)
            yield from (_distrusted(flow, name) for name in distrusted & set(state) if request.is_open)
            yield from _effect_faults(app, request) if request.is_open else ()
            names = renamed(flow, {root(path): None for path in request.given})
            yield from (_lost(flow, name) for name in names if name not in flow.fields)


def _distrusted(flow: Flow, name: str) -> Fault:
    field = f"{flow.state.__name__}.{name}"
    return field, (
        f"{field} is now trusted, so the value that the customer may have given is dropped. "
        f"To accept that, pass --drop {field}."
    )


def _state_faults(flow: Flow, stored: dict[str, Any], waiting: bool = True) -> Iterator[Fault]:
    try:
        loaded = flow.state.model_validate(stored)
    except ValidationError as error:
        for fault in error.errors():
            field = ".".join([flow.state.__name__, *(part for part in fault["loc"] if isinstance(part, str))])
            yield "", f"{field} cannot be loaded: {fault['msg']}. Make its type accept what is stored."
    else:
        yield from (_lost(flow, path) for path in _dropped(stored, loaded) if waiting)


def _lost(flow: Flow, path: str) -> Fault:
    field = f"{flow.state.__name__}.{path}"
    advice = "Read the old name in a validator" if "." in path else f'If it was renamed, add Was("{path}")'
    return field, f"{field} holds a value that would be lost. {advice}; to let it go, pass --drop {field}."


def _dropped(stored: Any, loaded: Any) -> Iterator[str]:
    """The stored values that loading passed over, by their paths."""
    if isinstance(stored, dict) and isinstance(loaded, BaseModel):
        now = dict(loaded)
        # A validator may have moved a value to a field of another name.
        moved = list(loaded.model_dump(mode="json", include=loaded.model_fields_set - stored.keys()).values())
        for name, value in stored.items():
            if name in now:
                yield from (f"{name}.{path}" for path in _dropped(value, now[name]))
            elif value is not None and value not in moved and name not in type(loaded).model_computed_fields:
                yield name
    elif isinstance(stored, dict) and isinstance(loaded, dict):
        yield from _dropped(list(stored.values()), list(loaded.values()))
    elif isinstance(stored, list) and isinstance(loaded, list | tuple):
        for pair in zip(stored, loaded, strict=False):
            yield from _dropped(*pair)


def _effect_faults(app: App, request: Request) -> Iterator[Fault]:
    for effect in request.effects.values():
        if (action := app.actions.get(effect.name)) is None:
            advice = f'If it was renamed, give it name="{effect.name}", or a person will take over.'
            yield "", f"The effect {effect.name} was performed for an open request, and is gone. {advice}"
        elif effect.result.outcome == "ok":
            try:
                action.load_value(effect.result)
            except ValidationError as error:
                where = ".".join(map(str, error.errors()[0]["loc"])) or "its value"
                yield (
                    "",
                    f"The stored result of {effect.name} cannot be loaded. Make its type accept {where}.",
                )
