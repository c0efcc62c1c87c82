"""The three kinds of flow, and all that differs between them."""

from dataclasses import dataclass
from typing import Literal

from onlyif.flow.flows import Flow


@dataclass(frozen=True)
class Kind:
    # Picks the stage that understands a message.
    name: Literal["form", "free_text", "job"]
    # Somebody reads its replies: they are reworded and delivered, and can end in a hand-over.
    has_customer: bool = True
    # The flow reads the message itself, so each message is a piece of work of its own.
    reads_text: bool = False


FORM, FREE_TEXT, JOB = Kind("form"), Kind("free_text", reads_text=True), Kind("job", has_customer=False)


def kind_of(flow: Flow) -> Kind:
    return JOB if flow.kind == "job" else FORM if flow.extract else FREE_TEXT
