"""Changing a flow under a conversation that has begun."""

from onlyif import (
    App,
)
from onlyif.engine.turn import Deployment


def release(chat, flow):
    """The worker is replaced by one whose flow of this name is `flow`."""
    app = App(flow)
    app.flows[chat.input.flow] = flow
    object.__setattr__(flow, "family", {chat.input.flow: flow, flow.name: flow})
    chat.deployment = Deployment(app)
