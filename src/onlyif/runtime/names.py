"""The names under which the runtime stores things in Temporal and the content store."""

from onlyif.flow.calls import digest

# The format of histories, carried state, the content store and the databases. See docs/operating.md.
FORMAT = 1

SAY = "say"
DECIDE = "decide"
ARCHIVE = "archive"
REWORDINGS = "rewordings"
CLAIM = "onlyif-claim"
MEMO = "onlyif"
# Starts the id of a message whose sender gave none.
AUTOMATIC_ID = "auto-"
# Why the inbox refused a message.
BUSY, RENEWING = "Busy", "Renewing"


def archived_run(origin: str, number: int) -> str:
    """A closed run's history, as a zlib-compressed `History` message. `origin` is the first run's id."""
    return f"runs/{origin}/{number:08d}"


def archived_reply(message_id: str) -> str:
    return f"replies/{digest(message_id, length=32)}"
