"""What comes into a conversation, and what goes out of it."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from onlyif.errors import InputError, OtherCustomer, TurnFailed
from onlyif.flow.handoff import Handoff
from onlyif.flow.state import Artifact, Attachment
from onlyif.flow.steps import StepKind

# No question has this id, so a message that names it answers none.
NO_QUESTION = "none"
# A flow's own steps, then what the engine gives when the flow raised or the input was refused.
ReplyKind = Literal[StepKind, "error", "rejected"]
MessageKind = Literal[
    "say",  # from the customer
    "start",  # a job's input
    "open",  # the business speaks first
    "event",
    "remind",  # a timer, after silence
    "deadline",  # a timer: run whatever has fallen due
    "undelivered",  # a channel learned that a message it had accepted did not arrive
    "opted_out",  # the customer told their channel to stop
    "operator",  # an operator writes to the customer
    "take_over",  # a person has the conversation, although the flow may not have handed it over
    "hand_back",
    "lift",
    "approve",
    "deny",
    "settle",
]


class Channel(BaseModel):
    """Where a customer is reached: the channel's name, and their address on it."""

    name: str
    address: dict[str, str]


class Message(BaseModel):
    """Whatever starts a turn."""

    id: str
    at: datetime
    kind: MessageKind = "say"
    # The flow that the sender believes this conversation to be, or for "open", the flow to start.
    flow: str | None = None
    # Also the reason for an approval, a denial or a settlement, and the cause of "undelivered".
    text: str = ""
    attachments: list[Attachment] = []
    # Values from the caller, who may write trusted fields, and from the customer's own form, which may not.
    fields: dict[str, Any] = {}
    picks: dict[str, Any] = {}
    # `fields` came from a customer's token or sender, and so say who is writing.
    identifies: bool = False
    # The id of the question or approval that it answers, or the key of the effect that it settles.
    answers: str | None = None
    # The operator who sent it.
    by: str | None = None
    # For "event": its name, key and data. For "settle": whether it was done, and its result as `data`.
    name: str = ""
    key: str = ""
    data: Any = None
    # For "hand_back": the person has finished with the customer, who waits for no reply.
    done: bool | None = None
    # For "event": it takes the place of one that nothing has used.
    replace: bool = False
    # For "lift": the new limit in dollars. None allows the usual limit again, on top of what is spent.
    limit: float | None = None
    # The reply goes out through this channel, and so does all that is said later when no caller is waiting.
    channel: Channel | None = None
    # The caller's correlation id and W3C trace context.
    trace: dict[str, str] = {}
    # How many turns had ended when it arrived. It cannot answer a question asked after that.
    seen: int = 0
    # How many turns the customer had read in the chat's messages, which counts as their delivery.
    read: int = 0
    # Set by the engine on a message that it holds: the customer wrote it to an operator.
    for_operator: bool = False
    # An earlier message that the sender had no reply to yet. This one cannot answer that reply's question.
    sent_before_reply_to: str | None = None


class Offer(BaseModel):
    value: Any
    label: str
    # For the model's eyes only.
    details: Any = None


class StepView(BaseModel):
    kind: ReplyKind
    name: str
    choices: list[Any] = []
    # For an instruction, whose name is no field's: the field that `picks` or `set` gives its choice to.
    field: str | None = Field(default=None, exclude_if=lambda field: field is None)


class Reply(BaseModel):
    id: str
    step: StepView
    text: str
    # The fields of the latest request, as the step saw them.
    state: dict[str, Any] = {}
    effects: list[str] = []
    # The id of the open question, which the next message can name as the one that it answers.
    question: str | None = None
    # The artifacts among the values of the steps that it words.
    files: list[Artifact] = []
    # The customer's questions that got no answer in this turn.
    unanswered: list[str] = []
    # How each choice is shown, and what went wrong behind a fixed reply (not for the customer's eyes).
    labels: list[str] = []
    problem: str | None = None

    def __getitem__(self, key: str) -> Any:
        return self.public()[key]

    def repeated(self) -> Self:
        """As the answer to a message that came after its job had started or ended."""
        problem = (
            f"{self.id} had already started, so this input was not used. "
            "`say` resumes a paused job, and a new job needs a new id."
        )
        return self.model_copy(update={"effects": [], "problem": problem})

    def checked(self) -> Self:
        """This reply, or the error that it stands for."""
        if self.step.kind == "rejected":
            raise (OtherCustomer if self.step.name == "other_customer" else InputError)(self.text)
        if self.step.kind == "error":
            raise TurnFailed(f"The turn failed, and the conversation can go on: {self.problem}")
        return self

    def public(self) -> dict[str, Any]:
        """The object that `say --json` prints."""
        return self.model_dump(mode="json", exclude={"labels", "problem"})


class Outgoing(BaseModel):
    """One message to a customer, as a channel gets it."""

    text: str
    # The id of the open question. If this message puts it: "ask" or "confirm", its name, and its choices.
    # `kind` is "handoff" in the message that tells the customer of a hand-over.
    question: str | None = None
    kind: ReplyKind = "reply"
    name: str = ""
    choices: list[Offer] = []
    files: list[Artifact] = []
    # Once for each hand-over, in a message of its own with no text.
    handoff: Handoff | None = None
