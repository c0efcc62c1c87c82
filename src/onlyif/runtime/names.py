"""The names under which the runtime stores things in Temporal and the content store."""

from onlyif.flow.calls import digest

# The format of histories, carried state, the content store and the databases. See docs/operating.md.
FORMAT = 3

SAY = "say"
DECIDE = "decide"
ARCHIVE = "archive"
REWORDINGS = "rewordings"
PAUSE = "onlyif-pause"
RECALL = "onlyif-recall"
# Replay needs a local activity's name to be registered still, and a release may rename a lookup.
LOCAL_LOOKUP = "onlyif-lookup"
ACTIVITIES = DECIDE, ARCHIVE, REWORDINGS, PAUSE, RECALL, LOCAL_LOOKUP
MIGRATE = "migrate"
CLAIM = "onlyif-claim"
MEMO = "onlyif"
# Starts the id of a message whose sender gave none.
AUTOMATIC_ID = "auto-"
# Why the inbox refused a message.
BUSY, RENEWING = "Busy", "Renewing"
# Why a worker would not run a call: it comes from another release.
UNKNOWN_CALL = "unknown_call"
# In the content store: a finished job's flow, its outcome and the name of its last run.
ENDED = "ended"
# Under a conversation: the folder of the channel's sender whose it is.
SENDER = "sender"
# Under that sender: their messages. This takes one's place once it is gone, so that a repeat is still known.
INBOX, INBOX_DONE = "inbox/", b"done"


def of_call(activity_type: str, activity_id: str) -> str:
    """The name of the call that an activity runs. A call's key, which is the id, starts with it."""
    return activity_id.rsplit(":", 2)[0] if activity_type == LOCAL_LOOKUP else activity_type


def archived_run(origin: str, number: int) -> str:
    """A closed run's history, as a zlib-compressed `History` message. `origin` is the first run's id."""
    return f"runs/{origin}/{number:08d}"


def archived_reply(message_id: str) -> str:
    return f"replies/{digest(message_id, length=32)}"
