"""Files on their way in and out. A request names an upload by its id, and never describes one itself."""

import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from onlyif import limits
from onlyif.errors import InputError, NotFound
from onlyif.flow.calls import digest
from onlyif.flow.state import Artifact, Attachment
from onlyif.web.access import Here, Site
from onlyif.web.tokens import FilePass, Operator, Pass

LINK_SECONDS = 3600
UPLOADS = "uploads/"
SHOWN_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp", "image/avif")
# A file has an origin of its own, runs no script and loads nothing, whether it is framed or opened.
FILE_POLICY = (
    "sandbox allow-downloads allow-popups allow-popups-to-escape-sandbox; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
# What a route that calls `keep` needs. The body is the file, so that nothing is parsed before its token.
UPLOAD_ROUTE: dict[str, Any] = {
    "max_body_size": limits.ATTACHMENT_BYTES,
    "openapi_extra": {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}},
}


async def _name(
    file_name: Annotated[str | None, Header(description="The file's name, percent-encoded.")] = None,
    name: Annotated[str | None, Query(description="The same, but where access logs will hold it.")] = None,
) -> str:
    if file_name is None and name is None:
        raise HTTPException(422, "The file has no name. Send it, percent-encoded, as the header File-Name.")
    return unquote(file_name) if file_name else name or ""


FileName = Annotated[str, Depends(_name)]
UploadIds = Annotated[
    list[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]],
    Field(max_length=limits.ATTACHMENTS, description="The ids of files uploaded to this conversation."),
]

links = APIRouter(tags=["links"])


class Upload(BaseModel):
    id: str
    name: str
    media_type: str
    size: int


async def keep(site: Site, id: str, name: str, request: Request) -> Upload:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("The body is a form. Send the file's own bytes as the body.")
    file = await site.client.attach(id, (name, await request.body()))
    upload = Upload(id=digest(file, length=32), **file.model_dump())
    await site.client.store.put(id, UPLOADS + upload.id, file.model_dump_json().encode())
    return upload


async def uploaded(site: Site, id: str, uploads: list[str]) -> list[Attachment]:
    with suppress(NotFound):
        return [Attachment.model_validate_json(await site.client.store.get(id, UPLOADS + u)) for u in uploads]
    raise InputError("A file in the message was not uploaded to this conversation. Upload it first.")


def link(site: Site, id: str, file: Attachment, reader: Pass) -> str:
    """A path that ends when its reader's pass does. An operator's lasts an hour at most."""
    expires = (
        min(reader.expires, time.time() + LINK_SECONDS) if isinstance(reader, Operator) else reader.expires
    )
    is_artifact = isinstance(file, Artifact)
    claims = FilePass(id=id, file=file, is_artifact=is_artifact, expires=expires, grants=reader.grants)
    return f"/files/{site.tokens.seal(claims)}"


@links.get("/files/{token}", response_class=Response)
async def download(site: Here, token: str, save: bool = False) -> Response:
    """An attachment or artifact. A conversation's ledger gives these links, which last an hour."""
    if not (claims := await site.open(token, FilePass)):
        raise HTTPException(401, "The link is wrong or has expired. Read the ledger again for a new one.")
    site.count("downloads", claims.id)
    file = claims.file
    page = claims.is_artifact and file.media_type.partition(";")[0] in ("text/html", "image/svg+xml")
    shown = not save and (page or file.media_type in SHOWN_IMAGES)
    disposition = f"{'inline' if shown else 'attachment'}; filename*=UTF-8''{quote(file.name, safe='')}"
    return Response(
        await site.client.store.read(claims.id, file),
        media_type=file.media_type if shown else "application/octet-stream",
        headers={"Content-Disposition": disposition, "Content-Security-Policy": FILE_POLICY},
    )
