"""How many replies a message's sender can have seen, however late the message arrives."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from onlyif import limits
from onlyif.flow.calls import digest


@dataclass
class Crossings:
    """A client names its earliest message that has no reply yet. Either of the two may arrive first."""

    # By the digest of a message's id: how many turns had ended before its reply, at most.
    seen_before: dict[str, int]

    def seen_by(self, message: dict[str, Any], turns: int) -> int:
        """For a message that arrives when this many turns have ended."""
        seen = self.seen_before.get(digest(message["id"]), turns)
        if earlier := message.get("sent_before_reply_to"):
            seen = min(seen, self.seen_before.setdefault(digest(earlier), turns))
        return seen

    def note_reply(self, message_id: str, turn: int) -> None:
        self.seen_before[digest(message_id)] = turn - 1

    def latest(self) -> dict[str, int]:
        """A message that crossed one of a run's last replies may arrive only in the next run."""
        return dict(sorted(self.seen_before.items(), key=itemgetter(1))[-2 * limits.WAITING_MESSAGES :])
