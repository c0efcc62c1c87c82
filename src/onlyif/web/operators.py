"""What an operator, or the team's back end, can do with a conversation or job: everything."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from onlyif import ledger
from onlyif.channels import inbox
from onlyif.engine.records import Channel, Reply
from onlyif.flow.state import artifacts_in
from onlyif.web import application, chat, files, reports
from onlyif.web.access import Acting, By, Here, Id, Site, router_for
from onlyif.web.chat import Body
from onlyif.web.files import UploadIds
from onlyif.web.tokens import Operator
from onlyif.web.turns import Wait, wait_for_turn

LISTED = 1000
# An id may hold slashes. Each route's last word still says where it ends.
ONE = "/conversations/{id:path}"

router = router_for("operators", "/api")
router.include_router(application.router)
router.include_router(reports.router)


class Values(Body):
    set: dict[str, Any] = Field({}, description="Values in the caller's name, trusted fields too.")


class Saying(chat.Sent, Values):
    flow: str
    correlation_id: str | None = None


class Starting(Values):
    flow: str
    files: UploadIds = []
    correlation_id: str | None = None
    wait: bool = Field(False, description="Answer only when the job has ended or paused.")


class Opening(Values):
    flow: str
    entry: str | None = Field(
        None, description="A flow that offers `flow`, for a new conversation to belong to."
    )
    channel: Channel | None = None
    message_id: str | None = None


class Happening(Body):
    name: str
    key: str | int = ""
    data: Any = None
    replace: bool = Field(False, description="Take the place of an earlier one that nothing has used.")
    message_id: str | None = None


class Deciding(Body):
    approval: str | None = Field(None, description="Its `key` in `waits`, so that no other is decided.")
    reason: str = ""


class Settling(Body):
    done: bool
    result: Any = Field(None, description="What the effect returned, if it was done.")
    key: str | None = Field(None, description="Its key in `unsettled`. Needed if there are several.")
    reason: str = ""


class Replying(Body):
    text: str
    message_id: str | None = None


class Lifting(Body):
    limit: float | None = Field(None, description="Dollars in all. By default, the usual limit again.")


class Filters(BaseModel):
    flow: str | None = None
    status: str | None = None
    question: str | None = None
    id_start: str | None = None
    queue: bool = Field(False, description="Only those that need an operator, longest wait first.")
    since: str | None = Field(None, description="Last active from this day or time in UTC, or `7d` ago.")
    until: str | None = Field(None, description="The same. A day counts to its end.")


class Search(Filters):
    outcomes: bool = Field(False, description="With each row's requests, their outcomes, and its customer.")
    after: str | None = Field(None, description="From the `Link` header of the page before.")
    limit: int = Field(50, ge=1, le=LISTED)


@router.get("/conversations")
async def conversations(
    site: Here, search: Annotated[Search, Query()], response: Response
) -> list[ledger.Row]:
    """Conversations and jobs, latest activity first. The `Link` header has the next page, if any."""
    page = await ledger.page(site.client, **dict(search))
    if page.next:
        query = urlencode(search.model_dump(exclude_defaults=True) | {"after": page.next})
        response.headers["Link"] = f'<?{query}>; rel="next"'
    return page.rows


@router.get("/count")
async def count(site: Here, filters: Annotated[Filters, Query()]) -> dict[str, int]:
    """How many rows `/conversations` has with these filters, over all its pages."""
    return {"count": len(await ledger.listing(site.client, limit=None, **dict(filters)))}


@router.get("/inboxes")
async def stuck_inboxes(site: Here) -> list[inbox.Stuck]:
    """Senders on a channel whose messages keep failing to reach a conversation."""
    return await inbox.stuck(site.client)


class File(files.Upload):
    is_artifact: bool
    url: str


class View(ledger.Ledger):
    temporal_ui: str | None
    files: list[File] = Field(description="These turns' attachments and artifacts. `id` is the `ref`.")


@router.get(f"{ONE}/ledger")
async def read_ledger(
    site: Here,
    id: Id,
    operator: Acting,
    after: Annotated[int, Query(description="Only later turns. -20 gives the last twenty.")] = 0,
    wait: Wait = 0,
) -> View:
    """Turns with their calls, and any turn in progress."""
    await wait_for_turn(site.client, id, after, wait)
    found = await ledger.read(site.client, id, after)
    return View(**dict(found), temporal_ui=site.client.link(id), files=_files(site, found, operator))


def _files(site: Site, found: ledger.Ledger, reader: Operator) -> list[File]:
    attached = (file for turn in found.turns for message in turn.messages for file in message.attachments)
    made = (file for turn in found.turns if turn.reply for file in artifacts_in(turn.reply.state))
    return [
        File(
            id=f.ref,
            is_artifact=hasattr(f, "artifact"),
            url=files.link(site, found.id, f, reader),
            **f.model_dump(),
        )
        for f in dict.fromkeys([*attached, *made])
    ]


@router.post(f"{ONE}/files", **files.UPLOAD_ROUTE)
async def upload(site: Here, id: Id, request: Request, name: files.FileName) -> files.Upload:
    """Upload a file, for a message or job to name by its id."""
    return await files.keep(site, id, name, request)


@router.post(f"{ONE}/say")
async def say(site: Here, id: Id, sent: Saying) -> Reply:
    """Send a customer's message, starting the conversation if it is new. This also answers a paused job."""
    attach = await files.uploaded(site, id, sent.files)
    given = sent.model_dump(exclude={"flow", "files"})
    return await site.client.say(site.app.flow(sent.flow).name, id, attach=attach, **given)


@router.post(f"{ONE}/start")
async def start(site: Here, id: Id, job: Starting) -> Reply:
    """Start a job. The same id again is the same job."""
    attach = await files.uploaded(site, id, job.files)
    given = job.model_dump(exclude={"flow", "files"})
    return await site.client.start(site.app.flow(job.flow).name, id, attach=attach, **given)


@router.post(f"{ONE}/open")
async def speak_first(site: Here, id: Id, opening: Opening) -> Reply:
    """Deliver a flow's first question, in a new or an existing conversation."""
    flow, entry = (site.app.flow(name).name for name in (opening.flow, opening.entry or opening.flow))
    return await site.client.open(
        flow, id, entry=entry, set=opening.set, channel=opening.channel, message_id=opening.message_id
    )


@router.post(f"{ONE}/event")
async def event(site: Here, id: Id, by: By, sent: Happening) -> Reply:
    """Tell it of something that happened. An early event is kept, and a repeat acts once."""
    return await site.client.event(
        id, sent.name, str(sent.key), sent.data, replace=sent.replace, by=by, message_id=sent.message_id
    )


@router.post(f"{ONE}/approve")
async def approve(site: Here, id: Id, by: By, deciding: Deciding | None = None) -> Reply:
    """Approve what it waits for."""
    return await site.client.approve(id, by=by, **dict(deciding or {}))


@router.post(f"{ONE}/deny")
async def deny(site: Here, id: Id, by: By, deciding: Deciding | None = None) -> Reply:
    """Refuse the approval that it waits for."""
    return await site.client.deny(id, by=by, **dict(deciding or {}))


@router.post(f"{ONE}/settle")
async def settle(site: Here, id: Id, by: By, settling: Settling) -> Reply:
    """Say what became of an effect whose outcome is unknown."""
    return await site.client.settle(id, by=by, **dict(settling))


@router.post(f"{ONE}/reply")
async def reply(site: Here, id: Id, by: By, sent: Replying) -> Reply:
    """Write to the customer."""
    return await site.client.reply(id, sent.text, by=by, message_id=sent.message_id)


@router.post(f"{ONE}/hand-back")
async def hand_back(site: Here, id: Id, by: By, values: Values | None = None) -> Reply:
    """Give the conversation back to its flow."""
    return await site.client.hand_back(id, set=values.set if values else None, by=by)


@router.post(f"{ONE}/lift")
async def lift(site: Here, id: Id, by: By, lifting: Lifting | None = None) -> Reply:
    """Raise the spending limit, and go on."""
    return await site.client.lift(id, lifting.limit if lifting else None, by=by)


@router.get(f"{ONE}/export")
async def export(site: Here, id: Id, full: bool = False) -> dict[str, Any]:
    """The sanitised ledger, or with `full`, all of it."""
    return await ledger.export(site.client, id, full=full)


@router.delete(ONE)
async def erase(site: Here, id: Id) -> dict[str, int]:
    """End the conversation, and delete every run and stored file."""
    return {"runs": await ledger.erase(site.client, id)}
