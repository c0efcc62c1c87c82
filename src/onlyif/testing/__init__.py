"""Test a flow: a scripted Messages server, a clock, sample files, an explorer, and pytest fixtures."""

from onlyif.testing.explorer import explore
from onlyif.testing.helpers import UNAVAILABLE, Clock, photo, photo_file
from onlyif.testing.messages import (
    Disconnect,
    Error,
    Html,
    MessagesServer,
    Raw,
    Refusal,
    Request,
    Stall,
    Stop,
    ToolUse,
    Truncated,
)
from onlyif.testing.readings import extracted

__all__ = [
    "UNAVAILABLE",
    "Clock",
    "Disconnect",
    "Error",
    "Html",
    "MessagesServer",
    "Raw",
    "Refusal",
    "Request",
    "Stall",
    "Stop",
    "ToolUse",
    "Truncated",
    "explore",
    "extracted",
    "photo",
    "photo_file",
]
