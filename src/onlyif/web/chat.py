"""All that a customer can reach. The token names the conversation, so no request here can name another."""

import secrets
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from onlyif import ledger, limits
from onlyif.engine.records import Reply
from onlyif.engine.values import root
from onlyif.errors import InputError, NotFound, OnlyifError, TurnFailed
from onlyif.flow.wording import BUILT_IN
from onlyif.ledger import budget
from onlyif.runtime.admission import admit, closed_to_strangers
from onlyif.web import files
from onlyif.web.access import Here, Signed, Site, router_for
from onlyif.web.files import UploadIds
from onlyif.web.tokens import Customer, customer_of
from onlyif.web.turns import Wait, wait_for_turn

UPLOADS, STRANGERS_UPLOADS = 50, 10
VISIT_SECONDS = 7 * 86_400
# The most that one read gives, so that a customer cannot make reading dear by talking for long.
TURNS = 100
# Keeps a customer from using up, or reading the reply to, an id that the team's back end uses.
OWN_ID = "customer:"
# In the content store: how many turns the customer has read.
READ = "read"

router, visitors = router_for("customers", "/api/chat"), APIRouter(prefix="/api/chat", tags=["customers"])


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Visit(Body):
    flow: str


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
    answers: str | None = Field(None, description="The id of the question that the customer was looking at.")
    wait: bool = Field(True, description="If false, answer as soon as the message is stored.")


class Choice(BaseModel):
    value: Any
    label: str


class Question(BaseModel):
    kind: Literal["ask", "confirm"]
    name: str
    choices: list[Choice]


class Download(BaseModel):
    name: str
    url: str


class Answer(BaseModel):
    text: str
    question: Question | None = None
    question_id: str | None = Field(default=None, description="Give this as `answers`.")
    downloads: list[Download] = []


class Said(Answer):
    sender: Literal["customer", "bot", "operator"]
    at: datetime | None
    # The rest is for the customer's own messages.
    message_id: str | None = None
    files: list[str] = []
    pictures: list[str | None] = Field(
        default=[], description="For each of `files`, a link if it is a picture."
    )
    picks: dict[str, Any] = {}


class Messages(BaseModel):
    chat: str = Field(description="Stands for this conversation, whichever token opens it.")
    messages: list[Said]
    after: int = Field(description="Give this as `after` to get only what comes next.")
    skipped: int = Field(default=0, description=f"Turns left out, since only the last {TURNS} are given.")


@visitors.post("/visitors")
async def visit(site: Here, request: Request, wanted: Visit) -> dict[str, str]:
    """A token for a new conversation in an anonymous flow. This needs no token itself."""
    id = f"visitor-{secrets.token_hex(12)}"
    site.count("new chats", id, request)
    customer = customer_of(wanted.flow, id, None, VISIT_SECONDS)
    flow = site.app.flows.get(customer.flow)
    if not flow or closed_to_strangers(flow):
        raise HTTPException(403, "No flow of that name is open to visitors. Declare it `anonymous=True`.")
    await budget.check(site.client)
    return {"token": site.tokens.seal(customer)}


@router.post("/messages")
async def customer_say(
    site: Here, customer: Signed, sent: Sent, request: Request, afterwards: BackgroundTasks
) -> Answer:
    """Send a message, and get its reply."""
    client, flow, is_stranger = site.client, site.app.flow(customer.flow), not customer.trusted
    site.count("messages", customer.id, request if is_stranger else None)
    own = {name.lower() for one in flow.family.values() for name in one.fields if name not in flow.trusted}
    # The engine refuses these too, but in words that name the trusted fields.
    if any(root(path.strip()).lower() not in own for path in sent.picks):
        raise InputError("`picks` names something that you cannot set. Use the name of the open question.")
    await site.check_may_write(customer)
    if is_stranger:
        await budget.check(client)
    parts: dict[str, Any] = sent.model_dump(include={"text", "picks", "answers"}) | {
        "attach": await files.uploaded(site, customer.id, sent.files),
        "message_id": OWN_ID + (sent.message_id or secrets.token_hex(8)).strip(),
        "read": 0 if sent.answers else await _turns_read(site, customer),
    }
    await admit(client, flow, customer.id, customer.trusted)
    say = partial(client.say, flow.name, customer.id, set=customer.trusted, identifies=True, **parts)

    async def charge_when_answered() -> None:
        # The message's id is the same, so this only waits for its reply.
        with suppress(OnlyifError):
            await say()
        await budget.charge(client, customer.id)

    try:
        return _answer(site, customer, await say(wait=sent.wait))
    except TurnFailed:
        return Answer(text=BUILT_IN["error"])
    finally:
        if is_stranger and sent.wait:
            await budget.charge(client, customer.id)
        elif is_stranger:
            afterwards.add_task(charge_when_answered)


@router.get("/messages")
async def customer_messages(
    site: Here, customer: Signed, after: Annotated[int, Query(ge=0)] = 0, wait: Wait = 0
) -> Messages:
    """The conversation's messages, reminders and operators' replies included."""
    chat = site.tokens.alias(f"{await site.client.store.erased_at(customer.id)} {customer.id}")
    try:
        await wait_for_turn(site.client, customer.id, after, wait)
        found = await ledger.read(site.client, customer.id, -1)
        skipped = max(found.conversation.turns - TURNS - after, 0)
        if after < found.conversation.turns - 1:
            found = await ledger.read(site.client, customer.id, after + skipped)
    except NotFound:
        return Messages(chat=chat, messages=[], after=0)
    finally:
        # Again, since that may have happened while it waited.
        await site.check_not_erased(customer)
    site.check_is_theirs(customer, found)
    # Nothing may have taken these to the customer, so a read counts as their delivery.
    if any(turn.delivered and turn.number > after for turn in found.turns):
        await site.client.store.put(customer.id, READ, str(found.conversation.turns).encode())
    said = [message for turn in found.turns if turn.number > after for message in _said(site, customer, turn)]
    return Messages(chat=chat, messages=said, after=found.conversation.turns, skipped=skipped)


@router.post("/files", **files.UPLOAD_ROUTE)
async def customer_upload(
    site: Here, customer: Signed, request: Request, name: files.FileName
) -> files.Upload:
    """Upload a file, for a message to name by its id."""
    site.count("uploads", customer.id, None if customer.trusted else request)
    await site.check_may_write(customer)
    most = UPLOADS if customer.trusted else STRANGERS_UPLOADS
    if len(await site.client.store.names(customer.id, files.UPLOADS)) >= most:
        raise HTTPException(429, f"This conversation has {most} files, which is the limit. Ask for a person.")
    return await files.keep(site, customer.id, name, request)


async def _turns_read(site: Site, customer: Customer) -> int:
    with suppress(NotFound):
        return int(await site.client.store.get(customer.id, READ))
    return 0


def _answer(site: Site, customer: Customer, reply: Reply) -> Answer:
    made = [
        Download(name=file.name, url=files.link(site, customer.id, file, customer)) for file in reply.files
    ]
    step, answer = reply.step, Answer(text=reply.text, question_id=reply.question, downloads=made)
    if step.kind == "ask" or step.kind == "confirm":
        choices = [
            Choice(value=value, label=label) for value, label in zip(step.choices, reply.labels, strict=True)
        ]
        answer.question = Question(kind=step.kind, name=step.field or step.name, choices=choices)
    return answer


def _said(site: Site, customer: Customer, turn: ledger.Turn) -> list[Said]:
    if turn.reply is None:
        return []
    own = [
        Said(
            sender="customer",
            at=message.at,
            text=message.text,
            message_id=message.id.removeprefix(OWN_ID) if message.id.startswith(OWN_ID) else None,
            files=[file.name for file in message.attachments],
            pictures=[
                files.link(site, customer.id, file, customer)
                if file.media_type in files.SHOWN_IMAGES
                else None
                for file in message.attachments
            ],
            picks=message.picks,
        )
        for message in turn.messages
        if message.kind == "say"
    ]
    if not turn.seen_by_customer:
        return own
    sender: Any = "operator" if turn.messages[-1].kind == "operator" else "bot"
    return [*own, Said(sender=sender, at=turn.ended, **dict(_answer(site, customer, turn.reply)))]
