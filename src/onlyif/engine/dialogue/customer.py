"""Whose conversation it is: their identity, their channel, and the values that outlive a request."""

from collections.abc import Mapping
from typing import Any

from onlyif.engine.records import Channel, Conversation, Request
from onlyif.engine.values import renamed
from onlyif.flow.flows import Flow


def note_channel(conversation: Conversation, channel: Channel | None) -> None:
    conversation.channel = channel or conversation.channel


def _identifying(entry: Flow, trusted: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in trusted.items() if entry.identity is None or name in entry.identity
    }


def is_theirs(conversation: Conversation, entry: Flow, trusted: Mapping[str, Any]) -> bool:
    """Whether a token or sender with these values, as stored, may read and write here."""
    identity = _identifying(entry, conversation.identity)
    carries_it = all(trusted.get(name) == value for name, value in identity.items())
    return carries_it and not is_someone_else(conversation, entry, trusted)


def is_someone_else(conversation: Conversation, entry: Flow, trusted: Mapping[str, Any]) -> bool:
    """Until a token or sender has said who it is, the caller's trusted values stand for that."""
    known = _identifying(entry, conversation.identity or conversation.kept)
    return any(known.get(name, value) != value for name, value in trusted.items())


def note_identity(
    conversation: Conversation, entry: Flow, trusted: Mapping[str, Any], by_token: bool
) -> None:
    """A token adds to the identity. The caller can only change what is part of it."""
    for name, value in _identifying(entry, trusted).items():
        if by_token or name in conversation.identity:
            conversation.identity[name] = value


def forget_kept(conversation: Conversation, entry: Flow) -> None:
    """For a new customer. Only the caller's values stay: the identity, and trusted fields not marked Kept."""
    for flow in entry.family.values():
        for name, spec in flow.fields.items():
            if spec.kept and name not in conversation.identity:
                conversation.kept.pop(name, None)


def share(
    conversation: Conversation, entry: Flow, request: Request, unless_as_in: dict[str, Any] | None = None
) -> None:
    """Copy the request's kept fields to the conversation; with `unless_as_in`, only the changed."""
    flow = entry.family[request.flow]
    for name, spec in flow.fields.items():
        value = request.state.get(name)
        if spec.kept and (unless_as_in is None or unless_as_in.get(name) != value):
            keep(conversation, entry, name, value, flow)


def keep(conversation: Conversation, entry: Flow, name: str, value: Any, writer: Flow) -> None:
    old = conversation.kept.pop(name, None)
    if value is not None:
        conversation.kept[name] = value
    if old not in (None, value):
        # The writer has cleared its own fields. Another flow's may rest on this one too.
        for flow in entry.family.values():
            for spec in flow.fields.values():
                if name in spec.rests_on and spec.name not in writer.fields:
                    keep(conversation, entry, spec.name, None, writer)


def fit_to_release(conversation: Conversation, entry: Flow, distrusted: set[str]) -> None:
    kept, identity = conversation.kept, conversation.identity
    for flow in entry.family.values():
        kept, identity = renamed(flow, kept), renamed(flow, identity)
    conversation.trusted = sorted(entry.trusted)
    conversation.kept = {name: value for name, value in kept.items() if name not in distrusted}
    conversation.identity = {name: value for name, value in identity.items() if name in entry.trusted}
