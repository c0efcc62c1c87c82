"""All that a customer can reach. The token names the conversation, so no request here can name another."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from onlyif import ledger, limits
from onlyif.engine.records import Offer, Reply
from onlyif.engine.values import root
from onlyif.errors import InputError, NotFound, TurnFailed
from onlyif.flow.wording import BUILT_IN
from onlyif.runtime.admission import admit, fields_in
from onlyif.web import files
from onlyif.web.access import Here, Signed, router_for
from onlyif.web.files import UploadIds
from onlyif.web.turns import Wait, wait_for_turn

UPLOADS = 50
# The most that one read gives, so that a customer cannot make reading dear by talking for long.
TURNS = 100
# Keeps a customer from using up, or reading the reply to, an id that the team's back end uses.
OWN_ID = "customer:"

router = router_for("customers", "/api/chat")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Sent(Body):
    text: str = ""
    files: UploadIds = []
    picks: dict[str, Any] = Field({}, description="The customer's own values, by field.")
    message_id: str | None = Field(
        None,
        pattern=r"\S",
        max_length=limits.ID_CHARS - len(OWN_ID),
        description="The same id again is safe.",
    )


class Question(BaseModel):
    kind: Literal["ask", "confirm"]
    name: str
    choices: list[Offer]


class Answer(BaseModel):
    text: str
    question: Question | None = None


class Said(Answer):
    sender: Literal["customer", "bot", "operator"]
    at: datetime | None
    # The rest is for the customer's own messages.
    message_id: str | None = None
    files: list[str] = []
    picks: dict[str, Any] = {}


class Messages(BaseModel):
    messages: list[Said]
    after: int = Field(description="Give this as `after` to get only what comes next.")
    skipped: int = Field(default=0, description=f"Turns left out, since only the last {TURNS} are given.")


@router.post("/messages")
async def customer_say(site: Here, customer: Signed, sent: Sent) -> Answer:
    """Send a message, and get its reply."""
    site.count("messages", customer.id)
    flow = site.app.flow(customer.flow)
    own = {name.lower() for name in fields_in(flow, trusted=False)}
    # The engine refuses these too, but in words that name the trusted fields.
    if any(root(path.strip()).lower() not in own for path in sent.picks):
        raise InputError("`picks` names something that you cannot set. Use the name of the open question.")
    await admit(site.client, flow, customer.id, customer.trusted)
    try:
        reply = await site.client.say(
            customer.flow,
            customer.id,
            sent.text,
            attach=await files.uploaded(site, customer.id, sent.files),
            set=customer.trusted,
            picks=sent.picks,
            message_id=sent.message_id and OWN_ID + sent.message_id.strip(),
        )
    except TurnFailed:
        return Answer(text=BUILT_IN["error"])
    return _answer(reply)


@router.get("/messages")
async def customer_messages(
    site: Here, customer: Signed, after: Annotated[int, Query(ge=0)] = 0, wait: Wait = 0
) -> Messages:
    """The conversation's messages, reminders and operators' replies included."""
    try:
        await wait_for_turn(site.client, customer.id, after, wait)
        found = await ledger.read(site.client, customer.id, -1)
    except NotFound:
        return Messages(messages=[], after=0)
    if found.flow != customer.flow:
        raise HTTPException(403, "The token's conversation belongs to another flow. Get a new token.")
    skipped = max(found.conversation.turns - TURNS - after, 0)
    if after < found.conversation.turns - 1:
        found = await ledger.read(site.client, customer.id, after + skipped)
    said = [message for turn in found.turns if turn.number > after for message in _said(turn)]
    return Messages(messages=said, after=found.conversation.turns, skipped=skipped)


@router.post("/files", **files.UPLOAD_ROUTE)
async def customer_upload(
    site: Here, customer: Signed, request: Request, name: files.FileName
) -> files.Upload:
    """Upload a file, for a message to name by its id."""
    site.count("uploads", customer.id)
    if len(await site.client.store.names(customer.id, files.UPLOADS)) >= UPLOADS:
        raise InputError(f"This conversation has {UPLOADS} files, which is the limit. Ask for a person.")
    return await files.keep(site, customer.id, name, request)


def _answer(reply: Reply) -> Answer:
    step, answer = reply.step, Answer(text=reply.text)
    if step.kind == "ask" or step.kind == "confirm":
        choices = [
            Offer(value=value, label=label) for value, label in zip(step.choices, reply.labels, strict=True)
        ]
        answer.question = Question(kind=step.kind, name=step.name, choices=choices)
    return answer


def _said(turn: ledger.Turn) -> list[Said]:
    if turn.reply is None:
        return []
    own = [
        Said(
            sender="customer",
            at=message.at,
            text=message.text,
            message_id=message.id.removeprefix(OWN_ID) if message.id.startswith(OWN_ID) else None,
            files=[file.name for file in message.attachments],
            picks=message.picks,
        )
        for message in turn.messages
        if message.kind == "say"
    ]
    sender: Any = "operator" if turn.messages[-1].kind == "operator" else "bot"
    return [*own, Said(sender=sender, at=turn.ended, **dict(_answer(turn.reply)))]
